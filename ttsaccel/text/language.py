"""Which language a text is in, among those that IndexTTS speaks."""

import re

LANGUAGE_NAMES = {
    "en": "English",
    "zh": "Chinese",
    "es": "Spanish",
    "ja": "Japanese",
    "ar": "Arabic",
    "yue": "Cantonese",
}
HAN = "\u3400-\u9fff"
KANA = "\u3041-\u3096\u30a1-\u30fa"
CJK = "\u1100-\u11ff\u2e80-\ua4cf\ua840-\ud7af\uf900-\ufaff\ufe30-\ufe4f\uff65-\uffdc\U00020000-\U0002ffff"
ARABIC = "\u0621-\u064a"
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
    """Whether most words are toned syllables. A4 or CO2 alone is not pinyin."""
    syllables = PINYIN.findall(text)
    words = re.findall(r"[A-Za-zü]+", text)
    if 2 * len(syllables) <= len(words):
        return False
    return any(len(syllable) > 3 or (syllable.islower() and len(syllable) > 2) for syllable in syllables)


def detect(text: str) -> str:
    """Guess a text's language from its script, and between Spanish and English from its common words.

    Args:
        text: Text without markup.

    Returns:
        "ar", "ja", "zh", "es" or "en". Text that shows no language is English.
    """
    latin_words = re.findall(r"[a-zà-ÿ]+", text.lower())
    han = len(re.findall(f"[{HAN}]", text))
    kana = len(re.findall(f"[{KANA}]", text))
    arabic = len(re.findall(f"[{ARABIC}]", text))
    east_asian = han + kana
    if arabic > max(len(latin_words), east_asian):
        return "ar"
    if east_asian > 0 and 2 * east_asian >= len(latin_words):
        return "ja" if 10 * kana > han else "zh"
    if is_pinyin(text):
        return "zh"
    # A capital inside a sentence is a name's, as in El Paso, and says nothing.
    without_names = re.sub(r"(?<=[a-z,] )[A-Z]\w+|^\w+ (?=[A-Z])", "", text).lower()
    spanish_words = sum(word in SPANISH for word in re.findall(r"\w+", without_names))
    spanish_letters = len(re.findall("[¿¡ñáíóú]", without_names))
    english_words = sum(word in ENGLISH for word in latin_words)
    return "es" if spanish_words + spanish_letters > english_words else "en"
