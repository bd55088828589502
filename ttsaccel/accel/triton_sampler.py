"""The backend for Turing GPUs, where Triton's matrix kernels have no tensor cores to run on."""

import torch
from torch import Tensor

from ttsaccel.accel.backends import TorchBackend
from ttsaccel.accel.decoder import Decoder
from ttsaccel.kernels.controls import Controls
from ttsaccel.kernels.protocols import SequenceOps
from ttsaccel.kernels.state import SequenceState


class TritonSamplerBackend(TorchBackend):
    """torch runs the transformer. Two Triton kernels replace its sorts and its beam step."""

    name = "triton-sampler"
    always_controlled = True

    def __init__(self, decoder: Decoder, device: torch.device, precision: str) -> None:
        from ttsaccel.kernels import triton_ops

        self.sampler: SequenceOps = triton_ops
        super().__init__(decoder, device, precision)

    def choose(self, logits: Tensor, sequences: SequenceState, rows: Tensor, controls: Controls | None) -> None:
        candidates = self.sampler.sample_candidates(logits, sequences, rows, controls)
        self.sampler.beam_step(candidates, sequences, rows)
