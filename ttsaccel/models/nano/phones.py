"""English words to phone ids: CMUdict, and a small network for the words that it lacks."""

import functools
import itertools
import lzma
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from ttsaccel.models.nano.layers import conv_stack

DATA = Path(__file__).parent / "data"
MARKS = [",", ".", "?"]
CONSONANTS = "B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split()
VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split()
SYMBOLS = ["^", "$", *MARKS, *CONSONANTS, *(v + stress for v in VOWELS for stress in "012")]
SYMBOL_IDS = {symbol: index for index, symbol in enumerate(SYMBOLS)}
START = 0
STOP = 1
WORD_END = len(SYMBOLS)  # added to a word's last phone, in place of a space token
TEXT_IDS = 2 * len(SYMBOLS)
LETTERS = " 'abcdefghijklmnopqrstuvwxyz"


@functools.cache
def lexicon() -> dict[str, str]:
    """Lower-case word to its phones, separated by spaces."""
    lines = lzma.decompress((DATA / "cmudict.txt.xz").read_bytes()).decode().splitlines()
    return dict(line.split(" ", 1) for line in lines)


def tokens_of(text: str) -> list[str]:
    """Words and pause marks. A run of marks counts as its first."""
    text = text.translate(str.maketrans(";:!", ",,."))
    found = re.findall(r"[A-Za-z]+(?:'[A-Za-z]+)*|[,.?][^A-Za-z]*", text)
    return [token[0] if token[0] in MARKS else token for token in found]


def phone_ids(words: Iterable[Sequence[str]]) -> list[int]:
    """Each word is its phones, or a single pause mark."""
    ids = [START]
    for word in words:
        ids += [SYMBOL_IDS[symbol] for symbol in word]
        if word[0] not in MARKS:
            ids[-1] += WORD_END
    return [*ids, STOP]


def letter_ids(word: str) -> list[int]:
    return [LETTERS.index(letter) for letter in f" {word} "]


class Speller(nn.Module):
    """Guesses phones from letters. CTC with two slots a letter; symbol 0 is the blank."""

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.letters = nn.Embedding(len(LETTERS), width)
        self.blocks = conv_stack(6, width)
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, 2 * len(SYMBOLS))

    def forward(self, words: Sequence[str]) -> Tensor:
        """Words of one length to logits, [words, slots, symbols]."""
        ids = torch.tensor([letter_ids(word) for word in words])
        logits = self.head(self.norm(self.blocks(self.letters(ids))))
        return logits.view(len(words), -1, len(SYMBOLS))

    def guess(self, word: str) -> list[str]:
        best = self([word])[0].argmax(-1).tolist()
        return [SYMBOLS[index] for index, _ in itertools.groupby(best) if index != START]
