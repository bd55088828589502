"""Word error rate, as heard by Whisper."""

from collections.abc import Sequence

import jiwer
import numpy as np
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor


class Judge:
    def __init__(self, name: str = "openai/whisper-base") -> None:
        self.processor = WhisperProcessor.from_pretrained(name)
        self.model = WhisperForConditionalGeneration.from_pretrained(name)

    @torch.inference_mode()
    def hear(self, clips: Sequence[np.ndarray], rate: int) -> list[str]:
        """Return a transcript of each clip. All have the sample rate `rate`."""
        heard = []
        for start in range(0, len(clips), 10):
            audio = [soxr.resample(clip, rate, 16000) for clip in clips[start : start + 10]]
            inputs = self.processor(audio, sampling_rate=16000, return_tensors="pt")
            ids = self.model.generate(inputs.input_features, language="en", max_new_tokens=60)
            heard += self.processor.batch_decode(ids, skip_special_tokens=True)
        return heard

    def error_rate(self, texts: Sequence[str], heard: Sequence[str]) -> float:
        """Return the word error rate over all the texts, after Whisper's own normalisation."""
        normalize = self.processor.tokenizer.normalize
        return jiwer.wer([normalize(text) for text in texts], [normalize(text) for text in heard])
