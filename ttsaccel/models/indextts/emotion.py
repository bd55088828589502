"""The emotion vector of 2 and 2.5: the speaker's own, a clip's, or a mix of eight stored kinds."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import Features
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import semantic, shared
from ttsaccel.models.indextts.emotion_text import EmotionReader
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.options import ADVISED_EMOTION_SUM, EMOTIONS, Options
from ttsaccel.util import request_warnings


class Emotion:
    def __init__(self, folder: ModelFiles, gpt: Checkpoint, runtime: Runtime, width: int, style: int) -> None:
        self.encode = shared.clip_encoder(folder.config, gpt, runtime, "emo_", semantic.WIDTH, 1, 1024)
        self.encode.append(gpt.build(lambda: nn.Linear(1024, width), "emovec_layer.", runtime.device))
        self.encode.append(gpt.build(lambda: nn.Linear(width, width), "emo_layer.", runtime.device))
        counts = folder.config.get("emo_num")
        if not isinstance(counts, list) or len(counts) != len(EMOTIONS):
            raise MissingError(f"emo_num in {folder.config.path} must be {len(EMOTIONS)} counts.")
        # For each kind, examples: a speaker's style, and that speaker's vector.
        self.styles, self.vectors = (
            folder.weights(name).get("tensor", sum(counts), size).float().split(counts)
            for name, size in (("feat1.pt", style), ("feat2.pt", width))
        )
        self.reader = EmotionReader(folder, runtime)

    def choose(self, voice: Features, clip: Features | None, text: str, options: Options) -> Tensor:
        """[1, width].

        A voice holds its emotion twice, as upstream resamples the two roles differently.
        """
        speaker, alpha = voice["emotion_as_speaker"], options.emo_alpha if clip else 1
        own = speaker + alpha * ((clip or voice)["emotion_as_clip"] - speaker)
        weights = self.reader(options.emo_text or text) if options.use_emo_text else options.emo_vector
        if weights is None:
            return own
        shares = torch.tensor(scaled(weights, options.emo_alpha))
        total = float(shares.sum())
        if options.emo_vector is not None and total > ADVISED_EMOTION_SUM + 1e-6:
            request_warnings.warn(
                f"The emotion weights add up to {total:.3g}. Above {ADVISED_EMOTION_SUM}, the voice may be distorted."
            )
        if options.use_random:
            rng = random.Random(options.seed)
            rows = [rng.randrange(len(styles)) for styles in self.styles]
        else:
            rows = [int(torch.cosine_similarity(voice["style"], styles).argmax()) for styles in self.styles]
        examples = torch.stack([vectors[row] for vectors, row in zip(self.vectors, rows, strict=True)])
        return shares @ examples + (1 - shares.sum()) * own


def scaled(weights: Sequence[float], alpha: float) -> list[float]:
    return [float(w) if alpha == 1 else int(float(w) * alpha * 10000) / 10000 for w in weights]
