"""The routes by which speak.js follows and stops the Speak tab's tasks."""

import base64
import json
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Query, Response

from ttsaccel.demo import markup
from ttsaccel.demo.scripts import UNCACHED
from ttsaccel.demo.tasks import PageTasks

PATIENCE = 0.15  # seconds that a request waits for news. Other tabs' requests may be queued behind it.


def router(tasks: PageTasks, folder: Path) -> APIRouter:
    """Make the routes under /tasks. `folder` holds the uploads, and is kept out of messages."""
    routes = APIRouter(prefix="/tasks")

    @routes.get("/{token}")
    def news(token: str, received: Annotated[int, Query(ge=0)] = 0) -> Response:
        task = tasks.find(token)
        if task is None:
            raise HTTPException(404)
        latest = task.news(received, PATIENCE)
        answer = {
            "status": markup.hide_folder(latest.status, folder),
            "chunks": [base64.b64encode(chunk).decode() for chunk in latest.chunks],
            "finished": latest.finished,
            "hasSpeech": latest.has_speech,
        }
        return Response(json.dumps(answer), media_type="application/json", headers=UNCACHED)

    @routes.post("/stop")
    def stop(tokens: Annotated[list[str], Body()]) -> None:
        tasks.stop(set(tokens))

    return routes
