import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.server.serving import ASK, CLIP, in_thread, refused, same_sound
from ttsaccel.options import SPECS
from ttsaccel.server import limits
from ttsaccel.server.engine_client import ModelInfo
from ttsaccel.server.speech_options import voice_defaults
from ttsaccel.server.voices import Store, identify


@pytest.fixture(scope="module")
def deep(tts):
    return tts.infer("Hello.", "baritone", seed=1)


def uploads(client):
    return [voice["name"] for voice in client.http.get("/v1/audio/voices").json()["data"] if "builtin" not in voice]


def test_a_voice_lasts_from_upload_to_deletion_across_restarts(tts, tmp_path, deep):
    with in_thread(tts, tmp_path) as client:
        voice = client.openai.audio.voices.create(name="小明 Smith", audio_sample=CLIP, consent="cons_1")
        assert (voice.object, voice.name, voice.consent) == ("audio.voice", "小明 Smith", "cons_1")
    with in_thread(tts, tmp_path) as client:
        assert uploads(client) == ["小明 Smith"]
        same_sound(client.say(voice="小明 smith").content, deep)
        ask = ASK | {"voice": {"id": voice.id}, "response_format": "pcm", "extra_body": {"seed": 1}}
        same_sound(client.openai.audio.speech.create(**ask).content, deep)
        assert client.openai.audio.voices.delete(voice.id).deleted
        refused(client.say(voice=voice.id), 400, "no voice")
        refused(client.http.delete(f"/v1/audio/voices/{voice.id}"), 404, "no voice")
    assert not list(tmp_path.glob("voice_*"))


@pytest.mark.parametrize(
    ("version", "change", "speed"), [(1, {"model": "2.5"}, 1), (1, {"encoder": "other"}, 1), (2, {"model": "2"}, 2)]
)
def test_each_version_opens_whatever_model_made_it(tts, tmp_path, version, change, speed):
    name = "voice_2744ccd10c7533bd736ad890"  # "Me"
    replace(tts.voice("baritone"), features={}, **change).save(tmp_path / f"{name}.voice")
    record = (Path(__file__).parent / "data" / f"voice-record-{version}.json").read_bytes()
    (tmp_path / f"{name}.json").write_bytes(record)
    with in_thread(tts, tmp_path) as client:
        same_sound(client.say(voice="Me").content, tts.infer("Hello.", "baritone", seed=1, speed=speed))
        assert uploads(client) == ["Me"]
    assert (tmp_path / f"{name}.json").read_bytes() == record


def test_a_clip_in_the_folder_is_a_voice_at_once(tts, tmp_path, deep):
    folder = tmp_path / "voices"
    folder.mkdir()
    (tmp_path / "outside.wav").write_bytes(CLIP)
    with in_thread(tts, folder) as client:
        for name in ("Anna Lee.WAV", "alto.wav", "twice.wav", "twice.flac", "._Anna Lee.WAV", "notes.txt"):
            (folder / name).write_bytes(CLIP)
        tts.voice("baritone").save(folder / "小明.voice")
        assert sorted(uploads(client)) == ["Anna Lee", "alto", "twice", "小明"]
        for name in ("anna lee", "alto", "小明"):
            same_sound(client.say(voice=name).content, deep)
        refused(client.say(voice="twice"), 400, "twice.flac or twice.wav")
        for name in ("../outside", "../outside.wav", "Anna Lee.WAV", "notes", "*"):
            refused(client.say(voice=name), 400, "no voice")
        refused(client.upload("anna lee"), 400, "already")
        refused(client.http.delete("/v1/audio/voices/Anna Lee"), 400, "Remove its file")

        (folder / "anna lee.JSON").write_text('{"speed": 2, "lang": "English"}', "utf-16")
        same_sound(client.say(voice="Anna Lee").content, tts.infer("Hello.", "baritone", seed=1, speed=2))
        (folder / "anna lee.JSON").write_text('{"sped": 2}')
        refused(client.say(voice="Anna Lee"), 400, "anna lee.JSON cannot be used. Unknown keyword 'sped'")


def test_a_voice_s_options_serve_a_client_that_sends_only_its_name(tts, tmp_path):
    options = {"speed": 2, "emo_vector": [0, 0, 1, 0, 0, 0, 0, 0]}
    with in_thread(tts, tmp_path) as client:
        assert client.upload("Sad", options=json.dumps(options)).json()["options"] == options
        # As SillyTavern asks: it always sends a speed, and has no room for anything else.
        reply = client.http.post(
            "/v1/audio/speech", json=ASK | {"voice": "Sad", "response_format": "pcm", "speed": 1, "seed": 1}
        )
        same_sound(reply.content, tts.infer("Hello.", "baritone", seed=1, speed=2))
        assert reply.headers["x-warning"] == "The voice's emo_vector was not used: model nano lacks it."
        assert len(client.say(voice="Sad", duration=1).content) == 48000


