"""Reads and edits an EPUB's XML, keeping its prefixes, comments and order."""

import html
import re
from collections.abc import Iterator
from typing import Any
from xml.dom import minidom
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

from ttsaccel.batch.readers import html_tree
from ttsaccel.errors import InputError

XHTML = "http://www.w3.org/1999/xhtml"
EPUB = "http://www.idpf.org/2007/ops"
NAMESPACES = {"xmlns": XHTML, "xmlns:epub": EPUB, "xmlns:xlink": "http://www.w3.org/1999/xlink"}
NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
NAME = re.compile(r"(?:(?:xml|epub|xlink):)?[a-z][\w-]*", re.ASCII)  # with no prefix that may be undeclared
MIXED_CASE = {name.lower(): name for name in ("viewBox", "preserveAspectRatio")}  # SVG's, around a cover


def escaped(text: str) -> str:
    """Text that is safe in an element or an attribute."""
    return html.escape(NOT_XML.sub("", text))


def parse(text: str) -> Document:
    """Parse XML that may use HTML's entities.

    Raises:
        ExpatError: It is not well formed.
        InputError: It declares entities, which can expand without a bound.
    """
    if "<!ENTITY" in text:
        raise InputError("The EPUB declares XML entities, which are not supported.")
    text = re.sub(r"&(?!(?:lt|gt|amp|quot);)\w{1,32};", lambda match: html.escape(html.unescape(match[0])), text)
    return minidom.parseString(NOT_XML.sub("", text).lstrip())


def parse_page(text: str, name: str) -> Document:
    """Parse a page. One that is not well formed is read as it was for speaking, as HTML."""
    try:
        return parse(text)
    except ExpatError:
        parser = html_tree.TreeParser(name)
        parser.read(text)
    root = parser.finish()
    page = parse("<html><head/><body/></html>")
    for attribute, namespace in NAMESPACES.items():
        root_of(page).setAttribute(attribute, namespace)
    graft(root.children[:-1], find(page, "body"))  # the parser ends with a paragraph of its own
    return page


def graft(nodes: list[html_tree.Element | html_tree.Text], parent: Any) -> None:
    page = parent.ownerDocument
    for node in nodes:
        if isinstance(node, html_tree.Text):
            parent.appendChild(page.createTextNode(NOT_XML.sub("", node.text)))
            continue
        if not NAME.fullmatch(node.tag):
            graft(node.children, parent)
            continue
        element = find(page, node.tag) if node.tag in ("html", "head", "body") else add(parent, node.tag)
        for attribute, value in node.attributes.items():
            if NAME.fullmatch(attribute):
                element.setAttribute(MIXED_CASE.get(attribute, attribute), NOT_XML.sub("", value))
        graft(node.children, find(page, "body") if node.tag == "html" else element)


def serialized(document: Document) -> bytes:
    return document.toxml(encoding="UTF-8")


def root_of(document: Document) -> Element:
    assert document.documentElement
    return document.documentElement


def tag_of(node: Any) -> str:
    """An element's name without its prefix, or "" for another kind of node."""
    return node.tagName.rpartition(":")[2].lower() if isinstance(node, Element) else ""


def descendants(node: Any) -> Iterator[Any]:
    waiting = node.childNodes[::-1]
    while waiting:
        child = waiting.pop()
        yield child
        waiting += child.childNodes[::-1]


def find_all(node: Any, tag: str = "") -> list[Element]:
    """The elements of this name below a node, in any namespace. By default, all of them."""
    return [found for found in descendants(node) if isinstance(found, Element) and tag in ("", tag_of(found))]


def children(element: Element, *tags: str) -> list[Element]:
    return [child for child in element.childNodes if isinstance(child, Element) and tag_of(child) in tags]


def find(document: Document, tag: str) -> Element:
    """The first element of this name. If there is none, it is added to the root."""
    found = next((node for node in descendants(document) if tag_of(node) == tag), None)
    if found is None:
        root = root_of(document)
        found = add(root, tag)
        if tag == "head":
            root.insertBefore(found, root.firstChild)
    return found


def text_of(node: Any) -> str:
    return "".join(part.data for part in (node, *descendants(node)) if isinstance(part, minidom.Text))


def new_element(neighbour: Any, tag: str) -> Element:
    """An element in the namespace of `neighbour`, unless its name has a prefix."""
    prefix = "" if ":" in tag else "".join(neighbour.tagName.rpartition(":")[:2])
    return neighbour.ownerDocument.createElement(prefix + tag)


def add(parent: Any, tag: str, attributes: dict[str, str] | None = None, text: str = "") -> Element:
    element = new_element(parent, tag)
    for name, value in (attributes or {}).items():
        element.setAttribute(name, value)
    if text:
        element.appendChild(parent.ownerDocument.createTextNode(text))
    parent.appendChild(element)
    return element


def remove(node: Any) -> None:
    node.parentNode.removeChild(node)


def take_attribute(element: Element, name: str) -> str:
    """Remove an attribute, and return its value or ""."""
    value = element.getAttribute(name)
    if element.hasAttribute(name):
        element.removeAttribute(name)
    return value


class Identifiers:
    """Gives out ids that a document does not yet have."""

    def __init__(self, document: Document) -> None:
        self.taken = {element.getAttribute("id") for element in find_all(document)}
        self.count = 0

    def new(self) -> str:
        self.count += 1
        while f"read-{self.count}" in self.taken:
            self.count += 1
        return f"read-{self.count}"

    def of(self, element: Element) -> str:
        """The element's own id, which it is given if it has none."""
        if not element.getAttribute("id"):
            element.setAttribute("id", self.new())
        return element.getAttribute("id")
