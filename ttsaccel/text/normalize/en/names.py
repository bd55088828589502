"""English titles, abbreviations and Roman numerals, which must be told from ordinary words."""

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.en.words import INNER_DOT
from ttsaccel.text.normalize.notation import roman_value
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, lookup, preceded_by

# Before a name, with or without a full stop.
TITLES = {
    "Dr": "doctor",
    "Mr": "Mister",
    "Mrs": "Misses",
    "Ms": "Miz",
    "Prof": "Professor",
    "Capt": "Captain",
    "Lt": "Lieutenant",
    "Sgt": "Sergeant",
    "Cpl": "Corporal",
    "Pvt": "Private",
    "Cmdr": "Commander",
    "Supt": "Superintendent",
    "Msgr": "Monsignor",
    "Messrs": "Messieurs",
    "Drs": "doctors",
    "Profs": "Professors",
    "Revd": "Reverend",
    "Lieut": "Lieutenant",
    "Cdr": "Commander",
    "Insp": "Inspector",
    "Sra": "Señora",
    "Srta": "Señorita",
    "Mt": "Mount",
    "St": "Saint",
}
# Before a name, and only with a full stop: without one they are words or names.
DOTTED_TITLES = {
    "Gen": "General",
    "Col": "Colonel",
    "Maj": "Major",
    "Adm": "Admiral",
    "Gov": "Governor",
    "Sen": "Senator",
    "Rep": "Representative",
    "Pres": "President",
    "Rev": "Reverend",
    "Hon": "Honorable",
    "Fr": "Father",
    "Det": "Detective",
    "Ft": "Fort",
    "Brig": "Brigadier",
    "Mgr": "Monsignor",
    "DR": "DOCTOR",
    "MR": "MISTER",
    "MRS": "MISSES",
    "MME": "MADAME",
    "MLLE": "MADEMOISELLE",
}
# They also stand alone, and before a particle such as "de".
FRENCH_TITLES = {
    "Mme": "Madame",
    "Mdme": "Madame",
    "Mmes": "Mesdames",
    "Mlle": "Mademoiselle",
    "Mdlle": "Mademoiselle",
    "Mlles": "Mesdemoiselles",
}
AFTER_NAMES = {"Jr": "Junior", "Sr": "Senior", "Esq": "Esquire", "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road"}
ROADS = {"Hwy": "Highway", "Rte": "Route"}
STREETS = {"St": "Street", "Dr": "Drive", "Ln": "Lane"}
BEFORE_NUMBERS = {
    "no": "number",
    "nos": "numbers",
    "p": "page",
    "pp": "pages",
    "ch": "chapter",
    "chap": "chapter",
    "vol": "volume",
    "fig": "figure",
    "ext": "extension",
    "apt": "apartment",
    "ca": "circa",
    "pop": "population",
    "para": "paragraph",
}
ABBREVIATIONS = {
    "e.g": "for example",
    "i.e": "that is",
    "vs": "versus",
    "Dept": "Department",
    "dept": "department",
    "approx": "approximately",
    "Approx": "Approximately",
}

# After these words, a Roman numeral is a cardinal: "Chapter nine".
LABELS = any_of(
    """chapter chapters part parts book books volume vol. act scene canto section article title appendix annex war
    phase stage type class level grade tier episode season psalm sonnet figure table plate bowl lesson unit
    schedule division category round"""
)
# After these, it is an ordinal: "George the third".
RULERS = any_of(
    """Albert Alexander Alfonso Alfred Amenhotep Anne Benedict Boniface Carlos Catherine Charles Christian Clement
    Constantine Darius David Edward Elizabeth Felipe Ferdinand Francis Frederick George Gregory Gustav Harald Harold
    Henri Henry Innocent Isabella Ivan James John Joseph Julius Leo Leopold Louis Ludwig Malcolm Margaret Mary
    Mehmed Napoleon Nicholas Otto Paul Peter Philip Pius Ptolemy Rama Ramesses Ramses Richard Robert Sixtus Thomas
    Thutmose Urban Victor Wilhelm William"""
)
RANKS = any_of("King Queen Pope Emperor Empress Tsar Czar Kaiser Sultan Pharaoh Prince Princess Duke Shah")
SENTENCE_OPENERS = any_of("The A An He She It They We You I His Her Their This That In On At But And Then What When")
# What follows "I" when it is a numeral, and cannot follow the pronoun.
AFTER_NUMERAL_ONE = r"$|[.,:;!?)\]\"”]|['’]s\b| ?[-–—]| \(| (?:of|is|has|and|to|in|ends|begins|covers|reigned|ruled)\b"
RULERS_DEEDS = r" (?:was|died|became|built|founded|came|lost|signed|invaded|conquered|succeeded|ordered|granted)\b"


