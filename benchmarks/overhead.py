"""The share of a CPU step that is neither a matrix product nor attention, at IndexTTS's size.

The same steps run on a model whose matrices have no outputs and whose rows attend to one position.
What is left is the scheduler, embedding, norms, quantising, sampling and the threads' meetings. The
bias, GELU and residual that end a product's tile count as part of that product.
"""

import functools
from dataclasses import replace
from typing import Any

import torch

from ttsaccel.accel import Engine
from ttsaccel.bench import steps
from ttsaccel.bench.timing import Figures, by_turns
from ttsaccel.kernels.numba_ops import transformer
from ttsaccel.models.gpt import read_decoder
from ttsaccel.models.indextts.shared import gpt_sizes
from ttsaccel.models.indextts.stand_in import RandomModelFiles, RandomWeights


def hollow_step(engine: Engine, batch: steps.DecodeCase) -> Figures:
    together = transformer.together

    def hollow(kernel: Any, arguments: Any, scratch: Any) -> None:
        model, work, *rest = arguments
        stages = model.stages.copy()
        stages[:, 2] = 0
        work.y[:] = logits[: work.y.shape[1]]  # so that sampling has its usual work
        no_outputs = model._replace(stages=stages)
        one_position = work._replace(lengths=work.lengths.clip(0, 1))
        together(kernel, (no_outputs, one_position, *rest), scratch)

    logits = torch.randn(10000).numpy()
    transformer.together = hollow
    try:
        return steps.engine_step(engine, batch)
    finally:
        transformer.together = together


def main() -> None:
    weights = RandomWeights()
    decoder = read_decoder(weights, gpt_sizes(RandomModelFiles("1.5").config, weights, 32, 0))
    engine = Engine(replace(decoder, stop_id=None), device="cpu")
    for name in ("1 row", "3 beams", "8 rows"):
        requests, beams = steps.BATCHES[name]
        batch = steps.DecodeCase(torch.randn(requests, 80, 1280), beams, 24)
        ways = {"whole": steps.engine_step, "rest": hollow_step}
        results = by_turns({label: functools.partial(way, engine, batch) for label, way in ways.items()}, 5)
        whole = results["whole"]["ms"]
        rest = results["rest"]["ms"]
        print(f"{name}: {rest:.2f} of {whole:.1f} ms, {rest / whole:.1%}")


if __name__ == "__main__":
    main()
