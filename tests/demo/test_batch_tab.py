"""The Batch tab, in headless Chromium."""

import io
import re
import zipfile
from urllib.parse import urlsplit

import av
import pytest
import soundfile
from playwright.sync_api import expect

from tests.batch.films import make_film, packets, tone
from tests.demo.browsing import attach, button, download, open_batch_tab, overflows
from tests.demo.conftest import GRADIO_NOISE, served
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = [pytest.mark.slow, GRADIO_NOISE]
THREE_ROWS = "text\nOne.\nTwo.\nThree.\n"
SUBTITLES = "1\n00:00:00,200 --> 00:00:00,500\nThis line is far too long.\n\n2\n00:00:02,000 --> 00:00:03,000\nNo.\n"


@pytest.fixture
def page(visit, site):
    page = visit(site)
    open_batch_tab(page)
    return page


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
    button(page, "Retake").dblclick()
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
    expect(rows(page)).to_have_count(1)
    button(page, "Retake").click()  # without saving
    expect_progress(page, "with 1 new take.")
    expect(rows(page).locator(".remarks")).to_contain_text("Edited. The file says: No.")
    assert not overflows(page)

    # A second tab, since a reload cuts off the first one's requests, which the browser may log as errors.
    later = visit(site)
    open_batch_tab(later)
    button(later, "Next").click()
    expect(later.get_by_label("Text of line 22")).to_have_value(marked)
    expect(later.locator("#job img")).to_have_count(0)


def test_a_book_is_found_and_mended_after_a_restart(visit, tts, tmp_path):
    book = "# One\n\n" + "Yes.\n\n" * 24 + "# Two\n\nZork.\n\nNo.\n"
    with served(tts, jobs_folder=tmp_path) as address:
        page = visit(address, goes_offline=True)
        page.locator("#clip input[type=file]").set_input_files(BUILT_IN["baritone"])
        expect(page.get_by_role("radio", name="my clip")).to_be_checked()
        open_batch_tab(page)
        attach(page, "file", "book.md", book)
        page.get_by_label("flac").check()
        page.get_by_label("Join the rows").check()
        render(page, "Rendered 28 of 28 rows into 1 file")
        page.get_by_label("Search").fill("zork")
        expect(rows(page)).to_have_count(1)
        heard_at = rows(page).locator(".time").inner_text()
        rows(page).locator("textarea").fill("Not saved.")

    with served(tts, port=urlsplit(address).port, jobs_folder=tmp_path):
        expect(page.locator("#notice")).to_contain_text("restarted")
        open_batch_tab(page)
        render(page, "with 0 new takes.")  # in the tab that stayed open
        button(page, "Next").click()
        expect(page.get_by_label("Text of line 53")).to_have_value("Not saved.")
        page.close()

        page = visit(address, goes_offline=True)
        expect(page.get_by_role("radio", name="my clip")).to_be_checked()
        open_batch_tab(page)
        expect(page.locator(".job-name")).to_have_text("book.md")
        expect(page.get_by_label("flac")).to_be_checked()
        page.get_by_label("Time", exact=True).fill(heard_at)
        button(page, "Go to time").click()
        found = page.locator("#job tr[aria-current=true]")
        expect(found.locator("textarea")).to_have_value("Zork.")
        expect(found.locator(".chapter")).to_have_text("Two")
        found.locator("textarea").fill("Zorg.")
        button(page, "Save and render").click()
        expect_progress(page, "with 1 new take.")
        assert soundfile.info(io.BytesIO(download(page, page.get_by_text("Download all")))).format == "FLAC"

        page.get_by_role("button", name="Pronunciation").click()
        attach(page, "glossary", "terms.json", '{"Zorg": "cat", "Two": "too", "Frobozz": "dog"}')
        render(page, "with 2 new takes.")
        expect(page.locator("#job .notes")).to_contain_text("match nothing in the text: 'frobozz'")
        page.close()


def test_each_job_brings_back_its_own_form(page):
    page.get_by_label("flac").check()
    attach(page, "file", "first.txt", "Yes.")
    render(page, "Rendered 1 of 1 row")
    page.get_by_label("wav").check()
    attach(page, "file", "second.txt", "No.\n\nYes.")
    render(page, "Rendered 2 of 2 rows")

    page.get_by_label("Join the rows").check()
    attach(page, "file", "first.txt", "Yes.")
    expect(page.locator("#restored")).to_contain_text("has a job already")
    expect(page.get_by_label("flac")).to_be_checked()
    expect(page.get_by_label("Join the rows")).to_be_checked()

    page.get_by_label("Job", exact=True).select_option("first.txt")
    expect(page.locator(".job-name")).to_have_text("first.txt")
    expect(page.get_by_label("Join the rows")).not_to_be_checked()
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete job").click()
    expect(page.locator(".job-name")).to_have_text("second.txt")
    expect(page.locator("#file")).to_contain_text("second")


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
    expect_progress(page, "1 row overflows its time.")
    expect(page.locator("#job .notes")).to_contain_text("Speed does not apply to subtitles")
    page.get_by_label("Only rows with").check()
    expect(rows(page).locator(".overflow")).to_have_text([re.compile(r"\d\.\d\d s")])
    expect(rows(page).locator(".remarks")).to_contain_text("The speech runs")


