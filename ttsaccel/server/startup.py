"""Answers `/health` while the model loads. Importing this module does not import torch, which takes seconds."""

import asyncio
import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ttsaccel import __version__
from ttsaccel.server.errors import ERROR_HEADERS, ApiError, describe
from ttsaccel.server.guard import with_access_control
from ttsaccel.server.logs import RequestLogMiddleware

if TYPE_CHECKING:
    from ttsaccel.server.engine_client import EngineClient

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.05


class StartupGate:
    """The application that runs from the moment the port is open.

    Until the real application is ready, `/health` gets a 503 that names the current stage, and other requests wait.

    Args:
        key: The API key, or None.
        loopback: Whether the server listens on a loopback address only.

    Attributes:
        app: The real application. Set it, from any thread, once the model is ready.
    """

    def __init__(self, key: str | None, loopback: bool) -> None:
        self.app: ASGIApp | None = None
        self._is_abandoned = False
        self.stage = "importing libraries"
        self._not_ready = RequestLogMiddleware(with_access_control(self._answer_not_ready, key, loopback))

    def begin(self, stage: str) -> None:
        """Report the next stage of starting, in the log and at `/health`."""
        self.stage = stage
        logger.info("Starting: %s.", stage)

    def abandon(self) -> None:
        """End the requests that wait for a model which will never be ready."""
        self._is_abandoned = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != "/health":
            while self.app is None and not self._is_abandoned:
                await asyncio.sleep(POLL_SECONDS)
        app = self.app or self._not_ready
        await app(scope, receive, send)

    async def _answer_not_ready(self, scope: Scope, receive: Receive, send: Send) -> None:
        stage = self.stage
        error = ApiError(503, f"The server is not ready: it is {stage}.", code="loading")
        body = {"status": "loading", "stage": stage, "version": __version__, "error": describe(error)}
        response = JSONResponse(body, 503, ERROR_HEADERS[503])
        await response(scope, receive, send)


def load_engine(gate: StartupGate, settings: dict[str, Any], depth: int, stack: ExitStack) -> "EngineClient":
    """Download, load and warm up a model in this process.

    Args:
        gate: Told of each stage.
        settings: The keywords of `IndexTTS`, with a model that is already resolved.
        depth: The most requests that are spoken at once.
        stack: Closes the model.

    Returns:
        The model's client.

    Raises:
        Error: As `IndexTTS` raises it.
    """
    from ttsaccel.models import loader
    from ttsaccel.models.indextts.folder import ModelFiles
    from ttsaccel.server.engine_client import LocalClient
    from ttsaccel.tts.indextts import IndexTTS

    model = settings["model"]
    if model != "nano":
        ModelFiles(loader.locate(model)).gather()  # first, so that /health can tell downloading from loading
    gate.begin("loading the model")
    tts = stack.enter_context(IndexTTS(**settings))
    gate.begin("warming up")
    engine = LocalClient(tts, depth)
    engine.warm()
    return engine
