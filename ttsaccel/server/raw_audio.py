"""Samples with no header, in the encodings that voice agents and telephone lines use."""

import io
from typing import BinaryIO, Self

import numpy as np
import soundfile
import soxr

# Cartesia's name for each encoding, and libsndfile's.
ENCODINGS = {"pcm_s16le": "PCM_16", "pcm_f32le": "FLOAT", "pcm_mulaw": "ULAW", "pcm_alaw": "ALAW"}
LOWEST_RATE = 8000
HIGHEST_RATE = 48000


class RawWriter:
    """Resamples and encodes mono audio into an open file. Use it as a context.

    Args:
        file: Takes the bytes.
        encoding: One of `ENCODINGS`.
        source_rate: The sample rate of what `write` is given.
        rate: The sample rate of the file.
    """

    def __init__(self, file: BinaryIO, encoding: str, source_rate: int, rate: int) -> None:
        self._file = file
        self._subtype = ENCODINGS[encoding]
        self._rate = rate
        self._resampler = soxr.ResampleStream(source_rate, rate, 1)

    def write(self, samples: np.ndarray) -> None:
        self._encode(self._resampler.resample_chunk(np.ascontiguousarray(samples, np.float32)))

    def flush(self) -> None:
        """Write what the resampler holds back. Call it only where the sound has faded out."""
        self._encode(self._resampler.resample_chunk(np.zeros(0, np.float32), last=True))
        self._resampler.clear()

    def _encode(self, samples: np.ndarray) -> None:
        block = io.BytesIO()
        within_range = samples.clip(-1, 1)  # resampling makes new peaks
        soundfile.write(block, within_range, self._rate, self._subtype, "LITTLE", "RAW")
        self._file.write(block.getvalue())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.flush()
