"""The batch renderer with an official family."""

import shutil

import pytest

from ttsaccel.batch import render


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
