"""Engines as replicas on Ray Serve, which places them, balances orders among them and replaces those that die.

HTTP stays in this process. So keys, limits, metrics and the voice folder are one each, and a voice travels with
its order. Serve's own HTTP proxy is not used: it would hold a body of any size before the app saw it.
"""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from ttsaccel import cluster, errors
from ttsaccel.errors import Error, UnavailableError
from ttsaccel.models import loader
from ttsaccel.server.engine_client import AudioChunk, LocalClient, ModelInfo, SpeechRequest
from ttsaccel.server.errors import ApiError
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.voice import Voice
from ttsaccel.util import heap

ATTEMPTS = 3  # an order that itself kills replicas must not do so for ever
QUIET = {"log_level": "WARNING", "enable_access_log": False}


class Replica:
    """Returns our errors as values: raised, each would be wrapped, and logged with a traceback."""

    def __init__(self, settings: dict[str, Any], threads: int) -> None:
        keep_to_node_address()
        self.local = LocalClient(IndexTTS(**settings), threads)
        self.local.warm()

    async def about(self) -> ModelInfo:
        return self.local.about

    async def speak(self, order: SpeechRequest) -> AsyncGenerator[AudioChunk | Error, None]:
        try:
            async with aclosing(self.local.speak(order)) as pieces:
                async for piece in pieces:
                    yield piece
        except Error as error:
            yield error

    async def voice(self, clip: bytes) -> Voice | Error:
        try:
            return await self.local.voice(clip)
        except Error as error:
            return error

    async def pages(self) -> list[tuple[int, int]]:
        return await self.local.pages()


def keep_to_node_address() -> None:
    """After our constructor, Serve opens a gRPC port on every interface, even on a local Ray. No setting stops it."""
    import ray
    from ray._common.network_utils import build_address
    from ray.serve._private import replica

    bind, address = replica.add_port_to_grpc_server, build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: bind(server, address)


class RayClient:
    def __init__(self, handle: Any) -> None:
        self.handle, self.streaming = handle, handle.options(stream=True)
        self.about: ModelInfo = handle.about.remote().result()

    async def speak(self, order: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        """An order whose replica dies goes to another, unless some of its audio has gone out."""
        begun = False
        for _ in range(ATTEMPTS):
            pieces = self.streaming.speak.remote(order)
            try:
                async for piece in pieces:
                    if isinstance(piece, Error):
                        raise piece
                    begun = True
                    yield piece
                return
            except Exception as error:
                if not is_loss(error):
                    raise
                if begun:
                    break
            except (asyncio.CancelledError, GeneratorExit):
                pieces.cancel()
                raise
        raise lost()

    async def voice(self, clip: bytes) -> Voice:
        for _ in range(ATTEMPTS):
            try:
                voice = await self.handle.voice.remote(clip)
            except Exception as error:
                if not is_loss(error):
                    raise
                continue
            if isinstance(voice, Error):
                raise voice
            return voice
        raise lost()

    async def engines(self) -> int:
        from ray import serve
        from ray.serve.schema import ReplicaState

        app = (await asyncio.to_thread(serve.status)).applications.get(self.handle.app_name)
        return sum(d.replica_states.get(ReplicaState.RUNNING, 0) for d in app.deployments.values()) if app else 0

    async def pages(self) -> list[tuple[int, int]]:
        from ray.serve.exceptions import RayServeException

        try:
            answers = await self.handle.broadcast("pages").results_async(timeout_s=5, return_exceptions=True)
        except (TimeoutError, RayServeException):
            return []
        return [pages for answer in answers if isinstance(answer, list) for pages in answer]


def is_loss(error: Exception) -> bool:
    """Of a replica, its machine or the whole deployment, as opposed to an exception in our code there."""
    from ray.exceptions import RayError, RayTaskError
    from ray.serve.exceptions import RayServeException

    return isinstance(error, RayError | RayServeException) and not isinstance(error, RayTaskError)


def lost() -> ApiError:
    return ApiError(503, "The engine stopped in the middle of this request. Send it again.", code="engine_lost")


@contextmanager
def deployed(name: str, count: int, address: str | None, depth: int, settings: dict[str, Any]) -> Iterator[RayClient]:
    """`settings` are keywords of `IndexTTS`. On a cluster, other applications are left as they were."""
    model = loader.resolve(settings["model"])  # left to choose, some replicas might fall back to nano
    loader.outline(model)  # refuses a bad model before Ray starts
    with cluster.connect(count, address, settings["device"]) as share:
        from ray import serve

        deployment = serve.deployment(
            Replica,
            num_replicas=count,
            ray_actor_options=share.options | {"runtime_env": {"env_vars": heap.one_heap_environment()}},
            max_ongoing_requests=depth,  # the app's queue is the only one
            max_constructor_retry_count=3,
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.1,
            logging_config=QUIET,
        )
        application = deployment.bind(settings | {"model": model, "device": share.device}, depth)
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        serve.start(proxy_location="Disabled", logging_config=QUIET)
        try:
            try:
                handle = serve.run(application, name=name, route_prefix=None)
            except RuntimeError as error:
                status = serve.status().applications.get(name)
                reports = [part.message for part in status.deployments.values()] if status else []
                raise cause("\n".join([str(error), *reports])) from error
            yield RayClient(handle)
        finally:
            if address:
                serve.delete(name)
                if not serve.status().applications:
                    serve.shutdown()  # or whoever comes next would inherit a Serve with no HTTP proxy


def cause(report: str) -> Error:
    """Serve reports a constructor's failure as the text of a traceback."""
    if ours := re.findall(r"^ttsaccel\.errors\.(\w+): (.*)", report, re.MULTILINE):
        kind, message = ours[-1]
        return getattr(errors, kind)(message)
    return UnavailableError(f"The replicas did not start. {report}")
