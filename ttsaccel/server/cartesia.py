"""Cartesia's messages: what a client's mean, and how ours are written."""

import base64
import json
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from ttsaccel.options import EMOTIONS
from ttsaccel.server import foreign, schema
from ttsaccel.server.engine_client import SpeechRequest
from ttsaccel.server.errors import ApiError, as_http_error, describe
from ttsaccel.server.raw_audio import HIGHEST_RATE, LOWEST_RATE
from ttsaccel.server.service import Service
from ttsaccel.server.speech_options import Extra, Keywords, Name, Strict, Text
from ttsaccel.tts.speech import Word
from ttsaccel.tts.word_times import spread

Json = dict[str, Any]
DEFAULT_BUFFER_DELAY_MS = 3000
# Cartesia's names for the model's own emotions, where they differ.
EMOTION_NAMES = {"scared": "afraid", "mad": "angry", "content": "calm"}
# Cartesia's older versions took these beside the transcript.
MISPLACED = {"speed": "generation_config.speed, a number", "duration": "extra_params.duration, on POST /tts/bytes"}


class Lenient(Strict):
    """An object that may have fields which we lack. Only their names are kept."""

    model_config = ConfigDict(extra="allow", protected_namespaces=())

    def model_post_init(self, context: Any) -> None:
        unknown = self.model_extra or {}
        for name, value in list(unknown.items()):
            if value is None or value is False:  # it asks for nothing, as pipecat's `use_normalized_timestamps`
                del unknown[name]
            else:
                unknown[name] = True


class VoiceName(Lenient):
    mode: Literal["id"] = "id"
    id: Name


class OutputFormat(Strict):
    container: Literal["raw"] = "raw"
    encoding: Literal["pcm_s16le", "pcm_f32le", "pcm_mulaw", "pcm_alaw"]
    sample_rate: Annotated[int, Field(ge=LOWEST_RATE, le=HIGHEST_RATE)]


class GenerationConfig(Lenient):
    speed: schema.Speed | None = None
    emotion: Name | None = None


class Generation(Lenient):
    """A message that asks for speech, or the body of `POST /tts/bytes`."""

    transcript: Text = ""
    context_id: Name | None = None
    continues: bool | None = Field(None, alias="continue")
    flush: bool | None = None
    cancel: bool | None = None
    max_buffer_delay_ms: Annotated[int, Field(ge=0, le=5000)] | None = None

    model_id: Name | None = None
    voice: VoiceName | Name
    output_format: OutputFormat
    language: Name | None = None
    add_timestamps: bool | None = None
    generation_config: GenerationConfig | None = None
    # The rest are ours.
    seed: int | None = None
    extra_params: Extra | None = None

    @property
    def voice_name(self) -> str:
        return self.voice if isinstance(self.voice, str) else self.voice.id

    @property
    def settings(self) -> Json:
        """The fields that decide how the text sounds."""
        about_the_text = {"transcript", "context_id", "continues", "flush", "cancel", "max_buffer_delay_ms"}
        return self.model_dump(exclude=about_the_text, exclude_none=True)

    def unused_field_warnings(self) -> list[str]:
        """Return a warning for each harmless field that we lack, and raise `ApiError` for any other."""
        for name, home in MISPLACED.items():
            if name in (self.model_extra or {}):
                raise ApiError(400, f"Unknown field {name!r}. Use {home}.", name, "unknown_parameter")
        warnings = []
        for part in (self, self.voice, self.generation_config):
            if isinstance(part, Lenient):
                warnings += foreign.unused_field_warnings(part.model_extra or {}, schema.field_names(type(part)))
        return warnings


class TranslatedBody(schema.Body):
    """A message as the HTTP route's body. The aliases give errors and warnings the names that the client used."""

    model_config = ConfigDict(populate_by_name=True)

    input: Text = Field(alias="transcript")
    speed: schema.Speed | None = Field(None, alias="generation_config.speed")
    instructions: Text | None = Field(None, alias="generation_config.emotion")

    def emotion_keywords(self) -> Keywords:
        """One of the model's own emotions needs no language model to read it, which would delay the first sound."""
        name = (self.instructions or "").lower()
        name = EMOTION_NAMES.get(name, name)
        if name in EMOTIONS:
            return {"emo_vector": [float(emotion == name) for emotion in EMOTIONS]}
        return super().emotion_keywords()


