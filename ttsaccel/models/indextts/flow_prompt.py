"""Chooses the part of a reference that prompts the flow model with `quality="fast"`."""

import torch
from torch import Tensor
from torch.nn import functional as F

SHORTEST = 259  # mel frames: 3 s
LONGEST = 344  # 4 s
PAUSE = 9  # frames, about 0.1 s. The silence inside a stop consonant is shorter
SPEECH_LEVEL = 0.05  # of the loudest frame's amplitude, about 26 dB below it
ENOUGH_SPEECH = 0.8  # of the most that any span holds


def short_span(mel: Tensor) -> slice:
    """Finds 3 to 4 s of speech that begin and end where the clip is quietest.

    Args:
        mel: The reference's log-mel spectrogram, [1, mels, frames].

    Returns:
        The frames to keep. A reference of up to 4 s is kept whole.
    """
    frames = mel.shape[2]
    if frames <= LONGEST:
        return slice(0, frames)
    amplitude = mel.cpu().double().exp().norm(dim=1, keepdim=True)
    level = F.avg_pool1d(amplitude, PAUSE, stride=1, padding=PAUSE // 2, count_include_pad=False).flatten()

    # Every span of an allowed length that lies inside the clip.
    starts, lengths = torch.cartesian_prod(torch.arange(frames), torch.arange(SHORTEST, LONGEST + 1)).unbind(1)
    ends = starts + lengths
    inside = ends <= frames
    starts = starts[inside]
    ends = ends[inside]

    # A span of silence has the quietest ends of all, and says nothing of the voice.
    is_speech = level > SPEECH_LEVEL * level.max()
    speech_before = F.pad(is_speech.cumsum(0), (1, 0))
    speech = speech_before[ends] - speech_before[starts]
    level_at_cuts = level[starts] + level[ends - 1]
    level_at_cuts[speech < ENOUGH_SPEECH * speech.max()] = torch.inf
    best = level_at_cuts.argmin()
    return slice(int(starts[best]), int(ends[best]))
