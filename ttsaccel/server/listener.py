"""The socket, and how serving stops."""

import asyncio
import ipaddress
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from ttsaccel.errors import UnavailableError
from ttsaccel.server.limits import Queue

LAST_READ = 30  # seconds that clients have, when the server stops, to read audio that is already made


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4, for a name that has both
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"Cannot listen on {host} port {port}: {error}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a first chunk is small, and must not wait
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class GracefulServer(uvicorn.Server):
    """SIGTERM (Ctrl-Break on Windows) finishes what is in flight. Ctrl-C, or a second signal, cancels it."""

    def __init__(self, app: ASGIApp, queue: Queue, log_level: str = "info") -> None:
        # Longer than clients keep an idle connection, so that they never reuse one as it closes.
        super().__init__(uvicorn.Config(app, lifespan="off", ws="none", timeout_keep_alive=75, log_level=log_level))
        self.queue, self.at_once = queue, False

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn's own raises the signal again at the end, which would end the process before Ray is stopped."""
        names = ("SIGINT", "SIGTERM", "SIGBREAK") if threading.current_thread() is threading.main_thread() else ()
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        before = {number: signal.signal(number, self.handle_exit) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler or signal.SIG_DFL)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.at_once = self.should_exit or sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        cutting = asyncio.create_task(self.cut_off())
        await super().shutdown(sockets)  # stops listening, and waits for every connection
        cutting.cancel()

    async def cut_off(self) -> None:
        idle = 0.0
        while True:
            if self.at_once or idle >= LAST_READ:
                for connection in list(self.server_state.connections):
                    connection.transport.abort()  # to the app, a client that has left
            await asyncio.sleep(0.1)
            idle = 0 if self.queue.length else idle + 0.1
