"""What the readers' tests share."""

from tests.batch import read, write
from ttsaccel.batch.rows import listed


def notes(file, **given):
    """The job's notes, as the user sees them."""
    return "\n".join(listed(read(file, **given).diagnostics.notes))


def srt(*cues):
    """A cue is (start, end, text), or a text alone, which gets two seconds of its own."""
    blocks = []
    for number, cue in enumerate(cues, 1):
        start, end, text = (3 * number, 3 * number + 2, cue) if isinstance(cue, str) else cue
        blocks.append(f"{number}\n{stamp(start)} --> {stamp(end)}\n{text}\n")
    return write("a.srt", "\n".join(blocks))


def stamp(seconds):
    return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}"
