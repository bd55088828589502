"""The tags that direct speech: `[pause:1.5s]`, SSML's `<break>`, and a batch's `[voice:name]`."""

import re

from ttsaccel.errors import InputError
from ttsaccel.text import spans
from ttsaccel.util.request_warnings import warn

LONGEST_PAUSE = 600  # seconds
DEFAULT_PAUSE = 0.5  # seconds, for a tag that gives no length
BREAK_STRENGTHS = {"none": 0, "x-weak": 0.1, "weak": 0.25, "medium": DEFAULT_PAUSE, "strong": 0.75, "x-strong": 1.25}

PAUSE = re.compile(r"\[\s*pause\s*:([^\[\]]{0,40})\]", re.IGNORECASE)
_BREAK = r"<\s?break(?:\s[^<>|]{0,200}=[^<>|]{0,200}|\s{0,9}/?\s?)>"
_BREAK_ATTRIBUTE = re.compile(r"""(time|strength)\s*=[\s\\"'“”‘’]*([^\\"'“”‘’/>]*)""", re.IGNORECASE)

_NUMBER = r"(?:\d{1,9}(?:[.,]\d{0,9})?|\.\d{1,9})"
_UNIT = r"(?:ms(?:ecs?)?|milliseconds?|s(?:ecs?|econds?|egundos?)?|毫秒|秒)"
_LENGTH = re.compile(rf"({_NUMBER}) ?({_UNIT})(?![a-z])", re.IGNORECASE)
_PAUSE_WORD = r"(?:(?!pass|peas)p[ause]{3,6}|pauze|paused|停顿|暂停)"
_SEPARATOR = r"(?: ?[:：=;,_-]{1,2} ?| for | )?"
# What was meant for a pause tag. Round brackets hold ordinary prose too, so they need more to count.
_MISSPELT_PAUSES = [
    rf"(?:\[\[?|[{{<【［]) ?(?:{_PAUSE_WORD}|break|silence){_SEPARATOR}{_NUMBER} ?{_UNIT} ?/?(?:\]\]?|[}})>】］])",
    rf"[\[{{<【［] ?(?:(?:long|short|brief) )?{_PAUSE_WORD}{_SEPARATOR}{_NUMBER}? ?/?[\]}}>】］](?!\()",
    rf"\[ ?{_NUMBER} ?{_UNIT} pause ?\]",
    rf"[(（] ?pause ?[:：=] ?{_NUMBER} ?{_UNIT} ?[)）\]]",
    rf"\[ ?pause{_SEPARATOR}{_NUMBER} ?{_UNIT}(?![a-z])",  # never closed
    rf"\bpause[:：] ?{_NUMBER} ?{_UNIT}\]",  # never opened
]
_ANY_PAUSE = re.compile(
    r"(?=[\[{<【［(（]|pause)"  # only for speed
    rf"(?:(?P<exact>\[\s*pause\s*:(?P<length>[^\[\]]{{0,40}})\])|(?P<ssml>{_BREAK})|{'|'.join(_MISSPELT_PAUSES)})",
    re.IGNORECASE,
)

_VOICE_OPENING = r"[\[{【［]\s{0,9}(?!vice)(?:v[oice]{3,5}|voz)\s{0,9}[:：=;]"
_VOICE_NAME = r"(?:[^\[\]{}【】［］\n]{0,200}[\]}】］]| ?[\w.-]{0,200})"  # one word, if the tag is never closed
_VOICE = re.compile(rf"(?:{_VOICE_OPENING}{_VOICE_NAME}|\[/voice\])[:：]?", re.IGNORECASE)


def split_at_pauses(text: str) -> list[tuple[str, float | None]]:
    """Split a text at its pause tags, in any spelling.

    Args:
        text: The text as it was given.

    Returns:
        Each stretch of text, and the seconds of silence asked for after it. The last has None.

    Raises:
        InputError: A tag's length cannot be read, or is over `LONGEST_PAUSE`.
    """
    stretches: list[tuple[str, float | None]] = []
    start = 0
    for tag in _ANY_PAUSE.finditer(text):
        stretches.append((spans.cut(text, start, tag.start()), _pause_seconds(tag)))
        start = tag.end()
    stretches.append((spans.cut(text, start), None))
    return stretches


def seconds(length: str) -> float:
    """The seconds in what follows the colon of a `[pause:]` tag.

    Raises:
        InputError: It is no number of s or ms, or is over `LONGEST_PAUSE`.
    """
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|ms)\s*", length.lower())
    if match:
        value = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if value <= LONGEST_PAUSE:
            return value
    raise InputError(f"Write [pause:{length}] like [pause:1.5s] or [pause:300ms], up to {LONGEST_PAUSE} s.")


def without_tags(text: str) -> str:
    """The text with a space for each pause tag and voice tag."""
    return spans.sub(_VOICE, " ", spans.sub(_ANY_PAUSE, " ", text))


def warn_of_tags(text: str) -> None:
    """Name the first misspelt pause tag, and the first voice tag."""
    for tag in _ANY_PAUSE.finditer(text):
        if not (tag["exact"] or tag["ssml"]):
            warn(f"{tag[0]} is read as [pause:{_pause_seconds(tag):g}s], which is how to write it.")
            break
    voice = _VOICE.search(text)
    if voice:
        warn(f"{voice[0]} is left out. Only a batch follows voice tags, written like [voice:anna].")


def _pause_seconds(tag: re.Match[str]) -> float:
    if tag["exact"]:
        return seconds(tag["length"])
    value = _break_seconds(tag[0]) if tag["ssml"] else _length_in(tag[0], DEFAULT_PAUSE)
    if value is None or value > LONGEST_PAUSE:
        example = '<break time="1.5s"/>' if tag["ssml"] else "[pause:1.5s]"
        raise InputError(f"Write {tag[0]} like {example}, up to {LONGEST_PAUSE} s.")
    return value


def _break_seconds(tag: str) -> float | None:
    attributes = {name.lower(): value.strip().lower() for name, value in _BREAK_ATTRIBUTE.findall(tag)}
    if "time" in attributes:
        return _length_in(attributes["time"], None) if _LENGTH.match(attributes["time"]) else None
    if "strength" in attributes:
        return BREAK_STRENGTHS.get(attributes["strength"])
    return _length_in(tag, DEFAULT_PAUSE)


def _length_in(text: str, default: float | None) -> float | None:
    length = _LENGTH.search(text)
    if length is None:
        return default
    in_milliseconds = length[2].lower().startswith(("m", "毫"))
    return float(length[1].replace(",", ".")) / (1000 if in_milliseconds else 1)
