"""`ttsaccel serve`"""

import logging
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
from ttsaccel.cli.speech_flags import AlignerFlag
from ttsaccel.errors import InputError
from ttsaccel.options import QUALITIES
from ttsaccel.util import checks
from ttsaccel.util.extras import need

logger = logging.getLogger(__name__)

DEPTH = 128  # requests for each engine
KEY = "TTSACCEL_API_KEY"
LOG_LEVELS = ("debug", "info", "warning", "error")


def serve(
    model: shared.Model = None,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes any free port.")] = 8000,
    api_key: Annotated[str | None, Option(help=f"Other users can see this flag; prefer {KEY}.")] = None,
    voices: Annotated[Path | None, Option(help="The folder for clips and uploads. By default the user's own.")] = None,
    queue_depth: Annotated[
        int | None, Option(help=f"The most requests being spoken or waiting. [default: {DEPTH} an engine]")
    ] = None,
    replicas: Annotated[int | None, Option(help="Run this many engines on Ray Serve, one a GPU.")] = None,
    ray_address: Annotated[str | None, Option(help="Join this Ray cluster: HOST:PORT or auto.")] = None,
    quality: Annotated[str, Option(help=f"For requests that name none. {shared.QUALITY_HELP}")] = "exact",
    device: shared.Device = None,
    precision: shared.Precision = "auto",
    backend: shared.Backend = "auto",
    cache_bytes: Annotated[int | None, Option(help="The most memory for each engine's KV cache.")] = None,
    glossary: shared.Glossary = None,
    aligner: AlignerFlag = None,
    log_level: Annotated[str, Option(help="debug, info, warning or error. Requests are logged at info.")] = "info",
    log_json: Annotated[bool, Option("--log-json", help="Write each line of the log as JSON.")] = False,
) -> None:
    """Serve OpenAI's speech API, and Cartesia's WebSocket for voice agents."""
    key = read_key(api_key)
    depth = choose_queue_depth(queue_depth, replicas)
    checks.number("--port", port, 0, 65535, whole=True)
    checks.one_of("--quality", quality, QUALITIES)
    checks.one_of("--log-level", log_level.lower(), LOG_LEVELS)
    if replicas:
        need("ray", "ttsaccel serve --replicas")
    elif ray_address is not None:
        raise InputError("--ray-address needs --replicas.")
    need("server", "ttsaccel serve")

    from ttsaccel.server import limits, listener, logs, startup
    from ttsaccel.util import heap

    heap.use_one_heap()
    with ExitStack() as stack:
        stack.enter_context(logs.logging_to_stdout(log_level, log_json))
        socket = stack.enter_context(listener.listen(host, port))  # a port in use is found before the model loads
        loopback = listener.is_loopback(socket)
        url = listener.url(socket)
        if key is None and not loopback:
            warnings.warn(f"Anyone who can reach {url} can use it and delete its voices. Set {KEY}.", stacklevel=1)

        queue = limits.Queue(depth)
        gate = startup.StartupGate(key, loopback)
        server = listener.GracefulServer(gate, queue)
        http_thread = stack.enter_context(server.in_background(socket))
        stack.callback(gate.abandon)
        logger.info("Listening on %s. /health answers 503 until the model is ready.", url)

        # These import torch, so they come after the server has started to answer.
        from ttsaccel.accel.devices import pick_device, pick_precision
        from ttsaccel.models import loader
        from ttsaccel.models.aligner import Aligner
        from ttsaccel.server import app
        from ttsaccel.server.replicas import deployed
        from ttsaccel.server.voices import Store
        from ttsaccel.text.glossary import read_glossary

        store = Store(voices or Path(typer.get_app_dir("ttsaccel"), "voices"))
        settings: dict[str, Any] = {
            "device": device,
            "precision": precision,
            "backend": backend,
            "cache_bytes": cache_bytes,
            "glossary": read_glossary(glossary),  # a replica on another machine could not read the file
            "aligner": Aligner(aligner).name,  # refuses a bad one before a long download
        }
        if not replicas:
            pick_precision(precision, pick_device(device))  # refuses a bad one before a long download

        gate.begin("finding or downloading the model")
        settings["model"] = loader.resolve(model, fetch_weights=not replicas)
        asked_for = model or os.environ.get("TTSACCEL_MODEL")
        fell_back = settings["model"] == "nano" and asked_for != "nano"
        if replicas:
            gate.begin("starting the replicas")
            name = f"ttsaccel-{secrets.token_hex(4)}"
            engines: Any = stack.enter_context(deployed(name, replicas, ray_address, depth, settings))
        else:
            engines = startup.load_engine(gate, settings, depth, stack)

        logs.hide_request_warnings()
        with server.capture_signals():
            gate.app = app.build(engines, store, queue, key, loopback, quality, fell_back)
            ready = f"Serving model {engines.about.model} at {url}/v1, with voices in {store.folder}"
            if log_json:
                logger.info("%s", ready)
            else:
                typer.echo(ready)
            while http_thread.is_alive():
                http_thread.join(0.2)  # on Windows, a join with no timeout would hold back Ctrl-C
    if server.at_once:
        os._exit(130)  # an ordinary exit would wait for the chunks being rendered, which can take minutes on a CPU


def read_key(flag: str | None) -> str | None:
    """Return the API key from the flag, or else from the environment."""
    key = os.environ.get(KEY) if flag is None else flag
    if key is not None and not re.fullmatch(r"[!-~]+", key):  # an empty one is usually a variable that was not set
        raise InputError(f"The API key (--api-key or {KEY}) must be ASCII with no spaces, and not empty.")
    return key


def choose_queue_depth(flag: int | None, replicas: int | None) -> int:
    if replicas is not None:
        checks.number("--replicas", replicas, 1, whole=True)
    if flag is None:
        return DEPTH * (replicas or 1)
    checks.number("--queue-depth", flag, 1, whole=True)
    return flag
