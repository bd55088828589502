"""The errors and warnings that ttsaccel raises on purpose. `exit_code` is what the command line returns."""


class Error(Exception):
    """The base of all our errors."""

    exit_code = 4


class InputError(Error, ValueError):
    """A text, voice or setting that cannot be used.

    Attributes:
        param: The keyword at fault, such as "speed", or None if no single one is.
    """

    exit_code = 1

    def __init__(self, *args: object, param: str | None = None) -> None:
        super().__init__(*args)
        self.param = param


class NothingToSpeakError(InputError):
    """A text that is empty, or that holds nothing that the model can say."""

    def __init__(self, message: str = "The text has nothing to speak.") -> None:
        super().__init__(message, param="text")


class MissingError(InputError, FileNotFoundError):
    """A file or model that is absent or incomplete."""

    exit_code = 2


class UnavailableError(Error, RuntimeError):
    """A device, backend or optional package that this machine lacks."""

    exit_code = 3


class SynthesisError(Error, RuntimeError):
    """A valid request that failed while it ran."""


class FallbackWarning(UserWarning):
    """A fast path could not be used, and slower code took over.

    Attributes:
        what: The part that was given up, such as "graphs for the flow model".
        reason: Why.
    """

    def __init__(self, what: str, reason: str) -> None:
        super().__init__(what, reason)
        self.what = what
        self.reason = reason

    def __str__(self) -> str:
        return f"ttsaccel cannot use {self.what}, and will be slower. {self.reason}"


class UnusedSpeakersWarning(UserWarning):
    """A fine-tune stores speakers, which are not used.

    Attributes:
        path: The checkpoint that holds them.
        speakers: Their names.
    """

    def __init__(self, path: str, speakers: list[str]) -> None:
        super().__init__(path, speakers)
        self.path = path
        self.speakers = speakers

    def __str__(self) -> str:
        return (
            f'The speakers stored in "{self.path}" as mean_condition_* ({", ".join(self.speakers)}) go unused. '
            "Give a clip of the speaker as the voice."
        )
