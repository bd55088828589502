"""The listening socket, and graceful shutdown."""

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
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from ttsaccel.errors import UnavailableError
from ttsaccel.server.limits import MESSAGE, Queue

LAST_READ = 30  # seconds that clients have, when the server stops, to read audio that is already made
POLL_SECONDS = 0.1


def listen(host: str, port: int) -> socket.socket:
    """Open the server's socket.

    Args:
        host: A name or an address. A name that has both kinds of address stands for its IPv4 one.
        port: The port, or 0 for any free one.

    Returns:
        The socket, which is already listening.

    Raises:
        UnavailableError: The host is unknown, or the port is in use or forbidden.
    """
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(candidates, key=lambda candidate: candidate[0])  # AF_INET is below AF_INET6
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"Cannot listen on {host} port {port}: {error}. Change --host or --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a first chunk is small, and must not wait
    return listener


def is_loopback(listener: socket.socket) -> bool:
    host = listener.getsockname()[0]
    return ipaddress.ip_address(host).is_loopback


def url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ":" in host:  # an IPv6 address
        host = f"[{host}]"
    return f"http://{host}:{port}"


def stop_signals() -> list[signal.Signals]:
    """Return the signals that stop the server. Only the main thread can handle any."""
    if threading.current_thread() is not threading.main_thread():
        return []
    names = ("SIGINT", "SIGTERM", "SIGBREAK")
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


class DrainingWebSocket(WebSocketsSansIOProtocol):
    def shutdown(self) -> None:
        """Leave the socket open, unlike uvicorn. The application closes it when its speech has been sent."""


class GracefulServer(uvicorn.Server):
    """A server on which SIGTERM (Ctrl-Break on Windows) finishes the speech in flight.

    Ctrl-C, or a second signal, cancels that speech.

    Args:
        app: The application.
        queue: The application's queue, which tells when all speech is made.

    Attributes:
        at_once: Whether the server was told to stop without finishing.
    """

    def __init__(self, app: ASGIApp, queue: Queue) -> None:
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws=DrainingWebSocket,
            ws_max_size=MESSAGE,
            ws_per_message_deflate=False,  # audio gains little, and it would run on the event loop
            ws_ping_timeout=None,  # LiveKit answers no pings between turns
            timeout_keep_alive=75,  # longer than clients keep an idle connection, so none reuses one as it closes
            log_config=None,
            log_level="warning",
            access_log=False,  # `logs.py` writes a line for each request
        )
        super().__init__(config)
        self.queue = queue
        self.at_once = False

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Handle the stop signals within a `with` block.

        uvicorn's own method raises the signal again at the end, which would end the process before Ray is stopped.
        """
        previous_handlers = {}
        for number in stop_signals():
            previous_handlers[number] = signal.signal(number, self.handle_exit)
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)

    @contextmanager
    def in_background(self, listener: socket.socket) -> Iterator[threading.Thread]:
        """Serve in a thread, so that the main thread is free to load the model. Leaving the block stops it at once."""
        thread = threading.Thread(target=self.run, args=([listener],), name="ttsaccel-http")
        thread.start()
        try:
            yield thread
        finally:
            if thread.is_alive():
                self.at_once = True
                self.should_exit = True
                thread.join()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        is_second_signal = self.should_exit
        self.at_once = is_second_signal or sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.queue.stopping.set()
        aborting = asyncio.create_task(self.abort_late_connections())
        await super().shutdown(sockets)  # stops listening, and waits for every connection
        aborting.cancel()

    async def abort_late_connections(self) -> None:
        """Cut the connections that shutdown should wait for no longer."""
        idle_seconds = 0.0
        while True:
            if self.at_once or idle_seconds >= LAST_READ:
                for connection in list(self.server_state.connections):
                    connection.transport.abort()  # to the app, a client that has left
            await asyncio.sleep(POLL_SECONDS)
            if self.queue.length:
                idle_seconds = 0.0
            else:
                idle_seconds += POLL_SECONDS
