"""What clients of other speech servers send: their names for languages, and fields that mean nothing here."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from ttsaccel.options import KEYWORD_OF, SPECS
from ttsaccel.server.errors import ApiError

# vllm-omni's clients name a language in English, and Kokoro-FastAPI's by one letter. None has it detected.
LANGUAGES: dict[str, str | None] = {"": None, "auto": None}
LANGUAGES |= {"english": "en", "chinese": "zh", "japanese": "ja", "spanish": "es", "arabic": "ar"}
LANGUAGES |= {"a": "en", "b": "en", "z": "zh", "j": "ja", "e": "es", "zhen": "zh"}

# Fields of other servers that the rules below would take for mistakes.
HARMLESS = (
    "ref_text",
    "prompt_text",
    "prompt_lang",
    "reference_text",
    "download_format",
    "normalization_options",
    "streaming_quality",
    "streaming_strategy",
    "add_phoneme_timestamps",
    "use_normalized_timestamps",
    "pronunciation_dict_id",
)
# Without such a field, the reply would be in another voice, emotion or format than the client expects.
WEIGHTY = re.compile(r"path|url|audio|wav|voice|speaker|spk|character|reference|prompt|format|^emo")
SIMILARITY = 0.75  # from which an unknown name is taken for a misspelling, by difflib's measure
MOST_UNKNOWN = 32
LONGEST_FIELD = 80


def language_code(name: str) -> str | None:
    """Return the value of `lang` for a name such as "English", "en-US" or "zh_CN", or None for "auto"."""
    language = re.split("[-_]", name.strip().lower())[0]
    return LANGUAGES.get(language, language)


def unused_field_warnings(unknown: Mapping[str, Any], known: Collection[str]) -> list[str]:
    """Sort a request's unknown fields into the harmless and the mistaken.

    Args:
        unknown: Those fields, and their values.
        known: The names of the fields that it may have.

    Returns:
        A warning for each one that has a value.

    Raises:
        ApiError: One looks like a misspelling of ours, or asks for something that must not be ignored.
    """
    if len(unknown) > MOST_UNKNOWN:
        raise ApiError(400, f"There are over {MOST_UNKNOWN} unknown fields.", code="unknown_parameter")
    warnings = []
    for name, value in unknown.items():
        if value is None:
            continue
        field = name[:LONGEST_FIELD]
        if field not in HARMLESS:
            refuse_if_mistaken(field, known)
        warnings.append(f"{field} was not used: this server has no such field.")
    return warnings


def refuse_if_mistaken(field: str, known: Collection[str]) -> None:
    lowered = field.lower()
    similar = difflib.get_close_matches(lowered, known, n=1, cutoff=SIMILARITY)
    if similar or WEIGHTY.search(lowered) or lowered in SPECS or lowered in KEYWORD_OF:
        hint = f"Did you mean {similar[0]!r}?" if similar else f"Known: {', '.join(known)}."
        raise ApiError(400, f"Unknown field {field!r}. {hint}", field, "unknown_parameter")
