"""`--glossary` in each command."""

import pytest

from tests.cli.test_commands import run as command  # noqa: F401
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.text.glossary import read_glossary
from ttsaccel.tts.indextts import IndexTTS


@pytest.fixture
def run(request, tmp_path):
    (tmp_path / "terms.yaml").write_text("SQL: sequel")
    (tmp_path / "lines.csv").write_text("text\nSQL.\nNo.\n")
    return request.getfixturevalue("command")


def test_preview_follows_it(run):
    assert run("preview", "Use SQL.", "--glossary", "terms.yaml") == (0, "Use sequel.\n")


@pytest.mark.parametrize(
    "arguments",
    [["say", "SQL."], ["batch", "lines.csv"], ["serve", "--port", "0", "--voices", "voices"], ["demo", "--port", "0"]],
    ids=lambda arguments: arguments[0],
)
@pytest.mark.slow
def test_the_model_is_loaded_with_it(run, monkeypatch, arguments):
    def load(self, *_, glossary, **__):
        raise InputError(f"It reads {glossary['sql']['en']}.")

    monkeypatch.setattr(IndexTTS, "__init__", load)
    monkeypatch.setattr("ttsaccel.util.heap.use_one_heap", lambda: None)
    outputs = ["--output-dir", "out"] if arguments[0] == "batch" else []
    assert "It reads sequel." in run(*arguments, *outputs, "--glossary", "terms.yaml")[1]
    code, output = run(*arguments, *outputs, "--glossary", "absent.yaml")
    assert code == 2 and "no glossary absent.yaml" in output


def test_workers_get_the_entries_and_not_the_path(run, monkeypatch):
    def start_workers(count, address, loading):
        assert loading["glossary"] == read_glossary({"SQL": "sequel"})
        raise InputError("The workers were asked for.")

    monkeypatch.setattr("ttsaccel.batch.job.start_workers", start_workers)
    with pytest.raises(InputError, match="were asked for"):
        render("lines.csv", output_dir="out", glossary="terms.yaml", workers=2)


@pytest.mark.slow
def test_a_changed_entry_renders_only_the_rows_that_hold_its_term(run):
    def rendered(glossary):
        report = render("lines.csv", output_dir="out", glossary=glossary, device="cpu")
        return report.rendered, report.rows[0].spoken

    assert rendered(None) == (2, ("SQL.",))
    assert rendered("terms.yaml") == (1, ("sequel.",))
    assert rendered({"sql": "sequel", "GUI": "gooey"}) == (0, ("sequel.",))
    assert rendered({"SQL": "squeal"}) == (1, ("squeal.",))
