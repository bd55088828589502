"""Times and checks candidate plans on the real model, as whole decode steps in CUDA graphs."""

import functools
import statistics

import torch
from torch import Tensor

from ttsaccel.accel import cuda_graphs, selfcheck
from ttsaccel.accel.backends import Shape, TritonBackend
from ttsaccel.accel.deadlines import Clock
from ttsaccel.accel.model_runner import ModelRunner, page_bytes
from ttsaccel.accel.sampling import Sampling
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.kernels.checked import agrees
from ttsaccel.kernels.protocols import ProductOps
from ttsaccel.kernels.step_plan import ROW_BLOCKS, StepPlan, row_block

BEAMS = 3  # speech's default
PROMPT = 360  # positions: a context midway through a segment
PROMPTS = 1800  # positions, of a batch's prompts together
PAGES = 224  # of the KV cache, which holds those and every row's steps
TIMED_STEPS = 16
TURNS = 5
COMPARED_STEPS = 64
COMPARED_RUNS = 4


class StepProbe:
    """Runs decode steps on a small KV cache of its own. It changes the model's plans.

    Args:
        model: The model, which no engine is using yet.
        clock: Gives the time in seconds.
    """

    def __init__(self, model: TritonBackend, clock: Clock) -> None:
        self._model = model
        self._clock = clock
        self._runner = ModelRunner(model, ROW_BLOCKS[-1], (PAGES + 1) * page_bytes(model), use_graphs=False)
        self._capturer = cuda_graphs.GraphCapturer()
        self._standard: dict[int, torch.cuda.CUDAGraph] = {}

    def prepare(self, block: int) -> None:
        """Capture the standard kernels' step for a block of rows, which `race` needs."""
        self._standard[block] = self._capture(block, None, BEAMS)

    def race(self, block: int, plan: StepPlan) -> tuple[float, float]:
        """Return the microseconds of a step with the plan, and with the standard kernels.

        They take turns, because a card changes its clock rate as it works.
        """
        graphs = [self._capture(block, plan, BEAMS), self._standard[block]]
        self._start(block, BEAMS)
        opening = self._runner.sequences.clone()
        times: list[list[float]] = [[], []]
        for _ in range(TURNS):
            for graph, found in zip(graphs, times, strict=True):
                for field, saved in zip(self._runner.sequences, opening, strict=True):
                    field.copy_(saved)
                found.append(self._time(graph))
        return statistics.median(times[0]), statistics.median(times[1])

    def verify(self, block: int, plan: StepPlan) -> None:
        """Check that a plan gives the right results.

        Raises:
            RuntimeError: It does not. The message names the check.
        """
        self._model.use_plans({block: plan})
        for rows in (block - 1, block):
            split = self._products(self._model.decode_products(Shape(rows, 0, False)), rows)
            standard = self._products(self._model.ops, rows)
            if not all(map(agrees, split, standard)):
                raise RuntimeError("self-check: a split product and the standard one differ")
        batches = [batch for batch in selfcheck.BATCHES if row_block(sum(beams for beams, _, _ in batch)) == block]
        selfcheck.check(self._runner, batches)
        if plan.dependent:
            for beams in (BEAMS, 1):  # each has its own attention kernel
                self._compare_launches(block, plan, beams)

    def _products(self, ops: ProductOps, rows: int) -> list[Tensor]:
        """The first layer's products, each on fixed inputs. No rounding builds up, so a small fault shows."""
        layer = self._model.layers[0]
        generator = torch.Generator().manual_seed(rows)

        def random(width: int, dtype: torch.dtype) -> Tensor:
            return (torch.randn(rows, width, generator=generator) + 0.25).to(self._model.device, dtype)

        x = random(self._model.width, torch.float32)
        kv = self._model.new_cache(1, rows + 1)[0].zero_()
        slots = torch.arange(1, rows + 1, dtype=torch.int32, device=x.device)
        results = [ops.norm_qkv(x, layer.attention_norm, layer.qkv, kv, slots), kv]
        results.append(ops.norm_gelu(x, layer.mlp_norm, layer.up))
        for linear in (layer.project, layer.down):
            residual = x.clone()
            ops.add_linear(residual, random(linear.weight.shape[1], kv.dtype), linear)
            results.append(residual - x)
        return results

    def _compare_launches(self, block: int, plan: StepPlan, beams: int) -> None:
        """Dependent launches change no arithmetic, so a difference in any bit is a race."""
        in_order = self._capture(block, plan._replace(dependent=False), beams)
        dependent = self._capture(block, plan, beams)
        expected = self._decode(in_order, block, beams)
        for _ in range(COMPARED_RUNS):
            if not all(map(torch.equal, self._decode(dependent, block, beams), expected)):
                raise RuntimeError("self-check: dependent launches changed a result")

    def _decode(self, graph: torch.cuda.CUDAGraph, block: int, beams: int) -> list[Tensor]:
        """Every step's hidden states, and the sequences at the end."""
        self._start(block, beams)  # blanks the cache, or a read that came too early would find the last run's value
        hidden = self._runner.hidden.zero_()
        for _ in range(COMPARED_STEPS):
            graph.replay()
        sequences = self._runner.sequences
        return [hidden[self._model.page :].clone(), sequences.token.clone(), sequences.score.clone()]

    def _start(self, block: int, beams: int) -> Shape:
        """Prefill as many requests as the block holds. They never stop of their own accord."""
        model = self._model
        requests = block // beams
        room = selfcheck.longest_prompt(model, COMPARED_STEPS)
        length = max(1, min(PROMPT, PROMPTS // requests, room))
        groups = []
        for seed in range(requests):
            sampling = Sampling(
                max_new_tokens=COMPARED_STEPS,
                on_overflow="truncate",
                eos_token_id=[],
                num_beams=beams,
                top_k=30,
                top_p=0.8,
                repetition_penalty=10,
                seed=seed,
            )
            groups.append(SequenceGroup(selfcheck.made_up_prompt(model, length, seed), sampling, model))
        selfcheck.start_alone(self._runner, groups, COMPARED_STEPS)
        return self._runner.line_up(groups)._replace(span=model.context)

    def _capture(self, block: int, plan: StepPlan | None, beams: int) -> torch.cuda.CUDAGraph:
        self._model.use_plans({} if plan is None else {block: plan})
        shape = self._start(block, beams)
        return self._capturer(functools.partial(self._runner.step, shape), warm_ups=1)

    def _time(self, graph: torch.cuda.CUDAGraph) -> float:
        stream = torch.cuda.current_stream()  # a wait for the whole device would spoil another thread's capture
        stream.synchronize()
        start = self._clock()
        for _ in range(TIMED_STEPS):
            graph.replay()
        stream.synchronize()
        return 1e6 * (self._clock() - start) / TIMED_STEPS
