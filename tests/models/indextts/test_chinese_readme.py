"""The examples of README.zh.md, on a small checkpoint in the place where it tells users to put theirs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile
import typer

from tests.batch import epub
from tests.models.indextts import folders
from ttsaccel import cli
from ttsaccel.models.indextts import folder
from ttsaccel.tts import decoding

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "README.zh.md").read_text("utf-8")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*was cut off")
def test_its_examples_run(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TTSACCEL_MODEL", raising=False)
    folders.linked_copy(small("2.5", whole=True), tmp_path / "checkpoints")
    shutil.copy(folders.TRIMMED / "clips" / "english_22k.wav", "me.wav")
    epub("book.epub", {"one.xhtml": "<p>很久以前。</p>"})
    command = typer.main.get_command(cli.app)
    nano, say, batch, serve = (shlex.split(line) for line in re.findall(r"^ttsaccel ([a-z].*)", PAGE, re.MULTILINE))
    command.main(nano, standalone_mode=False)
    assert soundfile.info("hello.wav").duration > 1
    assert serve == ["serve"], "which tests/server runs"

    monkeypatch.setattr(decoding, "code_budget", lambda *_: 4)  # random weights never stop
    command.main(say, standalone_mode=False)
    assert 0 < soundfile.info("hello.wav").duration < 1
    command.main(batch, standalone_mode=False)
    assert Path("book.m4b").exists()
    Path("hello.wav").unlink()
    [example] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {})
    assert Path("hello.wav").exists()


def test_it_puts_downloads_where_they_are_looked_for():
    assert f"--local_dir checkpoints/hf_cache/{Path(folder.W2V.kept_as).parent}\n" in PAGE
    assert f" {folder.CAMPPLUS.kept_as} --local_dir checkpoints/hf_cache\n" in PAGE
