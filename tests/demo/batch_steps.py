"""What the Batch tab's tests share."""

import hashlib
import json
import threading

import pytest

from ttsaccel.demo.batch_tab import form
from ttsaccel.demo.batch_tab.runner import JobRunner
from ttsaccel.util import cancellation

USUAL = dict(voice="alto", seed="", speed=1, format="wav", join=False)


def manifest(*rows):
    return "\n".join(map(json.dumps, rows))


def settled(job):
    """The state, with its job's fields, all its messages as `status`, and its downloads as paths."""
    job.wait()
    state = job.state()
    state |= state["job"] or {}
    state["status"] = state["failure"] + state.get("summary", "") + state.get("notes", "")
    if state["job"]:
        saved, folder = job.find()
        state["manifest"] = folder.manifest
        state["download"] = state["download"] and folder.bundle(saved.table.finished_files())
    return state


def texts(state):
    return [row["text"] for row in state["rows"]]


@pytest.fixture
def job(tts, tmp_path):
    return JobRunner(tts, tmp_path / "jobs")


@pytest.fixture
def request_for(tts, tmp_path):
    """request_for({name: text}, **values) files each upload under its content's hash, as Gradio does."""

    def request_for(files, **values):
        paths = []
        for name, text in files.items():
            path = tmp_path / hashlib.sha256(text.encode()).hexdigest() / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")
            paths.append(path)
        return form.read(tts, USUAL | {"file": paths[0], "named": paths[1:]} | values)

    return request_for


@pytest.fixture
def render(job, request_for):
    def render(files, **values):
        job.start(request_for(files, **values))
        return settled(job)

    return render


@pytest.fixture
def go(tts, monkeypatch):
    """Jobs wait for this event after their first new row, so that no machine is too fast to interrupt."""
    go = threading.Event()
    infer_each = tts.infer_each

    def held(calls):
        for speech in infer_each(calls):
            yield speech
            while not go.wait(0.01):
                cancellation.checkpoint()

    monkeypatch.setattr(tts, "infer_each", held)
    yield go
    go.set()
