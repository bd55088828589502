"""The routes."""

import asyncio
import time
from contextlib import ExitStack
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from ttsaccel import __version__
from ttsaccel.errors import Error
from ttsaccel.server import schema
from ttsaccel.server.delivery import AudioResponse
from ttsaccel.server.engine_client import EngineClient
from ttsaccel.server.errors import ApiError, answer
from ttsaccel.server.guard import AccessMiddleware
from ttsaccel.server.limits import Queue
from ttsaccel.server.metrics import Metrics
from ttsaccel.server.voices import Store, check_label

Json = dict[str, Any]
UPLOAD_FIELDS = ("name", "audio_sample", "consent", "type")


def build(
    speaker: EngineClient,
    store: Store,
    queue: Queue,
    key: str | None = None,
    loopback: bool = True,
    quality: str = "exact",
) -> ASGIApp:
    metrics = Metrics(queue)
    app: ASGIApp = AccessMiddleware(routes(speaker, store, queue, metrics, quality), key, loopback)
    if key is not None:  # a page that lacks the key gets nothing, so any may ask
        app = CORSMiddleware(app, ["*"], ["*"], ["*"], expose_headers=["*"])
    return metrics.counting(app)


def routes(speaker: EngineClient, store: Store, queue: Queue, metrics: Metrics, quality: str = "exact") -> FastAPI:
    # FastAPI's documentation pages load their scripts from the internet.
    api, started = FastAPI(openapi_url=None), int(time.time())

    @api.post("/v1/audio/speech")
    async def speech(request: Request) -> Response:
        if request.query_params:
            raise ApiError(400, "Put the fields in the JSON body, not in the URL.")
        with ExitStack() as stack:
            stack.enter_context(queue.place())  # first, so that the queue bounds the bodies in memory too
            body = await asyncio.to_thread(schema.parse, b"".join([part async for part in request.stream()]))
            order = await asyncio.to_thread(schema.order, body, speaker.about, store, quality)
            return AudioResponse(speaker, order, body.stream_format == "sse", queue, stack.pop_all().close, metrics)

    @api.get("/v1/audio/voices")
    def voices() -> Json:
        listing = store.listing()
        return {"object": "list", "data": listing, "voices": [record["name"] for record in listing]}

    @api.post("/v1/audio/voices")
    async def upload(request: Request) -> Json:
        with queue.place():
            async with request.form(max_files=len(UPLOAD_FIELDS), max_fields=2 * len(UPLOAD_FIELDS)) as form:
                name, sample, consent = upload_fields(form)
                await asyncio.to_thread(store.check_new, name)
                voice = await speaker.voice(await sample.read())
            return await asyncio.to_thread(store.add, name, voice, consent)

    @api.delete("/v1/audio/voices/{name:path}")
    def delete(name: str) -> Json:
        return {"id": store.delete(name), "object": "audio.voice.deleted", "deleted": True}

    @api.get("/v1/models/{name:path}")
    def model(name: str) -> Json:
        schema.check_model(name, speaker.about)
        return {"id": name, "object": "model", "created": started, "owned_by": "ttsaccel", "root": speaker.about.model}

    @api.get("/v1/models")
    def models() -> Json:
        return {"object": "list", "data": [model(name) for name in (speaker.about.model, *schema.OPENAI_MODELS)]}

    @api.api_route("/health", methods=["GET", "HEAD"])
    async def health() -> Json:
        if not (engines := await speaker.engines()):
            raise ApiError(503, "No engine is running.")
        return {"status": "ok", "model": speaker.about.model, "engines": engines, "version": __version__}

    @api.get("/metrics")
    async def report() -> Response:
        return Response(await metrics.report(speaker), media_type=CONTENT_TYPE_LATEST)

    for kind in (HTTPException, Error, ClientDisconnect, Exception):
        api.add_exception_handler(kind, on_error)
    return api


async def on_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        error = ApiError(400, "The client left before its body had arrived.")
    elif type(error) is HTTPException and error.status_code in (404, 405):
        error.detail = f"There is no {request.method} {request.scope['path']}. Speech is at POST /v1/audio/speech."
    return answer(error)


def upload_fields(form: FormData) -> tuple[str, UploadFile, str | None]:
    if form.get("type", "audio_sample") != "audio_sample":
        raise ApiError(400, "type must be audio_sample: a voice cannot be made from a prompt.", "type")
    for field in form:
        if field not in UPLOAD_FIELDS or len(form.getlist(field)) > 1:
            raise ApiError(400, f"Unknown or repeated field {field[:80]!r}. Known: {', '.join(UPLOAD_FIELDS)}.")
    name, sample, consent = form.get("name"), form.get("audio_sample"), form.get("consent") or None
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
