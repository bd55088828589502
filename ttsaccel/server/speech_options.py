"""The speech options that JSON may set, in a request or as a voice's defaults."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ttsaccel.errors import InputError
from ttsaccel.options import EMOTIONS, PACES, SPECS, Kind, Options, resolve
from ttsaccel.server import limits
from ttsaccel.server.engine_client import ModelInfo
from ttsaccel.server.foreign import language_code
from ttsaccel.tts.decoding import sampling_of
from ttsaccel.util import checks

Keywords = dict[str, Any]
Text = Annotated[str, Field(max_length=limits.TEXT)]
Name = Annotated[str, Field(max_length=200)]

# The speech options in `extra_params`. A new one is not offered until it is listed, since some options take a path.
EXTRA_OPTIONS = (
    "lang",
    "text_normalization",
    "emo_vector",
    "emo_text",
    "emo_alpha",
    "use_emo_text",
    "use_random",
    "do_sample",
    "temperature",
    "top_k",
    "top_p",
    "num_beams",
    "repetition_penalty",
    "length_penalty",
    "typical_sampling",
    "typical_mass",
    "max_text_tokens_per_segment",
    "duration_factor",
    "quality",
    "flow_steps",
)
LINE_OPTIONS = ("duration", "max_speed", "slack")  # also in `extra_params`, but they make no sense for a voice
VOICE_OPTIONS = ("speed", *EXTRA_OPTIONS)
# There is none for a clip, which `stream` would open as a path.
JSON_TYPES: dict[Kind, Any] = {
    "flag": bool,
    "integer": int,
    "number": float,
    "name": Name,
    "text": Text,
    "vector": Annotated[list[float], Field(max_length=len(EMOTIONS))],
}
EMOTION_SOURCES = ("emo_audio_prompt", "emo_vector", "emo_text", "use_emo_text")
EMOTION_OPTIONS = (*EMOTION_SOURCES, "emo_alpha", "use_random")
# A request that sets any option on the left takes none of those on the right from its voice.
OVERRIDES = (
    (PACES, PACES),
    (EMOTION_SOURCES, EMOTION_OPTIONS),
    (("quality",), ("flow_steps",)),
    (("typical_sampling",), ("typical_mass",)),
)
NO_EMOTION_TEXT_MODEL = (
    "the model that reads it is absent. Run 'ttsaccel download --emotion-text' and restart the server"
)


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def options_model(name: str, keywords: tuple[str, ...], **other_fields: Any) -> type[Strict]:
    """Build a schema for some options. It checks their types, and `stream` checks their values."""
    fields: dict[str, Any] = {keyword: (JSON_TYPES[SPECS[keyword].kind] | None, None) for keyword in keywords}
    return create_model(name, __base__=Strict, **fields, **other_fields)


# `emo_audio` is a data URL, which becomes `emo_audio_prompt`.
Extra: Any = options_model(
    "Extra", EXTRA_OPTIONS + LINE_OPTIONS, emo_audio=(str | None, None), exact=(bool | None, None)
)
VoiceOptions: Any = options_model("VoiceOptions", VOICE_OPTIONS)


def read_voice_options(data: str | bytes, source: str) -> Keywords:
    """Read a voice's default options, and check them by the rules that hold for every model.

    Args:
        data: A JSON object.
        source: What messages call it.

    Raises:
        InputError: It is not such an object, or an option is unknown or bad.
    """
    try:
        given = json.loads(data)
        if not isinstance(given, dict):
            raise InputError('It must be a JSON object, such as {"speed": 1.1}.')
        checks.known_keywords(given, VOICE_OPTIONS)
        options = VoiceOptions.model_validate(given).model_dump(exclude_none=True)
        sampling_of(resolve(options, Options(), model="", refused=()))
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        raise InputError(f"{source} cannot be used. {fault['loc'][0]}: {fault['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} cannot be used. {error}") from None
    return options


def voice_defaults(defaults: Keywords, asked: Keywords, about: ModelInfo) -> tuple[Keywords, list[str]]:
    """Choose which of a voice's default options apply to a request.

    Args:
        defaults: The voice's options.
        asked: The request's own, which win.
        about: The loaded model. A voice outlives a change of model, so what this one lacks is no error.

    Returns:
        The options to add, and a warning for each that cannot be used.
    """
    overridden = set(asked)
    for triggers, group in OVERRIDES:
        if any(keyword in asked for keyword in triggers):
            overridden.update(group)
    options = {keyword: value for keyword, value in defaults.items() if keyword not in overridden}
    if "lang" in options:
        options["lang"] = language_code(options["lang"])

    obstacles = {keyword: f"model {about.model} lacks it" for keyword in options if keyword not in about.keywords}
    if options.get("lang") not in (None, *about.languages):
        obstacles["lang"] = f"model {about.model} does not speak it"
    reads_emotion_text = "emo_text" in options or options.get("use_emo_text")
    if reads_emotion_text and "emo_text" in about.keywords and not about.has_emotion_text_model:
        obstacles |= {keyword: NO_EMOTION_TEXT_MODEL for keyword in EMOTION_OPTIONS if keyword in options}

    usable = {keyword: value for keyword, value in options.items() if keyword not in obstacles}
    warnings = [f"The voice's {keyword} was not used: {reason}." for keyword, reason in obstacles.items()]
    return usable, warnings
