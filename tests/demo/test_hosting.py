"""The server round the page, without a browser."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import httpx
import pytest

from ttsaccel.demo import hosting
from ttsaccel.errors import UnavailableError


@pytest.fixture
def client(site):
    with httpx.Client(base_url=site, trust_env=False, timeout=120) as client:
        yield client


def refused(response):
    return response.status_code == 403 and "only its own uploads" in response.text


def event(path):
    return {"data": [[{"path": str(path), "meta": {"_type": "gradio.FileData"}}]], "fn_index": 0, "session_hash": "s"}


def test_only_uploads_are_files(client, tmp_path):
    [ours] = client.post("/gradio_api/upload", files={"files": ("a.txt", b"ours")}).json()
    assert client.get(f"/gradio_api/file={ours}").content == b"ours"
    other = tmp_path / "other.txt"
    other.write_text("not ours")
    roundabout = Path(ours).parent / os.path.relpath(other, Path(ours).parent)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for path in (other, roundabout, f"http://127.0.0.1:{listener.getsockname()[1]}/a.wav"):
            for route in ("file=", "file/", "proxy="):
                assert refused(client.get(f"/gradio_api/{route}{str(path).replace('..', '%2E%2E')}"))
            for route in ("queue/join", "run/predict/", "call/handle"):
                assert refused(client.post(f"/gradio_api/{route}", json=event(path)))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("body", [b"{", b"\xff", b"[" * 100_000, b'"%b"' % (b"a" * 2**22)], ids=len)
def test_a_broken_or_huge_event_is_refused(client, body):
    assert refused(client.post("/gradio_api/queue/join", content=body))


def test_other_sites_are_kept_out(client):
    assert client.get("/").headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert client.get("/", headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert refused(client.post("/gradio_api/upload", files={"files": b"a"}, headers={"Sec-Fetch-Site": "cross-site"}))
    assert client.get("/config").json()["analytics_enabled"] is False


def test_a_port_in_use_is_named():
    with hosting.listen("127.0.0.1", 0) as taken, pytest.raises(UnavailableError, match="Try another --port"):
        hosting.listen("127.0.0.1", taken.getsockname()[1])


@pytest.mark.slow
def test_the_command_serves_and_leaves_nothing_behind(tmp_path):
    command = [sys.executable, "-m", "ttsaccel", "demo", "--model", "nano", "--port", "0"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, env=environment, text=True) as process:
        try:
            address = process.stdout.readline().split()[4]
            assert address.startswith("http://127.0.0.1:")
            assert "ttsaccel" in httpx.get(address, trust_env=False, timeout=120).text
            assert list(tmp_path.glob("ttsaccel-demo-*"))
            with httpx.stream("GET", f"{address}/gradio_api/heartbeat/open-page", trust_env=False, timeout=120):
                process.send_signal(signal.SIGTERM)
                errors = process.communicate(timeout=120)[1]
            if sys.platform != "win32":  # where nothing can catch it
                assert process.returncode == 0 and "Traceback" not in errors
                assert not list(tmp_path.glob("ttsaccel-demo-*"))
        finally:
            process.kill()
