"""The semantic codecs. Version 2 uses its codec's encoder, and 2.5 its decoder.

Where a `length` is given, the frames past it are padding, and do not reach the others.
"""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.kernels.reference.padding import zero_past
from ttsaccel.models.indextts.nets.layers import Conv, MixedLinear, Table, parameter

NAMES = [
    (r"^(in_project|out_project|codebook)\.", r"quantizer.quantizers.0.\1."),
    (r"^(en|de)coder\.(?!out\.)", r"\1coder.0."),
    (r"^(en|de)coder\.out\.", r"\1coder.1."),
]


@dataclass(frozen=True, kw_only=True)
class CodecSizes:
    features: int
    codes: int
    code_width: int
    vocos_width: int
    vocos_inner: int
    vocos_depth: int


class ConvNext(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.dwconv = Conv(width, width, 7, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.pwconv1 = MixedLinear(width, inner)
        self.pwconv2 = MixedLinear(inner, width)
        self.gamma = parameter(width)

    def forward(self, x: Tensor, length: Tensor | None) -> Tensor:
        hidden = self.norm(self.dwconv(zero_past(x, length).mT).mT)
        hidden = self.pwconv2(F.gelu(self.pwconv1(hidden)))
        return x + self.gamma * hidden


class Vocos(nn.Module):
    """[1, frames, features] to the same."""

    def __init__(self, sizes: CodecSizes) -> None:
        super().__init__()
        width = sizes.vocos_width
        self.embed = Conv(sizes.features, width, 7)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.convnext = nn.ModuleList(ConvNext(width, sizes.vocos_inner) for _ in range(sizes.vocos_depth))
        self.final_layer_norm = nn.LayerNorm(width, eps=1e-6)
        self.out = MixedLinear(width, sizes.features)

    def forward(self, x: Tensor, length: Tensor | None = None) -> Tensor:
        hidden = self.norm(self.embed(zero_past(x, length).mT).mT)
        for block in self.convnext:
            hidden = block(hidden, length)
        return self.out(self.final_layer_norm(hidden))


class Codebook(nn.Module):
    def __init__(self, sizes: CodecSizes) -> None:
        super().__init__()
        self.codebook = Table(sizes.codes, sizes.code_width)
        self.out_project = nn.Linear(sizes.code_width, sizes.features)

    def embed(self, codes: Tensor) -> Tensor:
        return self.out_project(self.codebook.weight[codes])


class Quantiser(Codebook):
    """Features to their nearest codes, by cosine similarity."""

    def __init__(self, sizes: CodecSizes) -> None:
        super().__init__(sizes)
        self.encoder = Vocos(sizes)
        self.in_project = nn.Linear(sizes.features, sizes.code_width)

    def forward(self, x: Tensor) -> Tensor:
        latents = self.in_project(self.encoder(x))
        similarity = latents @ F.normalize(self.codebook.weight).T
        return similarity.argmax(2)


class Dequantiser(Codebook):
    """Codes to twice as many frames of features."""

    def __init__(self, sizes: CodecSizes) -> None:
        super().__init__(sizes)
        self.decoder = Vocos(sizes)
        self.up = Conv(sizes.features, sizes.features, 3)

    def forward(self, codes: Tensor, length: Tensor | None = None) -> Tensor:
        features = self.decoder(self.embed(codes), length)
        doubled = zero_past(features, length).mT.repeat_interleave(2, dim=2)
        return self.up(doubled).mT
