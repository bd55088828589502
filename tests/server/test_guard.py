import openai
import pytest

from tests.server.serving import ASK, CLIP, in_thread, refused
from ttsaccel.server import limits


def test_a_key_guards_everything_but_health(tts, tmp_path):
    with in_thread(tts, tmp_path, key="s3cret") as client:
        assert client.openai.audio.speech.create(**ASK).content
        with pytest.raises(openai.AuthenticationError):
            client.openai.with_options(api_key="s3cre").models.list()
        for given in (b"", b"s3cret", b"Basic s3cret", "Bearer é".encode()):
            for path in ("/v1/models", "/v1/audio/voices", "/metrics", "/absent"):
                refused(client.http.get(path, headers={b"Authorization": given}), 401, "API key")
        assert client.http.get("/health", headers={"Authorization": ""}).json()["status"] == "ok"

        page = {"Origin": "https://page.invalid", "Host": "tts.invalid"}
        assert client.http.get("/v1/models", headers=page).headers["access-control-allow-origin"] == "*"
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        assert client.http.options("/v1/audio/speech", headers=page | asking | {"Authorization": ""}).is_success


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.invalid"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.invalid:8000"},
        {"Host": "localhost.invalid"},
        {"Host": "127.0.0.1.invalid"},
    ],
    ids=str,
)
def test_a_page_cannot_drive_a_keyless_server(client, headers):
    form = {"data": {"name": "planted"}, "files": {"audio_sample": CLIP}}
    refused(client.http.post("/v1/audio/speech", json=ASK, headers=headers), 403, "API key")
    refused(client.http.post("/v1/audio/voices", **form, headers=headers), 403, "API key")
    refused(client.http.get("/v1/audio/voices", headers=headers), 403, "API key")


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:8000", "host.docker.internal:8000"])
def test_the_machines_own_names_work(client, host):
    assert client.http.get("/health", headers={"Host": host, "Sec-Fetch-Site": "none"}).status_code == 200


def test_a_body_is_bounded_whether_or_not_it_declares_a_length(client, monkeypatch):
    monkeypatch.setattr(limits, "BODY", 1000)
    form = {"content-type": "multipart/form-data; boundary=x"}
    for path in ("/v1/audio/speech", "/v1/audio/voices"):
        refused(client.http.post(path, content=b" " * 1001, headers=form), 413, "over the limit")
        refused(client.http.post(path, content=iter([b" " * 1001]), headers=form), 413, "over the limit")
    assert client.queue.length == 0


def test_a_body_that_never_ends_loses_its_place(client, monkeypatch):
    monkeypatch.setattr(limits, "SENDING", 0.05)
    with client.raw(missing=1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"
    assert client.queue.length == 0
