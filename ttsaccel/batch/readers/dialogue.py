"""Finds the quoted speech in a book's paragraphs."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttsaccel.batch.readers import tags
from ttsaccel.batch.readers.paragraphs import Paragraph
from ttsaccel.text.language import CJK

TOGGLE = "\0"  # marks where speech starts or ends: no text holds it
# Each opening quote, and the quotes that may close it.
CLOSERS = {
    "“": '”"',
    '"': '"”',
    "＂": "＂",
    "„": "“”",
    "‘": "’",
    "'": "'",
    "«": "»",
    "»": "«",
    "‹": "›",
    "「": "」",
    "『": "』",
    "〝": "〞〟",
}
SINGLE = "‘'"
OPENER = re.compile(f"[{''.join(CLOSERS)}]")
CJK_CHARACTER = re.compile(f"[{CJK}，：！？]")
ELISION = re.compile(r"(?:t(?:is|was|were|would|il)|em|cause|bout|n|round)\b|\d\ds?\b", re.IGNORECASE)
APOSTROPHE = re.compile(r".(?=[A-Za-zÀ-ÿ\d])|(?<=s). |(?<=in). ")  # don't, the boys' room, goin' home
PUNCTUATION = ".,;:!?…—–-。，；：！？、～"
TRAILING = re.compile(r"[.,;:!?…。，；：！？、]*")
# Words that lead to a name or a title, and never to speech.
DETERMINER = re.compile(r"(?i:\b(?:the|an?|his|its|their|our|my|your|el|la|los|las|una?|del|al)|[a-z]{3}['’]s)$")
NAMING_WORD = re.compile(
    r"\b(?:called|named|nicknamed|titled|entitled|labell?ed|marked|dubbed|termed|signed|spelt|spelled|name|title|word"
    r"|term|as|of|in|on|at|to|from|for|about|like|is|are|was|were|and|or|read|play(?:ed|ing)|watched|sang"
    r"|call(?:s|ed)? (?:it|him|her|them|me)|llamad[oa]|titulad[oa]|de|en|como)$"
)
DEFINITION = re.compile(r" (?:is|was|are|were|has|had|means|meant)\b")
LONGEST_TITLE = 10  # words
LONGEST_SPEECH = 20  # paragraphs, if none of them opens its quote again
SHORTEST_PHRASE = 5  # words, for a quotation with no punctuation to count as speech


class Quotation(NamedTuple):
    start: int
    end: int  # past its closing quote, or the end of the paragraph
    opener: str
    is_closed: bool


def marked(paragraphs: Sequence[Paragraph]) -> Iterator[str]:
    """Mark the quoted speech.

    Speech may run over paragraphs: each opens its quote again, as in English, or starts with », as in Spanish, or the
    quote simply closes in a later one. Headings, and terms in quotes within a sentence, are not speech.

    Args:
        paragraphs: A book's paragraphs.

    Returns:
        Each paragraph's text, with `TOGGLE` before and after each stretch of speech.
    """
    unclosed: str | None = None  # the quote that the paragraph before left open
    for index, paragraph in enumerate(paragraphs):
        text = paragraph.text
        if paragraph.level or paragraph.chapter is not None:
            unclosed = None
            yield text
            continue
        if unclosed and not continues(unclosed, paragraphs[index : index + LONGEST_SPEECH]):
            unclosed = None
        following = paragraphs[index + 1 : index + 2]
        next_text = following[0].text if following else ""
        speech = [found for found in quotations(text, unclosed) if is_speech(text, found, next_text)]
        unclosed = speech[-1].opener if speech and not speech[-1].is_closed else None
        parts = []
        position = 0
        for quotation in speech:
            trailing = TRAILING.match(text, quotation.end)
            end = trailing.end() if trailing else quotation.end
            parts += [text[position : quotation.start], text[quotation.start : end]]
            position = end
        yield TOGGLE.join([*parts, text[position:]])


def continues(opener: str, paragraphs: Sequence[Paragraph]) -> bool:
    """Whether speech that was left open goes on in the first of these paragraphs."""
    if paragraphs[0].text.startswith((opener, "»") if opener == "«" else opener):
        return True
    for paragraph in paragraphs:
        if paragraph.level or paragraph.chapter is not None:
            return False
        text = paragraph.text
        closing = closing_index(text, opener, 0)
        reopening = next((match for match in re.finditer(opener, text) if opens(text, match.start())), None)
        if closing is not None or reopening:
            return closing is not None and (not reopening or closing < reopening.start())
    return False


def quotations(text: str, unclosed: str | None) -> Iterator[Quotation]:
    """The outermost quotations of a paragraph. `unclosed` is a quote that is open at its start."""
    position = 0
    if unclosed:
        closing = closing_index(text, unclosed, 1)
        position = len(text) if closing is None else closing + 1
        yield Quotation(0, position, unclosed, closing is not None)
    never_closed = set()
    for match in OPENER.finditer(text, position):
        start = match.start()
        opener = match[0]
        if start < position or opener in never_closed or not opens(text, start):
            continue
        closing = closing_index(text, opener, start + 1)
        if closing is None and opener in SINGLE and start > 0 and text[start - 2 : start] not in (", ", ": ", ". "):
            never_closed.add(opener)  # an apostrophe, or a term in quotes
            continue
        position = len(text) if closing is None else closing + 1
        yield Quotation(start, position, opener, closing is not None)


def opens(text: str, index: int) -> bool:
    """Whether the quote here opens a quotation, where the same sign could be an apostrophe, inches or a closer."""
    quote = text[index]
    before = text[index - 1 : index]
    after = text[index + 1 : index + 2]
    if quote not in "\"'‘»":
        return True
    if not after.strip() or (quote in SINGLE and ELISION.match(text, index + 1)):
        return False
    if CJK_CHARACTER.match(after) and quote != "»":
        return True
    return not before.strip() or before in "([]:*_" or (before in "—–" and after.isalnum())


def closing_index(text: str, opener: str, start: int) -> int | None:
    """Where a quotation closes. One inside it in the same quotes is passed over."""
    depth = 0
    closers = CLOSERS[opener]
    for match in re.compile(f"[{opener}{closers}]").finditer(text, start):
        index = match.start()
        if opener in SINGLE and APOSTROPHE.match(text, index):
            continue
        if match[0] not in closers:
            depth += opener not in SINGLE
        elif match[0] == '"' and text[index - 1 : index] in ("", " ") and text[index + 1 : index + 2].isalnum():
            continue  # it opens a quotation
        elif depth:
            depth -= 1
        else:
            return index
    return None


def is_name(words: str, before: str, after: str) -> bool:
    """Whether the words around a quotation make it a name, a title or a term, whatever stop it holds."""
    if len(words.split()) > LONGEST_TITLE:
        return False
    if DETERMINER.search(before) or (DEFINITION.match(after) and words[-1:].isalnum()):
        return True
    is_title = len(words.split()) < SHORTEST_PHRASE or words.rstrip(".,").split()[-1].istitle()
    is_listed = before.endswith((",”", ',"', ",’"))
    return is_title and not words.endswith(("!", "?", "—", "…")) and (is_listed or bool(NAMING_WORD.search(before)))


def is_speech(text: str, quotation: Quotation, next_text: str) -> bool:
    """A quotation is speech if it is punctuated or introduced like speech, and not like a term or a title."""
    if not quotation.is_closed:
        return quotation.opener not in SINGLE or next_text.startswith(quotation.opener) or quotation.start == 0
    words = tags.untagged(text[quotation.start + 1 : quotation.end - 1])
    before = tags.untagged(text[max(0, quotation.start - 250) : quotation.start])
    after = text[quotation.end : quotation.end + 10]
    if is_name(words, before, after):
        return False
    if not before or before[-1] in PUNCTUATION or after.startswith(("と言", "と答", "と聞", "と叫", "って")):
        return True
    if len(words.split()) >= SHORTEST_PHRASE:
        return True
    # American style puts a sentence's own comma or full stop inside a term's quotes.
    is_term = words[:1].islower() and words[-1:] in ".,"
    return words.rstrip("’'”」』")[-1:] in tuple(PUNCTUATION) and not is_term
