"""Many tabs, a lost connection and a restart, in headless Chromium."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.demo.browsing import Held, button, eventually, press, upload, write
from tests.demo.conftest import GRADIO_NOISE, AsExpressive, served
from ttsaccel.demo import speaking
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = [pytest.mark.slow, GRADIO_NOISE]


def test_eight_tabs_speak_at_once_and_each_stops(visit, site, tts, monkeypatch):
    streams = []
    stream = tts.stream

    def held(text, voice, **options):
        streams.append(Held(stream("Yes.", voice, **options), patience=600))
        return streams[-1]

    monkeypatch.setattr(tts, "stream", held)
    pages = [visit(site) for _ in range(8)]
    for page in pages:
        button(page, "Speak").click()
        expect(page.locator("#player [data-state=playing]")).to_be_visible()
    for page, held_stream in zip(pages, streams, strict=True):
        assert not held_stream.closed.is_set()
        button(page, "Stop").click()
        eventually(held_stream.closed.is_set)


def test_stop_ends_a_comparison_that_waits_for_another_tab_s(visit, site, tts, monkeypatch):
    calls = []
    monkeypatch.setattr(tts, "stream", lambda *args, **options: calls.append(args))
    page = visit(site)
    with speaking.COMPARING:
        button(page, "Compare accel on and off").click()
        expect(page.locator("#comparison")).to_contain_text("Waiting for another tab's comparison")
        button(page, "Stop").click()
        expect(page.locator("#comparison")).to_have_text("Stopped.")
    assert not calls


def test_speak_waits_for_an_upload_and_outlasts_a_lost_connection(visit, site, tts, monkeypatch):
    voices = []
    go = threading.Event()
    stream = tts.stream

    def recorded(text, voice, **options):
        voices.append(voice)
        go.wait(120)
        return stream(text, voice, **options)

    monkeypatch.setattr(tts, "stream", recorded)
    page = visit(site, goes_offline=True)
    write(page, "Yes.", "Yes.")
    page.get_by_label("Seed").fill("7")
    page.evaluate("window.neverReloaded = true")
    page.context.set_offline(True)
    clip = {"name": "me.wav", "mimeType": "audio/wav", "buffer": BUILT_IN["baritone"].read_bytes()}
    page.locator("#clip input[type=file]").set_input_files(clip)
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    page.locator("#start-speak").click()
    expect(page.locator("#start-speak")).to_have_attribute("data-waiting", "Waiting for the upload…")
    page.context.set_offline(False)
    expect(page.locator("#status")).to_have_text("Speaking…")

    page.context.set_offline(True)
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    go.set()
    page.context.set_offline(False)
    expect(page.locator(".facts dd").last).to_have_text("7")
    expect(page.locator("#notice")).to_be_hidden()
    assert page.evaluate("window.neverReloaded")
    assert len(voices) == 1 and voices[0].endswith("me.wav")

    page.reload()
    expect(page.locator(".facts dd").last).to_have_text("7")
    expect(page.get_by_label("my clip", exact=True)).to_be_checked()
    press(page, "Speak")
    assert voices[1] == voices[0]


def test_the_page_recovers_from_a_restart_with_another_model(visit, tts):
    with served(AsExpressive(tts)) as address:
        page = visit(address, goes_offline=True)
        write(page, "Yes.", "Yes.")
        upload(page, "me.wav", BUILT_IN["baritone"].read_bytes())
        page.get_by_label("Language").click()
        page.get_by_role("option", name="Spanish").click()
        page.wait_for_function("ttsaccel.recall('lang') === 'es'")
    expect(page.locator("#notice")).to_contain_text("cannot be reached")

    other = AsExpressive(tts)
    other.languages = ("zh", "en")
    with served(other, port=int(address.rpartition(":")[2])):
        expect(page.locator("#notice")).to_contain_text("was restarted")
        expect(page.locator("#text textarea")).to_have_value("Yes.")
        expect(page.get_by_label("Language")).to_have_value("Detect")
        press(page, "Speak")
        expect(page.locator("#status")).to_have_text(re.compile("Upload or record a clip"))
        page.get_by_label("alto").check()
        expect(page.locator("#status")).to_be_hidden()
        press(page, "Speak")
        expect(page.locator("#figures .facts")).to_be_visible()
