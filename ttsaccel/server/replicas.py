"""Engines as replicas on Ray Serve, which places them, balances requests among them and replaces those that die.

HTTP stays in this process. So keys, limits, metrics and the voice folder are one each, and a voice travels with
its request. Serve's own HTTP proxy is not used: it would hold a body of any size before the app saw it.
"""

import asyncio
import logging
import re
import secrets
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any, NamedTuple

from ttsaccel import cluster, errors
from ttsaccel.errors import Error, UnavailableError
from ttsaccel.models import loader
from ttsaccel.server.engine_client import AudioChunk, LocalClient, ModelInfo, SpeechRequest
from ttsaccel.server.errors import ApiError
from ttsaccel.server.logs import hide_request_warnings
from ttsaccel.server.text_feed import TextFeed
from ttsaccel.tts.indextts import IndexTTS
from ttsaccel.tts.stream_input import Part
from ttsaccel.tts.voice import Voice
from ttsaccel.util import heap

ATTEMPTS = 3  # a request that itself kills replicas must not do so for ever
RESEND_SECONDS = 0.1
QUIET = {"log_level": "WARNING", "enable_access_log": False}


class FeedState(NamedTuple):
    """All of a `TextFeed` so far. It is small, and sending it whole makes the order of arrival irrelevant."""

    feed_id: str
    parts: list[Part]
    is_complete: bool

    @classmethod
    def of(cls, feed: TextFeed, feed_id: str) -> "FeedState":
        return cls(feed_id, feed.parts.copy(), feed.is_complete)


