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
    found = set()
    for file in WORDNET.glob("data.*"):
        found |= set(re.findall(r'"([A-Za-z\',;\- ]+)[.?!]?"', file.read_text("latin-1")))
    if not found:
        raise FileNotFoundError(f"No WordNet data in {WORDNET}: install wordnet-base.")
    split = (tokens_of(phrase.lower().strip(",; ")) for phrase in sorted(found))
    return [p for p in split if p and all(w in lexicon() or w in MARKS for w in p)]


@functools.cache
def vocabulary() -> list[str]:
    return sorted(lexicon())


def ids_of(words: list[str]) -> list[int]:
    return phone_ids([w] if w in MARKS else lexicon()[w].split() for w in words)


def random_text(rng: random.Random, longest: int) -> list[str]:
    """Phrases joined up to a random number of words."""
    length = rng.randint(1, longest)
    words: list[str] = []
    while len(words) < length:
        if words:
            joints = [[","], ["."], ["?"], [rng.choice(JOINERS)], []]
            words += rng.choices(joints, [30, 8, 1, 32, 30])[0]
        rare = rng.random() < 0.07
        words += rng.sample(vocabulary(), rng.randint(1, 3)) if rare else rng.choice(phrases())
    words = words[:length]
    if rng.random() < 0.1:  # repeats are where a speech GPT skips
        at = rng.randrange(len(words))
        words[at:at] = words[at : at + rng.randint(1, 3)] * rng.randint(1, 2)
    return [*tokens_of(" ".join(words).rstrip(",.? ")), "?" if rng.random() < 0.08 else "."]
