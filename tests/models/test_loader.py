"""Which model a name stands for."""

import logging

from ttsaccel import IndexTTS
from ttsaccel.models import loader


def test_a_resolved_name_means_the_same_in_another_folder_and_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TTSACCEL_MODEL", raising=False)
    for name in ("checkpoints", "nano", "2.5"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.yaml").touch()
    assert loader.resolve(None) == str(tmp_path / "checkpoints")
    assert loader.resolve("./nano") == str(tmp_path / "nano")

    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    assert loader.resolve(None) == "nano"
    for name in ("2.5", "owner/repo", str(tmp_path / "nano")):
        assert loader.resolve(name) == name


def test_loading_is_logged(caplog):
    with caplog.at_level(logging.INFO, "ttsaccel.models"):
        IndexTTS("nano", device="cpu", precision="float32").close()
    assert "Loaded model nano on cpu at precision float32 in" in caplog.text
