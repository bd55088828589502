"""The routes that table.js calls. They are plain requests, since Gradio's events end with the page that sent them."""

import json
import secrets
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Body, Cookie, Response

from ttsaccel.demo.batch_tab import wording
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.errors import Error

COOKIE = "ttsaccel-demo"
COOKIE_SECONDS = 365 * 86400  # a job must be found again after the browser has been closed

Browser = Annotated[str | None, Cookie(alias=COOKIE)]
TextField = Annotated[str, Body(embed=True)]
TakeField = Annotated[int | None, Body(embed=True, ge=1)]


def router(jobs: BrowserJobs) -> APIRouter:
    """Make the routes under /batch. Each acts on the job of the browser that calls it."""
    routes = APIRouter(prefix="/batch")

    @routes.get("/state")
    def state(browser: Browser = None, page: int = 1, flagged: bool = False) -> Response:
        response = json_response(jobs.find(browser).state(page, flagged))
        if not browser:
            response.set_cookie(COOKIE, secrets.token_urlsafe(), COOKIE_SECONDS, httponly=True, samesite="strict")
        return response

    @routes.post("/stop")
    def stop(browser: Browser = None) -> Response:
        return outcome(jobs.find(browser).stop)

    @routes.post("/resume")
    def resume(browser: Browser = None) -> Response:
        return outcome(jobs.find(browser).resume)

    @routes.post("/retake")
    def retake(row: TextField, take: TakeField = None, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).retake(row, take))

    @routes.post("/edit")
    def edit(row: TextField, text: TextField, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).edit(row, text))

    return routes


def outcome(action: Callable[[], None]) -> Response:
    """Run an action, and answer with the reason if it is refused."""
    try:
        action()
    except Error as error:
        return json_response({"error": wording.for_page(str(error))})
    return json_response({})


def json_response(value: object) -> Response:
    """In ASCII, as a manifest's text may hold half a surrogate pair, which UTF-8 cannot encode."""
    return Response(json.dumps(value), media_type="application/json", headers={"Cache-Control": "no-store"})
