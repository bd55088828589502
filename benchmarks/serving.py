"""Starts `ttsaccel serve` and measures it over HTTP: first audio, throughput, and a soak with disconnects.

The clients share the machine with the server. Each sends its next request as soon as the last has ended.
"""

import argparse
import asyncio
import itertools
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import httpx2
import numpy as np
import psutil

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
BYTES_A_SECOND = 48000
seeds = itertools.count()


class Reply(NamedTuple):
    status: int  # 0 if the connection broke
    first: float = 0  # seconds to the first audio
    last: float = 0
    audio: float = 0  # seconds of it


async def ask(http: httpx2.AsyncClient, text: str, leave: bool = False, **fields: Any) -> Reply:
    body = {"model": "tts-1", "voice": "alloy", "input": text, "response_format": "pcm"} | fields
    start, first, size = time.perf_counter(), 0.0, 0
    try:
        async with http.stream("POST", "/v1/audio/speech", json=body) as response:
            async for data in response.aiter_bytes():
                first, size = first or time.perf_counter() - start, size + len(data)
                if leave:
                    break
    except httpx2.TransportError:
        return Reply(0)
    return Reply(response.status_code, first, time.perf_counter() - start, size / BYTES_A_SECOND)


async def crowd(http: httpx2.AsyncClient, clients: int, seconds: float, leavers: int = 0) -> list[Reply]:
    replies, end = [], time.perf_counter() + seconds

    async def client(leave: bool) -> None:
        while time.perf_counter() < end:
            seed = next(seeds)
            replies.append(await ask(http, SENTENCES[seed % len(SENTENCES)], leave, seed=seed))

    await asyncio.gather(*(client(index < leavers) for index in range(clients)))
    return replies


async def first_audio(http: httpx2.AsyncClient, repeats: int) -> None:
    for beams in (3, 1):
        fields: dict[str, Any] = {"extra_params": {"num_beams": beams}}
        pairs = [
            (await ask(http, text, seed=seed, **fields), await ask(http, text, seed=seed, stream=False, **fields))
            for seed in range(repeats + 1)
            for text in FORTY_WORDS
        ][len(FORTY_WORDS) :]
        assert all(reply.status == 200 for pair in pairs for reply in pair)
        first, whole = median(streamed.first for streamed, _ in pairs), median(file.last for _, file in pairs)
        shares = [streamed.first / file.last for streamed, file in pairs]
        each = ", ".join(f"{median(shares[i :: len(FORTY_WORDS)]):.0%}" for i in range(len(FORTY_WORDS)))
        print(f"40 words, {beams} beams: first audio {first:.3f} s, unstreamed {whole:.3f} s, {first / whole:.1%}")
        print(f"  by sentence: {each}")


async def throughput(http: httpx2.AsyncClient, clients: int, seconds: float) -> None:
    start = time.perf_counter()
    replies = await crowd(http, clients, seconds)
    elapsed, good = time.perf_counter() - start, [reply for reply in replies if reply.status == 200]
    p50, p95 = np.percentile([reply.first for reply in good], [50, 95])
    print(
        f"{clients:3} clients: {sum(reply.audio for reply in good) / elapsed:.1f} s of audio a second, first audio "
        f"p50 {p50:.3f} s, p95 {p95:.3f} s; {len(good)} requests, {len(replies) - len(good)} failed"
    )


async def soak(http: httpx2.AsyncClient, server: psutil.Process, clients: int, seconds: float) -> bool:
    """A third of the clients hang up at their first audio."""
    leavers, memory = round(clients / 3), []
    load = asyncio.create_task(crowd(http, clients, seconds, leavers))
    for _ in range(10):
        await asyncio.sleep(seconds / 10)
        memory.append(sum(process.memory_info().rss for process in [server, *server.children(True)]) / 1e6)
    statuses = Counter(reply.status for reply in await load)
    await asyncio.sleep(2)  # the last cancellations
    metrics = dict(re.findall(r"^ttsaccel_(\S+) (\S+)$", (await http.get("/metrics")).text, re.MULTILINE))
    free, pages, queued, cancelled = (
        int(float(metrics.get(name, 0)))
        for name in ("cache_pages_free", "cache_pages", "queue_length", 'speeches_total{outcome="cancelled"}')
    )
    errors = sum(count for status, count in statuses.items() if status >= 500)
    print(f"Soak, {clients} clients for {seconds:g} s, {leavers} hanging up: statuses {dict(statuses)}")
    print(f"  {errors} 5xx, {statuses[0]} broken, {cancelled} cancelled; then {free} of {pages} pages free")
    print(f"  resident MB at each tenth: {' '.join(f'{mb:.0f}' for mb in memory)}")
    print(f"  last over second: {memory[-1] / memory[1] - 1:+.1%}")
    return set(statuses) == {200} and free == pages > 0 and not queued


@contextmanager
def serving(flags: list[str], key: str) -> Iterator[tuple[str, psutil.Process]]:
    with tempfile.TemporaryDirectory() as folder, (path := Path(folder, "log")).open("wb") as log:
        command = [sys.executable, "-m", "ttsaccel", "serve", "--port", "0", "--voices", folder, *flags]
        with subprocess.Popen(command, stdout=log, env=os.environ | {"TTSACCEL_API_KEY": key}) as process:
            try:
                while not (found := re.search(rb"at (\S+)/v1", path.read_bytes())):
                    if process.poll() is not None:
                        sys.exit("The server did not start.")
                    time.sleep(0.1)
                yield found[1].decode(), psutil.Process(process.pid)
            finally:
                process.terminate()


async def measure(url: str, key: str, server: psutil.Process, args: argparse.Namespace) -> bool:
    headers, limits = {"Authorization": f"Bearer {key}"}, httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(base_url=url, headers=headers, limits=limits, timeout=600, trust_env=False) as http:
        await first_audio(http, args.repeats)
        for clients in args.clients:
            await throughput(http, clients, args.seconds)
        return not args.soak or await soak(http, server, max(args.clients), args.soak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `ttsaccel serve`.")
    parser.add_argument("--model", default="nano")
    parser.add_argument("--repeats", type=int, default=7, help="of each 40-word sentence")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 4, 16, 32])
    parser.add_argument("--seconds", type=float, default=15, help="for each number of clients")
    parser.add_argument("--soak", type=float, default=300, help="seconds, with the most clients")
    (args, flags), key = parser.parse_known_args(), secrets.token_hex(8)
    with serving(["--model", args.model, *flags], key) as (url, server):
        if not asyncio.run(measure(url, key, server, args)):
            sys.exit("The soak failed.")


if __name__ == "__main__":
    main()
