"""The emotion vector of 2 and 2.5: the speaker's own, a clip's, or a mix of eight stored kinds."""

import random
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ttsaccel.errors import MissingError
from ttsaccel.models.checkpoint import Checkpoint
from ttsaccel.models.family import Features
from ttsaccel.models.gpt import Runtime
from ttsaccel.models.indextts import cpu_voice, semantic, shared
from ttsaccel.models.indextts.emotion_text import EmotionReader
from ttsaccel.models.indextts.folder import ModelFiles
from ttsaccel.options import ADVISED_EMOTION_SUM, EMOTIONS, Options
from ttsaccel.util import request_warnings

ENCODER_WIDTH = 1024


class Emotion:
    """Encodes a clip's emotion, and chooses the vector that a request asks for.

    Args:
        folder: The model's files.
        gpt: The GPT's weights, which include the emotion encoder.
        runtime: Where and how the encoder runs.
        width: The GPT's width.
        style: The size of a speaker's style vector.
    """

    def __init__(self, folder: ModelFiles, gpt: Checkpoint, runtime: Runtime, width: int, style: int) -> None:
        gpt = gpt.again()  # so that the pages of weights that get packed can be let go
        self.encode = shared.clip_encoder(folder.config, gpt, runtime, "emo_", semantic.WIDTH, 1, ENCODER_WIDTH)
        self.encode.append(gpt.build(lambda: nn.Linear(ENCODER_WIDTH, width), "emovec_layer.", runtime.device))
        self.encode.append(gpt.build(lambda: nn.Linear(width, width), "emo_layer.", runtime.device))
        cpu_voice.pack_on_first_use(self.encode, runtime)

        # Each emotion has several stored examples. An example is a speaker's style and that speaker's vector.
        counts = folder.config.get("emo_num")
        if not isinstance(counts, list) or len(counts) != len(EMOTIONS):
            raise MissingError(f"emo_num in {folder.config.path} must be {len(EMOTIONS)} counts.")
        styles = folder.weights("feat1.pt").get("tensor", sum(counts), style)
        vectors = folder.weights("feat2.pt").get("tensor", sum(counts), width)
        self.styles = styles.float().split(counts)
        self.vectors = vectors.float().split(counts)
        self.reader = EmotionReader(folder, runtime)

    def choose(self, voice: Features, clip: Features | None, text: str, options: Options) -> Tensor:
        """Compute a request's emotion vector.

        Args:
            voice: The speaker's features. Without `clip` they hold the emotion twice, as upstream resamples a clip
                differently for the two roles.
            clip: The features of the emotion's own clip, if there is one.
            text: The text to speak, whose emotion is read if `options` asks for that and gives no description.
            options: The request's options.

        Returns:
            The vector, [1, width].
        """
        of_speaker = voice["emotion_as_speaker"]
        of_clip = (clip or voice)["emotion_as_clip"]
        clip_share = options.emo_alpha if clip else 1
        from_audio = of_speaker + clip_share * (of_clip - of_speaker)

        if options.use_emo_text:
            weights = scaled(self.reader(options.emo_text or text), options.emo_alpha)
        elif options.emo_vector is not None:
            weights = scaled(options.emo_vector, options.emo_alpha)
            warn_if_too_strong(weights)
        else:
            return from_audio
        shares = torch.tensor(weights)
        return shares @ self._examples(voice, options) + (1 - shares.sum()) * from_audio

    def _examples(self, voice: Features, options: Options) -> Tensor:
        """Pick one stored vector for each emotion, [8, width]: at random, or that of the most similar speaker."""
        rng = random.Random(options.seed)
        examples = []
        for styles, vectors in zip(self.styles, self.vectors, strict=True):
            if options.use_random:
                index = rng.randrange(len(styles))
            else:
                index = int(torch.cosine_similarity(voice["style"], styles).argmax())
            examples.append(vectors[index])
        return torch.stack(examples)


def scaled(weights: Sequence[float], alpha: float) -> list[float]:
    """Scale emotion weights, truncating to four decimals as upstream does."""
    if alpha == 1:
        return [float(weight) for weight in weights]
    return [int(float(weight) * alpha * 10000) / 10000 for weight in weights]


def warn_if_too_strong(weights: list[float]) -> None:
    total = round(sum(weights), 4)
    if total > ADVISED_EMOTION_SUM:
        request_warnings.warn(
            f"The emotion weights add up to {total:g}. Above {ADVISED_EMOTION_SUM}, the voice may be distorted."
        )
