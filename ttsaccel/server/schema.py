"""The body of a speech request, checked and turned into a `SpeechRequest`."""

import base64
import json
import re
import secrets
from typing import Annotated, Literal, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from ttsaccel.audio.writer import EncoderSettings
from ttsaccel.errors import InputError
from ttsaccel.models.indextts.folder import REPOS
from ttsaccel.options import SPECS
from ttsaccel.server import foreign, limits
from ttsaccel.server.delivery import Envelope
from ttsaccel.server.engine_client import ModelInfo, SpeechRequest
from ttsaccel.server.errors import ApiError
from ttsaccel.server.speech_options import NO_EMOTION_TEXT_MODEL, Extra, Keywords, Name, Strict, Text, voice_defaults
from ttsaccel.server.voices import NamedVoice, Store
from ttsaccel.text.tags import split_at_pauses

OPENAI_MODELS = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")
INSTRUCTIONS_STRENGTH = 0.6  # many clients send boilerplate, and upstream advises this for an emotion from text
Speed = Annotated[float, Field(ge=SPECS["speed"].low, le=SPECS["speed"].high)]
Format = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
Shape = TypeVar("Shape", bound=Strict)


class VoiceId(Strict):
    id: Name


class Body(Extra):
    """The JSON body of `POST /v1/audio/speech`. Null stands for the default.

    Other servers take options at the top level, so it also has the fields of `extra_params`.
    """

    model_config = ConfigDict(extra="allow")

    model: Name = OPENAI_MODELS[0]
    input: Text
    voice: Name | VoiceId | None = None
    response_format: Format | None = None
    speed: Speed | None = None
    instructions: Text | None = None
    stream_format: Literal["audio", "sse"] | None = None
    # The rest are not OpenAI's.
    stream: bool | None = None
    ref_audio: str | None = None
    seed: int | None = None
    max_new_tokens: Annotated[int, Field(ge=1)] | None = None
    language: Name | None = None
    lang_code: Name | None = None
    sample_rate: int | None = None
    word_timestamps: bool | None = None
    extra_params: Extra | None = None

    @property
    def asks_for_streaming(self) -> bool:
        return self.stream_format is not None if self.stream is None else self.stream

    @property
    def whole(self) -> bool:
        """Whether to send one whole file.

        Many programs cannot open a FLAC file whose header lacks the length, so FLAC streams only if asked.
        """
        if self.asks_for_streaming:
            return False
        return self.stream is False or self.response_format == "flac" or self.envelope == "json"

    @property
    def envelope(self) -> Envelope:
        if self.stream_format == "sse":
            return "sse"
        return "json" if self.word_timestamps else "audio"

    @property
    def voice_label(self) -> str | None:
        """What the log calls the voice."""
        if self.ref_audio is not None:
            return "ref_audio"
        if isinstance(self.voice, VoiceId):
            return self.voice.id
        return self.voice

    def emotion_keywords(self) -> Keywords:
        """Return the keywords that stand for `instructions`."""
        return {"emo_text": self.instructions}

    @classmethod
    def name_of(cls, field: str) -> str:
        """Return what clients call a field."""
        return cls.model_fields[field].alias or field


class CharacterBody(Body):
    """The body of index-tts-vllm's `POST /tts`. Some of its clients play the reply as bare samples at 24 kHz."""

    input: Text = Field(alias="text")
    voice: Name | VoiceId | None = Field(None, alias="character")
    response_format: Format | None = "wav"
    sample_rate: int | None = 24000

    @property
    def whole(self) -> bool:
        return not self.asks_for_streaming


def field_names(shape: type[Strict]) -> list[str]:
    return [field.alias or name for name, field in shape.model_fields.items()]


def parse(data: bytes, shape: type[Shape]) -> Shape:
    """Read the body of a speech request.

    Args:
        data: The JSON, in UTF-8, UTF-16 or UTF-32.
        shape: The fields that it should have.

    Returns:
        The fields, with their types checked.

    Raises:
        ApiError: A 400 that names the field at fault.
    """
    if data.count(b",") > 4 * limits.TEXT:  # millions of tiny values would take gigabytes to parse
        raise ApiError(400, f"The body holds too many values, or a text of over {limits.TEXT} characters.")
    try:
        text = data.decode(json.detect_encoding(data))  # Windows saves with a BOM
        return shape.model_validate_json(text)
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
    if path[0] in ("voice", "character"):
        return ApiError(400, f'{path[0]} must be a name or {{"id": name}}.', path[0])
    param = ".".join(path)
    if fault["type"] == "extra_forbidden":
        known = f" Known: {', '.join(field_names(Extra))}." if path[0] == "extra_params" else ""
        return ApiError(400, f"Unknown field {param[:80]!r}.{known}", param, "unknown_parameter")
    return ApiError(400, f"{param}: {fault['msg']}.", param)


def check_model(name: str, about: ModelInfo, param: str = "model") -> None:
    """Refuse a name that does not stand for the loaded model. Any of OpenAI's names does, dated or not."""
    undated = re.sub(r"-\d{4}-\d\d-\d\d$", "", name)
    if undated not in (about.model, REPOS.get(about.model), *OPENAI_MODELS):
        names = ", ".join((about.model, *OPENAI_MODELS))
        raise ApiError(404, f"This server has no model {name!r}. Ask for one of {names}.", param, "model_not_found")


def check_text(text: str, param: str) -> None:
    if not text.strip():
        raise ApiError(400, f"{param} is blank, so there is nothing to speak.", param)
    check_pauses(text, param)


