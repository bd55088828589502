"""The routes, and the middleware around them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel import __version__
from ttsaccel.errors import Error, InputError
from ttsaccel.server import cartesia, schema
from ttsaccel.server.delivery import AudioResponse, Envelope
from ttsaccel.server.engine_client import EngineClient, SpeechRequest
from ttsaccel.server.errors import ApiError, error_response
from ttsaccel.server.guard import with_access_control
from ttsaccel.server.limits import Queue
from ttsaccel.server.logs import RequestLogMiddleware, add_header, log_error, log_fields, status_of
from ttsaccel.server.metrics import Metrics
from ttsaccel.server.service import Service
from ttsaccel.server.speech_options import Keywords, read_voice_options
from ttsaccel.server.voices import LONGEST_NAME, Store, check_label
from ttsaccel.server.websocket import serve_socket

Json = dict[str, Any]
BodyReader = Callable[[bytes, Json], tuple[SpeechRequest, Envelope]]  # given a body, and its log line to add to
UPLOAD_FIELDS = ("name", "audio_sample", "consent", "options", "type")
# Open WebUI reads the list of voices in another shape than OpenAI's clients do, so it has a base path of its own.
OPEN_WEBUI = "/open-webui/v1"
FALLBACK = "The default model could not be downloaded, so this is the small model nano, which does not clone voices."


def build(
    engines: EngineClient,
    store: Store,
    queue: Queue,
    key: str | None = None,
    loopback: bool = True,
    quality: str = "exact",
    fell_back: bool = False,
) -> ASGIApp:
    """Build the server's ASGI application.

    Args:
        engines: The loaded model, in this process or on Ray Serve.
        store: The voices that requests may name.
        queue: Bounds the number of requests in flight.
        key: The API key that clients must send, or None for no key.
        loopback: Whether the server listens on a loopback address only.
        quality: The quality of a request that names none.
        fell_back: Whether the model is nano only because the default model could not be downloaded.

    Returns:
        The routes, behind access control, metrics and the request log.
    """
    metrics = Metrics(queue)
    service = Service(engines, store, queue, metrics, quality, warnings=(FALLBACK,) if fell_back else ())
    api = routes(service, fell_back)

    async def by_protocol(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            await serve_socket(service, scope, receive, send)
        else:
            await api(scope, receive, send)

    app = with_access_control(by_protocol, key, loopback)
    if fell_back:
        app = with_header(app, "x-fallback", FALLBACK)
    return RequestLogMiddleware(metrics.count_responses(app))


def with_header(app: ASGIApp, name: str, value: str) -> ASGIApp:
    """Wrap an application so that each of its responses has a header."""

    async def wrapped_app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if status_of(message) is not None:
                add_header(message, name, value)
            await send(message)

        await app(scope, receive, send_with_header)

    return wrapped_app


async def speak(service: Service, request: Request, read_body: BodyReader) -> Response:
    """Answer an HTTP request for speech, in any of the shapes that clients send."""
    if request.query_params:
        raise ApiError(400, "Put the fields in the JSON body, not in the URL.")
    with ExitStack() as stack:
        stack.enter_context(service.queue.place())  # first, so that the queue bounds the bodies in memory too
        data = b"".join([part async for part in request.stream()])
        speech_request, envelope = await asyncio.to_thread(read_body, data, log_fields(request.scope))
        leave_queue = stack.pop_all().close  # from here on, the response holds the place
        return AudioResponse(service, speech_request, envelope, leave_queue)


def read_speech_body(
    service: Service, shape: type[schema.Body], data: bytes, log_line: Json
) -> tuple[SpeechRequest, Envelope]:
    body = schema.parse(data, shape)
    log_line.update(voice=body.voice_label, characters=len(body.input))
    return schema.speech_request(body, service.engines.about, service.store, service.quality), body.envelope


def read_cartesia_body(service: Service, data: bytes, log_line: Json) -> tuple[SpeechRequest, Envelope]:
    body = schema.parse(data, cartesia.Generation)
    log_line.update(voice=body.voice_name, characters=len(body.transcript))
    return cartesia.speech_request(body, service, is_live=False), "audio"


def routes(service: Service, fell_back: bool) -> FastAPI:
    """Declare the HTTP routes."""
    api = FastAPI(openapi_url=None)  # its documentation pages would load their scripts from the internet
    started = int(time.time())
    engines = service.engines
    store = service.store

    @api.post("/v1/audio/speech")
    @api.post("/audio/speech")
    @api.post(f"{OPEN_WEBUI}/audio/speech")
    async def speech(request: Request) -> Response:
        return await speak(service, request, partial(read_speech_body, service, schema.Body))

    @api.post("/tts")
    async def speech_as_index_tts_vllm(request: Request) -> Response:
        return await speak(service, request, partial(read_speech_body, service, schema.CharacterBody))

    @api.post("/tts/bytes")
    async def speech_as_cartesia(request: Request) -> Response:
        return await speak(service, request, partial(read_cartesia_body, service))

    @api.get("/v1/audio/voices")
    @api.get("/audio/voices")
    def list_voices() -> Json:
        records = store.listing()
        names = [record["name"] for record in records]
        return {"object": "list", "data": records, "voices": names}

    @api.get(f"{OPEN_WEBUI}/audio/voices")
    def list_voices_for_open_webui() -> Json:
        return {"voices": store.listing()}

    @api.post("/v1/audio/voices")
    async def upload_voice(request: Request) -> Json:
        with service.queue.place():
            async with request.form(max_files=len(UPLOAD_FIELDS), max_fields=2 * len(UPLOAD_FIELDS)) as form:
                name, sample, consent = upload_fields(form)
                options = upload_options(form)
                log_fields(request.scope)["voice"] = name[:LONGEST_NAME]
                await asyncio.to_thread(store.check_new, name)
                clip = await sample.read()
                voice = await engines.voice(clip)
            return await asyncio.to_thread(store.add, name, voice, consent, options)

    @api.delete("/v1/audio/voices/{name:path}")
    def delete_voice(name: str) -> Json:
        voice_id = store.delete(name)
        return {"id": voice_id, "object": "audio.voice.deleted", "deleted": True}

    @api.get("/v1/models/{name:path}")
    def get_model(name: str) -> Json:
        schema.check_model(name, engines.about)
        return {"id": name, "object": "model", "created": started, "owned_by": "ttsaccel", "root": engines.about.model}

    @api.get("/v1/models")
    def list_models() -> Json:
        names = (engines.about.model, *schema.OPENAI_MODELS)
        return {"object": "list", "data": [get_model(name) for name in names]}

    @api.get(f"{OPEN_WEBUI}/audio/models")
    def list_models_for_open_webui() -> Json:
        return {"models": list_models()["data"]}

    @api.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Json:
        running = await engines.engines()
        if not running:
            raise ApiError(503, "No engine is running.")
        return {
            "status": "ok",
            "model": engines.about.model,
            "fallback": FALLBACK if fell_back else None,
            "engines": running,
            "version": __version__,
        }

    @api.get("/metrics")
    async def report_metrics() -> Response:
        report = await service.metrics.report(engines)
        return Response(report, media_type=CONTENT_TYPE_LATEST)

    for kind in (HTTPException, Error, ClientDisconnect, Exception):
        api.add_exception_handler(kind, on_error)
    return api


async def on_error(request: Request, error: Exception) -> Response:
    """Answer any exception of a route in the shape of OpenAI's errors."""
    if isinstance(error, ClientDisconnect):
        error = ApiError(400, "The client left before its body had arrived.")
    elif type(error) is HTTPException and error.status_code in (404, 405):
        error.detail = f"There is no {request.method} {request.scope['path']}. Speech is at POST /v1/audio/speech."
    log_error(log_fields(request.scope), error)
    return error_response(error)


