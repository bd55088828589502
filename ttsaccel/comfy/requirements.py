"""Checks ComfyUI's environment, since a clone in `custom_nodes` has been through no installer."""

import sys
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from ttsaccel.errors import UnavailableError

CLONE = Path(__file__).parents[2]
OPTIONAL = ("triton-windows",)  # its version must match torch's


def unmet() -> dict[str, str]:
    """Describe, by its name, each dependency that is absent or older than our floor."""
    project = tomllib.loads((CLONE / "pyproject.toml").read_text("utf-8"))["project"]
    problems = {}
    for requirement in map(Requirement, project["dependencies"]):
        name = requirement.name
        if name in OPTIONAL:
            continue
        [floor] = [specifier.version for specifier in requirement.specifier if specifier.operator == ">="]
        try:
            installed = metadata.version(name)
        except metadata.PackageNotFoundError:
            problems[name] = name
            continue
        release = Version(installed).base_version  # a nightly or a vendor's build counts as its release
        if Version(release) < Version(floor):
            problems[name] = f"{name} {floor} or later (ComfyUI has {installed})"
    return problems


def check() -> None:
    """Raise `UnavailableError`, with the remedy, if the environment cannot run a model."""
    if not (CLONE / "__init__.py").exists():  # another node has imported an installed ttsaccel, which pip checked
        return
    problems = unmet()
    if "torch" in problems:
        raise UnavailableError(
            f"ttsaccel needs {problems['torch']}, and never replaces it for you. Update torch, torchvision and "
            "torchaudio together, as ComfyUI's README says for your GPU, and restart ComfyUI."
        )
    if problems:
        command = f'"{sys.executable}" -m pip install -r "{CLONE / "requirements.txt"}"'
        raise UnavailableError(f"ttsaccel needs {', '.join(problems.values())}. Stop ComfyUI, and run: {command}")
