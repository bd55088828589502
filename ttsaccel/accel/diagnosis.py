"""Says why a GPU or Triton cannot be used on this machine, and what would mend it."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import NamedTuple

import torch

OLDEST_DRIVERS = {12: 525, 13: 580}  # that each major version of CUDA runs on
TURING = (7, 5)  # compute capabilities
BLACKWELL = (10, 0)
INSTALL_CUDA_12 = 'pip install --force-reinstall "torch<2.15" --index-url https://download.pytorch.org/whl/cu126'
INSTALL_CUDA_13 = 'pip install --force-reinstall "torch<2.17" --index-url https://download.pytorch.org/whl/cu130'


class Card(NamedTuple):
    """An NVIDIA GPU, as its driver describes it."""

    name: str
    driver: int
    capability: tuple[int, int] | None  # None if the driver is too old to say


def ask_driver(field: str) -> str:
    """Return what nvidia-smi says of the first GPU, or nothing if it is absent or fails."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    command = [program, f"--query-gpu={field}", "--format=csv,noheader", "--id=0"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def first_card() -> Card | None:
    name, _, version = ask_driver("name,driver_version").rpartition(", ")
    driver = version.partition(".")[0]
    if not driver.isdigit():
        return None
    major, _, minor = ask_driver("compute_cap").partition(".")
    capability = (int(major), int(minor)) if major.isdigit() and minor.isdigit() else None
    return Card(name, int(driver), capability)


def unusable_gpu() -> str | None:
    """Name an NVIDIA GPU that is there although torch sees none, with the remedy.

    Returns:
        None if torch sees a GPU, if there is none, or if the user has hidden them all.
    """
    if torch.cuda.is_available() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    card = first_card()
    if card is None:
        return None
    problem = f"torch cannot use the {card.name}"
    if torch.version.cuda is None:
        return f"{problem}, because this build has no CUDA. To mend it, {remedy(card)}"
    needed = OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if card.driver < needed:
        cause = f"its build for CUDA {torch.version.cuda} needs driver {needed}, and this one is {card.driver}"
        return f"{problem}, because {cause}. To mend it, {remedy(card)}"
    return f'{problem}. To see why, run: python -c "import torch; torch.cuda.init()"'


def remedy(card: Card) -> str:
    """The build of torch that suits a card and its driver, after a newer driver if no build does."""
    is_old = card.capability is not None and card.capability < TURING
    is_new = card.capability is not None and card.capability >= BLACKWELL  # CUDA 12.6 has no code for it
    if card.driver >= OLDEST_DRIVERS[13] and not is_old:
        return f"run: {INSTALL_CUDA_13}"
    if card.driver >= OLDEST_DRIVERS[12] and not is_new:
        return f"run: {INSTALL_CUDA_12}"
    command = INSTALL_CUDA_12 if is_old else INSTALL_CUDA_13
    return f"update the NVIDIA driver to {OLDEST_DRIVERS[13]} or later, and run: {command}"


def unsupported_gpu(device: torch.device) -> str:
    """Which build of torch to install, when this one has no code for a GPU."""
    capability = torch.cuda.get_device_capability(device)
    problem = "this build of torch has no code for a GPU of compute capability {}.{}".format(*capability)
    if capability >= TURING:
        return f"{problem}. Install a build for a later CUDA version"
    return (
        f"{problem}. Maxwell, Pascal and Volta need its CUDA 12.6 build, last made for torch 2.14 ({INSTALL_CUDA_12})"
    )


def missing_build_tools() -> list[str]:
    """The Debian packages that Triton needs on Linux to build its launcher, of those that this machine lacks."""
    if sys.platform != "linux":
        return []
    missing = []
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        missing.append("gcc")
    if not Path(sysconfig.get_config_var("INCLUDEPY"), "Python.h").exists():
        missing.append("python3-dev")
    return missing


def triton_failure(error: Exception) -> str:
    """Word an error of a Triton kernel as a fallback's reason. Its compiler's errors do not say what is missing."""
    reason = f"{type(error).__name__}: {error}"
    missing = missing_build_tools()
    if not missing:
        return reason
    command = f"apt install {' '.join(missing)}"
    return f"{reason.rstrip('.')}. Triton needs a C compiler and Python's headers. On Debian or Ubuntu, run: {command}"
