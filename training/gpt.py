"""nano's GPT as it is trained: with factorised embeddings, and attention logits for the guided attention loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.fit import Factorised
from training.units import Units
from ttsaccel.models.nano.timbre import BANDS
from ttsaccel.models.nano.vocoder import UNITS

LAYERS = 6
WIDTH = 192
HEADS = 3
TEXT_POSITIONS = 256
SPEECH_POSITIONS = 512
VOICE_VECTORS = 2
START = UNITS
STOP = UNITS + 1


def sinusoids(count: int, channel: int) -> nn.Parameter:
    """Return initial position embeddings, [count, WIDTH]: 64 sinusoids from `channel` on, and zeros elsewhere."""
    frequencies = torch.logspace(math.log10(1.6), math.log10(0.008), 32)
    angles = torch.arange(count)[:, None] * frequencies
    waves = torch.cat([angles.sin(), angles.cos()], dim=1)
    return nn.Parameter(F.pad(waves, (channel, WIDTH - 64 - channel)))


def split_heads(x: Tensor) -> Tensor:
    """[batch, length, WIDTH] to [batch, heads, length, head size]."""
    return x.unflatten(2, (HEADS, -1)).transpose(1, 2)


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(WIDTH)
        self.ln_2 = nn.LayerNorm(WIDTH)
        self.q = nn.Linear(WIDTH, WIDTH)
        self.k = nn.Linear(WIDTH, WIDTH)
        self.v = nn.Linear(WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.down.weight)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the block's output, and its attention logits, [batch, heads, length, length]."""
        normed = self.ln_1(x)
        q = split_heads(self.q(normed))
        k = split_heads(self.k(normed))
        v = split_heads(self.v(normed))
        logits = (q / math.sqrt(WIDTH // HEADS)) @ k.mT + mask
        attended = logits.softmax(-1) @ v
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        hidden = F.gelu(self.up(self.ln_2(x)), approximate="tanh")
        return x + self.down(hidden), logits

    def as_gpt2(self) -> dict[str, Tensor]:
        """Return the weights under GPT-2's names, with matrices input-first."""
        qkv = (self.q, self.k, self.v)
        state = {
            "attn.c_attn.weight": torch.cat([f.weight for f in qkv]).T,
            "attn.c_attn.bias": torch.cat([f.bias for f in qkv]),
        }
        parts: dict[str, nn.Linear | nn.LayerNorm] = {
            "attn.c_proj": self.out,
            "mlp.c_fc": self.up,
            "mlp.c_proj": self.down,
            "ln_1": self.ln_1,
            "ln_2": self.ln_2,
        }
        for name, part in parts.items():
            state[f"{name}.weight"] = part.weight.t()
            state[f"{name}.bias"] = part.bias
        return state


class GPT(nn.Module):
    def __init__(self, units: Units) -> None:
        super().__init__()
        centred = F.pad(units.centroids - units.centroids.mean(0), (0, 0, 0, 2))  # with rows for START and STOP
        # Each phone has two ids: inside a word, and at its end.
        phones = torch.cat([F.pad(units.vectors, (0, 1), value=word_end) for word_end in (0.0, 0.6)])
        self.voice = nn.Linear(1 + BANDS, VOICE_VECTORS * WIDTH)
        self.text = Factorised(phones, WIDTH, free=0.2, shared=0.4)
        self.speech = Factorised(centred, WIDTH, free=0.1, shared=0.45)
        self.text_positions = sinusoids(TEXT_POSITIONS, 0)
        self.speech_positions = sinusoids(SPEECH_POSITIONS, WIDTH - 64)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.ln_f = nn.LayerNorm(WIDTH)
        self.final_norm = nn.LayerNorm(WIDTH)
        self.head = Factorised(centred, WIDTH, free=0.0, shared=0.02)
        self.head_bias = nn.Parameter(torch.full((UNITS + 2,), -5.5))

    def forward(self, voices: Tensor, ids: Tensor, speech: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Predict the next unit.

        Args:
            voices: Each example's voice features.
            ids: The layout that `train_gpt.collate` makes.
            speech: [batch, length] of bool, the positions that have a target.

        Returns:
            The logits at those positions, and each layer's attention logits.
        """
        table = torch.cat([self.voice(voices).view(-1, WIDTH), self.text.table(), self.speech.table()])
        positions = torch.cat([torch.zeros(1, WIDTH), self.text_positions, self.speech_positions])
        x = F.embedding(ids[..., 0], table) + F.embedding(ids[..., 1], positions)
        length = x.shape[1]
        mask = torch.full((length, length), -math.inf, dtype=torch.bfloat16).triu(1)
        attention = []
        for block in self.blocks:
            x, logits = block(x, mask)
            attention.append(logits)
        x = self.final_norm(self.ln_f(x[speech]))
        return F.linear(x, 0.3 * self.head.table()).float() + self.head_bias, attention

    def export(self) -> dict[str, Tensor]:
        """Return the weights under the names that IndexTTS's GPT uses, so that one loader reads both."""
        state = {
            "text_embedding.weight": self.text.table(),
            "mel_embedding.weight": self.speech.table(),
            "text_pos_embedding.emb.weight": self.text_positions,
            "mel_pos_embedding.emb.weight": self.speech_positions,
            "mel_head.weight": 0.3 * self.head.table(),
            "mel_head.bias": self.head_bias,
            **self.voice.state_dict(prefix="voice."),
            **self.ln_f.state_dict(prefix="gpt.ln_f."),
            **self.final_norm.state_dict(prefix="final_norm."),
        }
        for index, block in enumerate(self.blocks):
            assert isinstance(block, Block)
            state |= {f"gpt.h.{index}.{name}": t for name, t in block.as_gpt2().items()}
        return {name: tensor.detach() for name, tensor in state.items()}
