"""Which language a text is in, among those that IndexTTS speaks."""

import re

HAN = "\u3400-\u9fff"
# An initial, a final and a tone, as in hang2 or XING2.
PINYIN = re.compile(
    r"(?<![A-Za-z\d])(?:[zcs]h|[bpmfdtnlgkhjqxrzcsyw])?"
    r"(?:[iuüv]?(?:a(?:ng|[nio])?|e(?:ng|[nir])?|o(?:ng|u)?)|[iuüv](?:ng|n)?|iu|ui|ng)[1-5](?![\d%]|\.\d)",
    re.IGNORECASE,
)
# Common words that the other language lacks.
SPANISH = set(
    """el la los las un una unos unas de del que y en es está están por para con se su sus al lo le les como más pero
    muy hay tengo tiene tienes tenemos hola gracias buenos buenas días años yo tú ella usted ellos nos te mi sí
    cuesta quiero quiere puedo puede voy vamos va soy estoy fue era ser este esta esto eso cuando donde porque
    también todo todos nada bien hoy ahora aquí hasta desde sobre entre hace hacer dijo comprar necesito veces
    casa""".split()
)
ENGLISH = set(
    """the an of to and in is are was were it that this you i she we they for on with at be have had not my hello his
    her your our their from by as but or if so will would can could do does did what when where who how there
    here call please yes get go up out about just""".split()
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
    # A capital inside a sentence is a name's, as in El Paso, and says nothing.
    plain = re.sub(r"(?<=[a-z,] )[A-Z]\w+|^\w+ (?=[A-Z])", "", text).lower()
    spanish = sum(word in SPANISH for word in re.findall(r"\w+", plain)) + len(re.findall("[¿¡ñáíóú]", plain))
    return "es" if spanish > sum(word in ENGLISH for word in words) else "en"
