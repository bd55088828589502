import torch
from torch.nn import functional as F

from tests.support import error
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.models.indextts.nets import layers
from ttsaccel.models.indextts.semantic import Semantic


@torch.inference_mode()
def test_the_cpu_routes_equal_torchs_own():
    q, k, v = torch.randn(3, 2, 1030, 128, generator=torch.Generator().manual_seed(0))
    everything = torch.ones(2, 1, 1, 1030, dtype=torch.bool)  # a mask sends it by torch's route
    ours, theirs = (layers.attend(q, k, v[..., :64], 2, torch.float32, 0.2, mask) for mask in (None, everything))
    assert error(ours, theirs) < 1e-5
    assert error(layers.product(q.mT, k[0].T, v[0, 0]), F.linear(q.mT, k[0].T, v[0, 0])) < 1e-5


@torch.inference_mode()
def test_w2v_bert_halves_only_its_linear_layers(small, quick_halves):
    folder = ModelFiles(small("2.5"))
    half = Semantic(folder, Runtime(torch.device("cpu"), "float16"))
    exact = Semantic(folder, Runtime(torch.device("cpu"), "float32"))
    for name, module in half.model.named_modules():
        is_halved = isinstance(module, torch.nn.Linear) and "conv_module" not in name
        expected = torch.float16 if is_halved else torch.float32
        assert all(weight.dtype == expected for weight in module.parameters(recurse=False)), module
    samples = 0.1 * torch.randn(8000, generator=torch.Generator().manual_seed(0))
    assert 0 < error(half(samples), exact(samples)) < 2e-3
