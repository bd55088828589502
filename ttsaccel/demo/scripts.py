"""The script that runs before Gradio's own. It defines `ttsaccel`, which the page's other scripts use."""

import json
import secrets
from pathlib import Path

from fastapi import APIRouter, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ttsaccel.demo import language
from ttsaccel.options import FLOW_STEPS

# In this order: a part may use what an earlier one defines, and keep a click from the later ones.
PARTS = ("language.js", "keeping.js", "connection.js", "uploads.js", "notes.js", "player.js", "speak.js")
TAG = b'<script src="page.js"></script>'
UNCACHED = {"Cache-Control": "no-store"}


def asset(name: str) -> str:
    """Read a file that lies in the demo's package."""
    return (Path(__file__).parent / name).read_text("utf-8")


def router() -> APIRouter:
    """Make the routes of the script, and of the name by which it notices that the demo was restarted."""
    routes = APIRouter()
    instance = secrets.token_hex(8)

    @routes.get("/page.js")
    async def script() -> Response:
        chosen = language.current.get()
        settings = {
            "instance": instance,
            "flowSteps": FLOW_STEPS,
            "language": chosen,
            "languageCookie": language.COOKIE,
            "translations": language.chinese() if chosen == language.CHINESE else {},
        }
        blocks = "".join(f"{{\n{asset(name)}}}\n" for name in PARTS)
        source = f"window.ttsaccel = {json.dumps(settings)};\n{blocks}"
        return Response(source, media_type="text/javascript", headers=UNCACHED)

    @routes.get("/instance")
    async def name() -> Response:
        return Response(instance, media_type="text/plain", headers=UNCACHED)

    return routes


class ScriptMiddleware:
    """ASGI middleware that adds the script to the page. Gradio's `head` comes too late: it has chosen its language."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] != "/":
            return await self.app(scope, receive, send)

        async def with_script(message: Message) -> None:
            if message["type"] == "http.response.start":
                del MutableHeaders(scope=message)["Content-Length"]
            elif message["type"] == "http.response.body":
                message["body"] = message["body"].replace(b"</head>", TAG + b"</head>", 1)
            await send(message)

        del MutableHeaders(scope=scope)["Accept-Encoding"]
        await self.app(scope, receive, with_script)
