"""A job owns its file, settings and edits, and outlasts the demo."""

import shutil
import zipfile
from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.demo.batch_steps import manifest, settled, texts
from tests.demo.browsing import eventually
from ttsaccel.demo.batch_tab import routes, view
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.demo.batch_tab.runner import JobRunner
from ttsaccel.demo.batch_tab.table import Filter, Table, TableRow
from ttsaccel.errors import InputError

STORED = Path(__file__).parent / "stored"
slow = pytest.mark.slow


def statuses(job):
    state = job.state()["job"]
    return [row["status"] for row in state["rows"]] if state else []


@slow
def test_an_edit_stays_with_its_row_through_other_files_twins_and_a_new_name(job, render):
    rows = "text,voice\nYes.,baritone\nNo.,alto\n"
    job.edit("m.csv", render({"m.csv": rows})["rows"][0]["id"], "Sure.")
    job.wait()
    assert texts(render({"other.txt": "Yes."})) == ["Yes."]
    assert texts(render({"m.csv": rows})) == ["Sure.", "No."]
    with_twin = rows.replace("voice\n", "voice\nYes.,alto\n")
    assert texts(render({"m.csv": with_twin})) == ["Yes.", "Sure.", "No."]
    state = render({"renamed.csv": with_twin})
    assert texts(state) == ["Yes.", "Sure.", "No."]

    job.edit("renamed.csv", state["rows"][1]["id"], "Yes.")
    assert settled(job)["rows"][1]["remarks"] == []
    assert texts(render({"m.csv": with_twin})) == ["Yes.", "Sure.", "No."]


@slow
def test_a_job_goes_on_after_a_restart_but_not_with_another_model(job, render, tts, tmp_path, monkeypatch):
    [row] = render({"a.txt": "Yes."}, voice="baritone")["rows"]
    assert "nothing to speak" in render({"a.txt": ""})["status"]  # which must not replace the job's own file
    moved = job.folder.rename(tmp_path / "moved")

    later = JobRunner(tts, moved)
    assert settled(later)["rows"] == [row]
    later.retake("a.txt", row["id"], text="No.")
    [mended] = settled(later)["rows"]
    assert (mended["text"], mended["voice"], mended["status"]) == ("No.", "baritone", "done")

    monkeypatch.setattr(tts, "fingerprint", "another")
    assert settled(later)["download"].exists()
    with pytest.raises(InputError, match="another model"):
        later.retake("a.txt", row["id"])


@slow
def test_a_running_job_has_its_notes_and_goes_on_past_refusals_and_double_clicks(job, request_for, go):
    rows = manifest({"text": "One."}, {"text": "Two.", "temperature": 0}, {"text": "Three."})
    job.start(request_for({"m.jsonl": rows, "Eve.wav": ""}))
    eventually(lambda: statuses(job) == ["done", "waiting", "waiting"])
    state = job.state()["job"]
    assert "No row is spoken by &#x27;Eve&#x27;" in state["notes"]
    first, greedy, _ = (row["id"] for row in state["rows"])
    with pytest.raises(InputError, match="one reading"):
        job.retake("m.jsonl", greedy)
    with pytest.raises(InputError, match="no take 2"):
        job.retake("m.jsonl", first, 2)

    go.set()
    assert "3 of 3 rows" in settled(job)["status"]
    with job._lock:  # so that both clicks come before the take
        job.retake("m.jsonl", first)
        shown = job.state()["job"]["rows"][0]
        job.retake("m.jsonl", first)
    assert (shown["status"], shown["take"]) == ("waiting", 2)
    assert settled(job)["rows"][0]["takes"] == 2


@slow
def test_a_stopped_job_has_its_finished_chapters_and_its_manifest(job, request_for, go, tts):
    job.start(request_for({"book.md": "# One\n\nOne\n\n# Two\n\nYes."}))  # one take makes chapter 1
    eventually(lambda: (job.state()["job"] or {}).get("files"))
    job.stop()
    job.wait()
    state = settled(JobRunner(tts, job.folder))
    assert "Stopped. Rendered 2 of 4 rows." in state["status"]
    assert state["resumable"]
    assert state["download"].name == "0001-One.wav"
    assert '"Yes."' in state["manifest"].read_text("utf-8")


@slow
def test_captions_a_read_along_book_and_an_excerpt_are_offered(render, request_for):
    book = {"book.md": "# One\n\nYes.\n\n# Two\n\nNo."}
    state = render(book, join=True, captions=True)
    assert [file["name"] for file in state["files"]] == ["book.wav", "book.srt", "book.vtt"]
    assert render(book, join=True, chapters="2")["download"].name == "book.chapters-2.wav"
    with zipfile.ZipFile(render(book, format="epub")["download"]) as epub:
        assert any(name.endswith(".smil") for name in epub.namelist())
    with pytest.raises(InputError, match="made from a book"):
        request_for({"a.srt": ""}, format="epub")


