"""nano's front end: English to phones."""

import re
import string

import torch

from ttsaccel.models.nano.phones import MARKS, Speller, lexicon, phone_ids, tokens_of
from ttsaccel.text import clean, spans
from ttsaccel.text.frontend import Frontend, drop_marks
from ttsaccel.text.normalize import en

SPELT_OUT = {"AM", "US"}  # in capitals; most acronyms are either in the lexicon as such or absent
SIBILANTS = {"S", "Z", "SH", "ZH", "CH", "JH"}
VOICELESS = {"P", "T", "K", "F", "TH"}
LONGEST_ACRONYM = 4  # letters. A longer unknown word in capitals is read as a word
ASIDE = re.compile(r" ?(?:[—(]|--| [-–] ) ?|\)(?= )")  # dashes and brackets, for which nano has only the comma
SILENT_DOT = re.compile(r"\b([A-Za-z])\.(?=[A-Za-z]\b)|\b([B-HJ-Z])\.(?= [A-Z])")  # inside "a.m.", or after an initial


class Phones(Frontend):
    """Looks words up in a lexicon.

    Args:
        speller: Guesses the phones of a word that the lexicon lacks.
    """

    languages = ("en",)
    longest = 180  # phones: the 45 words at which training stopped
    overhead = 1  # the full stop that ends every training text

    def __init__(self, speller: Speller) -> None:
        self.speller = speller

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        text = clean.strip_accents(drop_marks(text))
        if normalize:
            text = en.normalize(text)
        text = spans.sub(r"\)", "", spans.sub(ASIDE, ", ", text))
        return clean.unify_punctuation(text)

    def can_say(self, character: str) -> bool:
        return character in string.ascii_letters + " ,.?!…'-"

    def encode(self, text: str, lang: str) -> list[int]:
        text = SILENT_DOT.sub(r"\1\2 ", text)
        tokens = tokens_of(text.replace("…", ",").lstrip(" ,.?!'-"))
        if not tokens or tokens[-1] not in MARKS:
            tokens.append(".")
        tokens[-1] = tokens[-1].replace(",", ".")
        all_capitals = text.isupper()
        words = [phones for token in tokens for phones in self.pronounce(token, all_capitals)]
        return phone_ids(words)[1:-1]  # the GPT adds start and stop

    def pronounce(self, token: str, all_capitals: bool) -> list[list[str]]:
        """One word's phones, or several words' if it is spelt out. `all_capitals` describes the whole text."""
        if token in MARKS:
            return [[token]]
        word = token.lower()
        known = lexicon()
        if word in known and (all_capitals or token not in SPELT_OUT):
            return [known[word].split()]
        if word.endswith("'s"):
            *others, last = self.pronounce(token[:-2], all_capitals)
            return [*others, last + possessive_ending(last[-1])]
        is_acronym = token.isupper() and len(token) <= LONGEST_ACRONYM
        if not is_acronym and re.search("[aeiouy]", word):
            with torch.inference_mode():
                phones = self.speller.guess(word)
            if phones:
                return [phones]
        return [letter_name(letter) for letter in word if letter != "'"]


def possessive_ending(last_phone: str) -> list[str]:
    if last_phone in SIBILANTS:
        return ["IH0", "Z"]
    return ["S"] if last_phone in VOICELESS else ["Z"]


def letter_name(letter: str) -> list[str]:
    if letter == "a":  # the lexicon has the article
        return ["EY1"]
    return lexicon()[letter].split()
