"""Starts `ttsaccel serve` and measures first audio, over HTTP and the WebSocket, fairness, throughput and a soak.

The clients share the machine with the server. With `--against`, a second server runs from another source tree, and
the two take turns at each measurement, so that their ratios are taken side by side.
"""

import argparse
import asyncio
import functools
import itertools
import json
import os
import random
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx2
import numpy as np
import psutil
from websockets.asyncio.client import ClientConnection, connect

FORTY_WORDS = (  # several, since how soon beams agree depends on the words
    "When the last train had left the station and the lamps along the river were lit, the old man closed his shop, "
    "walked slowly up the hill, and sat down to write a long letter to his daughter at sea.",
    "Before you plug the machine in for the first time, please check that the switch on the back is set to the right "
    "voltage, because the wrong setting can damage the motor and will not be covered by our warranty.",
    "Nobody in the village could remember a winter as cold as that one, when the pond froze to the bottom, the birds "
    "fell silent, and the baker had to carry his bread from door to door on a wooden sledge.",
    "I have moved your meeting with the design team to Thursday morning, booked the small room on the second floor, "
    "and sent everyone a note asking them to bring their latest drawings and a list of any open questions too.",
)
SENTENCES = (
    "Your order has shipped and should arrive on Friday.",
    "The garden gate was left open again, and the goats walked out into the road.",
    "Please hold while I look that up for you.",
    "Turn left at the next corner, then follow the river until you reach the bridge.",
)
BOOK = " ".join(FORTY_WORDS * 4)  # nearly as long as a request may be
BOOKS = 8
BYTES_PER_SECOND = 48000
PARTS = ("first-audio", "socket", "newcomer", "throughput", "listeners", "soak")
THIS_TREE = Path(__file__).resolve().parents[1]

Figures = dict[str, float]


@dataclass
class Reply:
    """One response, as a listener who plays it from its first byte, with no buffer, would hear it."""

    status: int = 0  # 0 if the connection broke
    first_audio: float = 0  # seconds after the request
    played_until: float = 0  # when the sound received so far will have been played, in seconds after the request
    elapsed: float = 0  # seconds to the last byte
    audio: float = 0  # seconds of it
    dry: float = 0  # seconds for which the listener had nothing to play

    def receive(self, data: bytes, elapsed: float) -> None:
        if self.audio == 0:
            self.first_audio = elapsed
        else:
            self.dry += max(elapsed - self.played_until, 0)
        seconds = len(data) / BYTES_PER_SECOND
        self.played_until = max(self.played_until, elapsed) + seconds
        self.audio += seconds
        self.elapsed = elapsed


class Served(NamedTuple):
    name: str
    http: httpx2.AsyncClient
    process: psutil.Process


