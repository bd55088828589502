"""What `/metrics` reports. Each app has a registry of its own."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.server.engine_client import EngineClient
from ttsaccel.server.limits import Queue

SECONDS = (0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class Metrics:
    def __init__(self, queue: Queue) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.responses = Counter("ttsaccel_responses", "By HTTP status.", ["status"], registry=registry)
        self.speeches = Counter("ttsaccel_speeches", "By how speaking ended.", ["outcome"], registry=registry)
        self.warnings = Counter("ttsaccel_warnings", "Warnings on finished speeches.", registry=registry)
        self.audio = Counter("ttsaccel_audio_seconds", "Audio made.", registry=registry)
        self.first_audio = Histogram("ttsaccel_first_audio_seconds", "To audio.", buckets=SECONDS, registry=registry)
        self.speaking = Histogram("ttsaccel_speech_seconds", "To the last audio.", buckets=SECONDS, registry=registry)
        self.engines = Gauge("ttsaccel_engines", "Engines running.", registry=registry)
        self.free = Gauge("ttsaccel_cache_pages_free", "Of all engines.", registry=registry)
        self.pages = Gauge("ttsaccel_cache_pages", "Of all engines.", registry=registry)
        Gauge("ttsaccel_queue_length", "Being spoken or waiting.", registry=registry).set_function(lambda: queue.length)
        Gauge("ttsaccel_queue_depth", "The most that the queue holds.", registry=registry).set(queue.depth)

    async def report(self, speaker: EngineClient) -> bytes:
        pages = await speaker.pages()
        self.engines.set(await speaker.engines())
        self.free.set(sum(free for free, _ in pages))
        self.pages.set(sum(total for _, total in pages))
        return generate_latest(self.registry)

    def counting(self, app: ASGIApp) -> ASGIApp:
        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            async def note(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self.responses.labels(message["status"]).inc()
                await send(message)

            await app(scope, receive, note)

        return counted
