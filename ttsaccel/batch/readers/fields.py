"""The fields of a manifest's row: parsed from JSON values or spreadsheet cells, and turned into keywords of `infer`.

Every speech option in `ttsaccel.options` is a field. A take's key hashes the parsed values, so each parser must keep
its return type: a speed of `1` is `1.0`, and a `top_k` of `1.0` is `1`.
"""

import difflib
import functools
import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from ttsaccel.errors import InputError
from ttsaccel.options import ADVISED_EMOTION_SUM, EMOTIONS, KEYWORD_OF, PACES, SPECS, Kind
from ttsaccel.util import checks

Parser = Callable[[str, Any], Any]  # from a field's name and its raw value to the typed value

TRUE_WORDS = ("true", "yes", "1")
FALSE_WORDS = ("false", "no", "0")
TWO_WAYS = re.compile(r"[1-9]\d{0,2},\d{3}")  # its comma may mark thousands or decimals
CLOCK_TIME = re.compile(r"(?:(\d{1,2}):)?(\d{1,2}):([0-5]\d(?:[.,]\d+)?)")
CHOSEN_TAKE = re.compile(r"([1-9]\d{0,8}) of ([1-9]\d{0,8}) \(([0-9a-f]{32})\)")


def parse_text(name: str, value: Any) -> str:
    checks.text(name, value)
    return value.strip()


def parse_name(name: str, value: Any) -> str:
    word = parse_text(name, value).lower()
    SPECS[KEYWORD_OF[name]].check(name, word)
    return word


def parse_number(name: str, value: Any) -> float:
    """Read a number, which may have a decimal comma or be a percentage."""
    if isinstance(value, str) and TWO_WAYS.fullmatch(value.strip()):
        raise InputError(f"{name} is {value!r}, which reads two ways. Use a decimal point and no thousands mark.")
    try:
        number = to_float(value)
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a number, not {value!r:.80}.")
    return number


def to_float(value: Any) -> float:
    if isinstance(value, Real) and not isinstance(value, bool):
        return float(value)
    if not isinstance(value, str):
        raise ValueError("neither a number nor text")
    digits = value.strip().replace(",", ".").replace("\N{MINUS SIGN}", "-")
    if digits.endswith("%"):
        return float(digits[:-1]) / 100
    return float(digits)


def parse_time(name: str, value: Any) -> float:
    """Read seconds, which may be written as in subtitles: 1:02:03,5 or 2:03."""
    if not isinstance(value, str) or ":" not in value:
        return parse_number(name, value)
    match = CLOCK_TIME.fullmatch(value.strip())
    if not match:
        raise InputError(f"{name} must be seconds or a time like 0:01:02.5, not {value!r:.80}.")
    hours, minutes, seconds = match.groups("0")
    return round(3600 * int(hours) + 60 * int(minutes) + to_float(seconds), 6)


def parse_integer(name: str, value: Any) -> int:
    """Read plain digits. 1.000 may be a thousand, and a spreadsheet has dropped digits of 1.2E+18, so both fail."""
    match = re.fullmatch(r"([-+]?\d{1,19})(?:[.,]00?)?", str(value).strip())
    if not match:
        raise InputError(f"{name} must be a whole number in plain digits, not {value!r:.80}.")
    return int(match[1])


