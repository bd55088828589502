"""Folders as users really have them, whole and broken."""

import datetime
import os
import shutil
from collections import OrderedDict
from pathlib import PurePosixPath

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml

from tests.models.indextts import folders
from ttsaccel import IndexTTS, MissingError
from ttsaccel.models import checkpoint, loader
from ttsaccel.models.indextts import hub
from ttsaccel.models.indextts.folder import ModelFiles

LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def copy(small, tmp_path, monkeypatch):
    def refuse(repo, name, *args, **kwargs):
        raise hub.DownloadError(f"Could not download {name} from {repo}.")

    monkeypatch.setattr(hub, "fetch", refuse)
    return lambda version: folders.linked_copy(small(version), tmp_path / version)


def rewrite(path, change):
    content = change(
        yaml.safe_load(path.read_bytes()) if path.suffix == ".yaml" else torch.load(path, weights_only=True)
    )
    path.unlink()  # it is a link
    path.write_text(yaml.safe_dump(content)) if path.suffix == ".yaml" else torch.save(content, path)


def overwrite(path, data):
    path.unlink()
    path.write_bytes(data)


def quick(folder):
    return IndexTTS(folder, device="cpu", precision="float32", cache_bytes=2**26)


def codes(tts):
    return (
        tts.infer("Hi.", folders.TRIMMED / "clips" / "excited_24k.wav", do_sample=False, num_beams=1, max_mel_tokens=3)
        .segments[0]
        .codes
    )


@pytest.mark.filterwarnings("ignore:.*was cut off")
@pytest.mark.parametrize(
    "change",
    [
        lambda content: content["model"],
        lambda content: {"model": {name: t.half() for name, t in content["model"].items()}},
        lambda content: {"model": OrderedDict((f"module.{name}", t.float()) for name, t in content["model"].items())},
        lambda content: content | {"when": datetime.datetime(2025, 1, 1), "optimizer": {"state": {}}, "epoch": 1},
        lambda content: {name: t for name, t in content["model"].items() if "text_head" not in name},
    ],
    ids=["flat", "float16", "prefixed", "leftovers", "without-unused"],
)
def test_every_nesting_and_dtype(copy, load, change):
    folder = copy("1.5")
    rewrite(folder / "gpt.pth", change)
    assert codes(quick(folder)) == codes(load("1.5"))


def test_2_5_as_first_uploaded_with_auxiliary_models_in_old_snapshots(copy, load):
    folder = copy("2.5")
    paths = {"version": 2.0, "gpt_checkpoint": "/cubefs/run/latest.pth", "s2mel_checkpoint": "C:\\run\\s2mel.pth"}
    rewrite(folder / "config.yaml", lambda config: config | paths)
    rewrite(
        folder / "s2mel.pth",
        lambda content: {
            "net": {part: {f"module.{k}": t for k, t in state.items()} for part, state in content["net"].items()}
        },
    )
    snapshots = folder / "hf_cache" / "models--facebook--w2v-bert-2.0" / "snapshots"
    snapshots.mkdir(parents=True)
    (folder / "hf_cache" / "w2v-bert-2.0").rename(snapshots / "0123abc")
    tts = quick(folder)
    assert tts.model == "2.5"
    assert torch.equal(tts.family.flow.model.conv2.weight, load("2.5").family.flow.model.conv2.weight.cpu())


@pytest.mark.filterwarnings("ignore:.*was cut off")
def test_a_fine_tuned_gpt_is_used_and_never_replaced_by_the_base(copy, load):
    folder = copy("1.5")
    rewrite(folder / "config.yaml", lambda config: config | {"gpt_checkpoint": "tuned.pth"})
    with pytest.raises(MissingError, match=r"tuned\.pth is missing"):
        quick(folder)
    content = torch.load(folder / "gpt.pth", weights_only=True)
    content["model"]["mel_head.bias"][77] = 1e4
    content["model"]["perceiver_encoder.latents"] += 1
    torch.save(content, folder / "tuned.pth")
    tuned = quick(folder)
    base_voice = load("1.5").voice(folders.TRIMMED / "clips" / "excited_24k.wav")
    assert codes(tuned)[0] == 77
    assert not torch.allclose(
        tuned.voice(base_voice).features["conditioning"], base_voice.features["conditioning"], atol=1e-3
    )


