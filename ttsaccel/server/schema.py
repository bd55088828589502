"""The body of a speech request, checked and turned into an `SpeechRequest`."""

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
from ttsaccel.text.clean import split_at_pauses

OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")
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
    """Null stands for the default."""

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
        """Many programs cannot open a FLAC file whose header lacks the length, so FLAC streams only if asked."""
        if self.stream is None:
            return self.response_format == "flac" and self.stream_format is None
        return not self.stream


def parse(data: bytes) -> Body:
    if data.count(b",") > 4 * limits.TEXT:  # millions of tiny values would take gigabytes to parse
        raise ApiError(400, f"The body holds too many values, or a text of over {limits.TEXT} characters.")
    try:
        return Body.model_validate_json(data.decode(json.detect_encoding(data)))  # Windows saves with a BOM
    except UnicodeError as error:
        raise ApiError(400, f"The body must be a JSON object in UTF-8: {error}.") from error
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
    path = [str(part) for part in first["loc"]]
    if not path:
        raise ApiError(400, f"The body must be a JSON object in UTF-8. {first['msg']}.")
    if path[0] == "voice":
        raise ApiError(400, 'voice must be a name or {"id": name}.', "voice")
    param = ".".join(path)
    if first["type"] == "extra_forbidden":
        known = ", ".join((Extra if len(path) > 1 else Body).model_fields)
        raise ApiError(400, f"Unknown field {param[:80]!r}. Known: {known}.", param, "unknown_parameter")
    raise ApiError(400, f"{param}: {first['msg']}.", param)


def check_model(name: str, about: ModelInfo) -> None:
    """Any of OpenAI's names, dated or not, means the loaded model. Another model of ours does not."""
    if re.sub(r"-\d{4}-\d\d-\d\d$", "", name) not in (about.model, REPOS.get(about.model), *OPENAI_MODELS):
        names = ", ".join((about.model, *OPENAI_MODELS))
        raise ApiError(404, f"This server has no model {name!r}. Ask for one of {names}.", "model", "model_not_found")


def check_clip(size: int, param: str) -> None:
    if size > limits.CLIP:
        message = f"{param} is over the limit of {limits.CLIP // limits.MIB} MiB. Some 15 s of speech is enough."
        raise ApiError(413, message, param, "too_large")


def data_url(url: str, param: str) -> bytes:
    head, _, payload = url.partition(",")
    if not (head.lower().startswith("data:") and head.lower().endswith(";base64")):
        raise ApiError(400, f"{param} must be like data:audio/wav;base64,... The server opens no path or URL.", param)
    try:
        clip = base64.b64decode(payload.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError as error:
        raise ApiError(400, f"{param} is not valid base64.", param) from error
    check_clip(len(clip), param)
    return clip


def order(body: Body, about: ModelInfo, store: Store, quality: str = "exact") -> SpeechRequest:
    """A field that OpenAI's clients send as a matter of course, and that cannot be used, earns a warning."""
    check_model(body.model, about)
    if body.stream is False and body.stream_format == "sse":
        raise ApiError(400, "stream_format 'sse' cannot be used with stream=false.", "stream")
    if sum(pause or 0 for _, pause in split_at_pauses(body.input)) > limits.SILENCE:
        raise ApiError(400, f"The pauses in input add up to over {limits.SILENCE} s.", "input")
    options, warnings = keywords(body), []
    options.setdefault("quality", quality)
    if body.instructions and body.instructions.strip():
        if "emo_text" not in about.keywords:
            warnings.append(f"instructions was not used: model {about.model} has no emotion control.")
        elif options.keys() & {"emo_audio_prompt", "emo_vector", "emo_text"} or options.get("use_emo_text") is False:
            warnings.append("instructions was not used: extra_params sets the emotion.")
        else:
            options["emo_text"] = body.instructions
    if body.ref_audio is None and body.voice is None:
        raise ApiError(400, "Give voice, or ref_audio.", "voice")
    if body.ref_audio is not None and body.voice:
        warnings.append("voice was not used: ref_audio takes its place.")
    name = body.voice.id if isinstance(body.voice, VoiceId) else body.voice or ""
    voice = store.source(name) if body.ref_audio is None else data_url(body.ref_audio, "ref_audio")
    return SpeechRequest(body.input, voice, options, body.response_format or "mp3", body.whole, warnings)


def keywords(body: Body) -> dict[str, Any]:
    options = (body.extra_params or Extra()).model_dump()
    if (emotion := options.pop("emo_audio")) is not None:
        options["emo_audio_prompt"] = data_url(emotion, "extra_params.emo_audio")
    options["seed"] = secrets.randbits(32) if body.seed is None else body.seed
    options["speed"] = None if body.speed == 1 else body.speed  # clients send 1 unasked
    options["max_mel_tokens"] = body.max_new_tokens
    return {name: value for name, value in options.items() if value is not None}
