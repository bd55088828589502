"""Weights files as trainers save them, on file systems as users have them."""

import errno
import hashlib
import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch

from ttsaccel import MissingError, UnavailableError
from ttsaccel.models.checkpoint import Checkpoint, read

WEIGHT = torch.arange(6.0).view(2, 3)
NAME = "gpt.h.0.attn.c_attn"
WEIGHTS = {f"{NAME}.weight": WEIGHT}
FINGERPRINT = hashlib.sha256(WEIGHT.numpy().tobytes()).hexdigest()[:16]


@pytest.fixture
def save(tmp_path):
    def write(content, **options):
        torch.save(content, tmp_path / "gpt.pth", **options)
        return tmp_path / "gpt.pth"

    return write


def torch_loads_safely(path):
    """torch 2.16 has no safe way to load its old format."""
    try:
        torch.load(path, weights_only=True)
    except pickle.UnpicklingError:
        return False
    return True


@pytest.mark.parametrize(
    "content",
    [
        WEIGHTS,
        {f"{NAME}.weight": WEIGHT.clone().requires_grad_()},
        {f"{NAME}.weight": torch.nn.Parameter(WEIGHT)},
        {"model_state_dict": WEIGHTS, "optimizer_state_dict": {"state": {0: {"step": torch.ones(1)}}}},
        {"model": WEIGHTS, "lora_config": {"r": 16}},
        {"model": WEIGHTS, "speaker_conditions": {"ann": np.ones((1, 32, 4), np.float32)}},
        {"model": WEIGHTS, "loss": np.float64(0.5), "steps": np.arange(3), "mask": np.ones(2, bool)},
    ],
    ids=["plain", "requires-grad", "parameter", "resume", "merged", "arrays", "scalars"],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_the_same_weights_have_the_same_fingerprint(save, content, zipped):
    if not torch_loads_safely(save(WEIGHTS, _use_new_zipfile_serialization=zipped)):
        assert not zipped
        with pytest.raises(MissingError, match=r"format from before 1\.6.*save it again"):
            Checkpoint(save(content, _use_new_zipfile_serialization=False))
        return
    file = Checkpoint(save(content, _use_new_zipfile_serialization=zipped))
    assert file.fingerprint("") == FINGERPRINT
    assert not file.get(f"{NAME}.weight", 2, 3).requires_grad


@pytest.mark.parametrize("package", [b"numpy.core", b"numpy._core"])
def test_arrays_load_whichever_numpy_saved_them(save, tmp_path, package):
    renamed = tmp_path / "renamed.pth"
    with zipfile.ZipFile(save({"array": np.arange(3.0)})) as source, zipfile.ZipFile(renamed, "w") as target:
        for name in source.namelist():
            data = source.read(name).replace(b"numpy._core", b"numpy.core")
            target.writestr(name, data.replace(b"numpy.core", package))
    assert read(renamed)["array"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("array", [np.array([{}], object), np.zeros(1, [("field", object)])])
def test_arrays_of_objects_are_refused(save, array):
    with pytest.raises(MissingError, match="unsafe"):
        read(save({"array": array}))


def test_loading_leaves_the_allowed_types_as_they_were(save):
    path = save({"arrays": [np.ones(2) for _ in range(200)]})
    with torch.serialization.safe_globals([np.ndarray]):  # the caller's own
        before = set(torch.serialization.get_safe_globals())
        with ThreadPoolExecutor(4) as pool:
            assert all(len(content["arrays"]) == 200 for content in pool.map(read, [path] * 8))
        assert set(torch.serialization.get_safe_globals()) == before


@pytest.mark.parametrize(
    "content",
    [
        {"model_state_dict": {f"{NAME}.base_layer.weight": WEIGHT, f"{NAME}.lora_A.default.weight": WEIGHT}},
        {f"base_model.model.{NAME}.lora_A.weight": WEIGHT},
        {"model": WEIGHTS | {f"{NAME}.lora_A": WEIGHT}},
        {"model": WEIGHTS, "adapter": {f"{NAME}.lora_A": WEIGHT}},
    ],
    ids=["resume", "adapter", "among-weights", "beside-weights"],
)
def test_an_unmerged_lora_is_refused(save, content):
    with pytest.raises(MissingError, match=r"unmerged LoRA.*Merge the adapter") as caught:
        Checkpoint(save(content))
    assert "download" not in str(caught.value)


@pytest.mark.parametrize("name", ["gpt.pth", "model.safetensors"])
def test_a_file_system_that_refuses_mmap(tmp_path, no_mmap, name):
    path = tmp_path / name
    write = torch.save if name == "gpt.pth" else safetensors.torch.save_file
    write(WEIGHTS, path)
    assert Checkpoint(path).fingerprint("") == FINGERPRINT
    assert no_mmap, "no mapping was tried"
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(MissingError, match="truncated or damaged"):
        Checkpoint(path)


def test_safetensors_under_another_suffix(tmp_path):
    safetensors.torch.save_file(WEIGHTS, tmp_path / "gpt.pth")
    assert Checkpoint(tmp_path / "gpt.pth").fingerprint("") == FINGERPRINT


@pytest.mark.parametrize(
    ("failure", "kind", "cause"),
    [
        (MemoryError(), UnavailableError, "not enough memory"),
        (RuntimeError("DefaultCPUAllocator: can't allocate memory"), UnavailableError, "not enough memory"),
        (OSError(errno.EIO, "Input/output error"), MissingError, "cannot be read .Input/output error"),
    ],
)
def test_a_sound_file_is_not_blamed_for_the_machine(save, monkeypatch, failure, kind, cause):
    def fail(*args, **kwargs):
        raise failure

    monkeypatch.setattr(torch, "load", fail)
    with pytest.raises(kind, match=cause):
        read(save(WEIGHTS))


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_a_newer_pickle_protocol_is_named(save):
    with pytest.raises(MissingError, match="pickle protocol"):
        read(save(WEIGHTS, pickle_protocol=4))
