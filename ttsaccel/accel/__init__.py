"""The decoding engine for GPT-2-shaped models: embeddings or token ids in, tokens out."""

from ttsaccel.accel.decoder import Decoder
from ttsaccel.accel.engine import Engine
from ttsaccel.accel.request import Request, Result
from ttsaccel.accel.sampling import Sampling
from ttsaccel.kernels.weights import Layer, Linear, Norm

__all__ = ["Decoder", "Engine", "Layer", "Linear", "Norm", "Request", "Result", "Sampling"]
