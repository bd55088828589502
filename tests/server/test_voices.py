import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import quote

import pytest

from tests.server.serving import ASK, CLIP, in_thread, refused, same_sound
from ttsaccel.server import limits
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


@pytest.mark.parametrize("change", [{"model": "2.5"}, {"encoder": "other weights"}])
def test_version_1_opens_whatever_model_made_it(tts, tmp_path, deep, change):
    name = "voice_2744ccd10c7533bd736ad890"  # "Me"
    replace(tts.voice("baritone"), features={}, **change).save(tmp_path / f"{name}.voice")
    (tmp_path / f"{name}.json").write_text(
        '{"format": "ttsaccel.server.voice", "version": 1, "name": "Me", "created_at": 5, "consent":null, "seconds": 9}'
    )
    with in_thread(tts, tmp_path) as client:
        same_sound(client.say(voice="Me").content, deep)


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
    ("change", "words"), [({"version": 2}, "upgrade"), ({"name": 5}, "damaged"), ({"format": ""}, "damaged")]
)
def test_a_record_that_cannot_be_read_hides_no_other(tts, tmp_path, change, words):
    store = Store(tmp_path)
    for name in ("good", "bad"):
        store.add(name, tts.voice(), None)
    path = tmp_path / f"{identify('bad')}.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert [voice["name"] for voice in store.listing() if "builtin" not in voice] == ["good"]
    with pytest.raises(ValueError, match=words):
        store.source("bad")
    assert store.delete("bad") == path.stem
