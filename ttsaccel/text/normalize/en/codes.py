"""English digits that name something and count nothing: codes, labels and versions."""

import re

from ttsaccel.text.normalize.en import words
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by

# After these words, three digits or more are a code.
CODE_WORDS = any_of(
    """pin pins code codes passcode password passkey otp cvv cvc zip zipcode postcode combination extension ext id
    isbn ssn iban phone telephone tel fax hotline dial dialed dialled dialing call called calling""",
)
# After these, digits are a code if there are five or more, or if "number" stands between.
RECORD_WORDS = any_of(
    """account acct order tracking serial confirmation reference ref booking ticket invoice case card policy member
    membership license licence passport routing badge reservation customer employee student security mobile cell
    claim transaction verification contact text my your his her our their""",
)
LINKS = (
    r"(?:(?: (?:is|was|are|be|will|now|still|to|me|us|at|on|number|no\.|reads|changed|set|for \w+(?: \w+)?)\b\.?){0,4})"
)
OPENING = r"(?:'s|[.:=]|(?<=code),|(?<=pin),)? ?[#\"'“‘(]?"
CODE_CUE = rf"(?i:\b{CODE_WORDS}{LINKS}{OPENING}|\b(?:card|account|number|phone) end(?:ing|s)(?: in| with)? )"
SECOND_CODE_CUE = r"(?i:\b(?:pins|codes|dial|call))(?: are|:)? \d{3,10}(?:,| and| or) "
NUMBERED_RECORD_CUE = rf"(?i:\b{RECORD_WORDS} ?(?:number|no\.?|#){LINKS}{OPENING})"
RECORD_CUE = rf"(?i:\b(?!(?:my|your|his|her|our|their) ){RECORD_WORDS}(?: is)?{OPENING}|#|\bnumber )"
CODE_FOLLOWS = rf"(?i: (?:is|as) (?:your|the|my) (?:[\w-]+ ){{0,3}}{CODE_WORDS}\b)"
AMOUNT_FOLLOWS = r" (?:dollars|euros|pounds|times|people|lines|characters|digits|years|days|miles)\b"
# After these, three or four digits are said in pairs.
LABELS = any_of("room rm suite apartment apt flat flight flt route highway hwy interstate gate boeing airbus error")
# After these too, unless a plural follows: "train 2640", but "train 250 workers".
VERB_LABELS = any_of("train bus box unit platform cabin locker house")
AIRLINES = any_of(
    """United Delta American Southwest JetBlue Alaska Lufthansa Qantas Emirates Ryanair Airlines Airways
    AA AF BA DL EK KLM LH QF TWA UA"""
)
GUNS = any_of("caliber calibre cal revolver pistol rifle handgun automatic magnum special colt bullet slug cartridge")
CALIBERS = any_of("22 32 38 44 45 303 357")
BATTING_CUE = r"(?i:\b(?:bats|batted|batting|hit|hits|hitting|batting average(?: of| is| was)?)) "
LABEL_CUE = (
    rf"\b(?i:{LABELS})(?:s \d{{3,4}}(?:,| and| or)|s|\.)?:? (?:number:? (?:is )?)?(?:[A-Z][A-Z\d] )?|\b[A-Z]{{1,3}}"
)

# Not inside a longer number, a time, a date or an amount.
START = r"(?<![\d$£€¥/])(?<!\d[.,:-])"
END = r"(?![\d%/]|[.,:-]\d)"


def in_groups(written: str) -> str:
    """Say each digit, with a pause between groups."""
    groups = re.findall(r"\d+", written)
    spoken = ", ".join("eight hundred" if group == "800" else words.digits(group) for group in groups)
    return f"plus {spoken}" if written.startswith("+") else spoken


def is_code(match: Match) -> bool:
    written = match[0]
    if followed_by(CODE_FOLLOWS, match) or preceded_by(SECOND_CODE_CUE, match):
        return True
    if preceded_by(CODE_CUE, match) or preceded_by(NUMBERED_RECORD_CUE, match):
        if followed_by(AMOUNT_FOLLOWS, match):
            return False
        # "Call 200 people" counts them, but "code 4417 opens the door" does not.
        return not (written.endswith("0") and words.counts_something(match))
    is_typed = preceded_by(r"(?i:\b(?:enter|type|use|key in|punch in)) ", match)
    if is_typed and len(written) > 3 and not written.endswith("00") and not words.counts_something(match):
        return True
    if len(written) < 5 or written.endswith("000") or not re.fullmatch(r"\d+(?:-\d+)?", written):
        return False
    if preceded_by(r"[A-Z]", match):
        return True
    if words.counts_something(match) and not preceded_by("#|number ", match):
        return False
    return (preceded_by(RECORD_CUE, match) and not written.endswith("00")) or (
        len(written) >= 10 and written.isdecimal()
    )


