"""Downloads, by the real client from a stand-in hub on loopback."""

import hashlib
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from ttsaccel.models.indextts.folder import AUXILIARY, QWEN, QWEN_FILES

pytestmark = pytest.mark.slow


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, unquote(self.path)))
        self.path = urlsplit(self.path).path  # a proxy is given the whole URL
        match = re.fullmatch(r"/([^/]+/[^/]+)/resolve/[^/]+/([^?]+).*", unquote(self.path))
        path = match and hub.files.get(match.groups())
        self.send_response(hub.status or (200 if path else 404))
        self.send_header("Content-Length", str(path.stat().st_size if path and not hub.status else 0))
        if path:
            self.send_header("X-Repo-Commit", hub.latest if "/resolve/main/" in self.path else self.path.split("/")[4])
            self.send_header("ETag", hashlib.sha1(repr(match.groups()).encode()).hexdigest())
        self.end_headers()
        return None if hub.status else path

    def do_GET(self):
        if path := self.do_HEAD():
            with path.open("rb") as file:
                if path.name != self.server.cut:
                    shutil.copyfileobj(file, self.wfile)

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(small, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.files, server.status, server.cut = [], {}, None, None
    server.latest = "a" * 40

    def publish(version):
        folder, repo = small(version), f"IndexTeam/IndexTTS-{version}"
        server.files |= {(repo, path.name): path for path in folder.iterdir() if path.is_file()}
        server.files |= {
            (repo, name): folder / "config.yaml" for name in ["dvae.pth", *(f"{QWEN}/{n}" for n in QWEN_FILES)]
        }
        server.files |= {(file.repo, file.name): folder / "hf_cache" / file.kept_as for file in AUXILIARY[version]}

    def run(*arguments, **variables):
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "TTSACCEL"))}
        environment = {name: value for name, value in environment.items() if not name.lower().endswith("_proxy")}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "home"),
            "HF_HUB_DISABLE_XET": "1",
            "NO_PROXY": "127.0.0.1",
        }
        server.requests.clear()
        done = subprocess.run(
            [sys.executable, "-m", "ttsaccel", *arguments],
            cwd=tmp_path,
            env=environment | variables,
            capture_output=True,
            text=True,
            timeout=240,  # a blocked hub would keep the client alone for longer
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done.returncode, done.stdout + done.stderr

    server.publish, server.run = publish, run
    server.fetched = lambda: {
        path.rpartition("/")[2] for method, path in server.requests if method == "GET" and "/resolve/" in path
    }
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    shutil.rmtree(tmp_path)


def test_a_name_fetches_only_what_is_needed_and_only_once(hub):
    hub.publish("1.5")
    code, output = hub.run("say", "Hi.", "--model", "1.5", "--max-mel-tokens", "3", TQDM_POSITION="-1")
    assert code == 0 and "model 1.5" in output
    assert re.search(r"gpt\.pth.*100%", output), "no progress was shown"
    assert hub.fetched() == {"config.yaml", "bpe.model", "gpt.pth", "bigvgan_generator.pth"}
    assert hub.run("preview", "Hi.", "--model", "IndexTeam/IndexTTS-1.5") == (0, "Hi.\n")
    assert hub.requests == []


def test_download_then_offline_use_of_the_default(hub):
    hub.publish("2.5")
    assert hub.run("download")[0] == 0
    assert "codec.pth" in hub.fetched() and not {"dvae.pth", "tokenizer.json", "bpe.model"} & hub.fetched()
    hub.latest = "b" * 40  # a later commit must not hide what is already there
    assert hub.run("download", "--emotion-text")[0] == 0
    assert hub.fetched() == set(QWEN_FILES)
    code, output = hub.run("say", "Hi.", "--max-mel-tokens", "3", "--flow-steps", "1", HF_HUB_OFFLINE="1")
    assert code == 0 and "model 2.5" in output


def test_download_to_a_folder_in_upstreams_layout(hub, small, tmp_path):
    hub.publish("2.5")
    hub.publish("1.5")
    assert hub.run("download", "2.5", "--dir", "my models")[0] == 0

    def listing(folder):
        return {path.relative_to(folder): path.stat().st_size for path in folder.rglob("*") if path.is_file()}

    assert listing(tmp_path / "my models") == listing(small("2.5"))
    code, output = hub.run("download", "1.5", "--dir", "my models")
    assert code == 1 and "holds IndexTTS 2.5" in output
    (tmp_path / "my models" / "feat1.pt").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "my models" / "feat2.pt").unlink()
    assert hub.run("download", "2.5", "--dir", "my models")[0] == 0
    assert hub.fetched() == {"feat1.pt", "feat2.pt"}
    assert listing(tmp_path / "my models") == listing(small("2.5"))


def test_a_refusal_says_what_to_do_and_only_the_default_falls_back(hub):
    hub.status = 403
    code, output = hub.run("say", "Hi.", "--model", "2.5")
    assert code == 2 and "403" in output and "HF_ENDPOINT" in output
    code, output = hub.run("say", "Hi.")
    assert code == 0 and "403" in output and output.count("does not clone voices") == 1
    code, output = hub.run("download", "2", HF_HUB_OFFLINE="1")
    assert code == 2 and "Unset HF_HUB_OFFLINE" in output and hub.requests == []


def test_a_broken_download_leaves_no_bad_file_and_can_be_repeated(hub, small, tmp_path):
    hub.publish("1.5")
    hub.cut = "gpt.pth"
    code, output = hub.run("download", "1.5", "--dir", "model")
    assert code == 2 and "gpt.pth" in output and "try again" in output
    assert {path.name for path in (tmp_path / "model").iterdir()} == {"config.yaml", "bpe.model"}
    hub.cut = None
    assert hub.run("download", "1.5", "--dir", "model")[0] == 0
    assert (tmp_path / "model" / "gpt.pth").read_bytes() == (small("1.5") / "gpt.pth").read_bytes()


@pytest.fixture
def dead_end():
    """A port of our own that refuses connections or, once it listens, accepts them and never answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port, f"http://127.0.0.1:{port.getsockname()[1]}"


def test_a_blocked_hub_is_given_up_at_once_with_both_remedies(hub, dead_end):
    port, endpoint = dead_end
    code, output = hub.run("download", "2.5", HF_ENDPOINT=endpoint)
    assert code == 2
    assert all(part in output for part in (f"{endpoint} cannot be reached", "HF_ENDPOINT", "ModelScope")), output
    port.listen()
    code, output = hub.run("download", "2.5", HF_ENDPOINT=endpoint, HF_HUB_ETAG_TIMEOUT="1")
    assert code == 2
    assert all(part in output for part in ("did not answer in 1 s", "HF_ENDPOINT", "ModelScope")), output


def test_a_proxy_carries_the_one_probe_and_a_cached_model_needs_none(hub, dead_end):
    _, endpoint = dead_end
    hub.publish("1.5")
    proxy = f"http://127.0.0.1:{hub.server_port}"
    code, output = hub.run("download", "1.5", HF_ENDPOINT=endpoint, HTTP_PROXY=proxy, NO_PROXY="")
    assert code == 0, output
    heads = [path.rpartition("/")[2] for method, path in hub.requests if method == "HEAD"]
    assert heads.count("config.yaml") == 2
    assert heads.count("gpt.pth") == 1
    assert hub.run("download", "1.5", HF_ENDPOINT=endpoint)[0] == 0
