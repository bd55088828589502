"""Spanish numbers, times and money as words."""

import re

from ttsaccel.text.normalize.numbers import cardinal, rules

NUMBER = r"[1-9]\d{0,2}(?:\.\d{3})+(?!\d)|[1-9]\d{0,2}(?:,\d{3}){2,}(?!\d)|\d+"
COINS = {
    "€": "euro euros céntimo céntimos",
    "$": "dólar dólares centavo centavos",
    "£": "libra libras penique peniques",
}
AMOUNT = rf"({NUMBER})(?:[.,](\d\d?))?(?!\d)"
MONTHS = ("enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre").split()
NOT_NOUNS = set(
    "de del y o a al en por para con que es son más menos tras las los nos les sus contra hasta ya era".split()
)
# After these, a number is a name or a year, and agrees with nothing.
LABEL = re.compile(r"\b(?:capítulo|número|página|año|parte|sala|línea|el|la|del|al) $", re.IGNORECASE)


def said(digits: str, noun: str = "") -> str:
    """A number that ends in "uno" agrees with its noun, whose gender is guessed from its ending."""
    words = cardinal(re.sub(r"\D", "", digits), "es")
    if not noun or noun in NOT_NOUNS:
        return words
    if re.search("(?:as?|ión|iones|dad|dades|vez|veces)$", noun) and not re.fullmatch(
        "días?|.*(?:ble|gra|te|io)mas?", noun
    ):
        return re.sub("uno$", "una", re.sub("ientos(?!.*mill)", "ientas", words))
    return re.sub("uno$", "un", re.sub("veintiuno$", "veintiún", words))


def money(sign: str, whole: str, cents: str | None) -> str:
    names, amounts = COINS[sign].split(), [whole, str(int((cents or "0").ljust(2, "0")))]
    parts = [f"{said(n, names[2 * i])} {names[2 * i + (n != '1')]}" for i, n in enumerate(amounts) if n != "0"]
    return re.sub("(millón|millones) (?=[edl][uói])", r"\1 de ", " con ".join(parts)) or f"cero {names[1]}"


def ordinal(match: re.Match[str]) -> str:
    kind = "spellout-ordinal-" + ("feminine" if match[2] == "ª" else "masculine")
    return rules("es").format_number(int(match[1]), ruleset_names=[kind]).text


def normalize(text: str) -> str:
    text = re.sub(r"\b([13])er\b", lambda m: "primer" if m[1] == "1" else "tercer", text)
    text = re.sub(r"([€$£]) ?([\d.,]+) (millón|millones)", lambda m: f"{m[2]} {m[3]} de {COINS[m[1]].split()[1]}", text)
    text = re.sub(r"([€$£] ?\d{1,3}),(\d{3})(?![\d,])", r"\1\2", text)
    text = re.sub(rf"(?<![\d.,]){AMOUNT} ?([€$£])", lambda m: money(m[3], m[1], m[2]), text)
    text = re.sub(rf"([€$£]) ?{AMOUNT}", lambda m: money(m[1], m[2], m[3]), text)
    text = re.sub(
        r"\b0?(\d\d?)/0?([1-9]|1[0-2])/(\d{4})\b", lambda m: f"{m[1]} de {MONTHS[int(m[2]) - 1]} de {m[3]}", text
    )
    text = re.sub(
        r"\b(\d\d?):([0-5]\d)\b",
        lambda m: f"{said(str(int(m[1])), 'horas')} " + ("en punto" if m[2] == "00" else f"y {said(str(int(m[2])))}"),
        text,
    )
    text = re.sub(r"\b(\d{1,3})\.?([ºª])(?![CF])", ordinal, text)
    text = re.sub(r" ?%", " por ciento", re.sub(r"(?<![\w-])-(?=\d)", "menos ", text))

    def number(match: re.Match[str]) -> str:
        if match[2]:
            return f"{said(match[1])} coma {said(match[2])}"
        noun, before = match[3] or "", match.string[max(0, match.start() - 12) : match.start()]
        counts = (match[1] == "1") != noun.endswith("s") and not LABEL.search(before)
        return said(match[1], noun if counts else "")

    return re.sub(
        rf"({NUMBER})(?:[.,](\d+))?(?=(?: ([a-zà-ÿ]+))?)",
        number,
        re.sub(r"(?<=[^\W\d])(?=\d)|(?<=\d)(?=[^\W\d])", " ", text),
    )
