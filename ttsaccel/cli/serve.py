"""`ttsaccel serve`"""

import os
import re
import secrets
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from ttsaccel.cli import shared
from ttsaccel.errors import InputError
from ttsaccel.util import checks
from ttsaccel.util.extras import need

DEPTH = 128  # requests for each engine
KEY = "TTSACCEL_API_KEY"


def serve(
    model: shared.Model = None,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.")] = 8000,
    api_key: Annotated[str | None, Option(help=f"Other users can see this flag; prefer {KEY}.")] = None,
    voices: Annotated[Path | None, Option(help="The folder for uploaded voices. By default the user's own.")] = None,
    queue_depth: Annotated[
        int | None, Option(help=f"The most requests being spoken or waiting. [default: {DEPTH} an engine]")
    ] = None,
    replicas: Annotated[int | None, Option(help="Run this many engines on Ray Serve, one a GPU.")] = None,
    ray_address: Annotated[str | None, Option(help="Join this Ray cluster: HOST:PORT or auto.")] = None,
    quality: Annotated[str, Option(help=f"For requests that name none. {shared.QUALITY_HELP}")] = "exact",
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: Annotated[int | None, Option(help="The most memory for each engine's cache.")] = None,
    glossary: shared.Glossary = None,
) -> None:
    """Serve OpenAI's speech API over HTTP."""
    key = os.environ.get(KEY) if api_key is None else api_key
    if key is not None and not re.fullmatch(r"[!-~]+", key):  # an empty one is usually a variable that was not set
        raise InputError(f"The API key (--api-key or {KEY}) must be ASCII with no spaces, and not empty.")
    checks.number("--port", port, 0, 65535, whole=True)
    if replicas is not None:
        checks.number("--replicas", replicas, 1, whole=True)
    elif ray_address is not None:
        raise InputError("--ray-address needs --replicas.")
    depth = DEPTH * (replicas or 1) if queue_depth is None else queue_depth
    checks.number("--queue-depth", depth, 1, whole=True)
    if replicas:
        need("ray", "ttsaccel serve --replicas")
    need("server", "ttsaccel serve")

    from ttsaccel.server import listener
    from ttsaccel.util import heap

    heap.use_one_heap()
    with ExitStack() as stack:
        socket = stack.enter_context(listener.listen(host, port))  # a port in use is found before the model loads
        loopback, url = listener.is_loopback(socket), listener.url(socket)
        if key is None and not loopback:
            warnings.warn(f"Anyone who can reach {url} can use it and delete its voices. Set {KEY}.", stacklevel=1)

        from ttsaccel.options import QUALITIES
        from ttsaccel.server import app, engine_client, limits
        from ttsaccel.server.replicas import deployed
        from ttsaccel.server.voices import Store
        from ttsaccel.text.glossary import read_glossary
        from ttsaccel.tts.indextts import IndexTTS

        checks.one_of("--quality", quality, QUALITIES)
        store, queue = Store(voices or Path(typer.get_app_dir("ttsaccel"), "voices")), limits.Queue(depth)
        settings: dict[str, Any] = {"model": model, "device": device, "precision": precision, "backend": backend}
        settings["cache_bytes"] = cache_bytes
        settings["glossary"] = read_glossary(glossary)  # a replica on another machine could not read the file
        engines: engine_client.EngineClient
        if replicas:
            name = f"ttsaccel-{secrets.token_hex(4)}"
            engines = stack.enter_context(deployed(name, replicas, ray_address, depth, settings))
        else:
            engines = engine_client.LocalClient(stack.enter_context(IndexTTS(**settings)), depth)
            engines.warm()
        server = listener.GracefulServer(app.build(engines, store, queue, key, loopback, quality), queue)
        with server.capture_signals():
            typer.echo(f"Serving model {engines.about.model} at {url}/v1, with voices in {store.folder}")
            server.run([socket])
    if server.at_once:
        os._exit(130)  # an ordinary exit would wait for the chunks being rendered, which can take minutes on a CPU
