"""Serves the page from a folder that is removed afterwards.

Gradio's own `launch` is not used: it calls itself through any HTTP proxy in the environment, and other
variables make it open a share link.
"""

import ipaddress
import os
import socket
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from ttsaccel.demo import language, page, scripts, task_routes
from ttsaccel.demo.batch_tab import routes
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.sandbox import SandboxMiddleware
from ttsaccel.demo.tasks import PageTasks
from ttsaccel.errors import UnavailableError
from ttsaccel.tts.indextts import IndexTTS

PORTS = range(7860, 7960)
LARGEST_UPLOAD = "8gb"  # a film


class DemoServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """A client of the API may hold a request open, for which uvicorn would wait."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def listen(host: str, port: int | None) -> socket.socket:
    """Open the socket that the page will be served on.

    Args:
        host: The address to listen on.
        port: The port, or None for the first free one of Gradio's usual range.

    Returns:
        A listening socket.

    Raises:
        UnavailableError: The port is taken, or the address is not this machine's.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidates = PORTS if port is None else [port]
    for candidate in candidates:
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            reason = error.strerror
    raise UnavailableError(f"Cannot listen on {host}: {reason}. Try another --port or --host.")


@contextmanager
def serving(
    tts: IndexTTS,
    baseline: Callable[[], IndexTTS],
    listener: socket.socket,
    quality: str = "exact",
    jobs_folder: Path | None = None,
) -> Iterator[str]:
    """Serve the page from a background thread, until the block ends.

    Args:
        tts: The loaded model. It is left open.
        baseline: Loads the same model with `accel=False`, for the Compare button.
        listener: A socket from `listen`.
        quality: What the Quality control starts at.
        jobs_folder: Where the Batch tab's jobs are stored. With None they last only while the page is served.

    Yields:
        The page's URL.

    Raises:
        UnavailableError: The server did not start.
    """
    host, port = listener.getsockname()[:2]
    address = ipaddress.ip_address(host)
    tasks = PageTasks()
    with own_folder() as folder:
        jobs = BrowserJobs(tts, jobs_folder or folder / "jobs", folder)
        blocks = page.build(tts, baseline, tasks, jobs, folder, quality)
        app = application(blocks, tasks, jobs, folder)
        if not address.is_loopback:
            warnings.warn(f"The page has no password: anyone who can reach {host} can use it.", stacklevel=3)
        elif address.version == 4:  # another site must not reach it by pointing a name of its own at loopback
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"])
        server = DemoServer(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=3))
        thread = threading.Thread(target=server.run, args=([listener],), name="ttsaccel-demo", daemon=True)
        thread.start()
        try:
            while not server.started:
                thread.join(0.01)
                if not thread.is_alive():
                    raise UnavailableError("The page's server did not start.")
            yield page_url(host, port)
        finally:
            tasks.close()
            jobs.close()
            server.should_exit = True
            thread.join(5)


def page_url(host: str, port: int) -> str:
    """A server that listens on every address is opened on loopback."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


def application(blocks: gr.Blocks, tasks: PageTasks, jobs: BrowserJobs, folder: Path) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(SandboxMiddleware, folder=folder)
    app.add_middleware(scripts.ScriptMiddleware)
    app.add_middleware(language.LanguageMiddleware)
    app.include_router(scripts.router())
    app.include_router(routes.router(jobs))
    app.include_router(task_routes.router(tasks, folder))
    return gr.mount_gradio_app(
        app,
        blocks,
        "",
        theme=page.theme(),
        css=scripts.asset("page.css") + scripts.asset("batch_tab/tab.css"),
        i18n=language.gradio_translations(),
        footer_links=[],
        max_file_size=LARGEST_UPLOAD,
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
        enable_monitoring=False,
        run_history=False,
    )


@contextmanager
def own_folder() -> Iterator[Path]:
    """Gradio serves all that is in its folder, which by default every Gradio program on the machine shares."""
    before = os.environ.get("GRADIO_TEMP_DIR")
    with tempfile.TemporaryDirectory(prefix="ttsaccel-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        os.environ["GRADIO_TEMP_DIR"] = str(folder)
        try:
            yield folder
        finally:
            del os.environ["GRADIO_TEMP_DIR"]
            if before is not None:
                os.environ["GRADIO_TEMP_DIR"] = before
