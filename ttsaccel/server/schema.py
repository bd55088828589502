"""The body of a speech request, checked and turned into a `SpeechRequest`."""

import base64
import json
import re
import secrets
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from ttsaccel.models.indextts.folder import REPOS
from ttsaccel.options import EMOTIONS, SPECS, Kind
from ttsaccel.server import limits
from ttsaccel.server.engine_client import ModelInfo, SpeechRequest
from ttsaccel.server.errors import ApiError
from ttsaccel.server.voices import Store
from ttsaccel.text.tags import split_at_pauses
from ttsaccel.tts.voice import Voice

OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")
INSTRUCTIONS_STRENGTH = 0.6  # many clients send boilerplate, and upstream advises this for an emotion from text
Text = Annotated[str, Field(max_length=limits.TEXT)]
Name = Annotated[str, Field(max_length=200)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class VoiceId(Strict):
    id: Name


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
# There is none for a clip, which `stream` would open as a path.
JSON_TYPES: dict[Kind, Any] = {
    "flag": bool,
    "integer": int,
    "number": float,
    "name": Name,
    "text": Text,
    "vector": Annotated[list[float], Field(max_length=len(EMOTIONS))],
}


def extra_params_model() -> type[Strict]:
    """Build the schema of `extra_params`. It checks types, and `stream` checks the values."""
    fields: dict[str, Any] = {}
    for keyword in EXTRA_OPTIONS:
        json_type = JSON_TYPES[SPECS[keyword].kind]
        fields[keyword] = (json_type | None, None)
    fields["emo_audio"] = (str | None, None)  # a data URL, which becomes `emo_audio_prompt`
    fields["exact"] = (bool | None, None)
    return create_model("Extra", __base__=Strict, **fields)


Extra: Any = extra_params_model()


class Body(Strict):
    """The JSON body of `POST /v1/audio/speech`. Null stands for the default."""

    model: Name
    input: Text
    voice: Name | VoiceId | None = None
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] | None = None
    speed: Annotated[float, Field(ge=SPECS["speed"].low, le=SPECS["speed"].high)] | None = None
    instructions: Text | None = None
    stream_format: Literal["audio", "sse"] | None = None
    # The rest are vllm-omni's.
    stream: bool | None = None
    ref_audio: str | None = None
    seed: int | None = None
    max_new_tokens: Annotated[int, Field(ge=1)] | None = None
    extra_params: Extra | None = None

    @property
    def whole(self) -> bool:
        """Whether to send one whole file.

        Many programs cannot open a FLAC file whose header lacks the length, so FLAC streams only if asked.
        """
        if self.stream is None:
            return self.response_format == "flac" and self.stream_format is None
        return not self.stream

    @property
    def voice_label(self) -> str | None:
        """What the log calls the voice."""
        if self.ref_audio is not None:
            return "ref_audio"
        if isinstance(self.voice, VoiceId):
            return self.voice.id
        return self.voice


def parse(data: bytes) -> Body:
    """Read the body of a speech request.

    Args:
        data: The JSON, in UTF-8, UTF-16 or UTF-32.

    Returns:
        The fields, with their types checked.

    Raises:
        ApiError: A 400 that names the field at fault.
    """
    if data.count(b",") > 4 * limits.TEXT:  # millions of tiny values would take gigabytes to parse
        raise ApiError(400, f"The body holds too many values, or a text of over {limits.TEXT} characters.")
    try:
        text = data.decode(json.detect_encoding(data))  # Windows saves with a BOM
        return Body.model_validate_json(text)
    except UnicodeError as error:
        raise ApiError(400, f"The body must be a JSON object in UTF-8: {error}.") from error
    except ValidationError as error:
        raise field_error(error) from None


def field_error(error: ValidationError) -> ApiError:
    """Describe the first fault that pydantic found."""
    fault = error.errors(include_input=False)[0]
    path = [str(part) for part in fault["loc"]]
    if not path:
        return ApiError(400, f"The body must be a JSON object in UTF-8. {fault['msg']}.")
    if path[0] == "voice":
        return ApiError(400, 'voice must be a name or {"id": name}.', "voice")
    param = ".".join(path)
    if fault["type"] == "extra_forbidden":
        parent = Extra if len(path) > 1 else Body
        known = ", ".join(parent.model_fields)
        return ApiError(400, f"Unknown field {param[:80]!r}. Known: {known}.", param, "unknown_parameter")
    return ApiError(400, f"{param}: {fault['msg']}.", param)


def check_model(name: str, about: ModelInfo) -> None:
    """Refuse a name that does not stand for the loaded model. Any of OpenAI's names does, dated or not."""
    undated = re.sub(r"-\d{4}-\d\d-\d\d$", "", name)
    if undated not in (about.model, REPOS.get(about.model), *OPENAI_MODELS):
        names = ", ".join((about.model, *OPENAI_MODELS))
        raise ApiError(404, f"This server has no model {name!r}. Ask for one of {names}.", "model", "model_not_found")


