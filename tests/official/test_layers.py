import torch
from torch.nn import functional as F

from tests.support import error
from ttsaccel.tts.nets import layers


@torch.inference_mode()
def test_the_cpu_routes_equal_torchs_own():
    q, k, v = torch.randn(3, 2, 1030, 128, generator=torch.Generator().manual_seed(0))
    everything = torch.ones(2, 1, 1, 1030, dtype=torch.bool)  # a mask sends it by torch's route
    ours, theirs = (layers.attend(q, k, v[..., :64], 2, torch.float32, 0.2, mask) for mask in (None, everything))
    assert error(ours, theirs) < 1e-5
    assert error(layers.product(q.mT, k[0].T, v[0, 0]), F.linear(q.mT, k[0].T, v[0, 0])) < 1e-5