def parse_flag(name: str, value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in TRUE_WORDS + FALSE_WORDS:
        raise InputError(f"{name} must be true or false, not {value!r:.80}.")
    return word in TRUE_WORDS


def parse_vector(name: str, value: Any) -> list[float]:
    """Read a list, or text with commas between the weights. Semicolons allow decimal commas."""
    if isinstance(value, str):
        separator = ";" if ";" in value else ","
        value = value.strip(" []").split(separator)
    if not isinstance(value, list | tuple) or len(value) != len(EMOTIONS):
        raise InputError(f"{name} must be 8 numbers with commas between them.")
    weights = [parse_number(name, weight) for weight in value]
    SPECS[KEYWORD_OF[name]].check(name, weights)
    return weights


def parse_chosen_take(name: str, value: Any) -> tuple[int, int, str]:
    """Read what an export wrote: the take in use, the number of takes, and the key of their seeds."""
    match = CHOSEN_TAKE.fullmatch(parse_text(name, value))
    if not match or int(match[1]) > int(match[2]):
        advice = "Change only its first number, to one of the row's takes, or empty it."
        raise InputError(f"{name} is not as the export wrote it: {value!r:.80}. {advice}")
    return int(match[1]), int(match[2]), match[3]


PARSERS: dict[Kind, Parser] = {
    "flag": parse_flag,
    "integer": parse_integer,
    "number": parse_number,
    "name": parse_name,
    "text": parse_text,
    "clip": parse_text,
    "vector": parse_vector,
}
# The speech options. A job may give each of them as a default for its rows.
SETTINGS: dict[str, Parser] = {name: PARSERS[SPECS[keyword].kind] for name, keyword in KEYWORD_OF.items()}
EMOTION_SOURCES = ("emotion_audio", "emotion_text", "emotion_vector")

# The fields of upstream's example files, and the values of their `emo_mode`.
EXAMPLE_WEIGHTS = [f"emo_vec_{number}" for number in range(1, len(EMOTIONS) + 1)]
EXAMPLE_FIELDS: dict[str, Parser] = {
    "prompt_audio": parse_text,
    "emo_mode": parse_integer,
    "emo_audio": parse_text,
    "emo_text": parse_text,
    "emo_weight": parse_number,
    **dict.fromkeys(EXAMPLE_WEIGHTS, parse_number),
}
MODE_SPEAKER, MODE_AUDIO, MODE_VECTOR, MODE_TEXT = range(4)

FIELDS: dict[str, Parser] = {
    **SETTINGS,
    **EXAMPLE_FIELDS,
    "silence_before_ms": parse_integer,
    "silence_after_ms": parse_integer,
    "text": parse_text,
    "text_file": parse_text,
    "voice": parse_text,
    "output": parse_text,
    "chapter": parse_text,
    "start": parse_number,
    "chosen_take": parse_chosen_take,
}
# Only with a film. Elsewhere a sheet's column of speakers is its author's own note.
DUB_FIELDS: dict[str, Parser] = {**FIELDS, "speaker": parse_text, "start": parse_time, "duration": parse_time}
# The model checks the ranges of the rest. These are used before it sees them, or may never reach it.
CHECKED_AT_ONCE = ("duration", "max_speed", "slack", "emotion_weight")


@functools.lru_cache(256)  # the search is slow, and every row may repeat the fault
def unknown_field_message(name: str) -> str:
    message = f"Unknown field {name[:80]!r}."
    close = difflib.get_close_matches(name[:80], FIELDS, n=1)
    if close:
        message += f" Did you mean {close[0]!r}?"
    return message


def typed(
    given: Mapping[str, Any],
    complain: Callable[[InputError], None] | None = None,
    known: Mapping[str, Parser] = FIELDS,
) -> dict[str, Any]:
    """Parse each field of a record.

    Args:
        given: The raw values by field name. None stands for an absent field.
        complain: If given, it receives the error of each bad field, and the field is left out.
        known: The parser of each field.

    Returns:
        The typed values by field name.

    Raises:
        InputError: A field is unknown or cannot be parsed, and there is no `complain`.
    """
    row = {}
    for name, value in given.items():
        try:
            if name not in known:
                raise InputError(unknown_field_message(name))
            is_absent = value is None or (name in EXAMPLE_FIELDS and value == "")
            if is_absent:
                continue
            parsed = known[name](name, value)
            if name in CHECKED_AT_ONCE:
                SPECS[KEYWORD_OF[name]].check(name, parsed)
            row[name] = parsed
        except InputError as error:
            if complain is None:
                raise
            complain(error)
    return row


def from_example(row: dict[str, Any]) -> dict[str, Any]:
    """Translate the fields of upstream's example files into ours.

    Args:
        row: A typed row, which may use either set of names.

    Returns:
        The row under our names. It keeps `emo_mode`, whose presence overrides the job's emotion.

    Raises:
        InputError: The row's emotion is ambiguous or incomplete, or a field is given under both names.
    """
    weights = [row.get(name, 0.0) for name in EXAMPLE_WEIGHTS]
    mode = emotion_mode(row, weights)

    renamed = {}
    if "prompt_audio" in row:
        renamed["voice"] = row["prompt_audio"]
    if mode == MODE_AUDIO:
        if "emo_audio" not in row:
            raise InputError("emo_mode 1 needs emo_audio.")
        renamed["emotion_audio"] = row["emo_audio"]
    elif mode == MODE_VECTOR:
        scale = ADVISED_EMOTION_SUM / max(ADVISED_EMOTION_SUM, sum(weights))
        renamed["emotion_vector"] = [weight * scale for weight in weights]
    elif mode == MODE_TEXT:
        renamed["emotion_text"] = row.get("emo_text", "")
    if "emo_weight" in row and row.get("emo_mode") != MODE_SPEAKER:
        renamed["emotion_weight"] = row["emo_weight"]

    given_twice = renamed.keys() & row.keys()
    if given_twice:
        raise InputError(f"{min(given_twice)} is given twice, under two names.")
    kept = {name: value for name, value in row.items() if name not in EXAMPLE_FIELDS or name == "emo_mode"}
    return kept | renamed


def emotion_mode(row: dict[str, Any], weights: list[float]) -> int:
    """Return the row's `emo_mode`, or else the mode that its emotion fields imply."""
    if "emo_mode" in row:
        checks.number("emo_mode", row["emo_mode"], MODE_SPEAKER, MODE_TEXT)
        return row["emo_mode"]
    implied = []
    if "emo_audio" in row:
        implied.append(MODE_AUDIO)
    if any(weights):
        implied.append(MODE_VECTOR)
    if "emo_text" in row:
        implied.append(MODE_TEXT)
    if len(implied) > 1:
        raise InputError("Give one source of emotion, or choose among them with emo_mode.")
    return implied[0] if implied else MODE_SPEAKER


def overridden(row: Mapping[str, Any]) -> set[str]:
    """Return the job's settings that do not reach this row."""
    names = set(row)
    if not names.isdisjoint([*EMOTION_SOURCES, "emo_mode"]):
        names.update(EMOTION_SOURCES)
    if not names.isdisjoint(PACES):
        names.update(PACES)
    return names


def options(row: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a row's fields over the job's. A row's own emotion or pace replaces the job's as a whole.

    Args:
        row: A typed row, under our names.
        defaults: The job's typed fields.

    Returns:
        Keywords of `infer`.

    Raises:
        InputError: There are several sources of emotion, or the row has a weight and no source.
    """
    replaced = overridden(row)
    merged = {name: value for name, value in defaults.items() if name not in replaced}
    merged.update(row)

    sources = [name for name in EMOTION_SOURCES if name in merged]
    if len(sources) > 1:
        raise InputError("Give only one of emotion_audio, emotion_text and emotion_vector.")
    if not sources:
        if "emotion_weight" in row:
            raise InputError("emotion_weight needs emotion_audio, emotion_text or emotion_vector.")
        merged.pop("emotion_weight", None)

    keywords = {keyword: merged[name] for name, keyword in KEYWORD_OF.items() if name in merged}
    if keywords.get("emo_text") == "":  # the emotion of the text itself
        del keywords["emo_text"]
        keywords["use_emo_text"] = True
    # A take's key hashes these options, and naming the usual way must not render stored takes again.
    if keywords.get("quality") == "exact":
        del keywords["quality"]
    if keywords.get("typical_sampling") is False:
        del keywords["typical_sampling"]
        keywords.pop("typical_mass", None)
    return keywords
