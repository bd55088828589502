"""The Batch tab, in headless Chromium."""

import io
import re
import threading
import zipfile

import av
import pytest
import soundfile
from playwright.sync_api import expect

from tests.batch.films import make_film, packets, tone
from tests.demo.browsing import attach, button, download, open_batch_tab, overflows
from tests.demo.conftest import GRADIO_NOISE
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util import cancellation

pytestmark = [pytest.mark.slow, GRADIO_NOISE]
THREE_ROWS = "text\nOne.\nTwo.\nThree.\n"
SUBTITLES = "1\n00:00:00,200 --> 00:00:00,500\nThis line is far too long.\n\n2\n00:00:02,000 --> 00:00:03,000\nNo.\n"


@pytest.fixture
def page(visit, site):
    page = visit(site)
    open_batch_tab(page)
    return page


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


def expect_progress(page, text):
    expect(page.locator("#progress")).to_contain_text(text)


def render(page, outcome):
    button(page, "Render").click()
    expect_progress(page, outcome)


def rows(page):
    return page.locator("#job tbody tr")


def test_the_table_pages_edits_and_retakes(page, visit, site):
    marked = "<img src=x> & ${6*7} {{value}}"
    attach(page, "file", "rows.csv", "text\n" + "Yes.\n" * 20 + "No.\n")
    render(page, "Rendered 21 of 21 rows into 21 files, with 2 new takes.")
    expect(rows(page)).to_have_count(20)
    button(page, "Next").click()
    expect(rows(page).locator(".where")).to_have_text(["line 22"])
    expect(button(page, "Next")).to_be_disabled()

    player = rows(page).locator("audio")
    first_take = player.get_attribute("src")
    button(page, "Retake").click()
    expect_progress(page, "with 1 new take.")
    expect(page.get_by_label("Take", exact=True)).to_have_value("2")
    assert player.get_attribute("src") != first_take
    page.get_by_label("Take", exact=True).select_option("1")
    expect_progress(page, "with 0 new takes.")
    expect(player).to_have_attribute("src", first_take)

    editor = page.get_by_label("Text of line 22")
    editor.fill("...")
    button(page, "Save and render").click()
    expect(rows(page).get_by_role("alert")).to_contain_text("nothing to speak")
    editor.fill(marked)
    button(page, "Previous").click()
    expect(rows(page)).to_have_count(20)
    button(page, "Next").click()
    button(page, "Save and render").click()
    expect_progress(page, "with 1 new take.")
    expect(rows(page).locator(".remarks")).to_contain_text("Edited. The file says: No.")
    assert not overflows(page)

    # A second tab, since a reload cuts off the first one's requests, which the browser may log as errors.
    later = visit(site)
    open_batch_tab(later)
    button(later, "Next").click()
    expect(later.get_by_label("Text of line 22")).to_have_value(marked)
    expect(later.locator("#job img")).to_have_count(0)


def test_only_a_changed_row_is_rendered_again(page):
    clips = [BUILT_IN["alto"], BUILT_IN["baritone"]]
    manifest = "text,voice\nOne.,alto.wav\nTwo.,baritone.wav\n"
    attach(page, "file", "rows.csv", manifest)
    page.locator("#named input[type=file]").set_input_files(clips)
    expect(page.locator("#named a")).to_have_count(2)
    render(page, "with 2 new takes.")

    attach(page, "file", "rows.csv", manifest.replace("Two", "Three"))
    render(page, "with 1 new take.")
    page.locator("#named").get_by_label("Clear").click()
    page.locator("#named input[type=file]").set_input_files(clips[::-1])
    expect(page.locator("#named a")).to_have_count(2)
    render(page, "with 0 new takes.")


def test_subtitles_render_whatever_the_speed_and_show_their_overflow(visit, site):
    page = visit(site)
    page.get_by_label("number input for Speed").fill("1.2")
    open_batch_tab(page)
    attach(page, "file", "scene.srt", SUBTITLES)
    render(page, "Rendered 2 of 2 rows into 1 file")
    expect_progress(page, "Speed does not apply to subtitles")
    page.get_by_label("Only rows with").check()
    expect(rows(page).locator(".overflow")).to_have_text([re.compile(r"\d\.\d\d s")])
    expect(rows(page).locator(".remarks")).to_contain_text("at a “Fastest speed” of 1.5.")


