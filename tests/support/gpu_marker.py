"""Lets `pytest -m gpu` run on a bare GPU machine, which has no network and no audio packages."""

import importlib.util
import os
import sys
from pathlib import Path

STAND_IN_PACKAGES = Path(__file__).parent / "stand_in_packages"


def only_gpu_tests(config):
    return config.option.markexpr.split(" and ")[0] == "gpu"


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: runs on a GPU when there is one, and needs no network or audio package")
    if only_gpu_tests(config):
        os.environ["HF_HUB_OFFLINE"] = "1"
        if importlib.util.find_spec("soxr") is None:
            sys.path.append(str(STAND_IN_PACKAGES))


def pytest_ignore_collect(collection_path, config):
    """pytest imports a file to find its marks, and most files import packages that such a machine lacks."""
    if only_gpu_tests(config) and collection_path.match("test_*.py"):
        return "pytest.mark.gpu" not in collection_path.read_text("utf-8") or None
    return None