def is_street(match: Match) -> bool:
    return preceded_by(r"\b\d+[A-Za-z]? (?:[A-Z][\w.]* ){1,3}|\d(?:st|nd|rd|th) ", match)


def read_title(match: Match) -> str:
    """Read "St. Paul", but not "Elm St. He left"."""
    title = match[1]
    if title in STREETS and is_street(match):
        return match[0]
    if followed_by(rf" {SENTENCE_OPENERS} ", match):
        return match[0]
    if title == "St" and preceded_by(r"[a-z,] [A-Z][a-z]+ ", match) and not preceded_by("(?:Mount|Port|Fort) ", match):
        return match[0]
    return TITLES.get(title) or DOTTED_TITLES[title]


def read_street(match: Match) -> str:
    return STREETS[match[1]] if is_street(match) else match[0]


def read_before_number(match: Match) -> str:
    """Read "No. 5", but not "I said no. 5 is too many"."""
    if match[1] in ("no", "fig") and preceded_by(r"\b(?:said|say|says|is|was|or|a) ", match):
        return match[0]
    if match[1].lower() == "pop" and not preceded_by(r"\(|, ", match):
        return match[0]
    if match[1].isupper() and match[1] != "NO":  # an initial
        return match[0]
    return BEFORE_NUMBERS[match[1].lower()]


def is_labelled(match: Match) -> bool:
    numeral = match[0]
    if preceded_by(rf"\b(?i:{LABELS}) (?:[IVXL]{{1,7}}(?:,? and| to| or|,) ){{1,4}}", match) and numeral != "I":
        return True
    if not preceded_by(rf"\b(?i:{LABELS}) ", match):
        return False
    if numeral.islower():
        return len(numeral) > 1 or preceded_by(r"(?i:scene|chapter) ", match)
    if numeral != "I":
        return len(numeral) > 1 or not followed_by(r"-\w", match)
    if preceded_by(r"(?i:world war) ", match):
        return True
    if preceded_by(r"\b[a-z]+ ", match):  # "the part I like"
        is_title = not preceded_by(r"\b(?:the|a|an|this|that|which|each|every|my) (?:\w+ ){1,2}", match)
        return is_title and followed_by(r"$|[.,:;)]| (?:of|is|has|diabetes)\b", match)
    if followed_by(AFTER_NUMERAL_ONE, match):
        return True
    is_title = not preceded_by(r"\b(?i:the|a|an|this|that|each|every|my) (?:\w+ ){1,2}", match)
    return is_title and followed_by(r" (?:[A-Z]|was\b|trials?\b|[a-z]+s\b)", match)


def is_regnal(match: Match) -> bool:
    numeral = match[0]
    has_rank = preceded_by(rf"\b(?i:{RANKS}) (?:[A-Z]\w+ ){{1,2}}", match)
    if not numeral.isupper() or not (has_rank or preceded_by(rf"\b(?=[A-Z])(?i:{RULERS}) ", match)):
        is_heir = preceded_by(rf"\b(?:{RULERS}|[A-Z]\.) (?:[A-Z][a-z]+ )?[A-Z][a-z]+,? ", match)
        return is_heir and numeral in ("II", "III", "IV")
    if len(numeral) > 1:
        return True
    is_initial = followed_by(rf"\. (?!{SENTENCE_OPENERS}\b)[A-Z]", match)
    if (is_initial and not has_rank) or followed_by(r"-\w", match) or preceded_by("(?i:Malcolm) ", match):
        return False
    if numeral != "I" or followed_by(AFTER_NUMERAL_ONE, match):
        return True
    # "Elizabeth I was queen", but "I told Mary I was late" and "To Mary I said nothing".
    if preceded_by(r"\b(?i:told|tell|asked|promised|showed|assured) (?:[A-Z]\w+ ){1,3}", match):
        return False
    if followed_by(r"['’]| (?:am|have|think|know|love|want|hope|will|can|do|don't|said|beg)\b", match):
        return False
    return has_rank or followed_by(RULERS_DEEDS, match)


