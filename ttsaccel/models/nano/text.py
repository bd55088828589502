"""nano's front end: English to phones."""

import re
import string

import torch

from ttsaccel.models.nano.phones import MARKS, Speller, lexicon, phone_ids, tokens_of
from ttsaccel.text import clean
from ttsaccel.text.frontend import Frontend, drop_marks
from ttsaccel.text.normalize import en

SPELT_OUT = {"AM", "US"}  # in capitals; most acronyms are either in the lexicon as such or absent


class Phones(Frontend):
    languages = ("en",)
    longest = 180  # phones: the 45 words at which training stopped
    overhead = 1  # the full stop that ends every training text

    def __init__(self, speller: Speller) -> None:
        self.speller = speller

    def prepare(self, text: str, lang: str, normalize: bool) -> str:
        text = clean.strip_accents(drop_marks(text))
        text = en.normalize(text) if normalize else text
        return clean.unify_punctuation(re.sub(r" ?(?:[—(]|--| [-–] ) ?|\)(?= )", ", ", text).replace(")", ""))

    def can_say(self, character: str) -> bool:
        return character in string.ascii_letters + " ,.?!…'-"

    def encode(self, text: str, lang: str) -> list[int]:
        # Dots inside "a.m." and after an initial are no pause.
        text = re.sub(r"\b([A-Za-z])\.(?=[A-Za-z]\b)|\b([B-HJ-Z])\.(?= [A-Z])", r"\1\2 ", text)
        tokens = tokens_of(text.replace("…", ",").lstrip(" ,.?!'-"))
        if not tokens or tokens[-1] not in MARKS:
            tokens.append(".")
        tokens[-1] = tokens[-1].replace(",", ".")
        words = [phones for token in tokens for phones in self.pronounce(token, text.isupper())]
        return phone_ids(words)[1:-1]  # the GPT adds start and stop

    def pronounce(self, token: str, shouting: bool) -> list[list[str]]:
        """One word's phones, or several words' if it is spelt out."""
        word, known = token.lower(), lexicon()
        if token in MARKS:
            return [[token]]
        if word in known and (shouting or token not in SPELT_OUT):
            return [known[word].split()]
        if word.endswith("'s"):
            *others, last = self.pronounce(token[:-2], shouting)
            hissing, voiceless = (last[-1] in "S Z SH ZH CH JH".split(), last[-1] in "P T K F TH".split())
            return [*others, last + (["IH0", "Z"] if hissing else ["S"] if voiceless else ["Z"])]
        if not (token.isupper() and len(token) <= 4) and re.search("[aeiouy]", word):
            with torch.inference_mode():
                if phones := self.speller.guess(word):
                    return [phones]
        return [["EY1"] if letter == "a" else known[letter].split() for letter in word if letter != "'"]
