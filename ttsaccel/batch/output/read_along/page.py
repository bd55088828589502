"""Finds the sentences of a page, and marks each so that an overlay can point at it."""

import re
from itertools import pairwise
from typing import Any, NamedTuple
from xml.dom.minidom import Document, Element, Text

from ttsaccel.batch.output.read_along import dom
from ttsaccel.batch.output.read_along.selectors import ChildSelectors
from ttsaccel.batch.readers import markup
from ttsaccel.text.sentences import sentence_ends

BREAKS = markup.BLOCKS | {"br", "td", "th", "thead", "tbody", "tfoot", "hgroup", "fieldset", "legend", "form"}
UNSPOKEN = markup.NOT_TEXT | markup.RUBY_READINGS
UNDIVIDED = {"math", "svg", "ruby", "select", "textarea"}  # no span may go inside these
ADDED_CLASS = "read-along-sentence"  # of the spans that are added
NEXT_LETTER = re.compile(r"\W*(\w)")


def letters_of(text: str) -> str:
    """What a page and its narration have in common: their letters and digits, in lower case."""
    return "".join(character.lower()[0] for character in text if character.isalnum())


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence's offsets, without the space around it. One goes on in lower case, as in `"No!" she said.`"""
    flat = re.sub(r"\s", " ", text)
    cuts = [0]
    for end in sentence_ends(flat):
        following = NEXT_LETTER.match(flat, end)
        if following and not following[1].islower():
            cuts.append(end)
    spans = []
    for start, end in pairwise([*cuts, len(flat)]):
        sentence = flat[start:end]
        if letters_of(sentence):
            spans.append((end - len(sentence.lstrip()), start + len(sentence.rstrip())))
    return spans


class Extent(NamedTuple):
    """What a node holds of the page's text."""

    first_sentence: int
    last_sentence: int
    start: int  # among the page's letters
    end: int


class Fragment(NamedTuple):
    """Neighbouring nodes that hold a sentence. One that leaves an element halfway takes several fragments."""

    first: Any
    last: Any
    start: int  # among the page's letters
    end: int


class Page:
    """A content document, whose text nodes are cut at the ends of its sentences.

    Attributes:
        sentences: The letters of each.
        fragments: In reading order.
    """

    def __init__(self, document: Document, selectors: ChildSelectors) -> None:
        self.selectors = selectors
        self.body = dom.find(document, "body")
        self.identifiers = dom.Identifiers(document)
        self.sentences: list[str] = []
        self._letter_count = 0
        self._extents: dict[Any, Extent] = {}
        self._line: list[tuple[Any, str]] = []  # the nodes since the last break, with their text
        self._read(self.body)
        self._measure(self.body)
        self.fragments = self._fragments_in(self.body)

    def mark(self, fragment: Fragment) -> str:
        """Return an id for a fragment. Only one that is not an element of its own is put in a span."""
        if fragment.first is fragment.last and isinstance(fragment.first, Element):
            return self.identifiers.of(fragment.first)
        parent = fragment.first.parentNode
        span = dom.new_element(parent, "span")
        span.setAttribute("class", ADDED_CLASS)
        parent.insertBefore(span, fragment.first)
        while span.lastChild is not fragment.last:
            span.appendChild(parent.removeChild(span.nextSibling))
        return self.identifiers.of(span)

    def _read(self, element: Element) -> None:
        for child in list(element.childNodes):
            tag = dom.tag_of(child)
            if tag in BREAKS:
                self._end_line()
            if isinstance(child, Text):
                self._line.append((child, child.data))
            elif not isinstance(child, Element) or self._is_unspoken(child):
                continue
            elif tag in UNDIVIDED:
                self._line.append((child, shown_text(child)))
            else:
                self._read(child)
        if dom.tag_of(element) in BREAKS:
            self._end_line()

    def _is_unspoken(self, element: Element) -> bool:
        """A note's mark would also hide the stop before it."""
        tag = dom.tag_of(element)
        roles = set(" ".join(map(element.getAttribute, ("epub:type", "role", "class"))).lower().split())
        if tag in UNSPOKEN or roles & markup.NOTE_ROLES or element.hasAttribute("hidden"):
            return True
        follows_text = any(text.strip() for _, text in self._line[-3:])
        may_be_mark = roles & markup.MARK_ROLES or (tag in ("sup", "a") and follows_text)
        return bool(may_be_mark and markup.PAGE_OR_NOTE_MARK.fullmatch(dom.text_of(element).strip()[:100]))

    def _end_line(self) -> None:
        line = self._line[::-1]
        self._line = []
        position = 0
        for start, end in sentence_spans("".join(text for _, text in reversed(line))):
            number = len(self.sentences)
            letters = ""
            while line and position < end:
                node, text = line.pop()
                limit = (start if position < start else end) - position
                if isinstance(node, Text) and len(text) > limit:
                    line.append((node.splitText(limit), text[limit:]))
                    text = text[:limit]
                position += len(text)
                if position > start and text.strip():
                    first_letter = self._letter_count + len(letters)
                    letters += letters_of(text)
                    self._extents[node] = Extent(number, number, first_letter, self._letter_count + len(letters))
            self.sentences.append(letters)
            self._letter_count += len(letters)

    def _measure(self, node: Any) -> Extent | None:
        if node not in self._extents:
            inner = [extent for extent in map(self._measure, node.childNodes) if extent]
            if inner:
                self._extents[node] = inner[0]._replace(last_sentence=inner[-1].last_sentence, end=inner[-1].end)
        return self._extents.get(node)

    def _fragments_in(self, parent: Any) -> list[Fragment]:
        whole = self._extents.get(parent)
        has_blocks = any(dom.tag_of(child) in BREAKS and child in self._extents for child in parent.childNodes)
        if whole and whole.first_sentence == whole.last_sentence and not has_blocks and parent is not self.body:
            return [Fragment(parent, parent, whole.start, whole.end)]

        fragments: list[Fragment] = []
        open_sentence = None  # that the next child may go on with
        for child in parent.childNodes:
            extent = self._extents.get(child)
            is_pinned = self.selectors.match(child)  # inside a span it would lose its style
            if extent is None:
                open_sentence = None if is_pinned else open_sentence
                continue
            if extent.first_sentence != extent.last_sentence or dom.tag_of(child) in BREAKS:
                fragments += self._fragments_in(child)
                open_sentence = None
            elif extent.first_sentence == open_sentence and not is_pinned:
                fragments[-1] = fragments[-1]._replace(last=child, end=extent.end)
            else:
                fragments.append(Fragment(child, child, extent.start, extent.end))
                open_sentence = None if is_pinned else extent.first_sentence
        return fragments


def shown_text(node: Any) -> str:
    if isinstance(node, Text):
        return node.data
    return "" if dom.tag_of(node) in UNSPOKEN else "".join(map(shown_text, node.childNodes))
