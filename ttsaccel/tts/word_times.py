"""When each written word is said: the aligner's times for its spoken form, or an even spread if that fails."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

from ttsaccel.audio.reader import Clip
from ttsaccel.errors import Error
from ttsaccel.models.aligner import Aligner, Times
from ttsaccel.text.frontend import TextSegment
from ttsaccel.text.split import MARK
from ttsaccel.tts.decoding import spoken_length
from ttsaccel.tts.speech import Word
from ttsaccel.util.request_warnings import warn

DIGITS = 3  # times are in whole milliseconds


def time_words(aligner: Aligner, clip: Clip, segments: Sequence[TextSegment]) -> list[Word]:
    """Time the words of one stretch of speech. If alignment fails, they are spread evenly, with a warning.

    Args:
        aligner: The aligner.
        clip: The speech.
        segments: All that is said in it.

    Returns:
        The written words, timed from the start of the clip.
    """
    written = [word for segment in segments for word in segment.words]
    spoken = [re.sub(MARK, r"\1", word.spoken) for word in written]
    estimated = False
    try:
        times = aligner.times(clip, spoken, segments[0].lang)
    except Exception as error:  # whatever it was, it must not cost the speech
        cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        warn(f"Words could not be aligned, so their times are spread evenly. {cause}")
        times = spread(spoken, len(clip.samples) / clip.rate)
        estimated = True
    return [
        Word(word.text, round(start, DIGITS), round(end, DIGITS), word.span, estimated)
        for word, (start, end) in zip(written, times, strict=True)
    ]


def align(
    aligner: Aligner, clip: Clip, planned: Sequence[TextSegment], stored: Sequence[tuple[float, float, str]]
) -> list[Word]:
    """Time the words of speech that was rendered earlier. It needs no speech model.

    Args:
        aligner: The aligner.
        clip: The whole speech.
        planned: The segments of its text, as they are planned now.
        stored: The start, end and spoken text of each segment that was rendered. If an earlier release split
            or read the text differently, the speech is aligned as one stretch.

    Returns:
        The written words, timed from the start of the clip.
    """
    if [segment.text for segment in planned] == [spoken for _, _, spoken in stored]:
        stretches = [(start, end, [segment]) for segment, (start, end, _) in zip(planned, stored, strict=True)]
    else:
        stretches = [(stored[0][0], stored[-1][1], list(planned))]
    words = []
    for start, end, segments in stretches:
        samples = clip.samples[round(start * clip.rate) : round(end * clip.rate)]
        words += shifted(time_words(aligner, Clip(samples, clip.rate), segments), start)
    return words


def shifted(words: Sequence[Word], seconds: float) -> list[Word]:
    """Return the words, that much later."""
    return [
        replace(word, start=round(word.start + seconds, DIGITS), end=round(word.end + seconds, DIGITS))
        for word in words
    ]


def spread(spoken: Sequence[str], seconds: float) -> Times:
    """Share some seconds among words, by their lengths."""
    totals = [0, *itertools.accumulate(spoken_length(word) + 1 for word in spoken)]
    return list(itertools.pairwise(seconds * total / totals[-1] for total in totals))
