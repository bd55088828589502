"""Finds the speech in a cue: who says what, without markup, sounds and speakers' labels."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from ttsaccel.batch.readers import tags
from ttsaccel.batch.readers.cues import Cue
from ttsaccel.batch.readers.paragraphs import ends_sentence, unwrapped
from ttsaccel.text.language import HAN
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
MUSIC_NOTES = re.compile(r"[♩♪♫♬🎵🎶¶]|(?<!\S)#(?!\S)")
MUSIC_DESCRIPTION = re.compile(r"[♪♫](?: ?[^\W\d]+){0,2} ?m[uú]sica?(?: play(?:s|ing)| continues)? ?[♪♫]", re.I)
NEW_SPEAKER = re.compile(r"[-–—](?!\d)\s*|>>+\s*")
# A label in capitals after a sentence, or >>, starts a turn in the middle of a line.
MID_LINE_TURN = re.compile(r"(?<=[.!?…]) (?=(?:- ?)?[A-Z]{2,20}(?: [A-Z\d]{1,20})?: )| (?=>>)")
BRACKET_LABEL = re.compile(r"[\[(（【]([^\[\]()（）【】:：]{1,40})[\])）】]([:：]?)")
COLON_LABEL = re.compile(r"([^:：\[\]()（）]{1,40})([(\[（][^\[\]()（）]{1,60}[)\]）])?\s?[:：](?!//)")
TITLED_LABEL = re.compile(r"^(?:- ?)?[A-ZÀ-Þ][a-zà-ÿ]+\.?(?: [A-ZÀ-Þ\d]\w*){0,2}:(?: [^a-z\d]|$)", re.MULTILINE)
SHORT_FILE = 30  # cues
NAME_WORD = re.compile(r"[^\W\d_][\w.'’-]*|#?\d{1,3}")
NAME_JOINERS = {"on", "over", "in", "the", "and", "&", "de", "del", "van", "von"}
CJK_NAME = re.compile(rf"[{HAN}\u30a0-\u30ff·]{{1,5}}[A-Z\d]?")
# Words that stand before a colon in ordinary speech.
LEAD_INS = frozenset(
    """warning caution danger attention notice note alert update breaking news remember listen look see wait watch okay
    ok so well now then next first second third last finally also plus but yes no please sorry again example question
    answer problem solution result results reason fact tip hint rule rules step part chapter episode lesson number
    option plan goal target status subject title date time day today tomorrow tonight name address location
    destination mission objective summary conclusion translation correction reminder important error total score
    price cost age cause verdict quote moral source password code p.s. ps i you we they he she it this that there here
    a an my your our his her their one two three is are was said says what why how who to of for from like think
    imagine consider monday tuesday wednesday thursday friday saturday sunday
    aviso atención advertencia cuidado peligro nota ojo mira oye escucha recuerda pregunta respuesta ejemplo paso regla
    primero segundo capítulo bueno dijo dice el la es""".split()
)
CJK_LEAD_IN = re.compile(
    "[说說道问問答是想喊叫写着了我你他她这這那第]|如下|比如|例如|注意|警告|记住|記住|提示|通知|原因|结果|时间|地点|首先|总之"
)
ENCLOSED = re.compile(
    r"\[(?!\s*(?:voice|pause)\s*[:：])[^\[\]]{0,200}\]|【[^【】]{0,200}】"
    r"|[(（][^()（）]{0,200}[)）]|(?<!\*)\*[^*\s][^*]{0,60}\*(?!\*)|<[^<>|\s][^<>|]{0,60}>",
    re.IGNORECASE,
)
SOUND_WORD = re.compile(
    r"\b(?:laugh|chuckl|giggl|sigh|gasp|groan|grunt|moan|sob|cough|sniff|sniffl|sneez|scoff|scream|shout|yell|whisper"
    r"|mumbl|mutter|stammer|stutter|pant|inhal|exhal|snor|snort|hum|whistl|gulp|whimper|cheer|clap|knock|slam|creak"
    r"|beep|buzz|bark|growl|roar|rumbl|crash|bang|thud|click|chatter|honk|footstep|gunshot|siren|explosion)"
    r"(?:e?s|.?ing|e|ter)?\b"
    r"|\b(?:applause|music|thunder|silence|static|inaudible|indistinct(?:ly)?|unintelligible|crosstalk|cries|crying"
    r"|clears|ring(?:s|ing)|singing|speaking|softly|quietly|bleep|door|risas?|ríe|suspira|susurra|grita|llora|tose"
    r"|aplausos|música)\b"
    r"|笑|叹|嘆|哭|咳|泣|ため息|拍手|音乐|音樂|音楽|[声聲音]\W*$",
    re.IGNORECASE,
)
PERSONAL_WORD = re.compile(r"\b(?:i|you|we|me|my|your|yo|tú|te|mi)\b|[我你私僕俺]", re.IGNORECASE)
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


def has_titled_labels(cues: list[Cue]) -> bool:
    """Whether "Mary:" is a label in this file. Once or twice in a whole film, it is speech, as in "Paris: A city"."""
    return len(cues) <= SHORT_FILE or sum(len(TITLED_LABEL.findall(cue.text)) for cue in cues) > 2


class CueSpeech:
    """Splits a cue into its speakers' turns.

    Args:
        cue: A cue that has been through `without_markup`.
        is_voice: Whether a name is a voice's.
        titled_labels: Whether a label that names no voice may have small letters.

    Attributes:
        turns: The turns that have something to say.
        sounds: The descriptions of sounds and the music notes that were left out.
        labels: The speakers' labels that were left out.
    """

    def __init__(self, cue: Cue, is_voice: Callable[[str], bool], titled_labels: bool) -> None:
        self.titled_labels = titled_labels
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
        for line in MID_LINE_TURN.sub(self._break_line, text).split("\n"):
            self._add_line(line.strip())

    @staticmethod
    def _break_line(space: re.Match[str]) -> str:
        in_name = space.string[: space.start()].endswith(("MR.", "MRS.", "MS.", "DR.", "SGT.", "LT.", "CAPT.", "PROF."))
        return " " if in_name or is_abbreviation(space.string, space.start() - 1) else "\n"

    def _drop_sound(self, sound: re.Match[str]) -> str:
        self.sounds.append(sound[0])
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
        is_label = (starts_sentence or name.isupper()) and looks_like_label(name, rest, self.titled_labels)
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
            if is_sound(enclosed[0], before=kept, after=text[position:]):
                self.sounds.append(" ".join(enclosed[0].split()))
                colon = None if kept.strip() else AFTER_BRACKETS.match(text, position)
                position = colon.end() if colon else position
                kept += " "
            else:
                kept += enclosed[0]
        return tags.without_angle_brackets(unwrapped(kept + text[position:]))


def looks_like_label(name: str, speech: str, may_be_titled: bool) -> bool:
    """Whether the words before a colon are a speaker's name, and not the start of a sentence or a time."""
    if speech[:1].isdigit() and name[-1:].isdigit():
        return False
    if CJK_NAME.fullmatch(name):
        return not CJK_LEAD_IN.search(name) and not speech.strip()[:1].isdigit()
    words = [word for word in name.split() if word.lower() not in NAME_JOINERS]
    if not 1 <= len(words) <= 3 or not all(map(NAME_WORD.fullmatch, words)) or not name[0].isupper():
        return False
    is_lettered = words[-1] in ("A", "Q")  # an interview's Q and A, or SPEAKER A
    if any(word.lower() in LEAD_INS for word in words[: -1 if is_lettered else None]):
        return False
    if name.removeprefix("Mc").isupper():
        return True
    first = speech.strip()[:1]
    is_capitalised = all(not word[0].islower() for word in words)
    is_adverb = name.endswith(("ally", "tly", "sly", "ely", "mente")) and len(name) > 6
    return may_be_titled and is_capitalised and not is_adverb and not first.islower() and not first.isdigit()


def is_sound(enclosed: str, before: str, after: str) -> bool:
    """Whether words in brackets or between stars describe a sound. An aside within a sentence is speech."""
    opener = enclosed[0]
    words = enclosed[1:-1].strip()
    if opener == "[":
        return True
    if PERSONAL_WORD.search(words):
        return False
    starts_line = not before.rstrip(" ").rpartition("\n")[2]
    fills_line = starts_line and after.lstrip(" ").startswith("\n")
    is_described = bool(SOUND_WORD.search(words)) and len(words.split()) <= 6
    if opener in "*<":
        return is_described and (fills_line or opener == "<" or words.endswith(("s", "ing")))
    if is_described:
        return True
    letters = sum(map(str.isalpha, words))
    is_sentence = ends_sentence(words) and (len(words.split()) > 3 or words[-1] in "?？")
    if is_sentence or not letters or (letters == 1 and words.isascii()):
        return False
    before = before.rstrip()
    return not before or before[-1] in "-–—" or ends_sentence(before) or (fills_line and not after.strip())
