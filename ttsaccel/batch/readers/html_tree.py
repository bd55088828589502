"""Parses HTML into a tree whose text keeps its line numbers."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

from ttsaccel.batch.rows import Place
from ttsaccel.errors import InputError

MOST_DEPTH = 120  # deeper elements become siblings, which keeps their text
VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
# The open elements that a start tag closes, as HTML lets their end tags be left out.
CLOSES = {
    "body": {"head", "title"},
    "p": {"p"},
    "li": {"li"},
    "rb": {"rb", "rt", "rp"},
    "rt": {"rb", "rt", "rp"},
    "rp": {"rb", "rt", "rp"},
}


class Text(NamedTuple):
    line: int
    text: str


@dataclass(slots=True)
class Element:
    tag: str
    line: int
    attributes: dict[str, str]
    children: list["Element | Text"] = field(default_factory=list)
    is_closed: bool = False  # by an end tag of its own

    def descendants(self) -> Iterator["Element | Text"]:
        waiting = self.children[::-1]
        while waiting:
            node = waiting.pop()
            yield node
            if isinstance(node, Element):
                waiting += node.children[::-1]

    def text(self) -> str:
        return "".join(node.text for node in self.descendants() if isinstance(node, Text))

    def as_xml(self) -> str:
        """The element and all that it holds. Namespaces are left out."""
        name = self.tag.rpartition(":")[2]
        kept = {key: value for key, value in self.attributes.items() if key.isalpha() and key != "xmlns"}
        attributes = "".join(f' {key}="{html.escape(value)}"' for key, value in kept.items())
        inner = (child.as_xml() if isinstance(child, Element) else html.escape(child.text) for child in self.children)
        return f"<{name}{attributes}>{''.join(inner)}</{name}>"

    def roles(self) -> set[str]:
        """What the publisher says that it is."""
        names = " ".join(self.attributes.get(name, "") for name in ("epub:type", "role", "class"))
        return set(names.lower().split())


class TreeParser(HTMLParser):
    """Builds the tree of one document, which may arrive in parts.

    Args:
        document: Its name inside an EPUB, for messages.
    """

    def __init__(self, document: str = "") -> None:
        super().__init__()
        self.document = document
        self.line = 0  # if set, it stands for the parser's own count
        self.root = Element("", 1, {})
        self.open_elements = [self.root]

    def read(self, text: str) -> None:
        try:
            self.feed(text)
        except (AssertionError, ValueError) as error:  # how the parser reports a bad declaration or reference
            raise InputError(f"{Place(self._line(), self.document)}: The markup cannot be read.") from error

    def check_closed(self) -> None:
        """All that follows an unclosed tag, comment, script or style would be lost."""
        if "<" in self.rawdata or self.cdata_elem:  # type: ignore[attr-defined]
            raise InputError(f"{Place(self._line(), self.document)}: A tag or comment is never closed.")

    def finish(self) -> Element:
        self.check_closed()
        self.read("<p>")  # the parser holds back text that could be the start of an entity
        return self.root

    def _line(self) -> int:
        return self.line or self.getpos()[0]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self.open_elements[-1].tag in CLOSES.get(tag, ()):
            self.open_elements.pop()
        element = Element(tag, self._line(), {name: value or "" for name, value in attrs})
        self.open_elements[-1].children.append(element)
        if tag not in VOID and len(self.open_elements) < MOST_DEPTH:
            self.open_elements.append(element)

    def handle_endtag(self, tag: str) -> None:
        for depth in range(len(self.open_elements) - 1, 0, -1):
            if self.open_elements[depth].tag == tag:
                self.open_elements[depth].is_closed = True
                del self.open_elements[depth:]
                return
        if tag in ("p", "div"):  # with no start tag, it still ends a paragraph
            self.open_elements[-1].children.append(Element(tag, self._line(), {}))

    def handle_data(self, data: str) -> None:
        self.open_elements[-1].children.append(Text(self._line(), data))

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self.handle_data(data.removeprefix("CDATA["))
