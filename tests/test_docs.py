import re
import shutil
from pathlib import Path

import pytest

from ttsaccel.tts.voice_cache import BUILT_IN

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "training" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


# These need a server, a download or the samples, so each one's own tests run it.
ELSEWHERE = {
    "accelerate.md": "wrap/test_patch.py",
    "batch.md": "batch/test_results.py",
    "controls.md": "accel/test_controls.py",
    "server.md": "server/test_speech.py",
}


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.name in ELSEWHERE:
        assert page.name in (ROOT / "tests" / ELSEWHERE[page.name]).read_text("utf-8")
        return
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
