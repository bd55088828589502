"""The routes that the tab's scripts call. They are plain requests, since Gradio's events end with their page."""

import json
import os
import secrets
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Body, Cookie, Response
from fastapi.responses import FileResponse
from gradio import FileData

from ttsaccel.batch.output.writer import disk_errors_named
from ttsaccel.batch.readers import fields
from ttsaccel.demo import markup
from ttsaccel.demo.batch_tab import form, wording
from ttsaccel.demo.batch_tab.folder import link_or_copy
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.batch_tab.runner import JobRunner
from ttsaccel.demo.batch_tab.table import Filter
from ttsaccel.demo.language import say
from ttsaccel.errors import Error, InputError

COOKIE = "ttsaccel-demo"
COOKIE_SECONDS = 365 * 86400  # a job must be found again after the browser has been closed
UNCACHED = {"Cache-Control": "no-store"}

Browser = Annotated[str | None, Cookie(alias=COOKIE)]
TextField = Annotated[str, Body(embed=True)]
TypedField = Annotated[str | None, Body(embed=True)]
TakeField = Annotated[int | None, Body(embed=True)]


def router(jobs: BrowserJobs) -> APIRouter:
    """Make the routes under /batch. Each acts on the jobs of the browser that calls it."""
    routes = APIRouter(prefix="/batch")

    @routes.get("/state")
    def state(
        browser: Browser = None, page: int = 1, words: str = "", part: int = 0, flagged: bool = False
    ) -> Response:
        response = json_response(jobs.find(browser).state(page, Filter(words, part, flagged)))
        key = browser or secrets.token_urlsafe()  # set each time, so that it lasts a year from the latest visit
        response.set_cookie(COOKIE, key, COOKIE_SECONDS, httponly=True, samesite="strict")
        return response

    @routes.get("/form")
    def form_values(browser: Browser = None, job: str | None = None) -> Response:
        return outcome(lambda: form_of(jobs, jobs.find(browser), job))

    @routes.get("/time")
    def time(job: str, time: str, part: int = 0, browser: Browser = None) -> Response:
        return outcome(lambda: locate(jobs.find(browser), job, time, part))

    @routes.get("/file/{name:path}")
    def file(name: str, browser: Browser = None) -> Response:
        folder = jobs.find(browser).folder
        path = Path(os.path.normpath(folder / name))
        if folder not in path.parents or not os.path.isfile(path):
            return Response(status_code=404)
        return FileResponse(path, filename=path.name)  # as an attachment, so that no upload is opened as a page

    @routes.get("/download")
    def download(job: str, browser: Browser = None) -> Response:
        try:
            saved, folder = jobs.find(browser).find(job)
            path = folder.bundle(saved.table.finished_files())
        except Error as error:
            return Response(wording.for_page(error), 409, media_type="text/plain")
        return FileResponse(path, filename=path.name, headers=UNCACHED)

    @routes.post("/stop")
    def stop(browser: Browser = None) -> Response:
        return outcome(jobs.find(browser).stop)

    @routes.post("/dismiss")
    def dismiss(browser: Browser = None) -> Response:
        return outcome(jobs.find(browser).dismiss_failure)

    @routes.post("/resume")
    def resume(job: TextField, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).resume(job))

    @routes.post("/open")
    def open_job(job: TextField, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).open(job))

    @routes.post("/delete")
    def delete(job: TextField, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).delete(job))

    @routes.post("/retake")
    def retake(
        job: TextField, row: TextField, take: TakeField = None, text: TypedField = None, browser: Browser = None
    ) -> Response:
        return outcome(lambda: jobs.find(browser).retake(job, row, take, text))

    @routes.post("/edit")
    def edit(job: TextField, row: TextField, text: TextField, browser: Browser = None) -> Response:
        return outcome(lambda: jobs.find(browser).edit(job, row, text))

    return routes


def form_of(jobs: BrowserJobs, runner: JobRunner, name: str | None) -> dict[str, Any]:
    """Return a job's values for the controls, with its files as if they had just been uploaded.

    They do not pass through Gradio's components, which would convert a clip, and so change the voice of every row.
    """
    saved, folder = runner.find(name)

    def as_upload(path: str) -> dict[str, Any]:
        kept = folder.path / path
        upload = jobs.uploads / kept.parent.name / kept.name
        if not upload.exists():
            link_or_copy(kept, upload)
        size = upload.stat().st_size
        return FileData(path=str(upload), url=markup.file_url(upload), orig_name=upload.name, size=size).model_dump()

    with disk_errors_named():
        request = saved.request.with_paths(as_upload)
    return {"values": form.values_for(jobs.tts, request, saved.model)}


def locate(runner: JobRunner, name: str, time: str, part: int) -> dict[str, Any]:
    """Return the row that is heard at a time, and its page."""
    saved, _ = runner.find(name)
    try:
        seconds = fields.parse_time("time", unicodedata.normalize("NFKC", time))  # a Chinese keyboard types "："
    except InputError:
        raise InputError(say("Write the time like 1:12:30, or 12:30.")) from None
    found = saved.table.row_at(seconds, part)
    if found is None:
        raise InputError(say("The finished files end before {time}.", time=time))
    row, page = found
    return {"row": row.identity, "page": page}


def outcome(action: Callable[[], dict[str, Any] | None]) -> Response:
    """Run an action, and answer with what it returns, or with the reason if it is refused."""
    try:
        return json_response(action() or {})
    except Error as error:
        return json_response({"error": wording.for_page(error)})


def json_response(value: object) -> Response:
    """In ASCII, as a manifest's text may hold half a surrogate pair, which UTF-8 cannot encode."""
    return Response(json.dumps(value), media_type="application/json", headers=UNCACHED)