def test_a_book_is_made_to_a_shop_s_rules(page):
    attach(page, "file", "book.md", "# One\n\nThe lamp went out at nine.")
    page.get_by_label("flac").check()
    page.get_by_role("button", name="Level and encoding").click()
    button(page, "Use an audiobook shop's usual rules").click()
    expect(page.get_by_label("Bit rate")).to_have_value("192")
    render(page, "into 1 file")
    chapter = download(page, page.get_by_role("link", name="0001-One.mp3"))
    audio, rate = soundfile.read(io.BytesIO(chapter))
    assert rate == 44100
    assert 8 * len(chapter) / (len(audio) / rate) == pytest.approx(192_000, rel=0.05)
    assert 0.3 < abs(audio).max() < 10 ** (-3 / 20)
    assert abs(audio[: rate * 9 // 10]).max() < 0.001


def test_a_job_outlasts_a_lost_connection_and_a_reload(visit, site, go):
    page = visit(site, goes_offline=True)
    open_batch_tab(page)
    attach(page, "file", "rows.csv", THREE_ROWS)
    render(page, "1 of 3 rows")
    page.context.set_offline(True)
    expect_progress(page, "The connection is lost")
    page.context.set_offline(False)
    expect_progress(page, "1 of 3 rows")

    page.reload()
    open_batch_tab(page)
    expect(rows(page).locator(".status")).to_have_text(["done", "waiting", "waiting"])
    go.set()
    expect_progress(page, "Rendered 3 of 3 rows into 3 files, with 3 new takes.")


def test_a_stopped_job_has_its_finished_rows_and_resumes(page, go):
    attach(page, "file", "rows.csv", THREE_ROWS)
    page.get_by_label("Join the rows").check()
    render(page, "1 of 3 rows")
    button(page, "Render").click()
    expect(page.locator("#refusal")).to_contain_text("A job is running")
    page.locator("#stop-render").click()
    expect_progress(page, "Stopped. Rendered 1 of 3 rows.")
    expect(rows(page).locator("audio:visible")).to_have_count(1)
    player = rows(page).locator("audio").first.element_handle()
    player.evaluate("player => { player.loop = true; return player.play(); }")
    page.wait_for_function("player => player.currentTime > 0", arg=player)
    page.locator("#stop-render").click()
    assert player.evaluate("player => player.paused")

    go.set()
    button(page, "Resume").click()
    expect_progress(page, "Rendered 3 of 3 rows into 1 file, with 2 new takes.")
    page.get_by_label("Join the rows").uncheck()
    render(page, "into 3 files")
    page.wait_for_function("document.querySelector('.files audio')?.duration > 0.1")
    with zipfile.ZipFile(io.BytesIO(download(page, page.get_by_text("Download all")))) as archive:
        assert archive.namelist() == ["0001.mp3", "0002.mp3", "0003.mp3"]
        assert archive.read("0002.mp3") == download(page, page.get_by_role("link", name=re.compile("0002")))


def test_mistakes_are_put_in_the_page_s_words(page):
    refusal = page.locator("#refusal")
    button(page, "Render").click()
    expect(refusal).to_have_text("Upload a manifest, a book or subtitles.")
    attach(page, "file", "book.pdf", "%PDF")
    expect(refusal).to_contain_text("book.pdf is not a manifest, a book or subtitles. Upload one of these: .jsonl")

    attach(page, "file", "rows.csv", "text,output\n[voice:<i>eve] One.,a.wav\nTwo.,\n")
    expect(refusal).to_have_text("")
    render(page, "There is no voice '<i>eve'. Upload a clip of that name under “Clips and texts”.")
    expect_progress(page, "line 3: The row has no output. Give every row one")
    assert "--" not in page.locator("#progress").inner_text()


def test_a_video_is_dubbed(page, tmp_path):
    film = make_film(str(tmp_path / "film.mp4"), tone(60, 4))
    attach(page, "file", "scene.srt", SUBTITLES)
    page.get_by_role("button", name="Dubbing").click()
    attach(page, "video", film.name, film.read_bytes())
    page.get_by_label("Use gaps").check()
    render(page, "Rendered 2 of 2 rows into 1 file")
    expect(rows(page).locator(".overflow").first).to_have_text("")
    expect(page.locator(".files video")).to_be_visible()

    dub = tmp_path / "dub.mp4"
    dub.write_bytes(download(page, page.get_by_role("link", name="film.dub.mp4")))
    assert packets(dub, "video") == packets(film, "video")
    with av.open(dub) as container:
        assert len(container.streams.audio) == 2

    attach(page, "file", "scene.csv", download(page, page.get_by_text("Download as a manifest")))
    render(page, "Rendered 2 of 2 rows into 1 file, with 0 new takes.")
