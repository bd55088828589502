"""The Speak tab, in headless Chromium."""

import io
import json
import re
import threading

import av
import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.demo.browsing import Held, button, download, eventually, overflows, press, upload, write
from tests.demo.conftest import GRADIO_NOISE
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


def speak(page):
    press(page, "Speak")
    expect(page.locator("#figures .facts")).to_be_visible()
    audio, _ = soundfile.read(io.BytesIO(download(page, page.get_by_text("Download WAV"))))
    return audio, int(page.locator(".facts dd").last.inner_text())


def silent_clip():
    file = io.BytesIO()
    soundfile.write(file, np.zeros(16000), 16000, format="wav")
    return file.getvalue()


def contrast_with_white(element):
    """As WCAG defines it."""
    colour = element.evaluate("element => getComputedStyle(element).color")
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    luminance = ((channels + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]
    return 1.05 / (luminance + 0.05)


def test_from_upload_to_playable_audio(visit, site, tts, tmp_path):
    clip = tts.infer("This is my own voice.", "baritone", seed=1).save(tmp_path / "我的 voice.mp3")
    page = visit(site)
    expect(page.locator(".banner")).to_contain_text("ttsaccel download 2.5")
    expect(page.get_by_label("Language")).to_have_count(0)
    expect(page.get_by_text("Emotion")).to_have_count(0)
    assert contrast_with_white(page.locator("#clip .or")) >= 4.5
    upload(page, clip.name, clip.read_bytes())
    write(page, TEXT, "It cost twelve dollars fifty cents.")
    page.evaluate(LISTEN)
    audio, seed = speak(page)

    np.testing.assert_allclose(audio, tts.infer(TEXT, clip, seed=seed).audio, atol=1e-3)
    page.wait_for_function(f"heard.length >= {len(audio)}")
    np.testing.assert_allclose(json.loads(page.evaluate("JSON.stringify(heard)")), audio, atol=1e-4)
    assert page.locator(".spectrogram img").evaluate("image => image.naturalWidth") > 100
    expect(page.locator("#figures .stages")).to_contain_text("Decoding")
    for small_print in ("#speech time", "#speech .playback", ".min_value", ".facts dt"):
        assert contrast_with_white(page.locator(small_print).first) >= 4.5, small_print
    replay(page)

    button(page, "Reuse seed").click()
    expect(page.get_by_label("Seed")).to_have_value(str(seed))
    again, same_seed = speak(page)
    assert same_seed == seed and np.array_equal(again, audio)
    assert not overflows(page)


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
    assert button(page, "Speak").is_enabled()  # at once
    expect(page.locator("#status")).to_have_text("Stopped.")
    expect(page.locator("#player")).to_be_hidden()
    assert cancelled(0)

    button(page, "Speak").click()
    expect(page.locator("#player [data-state=playing]")).to_be_visible()
    page.locator("#speech").get_by_label("Adjust volume").click()
    assert page.locator("#player [data-state=playing]").is_visible()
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
    expect(status).to_be_hidden()

    upload(page, "Q&A.wav", silent_clip())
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
    expect(page.get_by_label("my clip", exact=True)).to_be_checked()
    page.locator("#clip .stop-button").click()
    page.wait_for_function("ttsaccel.recall('clip')")
    assert np.abs(speak(page)[0]).max() > 0.01
    assert soundfile.info(voices[0]).duration > 1


def replay(page):
    """Plays the finished speech for a moment, and returns its media element."""
    duration = page.locator("#speech .timestamps time").last
    expect(duration).not_to_have_text("0:00")  # the player ignores a click until it has decoded the file
    page.locator("#speech").get_by_label("Play", exact=True).click()
    media = page.locator("#speech audio").last.element_handle()
    page.wait_for_function("media => media.currentTime > 0.5", arg=media)
    return media


def test_stop_pauses_a_replay_and_a_new_take_starts_at_0(visit, site):
    page = visit(site)
    write(page, "Yes. [pause:20s] No.", "No.")
    speak(page)
    media = replay(page)
    button(page, "Stop").click()
    assert media.evaluate("media => media.paused && !media.ended")

    write(page, "No. [pause:30s] Yes.", re.compile("No.*Yes"))
    speak(page)
    expect(page.locator("#speech .timestamps")).to_contain_text("0:3")
    expect(page.locator("#speech .timestamps time").first).to_have_text("0:00")
    assert page.locator("#speech audio").last.evaluate("media => media.currentTime") == 0


def test_a_bad_clip_is_named_and_the_good_take_stays(visit, site):
    page = visit(site)
    write(page, "Yes.", "Yes.")
    audio, seed = speak(page)
    notes = {"name": "<b>notes.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"}
    page.locator("#clip input[type=file]").set_input_files(notes)
    expect(page.locator("#clip .error")).to_contain_text("<b>notes.pdf is not an audio file. Upload a WAV")

    upload(page, "Q&A.wav", silent_clip())
    expect(page.locator("#clip .note")).to_have_count(0)
    press(page, "Speak")
    expect(page.locator("#status .error")).to_have_text("Q&A.wav is silent.")
    assert "audio/" not in page.locator("body").inner_text()
    expect(page.locator("#speech").get_by_label("Play", exact=True)).to_be_visible()
    expect(page.locator(".facts dd").last).to_have_text(str(seed))
    kept, _ = soundfile.read(io.BytesIO(download(page, page.get_by_text("Download WAV"))))
    assert np.array_equal(kept, audio)


def test_any_clip_that_the_server_decodes_is_a_voice(visit, site, tts):
    page = visit(site, goes_offline=True)  # the browser complains that it cannot draw a CAF
    write(page, "Yes.", "Yes.")
    samples, rate = soundfile.read(BUILT_IN["baritone"], dtype="float32")
    for name, kind, codec in [
        ("a.caf", "", "pcm_s16le"),
        ("a.webm", "video/webm", "libopus"),
        ("a.mp4", "video/mp4", "aac"),
    ]:
        file = io.BytesIO()
        with av.open(file, "w", format=name[2:]) as container:
            track = container.add_stream(codec, rate=48000, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
            frame.sample_rate = rate
            container.mux(track.encode(frame) + track.encode(None))
        upload(page, name, file.getvalue(), kind)
        press(page, "Speak")
        expect(page.locator("#status")).to_have_text("")
        expect(page.locator("#figures .facts")).to_be_visible()
        page.locator("#clip").get_by_label("Clear").click()
        expect(page.get_by_label("alto")).to_be_checked()


def test_speak_and_compare_wait_for_each_other(visit, site, tts, monkeypatch):
    go = threading.Event()
    stream = tts.stream
    monkeypatch.setattr(tts, "stream", lambda *args, **options: go.wait(120) and stream(*args, **options))
    page = visit(site)
    write(page, "Yes.", "Yes.")
    button(page, "Speak").click()
    expect(page.locator("#status")).to_have_text("Speaking…")
    button(page, "Compare accel on and off").click()
    expect(page.locator("#comparison")).to_have_text("Waiting for the speech to finish…")
    go.set()
    expect(page.locator("#comparison figcaption")).to_have_text([re.compile("accel on"), re.compile("accel off")])
    expect(page.locator("#figures .facts")).to_be_visible()
    expect(page.locator("#comparison .note")).to_be_in_viewport()
    expect(page.locator("#status")).to_have_text("")
    assert not overflows(page)

    go.clear()
    button(page, "Compare accel on and off").click()
    expect(page.locator("#comparison")).to_have_text("Running with accel on…")
    button(page, "Speak").click()
    expect(page.locator("#status")).to_have_text("Waiting for the comparison to finish…")
    button(page, "Stop").click()
    expect(page.locator("#status")).to_have_text("Stopped.")
    go.set()
    expect(page.locator("#comparison")).to_have_text("Stopped.")
