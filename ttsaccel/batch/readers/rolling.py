"""Removes the repeats from rolling captions, in which each cue shows the end of the one before it again."""

import re
from itertools import pairwise
from typing import NamedTuple

from ttsaccel.batch.readers.cues import Cue
from ttsaccel.text.language import CJK

LONGEST_GAP = 0.25  # seconds between two cues of one roll
LONGEST_HOLD = 0.05  # seconds: automatic captions show each finished line once more, for an instant
LONGEST_REPEAT = 120  # words
SHORTEST_PHRASE = 3  # words, for a repeat that is not made of whole lines
WORD = re.compile(rf"[{CJK}]|[^\s{CJK}]+")


class Repeat(NamedTuple):
    """What a cue repeats of the one before it."""

    length: int = 0  # characters at the cue's start
    is_evidence: bool = False  # speech could not well explain it, as it could "No." after "No."
    continues_line: bool = False  # the new words go on in the line that the repeat ends in


def unrolled(cues: list[Cue]) -> list[Cue]:
    """Leave each cue only its new words.

    Args:
        cues: A file's cues in order of time, without their markup.

    Returns:
        The cues that say something new. Those that build a line word by word are joined.
    """
    repeats = [repeat_of(previous, cue) for previous, cue in pairwise(cues)]
    evidence = [repeat.is_evidence for repeat in repeats]
    has_rolled_line = any(repeat.is_evidence and not repeat.continues_line for repeat in repeats)
    whole_file_rolls = 3 * sum(evidence) > len(evidence) and (sum(evidence) > 1 or has_rolled_line)
    kept = cues[:1]
    for index, (repeat, cue) in enumerate(zip(repeats, cues[1:], strict=True)):
        evidence_nearby = sum(evidence[max(0, index - 1) : index + 2])
        rolls = whole_file_rolls or evidence_nearby > 1 or (repeat.is_evidence and is_hold(cue))
        if not repeat.length or not rolls:
            kept.append(cue)
            continue
        new_text = cue.text[repeat.length :]
        last = kept[-1]
        if new_text and (not repeat.continues_line or len(last.text) > 200):
            kept.append(cue._replace(text=new_text.strip()))
        elif new_text or not is_hold(cue):
            kept[-1] = last._replace(text=last.text + new_text, end=max(last.end, cue.end))
    return kept


def is_hold(cue: Cue) -> bool:
    return cue.end - cue.start <= LONGEST_HOLD


def repeat_of(previous: Cue, cue: Cue) -> Repeat:
    speakers_differ = previous.speaker and cue.speaker and previous.speaker != cue.speaker
    if cue.start - previous.end > LONGEST_GAP or speakers_differ:
        return Repeat()
    earlier = list(WORD.finditer(previous.text))[-LONGEST_REPEAT:]
    later = list(WORD.finditer(cue.text))
    earlier_words = [word[0] for word in earlier]
    later_words = [word[0] for word in later]
    whole_cue = Repeat()
    for count in range(min(len(earlier), len(later)), 0, -1):
        if earlier_words[-count] != later_words[0] or earlier_words[-count:] != later_words[:count]:
            continue
        start = earlier[-count].start()
        end = later[count - 1].end()
        starts_line = start == 0 or previous.text[start - 1] == "\n"
        if count == len(later):
            if starts_line and is_hold(cue):
                return Repeat(end, is_evidence=True)
            if starts_line:  # a shorter repeat is likelier, if there is one: the same line may be said twice
                whole_cue = Repeat(end)
        elif starts_line:
            return Repeat(end, is_evidence=True, continues_line=cue.text[end] != "\n")
        elif count >= SHORTEST_PHRASE and not whole_cue.length and " " in cue.text[:end]:
            return Repeat(end, is_evidence=True, continues_line=True)
    return whole_cue
