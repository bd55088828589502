"""Cuts text that is still arriving into sentences. The cuts never depend on how it was delivered."""

import re
from collections.abc import Iterable, Iterator

from ttsaccel.errors import InputError

LONGEST = 400  # characters to wait for a sentence's end
CLOSERS = "\"'”’)）」』*_"
END = re.compile(
    rf"(?<=[^\s.])[.!?…؟]+[{CLOSERS}]*(?=\s)|[。！？]+[{CLOSERS}]*(?=[^。！？{CLOSERS}])|(?<=\S)[ \t\r]*\n[ \t\r]*\n"
)
# Before a full stop that ends no sentence: an initial, a title, "e.g", or an item's number.
SHORT_FORMS = """St Mt Ft Jr Sr Sra Dr Mr Mrs Ms Prof Capt Col Gen Lt Sgt Gov Sen Rev No vs etc approx [Ff]ig [Vv]ol pp?
Jan Feb Mar Apr Jun Jul Aug Sept? Oct Nov Dec""".split()
SHORT_FORM = re.compile(rf"(?:\b(?:[A-Z]|{'|'.join(SHORT_FORMS)})|\.[a-z]|(?m:^)\s*\d+)\Z")
# A tag, a link or a pronunciation, whole or begun. A cut never falls inside one.
BRACKETED = re.compile(r"\[[^\[\]\n]*\]?|<(?=[^\s\d=])[^<>\n]*>?")


def first_cut(text: str) -> int | None:
    window = BRACKETED.sub(lambda tag: "x" * len(tag[0]), text[:LONGEST])
    for match in END.finditer(window):
        if match[0] != "." or not SHORT_FORM.search(window[: match.start()]):
            return match.end()
    if len(text) < LONGEST:
        return None
    for pattern in (r"[,;:] |[，、；]", r"\s"):
        if ends := [match.end() for match in re.finditer(pattern, window) if match.end() > LONGEST // 4]:
            return ends[-1]
    return LONGEST


def sentences(parts: Iterable[str]) -> Iterator[str]:
    """They join to the whole text."""
    text = ""
    for part in parts:
        if not isinstance(part, str):
            raise InputError(f"Text must arrive as str, not {type(part).__name__}.")
        for start in range(0, len(part), LONGEST):
            text += part[start : start + LONGEST]
            while cut := first_cut(text):
                yield text[:cut]
                text = text[cut:]
    if text:
        yield text