@pytest.mark.filterwarnings("ignore:.*was cut off")
def test_a_merged_lora_speaks_and_its_stored_speakers_are_named_once(copy, load):
    def as_trained(content):
        speaker = torch.nn.Parameter(torch.ones(1, 32, 8))
        return {"model": content["model"] | {"mean_condition_ann": speaker}, "speaker_conditions": {"ann": np.ones(8)}}

    folder = copy("1.5")
    rewrite(folder / "gpt.pth", as_trained)
    with pytest.warns(UserWarning) as caught:
        tuned_codes = codes(quick(folder))
    assert sum("mean_condition_* (ann) go unused" in str(warning.message) for warning in caught) == 1
    assert tuned_codes == codes(load("1.5"))


def write_adapter(folder):
    folder.mkdir(exist_ok=True)
    (folder / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    tensors = {"base_model.model.gpt.h.0.attn.c_attn.lora_A.weight": torch.ones(2, 2)}
    safetensors.torch.save_file(tensors, folder / "adapter_model.safetensors")


@pytest.mark.parametrize("place", [".", "my-lora"])
def test_an_adapter_beside_the_gpt_is_not_silently_ignored(copy, place):
    folder = copy("1.5")
    write_adapter(folder / place)
    with pytest.warns(UserWarning, match=r"LoRA adapter in .* is not applied: only .*gpt\.pth"):
        ModelFiles(folder).weights("gpt.pth")


@pytest.mark.parametrize("name", ["my-lora", "my-lora/adapter_model.safetensors", "my-lora/gpt.pth"])
def test_an_adapter_in_place_of_the_gpt_is_refused(copy, name):
    folder = copy("1.5")
    write_adapter(folder / "my-lora")
    rewrite(folder / "config.yaml", lambda config: config | {"gpt_checkpoint": name})
    with pytest.raises(MissingError, match=r"unmerged LoRA.*Merge"):
        quick(folder)


def test_an_adapter_in_place_of_the_model_is_refused(tmp_path):
    write_adapter(tmp_path)
    with pytest.raises(MissingError, match=r"unmerged LoRA.*Merge"):
        IndexTTS(tmp_path)


def test_nano_and_a_saved_voice_load_without_mmap(no_mmap, tmp_path):
    tts = IndexTTS("nano", device="cpu", accel=False)
    voice = tts.voice("alto")
    loaded = tts.voice(voice.save(tmp_path / "me.voice"))
    assert torch.equal(loaded.features["timbre"], voice.features["timbre"])
    assert no_mmap, "no mapping was tried"


@pytest.mark.parametrize("version", folders.VERSIONS)
@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "lfs"])
def test_each_broken_file_is_named_with_a_remedy(small, copy, version, damage):
    folder = copy(version)
    files = [path for path in folder.rglob("*") if path.is_file()]
    # The versions share their loaders, so 2 needs only the file that 2.5 lacks.
    for path in (p for p in files if version != "2" or "semantic_codec" in p.name):
        with path.open("rb") as file:
            start = file.read(min(path.stat().st_size // 2, 100_000))
        path.unlink()
        if damage != "missing":
            path.write_bytes({"empty": b"", "truncated": start, "lfs": LFS}[damage])
        with pytest.raises(MissingError) as caught:
            quick(folder)
        assert path.name in str(caught.value)
        assert any(remedy in str(caught.value) for remedy in ("ttsaccel download", "be put at")), caught.value
        assert damage != "lfs" or "git lfs pull" in str(caught.value)
        path.unlink(missing_ok=True)
        os.link(small(version) / path.relative_to(folder), path)


def test_an_empty_folder(tmp_path):
    with pytest.raises(MissingError, match=r"config\.yaml is missing.*ttsaccel download"):
        IndexTTS(tmp_path)


@pytest.mark.parametrize(
    ("version", "other", "name"),
    [("2.5", "2", "gpt.pth"), ("1.5", "2.5", "gpt.pth"), ("2", "2.5", "feat2.pt"), ("2", "2.5", "config.yaml")],
)
def test_mixed_versions(small, copy, version, other, name):
    path = copy(version) / name
    path.unlink()
    os.link(small(other) / name, path)
    with pytest.raises(MissingError, match=f"(?s){name}.*ttsaccel download"):
        quick(path.parent)


@pytest.mark.parametrize("name", ["gpt.h.2.mlp.c_fc.bias", "perceiver_encoder.norm.gamma"])
def test_a_missing_or_misshapen_tensor_is_named(copy, name):
    path = copy("1.5") / "gpt.pth"
    rewrite(path, lambda content: content["model"] | {name: torch.zeros(3)})
    with pytest.raises(MissingError, match=rf"{name} in .*gpt\.pth has shape \[3\]"):
        quick(path.parent)
    rewrite(path, lambda state: {key: t for key, t in state.items() if key != name})
    with pytest.raises(MissingError, match=f"has no tensor {name}"):
        quick(path.parent)


@pytest.mark.parametrize(
    ("section", "key", "value"), [("gpt", "layers", 2), ("gpt", "heads", "four"), ("bigvgan", "snake_logscale", False)]
)
def test_a_config_that_disagrees_is_refused(copy, section, key, value):
    folder = copy("1.5")
    rewrite(folder / "config.yaml", lambda config: config | {section: config[section] | {key: value}})
    with pytest.raises(MissingError, match=key):
        quick(folder)


def test_pickled_objects_are_refused(copy):
    folder = copy("1.5")
    rewrite(folder / "gpt.pth", lambda content: content | {"where": PurePosixPath("a")})
    with pytest.raises(MissingError, match="unsafe"):
        quick(folder)


def test_weights_are_mapped_and_each_is_read_once(small, monkeypatch):
    reads = []
    get = checkpoint.Checkpoint.get
    monkeypatch.setattr(
        checkpoint.Checkpoint,
        "get",
        lambda self, name, *shape: reads.append((self.path.name, name)) or get(self, name, *shape),
    )
    real_load = torch.load
    options = []
    monkeypatch.setattr(torch, "load", lambda *args, **kwargs: options.append(kwargs) or real_load(*args, **kwargs))
    tts = quick(small("2.5"))
    assert all(option["mmap"] and option["weights_only"] for option in options)
    assert {name for _, name in reads if reads.count((_, name)) > 1} == {
        "mel_embedding.weight",
        "mel_pos_embedding.emb.weight",
    }  # prompts take rows of these
    unused = ("text_head", "gpt_layer", "encoder.layers.17.", "encoder.0.", "x_embedder", "layers.0.skip_in")
    assert not [name for _, name in reads if any(part in name for part in unused)]
    assert tts.family.emotion.reader.model is None


def test_the_default_model(copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TTSACCEL_MODEL", raising=False)
    with pytest.warns(UserWarning, match="nano, which does not clone voices.*IndexTTS-2.5") as caught:
        assert IndexTTS().model == "nano"
    assert len(caught) == 1
    with pytest.raises(MissingError, match=r"IndexTTS-2\.5"):
        IndexTTS("2.5")
    shutil.move(copy("1.5"), "checkpoints")
    assert IndexTTS().model == "1.5"
    overwrite(tmp_path / "checkpoints" / "gpt.pth", LFS)
    with pytest.raises(MissingError, match="LFS"):  # a broken folder is not passed over
        IndexTTS()
    monkeypatch.setenv("TTSACCEL_MODEL", "nano")
    assert IndexTTS().model == "nano"
    monkeypatch.setenv("TTSACCEL_MODEL", "1.5")
    with pytest.raises(MissingError, match=r"IndexTTS-1\.5"):
        IndexTTS()


def test_a_cpu_hears_once_that_1_5_is_faster(small):
    loader.mention_speed.cache_clear()
    with pytest.warns(UserWarning, match="'1.5' is much faster") as caught:
        quick(small("2.5"))
        quick(small("2.5"))
    assert len(caught) == 1
