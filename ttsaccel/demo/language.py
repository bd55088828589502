"""The page's two languages. The code is written in English, and each `chinese.json` translates the strings beside it.

Gradio translates its components' labels in the browser (`label`). It does not reach HTML or fill in values, so
messages are translated here (`say`), and in `language.js`.
"""

import json
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import gradio as gr
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

ENGLISH = "en"
CHINESE = "zh-CN"
COOKIE = "ttsaccel-language"  # which the page's switch sets

current: ContextVar[str] = ContextVar("language", default=ENGLISH)  # of the request that is being answered


@cache
def chinese() -> dict[str, str]:
    """The Chinese for each English string."""
    table: dict[str, str] = {}
    for path in sorted(Path(__file__).parent.rglob("chinese.json")):
        table |= json.loads(path.read_text("utf-8"))
    return table


def gradio_translations() -> gr.I18n:
    """The tables in which Gradio looks labels up."""
    return gr.I18n(**{ENGLISH: {english: english for english in chinese()}, CHINESE: chinese()})


def label(english: str) -> str:
    """Mark a component's label, hint, placeholder, choice or button text for Gradio to translate."""
    return str(gr.I18n()(english))


def say(english: str, **values: object) -> str:
    """Word a message in the language of the current request.

    Args:
        english: The message, with a `{name}` for each value.
        **values: What to put there. They are not translated.

    Returns:
        Plain text.
    """
    template = chinese().get(english, english) if current.get() == CHINESE else english
    return template.format(**values)


def phrase(english: str) -> str:
    """Mark a string that reaches `say` through a variable, so that the tests ask for its translation."""
    return english


def language_of(request: HTTPConnection) -> str:
    """The language that the user switched to, or else the browser's first."""
    wanted = request.cookies.get(COOKIE) or request.headers.get("Accept-Language", "")
    return CHINESE if wanted.lower().startswith("zh") else ENGLISH


class LanguageMiddleware:
    """ASGI middleware that sets `current` for each request. Gradio's queue is outside it, so events use none."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            current.set(language_of(HTTPConnection(scope)))
        await self.app(scope, receive, send)
