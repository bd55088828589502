"""Starting up, the fall back to nano, the log, and the Docker files."""

import json
import logging
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import typer
import yaml

from tests.server.serving import PATIENCE, Client, in_thread, refused, until
from ttsaccel import MissingError, SynthesisError, cli
from ttsaccel.cli.serve import serve
from ttsaccel.models import loader
from ttsaccel.server import listener, logs, startup
from ttsaccel.server.engine_client import LocalClient

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text("utf-8")


def health_check(port):
    """Run the image's health check against a port, and return its exit code."""
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .*\n +CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
    arguments = [argument.replace("8000", str(port)) for argument in arguments]
    return subprocess.run([sys.executable, "-S", *arguments], timeout=PATIENCE).returncode


@pytest.fixture
def started(monkeypatch):
    """The server and the client of a `serve` call in this process, once it listens."""
    found = {}
    in_background = listener.GracefulServer.in_background

    def record(server, socket):
        found["server"] = server
        found["client"] = Client(listener.url(socket))
        return in_background(server, socket)

    monkeypatch.setattr(listener.GracefulServer, "in_background", record)
    monkeypatch.setattr("ttsaccel.util.heap.use_one_heap", lambda: None)
    monkeypatch.delenv("TTSACCEL_API_KEY", raising=False)
    monkeypatch.delenv("TTSACCEL_MODEL", raising=False)
    yield found
    found["client"].close()


@pytest.mark.parametrize("model", [None, "nano"])
def test_health_reports_loading_and_then_any_fall_back(tts, tmp_path, monkeypatch, started, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loader, "default_model", lambda fetch_weights: "nano")
    checks = []

    def check_when_ready(client):
        try:
            speech = client.say()  # sent while the model loads, so it waits
            return speech, client.http.get("/health"), client.http.get("/absent"), health_check(client.port)
        finally:
            started["server"].should_exit = True

    def load_engine(gate, settings, depth, stack):
        client = started["client"]
        checks.append(pool.submit(check_when_ready, client))
        gate.begin("loading the model")
        health = client.http.get("/health")
        refused(health, 503, "loading the model")
        assert (health.json()["status"], health.json()["stage"]) == ("loading", "loading the model")
        refused(client.http.get("/health", headers={"Origin": "null"}), 403, "web pages")
        assert health_check(client.port) == 1
        assert not checks[0].done()
        return LocalClient(tts, depth)

    monkeypatch.setattr(startup, "load_engine", load_engine)
    with ThreadPoolExecutor(1) as pool:
        serve(model, port=0, voices=tmp_path, device="cpu")

    speech, health, absent, exit_code = checks[0].result()
    assert (speech.status_code, health.status_code, exit_code) == (200, 200, 0)
    notices = [reply.headers.get("x-fallback") for reply in (speech, health, absent)]
    notices += [speech.headers.get("x-warning"), health.json()["fallback"]]
    for notice in notices:
        if model is None:
            assert "nano" in notice
        else:
            assert notice is None


def test_a_model_that_fails_to_load_stops_the_server_though_a_request_waits(tmp_path, monkeypatch, started):
    connections = []

    def load_engine(*_):
        connections.append(started["client"].raw())
        until(lambda: started["server"].server_state.tasks)
        raise MissingError("No weights.")

    monkeypatch.setattr(startup, "load_engine", load_engine)
    with pytest.raises(MissingError, match="No weights"):
        serve("nano", port=0, voices=tmp_path, device="cpu")
    assert not started["server"].server_state.tasks
    connections[0].close()


@pytest.mark.slow
def test_the_server_can_answer_before_torch_is_imported():
    program = "import sys, ttsaccel.cli; from ttsaccel.server import listener, startup; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


def log_record(caplog, reply):
    """Wait for the one record of a request, which is written just after its reply."""

    def records():
        requests = [record for record in caplog.records if record.name == logs.__name__]
        return [record for record in requests if record.fields["id"] == reply.headers["x-request-id"]]

    [record] = until(records)
    return record


def test_each_request_is_one_line_without_its_text(tts, tmp_path, caplog, gate):
    caplog.set_level(logging.DEBUG, "ttsaccel")
    gate.open.set()
    with in_thread(tts, tmp_path) as client:
        reply = client.say(input="Marmalade.", voice="onyx")
        entry = json.loads(logs.JsonFormatter().format(log_record(caplog, reply)))
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+\+00:00", entry["time"])
        assert (entry["voice"], entry["characters"], entry["status"], entry["outcome"]) == ("onyx", 10, 200, "done")
        assert entry["audio_seconds"] == pytest.approx(len(reply.content) / 48000, abs=0.01)
        assert 0 < entry["first_audio_seconds"] <= entry["seconds"]

        line = logs.TextFormatter().format(log_record(caplog, client.say(voice="a\nb outcome=done")))
        assert ' voice="a\\nb outcome=done" ' in line and " error=voice_not_found " in line
        assert line.endswith(" outcome=refused")
        assert log_record(caplog, client.say(input="Go. [pause:marmalade]")).fields["outcome"] == "refused"
        assert log_record(caplog, client.http.get("/health")).levelname == "DEBUG"

        gate.at = 0
        for error_class in (SynthesisError, RuntimeError):
            gate.error = lambda _, error_class=error_class: error_class("It said nothing for 'Marmalade.'")
            record = log_record(caplog, client.say(input="Marmalade."))
            assert (record.levelname, record.fields["outcome"]) == ("ERROR", "failed")
            assert record.fields["error"] == f"{error_class.__name__}: It said nothing for [removed]"
            assert ("traceback" in record.fields) == (error_class is RuntimeError)
    assert not any("marmalade" in logs.TextFormatter().format(record).lower() for record in caplog.records)


def test_the_log_level_is_honoured_and_then_restored(capsys):
    logger = logging.getLogger("ttsaccel.server")
    with logs.logging_to_stdout("WARNING", as_json=True):
        logger.info("Hidden.")
        logger.warning("Shown.")
    logger.warning("After.")
    assert json.loads(capsys.readouterr().out)["message"] == "Shown."


def test_the_docker_files_agree_with_the_command_and_the_checkout():
    _, name, *flags = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
    volumes = json.loads(re.search(r"^VOLUME (.*)", DOCKERFILE, re.MULTILINE)[1])
    command = typer.main.get_command(cli.app).commands[name]
    services = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text("utf-8"))["services"]
    assert set(services) == {"cpu", "cuda"}
    for service in services.values():
        parameters = command.make_context(name, flags + service.get("command", [])).params
        assert str(parameters["voices"]) in volumes
        assert service["ports"] == [f"127.0.0.1:8000:{parameters['port']}"]
        assert [mount.partition(":")[2] for mount in service["volumes"]] == volumes
        stage = DOCKERFILE.split(f" AS {service['build']['target']}\n")[1].split("\nFROM ")[0]
        assert stage.strip().endswith("USER 1000")

    sent_to_builder = (ROOT / "docker" / "Dockerfile.dockerignore").read_text("utf-8").splitlines()
    for sources in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.MULTILINE):
        for source in sources.split():
            assert (ROOT / source).exists() and f"!{source}" in sent_to_builder
