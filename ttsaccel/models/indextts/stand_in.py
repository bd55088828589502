"""A full-size model with random weights, made in memory, for measuring without a download."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.gpt import Sizes
from ttsaccel.models.indextts.config import Config
from ttsaccel.models.indextts.folder import BIGVGAN_CONFIG, MULTILINGUAL_TEXT_TOKENS, W2V_CONFIG, Auxiliary, ModelFiles
from ttsaccel.text.frontend import Frontend


def encoder(inner: int, heads: int, depth: int) -> dict[str, int]:
    return dict(output_size=512, linear_units=inner, attention_heads=heads, num_blocks=depth, perceiver_mult=2)


def vocoder(rates: list[int], **rest: Any) -> dict[str, Any]:
    blocks = dict(resblock_kernel_sizes=[3, 7, 11], resblock_dilation_sizes=[[1, 3, 5]] * 3)
    return dict(
        upsample_rates=rates, upsample_kernel_sizes=[8, 8, 4, 4, 4, 4], upsample_initial_channel=1536, **blocks, **rest
    )


def settings(version: str) -> dict[str, Any]:
    """The sizes of the official models."""
    gpt = dict(
        layers=24,
        model_dim=1280,
        heads=20,
        number_mel_codes=8194,
        max_text_tokens=600,
        max_mel_tokens=800 if version == "1.5" else 1815,
        number_text_tokens=MULTILINGUAL_TEXT_TOKENS if version == "2.5" else 12000,
        condition_module=encoder(2048, 8, 6),
        emo_condition_module=encoder(1024, 4, 4),
    )
    return {
        "gpt": gpt,
        "bigvgan": vocoder([4, 4, 4, 4, 2, 2], speaker_embedding_dim=512),
        "semantic_codec": dict(
            hidden_size=1024,
            codebook_size=8192,
            codebook_dim=8,
            vocos_dim=384,
            vocos_intermediate_dim=2048,
            vocos_num_layers=12,
        ),
        "s2mel": {
            "style_encoder": {"dim": 192},
            "length_regulator": {"sampling_ratios": [1] * 4},
            "DiT": dict(hidden_dim=512, num_heads=8, depth=13, content_dim=512),
            "wavenet": dict(num_layers=8, kernel_size=5),
        },
        "emo_num": [3, 17, 2, 8, 4, 5, 10, 24],
    }


class RandomWeights(Checkpoint):
    """Has every tensor that it is asked for. Its GPT never stops."""

    def __init__(self) -> None:
        self.path = Path("random weights")
        self.tensors = {}
        self.noise = torch.randn(1_000_003, generator=torch.Generator().manual_seed(0))

    def get(self, name: str, *shape: int) -> Tensor:
        if name == "mel_head.bias":  # the start and stop tokens are never drawn
            return torch.cat([torch.zeros(shape[0] - 2), torch.full((2,), -1e4)])
        if name.endswith("filter"):
            return torch.full(shape, 1 / 12)
        if len(shape) == 1:
            is_scale = name.endswith(("weight", "var", "gamma"))
            return torch.full(shape, 1.0 if is_scale else 0.0)
        size = math.prod(shape)
        fan_in = size / shape[0]
        scaled = self.noise[:size] * 0.5 / math.sqrt(fan_in)
        copies = math.ceil(size / len(scaled))
        return scaled.repeat(copies)[:size].view(shape)

    def again(self) -> Checkpoint:
        return self


class Letters(Frontend):
    """About as many tokens as the real tokenizers make."""

    languages = ("en",)
    longest = 600

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        return text

    def encode(self, text: str, lang: str) -> list[int]:
        return [2 + byte for byte in text.encode()[::3]]


class RandomModelFiles(ModelFiles):
    """Stands in for the files of version "1.5", "2" or "2.5". Give it to `loader.build`."""

    def __init__(self, version: str) -> None:
        self.version = version
        self.config = Config(Path("stand-in"), settings(version))

    def weights(self, file: str | Auxiliary) -> Checkpoint:
        return RandomWeights()

    def settings(self, file: Auxiliary) -> Config:
        known = {
            BIGVGAN_CONFIG: vocoder([4, 4, 2, 2, 2, 2], use_tanh_at_final=False, use_bias_at_final=False),
            W2V_CONFIG: dict(hidden_size=1024, intermediate_size=4096),
        }
        return Config(Path(file.name), known.get(file, {"padding_value": 1}))

    def frontend(self, sizes: Sizes) -> Frontend:
        return Letters()
