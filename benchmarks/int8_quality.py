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
    x = backend.tokens[ids] + backend.positions[: len(ids)]
    # One sequence, whose token i goes to slot i of the KV cache and attends to slots 0 to i.
    slots = torch.arange(len(ids), dtype=torch.int32)
    starts = torch.zeros_like(slots).numpy()
    lengths = slots.numpy() + 1
    _, logits = backend.model(x, backend.new_cache(1, len(ids)), slots, slots, starts, lengths, True)

    ours = logits.log_softmax(1)
    exact = model(ids[None]).logits[0].log_softmax(1)
    kl = (exact.exp() * (exact - ours)).sum(1)
    agrees = ours.argmax(1) == exact.argmax(1)
    return float(kl.mean()), float(agrees.float().mean())


if __name__ == "__main__":
    mean_kl, agreement = divergence()
    print(f"mean KL {mean_kl:.4f}, top-1 agreement {agreement:.1%}")