def check_pauses(text: str, param: str) -> None:
    pause_seconds = sum(pause or 0 for _, pause in split_at_pauses(text))
    if pause_seconds > limits.SILENCE:
        raise ApiError(400, f"The pauses in {param} add up to over {limits.SILENCE} s.", param)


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

    Clients send some fields as a matter of course. If one of those cannot be used, it earns a warning and not an error.

    Args:
        body: The parsed body.
        about: The loaded model.
        store: The voices that the body may name.
        quality: The quality, if neither the body nor its voice names one.

    Returns:
        The request. The model checks the values of its options.

    Raises:
        ApiError: A field, the model or the voice is unknown, the input is blank, a clip is not a data URL, or fields
            conflict.
        InputError: A pause tag or the voice's files cannot be read.
    """
    warnings = foreign.unused_field_warnings(body.model_extra or {}, field_names(type(body)))
    check_model(body.model, about)
    check_text(body.input, body.name_of("input"))
    audio_format = body.response_format or "mp3"
    check_delivery(body, audio_format)

    options, names = stream_keywords(body)
    warnings += follow_instructions(body, options, about)
    if body.ref_audio is not None and body.voice:
        warnings.append(f"{body.name_of('voice')} was not used: ref_audio takes its place.")
    voice = voice_of(body, store)
    defaults, unused_defaults = voice_defaults(voice.options, options, about)
    options = {"quality": quality} | defaults | options
    if not body.asks_for_streaming:  # a runaway can be retried only while none of its segment has been sent
        options.setdefault("exact", True)
    warnings += unused_defaults
    return SpeechRequest(body.input, voice.source, options, audio_format, body.sample_rate, body.whole, warnings, names)


def check_delivery(body: Body, audio_format: str) -> None:
    if body.stream is False and body.stream_format == "sse":
        raise ApiError(400, "stream_format 'sse' cannot be used with stream=false.", "stream")
    if body.envelope == "json" and body.asks_for_streaming:
        raise ApiError(400, "Bare audio has no room for words. Stream with stream_format 'sse'.", "word_timestamps")
    try:
        EncoderSettings(sample_rate=body.sample_rate).check(f".{audio_format}", audio_format)
    except InputError as error:
        raise ApiError(400, str(error), "sample_rate") from error


def follow_instructions(body: Body, options: Keywords, about: ModelInfo) -> list[str]:
    """Set the emotion in `options` from the body's instructions, or return a warning that says why not."""
    if not body.instructions or not body.instructions.strip():
        return []
    unused = f"{body.name_of('instructions')} was not used"
    has_emotion = any(keyword in options for keyword in ("emo_audio_prompt", "emo_vector", "emo_text"))
    if "emo_text" not in about.keywords:
        return [f"{unused}: model {about.model} has no emotion control."]
    if has_emotion or options.get("use_emo_text") is False:
        return [f"{unused}: extra_params sets the emotion."]

    emotion = body.emotion_keywords()
    if "emo_text" in emotion and not about.has_emotion_text_model:  # a request must not start a download of 1.2 GB
        if not options.get("use_emo_text"):
            options.pop("emo_alpha", None)  # it was the strength of the instructions, and alone it is an error
        return [f"{unused}: {NO_EMOTION_TEXT_MODEL}."]
    options.update(emotion)
    options.setdefault("emo_alpha", INSTRUCTIONS_STRENGTH)
    return []


def voice_of(body: Body, store: Store) -> NamedVoice:
    """Return the body's inline clip, or else the voice that it names."""
    if body.ref_audio is not None:
        return NamedVoice(decode_data_url(body.ref_audio, "ref_audio"), {})
    field = body.name_of("voice")
    if body.voice is None:
        raise ApiError(400, f"Give {field}, or ref_audio.", field)
    return store.find(body.voice.id if isinstance(body.voice, VoiceId) else body.voice, field)


def stream_keywords(body: Body) -> tuple[Keywords, dict[str, str]]:
    """Return the keywords that the body sets, with a seed in any case, and the field that each came from."""
    extra_params = body.extra_params or Extra()
    given = [(keyword, keyword, getattr(body, keyword)) for keyword in Extra.model_fields]
    given += [(keyword, f"extra_params.{keyword}", value) for keyword, value in extra_params]
    given += [("lang", "language", body.language), ("lang", "lang_code", body.lang_code)]
    given += [("word_timestamps", "word_timestamps", body.word_timestamps or None)]
    given += [("speed", body.name_of("speed"), None if body.speed == 1 else body.speed)]  # clients send 1 unasked
    given += [("max_mel_tokens", "max_new_tokens", body.max_new_tokens)]
    given += [("seed", "seed", secrets.randbits(32) if body.seed is None else body.seed)]

    options: Keywords = {}
    names = {"text": body.name_of("input")}
    for keyword, field, value in given:
        if keyword == "lang" and value is not None:
            value = foreign.language_code(value)
        if value is None:
            continue
        if keyword == "emo_audio":
            keyword = "emo_audio_prompt"
            value = decode_data_url(value, field)
        if options.setdefault(keyword, value) != value:
            raise ApiError(400, f"{names[keyword]} and {field} disagree. Give only one.", field)
        names[keyword] = field
    if options.get("duration", 0) > limits.SILENCE:
        raise ApiError(400, f"duration must be at most {limits.SILENCE} s.", names["duration"])
    return options, names
