"""Tells a speaker's label in subtitles from the start of a sentence."""

import re
from collections import Counter

from ttsaccel.batch.readers.cues import Cue
from ttsaccel.text.language import HAN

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
ROLE = re.compile(
    r"(?:(?:old|young|little|male|female|second|another) )?(?:(?:wo)?m[ae]n|boy|girl|child|narrator|announcer|voice"
    r"|reporter|speaker|interviewer|all|both|crowd|hombre|mujer|narradora?)(?: #?\d+| (?:on|over) \w+)?",
    re.IGNORECASE,
)
OPENING_WORDS = re.compile(r"^(?:- ?)?([^:：\n]{1,40})[:：]", re.MULTILINE)
FEWEST_RECURRENCES = 3  # of the same words before a colon, for them to be a name however they are spelt


class LabelFinder:
    """Judges the words before a colon by how the whole file marks its speakers.

    Args:
        cues: The file's cues, without their markup.
    """

    def __init__(self, cues: list[Cue]) -> None:
        # Once or twice in a whole film, a capitalised word and a colon are speech, as in "Paris: A city".
        titled_count = sum(len(TITLED_LABEL.findall(cue.text)) for cue in cues)
        self.has_titled_labels = len(cues) <= SHORT_FILE or titled_count >= FEWEST_RECURRENCES
        self.counts = Counter(name.strip() for cue in cues for name in OPENING_WORDS.findall(cue.text))

    def is_label(self, name: str, speech: str) -> bool:
        """Whether `name` is a speaker's, where `speech` is what follows its colon."""
        first = speech.strip()[:1]
        if speech[:1].isdigit() and name[-1:].isdigit():  # a time
            return False
        if ROLE.fullmatch(name):
            return True
        recurs = self.counts[name] >= FEWEST_RECURRENCES
        if CJK_NAME.fullmatch(name):
            return not CJK_LEAD_IN.search(name) and (recurs or not first.isdigit())
        words = [word for word in name.split() if word.lower() not in NAME_JOINERS]
        if not 1 <= len(words) <= 3 or not all(map(NAME_WORD.fullmatch, words)) or not name[0].isalpha():
            return False
        has_title = words[0].lower() in ("mr.", "mrs.", "ms.", "dr.")
        lettered = words[-1] in ("A", "Q")  # an interview's Q and A, or SPEAKER A
        if not has_title and any(word.lower() in LEAD_INS for word in words[: -1 if lettered else None]):
            return False
        if recurs or name.removeprefix("Mc").isupper():
            return True
        is_capitalised = name[0].isupper() and not any(word[0].islower() for word in words)
        is_adverb = name.endswith(("ally", "tly", "sly", "ely", "mente")) and len(name) > 6
        starts_sentence = not first.islower() and not first.isdigit()
        return self.has_titled_labels and is_capitalised and not is_adverb and starts_sentence