def test_a_built_in_voice_takes_the_options_of_its_name(tts, tmp_path, deep):
    (tmp_path / "Onyx.json").write_text('{"speed": 2}')
    (tmp_path / "alto.json").mkdir()
    with in_thread(tts, tmp_path) as client:
        same_sound(client.say(voice="onyx").content, tts.infer("Hello.", "baritone", seed=1, speed=2))
        same_sound(client.say(voice="baritone").content, deep)
        refused(client.say(voice="alto"), 400, "alto.json cannot be read")


SAD = {"emo_text": "Sad.", "emo_alpha": 0.5, "speed": 1.2, "flow_steps": 30}


@pytest.mark.parametrize(
    ("asked", "can_read_text", "kept", "warnings"),
    [
        ({}, True, "emo_text emo_alpha speed flow_steps", 0),
        ({"emo_alpha": 1}, True, "emo_text speed flow_steps", 0),
        ({"emo_vector": [0] * 8, "duration_factor": 2, "quality": "fast"}, True, "", 0),
        ({}, False, "speed flow_steps", 2),
    ],
)
def test_a_request_s_options_replace_those_that_they_conflict_with(asked, can_read_text, kept, warnings):
    options, notes = voice_defaults(SAD, asked, ModelInfo("2.5", frozenset(SPECS), can_read_text))
    assert (options, len(notes)) == ({keyword: SAD[keyword] for keyword in kept.split()}, warnings)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("speed=2", "Expecting value"),
        ("[]", "JSON object"),
        ('{"speed": "2"}', "number"),
        ('{"speed": 9}', "0.25 to 4"),
        ('{"top_p": 9}', "top_p"),
        ('{"emo_vector": [1]}', "8 numbers"),
        ('{"emo_audio_prompt": "me.wav"}', "Unknown"),
    ],
)
def test_bad_options_are_refused_at_the_upload(client, options, words):
    assert refused(client.upload("me", options=options), 400, words)["param"] == "options"


def test_an_upload_may_take_one_of_openais_names(client, deep):
    assert client.upload("Nova").status_code == 200
    same_sound(client.say(voice="nova").content, deep)
    assert [name.lower() for name in client.http.get("/v1/audio/voices").json()["voices"]].count("nova") == 1
    refused(client.upload("NOVA"), 400, "already")
    assert client.http.delete("/v1/audio/voices/nova").json()["deleted"]
    refused(client.http.delete("/v1/audio/voices/nova"), 400, "built in")


def test_no_name_leaves_the_folder(tts, tmp_path):
    names = ["../up", "..\\up", "a/b", "CON", "C:x", "<b>" + "é" * 190]
    with in_thread(tts, tmp_path / "in" / "voices") as client:
        for name in names:
            assert client.upload(name).json()["name"] == name
        made = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != ".lock"]
        assert len(made) == 2 * len(names) and {path.parent for path in made} == {tmp_path / "in" / "voices"}
        for name in names:
            assert client.http.delete(f"/v1/audio/voices/{quote(name, safe='')}").status_code == 200
        assert uploads(client) == []


def test_bad_uploads_store_nothing(client, monkeypatch):
    for name, words in [(" ", "one line"), ("a\nb", "one line"), ("x" * 201, "200"), ("Alto", "reserved")]:
        refused(client.upload(name), 400, words)
    refused(client.upload(identify("me")), 400, "reserved")
    refused(client.upload("me", b""), 400, "empty")
    refused(client.upload("me", CLIP[:2000]), 400, "too short")
    refused(client.upload("me", colour="red"), 400, "'colour'")
    refused(client.upload("me", type="prompt"), 400, "prompt")
    refused(client.http.post("/v1/audio/voices", json={"name": "me"}), 400, "multipart")
    refused(client.http.post("/v1/audio/voices", files={"audio_sample": CLIP}), 400, "name")
    broken = {"content-type": "multipart/form-data; boundary=x"}
    refused(client.http.post("/v1/audio/voices", content=b"not a form", headers=broken), 400, "")
    refused(client.upload("me", bytes(limits.CLIP + 1)), 413, "20 MiB")
    monkeypatch.setattr(limits, "VOICES", 0)
    refused(client.upload("me"), 400, "at most 0")
    assert "me" not in uploads(client) and client.queue.length == 0


def test_of_two_uploads_of_one_name_one_wins(client):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(reply.status_code for reply in pool.map(client.upload, ["same name"] * 4)) == [200, 400, 400, 400]


@pytest.mark.parametrize(
    ("change", "words"), [({"version": 3}, "upgrade"), ({"name": 5}, "damaged"), ({"format": ""}, "damaged")]
)
def test_a_record_that_cannot_be_read_hides_no_other(tts, tmp_path, change, words):
    store = Store(tmp_path)
    for name in ("good", "bad"):
        store.add(name, tts.voice(), None)
    path = tmp_path / f"{identify('bad')}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert [voice["name"] for voice in store.listing() if "builtin" not in voice] == ["good"]
    with pytest.raises(ValueError, match=words):
        store.find("bad")
    assert store.delete("bad") == path.stem
