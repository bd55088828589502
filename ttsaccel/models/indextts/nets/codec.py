"""The semantic codecs. Version 2 uses its codec's encoder, and 2.5 its decoder."""

from torch import Tensor, nn
from torch.nn import functional as F

from ttsaccel.models.indextts.nets.layers import Conv, MixedLinear, Table, parameter

NAMES = [
    (r"^(in_project|out_project|codebook)\.", r"quantizer.quantizers.0.\1."),
    (r"^(en|de)coder\.(?!out\.)", r"\1coder.0."),
    (r"^(en|de)coder\.out\.", r"\1coder.1."),
]


class ConvNext(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.dwconv, self.norm = Conv(width, width, 7, groups=width), nn.LayerNorm(width, 1e-6)
        self.pwconv1, self.pwconv2 = MixedLinear(width, inner), MixedLinear(inner, width)
        self.gamma = parameter(width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.gamma * self.pwconv2(F.gelu(self.pwconv1(self.norm(self.dwconv(x.mT).mT))))


class Vocos(nn.Module):
    """[1, frames, features] to the same."""

    def __init__(self, features: int, width: int, inner: int, depth: int) -> None:
        super().__init__()
        self.embed, self.out = Conv(features, width, 7), MixedLinear(width, features)
        self.norm, self.final_layer_norm = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.convnext = nn.Sequential(*(ConvNext(width, inner) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.final_layer_norm(self.convnext(self.norm(self.embed(x.mT).mT))))


class Codebook(nn.Module):
    def __init__(self, features: int, codes: int, size: int) -> None:
        super().__init__()
        self.codebook, self.out_project = Table(codes, size), nn.Linear(size, features)

    def embed(self, codes: Tensor) -> Tensor:
        return self.out_project(self.codebook.weight[codes])


class Quantiser(Codebook):
    """Features to their codes, by cosine."""

    def __init__(self, features: int, codes: int, size: int, *vocos: int) -> None:
        super().__init__(features, codes, size)
        self.encoder, self.in_project = Vocos(features, *vocos), nn.Linear(features, size)

    def forward(self, x: Tensor) -> Tensor:
        return (self.in_project(self.encoder(x)) @ F.normalize(self.codebook.weight).T).argmax(2)


class Dequantiser(Codebook):
    """Codes to twice as many frames of features."""

    def __init__(self, features: int, codes: int, size: int, *vocos: int) -> None:
        super().__init__(features, codes, size)
        self.decoder, self.up = Vocos(features, *vocos), Conv(features, features, 3)

    def forward(self, codes: Tensor) -> Tensor:
        return self.up(self.decoder(self.embed(codes)).mT.repeat_interleave(2, 2)).mT
