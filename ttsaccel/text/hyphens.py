"""Rejoins words that were divided at the end of a line."""

import re

SOFT_HYPHENS = "\xad¬"  # the second is how scanners write the first
# A hyphen that touches a word, the line break after it, and the indent of the next line.
LINE_END_HYPHEN = re.compile(rf"(?<=[^\W_])([-‐{SOFT_HYPHENS}])[ \t]{{0,9}}(?:\r\n|[\r\n])[ \t\f]{{0,80}}(?=[^\W_])")
CONTEXT = 40  # characters
# These keep their hyphen, as in "well-known", unless only an ending follows.
COMPOUND_OPENERS = frozenset(
    "self well half ill ex non twenty thirty forty fifty sixty seventy eighty ninety great old one two three".split()
)
COMPOUND_CLOSERS = frozenset("old known looking fashioned shaped haired eyed minded like law".split())
ENDING = re.compile(r"ish\w*|less\w*|ness|ing|ly|e[dr]|est|sense|self")
# "ex-" is a word of its own only before these.
FORMER = frozenset("wife husband boyfriend girlfriend president partner convict soldier".split())
SUSPENDED = re.compile(r"(?:and|or|to|y|o) [^\W_]+-\w")  # "pre- and post-war"
NEW_START = re.compile(r"(?:I|you|we|she|they|never|what|oh|uh|um|wait|just)\b")  # after speech that breaks off


def keeps_hyphen(first: str, second: str) -> bool:
    """Whether the two parts are a compound, which has its hyphen anywhere in a line."""
    if "-" in first or "-" in second or not (first + second).isalpha():
        return True
    if second[0].isupper():
        return not (first + second).isupper()
    if first.lower() == "ex":
        return second in FORMER
    if first.lower() == "ill":
        return second.endswith(("ed", "will"))
    is_compound = first.lower() in COMPOUND_OPENERS or (second in COMPOUND_CLOSERS and len(first) > 3)
    return is_compound and not ENDING.fullmatch(second)


def joint(hyphen: re.Match[str]) -> str:
    """What stands for a match of `LINE_END_HYPHEN` in running text: nothing, or the hyphen."""
    if hyphen[1] in SOFT_HYPHENS:
        return ""
    before = hyphen.string[max(0, hyphen.start() - CONTEXT) : hyphen.start()]
    after = hyphen.string[hyphen.end() : hyphen.end() + CONTEXT]
    first = re.split(r"[^\w-]", before)[-1]
    second = re.split(r"[^\w-]", after)[0].rstrip("-")
    is_cased = first[-1].lower() != first[-1].upper() or first[-1].isdigit()
    if not is_cased or SUSPENDED.match(after) or NEW_START.match(after):
        return hyphen[0]
    return "-" if keeps_hyphen(first, second) else ""