@slow
def test_deleting_a_job_leaves_only_what_another_uses(job, render):
    render({"a.txt": "Yes."})
    render({"b.csv": "text\nYes.\nA secret.\n"})
    job.delete("b.csv")
    assert settled(job)["jobs"] == ["a.txt"]
    assert len(list(job.folder.rglob("*.flac"))) == 1
    assert not any(b"secret" in path.read_bytes() for path in job.folder.rglob("*") if path.is_file())


def test_a_refused_file_leaves_nothing(job, render):
    assert "nothing to speak" in render({"a.txt": ""})["status"]
    assert not list(job.folder.iterdir())


def test_a_job_of_version_1_opens(job, request_for):
    shutil.copytree(STORED / "jobs-1", job.folder)
    state = job.state()["job"]
    assert state["name"] == "book.md"
    assert [(row["text"], row["take"], row["chapter"]) for row in state["rows"]] == [
        ("One", 2, "One"),
        ("No.", 1, "One"),
    ]
    saved, folder = job.find()
    assert list(saved.edits.values()) == ["No."]
    assert saved.request.form["voice"] == "baritone"

    folder.record.write_text("{")
    assert "is damaged" in job.state()["failure"]
    with pytest.raises(InputError, match="is damaged"):
        job.start(request_for({"book.md": "Yes."}))


@slow
def test_a_manifest_from_the_first_release_s_demo_keeps_its_edits_and_takes(render):
    state = render({"book.csv": (STORED / "manifest-1.csv").read_text("utf-8")})
    assert texts(state) == ["One", "No."]
    assert "2999020867" in state["manifest"].read_text("utf-8")  # the seed of the take that was chosen


def test_a_browser_gets_its_own_files_alone(tts, tmp_path):
    jobs = BrowserJobs(tts, tmp_path / "jobs", tmp_path / "uploads")
    folder = jobs.find("ours").folder
    shutil.copytree(STORED / "jobs-1", folder)
    app = FastAPI()
    app.include_router(routes.router(jobs))
    ours = TestClient(app, cookies={routes.COOKIE: "ours"})
    other = TestClient(app, cookies={routes.COOKIE: "other"})

    [book] = folder.glob("*/files/book.md")
    name = book.relative_to(folder).as_posix()
    assert ours.get(f"/batch/file/{name}").headers["Content-Disposition"].startswith("attachment")
    assert Path(ours.get("/batch/form").json()["values"]["file"]["path"]).is_relative_to(jobs.uploads)
    assert other.get(f"/batch/file/{name}").status_code == 404
    assert other.get(f"/batch/file/..%2F{folder.name}/{name}").status_code == 404
    assert "values" not in other.get("/batch/form").json()


def table_of(files):
    """Three chapters of 300 rows, each row 10 s long."""
    rows = {}
    for index in range(900):
        part = index // 300 + 1
        file, start = (f"{part}.mp3", 10 * (index % 300)) if files == 3 else ("book.mp3", 10 * index)
        text = f"It’s row {index}."
        names = dict(identity=str(index), label="", document="", line="", original=text, text=text, voice="alto")
        places = dict(chapter=f"Chapter {part}", part=part, file=file, start=start + 0.5, duration=9, pause=0.5)
        rows[str(index)] = TableRow(**names, **places, lang=None, can_retake=True, take=1, takes=1)
    return Table(rows)


@pytest.mark.parametrize(
    ("files", "seconds", "part", "expected"),
    [
        (1, 4350, 0, ("435", 22)),
        (1, 4349, 0, ("434", 22)),
        (1, 4350, 2, ("435", 7)),
        (1, 60, 2, ("306", 1)),  # as a player that shows the time in the chapter gives it
        (3, 4350, 0, ("435", 22)),
        (3, 60, 3, ("606", 1)),
        (1, 0, 0, ("0", 1)),
        (1, 9001, 0, None),
    ],
)
def test_a_row_is_found_by_its_time(files, seconds, part, expected):
    found = table_of(files).row_at(seconds, part)
    assert (found and (found[0].identity, found[1])) == expected


def test_rows_are_found_by_words_chapter_and_file():
    table = table_of(files=3)
    assert [row.identity for row in table.matching(Filter("it's  ROW 435"))] == ["435"]
    assert table.matching(Filter("2.mp3")) == table.matching(Filter("chapter 2")) == table.matching(Filter(part=2))
    assert view.clock(4350.9) == "1:12:30"
