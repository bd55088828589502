"""Training text, made of WordNet's example phrases."""

import functools
import random
import re
from pathlib import Path

from ttsaccel.models.nano.phones import MARKS, lexicon, phone_ids, tokens_of

WORDNET = Path("/usr/share/wordnet")  # Debian's wordnet-base
JOINERS = "and but or because when while so if that with for in after before as".split()


@functools.cache
def phrases() -> list[list[str]]:
    """Return the phrases whose every word is in the lexicon, as lists of words and marks."""
    found = set()
    for file in WORDNET.glob("data.*"):
        found |= set(re.findall(r'"([A-Za-z\',;\- ]+)[.?!]?"', file.read_text("latin-1")))
    if not found:
        raise FileNotFoundError(f"No WordNet data in {WORDNET}: install wordnet-base.")
    known = []
    for phrase in sorted(found):
        words = tokens_of(phrase.lower().strip(",; "))
        if words and all(word in lexicon() or word in MARKS for word in words):
            known.append(words)
    return known


@functools.cache
def vocabulary() -> list[str]:
    return sorted(lexicon())


def ids_of(words: list[str]) -> list[int]:
    """Return the phone ids of words and marks."""
    return phone_ids([word] if word in MARKS else lexicon()[word].split() for word in words)


def random_text(rng: random.Random, longest: int) -> list[str]:
    """Join random phrases into a text of about 1 to `longest` words, with a final mark."""
    length = rng.randint(1, longest)
    words: list[str] = []
    while len(words) < length:
        if words:
            joints = [[","], ["."], ["?"], [rng.choice(JOINERS)], []]
            words += rng.choices(joints, [30, 8, 1, 32, 30])[0]
        if rng.random() < 0.07:  # words that the phrases may lack
            words += rng.sample(vocabulary(), rng.randint(1, 3))
        else:
            words += rng.choice(phrases())
    words = words[:length]
    if rng.random() < 0.1:  # repeats are where a speech GPT skips
        start = rng.randrange(len(words))
        repeated = words[start : start + rng.randint(1, 3)]
        words[start:start] = repeated * rng.randint(1, 2)
    text = " ".join(words).rstrip(",.? ")
    final_mark = "?" if rng.random() < 0.08 else "."
    return [*tokens_of(text), final_mark]
