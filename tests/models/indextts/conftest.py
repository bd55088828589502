import functools
import shutil

import pytest
import torch

from tests.models.indextts import folders
from tests.support import GPU
from ttsaccel import IndexTTS


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """small(version, whole=False) is a checkpoint folder.

    Its path has a space and Chinese in it.
    """
    root = tmp_path_factory.mktemp("checkpoints") / "模型 files"

    @functools.cache
    def build(version, whole):
        folder = root / f"{version}-{whole}"
        if whole:
            folders.generator(folders.whole_kit()).make_checkpoint(f"{version}-small", folder)
        else:
            folders.write_trimmed(version, folder)
        return folder

    yield lambda version, whole=False: build(version, whole)
    shutil.rmtree(root, ignore_errors=True)


@pytest.fixture(scope="session")
def load(small):
    """Loaded once, in float32."""

    @functools.cache
    def cached(version, whole, accel):
        return IndexTTS(
            small(version, whole), device=GPU, precision="float32", accel=accel, cache_bytes=2**28 if accel else None
        )

    return lambda version, whole=False, accel=True: cached(version, whole, accel)


@pytest.fixture(autouse=True)
def exact_convolutions(monkeypatch):
    monkeypatch.setattr("torch.backends.cudnn.allow_tf32", False)


@pytest.fixture
def quick_halves(monkeypatch):
    """Most CPUs are very slow in float16. These round as it does: halves in, sums in float32, halves out."""

    def widened(original, *args, **kwargs):
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        if not all(tensor.is_cpu and tensor.dtype == torch.float16 for tensor in tensors):
            return original(*args, **kwargs)
        return original(*(arg.float() if isinstance(arg, torch.Tensor) else arg for arg in args), **kwargs).half()

    for name in ("conv1d", "linear"):
        monkeypatch.setattr(torch.nn.functional, name, functools.partial(widened, getattr(torch.nn.functional, name)))


@pytest.fixture
def no_mmap(monkeypatch):
    """A file system that refuses mmap, with each library's own error. Returns the files that were refused."""
    refused = []

    def by_torch(path, *args, **kwargs):
        refused.append(path)
        raise RuntimeError(f"unable to mmap 1 bytes from file <{path}>: No such device (19)")

    def by_safetensors(path, *args, **kwargs):
        refused.append(path)
        raise OSError("No such device (os error 19)")

    monkeypatch.setattr(torch.UntypedStorage, "from_file", by_torch)
    monkeypatch.setattr("safetensors.safe_open", by_safetensors)
    monkeypatch.setattr("safetensors.torch.safe_open", by_safetensors)
    return refused
