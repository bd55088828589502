"""Reads subtitles as rows on one track, each with its cue's start and duration."""

import re
from pathlib import Path
from typing import Any

from ttsaccel.batch.readers import bilingual, captions, cues, dashes, decoding, fields, rolling, tags
from ttsaccel.batch.readers.cues import LONGEST_CUE, Cue
from ttsaccel.batch.readers.labels import LabelFinder
from ttsaccel.batch.rows import Diagnostics, Output, Place, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.batch.voices import VoiceResolver
from ttsaccel.errors import InputError
from ttsaccel.text.language import HAN
from ttsaccel.util.advice import Advice, Advised

LATEST = 24 * 3600  # seconds
READING_SPEED = 15  # letters a second, for a cue that has no length
MOST_LISTED = 100  # sounds or labels in a note


def read(file: Path, settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics) -> list[Output]:
    """Read an SRT, VTT, ASS or SSA file.

    Args:
        file: The subtitles.
        settings: The job's settings. Its `lang` picks the lines of a bilingual file.
        voices: Finds the voices that speakers' names stand for.
        diagnostics: Collects each cue's problems, and notes on what is not spoken.

    Returns:
        One output. A cue has a row for each speaker. The first has the cue's start, and they share its duration.

    Raises:
        InputError: The file as a whole cannot be read, or is past a limit.
    """
    options = fields.options({}, settings.defaults)
    found = shown_cues(file, settings, diagnostics)
    found = bilingual.pick_language(found, options.get("lang"), diagnostics)
    found = dashes.with_spaced_dashes(rolling.unrolled(found))
    label_finder = LabelFinder(found)
    rows: list[Row] = []
    sounds: list[tuple[Place, str]] = []
    labels: list[tuple[Place, str]] = []
    seen: dict[object, set[str]] = {}  # ASS draws a line twice for a shadow, but two speakers may also say it at once
    for index, cue in enumerate(found):
        with diagnostics.at(cue.place):
            tags.check_spelling(cue.text, voices.knows)
            speech = captions.CueSpeech(cue, voices.knows, label_finder)
            sounds += [(cue.place, sound) for sound in speech.sounds]
            labels += [(cue.place, label) for label in speech.labels]
            said = [(turn.speaker if speech.has_voice(turn) else None, turn.text) for turn in speech.turns]
            identity = (cue.start, cue.end, *said)
            speakers = {turn.speaker.casefold() for turn in speech.turns if turn.speaker}
            has_new_speaker = bool(seen.get(identity) and speakers - seen[identity])
            if not any(tags.has_words(turn.text) for turn in speech.turns):
                diagnostics.note(cue.place, "The cue has no words, and is left silent.")
            elif identity not in seen or has_new_speaker:
                seen.setdefault(identity, set()).update(speakers)
                next_start = found[index + 1].start if index + 1 < len(found) else LATEST
                fitted = options | {"duration": duration_of(cue, next_start, diagnostics)}
                rows += rows_of(cue, speech, fitted, voices, diagnostics)
                count_rows(len(rows))
    note_left_out("Sounds and music notes", sounds, diagnostics)
    note_left_out("Speakers' labels", labels, diagnostics)
    return [Output(settings.output or Path(), rows)]


def shown_cues(file: Path, settings: Settings, diagnostics: Diagnostics) -> list[Cue]:
    """The cues in order of time and without their markup."""
    text = decoding.read(file, settings.encoding, diagnostics)
    parse = cues.events if file.suffix.lower() in (".ass", ".ssa") else cues.timed_blocks
    shown = []
    for cue in parse(text, diagnostics):
        if len(cue.text) > LONGEST_CUE:
            diagnostics.problem(cue.place, f"The cue is longer than {LONGEST_CUE:,} characters.")
            continue
        shown.append(captions.without_markup(cue))
    return sorted(shown, key=lambda cue: cue.start)


def duration_of(cue: Cue, next_start: float, diagnostics: Diagnostics) -> float:
    """A cue of zero length gets the time that its words need, as far as the next cue leaves room."""
    if not 0 <= cue.start <= cue.end <= LATEST:
        raise InputError(f"A cue must end after it starts, and within {LATEST // 3600} hours.")
    if cue.end > cue.start:
        return round(cue.end - cue.start, 3)
    diagnostics.note(cue.place, "The cue has no length. It is spoken from its start all the same.")
    syllabic = len(re.findall(f"[{HAN}\u3041-\u30fa]", cue.text))  # each takes as long as three letters
    needed = 0.5 + (len(cue.text) + 2 * syllabic) / READING_SPEED
    room = next_start - cue.start
    return round(min(needed, room) if room > 0 else needed, 3)


def rows_of(
    cue: Cue, speech: captions.CueSpeech, options: dict[str, Any], voices: VoiceResolver, diagnostics: Diagnostics
) -> list[Row]:
    turns: list[tags.Turn] = []
    for turn in speech.turns:
        name = turn.speaker
        if name and not voices.knows(name):
            if not voices.film_gives_voices:
                diagnostics.note(cue.place, Advised(f"Speaker {name!r} has the default voice.", Advice.SEE_SPEAKERS))
            name = "default"
        opening, *tagged = tags.turns(turn.text)
        turns.append(tags.Turn(name or ("default" if turns else None), opening.text, turn.speaker))
        turns += [tagged_turn._replace(speaker=turn.speaker) for tagged_turn in tagged]
    rows = tags.rows_of(cue.place, turns, voices.default, options, voices.named)
    rows[0].start = cue.start
    return rows


def note_left_out(kind: str, left_out: list[tuple[Place, str]], diagnostics: Diagnostics) -> None:
    """One note lists them all, so that a film's hundreds do not bury the other notes."""
    distinct = list(dict.fromkeys(text for _, text in left_out))
    listing = " ".join(distinct[:MOST_LISTED])
    if len(distinct) > MOST_LISTED:
        listing += f" and {len(distinct) - MOST_LISTED:,} more"
    message = f"{kind} are not spoken: {listing}"
    for place, _ in left_out:
        diagnostics.note(place, message)
