"""The fields of a manifest's row, from JSON values or a spreadsheet's cells, as keywords of `infer`."""

import difflib
import functools
import math
import re
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from ttsaccel.errors import InputError
from ttsaccel.options import QUALITIES
from ttsaccel.util import checks


def words(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{name} must be some text, not {value!r:.80}.")
    return value.strip()


def real(name: str, value: Any) -> float:
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2},\d{3}", value.strip()):
        raise InputError(f"{name} is {value!r}, which reads two ways. Use a decimal point and no thousands mark.")
    try:
        if isinstance(value, str):
            digits = value.strip().replace(",", ".")
            number = float(digits[:-1]) / 100 if digits.endswith("%") else float(digits)
        else:
            number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{name} must be a number, not {value!r:.80}.")
    return number


def whole(name: str, value: Any) -> int:
    """Not 1.000, which may be a thousand, nor 1.2E+18, whose digits a spreadsheet has dropped."""
    if not (match := re.fullmatch(r"([-+]?\d{1,19})(?:[.,]00?)?", str(value).strip())):
        raise InputError(f"{name} must be a whole number in plain digits, not {value!r:.80}.")
    return int(match[1])


def switch(name: str, value: Any) -> bool:
    if (spelt := str(value).strip().lower()) not in ("true", "yes", "1", "false", "no", "0"):
        raise InputError(f"{name} must be true or false, not {value!r:.80}.")
    return spelt in ("true", "yes", "1")


def vector(name: str, value: Any) -> list[float]:
    if isinstance(value, str):
        value = value.strip(" []").split(";" if ";" in value else ",")
    if not isinstance(value, list | tuple) or len(value) != 8:
        raise InputError(f"{name} must be 8 numbers with commas between them.")
    weights = [real(name, weight) for weight in value]
    if min(weights) < 0 or sum(weights) > 0.8 + 1e-9:
        raise InputError(f"The weights of {name} must not be negative, and may add up to 0.8 at most.")
    return weights


def quality(name: str, value: Any) -> str:
    spelt = words(name, value).lower()
    checks.one_of(name, spelt[:80], QUALITIES)
    return spelt


Reader = Callable[[str, Any], Any]
OPTIONS: dict[str, Reader] = {
    "lang": lambda name, value: words(name, value).lower(),
    **dict.fromkeys(["duration", "speed", "max_speed", "duration_factor", "interval_silence"], real),
    **dict.fromkeys(["temperature", "top_p", "repetition_penalty", "length_penalty"], real),
    **dict.fromkeys(["seed", "top_k", "num_beams", "max_mel_tokens", "max_text_tokens_per_segment"], whole),
    **dict.fromkeys(["do_sample", "text_normalization", "use_random"], switch),
    "flow_steps": whole,
    "quality": quality,
    "typical_sampling": switch,
    "typical_mass": real,
}
PACES = {"speed", "duration", "duration_factor"}
EMOTIONS = {"emotion_audio": "emo_audio_prompt", "emotion_text": "emo_text", "emotion_vector": "emo_vector"}
SETTINGS: dict[str, Reader] = {**OPTIONS, "emotion_audio": words, "emotion_text": words}
SETTINGS |= {"emotion_vector": vector, "emotion_weight": real}
SLIDERS = [f"emo_vec_{n}" for n in range(1, 9)]
# The shape of upstream's example files.
EXAMPLE = {"prompt_audio": words, "emo_mode": whole, "emo_audio": words, "emo_text": words, "emo_weight": real}
EXAMPLE |= dict.fromkeys(SLIDERS, real)
FIELDS: dict[str, Reader] = {**SETTINGS, **EXAMPLE, "silence_after_ms": whole}
FIELDS |= dict.fromkeys(["text", "text_file", "voice", "output", "chapter"], words) | {"start": real}


@functools.lru_cache(256)  # the search is slow, and every row may repeat the fault
def unknown(name: str) -> str:
    close = difflib.get_close_matches(name[:80], FIELDS, 1)
    return f"Unknown field {name[:80]!r}." + (f" Did you mean {close[0]!r}?" if close else "")


def typed(given: Mapping[str, Any], complain: Callable[[InputError], None] | None = None) -> dict[str, Any]:
    """With `complain`, a bad field is reported to it and left out."""
    row = {}
    for name, value in given.items():
        try:
            if name not in FIELDS:
                raise InputError(unknown(name))
            if value is not None and not (name in EXAMPLE and value == ""):
                row[name] = FIELDS[name](name, value)
        except InputError as error:
            if complain is None:
                raise
            complain(error)
    return row


def from_example(row: dict[str, Any]) -> dict[str, Any]:
    """The same row in the batch file's own fields. `emo_mode` says which of the emotion's fields count."""
    sliders = [row.get(name, 0.0) for name in SLIDERS]
    present = [1] * ("emo_audio" in row) + [2] * any(sliders) + [3] * ("emo_text" in row)
    if "emo_mode" not in row and len(present) > 1:
        raise InputError("Give one source of emotion, or choose among them with emo_mode.")
    checks.number("emo_mode", mode := row.get("emo_mode", sum(present)), 0, 3)
    if mode == 1 and "emo_audio" not in row:
        raise InputError("emo_mode 1 needs emo_audio.")
    renamed = {
        "voice": row.get("prompt_audio"),
        "emotion_audio": row["emo_audio"] if mode == 1 else None,
        "emotion_vector": [w * (0.8 / max(0.8, sum(sliders))) for w in sliders] if mode == 2 else None,
        "emotion_text": row.get("emo_text", "") if mode == 3 else None,
        "emotion_weight": row.get("emo_weight") if mode or "emo_mode" not in row else None,
    }
    renamed = {name: value for name, value in renamed.items() if value is not None}
    if twice := renamed.keys() & row.keys():
        raise InputError(f"{min(twice)} is given twice, under two names.")
    return {name: row[name] for name in row if name not in EXAMPLE or name == "emo_mode"} | renamed


def options(row: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A row's own emotion or pace replaces the job's."""
    source = row if EMOTIONS.keys() & row.keys() or "emo_mode" in row else defaults
    emotion = {keyword: source[name] for name, keyword in EMOTIONS.items() if name in source}
    if len(emotion) > 1:
        raise InputError("Give only one of emotion_audio, emotion_text and emotion_vector.")
    if "emotion_weight" in row and not emotion:
        raise InputError("emotion_weight needs emotion_audio, emotion_text or emotion_vector.")
    paced = PACES & row.keys()
    merged = {**{name: value for name, value in defaults.items() if not (paced and name in PACES)}, **row}
    if emotion.get("emo_text") == "":  # the emotion of the text itself
        emotion = {"use_emo_text": True}
    if emotion and "emotion_weight" in merged:
        emotion["emo_alpha"] = merged["emotion_weight"]
    # A take's key hashes these options, and naming the usual way must not render stored takes again.
    if merged.get("quality") == "exact":
        del merged["quality"]
    if merged.get("typical_sampling") is False:
        del merged["typical_sampling"]
        merged.pop("typical_mass", None)
    return {name: merged[name] for name in OPTIONS if name in merged} | emotion