def stands_alone(match: Match) -> bool:
    """Whether it numbers a heading, an item or a sequel: "IX. The Road", "(iv)", "Rocky II"."""
    numeral = match[0]
    if len(numeral) == 1:
        is_heading = match.start() == 0 and followed_by(r"\. (?:The|A|An|In|Of|On|Introduction)\b", match)
        return is_heading and numeral in "IVX"
    if numeral.islower():
        return preceded_by(r"\(", match) and followed_by(r"\)", match)
    if set(numeral) - set("IVX") or set(numeral) == {"X"}:
        return len(numeral) > 3 and "XXL" not in numeral and set(numeral) != {"X"}
    if preceded_by(r"^|[.!?] |\(", match) and followed_by(r"$|[.:)]", match):
        return True
    if numeral in ("IV", "VI", "XI"):  # also a drip, an editor and a team
        return preceded_by(rf"\b(?!{SENTENCE_OPENERS} )[A-Z][a-z]+ ", match) and not followed_by(
            " (?:fluid|drip|line|bag|now|therapy|antibiotic)", match
        )
    return True


def read_roman(match: Match) -> str:
    value = roman_value(match[0])
    if value is None or (match[0] in ("C", "L") and not preceded_by("CHAPTER |Chapter ", match)):
        return match[0]
    if is_labelled(match):
        return words.cardinal(str(value))
    if value < 40 and is_regnal(match):
        return f"the {words.ordinal(value)}"
    return words.cardinal(str(value)) if stands_alone(match) else match[0]


def read_roman_year(match: Match) -> str:
    value = roman_value(match[0])
    return match[0] if value is None else words.year(value)


def read_double_rank(match: Match) -> str:
    titles = TITLES | DOTTED_TITLES
    return f"{titles[match[1]]} {titles[match[2]]}"


RULES = [
    Rule(r"\b(Lt|Lieut|Maj|Brig|Sgt)\.?[ -](Col|Gen|Gov|Maj)\b\.?(?= [A-Z])", read_double_rank),
    Rule(rf"\b({any_of(TITLES)})\b\.?(?= [A-Z]| (?:and|&) (?:Mrs|Mr|Ms|Dr)\b|(?<=\.)[A-Z][a-z])", read_title),
    Rule(rf"\b({any_of(DOTTED_TITLES)})\.(?= [A-Z])", read_title),
    Rule(
        rf"\b({any_of(FRENCH_TITLES)})\b(?:\.(?=[,;:?!'’]\S| (?!{SENTENCE_OPENERS} )|[,;:?!]))?",
        lambda match: FRENCH_TITLES[match[1]],
    ),
    Rule(rf"\b({any_of(STREETS)})\b{INNER_DOT}", read_street),
    Rule(rf"(?<=[a-z,] )({any_of(AFTER_NAMES)})\b(?! Maria|-\d){INNER_DOT}", lambda match: AFTER_NAMES[match[1]]),
    Rule(rf"\b(?<!\.)((?i:{any_of(BEFORE_NUMBERS)}))\.(?= ?\d|(?<=[lhp]\.) [IVX]+\b(?! [a-z]))", read_before_number),
    Rule(rf"\b({any_of(ABBREVIATIONS)})\b(?!\.\w)(?:\.(?=[ ,:]))?", lambda match: ABBREVIATIONS[match[1]]),
    Rule(r"\b(?:Hwy|Rte)\b\.?(?= \d)", lambda match: ROADS[match[0].rstrip(".")]),
    Rule(r"(?<![\w/])f/(?=\d)", "f", needs="/"),  # a lens's aperture
    Rule(r"(?<![\w.])c\.(?= ?\d{3,4}\b)", "circa"),
    Rule(r"\bNo(s?)(?= \d+(?:[,.)]| and\b)|-\d)-?", r"number\1"),
    Rule(rf"(?<![\w/])(?:etc|&c(?=\.))\b{INNER_DOT}", "et cetera"),
    lookup({"b/c": "because", "w/o": "without", "w/": "with"}, r"(?<![\w/])", r"(?= )"),
    lookup({"WWI": "World War one", "WWII": "World War two"}, r"\b", r"\b"),
    Rule(r"(?<![\w'’&/@#-])(?<!\w\.)(?:[IVXLC]{1,9}|[ivx]{1,6})(?![\w&/+#]|\.\w)", read_roman),
    Rule(r"\bM[MDC][MDCLXVI]{2,12}\b", read_roman_year, needs="M"),
]
