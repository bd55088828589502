"""Which language a text is in, among those that IndexTTS speaks."""

import re

HAN = "\u3400-\u9fff"
# An initial, a final and a tone, as in hang2 or XING2.
PINYIN = re.compile(
    r"(?<![A-Za-z\d])(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    r"(?:[iuüv]?(?:a(?:ng|[nio])?|e(?:ng|[nir])?|o(?:ng|u)?)|[iuüv](?:ng|n)?|iu|ui|ng)[1-5](?![\d%]|\.\d)",
    re.IGNORECASE,
)
SPANISH = set(
    (
        "el la los las un una unos de del que y en es está están por para con se su al lo "
        "como más pero muy hay tengo tiene hola gracias buenos buenas días años yo mi sí cuesta"
    ).split()
)
ENGLISH = set(
    (
        "the a an of to and in is are was were it that this you i he she we they for on with "
        "at be have has not my hello"
    ).split()
)


def is_pinyin(text: str) -> bool:
    """Mostly toned syllables. A4 or CO2 alone is not."""
    syllables, words = PINYIN.findall(text), re.findall(r"[A-Za-zü]+", text)
    return 2 * len(syllables) > len(words) and any(len(s) > 3 or (s.islower() and len(s) > 2) for s in syllables)


def detect(text: str) -> str:
    def count(letters: str) -> int:
        return len(re.findall(f"[{letters}]", text))

    words = re.findall(r"[a-zà-ÿ]+", text.lower())
    han, kana, arabic = count(HAN), count("\u3041-\u3096\u30a1-\u30fa"), count("\u0621-\u064a")
    if arabic > max(len(words), han + kana):
        return "ar"
    if han + kana and 2 * (han + kana) >= len(words):
        return "ja" if 10 * kana > han else "zh"
    if is_pinyin(text):
        return "zh"
    spanish = sum(word in SPANISH for word in words) + 2 * count("¿¡") + count("ñáíóú") / 2
    return "es" if spanish > sum(word in ENGLISH for word in words) + (len(words) > 4) / 2 else "en"