def upload_fields(form: FormData) -> tuple[str, UploadFile, str | None]:
    """Check the form of a voice upload, and return its name, its clip and its consent."""
    if form.get("type", "audio_sample") != "audio_sample":
        raise ApiError(400, "type must be audio_sample: a voice cannot be made from a prompt.", "type")
    for field in form:
        if field not in UPLOAD_FIELDS or len(form.getlist(field)) > 1:
            raise ApiError(400, f"Unknown or repeated field {field[:80]!r}. Known: {', '.join(UPLOAD_FIELDS)}.")

    name = form.get("name")
    sample = form.get("audio_sample")
    consent = form.get("consent") or None
    if not isinstance(sample, UploadFile):
        raise ApiError(400, "Send a multipart form with a file as audio_sample.", "audio_sample")
    if not isinstance(name, str):
        raise ApiError(400, "Give the voice a name, as text.", "name")
    if not isinstance(consent, str | None):
        raise ApiError(400, "consent must be text, such as the id of a recording.", "consent")
    if consent:
        check_label("consent", consent)
    schema.check_clip(sample.size or 0, "audio_sample")
    return name, sample, consent


def upload_options(form: FormData) -> Keywords:
    """Return the default options in the form of a voice upload."""
    options = form.get("options") or "{}"
    if not isinstance(options, str):
        raise ApiError(400, "options must be JSON text, not a file.", "options")
    try:
        return read_voice_options(options, "options")
    except InputError as error:
        raise ApiError(400, str(error), "options") from error
