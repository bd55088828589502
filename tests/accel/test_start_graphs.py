"""A request starts in graphs of fixed sizes: the same results, in few launches, at any length."""

from unittest.mock import Mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.support import GPU, models
from ttsaccel.accel import Decoder, Engine, Sampling, model_runner, selfcheck, start_graphs
from ttsaccel.accel.devices import working_on
from ttsaccel.accel.sequence_group import SequenceGroup
from ttsaccel.errors import FallbackWarning

DECODER = Decoder.from_transformers(models.tiny(32, 1, layers=2, positions=40))


@pytest.fixture
def build(graphs, monkeypatch):
    monkeypatch.setattr(selfcheck, "BATCHES", [])
    monkeypatch.setattr(start_graphs, "PREFILL_SIZES", (8, 24))
    monkeypatch.setattr(start_graphs, "POSITIONS_PER_PROMPT", 8)

    def build(backend, use_graphs, max_rows=1):
        engine = Engine(DECODER, device=GPU, precision="float32", backend=backend, graphs=False, max_rows=max_rows)
        if use_graphs:
            with working_on(GPU):
                engine.scheduler.runner.capture_starts()
        return engine

    return build


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("backend", "batches"),
    [("torch", [[40], [1], [8], [9], [25]]), ("triton", [[8, 1, 14], [3], [2, 2, 2, 2]])],
)
def test_padded_prompts_give_the_unpadded_states_after_any_other(triton, build, monkeypatch, backend, batches):
    engine = build(backend, True)
    plain = build("torch", False)
    monkeypatch.setattr(engine.model, "prefill", None)  # only the graphs may run
    monkeypatch.setattr(torch.cuda, "graph", None)
    engine.encode([torch.full((24, 32), torch.nan)])
    for lengths in batches:
        prompts = [models.prompt(length) for length in lengths]
        torch.testing.assert_close(engine.encode(prompts), plain.encode(prompts), atol=1e-4, rtol=0)


@pytest.mark.gpu
def test_requests_start_as_without_graphs(build):
    """Eighteen sequences take two writes, and several prompts are more than torch's graphs hold."""
    settings = [Sampling(max_new_tokens=3, num_beams=6, seed=2**62 + seed, temperature=0.7) for seed in range(3)]
    prompts = [models.prompt(length) for length in (20, 1, 9)]
    engines = [build("torch", use_graphs, 18) for use_graphs in (True, False)]
    for count in (3, 1):
        ours, theirs = (engine.generate(prompts[:count], settings[:count]) for engine in engines)
        assert [result.tokens for result in ours] == [result.tokens for result in theirs]
        assert ours[0].logprobs == pytest.approx(theirs[0].logprobs, abs=1e-4)
    assert not any(field[18].any() for field in engines[0].scheduler.runner.sequences)  # the idle one


def test_a_failed_capture_leaves_a_working_engine(build, monkeypatch):
    monkeypatch.setattr(torch.cuda, "graph", Mock(side_effect=torch.OutOfMemoryError("full")))
    with pytest.warns(FallbackWarning, match="graphs for prefill"):
        engine = build("torch", True)
    assert engine.submit([9, 10], Sampling(max_new_tokens=1)).result().tokens


class Launches(TorchDispatchMode):
    """Counts the operations that write to the fake device, and the replays."""

    count = 0

    def replay(self):
        self.count += 1

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        on_device = any(isinstance(leaf, torch.Tensor) and leaf.is_meta for leaf in tree_leaves(result))
        self.count += on_device and not func.is_view and "empty" not in func.__name__
        return result


@pytest.mark.parametrize("length", [2, 33])
def test_a_segment_takes_few_launches_besides_its_steps(monkeypatch, length):
    launches = Launches()
    monkeypatch.setattr("ttsaccel.accel.cuda_graphs.GraphCapturer", lambda: lambda run, warm_ups: launches)
    monkeypatch.setattr("ttsaccel.accel.cuda_graphs.capture_checked", lambda capturer, run: launches)
    model = model_runner.TorchBackend(DECODER, torch.device("meta"), "float16")
    runner = model_runner.ModelRunner(model, 3, None, False)
    runner.capture_starts()
    with launches:
        group = SequenceGroup(torch.zeros(length, 32), Sampling(max_new_tokens=2, num_beams=3), model)
        group.sequence_ids = [0, 1, 2]
        group.pages = [[1, 2, 3], [4], [5]]
        runner.start([group])
        runner.line_up([group])
        runner.hidden_states(group, [0])
    assert 10 < launches.count <= 21
    launches.count = 0
    with launches:
        runner.encode([group.prompt])
    assert launches.count <= 7
