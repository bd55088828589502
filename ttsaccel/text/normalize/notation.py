"""Ways of writing numbers that all languages share: Roman numerals, dates and Unicode's special forms."""

import re
import unicodedata

from ttsaccel.text.normalize.rules import Match, Rule, lookup

ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50, "C": 100, "D": 500, "M": 1000}
WELL_FORMED_ROMAN = re.compile(r"M{0,3}(?:C[MD]|D?C{0,3})(?:X[CL]|L?X{0,3})(?:I[XV]|V?I{0,3})")
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
FROM_SUPERSCRIPT = str.maketrans(SUPERSCRIPTS + "⁻", "0123456789-")
FROM_SUBSCRIPT = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
FRACTIONS = "¼½¾⅐⅑⅒⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
SAME_SIGNS = str.maketrans("−‐‑‒－／⁄∕＋＝＜＞～〜￥￡％μ⩽⩾≦≧˚∶℅", "-----///+=<>~~¥£%µ≤≥≤≥°:%")
# Three numbers or more that slashes part. Where they are no date, they are a list.
SLASHED_LIST = r"(?<![\d/.])\d[\d.]{0,8}(?:/\d[\d.]{0,8}){2,12}"
# An angle's minutes and seconds, after its degrees.
ARC = r"(?<=\d°) ?(?P<minutes>\d\d?(?:\.\d{1,4})?)['’′](?: ?(?P<seconds>\d\d?(?:\.\d{1,4})?)(?:[\"”″]|''))?"
COMPARISONS = {"<=": "≤", ">=": "≥", "!=": "≠", "==": "=", "+/-": "±"}


def roman_value(numeral: str) -> int | None:
    """Return the value of a Roman numeral in either case, or None if it is not well formed."""
    numeral = numeral.upper()
    if not WELL_FORMED_ROMAN.fullmatch(numeral):
        return None
    values = [ROMAN_VALUES[letter] for letter in numeral]
    total = 0
    for value, following in zip(values, [*values[1:], 0], strict=True):
        total += -value if value < following else value
    return total


def is_date(month: int, day: int) -> bool:
    return 1 <= month <= 12 and 1 <= day <= 31


def plain_fraction(match: Match) -> str:
    """Write "1½" as "1 1/2"."""
    fraction = unicodedata.normalize("NFKC", match["fraction"]).replace("⁄", "/")
    return f"{match['whole']} {fraction}" if match["whole"] else fraction


def plain_letters(match: Match) -> str:
    """Write "㎞" as "km", "℃" as "°C" and "Ⅳ" as "IV". An area keeps its raised 2."""
    letters = unicodedata.normalize("NFKC", match[0]).replace("∕", "/").replace("μ", "µ")
    return letters.replace("2", "²").replace("3", "³")


# Applied with `spaces=False`, before any language's own rules.
PLAIN_FORMS = [
    Rule(f"[{''.join(map(chr, SAME_SIGNS))}]".replace("-", r"\-"), lambda match: match[0].translate(SAME_SIGNS)),
    Rule("[℃℉Ⅰ-ⅿ㎅-㎨㏄]", plain_letters),
    Rule("[₀-₉]", lambda match: match[0].translate(FROM_SUBSCRIPT)),
    Rule(rf"(?:(?P<whole>\d) ?)?(?P<fraction>[{FRACTIONS}])", plain_fraction, needs=FRACTIONS),
    Rule(r"(?<=\d)( ?)[º°] ?(?=[CF](?![A-Za-z]))", r"\1°", needs="º°"),
    lookup(COMPARISONS, r"(?<![=<>])", r"(?![=<>])"),
]
