"""The stand-ins lean on private names, so check that each still catches what it should."""

import pytest
import torch

from tests.support import CPU, GPU, graph_stand_in

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "sync",
    [lambda x: x.sum().item(), lambda x: x[x > 0], torch.Tensor.tolist, torch.nonzero, lambda x: x + torch.tensor([1])],
)
def test_capture_refuses_syncs(sync):
    x = torch.ones(3)
    with (
        pytest.raises(graph_stand_in.CaptureError),
        torch.inference_mode(),
        graph_stand_in.capturing(graph_stand_in.Graph()),
    ):
        sync(x)


def test_capture_runs_nothing_and_freezes_python_values():
    with torch.inference_mode():
        x = torch.ones(2)
        amounts = [2]
        graph = graph_stand_in.Graph()
        with graph_stand_in.capturing(graph):
            x += x.float().reshape(2) * amounts[0]
        assert x.tolist() == [1, 1]
        amounts[0] = 100
        graph.replay()
        graph.replay()
        assert x.tolist() == [9, 9]


def test_the_interpreter_rounds_and_checks_bounds(triton):
    from triton.runtime.errors import InterpreterError

    from ttsaccel.kernels.weights import Linear

    x = torch.tensor([[1 + 3 / 512] * 16], device=GPU)
    identity = Linear(torch.eye(16), torch.zeros(16)).to(GPU, torch.bfloat16)
    assert torch.equal(triton.head(x, identity), x.bfloat16().float())
    if GPU == CPU:
        with pytest.raises(InterpreterError, match="outside"):
            triton.head(x[:, :8], identity)
