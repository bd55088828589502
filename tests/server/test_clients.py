"""The requests that Open WebUI, pipecat and the wyoming_openai bridge make, and what each reads from the reply."""

import io
import wave

import numpy as np
import pytest

from tests.server.serving import decode, in_thread, refused, same_sound

BOILERPLATE = "Speak in a friendly tone."


def test_open_webui_lists_the_voices_and_speaks_with_one(tts, tmp_path):
    base = "/open-webui/v1"
    with in_thread(tts, tmp_path) as client:
        assert client.upload("My voice").is_success
        models = client.http.get(f"{base}/audio/models").json()["models"]
        voices = client.http.get(f"{base}/audio/voices").json()["voices"]
        id_of = {voice["name"]: voice["id"] for voice in voices}
        assert {"alto", "alloy", "My voice"} <= set(id_of)

        # It names no format, and saves the reply as an MP3.
        headers = {"Authorization": "Bearer unused", "X-OpenWebUI-User-Name": "someone"}
        for text in ("Hello.", "👍"):
            body = {"input": text, "voice": id_of["My voice"], "model": models[0]["id"]}
            reply = client.http.post(f"{base}/audio/speech", json=body, headers=headers)
            samples, _, codec = decode(reply.content)
            assert codec == "mp3"
            assert (np.abs(samples).max() > 0.01) == (text == "Hello.")


def test_open_webui_gets_no_list_without_the_key(tts, tmp_path):
    with in_thread(tts, tmp_path, key="s3cret") as client:
        refused(client.http.get("/open-webui/v1/audio/voices", headers={"Authorization": ""}), 401, "API key")


def test_pipecat_plays_pcm_at_24_khz(client, tts):
    def speak(text):
        create = client.openai.audio.speech.with_streaming_response.create
        fields = {"model": "gpt-4o-mini-tts", "voice": "alloy", "response_format": "pcm", "instructions": BOILERPLATE}
        with create(input=text, **fields) as reply:
            assert reply.status_code == 200
            return b"".join(reply.iter_bytes(1024)), int(reply.headers["x-seed"])

    pcm, seed = speak("Hello.")
    same_sound(pcm, tts.infer("Hello.", seed=seed))
    pcm, _ = speak("…")
    assert len(pcm) / (2 * 24000) == pytest.approx(0.25, abs=0.001)
    assert not any(pcm)


@pytest.mark.parametrize("text", ["Hello.", "👍"])
def test_wyoming_reads_the_format_from_the_first_bytes_of_a_wav(client, tts, text):
    create = client.openai.audio.speech.with_streaming_response.create
    fields = {"model": "tts-1", "voice": "alto", "response_format": "wav", "speed": 1.0, "instructions": BOILERPLATE}
    with create(input=text, **fields) as reply:
        first, *rest = reply.iter_bytes(2048)

    start = io.BytesIO(first)
    with wave.open(start) as header:
        assert header.getparams()[:3] == (1, 2, tts.sample_rate)
        pcm = b"".join([start.read(), *rest])  # it plays all that follows the header, whatever length that states
    if text == "👍":
        expected = np.zeros(round(tts.sample_rate / 4))
    else:
        expected = tts.infer(text, seed=int(reply.headers["x-seed"])).audio
    np.testing.assert_allclose(np.frombuffer(pcm, "<i2") / 32768, expected, atol=1e-3)


def test_wyoming_does_not_mistake_the_server_for_another_kind(client):
    for path in ("/v1/readyz", "/v1/test"):  # those of LocalAI and Kokoro-FastAPI
        assert client.http.get(path).status_code == 404
    assert client.http.get("/health").text != "OK"  # that of Speaches