def read_code(match: Match) -> str:
    return in_groups(match[0]) if is_code(match) else match[0]


def read_mixed_code(match: Match) -> str:
    """Read a code of letters and digits, such as A7X92B, one character at a time."""
    is_mixed = re.search(r"\d", match[0]) and not match[0].isdecimal()
    if not is_mixed or not (preceded_by(CODE_CUE, match) or preceded_by(NUMBERED_RECORD_CUE, match)):
        return match[0]
    return " ".join(words.digits(character) or character for character in match[0])


def read_chain(match: Match) -> str:
    """Read 978-0-306 by digits, and a short chain such as 4-4-2 by numbers. Dates are left."""
    if re.fullmatch(r"\d{4}-\d\d?-\d\d?|\d\d?-\d\d?-\d{4}", match[0]):
        return match[0]
    groups = match[0].split("-")
    if max(map(len, groups)) <= 2:
        return " ".join(map(words.cardinal, groups))
    return in_groups(match[0])


def read_version(match: Match) -> str:
    if re.fullmatch(r"\d\d?\.\d\d?\.(?:19|20)\d\d|(?:19|20)\d\d\.\d\d\.\d\d", match[0]):  # a date
        return match[0]
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3}){1,3}\.000", match[0]):  # thousands, grouped as in Europe
        return match[0].replace(".", ",")
    parts = match[0].split(".")
    if len(parts) == 4 and len(parts[0]) > 1:  # a network address
        return " dot ".join(map(words.digits, parts))
    return " point ".join(map(words.cardinal, parts))


def read_label(match: Match) -> str:
    is_label = preceded_by(LABEL_CUE, match)
    if preceded_by(rf"\b(?:(?i:{VERB_LABELS}|{LABELS}s)|{AIRLINES}) (?:number )?", match):
        is_label = not words.counts_something(match) or followed_by(" (?:leaves|departs|arrives|lands|stops)", match)
    if re.fullmatch(r"7[0-8]7", match[0]) and preceded_by(r"\b(?i:the|a) ", match):  # an airliner
        is_label = not words.counts_something(match)
    if not is_label or preceded_by(r"USD|EUR|GBP|JPY|AD", match):
        return match[0]
    return words.in_pairs(match[0])


def read_bare_decimals(match: Match) -> str:
    """A gun's caliber and a batting average are said without their point: "a .38", "he hit .312"."""
    written = match[0].removeprefix(".")
    stands_for_gun = preceded_by(r"\b(?i:a|his|her|my|the) ", match) and followed_by("[.,;!?]| (?:in|from|and) ", match)
    is_caliber = followed_by(rf"[ -](?i:{GUNS})s?\b", match) or (stands_for_gun and re.fullmatch(CALIBERS, written))
    is_average = len(written) == 3 and preceded_by(BATTING_CUE, match)
    if not (is_caliber or is_average):
        return match[0]
    return words.in_pairs(written) if len(written) == 3 else words.cardinal(written)


RULES = [
    Rule(r"(?<![\w.])\.[1-9]\d\d?(?![\d%])", read_bare_decimals),
    Rule(r"(?<=[A-Z]-)([1-9]\d)s\b", lambda match: words.plural(words.cardinal(match[1])), needs="-"),  # B-52s
    # A law's clause, as in 4(b)(2).
    Rule(r"(?<=\d)(?:\((?:[a-z]|\d\d?)\)){2,5}", lambda match: match[0].replace("(", " ").replace(")", ""), "("),
    Rule(r"(?<![CF])#(?=\d)(?!\d+[A-Za-z]{2})", "number", needs="#"),
    Rule(rf"{START}\d{{4}}(?: \d{{4}}){{3}}{END}", lambda match: in_groups(match[0])),  # a bank card
    Rule(rf"{START}\d{{1,12}}(?:-\d{{1,12}}){{2,12}}{END}", read_chain, needs="-"),
    Rule(r"\b[A-Z\d]{4,24}\b", read_mixed_code),
    # Digits grouped by spaces, as in 45 000, are a quantity unless a word says that they are a code.
    Rule(rf"{START}\d{{3,40}}(?:[ -]\d{{2,8}}){{0,5}}{END}", read_code),
    Rule(
        r"(?<![\d.,])(?<!\d )[1-9]\d{0,2}(?: \d{3}){0,3} 0\d\d(?: \d{3}){0,3}(?!\d)",
        lambda match: match[0].replace(" ", ","),
    ),
    Rule(r"(?<![\d.])\d{1,9}(?:\.\d{1,9}){2,8}(?!\d)", read_version),
    Rule(r"\b401 ?(?:\([kK]\)|[kK]\b)", "four oh one K"),
    Rule(r"\b(?:480|720|1080|1440|2160)(?=[pi]\b)", lambda match: words.in_pairs(match[0])),
    Rule(rf"{START}\d{{3,4}}{END}", read_label),
]
