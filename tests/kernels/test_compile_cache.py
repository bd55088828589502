"""Compiled kernels on disk: reused when sound, and compiled again when stale or damaged."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
from numba.core.codegen import JITCodeLibrary

from ttsaccel.kernels.numba_ops import compile_cache
from ttsaccel.kernels.numba_ops.jit import kernel

SOURCE = """
from ttsaccel.kernels.numba_ops.jit import kernel

FACTOR = None  # stands for what a kernel takes from another file


@kernel
def scale(x):
    return FACTOR * x
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """start(factor) loads and calls a kernel as a new process would. Returns its result, and if it was cached."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    path = tmp_path / "example.py"
    path.write_text(SOURCE)

    def run(factor=2):
        compile_cache.announce_compiling.cache_clear()
        spec = importlib.util.spec_from_file_location("example", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "example", module)
        spec.loader.exec_module(module)
        module.FACTOR = factor
        return module.scale(10), bool(module.scale.stats.cache_hits)

    return run


def test_only_a_run_that_compiles_says_so(start, caplog):
    assert start() == (20, False)
    assert [record.levelname for record in caplog.records if "compiling" in record.message] == ["WARNING"]
    caplog.clear()
    assert start() == (20, True)
    assert not caplog.records


def test_a_change_to_any_kernel_file_compiles_again(start, tmp_path, monkeypatch):
    kernels = shutil.copytree(
        Path(compile_cache.__file__).parents[1], tmp_path / "kernels", ignore=lambda *_: ["__pycache__"]
    )
    monkeypatch.setattr(compile_cache, "__file__", str(kernels / "numba_ops" / "compile_cache.py"))
    monkeypatch.setattr(compile_cache, "sources_digest", compile_cache.sources_digest.__wrapped__)
    start()
    for factor, name in enumerate(["numba_ops/intrinsics.py", "state.py"], 3):
        with (kernels / name).open("a") as file:
            file.write("# a later release\n")
        assert start(factor) == (10 * factor, False)


@kernel
def fibonacci(n):
    """Recursive, so that its callers cannot inline it all."""
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_a_kernel_calls_only_its_own_copies_of_other_functions(tmp_path, monkeypatch):
    """A shared symbol would bind to whichever copy was loaded first, and copies can round differently."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @kernel
    def caller(n):
        return fibonacci(n)

    linkages = []
    generate_code = JITCodeLibrary._finalize_specific

    def watched(library):
        if library.name.endswith("caller"):
            copies = [function for function in library.get_defined_functions() if "fibonacci" in function.name]
            linkages.extend(function.linkage.name for function in copies)
        generate_code(library)

    monkeypatch.setattr(JITCodeLibrary, "_finalize_specific", watched)
    assert caller(10) == 55
    assert set(linkages) == {"internal"}


def zero_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[: len(data) // 2], zero_the_middle])
def test_a_damaged_file_is_replaced(start, tmp_path, suffix, damage):
    start()
    [path] = tmp_path.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert start() == (20, False)
    assert start() == (20, True)


def test_a_full_disk_is_no_error(start, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(compile_cache.CheckedFiles, "_open_for_write", refuse)
    assert start() == (20, False)
