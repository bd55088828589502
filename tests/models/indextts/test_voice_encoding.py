"""What a new clip costs, and the encoders' own w2v-BERT and int16 layers."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tests.support import CPU, error, pretrained
from ttsaccel.audio import reader
from ttsaccel.errors import FallbackWarning
from ttsaccel.kernels.numba_ops import jit
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import cpu_voice, semantic
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.nets import int16_linear, w2v_bert
from ttsaccel.tts.voice_cache import BUILT_IN


@pytest.fixture
def a_processor_that_gains(monkeypatch):
    monkeypatch.setattr(jit, "FEATURES", jit.FEATURES | {"+avx512vnni"})


def new_clip(seed):
    return np.random.default_rng(seed).normal(0, 0.1, 6000), 16000


def test_a_clip_is_encoded_only_for_the_roles_that_a_call_gives_it(load, monkeypatch, tmp_path):
    tts = load("2.5")
    passes = []
    hook = tts.family.semantic.model.register_forward_hook(lambda *_: passes.append(1))

    def passes_for(voice, **options):
        passes.clear()
        utterance = tts.utterance("Hi.", voice, options)
        return len(passes), utterance.conditioning

    speaker = new_clip(101)
    emotion = new_clip(102)
    with hook:
        count, conditioning = passes_for(speaker, emo_audio_prompt=emotion, emo_alpha=0.5)
        assert count == 2
        assert passes_for(speaker, emo_audio_prompt=new_clip(103))[0] == 1
        assert passes_for(speaker)[0] == 1  # its own emotion, which was not needed before
        saved_speaker = tts.voice(speaker).save(tmp_path / "speaker.voice")
        saved_emotion = tts.voice(emotion).save(tmp_path / "emotion.voice")
        count, from_saved = passes_for(saved_speaker, emo_audio_prompt=saved_emotion, emo_alpha=0.5)
        assert count == 0
        assert torch.equal(from_saved, conditioning)
        assert passes_for(saved_emotion)[0] == 0  # a saved voice is whole


@torch.inference_mode()
@pytest.mark.parametrize(("inputs", "outputs"), [(1024, 520), (2 * int16_linear.DEEPEST + 48, 64)])
def test_layers_are_packed_when_they_first_run(a_processor_that_gains, inputs, outputs):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(inputs, outputs), nn.Linear(outputs, 8)).requires_grad_(False)
    x = torch.randn(1, 230, inputs)
    expected = network(x)
    cpu_voice.pack_on_first_use(network, Runtime(CPU, "int8"))
    assert type(network[0]) is nn.Linear
    assert error(network(x), expected) < 1e-3
    assert [type(layer) for layer in network] == [int16_linear.Int16Linear, nn.Linear]


@torch.inference_mode()
def test_a_wrong_kernel_leaves_the_layers_in_float32(a_processor_that_gains, monkeypatch):
    network = nn.Sequential(nn.Linear(1024, 512)).requires_grad_(False)
    x = torch.randn(1, 5, 1024)
    expected = network(x)
    pack = int16_linear.pack
    monkeypatch.setattr(int16_linear, "pack", lambda weight, bias: pack(1.05 * weight, bias))
    cpu_voice.pack_on_first_use(network, Runtime(CPU, "int8"))
    with pytest.warns(FallbackWarning, match="voice encoders"):
        assert torch.equal(network(x), expected)


@pytest.mark.slow
@torch.inference_mode()
def test_the_trained_w2v_bert_matches_transformers_and_stays_within_half_a_percent_in_int16():
    from huggingface_hub import snapshot_download
    from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertModel

    files = ["*config.json", "model.safetensors"]
    folder = Path(pretrained(lambda name: snapshot_download(name, allow_patterns=files), "facebook/w2v-bert-2.0"))
    samples = reader.resample(reader.read(BUILT_IN["baritone"], 15), 16000)[:48200]
    inputs = SeamlessM4TFeatureExtractor.from_pretrained(folder)(samples, sampling_rate=16000, return_tensors="pt")
    mask = inputs["attention_mask"].bool()
    assert not mask[0, -1]
    expected = Wav2Vec2BertModel.from_pretrained(folder, num_hidden_layers=semantic.LAYERS)(**inputs)[0]

    sizes = semantic.w2v_sizes(Config(folder / "config.json"))
    model = Checkpoint(folder / "model.safetensors").build(lambda: w2v_bert.W2vBert(sizes), rename=w2v_bert.NAMES)
    assert error(model(inputs["input_features"], mask), expected) < 2e-5
    cpu_voice.pack_layers(model)
    # IndexTTS standardises each channel, which gives the quiet ones more weight.
    mean = expected.mean(1)
    deviation = expected.std(1)
    in_int16 = model(inputs["input_features"], mask)
    assert error((in_int16 - mean) / deviation, (expected - mean) / deviation) < 0.005
