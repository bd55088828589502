import os
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

from ttsaccel import UnavailableError

ROOT = Path(__file__).parents[2]


def pretend_installed(monkeypatch, **versions):
    real_version = metadata.version

    def version(name):
        return real_version("absent-package") if versions.get(name, "") is None else versions.get(name, "999")

    monkeypatch.setattr(metadata, "version", version)


def test_requirements_txt_has_every_dependency_but_torch_and_its_triton():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    _, *listed = (ROOT / "requirements.txt").read_text("utf-8").splitlines()
    assert listed == [line for line in dependencies if not line.startswith(("torch", "triton"))]


def test_an_old_torch_is_named_and_left_to_the_user(comfy, monkeypatch):
    pretend_installed(monkeypatch, torch="2.8.0+cu128")
    with pytest.raises(UnavailableError, match=r"torch 2\.11 or later \(ComfyUI has 2\.8\.0\+cu128\), and never"):
        comfy.run("LoadModel", model="nano")


def test_missing_and_old_packages_come_with_the_command(comfy, monkeypatch):
    pretend_installed(monkeypatch, soxr=None, av="14.2.0", torch="2.11.0a0+rocm7")
    with pytest.raises(UnavailableError, match=r"needs av .*14\.2\.0\), soxr\. .* -m pip install -r .*requirements"):
        comfy.run("LoadModel", model="nano")


def test_a_program_beside_a_clone_named_ttsaccel_gets_the_package(tmp_path):
    clone = tmp_path / "ttsaccel"
    shutil.copytree(ROOT / "ttsaccel", clone / "ttsaccel", ignore=shutil.ignore_patterns("__pycache__", "data"))
    shutil.copy(ROOT / "__init__.py", clone)
    program = "import ttsaccel.options; from ttsaccel import InputError; print(ttsaccel.__file__)"
    environment = os.environ | {"PYTHONUTF8": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, encoding="utf-8")
    assert Path(printed.strip()).samefile(clone / "ttsaccel" / "__init__.py")
