"""Finds the speech in a cue: who says what, without markup, sounds and speakers' labels."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from ttsaccel.batch.readers import tags
from ttsaccel.batch.readers.cues import Cue
from ttsaccel.batch.readers.labels import BRACKET_LABEL, COLON_LABEL, LabelFinder
from ttsaccel.batch.readers.paragraphs import ends_sentence, unwrapped
from ttsaccel.batch.readers.sounds import ENCLOSED, SOUND_WORD, is_sound
from ttsaccel.text.sentences import is_abbreviation

SPEAKER_TAG = re.compile(r"<v(?:\.[^\s<>]{1,100})?\s([^<>\[\]\n]{1,200})>")
RUBY_READING = re.compile(r"<r[tp]>[^<]{0,200}", re.IGNORECASE)
LINE_BREAK = re.compile(r"\\N|</?br\s?/?>", re.IGNORECASE)
MARKUP = re.compile(
    r"</?(?:[biuscp]|font|span|div|em|strong|ruby|r[btp])(?:\.[^\s<>]{0,100})?\s?/?>"
    r"|<[A-Za-z]{1,20}\s[\w:-]{1,30}\s?=[^<>]{0,200}>|<(?:font|lang)\s[^<>]{0,200}>"  # a tag with attributes
    r"|</[A-Za-z][\w.]{0,30}>|<v>|<\d[\d:.,]{3,15}>"  # a closing tag, or a word's time
    r"|\{(?:\\|[ycfshp]:|an\d)[^{}]{0,500}\}",  # ASS's and MicroDVD's codes
    re.IGNORECASE,
)
CLOSED_TAG = re.compile(r"<([A-Za-z]\w{0,30})>(?=[^<]{0,500}</\1>)")
MUSIC_NOTES = re.compile(r"[♩♪♫♬🎵🎶¶]")
HASH_NOTES = re.compile(r"^# | #$", re.MULTILINE)  # teletext has no ♪
MUSIC_DESCRIPTION = re.compile(r"[♪♫](?: ?[^\W\d]+){0,2} ?m[uú]sica?(?: play(?:s|ing)| continues)? ?[♪♫]", re.I)
NEW_SPEAKER = re.compile(r"[-‐–—](?!\d)\s*|>>+\s*")
# A label in capitals after a sentence, or >>, starts a turn in the middle of a line.
MID_LINE_TURN = re.compile(r"(?<=[.!?…]) (?=(?:- ?)?[A-Z]{2,20}(?: [A-Z\d]{1,20})?: )| (?=>>)")
SOUND_GAP = "\0"  # stands for a sound until lines are joined, so that it leaves a space in Chinese too
AFTER_BRACKETS = re.compile(r"\s?[:：]")


@dataclass
class SpeakerTurn:
    """What one speaker says in a cue."""

    speaker: str | None
    text: str = ""
    may_join: bool = False  # a dash or a bare [Name] began it, which needs no row of its own unless the voice changes


def without_markup(cue: Cue) -> Cue:
    """The cue as a player shows it. A `<v Name>` at its start becomes its speaker, and later ones stay in the text."""
    text = LINE_BREAK.sub("\n", cue.text).replace("\\h", " ")
    text = RUBY_READING.sub("", text)
    text = CLOSED_TAG.sub("", text)
    text = html.unescape(MARKUP.sub("", text)).strip()
    speaker = cue.speaker
    opening = SPEAKER_TAG.match(text)
    if opening:
        speaker = opening[1].strip()
        text = text[opening.end() :]
    lines = (line.strip(" \t\xa0\u3000\u200b\u200e\u200f") for line in text.split("\n"))
    return cue._replace(text="\n".join(line for line in lines if line), speaker=speaker)


class CueSpeech:
    """Splits a cue into its speakers' turns.

    Args:
        cue: A cue that has been through `without_markup`.
        is_voice: Whether a name is a voice's.
        label_finder: Knows the file's labels that name no voice.

    Attributes:
        turns: The turns that have something to say.
        sounds: The descriptions of sounds and the music notes that were left out.
        labels: The speakers' labels that were left out.
    """

    def __init__(self, cue: Cue, is_voice: Callable[[str], bool], label_finder: LabelFinder) -> None:
        self.label_finder = label_finder
        self.is_voice = is_voice
        self.turns = [SpeakerTurn(cue.speaker)]
        self.sounds: list[str] = []
        self.labels: list[str] = []
        self._named_by_tag = cue.speaker is not None
        parts = SPEAKER_TAG.split(cue.text)
        self._add_text(parts[0])
        for name, text in zip(parts[1::2], parts[2::2], strict=True):
            self.turns.append(SpeakerTurn(name.strip()))
            self._named_by_tag = True
            self._add_text(text)
        self._join_turns()

    def has_voice(self, turn: SpeakerTurn) -> bool:
        return turn.speaker is not None and self.is_voice(turn.speaker)

    def _add_text(self, text: str) -> None:
        text = MUSIC_DESCRIPTION.sub(self._drop_sound, text)
        text = MUSIC_NOTES.sub(self._drop_sound, text)
        if text.startswith("# "):
            text = HASH_NOTES.sub(self._drop_sound, text)
        for line in MID_LINE_TURN.sub(self._break_line, text).split("\n"):
            self._add_line(line.strip())

    @staticmethod
    def _break_line(space: re.Match[str]) -> str:
        in_name = space.string[: space.start()].endswith(("MR.", "MRS.", "MS.", "DR.", "SGT.", "LT.", "CAPT.", "PROF."))
        return " " if in_name or is_abbreviation(space.string, space.start() - 1) else "\n"

    def _drop_sound(self, sound: re.Match[str]) -> str:
        self.sounds.append(sound[0].strip())
        return ""

    def _add_line(self, line: str) -> None:
        dash = NEW_SPEAKER.match(line)
        if dash:
            line = line[dash.end() :]
            if self.turns[-1].text and not self._named_by_tag:
                self.turns.append(SpeakerTurn(None, may_join=True))
        said_so_far = self.turns[-1].text.rstrip()
        starts_sentence = bool(dash) or not said_so_far or said_so_far[-1] in ")）-–—" or ends_sentence(said_so_far)
        line = self._take_bracket_label(line)
        line = self._take_colon_label(line, starts_sentence)
        self.turns[-1].text += line + "\n"

    def _take_bracket_label(self, line: str) -> str:
        """`[Anna]` and `(Anna):` name a speaker, where `[Laughs]` does not."""
        label = BRACKET_LABEL.match(line)
        if not label:
            return line
        name = label[1].strip()
        rest = line[label.end() :].lstrip()
        is_titled = name.istitle() and line.startswith("[") and not name.endswith("ing") and len(name.split()) <= 2
        is_name = ((label[2] and not name.islower()) or is_titled) and rest and not SOUND_WORD.search(name)
        if not is_name and not self.is_voice(name):
            return line
        self._start_turn(name, label[0], may_join=not self.is_voice(name) and not label[2])
        return rest

    def _take_colon_label(self, line: str, starts_sentence: bool) -> str:
        sound = ENCLOSED.match(line)  # as in "(sighs) ANNA: No."
        start = sound.end() if sound else 0
        label = COLON_LABEL.match(line, start)
        if not label:
            return line
        name = label[1].strip()
        rest = line[label.end() :]
        may_be_label = starts_sentence or name.isupper() or bool(self.labels)
        is_label = may_be_label and self.label_finder.is_label(name, rest)
        if not is_label and not self.is_voice(name):
            return line
        self._start_turn(name, label[0].strip(), may_join=False)
        return line[:start] + rest

    def _start_turn(self, name: str, label: str, may_join: bool) -> None:
        self.labels.append(label)
        current = self.turns[-1]
        repeats_tag = self._named_by_tag and (may_join or not current.text)
        if repeats_tag and not self.is_voice(name):
            return
        self.turns.append(SpeakerTurn(name, may_join=may_join))

    def _join_turns(self) -> None:
        joined: list[SpeakerTurn] = []
        for turn in self.turns:
            turn.text = self._without_sounds(turn.text)
            if not any(map(str.isalnum, turn.text)):
                continue
            if joined and turn.may_join and not self.has_voice(joined[-1]):
                previous = joined[-1]
                previous.text = unwrapped(f"{previous.text}\n{turn.text}")
                if turn.speaker != previous.speaker:
                    previous.speaker = None
            else:
                joined.append(turn)
        self.turns = joined

    def _without_sounds(self, text: str) -> str:
        kept = ""
        position = 0
        for enclosed in ENCLOSED.finditer(text):
            kept += text[position : enclosed.start()]
            position = enclosed.end()
            if is_sound(enclosed[0], before=kept.replace(SOUND_GAP, " "), after=text[position:]):
                self.sounds.append(" ".join(enclosed[0].split()))
                colon = None if kept.replace(SOUND_GAP, "").strip() else AFTER_BRACKETS.match(text, position)
                position = colon.end() if colon else position
                kept += SOUND_GAP
            else:
                kept += enclosed[0]
        words = " ".join(unwrapped(kept + text[position:]).replace(SOUND_GAP, " ").split())
        dash = NEW_SPEAKER.match(words) if position else None  # the first of two speakers made only a sound
        return tags.without_angle_brackets(words[dash.end() :] if dash else words)