def parse(fields: Json) -> Generation:
    """Check the types in a message.

    Raises:
        ApiError: A 400 that names the field at fault.
    """
    try:
        message = Generation.model_validate(fields)
    except ValidationError as error:
        raise schema.field_error(error) from None
    message.unused_field_warnings()  # refuses a misspelt field at once
    return message


def speech_request(message: Generation, service: Service, is_live: bool) -> SpeechRequest:
    """Turn a message into a request for the engines, by the rules of the HTTP route.

    Args:
        message: The message. Its transcript must not be blank.
        service: The server.
        is_live: Whether the message came over the socket, where audio starts inside the first sentence.

    Raises:
        ApiError: The model or the voice is unknown, or fields conflict.
        InputError: A pause tag or the voice's stored files cannot be read.
    """
    about = service.engines.about
    if message.model_id is not None and not message.model_id.startswith("sonic"):
        schema.check_model(message.model_id, about, "model_id")
    extra_params = message.extra_params or Extra()
    if is_live and extra_params.duration is not None:
        raise ApiError(400, "A context cannot have a duration. Use generation_config.speed.", "extra_params.duration")
    if message.add_timestamps and not is_live:
        raise ApiError(400, "add_timestamps needs the socket, /tts/websocket.", "add_timestamps")

    config = message.generation_config or GenerationConfig()
    fields = {
        "input": message.transcript,
        "voice": message.voice_name,
        "language": message.language,
        "speed": config.speed,
        "instructions": None if config.emotion == "neutral" else config.emotion,
        "seed": message.seed,
        "stream_format": "sse" if is_live else None,  # the socket too has room for words between its audio
        "word_timestamps": message.add_timestamps,
        "extra_params": extra_params,
    }
    request = schema.speech_request(TranslatedBody.model_validate(fields), about, service.store, service.quality)
    return request._replace(
        format=message.output_format.encoding,
        sample_rate=message.output_format.sample_rate,
        warnings=request.warnings + message.unused_field_warnings(),
    )


def reply(kind: str, context_id: str | None, **fields: Any) -> str:
    """Write a message to the client, as one line."""
    return json.dumps({"type": kind, "context_id": context_id, "done": False, "status_code": 206} | fields)


def audio_reply(context_id: str | None, data: bytes, step_seconds: float) -> str:
    return reply("chunk", context_id, data=base64.b64encode(data).decode(), step_time=round(1000 * step_seconds, 1))


def words_reply(context_id: str | None, words: list[Word], transcript: str, offset: float) -> str:
    """Write the times of some words, whose spans are in `transcript`, `offset` seconds into the context.

    Clients search their own transcript for each word, and lose their place at one that is not there. So a word is sent
    with any markup inside it, and in parts if it has spaces.
    """
    timestamps: Json = {"words": [], "start": [], "end": []}
    for word in words:
        parts = transcript[slice(*word.span)].split()
        for part, (start, end) in zip(parts, spread(parts, word.end - word.start), strict=True):
            timestamps["words"].append(part)
            timestamps["start"].append(round(offset + word.start + start, 3))
            timestamps["end"].append(round(offset + word.start + end, 3))
    return reply("timestamps", context_id, word_timestamps=timestamps)


def done_reply(context_id: str | None, warnings: list[str]) -> str:
    return reply("done", context_id, done=True, status_code=200, warnings=warnings)


def error_reply(context_id: str | None, error: Exception, user_agent: str) -> str:
    description = describe(error)
    return reply(
        "error",
        context_id,
        done=not user_agent.startswith("LiveKit"),  # its plugin takes any `done` for success, and hides the cause
        status_code=as_http_error(error).status_code,
        title=description["type"],
        message=description["message"],
        error=description["message"],  # where clients of Cartesia's older versions look
        error_code=description["code"],
        param=description["param"],
    )