def check_clip(size: int, param: str) -> None:
    if size > limits.CLIP:
        message = f"{param} is over the limit of {limits.CLIP // limits.MIB} MiB. Some 15 s of speech is enough."
        raise ApiError(413, message, param, "too_large")


def decode_data_url(url: str, param: str) -> bytes:
    """Return the clip in a base64 `data:` URL. `param` is the field that it came in."""
    header, _, payload = url.partition(",")
    header = header.lower()
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise ApiError(400, f"{param} must be like data:audio/wav;base64,... The server opens no path or URL.", param)
    unwrapped = payload.replace("\n", "").replace("\r", "")
    try:
        clip = base64.b64decode(unwrapped, validate=True)
    except ValueError as error:
        raise ApiError(400, f"{param} is not valid base64.", param) from error
    check_clip(len(clip), param)
    return clip


def speech_request(body: Body, about: ModelInfo, store: Store, quality: str = "exact") -> SpeechRequest:
    """Turn a body into a request for the engines.

    OpenAI's clients send some fields as a matter of course. If one of those cannot be used, it earns a warning and
    not an error.

    Args:
        body: The parsed body.
        about: The loaded model.
        store: The voices that the body may name.
        quality: The quality, if the body names none.

    Returns:
        The request. The model checks the values of its options.

    Raises:
        ApiError: The model or the voice is unknown, the input is blank, a clip is not a data URL, or fields conflict.
        InputError: A pause tag or the voice's stored files cannot be read.
    """
    check_model(body.model, about)
    if body.stream is False and body.stream_format == "sse":
        raise ApiError(400, "stream_format 'sse' cannot be used with stream=false.", "stream")
    if not body.input.strip():
        raise ApiError(400, "input is blank, so there is nothing to speak.", "input")
    pause_seconds = sum(pause or 0 for _, pause in split_at_pauses(body.input))
    if pause_seconds > limits.SILENCE:
        raise ApiError(400, f"The pauses in input add up to over {limits.SILENCE} s.", "input")

    options = stream_keywords(body)
    options.setdefault("quality", quality)
    audio_format = body.response_format or "mp3"
    asks_for_streaming = body.stream or body.stream_format is not None
    if not asks_for_streaming:  # a runaway can be retried only while none of its segment has been sent
        options.setdefault("exact", True)

    warnings = []
    if body.instructions and body.instructions.strip():
        obstacle = instructions_obstacle(options, about)
        if obstacle is None:
            options["emo_text"] = body.instructions
            options.setdefault("emo_alpha", INSTRUCTIONS_STRENGTH)
        else:
            warnings.append(f"instructions was not used: {obstacle}.")
            if "emo_text" in about.keywords and not has_emotion(options) and not options.get("use_emo_text"):
                options.pop("emo_alpha", None)  # it was the strength of the instructions, and alone it is an error
    if body.ref_audio is not None and body.voice:
        warnings.append("voice was not used: ref_audio takes its place.")

    voice = voice_source(body, store)
    return SpeechRequest(body.input, voice, options, audio_format, body.whole, warnings)


def has_emotion(options: dict[str, Any]) -> bool:
    return any(keyword in options for keyword in ("emo_audio_prompt", "emo_vector", "emo_text"))


def instructions_obstacle(options: dict[str, Any], about: ModelInfo) -> str | None:
    """Return why `instructions` cannot set the emotion, or None if it can."""
    if "emo_text" not in about.keywords:
        return f"model {about.model} has no emotion control"
    if has_emotion(options) or options.get("use_emo_text") is False:
        return "extra_params sets the emotion"
    if not about.has_emotion_text_model:  # a request must not wait for a download of 1.2 GB that it did not ask for
        return "the model that reads it is absent. Run 'ttsaccel download --emotion-text' and restart the server"
    return None


def voice_source(body: Body, store: Store) -> Voice | bytes | str:
    """Return the body's inline clip, or else the voice that it names."""
    if body.ref_audio is not None:
        return decode_data_url(body.ref_audio, "ref_audio")
    if body.voice is None:
        raise ApiError(400, "Give voice, or ref_audio.", "voice")
    if isinstance(body.voice, VoiceId):
        return store.source(body.voice.id)
    return store.source(body.voice)


def stream_keywords(body: Body) -> dict[str, Any]:
    """Return the keywords of `IndexTTS.stream` that the body sets, and a seed in any case."""
    extra_params = body.extra_params or Extra()
    options = extra_params.model_dump()
    emotion_url = options.pop("emo_audio")
    if emotion_url is not None:
        options["emo_audio_prompt"] = decode_data_url(emotion_url, "extra_params.emo_audio")
    options["seed"] = secrets.randbits(32) if body.seed is None else body.seed
    if body.speed != 1:  # clients send 1 unasked
        options["speed"] = body.speed
    options["max_mel_tokens"] = body.max_new_tokens
    return {name: value for name, value in options.items() if value is not None}
