import re
import shutil
from pathlib import Path

import pytest

from ttsaccel.models.indextts.folder import AUXILIARY
from ttsaccel.models.indextts.hub import MODELSCOPE_IDS
from ttsaccel.tts.voice_cache import BUILT_IN

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "training" / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# These pages' examples need a server, a download or the samples, so the tests of their subjects run them.
ELSEWHERE = ("README.zh.md", "accelerate.md", "batch.md", "controls.md", "demo.md", "server.md", "words.md")


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page.name not in ELSEWHERE], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    shutil.copy(BUILT_IN["alto"], "me.wav")
    for example in examples(page):
        exec(example, {})
    assert (tmp_path / "hello.wav").exists() == (page.name == "README.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_chinese_readme_has_the_same_commands_for_2_5():
    commands = re.findall(r"^modelscope .*", (ROOT / "README.zh.md").read_text("utf-8"), re.MULTILINE)
    english = re.findall(r"^modelscope .*", (ROOT / "docs" / "models.md").read_text("utf-8"), re.MULTILINE)
    assert commands == [command for command in english if "MaskGCT" not in command]


def test_the_modelscope_commands_fill_a_whole_folder():
    page = (ROOT / "docs" / "models.md").read_text("utf-8")
    downloaded = {}
    for repo, names, folder in re.findall(r"modelscope download --model (\S+) (.+) --local_dir (\S+)", page):
        downloaded |= {f"{folder}/{name}": (repo, name) for name in names.split()}
    for source, target in re.findall(r"^mv (\S+) (\S+)", page, re.MULTILINE):
        downloaded[target] = downloaded.pop(source)
    needed = {
        file.path_in(Path("checkpoints")).as_posix(): (MODELSCOPE_IDS.get(file.repo, file.repo), file.name)
        for files in AUXILIARY.values()
        for file in files
    }
    assert downloaded == needed