class Replica:
    """One engine, in a process of Ray's.

    Its methods return our errors as values, since Ray would wrap a raised one and log it with a traceback.

    Args:
        settings: The keywords of `IndexTTS`.
        threads: The most requests that are spoken at once.
    """

    def __init__(self, settings: dict[str, Any], threads: int) -> None:
        cluster.keep_replica_to_node_address()
        self.local = LocalClient(IndexTTS(**settings), threads)
        self.feeds: dict[str, TextFeed] = {}
        self.local.warm()
        hide_request_warnings()

    async def about(self) -> ModelInfo:
        return self.local.about

    async def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk | Error, None]:
        try:
            async with aclosing(self.local.speak(request)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except Error as error:
            yield error

    async def speak_feed(
        self, request: SpeechRequest, state: FeedState
    ) -> AsyncGenerator[AudioChunk | Error | None, None]:
        """Speak text that is still arriving. The first item is None, which says that `update_feed` may be called."""
        feed = TextFeed()
        feed.catch_up(state.parts, state.is_complete)
        self.feeds[state.feed_id] = feed
        try:
            yield None
            async with aclosing(self.speak(request._replace(text=feed))) as chunks:
                async for chunk in chunks:
                    yield chunk
        finally:
            del self.feeds[state.feed_id]

    async def update_feed(self, state: FeedState) -> bool:
        """Take a feed's later text, and return whether this replica is the one that speaks it."""
        feed = self.feeds.get(state.feed_id)
        if feed is not None:
            feed.catch_up(state.parts, state.is_complete)
        return feed is not None

    async def voice(self, clip: bytes) -> Voice | Error:
        try:
            return await self.local.voice(clip)
        except Error as error:
            return error

    async def pages(self) -> list[tuple[int, int]]:
        return await self.local.pages()


class RayClient:
    """An `EngineClient` for the replicas of a Serve deployment.

    Args:
        handle: The deployment's handle.
    """

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.streaming_handle = handle.options(stream=True)
        self.about: ModelInfo = handle.about.remote().result()

    async def speak(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        """A request whose replica dies goes to another, unless some of its audio has gone out."""
        has_sent_audio = False
        for _ in range(ATTEMPTS):
            try:
                async with aclosing(self._speak_on_a_replica(request)) as chunks:
                    async for chunk in chunks:
                        has_sent_audio = True
                        yield chunk
                return
            except Exception as error:
                if not is_replica_loss(error):
                    raise
                if has_sent_audio:
                    break
        raise engine_lost()

    async def _speak_on_a_replica(self, request: SpeechRequest) -> AsyncGenerator[AudioChunk, None]:
        replica_is_ready = asyncio.Event()
        forwarding = None
        if isinstance(request.text, TextFeed):
            state = FeedState.of(request.text, secrets.token_hex(8))
            chunks = self.streaming_handle.speak_feed.remote(request._replace(text=""), state)
            forwarding = asyncio.create_task(self._forward(request.text, state, replica_is_ready))
        else:
            chunks = self.streaming_handle.speak.remote(request)
        try:
            async for chunk in chunks:
                if isinstance(chunk, Error):
                    raise chunk
                if chunk is None:
                    replica_is_ready.set()
                else:
                    yield chunk
        except (asyncio.CancelledError, GeneratorExit):
            chunks.cancel()
            raise
        finally:
            if forwarding is not None:
                forwarding.cancel()

    async def _forward(self, feed: TextFeed, sent: FeedState, replica_is_ready: asyncio.Event) -> None:
        """Send a feed's later text to its replica.

        Serve cannot address one replica, so all are told. Parts that come during one round go together in the next.
        """
        from ray.serve.exceptions import RayServeException

        await replica_is_ready.wait()
        while not sent.is_complete:
            await feed.wait_beyond(len(sent.parts))
            state = FeedState.of(feed, sent.feed_id)
            answers = []
            with suppress(TimeoutError, RayServeException):
                broadcast = self.handle.broadcast("update_feed", state)
                answers = await broadcast.results_async(timeout_s=1, return_exceptions=True)
            if True in answers:
                sent = state
            else:  # the replica is slow, or else its speech is about to end and cancel this task
                await asyncio.sleep(RESEND_SECONDS)

    async def voice(self, clip: bytes) -> Voice:
        for _ in range(ATTEMPTS):
            try:
                voice = await self.handle.voice.remote(clip)
            except Exception as error:
                if not is_replica_loss(error):
                    raise
                continue
            if isinstance(voice, Error):
                raise voice
            return voice
        raise engine_lost()

    async def engines(self) -> int:
        from ray import serve
        from ray.serve.schema import ReplicaState

        status = await asyncio.to_thread(serve.status)
        application = status.applications.get(self.handle.app_name)
        if application is None:
            return 0
        deployments = application.deployments.values()
        return sum(deployment.replica_states.get(ReplicaState.RUNNING, 0) for deployment in deployments)

    async def pages(self) -> list[tuple[int, int]]:
        from ray.serve.exceptions import RayServeException

        try:
            answers = await self.handle.broadcast("pages").results_async(timeout_s=5, return_exceptions=True)
        except (TimeoutError, RayServeException):
            return []
        pages = []
        for answer in answers:
            if isinstance(answer, list):  # otherwise it is the error of a replica that has died
                pages.extend(answer)
        return pages


def is_replica_loss(error: Exception) -> bool:
    """Tell the loss of a replica, its machine or the whole deployment from an exception in our code there."""
    from ray.exceptions import RayError, RayTaskError
    from ray.serve.exceptions import RayServeException

    return isinstance(error, RayError | RayServeException) and not isinstance(error, RayTaskError)


def engine_lost() -> ApiError:
    return ApiError(503, "The engine stopped in the middle of this request. Send it again.", code="engine_lost")


@contextmanager
def deployed(name: str, count: int, address: str | None, depth: int, settings: dict[str, Any]) -> Iterator[RayClient]:
    """Run engines on Ray Serve for the length of a `with` block.

    Args:
        name: The Serve application's name. On a cluster, other applications are left as they were.
        count: The number of replicas.
        address: The cluster to join, or None for a local Ray.
        depth: The most requests that one replica may be given at once.
        settings: The keywords of `IndexTTS`. The model must be resolved, or some replicas might fall back to nano.

    Yields:
        The client, once every replica has loaded its model.

    Raises:
        InputError: A setting is bad, or the model is missing.
        UnavailableError: The replicas do not fit, or Ray or the replicas did not start.
    """
    loader.read_config(settings["model"])  # refuses a bad model before Ray starts
    with cluster.connect(count, address, settings["device"], serving=True) as share:
        from ray import serve

        runtime_env = {"env_vars": heap.one_heap_environment()}
        deployment = serve.deployment(
            Replica,
            num_replicas=count,
            ray_actor_options=share.options | {"runtime_env": runtime_env},
            max_ongoing_requests=2 * depth,  # the app's queue is the only one, and each speech may be sent text
            max_constructor_retry_count=3,
            health_check_period_s=2,
            graceful_shutdown_wait_loop_s=0.1,
            logging_config=QUIET,
        )
        replica_settings = settings | {"device": share.device}
        application = deployment.bind(replica_settings, depth)
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        serve.start(proxy_location="Disabled", logging_config=QUIET)
        try:
            yield RayClient(run_application(application, name))
        finally:
            if address:
                serve.delete(name)
                if not serve.status().applications:
                    serve.shutdown()  # or whoever comes next would inherit a Serve with no HTTP proxy


def run_application(application: Any, name: str) -> Any:
    """Start a Serve application, wait for its replicas, and return its handle."""
    from ray import serve

    try:
        return serve.run(application, name=name, route_prefix=None)
    except RuntimeError as error:
        reports = [str(error)]
        status = serve.status().applications.get(name)
        if status is not None:
            reports.extend(deployment.message for deployment in status.deployments.values())
        raise startup_error("\n".join(reports)) from error


def startup_error(report: str) -> Error:
    """Recover our own error from Serve's report of a failed constructor, which is the text of a traceback."""
    our_errors = re.findall(r"^ttsaccel\.errors\.(\w+): (.*)", report, re.MULTILINE)
    if not our_errors:
        return UnavailableError(f"The replicas did not start. {report}")
    class_name, message = our_errors[-1]
    error_class = getattr(errors, class_name)
    return error_class(message)