async def ask(
    http: httpx2.AsyncClient, text: str, hang_up: bool = False, reply: Reply | None = None, **fields: Any
) -> Reply:
    """Request PCM, and read it as fast as it comes. A `reply` that is given is filled in as it does."""
    body = {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm", "stream": True, **fields}
    reply = reply or Reply()
    start = time.perf_counter()
    try:
        async with http.stream("POST", "/v1/audio/speech", json=body) as response:
            reply.status = response.status_code
            async for data in response.aiter_bytes():
                reply.receive(data, time.perf_counter() - start)
                if hang_up:
                    break
    except httpx2.TransportError:
        reply.status = 0
    return reply


async def metrics_of(http: httpx2.AsyncClient) -> Figures:
    response = await http.get("/metrics")
    return {name: float(value) for name, value in re.findall(r"^ttsaccel_(\S+) (\S+)$", response.text, re.MULTILINE)}


async def until_idle(http: httpx2.AsyncClient) -> Figures:
    """Wait up to 10 s for cancelled requests to end, and return the metrics."""
    for _ in range(50):
        await asyncio.sleep(0.2)
        metrics = await metrics_of(http)
        if not metrics["queue_length"] and metrics.get("cache_pages_free") == metrics.get("cache_pages"):
            break
    return metrics


def require_success(replies: list[Reply]) -> None:
    statuses = Counter(reply.status for reply in replies)
    if set(statuses) != {200}:
        sys.exit(f"Some requests failed. Their statuses: {dict(statuses)}")


def dry_figures(replies: list[Reply]) -> Figures:
    dry_seconds = sum(reply.dry for reply in replies)
    return {
        "requests": len(replies),
        "requests that ran dry": sum(reply.dry > 0 for reply in replies),
        "dry time, % of the audio": 100 * dry_seconds / sum(reply.audio for reply in replies),
    }


def crowd_figures(replies: list[Reply], seconds: float) -> Figures:
    require_success(replies)
    p50, p95 = np.percentile([reply.first_audio for reply in replies], [50, 95])
    return {
        "seconds of audio a second": sum(reply.audio for reply in replies) / seconds,
        "first audio p50, s": p50,
        "first audio p95, s": p95,
        **dry_figures(replies),
    }


async def first_audio(http: httpx2.AsyncClient, beams: int, repeats: int) -> Figures:
    """One client asks for 40 words, streamed and whole."""
    fields: dict[str, Any] = {"extra_params": {"num_beams": beams}}
    streamed = []
    whole = []
    for seed, text in itertools.product(range(1, repeats + 1), FORTY_WORDS):
        streamed.append(await ask(http, text, seed=seed, **fields))
        whole.append(await ask(http, text, seed=seed, stream=False, **fields))
    require_success(streamed + whole)
    first = median(reply.first_audio for reply in streamed)
    unstreamed = median(reply.elapsed for reply in whole)
    return {"first audio, s": first, "unstreamed, s": unstreamed, "share, %": 100 * first / unstreamed}


async def first_audio_on_socket(socket: ClientConnection, text: str, seed: int, with_words: bool) -> float:
    """Send a sentence and then the end of its context, as pipecat does, and read all of the reply."""
    message = {
        "context_id": secrets.token_hex(8),
        "voice": {"id": "alloy"},
        "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": BYTES_PER_SECOND // 2},
        "add_timestamps": with_words,
        "max_buffer_delay_ms": 0,
        "seed": seed,
    }
    start = time.perf_counter()
    await socket.send(json.dumps(message | {"transcript": text, "continue": True}))
    await socket.send(json.dumps(message | {"transcript": "", "continue": False}))
    arrivals = []
    while True:
        reply = json.loads(await socket.recv())
        if reply["type"] == "chunk":
            arrivals.append(time.perf_counter() - start)
        elif reply["type"] == "done":
            return arrivals[0]
        elif reply["type"] == "error":
            sys.exit(f"A context failed: {reply['message']}")


async def socket_beside_http(http: httpx2.AsyncClient, repeats: int) -> Figures:
    """The same sentences and seeds go by each route in turn, on connections that are already open."""
    url = str(http.base_url.copy_with(scheme="ws", path="/tts/websocket"))
    over_http = []
    over_socket = []
    with_words = []
    async with connect(url, additional_headers={"Authorization": http.headers["authorization"]}, proxy=None) as socket:
        await first_audio_on_socket(socket, SENTENCES[0], 0, with_words=True)  # loads the aligner
        for seed, text in itertools.product(range(1, repeats + 1), SENTENCES):
            reply = await ask(http, text, seed=seed)
            require_success([reply])
            over_http.append(reply.first_audio)
            over_socket.append(await first_audio_on_socket(socket, text, seed, with_words=False))
            with_words.append(await first_audio_on_socket(socket, text, seed, with_words=True))
    return {
        "over HTTP, s": median(over_http),
        "over the socket, s": median(over_socket),
        "socket over HTTP, median of pairs": float(np.median(np.divide(over_socket, over_http))),
        "the same with words": float(np.median(np.divide(with_words, over_http))),
    }


async def newcomer(http: httpx2.AsyncClient, seconds: float) -> Figures:
    """Short requests come one at a time: first alone, and then beside long streams that began a second earlier."""

    async def short_request(seed: int) -> Reply:
        return await ask(http, SENTENCES[seed % len(SENTENCES)], seed=seed)

    alone = [await short_request(seed) for seed in range(12)]
    books: list[Reply] = []

    async def read_books() -> None:
        while True:
            books.append(Reply())
            await ask(http, BOOK, reply=books[-1], seed=len(books))

    readers = [asyncio.create_task(read_books()) for _ in range(BOOKS)]
    await asyncio.sleep(1)
    beside: list[Reply] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        beside.append(await short_request(len(beside) % len(alone)))
        await asyncio.sleep(0.3)
    for reader in readers:
        reader.cancel()
    await asyncio.wait(readers)

    heard = [*beside, *(book for book in books if book.audio)]
    require_success(alone + heard)
    usual = median(reply.first_audio for reply in alone)
    waits = [reply.first_audio for reply in beside]
    return {
        "first audio alone, s": usual,
        "first audio beside them, s": median(waits),
        "median, times that alone": median(waits) / usual,
        "longest, times that alone": max(waits) / usual,
        **dry_figures(heard),
    }


async def crowd(http: httpx2.AsyncClient, clients: int, seconds: float, hanging_up: int = 0) -> list[Reply]:
    """Each client sends its next request as soon as the last has arrived, so the server is always saturated."""
    replies = []
    seeds = itertools.count()
    end = time.perf_counter() + seconds

    async def client(hang_up: bool) -> None:
        while time.perf_counter() < end:
            seed = next(seeds)
            replies.append(await ask(http, SENTENCES[seed % len(SENTENCES)], hang_up, seed=seed))

    await asyncio.gather(*(client(index < hanging_up) for index in range(clients)))
    return replies


async def throughput(http: httpx2.AsyncClient, clients: int, seconds: float) -> Figures:
    start = time.perf_counter()
    replies = await crowd(http, clients, seconds)
    return crowd_figures(replies, time.perf_counter() - start)


async def listeners(http: httpx2.AsyncClient, count: int, seconds: float) -> Figures:
    """Each listener plays a reply to its end before asking for another. They join at random in the first 2 s."""
    replies = []
    texts = SENTENCES + FORTY_WORDS
    start = time.perf_counter()

    async def listener(index: int) -> None:
        draws = random.Random(index)
        await asyncio.sleep(draws.uniform(0, 2))
        while time.perf_counter() < start + seconds:
            reply = await ask(http, draws.choice(texts), seed=draws.randrange(2**31))
            replies.append(reply)
            time_left = start + seconds - time.perf_counter()
            await asyncio.sleep(min(reply.played_until - reply.elapsed, time_left))

    await asyncio.gather(*(listener(index) for index in range(count)))
    figures = crowd_figures(replies, seconds)
    del figures["seconds of audio a second"]  # the listeners set it
    return figures


async def soak(server: Served, clients: int, seconds: float) -> bool:
    """A third of the clients hang up at their first audio. Return whether the server came through whole."""
    hanging_up = round(clients / 3)
    load = asyncio.create_task(crowd(server.http, clients, seconds, hanging_up))
    megabytes = []
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        processes = [server.process, *server.process.children(recursive=True)]
        megabytes.append(sum(process.memory_info().rss for process in processes) / 1e6)
    statuses = Counter(reply.status for reply in await load)

    metrics = await until_idle(server.http)
    free = int(metrics.get("cache_pages_free", 0))
    pages = int(metrics.get("cache_pages", 0))
    cancelled = int(metrics.get('speeches_total{outcome="cancelled"}', 0))
    errors = sum(count for status, count in statuses.items() if status >= 500)
    print(f"Soak, {clients} clients for {seconds:g} s, {hanging_up} hanging up: statuses {dict(statuses)}")
    print(f"  {errors} 5xx, {statuses[0]} broken, {cancelled} cancelled; then {free} of {pages} pages free")
    print(f"  resident MB at each tenth: {' '.join(f'{size:.0f}' for size in megabytes)}")
    print(f"  last over second: {megabytes[-1] / megabytes[1] - 1:+.1%}")
    return set(statuses) == {200} and free == pages > 0 and not metrics["queue_length"]


def cpu_seconds(process: psutil.Process) -> float:
    times = [member.cpu_times() for member in [process, *process.children(recursive=True)]]
    return sum(spent.user + spent.system for spent in times)


async def compare(
    title: str, servers: list[Served], measure: Callable[[httpx2.AsyncClient], Awaitable[Figures]]
) -> None:
    """Take one measurement of each server in turn, and print a table."""
    results = []
    for server in servers:
        cpu_before = cpu_seconds(server.process)
        figures = await measure(server.http)
        figures["the server's CPU time, s"] = cpu_seconds(server.process) - cpu_before
        results.append(figures)
        await until_idle(server.http)
    headings = [server.name for server in servers]
    if len(servers) == 2:
        headings.append("ratio")
    print(f"{title:44}" + "".join(f"{heading:>10}" for heading in headings))
    for name in results[0]:
        values = [figures[name] for figures in results]
        if len(values) == 2 and values[1]:
            values.append(values[0] / values[1])
        print(f"  {name:42}" + "".join(f"{value:10.3g}" for value in values), flush=True)


@contextmanager
def serving(tree: Path, flags: list[str], key: str) -> Iterator[tuple[str, psutil.Process]]:
    """Run a source tree's server on loopback, and give its URL and process."""
    environment = {**os.environ, "TTSACCEL_API_KEY": key, "PYTHONPATH": str(tree)}
    with tempfile.TemporaryDirectory() as folder:
        log_path = Path(folder, "log")
        # -P keeps the current folder off the path, where it could hide `tree`.
        command = [sys.executable, "-P", "-m", "ttsaccel", "serve", "--port", "0", "--voices", folder, *flags]
        with log_path.open("wb") as log, subprocess.Popen(command, stdout=log, env=environment) as process:
            try:
                yield announced_url(process, log_path), psutil.Process(process.pid)
            finally:
                process.terminate()


def announced_url(process: subprocess.Popen[bytes], log_path: Path) -> str:
    while process.poll() is None:
        found = re.search(rb"at (\S+)/v1", log_path.read_bytes())
        if found:
            return found[1].decode()
        time.sleep(0.1)
    sys.exit("The server did not start.")


async def start_server(stack: AsyncExitStack, name: str, tree: Path, flags: list[str]) -> Served:
    key = secrets.token_hex(8)
    url, process = stack.enter_context(serving(tree, flags, key))
    http = httpx2.AsyncClient(
        base_url=url,
        headers={"Authorization": f"Bearer {key}"},
        limits=httpx2.Limits(max_connections=None),
        timeout=600,
        trust_env=False,
    )
    await stack.enter_async_context(http)
    while not (await http.get("/health")).is_success:
        await asyncio.sleep(0.2)
    await crowd(http, clients=4, seconds=1)  # warms up
    return Served(name, http, process)


async def run(args: argparse.Namespace, flags: list[str]) -> bool:
    async with AsyncExitStack() as stack:
        servers = [await start_server(stack, "this", THIS_TREE, flags)]
        if args.against:
            servers.append(await start_server(stack, "other", args.against.resolve(), flags))

        if "first-audio" in args.parts:
            for beams in (3, 1):
                measure = functools.partial(first_audio, beams=beams, repeats=args.repeats)
                await compare(f"40 words, num_beams={beams}", servers, measure)
        if "socket" in args.parts:
            measure = functools.partial(socket_beside_http, repeats=args.repeats)
            await compare("First audio of a sentence", servers[:1], measure)
        if "newcomer" in args.parts:
            measure = functools.partial(newcomer, seconds=args.seconds)
            await compare(f"A newcomer beside {BOOKS} long streams", servers, measure)
        if "throughput" in args.parts:
            for clients in args.clients:
                measure = functools.partial(throughput, clients=clients, seconds=args.seconds)
                await compare(f"{clients} clients that never pause", servers, measure)
        if "listeners" in args.parts:
            for count in args.listeners:
                measure = functools.partial(listeners, count=count, seconds=args.seconds)
                await compare(f"{count} listeners in real time", servers, measure)
        if "soak" in args.parts and args.soak:
            return await soak(servers[0], max(args.clients), args.soak)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `ttsaccel serve`.")
    parser.add_argument("--model", default="nano")
    parser.add_argument("--against", type=Path, metavar="TREE", help="another checkout of ttsaccel to compare with")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="which measurements to take")
    parser.add_argument("--repeats", type=int, default=7, help="of each sentence, for first audio")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16, 32], help="that never pause")
    parser.add_argument("--listeners", type=int, nargs="+", default=[8, 16, 24], help="who play in real time")
    parser.add_argument("--seconds", type=float, default=15, help="for each measurement under load")
    parser.add_argument("--soak", type=float, default=300, help="seconds, with the most clients")
    args, flags = parser.parse_known_args()
    if args.against and not (args.against / "ttsaccel" / "__init__.py").is_file():
        parser.error(f"{args.against} is not a checkout of ttsaccel.")
    if not asyncio.run(run(args, ["--model", args.model, *flags])):
        sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
