"""Edits an EPUB's package document, and writes the overlays that it lists."""

import posixpath
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote
from xml.dom.minidom import Element

from ttsaccel.batch.output.read_along import dom
from ttsaccel.batch.readers.epub_package import Package, name_key, resolve

PAGE = "application/xhtml+xml"
OVERLAY = "application/smil+xml"


class Clip(NamedTuple):
    """An element of a page, and when it is read. Times are in milliseconds."""

    target: str
    begin: int
    end: int


def link(source: str, target: str) -> str:
    """The address by which one file of the archive refers to another."""
    return quote(posixpath.relpath(f"/{target}", posixpath.dirname(f"/{source}")))


def clock(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60}:{minutes % 60:02}:{rest / 1000:06.3f}"


def overlay(name: str, page: str, audio: str, clips: Sequence[Clip]) -> bytes:
    """The SMIL document that pairs a page's elements with stretches of its audio. All three are given by name."""
    page_link = link(name, page)
    audio_link = link(name, audio)
    pairs = [
        f'<par><text src="{page_link}#{dom.escaped(quote(clip.target))}"/>'
        f'<audio src="{audio_link}" clipBegin="{clock(clip.begin)}" clipEnd="{clock(clip.end)}"/></par>'
        for clip in clips
    ]
    opening = '<?xml version="1.0" encoding="UTF-8"?>\n<smil xmlns="http://www.w3.org/ns/SMIL" version="3.0"><body>'
    return "\n".join([opening, *pairs, "</body></smil>"]).encode()


class Manifest:
    """The package document of the book that is being written.

    Attributes:
        name: Its name in the archive.
        document: Its XML.
        metadata: That element of it.
    """

    def __init__(self, package: Package) -> None:
        self.name = package.name
        self.document = dom.parse(package.text(package.name))
        self.metadata = dom.find(self.document, "metadata")
        self.identifiers = dom.Identifiers(self.document)
        self._list = dom.find(self.document, "manifest")
        self._taken = set(package.entries)

    def items(self, media_type: str = "") -> list[Element]:
        return [
            item for item in dom.find_all(self._list, "item") if media_type in ("", item.getAttribute("media-type"))
        ]

    def path_of(self, item: Element) -> str:
        return resolve(self.name, item.getAttribute("href"))

    def add_item(self, file_name: str, media_type: str) -> Element:
        """List a new file, in a folder for the narration, under a name that the book does not use."""
        folder = posixpath.join(posixpath.dirname(self.name), "narration")
        while name_key(f"{folder}/{file_name}") in self._taken:
            folder += "_"
        href = link(self.name, f"{folder}/{file_name}")
        return dom.add(self._list, "item", {"id": self.identifiers.new(), "href": href, "media-type": media_type})

    def remove_item(self, item: Element) -> None:
        for meta in dom.find_all(self.metadata):
            if meta.getAttribute("refines") == f"#{item.getAttribute('id')}":
                dom.remove(meta)
        self._taken.discard(name_key(self.path_of(item)))
        dom.remove(item)

    def properties(self, name: str) -> list[Element]:
        return [meta for meta in dom.find_all(self.metadata, "meta") if meta.getAttribute("property") == name]

    def add_property(self, name: str, value: str, about: Element | None = None) -> None:
        """State a property of the book, or of one of this document's elements."""
        attributes = {"property": name}
        if about is not None:
            attributes["refines"] = f"#{self.identifiers.of(about)}"
        dom.add(self.metadata, "meta", attributes, value)

    def finished(self) -> bytes:
        for meta in self.properties("dcterms:modified"):
            if not meta.hasAttribute("refines"):
                dom.remove(meta)
        self.add_property("dcterms:modified", datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        return dom.serialized(self.document)


def flag(item: Element, name: str) -> None:
    """Add to an item's `properties`."""
    names = dict.fromkeys([*item.getAttribute("properties").split(), name])
    item.setAttribute("properties", " ".join(names))
