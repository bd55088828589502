"""The Speak tab, in headless Chromium."""

import io
import json
import re
import threading
import time

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.demo.conftest import GRADIO_NOISE, served
from tests.models.indextts import folders
from ttsaccel import IndexTTS
from ttsaccel.tts.voice_cache import BUILT_IN

pytestmark = [pytest.mark.slow, GRADIO_NOISE]
TEXT = "It cost $12.50."
# Keeps what the page hands to the loudspeaker.
LISTEN = """() => {
  const start = AudioBufferSourceNode.prototype.start;
  window.heard = [];
  AudioBufferSourceNode.prototype.start = function (when) {
    for (const sample of this.buffer.getChannelData(0)) heard.push(sample);
    start.call(this, when);
  };
}"""
WATCH = """button => {
  button.wasBusy = false;
  new MutationObserver(() => (button.wasBusy = true)).observe(button, { attributeFilter: ["disabled"] });
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    """Returns when the job has ended."""
    pressed = button(page, name).element_handle()
    pressed.evaluate(WATCH)
    pressed.click()
    page.wait_for_function("button => button.wasBusy && !button.disabled", arg=pressed)


def download(page, link):
    with page.expect_download() as started:
        link.click()
    return started.value.path().read_bytes()


def speak(page):
    press(page, "Speak")
    expect(page.locator("#figures .facts")).to_be_visible()
    audio, _ = soundfile.read(io.BytesIO(download(page, page.get_by_text("Download WAV"))))
    return audio, int(page.locator(".facts dd").last.inner_text())


def write(page, text, spoken):
    page.locator("#text textarea").fill(text)
    expect(page.locator("#spoken")).to_contain_text(spoken)


def upload(page, name, data):
    page.locator("#clip input[type=file]").set_input_files({"name": name, "mimeType": "audio/wav", "buffer": data})
    expect(page.get_by_label("my clip", exact=True)).to_be_checked()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def overflows(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_from_upload_to_playable_audio(visit, site, tts, tmp_path):
    clip = tts.infer("This is my own voice.", "baritone", seed=1).save(tmp_path / "我的 voice.mp3")
    page = visit(site)
    expect(page.locator(".banner")).to_contain_text("ttsaccel download 2.5")
    expect(page.get_by_label("Language")).to_have_count(0)
    expect(page.get_by_text("Emotion")).to_have_count(0)
    upload(page, clip.name, clip.read_bytes())
    write(page, TEXT, "It cost twelve dollars fifty cents.")
    page.evaluate(LISTEN)
    audio, seed = speak(page)

    np.testing.assert_allclose(audio, tts.infer(TEXT, clip, seed=seed).audio, atol=1e-3)
    page.wait_for_function(f"heard.length >= {len(audio)}")
    np.testing.assert_allclose(json.loads(page.evaluate("JSON.stringify(heard)")), audio, atol=1e-4)
    assert page.locator(".spectrogram img").evaluate("image => image.naturalWidth") > 100
    expect(page.locator("#figures .stages")).to_contain_text("Decoding")
    page.locator("#speech").get_by_label("Play", exact=True).click()
    page.wait_for_function("media => media.played.length > 0", arg=page.locator("#speech audio").last.element_handle())

    button(page, "Reuse seed").click()
    expect(page.get_by_label("Seed")).to_have_value(str(seed))
    again, same_seed = speak(page)
    assert same_seed == seed and np.array_equal(again, audio)

    write(page, "Yes.", "Yes.")
    press(page, "Compare accel on and off")
    expect(page.locator("#comparison figcaption")).to_have_text([re.compile("accel on"), re.compile("accel off")])
    assert not overflows(page)


class Held:
    """A real stream that waits after its first chunk until it is closed, so that no machine is too fast to stop."""

    def __init__(self, stream):
        self.stream = stream
        self.closed = threading.Event()
        self.later = None

    def __iter__(self):
        yield next(self.stream)
        self.closed.wait(120)
        self.later = list(self.stream)

    def close(self):
        self.stream.close()
        self.closed.set()


def test_sound_starts_early_and_stop_or_leaving_cancels(visit, site, tts, monkeypatch):
    streams = []
    stream = tts.stream

    def held(*args, **options):
        streams.append(Held(stream(*args, **options)))
        return streams[-1]

    def cancelled(index):
        eventually(lambda: streams[index].later is not None and len(set(tts.engine.pages)) == 1)
        return streams[index].closed.is_set() and streams[index].later == []

    monkeypatch.setattr(tts, "stream", held)
    page = visit(site)
    button(page, "A story").click()
    expect(page.locator("#spoken")).to_contain_text("The keeper")
    button(page, "Speak").click()
    expect(page.locator("#player [data-state=playing]")).to_be_visible()
    expect(button(page, "Speak")).to_be_disabled()
    assert not streams[0].closed.is_set()
    button(page, "Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped.")
    expect(page.locator("#player")).to_be_hidden()
    assert cancelled(0)

    button(page, "Speak").click()
    expect(page.locator("#player [data-state=playing]")).to_be_visible()
    page.close()
    assert cancelled(1)


def test_errors_are_plain_sentences_and_a_recording_is_a_voice(visit, site, tts, monkeypatch):
    page = visit(site)
    status = page.locator("#status")
    write(page, " ", "Type some text to speak.")
    press(page, "Speak")
    expect(status).to_have_text("Type some text to speak.")

    write(page, "Hello.", "Hello.")
    for seed in ("<b id=x>${6*7}</b>", "{{value}} @children $& &lt;"):
        page.get_by_label("Seed").fill(seed)
        press(page, "Speak")
        expect(status).to_contain_text(f"The seed must be a whole number, not '{seed}'.")
    page.get_by_label("Seed").fill("")

    silence = io.BytesIO()
    soundfile.write(silence, np.zeros(16000), 16000, format="wav")
    upload(page, "Q&A.wav", silence.getvalue())
    press(page, "Speak")
    expect(status).to_have_text("Q&A.wav is silent.")

    voices = []
    stream = tts.stream
    monkeypatch.setattr(tts, "stream", lambda text, voice, **rest: voices.append(voice) or stream(text, voice, **rest))
    page.locator("#clip").get_by_label("Clear").click()
    expect(page.get_by_label("alto")).to_be_checked()
    page.get_by_label("Record audio").click()
    page.locator("#clip .record-button").click()
    expect(page.locator("#clip .timestamps")).to_contain_text(re.compile("0:0[2-9]|0:[1-5]"))
    page.locator("#clip .stop-button").click()
    expect(page.get_by_label("my clip", exact=True)).to_be_checked()
    assert np.abs(speak(page)[0]).max() > 0.01
    assert soundfile.info(voices[0]).duration > 1


@pytest.mark.filterwarnings("ignore:.*was cut off")
def test_the_controls_of_indextts_2_5(visit, tmp_path, monkeypatch):
    folders.write_trimmed("2.5", tmp_path)
    with IndexTTS(tmp_path, device="cpu", precision="float32", cache_bytes=2**26) as tts, served(tts) as address:
        calls = []
        stream = tts.stream

        def brief(text, voice, **options):  # random weights never stop by themselves
            calls.append(options)
            return stream(
                text, tts.voice((soundfile.read(BUILT_IN[voice])[0][:12000], 24000)), max_mel_tokens=8, **options
            )

        monkeypatch.setattr(tts, "stream", brief)
        page = visit(address)
        expect(page.locator(".top")).to_contain_text("IndexTTS 2.5")
        expect(page.locator(".banner")).to_have_count(0)
        button(page, "Spanish").click()
        expect(page.locator("#spoken")).to_contain_text(re.compile("veinte", re.IGNORECASE))
        write(page, "Son 2.", re.compile(r"Son \w+\.", re.IGNORECASE))
        page.get_by_label("Language").click()
        page.get_by_role("option", name="Spanish").click()
        expect(page.locator("#spoken")).to_contain_text(re.compile("dos", re.IGNORECASE))

        page.get_by_label("Clip", exact=True).check()
        expect(page.locator("#emotion-clip")).to_be_visible()
        page.get_by_label("Sliders").check()
        page.get_by_label("number input for Sad").fill("0.5")
        page.get_by_role("button", name="Sampling").click()
        expect(page.get_by_label("number input for Flow steps")).to_have_value("25")
        page.get_by_label("Fast", exact=True).check()
        expect(page.get_by_label("number input for Flow steps")).to_have_value("12")
        page.get_by_label("number input for Flow steps").fill("2")
        page.get_by_label("number input for Flow steps").blur()
        assert len(speak(page)[0]) > 0
        wanted = {"lang": "es", "emo_vector": [0, 0, 0.5, 0, 0, 0, 0, 0], "flow_steps": 2, "temperature": 0.8}
        assert {name: calls[0][name] for name in wanted} == wanted
        assert calls[0]["quality"] == "fast"
        assert calls[0]["emo_alpha"] == 0.65
        expect(page.locator("#status .caution")).to_contain_text("cut off after 8 codes")
        assert not overflows(page)
        page.close()  # or it would report that its server has gone
