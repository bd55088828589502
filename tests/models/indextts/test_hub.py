"""Downloads, by the real client from a stand-in hub on loopback."""

import hashlib
import json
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


def etag(repo, name):
    return hashlib.sha1(f"{repo}/{name}".encode()).hexdigest()


def sizes_in(folder):
    """The size of each file, leaving out the records that the hub's client keeps in .cache."""
    files = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {name: (folder / name).stat().st_size for name in files if ".cache" not in name.parts}


class Handler(BaseHTTPRequestHandler):
    """Serves a repository's commit, its listing and its files."""

    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        self.wfile.write(self.answer())

    def answer(self):
        """Send the headers, and return the body."""
        hub = self.server
        hub.requests.append((self.command, unquote(self.path)))
        route = unquote(urlsplit(self.path).path)  # a proxy is given the whole URL
        api = re.fullmatch(r"/api/models/([^/]+/[^/]+)(/tree/)?.*", route)
        file = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", route)
        if hub.status:
            return self.send(hub.status, b"")
        if api:
            repo, wants_listing = api.groups()
            content = self.listing(repo) if wants_listing else self.about(repo)
            return self.send(200, json.dumps(content).encode())
        if not file or (file[1], file[3]) not in hub.files:
            return self.send(404, b"")
        repo, revision, name = file.groups()
        headers = {"X-Repo-Commit": self.head_of(repo) if revision == "main" else revision, "ETag": etag(repo, name)}
        body = self.send(200, hub.files[repo, name].read_bytes(), headers)
        return b"" if name == hub.cut else body

    def head_of(self, repo):
        """The latest commit. The client caches listings by commit alone, so no two repositories may share one."""
        return hashlib.sha1(f"{repo}@{self.server.latest}".encode()).hexdigest()

    def listing(self, repo):
        return [
            {"type": "file", "path": name, "size": path.stat().st_size, "oid": etag(repo, name)}
            for (owner, name), path in self.server.files.items()
            if owner == repo
        ]

    def about(self, repo):
        revision = re.search(r"/revision/([0-9a-f]{40})", self.path)
        siblings = [{"rfilename": entry["path"]} for entry in self.listing(repo)]
        return {"id": repo, "sha": revision[1] if revision else self.head_of(repo), "siblings": siblings}

    def send(self, status, body, headers=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(small, tmp_path):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests = []
    server.files = {}
    server.status = None  # to answer every request with
    server.cut = None  # the file whose body never comes
    server.latest = "first commit"

    def publish(version):
        folder = small(version)
        repo = f"IndexTeam/IndexTTS-{version}"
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
            "HF_HUB_ETAG_TIMEOUT": "60",  # a busy machine must not look like a blocked hub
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

    server.publish = publish
    server.run = run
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
    hub.latest = "second commit"  # a later commit must not hide what is already there
    assert hub.run("download", "--emotion-text")[0] == 0
    assert hub.fetched() == set(QWEN_FILES)
    code, output = hub.run("say", "Hi.", "--max-mel-tokens", "3", "--flow-steps", "1", HF_HUB_OFFLINE="1")
    assert code == 0 and "model 2.5" in output


def test_download_to_a_folder_in_upstreams_layout(hub, small, tmp_path):
    hub.publish("2.5")
    hub.publish("1.5")
    assert hub.run("download", "2.5", "--dir", "my models")[0] == 0
    assert sizes_in(tmp_path / "my models") == sizes_in(small("2.5"))
    code, output = hub.run("download", "1.5", "--dir", "my models")
    assert code == 1 and "holds IndexTTS 2.5" in output
    (tmp_path / "my models" / "feat1.pt").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "my models" / "feat2.pt").unlink()
    assert hub.run("download", "2.5", "--dir", "my models")[0] == 0
    assert hub.fetched() == {"feat1.pt", "feat2.pt"}
    assert sizes_in(tmp_path / "my models") == sizes_in(small("2.5"))


def test_a_fine_tune_is_kept_and_a_file_that_the_hub_lacks_is_an_error(hub, small, tmp_path):
    hub.publish("2")
    tuned = tmp_path / "model" / "gpt.pth"
    tuned.parent.mkdir()
    tuned.write_bytes(b"a fine-tune")
    withheld = hub.files.pop(("funasr/campplus", "campplus_cn_common.bin"))
    code, output = hub.run("download", "2", "--dir", "model")
    assert code == 2 and "Could not download campplus_cn_common.bin" in output
    assert tuned.read_bytes() == b"a fine-tune"

    hub.files["funasr/campplus", "campplus_cn_common.bin"] = withheld
    hub.latest = "second commit"
    code, output = hub.run("download", "2", "--dir", "model", "--force")
    assert code == 0, output[-1000:]
    assert sizes_in(tmp_path / "model") == sizes_in(small("2"))  # with MaskGCT's codec under upstream's name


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
    assert sizes_in(tmp_path / "model").items() < sizes_in(small("1.5")).items()
    assert not (tmp_path / "model" / "gpt.pth").exists()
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
    assert all(part in output for part in (f"{endpoint} cannot be reached", "HF_ENDPOINT", "HF_HUB_DISABLE_XET=1")), (
        output
    )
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