def test_a_book_is_made_to_a_shop_s_rules(page):
    attach(page, "file", "book.md", "# One\n\nThe lamp went out at nine.")
    page.get_by_label("flac").check()
    page.get_by_role("button", name="Level and encoding").click()
    button(page, "Use an audiobook shop's usual rules").click()
    expect(page.get_by_label("Bit rate")).to_have_value("192")
    expect(page.get_by_label("Loudness")).to_have_value("-20")
    render(page, "into 1 file")
    chapter = download(page, page.locator(".files").get_by_text("0001-One.mp3"))
    audio, rate = soundfile.read(io.BytesIO(chapter))
    assert rate == 44100
    assert 8 * len(chapter) / (len(audio) / rate) == pytest.approx(192_000, rel=0.05)
    assert 0.3 < abs(audio).max() < 10 ** (-3 / 20)
    assert abs(audio[: rate * 9 // 10]).max() < 0.001


def test_a_job_outlasts_a_lost_connection_and_a_reload(visit, site, go):
    page = visit(site, goes_offline=True)
    open_batch_tab(page)
    attach(page, "file", "rows.csv", "text,colour\nOne.,red\nTwo.,red\nThree.,red\n")
    render(page, "1 of 3 rows")
    expect(page.locator("#job .notes")).to_contain_text("colour")
    page.context.set_offline(True)
    expect_progress(page, "The connection is lost")
    page.context.set_offline(False)
    expect_progress(page, "1 of 3 rows")

    page.reload()
    open_batch_tab(page)
    expect(rows(page).locator(".status")).to_have_text(["done", "waiting", "waiting"])
    go.set()
    expect_progress(page, "Rendered 3 of 3 rows into 3 files, with 3 new takes.")

    attach(page, "file", "bad.csv", "text,speed\nYes.,fast\n")
    button(page, "Render").click()
    expect(page.locator("#job .failure")).to_contain_text("bad.csv cannot be rendered")
    expect(page.locator(".job-name")).to_have_text("rows.csv")
    page.reload()
    open_batch_tab(page)
    expect(page.locator(".job-name")).to_have_text("rows.csv")
    expect(page.locator("#job .failure")).to_have_text("")


def test_a_stopped_job_has_its_finished_rows_and_resumes(page, go):
    attach(page, "file", "rows.csv", THREE_ROWS)
    page.get_by_label("Join the rows").check()
    render(page, "1 of 3 rows")
    button(page, "Render").click()
    expect(page.locator("#refusal")).to_contain_text("A job is running")
    page.locator("#stop-render").click()
    expect_progress(page, "Stopped. Rendered 1 of 3 rows.")
    expect(page.locator("#refusal .note")).to_be_hidden()
    assert b"Three." in download(page, page.get_by_text("Download as a manifest"))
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
        assert archive.read("0002.mp3") == download(page, page.locator(".files").get_by_text("0002"))


def test_mistakes_are_put_in_the_page_s_words(page):
    refusal = page.locator("#refusal")
    button(page, "Render").click()
    expect(refusal).to_have_text("Upload a manifest, a book or subtitles.")
    attach(page, "file", "book.pdf", "%PDF")
    expect(refusal).to_contain_text("book.pdf is not a manifest, a book or subtitles. Upload one of these: .jsonl")

    attach(page, "file", "rows.csv", "text,output\n[voice:<i>eve] One.,a.wav\nTwo.,\n")
    expect(refusal).to_have_text("")
    button(page, "Render").click()
    failure = page.locator("#job .failure")
    expect(failure).to_contain_text("There is no voice '<i>eve'. Upload a clip of that name under “Clips and texts”.")
    expect(failure).to_contain_text("line 3: The row has no output. Give every row one")
    assert "--" not in failure.inner_text()
    attach(page, "file", "rows.csv", THREE_ROWS)
    expect(failure).to_have_text("")


@pytest.mark.parametrize("locale", ["zh-CN"])
def test_the_tab_speaks_chinese(visit, site):
    page = visit(site)
    page.get_by_role("tab", name="批量").click()
    page.locator("#file input[type=file]").set_input_files({"name": "a.md", "mimeType": "", "buffer": b"Retake"})
    button(page, "生成").click()
    expect_progress(page, "已生成 1 行")
    expect(rows(page).locator("textarea")).to_have_value("Retake")
    expect(rows(page).locator(".where")).to_have_text("第 1 行")
    words = set(re.findall(r"[A-Z][a-z]{2,}|__i18n__", page.get_by_role("tabpanel").last.inner_text()))
    assert words == {"Web"}  # of WebVTT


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
    dub.write_bytes(download(page, page.locator(".files").get_by_text("film.dub.mp4")))
    assert packets(dub, "video") == packets(film, "video")
    with av.open(dub) as container:
        assert len(container.streams.audio) == 2

    attach(page, "file", "scene.csv", download(page, page.get_by_text("Download as a manifest")))
    render(page, "Rendered 2 of 2 rows into 1 file, with 0 new takes.")
