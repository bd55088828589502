"""The batch renderer with an official family."""

import shutil

import pytest
import torch

from ttsaccel import IndexTTS
from ttsaccel.batch import render
from ttsaccel.tts.official.folder import BIGVGAN


@pytest.mark.slow
def test_mending_a_glossary_entry_renders_only_the_rows_that_use_it(small, tmp_path):
    folder = shutil.copytree(small("2.5"), tmp_path / "model")
    (lines := tmp_path / "lines.csv").write_text("text\nAsk SQL.\nAsk again.\n")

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
