"""As much of Whisper as alignment needs: where its decoder looks in the sound, while it is fed a known text.

transformers' own encoder always reads 30 s, which is most of the cost for a short sentence.
"""

import json
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import check_file, read

FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
RATE = 16000
FRAME = 320  # samples in one of the encoder's frames, 20 ms
MOST_FRAMES = 1500
HEAD_WIDTH = 64  # at every size
WINDOW = 400  # samples, of the mel spectrogram


class Whisper:
    """A Whisper model in transformers' layout, in float32 on the CPU.

    Args:
        folder: It holds `FILES`.

    Attributes:
        most_tokens: The length of the longest text that `attention` takes.

    Raises:
        MissingError: A file is absent or damaged, or the model names no alignment heads.
    """

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        from ttsaccel.models.indextts.nets.features import mel_bank  # it imports transformers

        config_file, generation_file, tokenizer_file, weights_file = (check_file(folder / name) for name in FILES)
        config = json.loads(config_file.read_bytes())
        self._heads = json.loads(generation_file.read_bytes()).get("alignment_heads")  # [layer, head] pairs
        if not self._heads:
            raise MissingError(f"{generation_file} names no alignment_heads. Use one of openai's Whisper models.")
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file))
        self._weights = {name.removeprefix("model."): tensor.float() for name, tensor in read(weights_file).items()}
        self._encoder_layers = config["encoder_layers"]
        self._bank = mel_bank(WINDOW // 2 + 1, config["num_mel_bins"], 0, RATE, mel_scale="slaney", norm="slaney")
        self.most_tokens = config["max_target_positions"] - 4

    def tokenize(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def attention(self, samples: np.ndarray, tokens: list[int], lang: str) -> Tensor:
        """Run the model once over a sound and its text.

        Args:
            samples: At `RATE`: a whole number of frames, and at most `MOST_FRAMES`.
            tokens: The text.
            lang: Its language.

        Returns:
            The alignment heads' scores before the softmax, [heads, tokens, frames]. Row n predicts token n, and so
            looks at its sound.
        """
        tags = ["<|startoftranscript|>", f"<|{lang}|>", "<|transcribe|>", "<|notimestamps|>"]
        tag_ids = [self._tokenizer.token_to_id(tag) for tag in tags]
        opening = [tag_id for tag_id in tag_ids if tag_id is not None]  # a model may not know the language
        scores = self._decode(opening + tokens[:-1], self._encode(samples))
        return scores[:, len(opening) - 1 :]

    def _encode(self, samples: np.ndarray) -> Tensor:
        window = torch.hann_window(WINDOW)
        spectrum = torch.stft(torch.tensor(samples), WINDOW, FRAME // 2, window=window, return_complex=True)
        mel = (self._bank @ spectrum[:, :-1].abs().square()).clamp_min(1e-10).log10()
        x = (mel.clamp_min(mel.max() - 8) + 4) / 4  # [mels, 2 * frames]
        for name, stride in (("encoder.conv1", 1), ("encoder.conv2", 2)):
            x = F.gelu(F.conv1d(x, *self._parameters(name), stride=stride, padding=1))
        x = x.T + self._weights["encoder.embed_positions.weight"][: x.shape[1]]  # [frames, width]
        for index in range(self._encoder_layers):
            layer = f"encoder.layers.{index}"
            x = x + self._self_attention(layer, x, causal=False)
            x = x + self._feed_forward(layer, x)
        return self._norm("encoder.layer_norm", x)

    def _decode(self, ids: list[int], sound: Tensor) -> Tensor:
        x = self._weights["decoder.embed_tokens.weight"][ids]
        x = x + self._weights["decoder.embed_positions.weight"][: len(ids)]
        kept = []
        for index in range(max(layer for layer, _ in self._heads) + 1):
            layer = f"decoder.layers.{index}"
            x = x + self._self_attention(layer, x, causal=True)
            normed = self._norm(f"{layer}.encoder_attn_layer_norm", x)
            queries, keys, values = self._project(f"{layer}.encoder_attn", normed, sound)
            scores = queries @ keys.mT / HEAD_WIDTH**0.5
            kept += [scores[head] for head_layer, head in self._heads if head_layer == index]
            x = x + self._merge(f"{layer}.encoder_attn", scores.softmax(-1) @ values)
            x = x + self._feed_forward(layer, x)
        return torch.stack(kept)

    def _self_attention(self, layer: str, x: Tensor, causal: bool) -> Tensor:
        normed = self._norm(f"{layer}.self_attn_layer_norm", x)
        queries, keys, values = self._project(f"{layer}.self_attn", normed, normed)
        [mixed] = F.scaled_dot_product_attention(queries[None], keys[None], values[None], is_causal=causal)
        return self._merge(f"{layer}.self_attn", mixed)

    def _project(self, name: str, x: Tensor, context: Tensor) -> list[Tensor]:
        """Return the queries of `x`, and the keys and values of `context`, each [heads, length, HEAD_WIDTH]."""
        sources = {"q_proj": x, "k_proj": context, "v_proj": context}
        projected = [self._linear(f"{name}.{part}", source) for part, source in sources.items()]
        return [part.unflatten(1, (-1, HEAD_WIDTH)).transpose(0, 1) for part in projected]

    def _merge(self, name: str, heads: Tensor) -> Tensor:
        return self._linear(f"{name}.out_proj", heads.transpose(0, 1).flatten(1))

    def _feed_forward(self, layer: str, x: Tensor) -> Tensor:
        inner = self._linear(f"{layer}.fc1", self._norm(f"{layer}.final_layer_norm", x))
        return self._linear(f"{layer}.fc2", F.gelu(inner))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[1:], *self._parameters(name))

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x, *self._parameters(name))

    def _parameters(self, name: str) -> tuple[Tensor, Tensor | None]:
        return self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias")  # keys have no bias
