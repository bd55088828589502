"""How far int8 moves GPT-2's next-token distribution from float32's, on nano's test sentences."""

from pathlib import Path

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel

from ttsaccel.accel import Decoder
from ttsaccel.accel.backends import NumbaBackend

MODEL = "openai-community/gpt2"


@torch.inference_mode()
def divergence() -> tuple[float, float]:
    """The mean KL divergence and top-1 agreement over 1,024 positions, through the int8 head too."""
    text = (Path(__file__).parents[1] / "training" / "sentences.txt").read_text("utf-8").replace("\n", " ")
    ids = torch.tensor(AutoTokenizer.from_pretrained(MODEL)(text).input_ids[:1024])
    model = GPT2LMHeadModel.from_pretrained(MODEL).eval()
    backend = NumbaBackend(Decoder.from_transformers(model), torch.device("cpu"), "int8")
    x, cells = backend.tokens[ids] + backend.positions[: len(ids)], torch.arange(len(ids), dtype=torch.int32)
    _, logits = backend.model(
        x, backend.new_cache(1, len(ids)), cells, cells, 0 * cells.numpy(), cells.numpy() + 1, True
    )
    ours, exact = logits.log_softmax(1), model(ids[None]).logits[0].log_softmax(1)
    return float((exact.exp() * (exact - ours)).sum(1).mean()), float(
        (ours.argmax(1) == exact.argmax(1)).float().mean()
    )


if __name__ == "__main__":
    print("mean KL {:.4f}, top-1 agreement {:.1%}".format(*divergence()))
