"""Messages whose advice is about the command line, kept apart so that a page can give its own in its place."""

from enum import Enum
from typing import Self


class Advice(Enum):
    """What the user can do. Each value is the command line's wording."""

    ADD_VOICE = "Add it with --voices or --speaker."
    CHECK_VOICE_PATH = ""  # there the path says it all
    SAVE_AS_UTF_8 = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
    NAME_ENCODING = "If that is wrong, give --encoding."
    PICK_LANGUAGE = "Give --lang to pick one language."
    GIVE_OUTPUT = "Give it one, or use --output-dir or --output."
    MOVE_OR_FORCE = "Move it, or replace it with --force."
    KEEP_WHOLE_BOOK = "Give another --output, or replace it with --force."
    LIST_CHAPTERS = "--dry-run lists them."
    RAISE_SAMPLE_RATE = "--sample-rate 44100 allows more."
    SEE_SPEAKERS = "See --voices and --speaker."
    MAKE_ROOM = "Make room, and the same command goes on from here."


class Advised(str):
    """The text of an error or a note that gives advice.

    Attributes:
        fact: What is wrong.
        advice: What to do about it.
        details: What follows the advice.
    """

    fact: str
    advice: Advice
    details: str

    def __new__(cls, fact: str, advice: Advice, details: str = "") -> Self:
        message = super().__new__(cls, " ".join(filter(None, [fact, advice.value, details])))
        message.fact = fact
        message.advice = advice
        message.details = details
        return message

    def __reduce__(self) -> tuple[type, tuple[str, Advice, str]]:
        return type(self), (self.fact, self.advice, self.details)

    def __str__(self) -> str:
        return self  # so that `str(error)` keeps the fields
