"""English numbers, symbols and titles as words.

wetext sees only the spans that hold them: in prose it reads "No." as "number", "Sat" as "Saturday".
"""

import re
from typing import Any

from ttsaccel.text.normalize.numbers import cardinal, spell

MONTH = (
    r"(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b\.?|"
    r"January|February|March|April|May|June|July|August|September|October|November|December"
)
UNIT = (
    r"km/h|mph|[kcm]m|[km]?g|ml|lbs?|oz|ft|[KMGT]B|[kMG]?Hz|kWh?|°[CF]|"
    r"[AP]M|[ap]m|[ap]\.m\.|thousand|[mb]illion|trillion"
)
SPAN = re.compile(
    rf"""(?<![\w.+-])[\w.+-]{{1,64}}@\w[\w.-]*\w | \b(?:https?://|www\.)[\w./-]*\w
    | \b(?:{MONTH})\ \d{{1,2}}(?:st|nd|rd|th)?\b(?![:.,]\d)(?:,?\ \d{{4}}\b)?
    | (?:(?<![\w-])-)? [$£€¥\#]? (?<![A-Za-z])[A-Za-z]{{0,20}} \d+ (?:[.,:/-]\d+)*
      (?:\ ?(?:{UNIT})(?!\w) | [A-Za-z]+)?
    """,
    re.VERBOSE,
)
MONEY = re.compile(r"([$£€])(\d[\d,]{0,20})\.(\d\d)(?!\d| ?(?:thousand|[mb]illion|trillion))")
COINS = {"$": "dollar dollars cent cents", "£": "pound pounds penny pence", "€": "euro euros cent cents"}
TITLES = {"Dr": "doctor", "Mr": "Mister", "Mrs": "Misses", "Ms": "Miz", "Prof": "Professor"}
SYMBOLS = {
    "%": "percent",
    "&": "and",
    "+": "plus",
    "=": "equals",
    "@": "at",
    "×": "times",
    "÷": "divided by",
    "±": "plus or minus",
    "¢": "cents",
    "°": "degrees",
    "½": "one half",
    "¼": "one quarter",
    "¾": "three quarters",
}
PHONE = re.compile(r"(?<![\d-])(?:\((\d{3})\) ?)?(\d{3})-(?![1-9]\d00)(\d{4})(?![\d-])")
# Into forms that are read properly.
REWRITES: list[tuple[str, Any]] = [
    (r"\bNo\. ?(?=\d)|#(?=\d)", "number "),
    ("№ ?", "number "),
    ("[℃℉]", lambda m: "°C" if m[0] == "℃" else "°F"),
    (r"(?<=\d) ?(?:㎡|m²)", " square meters"),
    (r"(?<=\d) ?[µμ]m\b", " micrometers"),
    (r"(?<=[A-Za-z])(?=[$£€]\d)", " "),
    (r"([$£€][\d.,]+)[kK]\b", r"\1 thousand"),
    (r"([$£€][\d.,]+)[mM]\b", r"\1 million"),
    (r"([$£€][\d.,]+)(?:B|bn)\b", r"\1 billion"),
    (r"₹(\d[\d,]*\d|\d)", r"\1 rupees"),
    (r"(?<![\w.])\.(?=\d)", "0."),
    (r"(?<![\d/])(24/7|9/11|50/50|20/20)(?![\d/])", lambda m: m[0].replace("/", " ")),
    (r"(?<=\d)(?: ?(?=[½¼¾])| (?=[1-7]/[2348](?![\d/])))", " and "),
    (r"(?<=\d)–(?=\d)", "-"),
]
ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50}

# The models were trained on "it is" for "it's". But 's is also "has" and "does", and the
# contraction is never wrong, so it is expanded only before words that rule those out.
SUBJECT = r"\b(it|he|she|that|this|there|here|what|where|who|which|how)'s"
COMPLEMENT = r"\d|(?:an?|the|this|that|my|your|his|her|our|their|t?here|very|too|early|late)\b"
PARTICIPLE = (
    r"\b(?:\w+(?:ed|en|wn|ght)|gone|done|got|had|made|said|told|left|put|"
    r"come|become|mean|do|say|want)\b"
)
CLEARLY_IS = re.compile(rf"{SUBJECT}(?= (?:{COMPLEMENT}))(?![^.,;:?!]{{0,80}}{PARTICIPLE})", re.IGNORECASE)


def expand_is(text: str) -> str:
    return CLEARLY_IS.sub(r"\1 is", text)


def money(match: re.Match[str]) -> str:
    names, amounts = COINS[match[1]].split(), (int(match[2].replace(",", "")), int(match[3]))
    parts = [f"{cardinal(str(n), 'en')} {names[2 * i + (n != 1)]}" for i, n in enumerate(amounts) if n]
    return " ".join(parts) or f"zero {names[1]}"


def span(match: re.Match[str]) -> str:
    if decade := re.fullmatch(r"(\d\d)?([1-9]0)s", match[0]):
        century = f"{cardinal(decade[1], 'en')} " if decade[1] else ""
        return century + re.sub("y$", "ie", cardinal(decade[2], "en")) + "s"
    if many := re.fullmatch(r"(\d\d?)00s", match[0]):
        return {"1": "hundreds", "10": "thousands", "20": "two thousands"}.get(
            many[1], f"{cardinal(many[1], 'en')} hundreds"
        )
    if bare := re.fullmatch(r"(-?[\d.,]+)([msh])", match[0]):  # metres, minutes or millions: leave it open
        return f"{normalize(bare[1])} {bare[2]}"
    if years := re.fullmatch(r"((?:1\d|20)\d\d)-((?:1\d|20)\d\d)", match[0]):
        return f"{spell(years[1], 'en')} to {spell(years[2], 'en')}"
    if re.fullmatch(r"[A-Za-z]*\d+(?:\.\d+){2,}", match[0]):  # a version or an address
        return " point ".join(spell(part, "en") for part in match[0].split("."))
    if large := re.fullmatch(r"([$£€])([\d.,]+) ?(thousand|[mb]illion|trillion)", match[0]):
        return f"{spell(large[2], 'en')} {large[3]} {COINS[large[1]].split()[1]}"
    # wetext drops the "one" of "one thousand".
    return re.sub(r"^(negative )?(?=thousand|hundred)", r"\1one ", spell(match[0], "en"))


def roman(match: re.Match[str]) -> str:
    values = [ROMAN[letter] for letter in match[2]]
    total = sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
    return f"{match[1]} {cardinal(str(total), 'en')}"


def normalize(text: str) -> str:
    text = re.sub(rf"\b({'|'.join(TITLES)})\.?(?= [A-Z])", lambda m: TITLES[m[1]], text)
    text = re.sub(r"\b(War|Chapter|Part|Act|Book|Volume) (?!I [a-z'])([IVXL]{1,7})\b", roman, text)
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    text = PHONE.sub(lambda m: ", ".join(" ".join(group) for group in m.groups() if group), text)
    text = SPAN.sub(span, MONEY.sub(money, text))
    text = re.sub(r"\d+", lambda m: f" {cardinal(m[0], 'en')} ", text)
    symbols = f"[{''.join(SYMBOLS)}]"
    return re.sub(rf" ?({symbols})(?=(\w)?)", lambda m: f" {SYMBOLS[m[1]]}{' ' if m[2] else ''}", text)
