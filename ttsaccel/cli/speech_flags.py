"""The speech options of `ttsaccel.options` as command-line flags."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeVar

from typer import Option

from ttsaccel.errors import InputError
from ttsaccel.options import KEYWORD_OF, SPECS, Kind, Options

Command = TypeVar("Command", bound=Callable[..., None])

ALIGNER_HELP = "The Whisper model that times words: a folder or a hub id. By default openai/whisper-tiny."
AlignerFlag = Annotated[str | None, Option(help=ALIGNER_HELP)]

FLAG_TYPES: dict[Kind, Any] = {
    "flag": bool,
    "integer": int,
    "number": float,
    "name": str,
    "text": str,
    "clip": str,
    "vector": str,
}


def with_speech_flags(names: Collection[str] = KEYWORD_OF) -> Callable[[Command], Command]:
    """Give a command a flag for each speech option, in place of its `**` parameter.

    The command receives the flags in that parameter, with None for those that were not given. A parameter that the
    command declares itself takes the place of the flag with the same name.

    Args:
        names: The flags to add, with underscores. By default all of them.

    Returns:
        A decorator for the command.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
        added = [flag_parameter(name) for name in names if name not in signature.parameters]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return decorate


def flag_parameter(name: str) -> inspect.Parameter:
    keyword = KEYWORD_OF[name]
    value_type = FLAG_TYPES[SPECS[keyword].kind] | None
    annotation = Annotated[value_type, Option(help=flag_help(keyword))]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def flag_help(keyword: str) -> str:
    """Describe an option with its range, the models that take it, and its default."""
    spec = SPECS[keyword]
    sentences = [spec.help]
    if spec.low is not None:
        sentences.append(f"From {spec.low} to {spec.high}.")
    if spec.expressive:
        sentences.append("For 2 and 2.5.")
    default = spec.shown_default or getattr(Options, keyword)
    if isinstance(default, bool):
        default = "on" if default else "off"
    if default is not None:
        sentences.append(f"[default: {default}]")
    return " ".join(sentences)


def keywords_of(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the speech flags of a command into keywords of `infer`.

    Args:
        flags: What the command received in its `**` parameter.

    Returns:
        The options that were given.

    Raises:
        InputError: A vector is not numbers with commas.
    """
    keywords = {}
    for name, value in flags.items():
        if value is None:
            continue
        keyword = KEYWORD_OF[name]
        if SPECS[keyword].kind == "vector":
            value = parse_vector(name, value)
        keywords[keyword] = value
    return keywords


def parse_vector(name: str, text: str) -> list[float]:
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError as error:
        flag = "--" + name.replace("_", "-")
        raise InputError(f"{flag} must be numbers with commas, not {text!r}.") from error
