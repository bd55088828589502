import io
import json
import re
import threading
import zipfile

import pytest
import soundfile
from playwright.sync_api import expect

from tests.demo.conftest import GRADIO_NOISE
from tests.demo.test_browser import button, download, overflows, press
from ttsaccel import batch
from ttsaccel.demo import batching
from ttsaccel.demo.tasks import PageTask
from ttsaccel.errors import InputError
from ttsaccel.tts.voice_cache import BUILT_IN


def manifest(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.fixture
def render(tts, tmp_path):
    """render({name: text}, **values) is the last value of each output."""

    def render(files, **values):
        paths = [tmp_path / f"upload{index}" / name for index, name in enumerate(files)]
        for path, text in zip(paths, files.values(), strict=True):
            path.parent.mkdir()
            path.write_text(text, "utf-8")
        usual = dict(file=paths[0], named=paths[1:], voice="alto", seed="", speed=1, format="wav", join=False)
        updates = batching.render(tts, tmp_path, PageTask(), usual | values)
        return {name: value for update in updates for name, value in update.items()}

    return render


def test_subtitles_make_one_track(render):
    shown = render({"片 1.srt": "1\n00:00:01,000 --> 00:00:02,000\nHello.\n"})
    assert shown["download"]["value"].endswith("片 1.wav")
    assert soundfile.info(shown["download"]["value"]).duration == pytest.approx(2, abs=0.01)


def test_a_book_is_joined_in_the_chosen_format(render):
    shown = render({"book.md": "# One\n\nYes.\n\n# Two\n\nNo."}, join=True, format="flac")
    assert soundfile.info(shown["download"]["value"]).format == "FLAC"
    assert "into 1 file." in shown["status"]


def test_a_manifest_names_its_outputs_and_they_stay_text(render):
    rows = manifest({"text_file": "a.txt", "output": "in/a&lt;.wav"}, {"text": "No.", "output": "b.flac"})
    shown = render({"m.jsonl": rows, "a.txt": "Yes."})
    with zipfile.ZipFile(shown["download"]["value"]) as archive:
        assert archive.namelist() == ["in/a&lt;.wav", "b.flac"]
    assert ">a&amp;lt;.wav<" in shown["files"]


@pytest.mark.parametrize("field", ["voice", "output", "text_file"])
def test_a_manifest_cannot_leave_its_folder(render, tmp_path, field):
    (tmp_path / "outside.wav").write_bytes(BUILT_IN["alto"].read_bytes())
    row = {"text": None if field == "text_file" else "Yes.", field: "../outside.wav"}
    with pytest.raises(InputError, match="outside the job's folder"):
        render({"m.jsonl": manifest(row)})


def test_two_files_of_one_name_are_refused(render):
    with pytest.raises(InputError, match="Two files are named"):
        render({"a.txt": "Yes.", "A.txt": "No."})


def test_the_speak_tab_sets_the_emotion(tts):
    values = dict(voice="baritone", seed="7", speed=1, emotion="Description", emo_text="glad", emo_alpha=0.5)
    assert batching.speech_settings(tts, values) == dict(
        voice="baritone", seed=7, emotion_text="glad", emotion_weight=0.5
    )


@pytest.mark.slow
@GRADIO_NOISE
def test_upload_stop_resume_and_download(visit, site, monkeypatch):
    go = threading.Event()
    reports = []
    real = batch.render

    def held(file, progress, **settings):  # waits after the first row, so that no machine is too fast to stop
        reports.append(
            real(file, progress=lambda done, total: (progress(done, total), done and go.wait(120)), **settings)
        )
        return reports[-1]

    monkeypatch.setattr(batch, "render", held)
    page = visit(site)
    page.get_by_role("tab", name="Batch").click()
    status = page.locator("#progress")
    press(page, "Render")
    expect(status).to_have_text("Upload a manifest, a book or subtitles.")

    rows = b"text,voice\nOne.,baritone.wav\nTwo.,\nThree.,\n"
    page.locator("#file input[type=file]").set_input_files({"name": "rows.csv", "mimeType": "text/csv", "buffer": rows})
    expect(page.locator("#file a")).to_be_visible()
    press(page, "Render")
    expect(status).to_contain_text("There is no voice file 'baritone.wav'")
    page.locator("#named input[type=file]").set_input_files(BUILT_IN["baritone"])
    expect(page.locator("#named a")).to_be_visible()

    button(page, "Render").click()
    expect(status).to_have_text("1 of 3 rows")
    page.locator("#stop-batch").click()
    expect(status).to_contain_text("Stopping")
    go.set()
    expect(status).to_contain_text("Stopped.")
    assert not reports

    press(page, "Render")
    expect(status).to_have_text("Rendered 3 of 3 rows into 3 files.")
    assert reports[0].rendered < 3
    page.wait_for_function("document.querySelector('.files audio')?.duration > 0.1")
    with zipfile.ZipFile(io.BytesIO(download(page, page.get_by_text("Download all")))) as archive:
        assert archive.namelist() == ["0001.mp3", "0002.mp3", "0003.mp3"]
        assert archive.read("0002.mp3") == download(page, page.get_by_role("link", name=re.compile("0002")))
    assert not overflows(page)
