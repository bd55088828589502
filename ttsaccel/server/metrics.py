"""What `/metrics` reports. Each app has a registry of its own."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.server.engine_client import EngineClient
from ttsaccel.server.limits import Queue
from ttsaccel.server.logs import status_of

SECONDS = (0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class Metrics:
    """The server's Prometheus metrics.

    Args:
        queue: The queue whose length and depth are reported.
    """

    def __init__(self, queue: Queue) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self.responses = Counter("ttsaccel_responses", "By HTTP status.", ["status"], registry=registry)
        self.speeches = Counter("ttsaccel_speeches", "By how speaking ended.", ["outcome"], registry=registry)
        self.warnings = Counter("ttsaccel_warnings", "Warnings on finished speeches.", registry=registry)
        self.audio = Counter("ttsaccel_audio_seconds", "Audio made.", registry=registry)
        self.first_audio = Histogram("ttsaccel_first_audio_seconds", "To audio.", buckets=SECONDS, registry=registry)
        self.speaking = Histogram("ttsaccel_speech_seconds", "To the last audio.", buckets=SECONDS, registry=registry)
        self.engines = Gauge("ttsaccel_engines", "Engines running.", registry=registry)
        self.free_pages = Gauge("ttsaccel_cache_pages_free", "Of all engines.", registry=registry)
        self.pages = Gauge("ttsaccel_cache_pages", "Of all engines.", registry=registry)

        queue_length = Gauge("ttsaccel_queue_length", "Being spoken or waiting.", registry=registry)
        queue_length.set_function(lambda: queue.length)
        queue_depth = Gauge("ttsaccel_queue_depth", "The most that the queue holds.", registry=registry)
        queue_depth.set(queue.depth)

    async def report(self, engines: EngineClient) -> bytes:
        """Ask the engines for their state, and return every metric in Prometheus's text format."""
        pages = await engines.pages()
        self.engines.set(await engines.engines())
        self.free_pages.set(sum(free for free, _ in pages))
        self.pages.set(sum(total for _, total in pages))
        return generate_latest(self.registry)

    def count_responses(self, app: ASGIApp) -> ASGIApp:
        """Wrap an application so that its responses are counted by status."""

        async def counted_app(scope: Scope, receive: Receive, send: Send) -> None:
            async def count_and_send(message: Message) -> None:
                status = status_of(message)
                if status is not None:
                    self.responses.labels(status).inc()
                await send(message)

            await app(scope, receive, count_and_send)

        return counted_app
