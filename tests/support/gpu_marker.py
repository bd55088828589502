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
    """pytest imports a file, and its folder's conftest.py, to find its marks. Most need what such a machine lacks."""
    if not only_gpu_tests(config):
        return None
    files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
    is_marked = any(file.suffix == ".py" and "pytest.mark.gpu" in file.read_text("utf-8") for file in files)
    return None if is_marked else True
