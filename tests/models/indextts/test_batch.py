"""The batch renderer with an official family."""

import shutil

import pytest
import torch

from ttsaccel import IndexTTS
from ttsaccel.batch import render
from ttsaccel.models.indextts.folder import BIGVGAN


@pytest.mark.slow
def test_mending_a_glossary_entry_renders_only_the_rows_that_use_it(small, tmp_path):
    folder = shutil.copytree(small("2.5"), tmp_path / "model")
    lines = tmp_path / "lines.csv"
    lines.write_text("text\nAsk SQL.\nAsk again.\n")

    def rendered(glossary):
        (folder / "glossary.yaml").write_text(glossary)
        report = render(lines, model=folder, output_dir=tmp_path / "out", max_mel_tokens=3, flow_steps=1, num_beams=1)
        assert not report.failures
        return report.rendered

    assert [rendered(glossary) for glossary in ("SQL: sequel", "SQL: squeal\nGUI: gooey")] == [2, 1]


@pytest.mark.slow
def test_another_vocoder_is_another_fingerprint(small, tmp_path):
    folder = shutil.copytree(small("2.5"), tmp_path / "model")
    with IndexTTS(folder, accel=False) as tts:
        before = tts.fingerprint
    path = folder / "hf_cache" / BIGVGAN.kept_as
    weights = torch.load(path, weights_only=True)
    weights["generator"]["conv_pre.bias"] += 1
    torch.save(weights, path)
    assert IndexTTS(folder, accel=False).fingerprint != before


@pytest.mark.slow
def test_takes_outlast_a_new_segment_limit_and_differ_by_quality(load, tmp_path, monkeypatch):
    tts = load("2.5")
    lines = tmp_path / "lines.csv"
    lines.write_text("text\n" + "The geese got out. " * 5)

    def run(**settings):
        report = render(lines, tts=tts, output_dir=tmp_path / "out", max_mel_tokens=3, flow_steps=1, **settings)
        assert not report.failures
        return report.rendered, len(report.rows[0].spoken)

    with monkeypatch.context() as patch:
        patch.setattr(type(tts.family.text), "segment_limits", {})  # 120 in every language
        assert run() == (1, 1)
    assert run() == run(quality="exact") == (0, 1)
    assert run(quality="fast") == (1, 2)
