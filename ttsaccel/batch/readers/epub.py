"""The paragraphs of an EPUB in reading order, with its table of contents as the chapters."""

import html
import os
import posixpath
import re
import zipfile
import zlib
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ttsaccel.batch.readers import decoding, tags
from ttsaccel.batch.readers.markup import Html
from ttsaccel.batch.readers.paragraphs import Paragraph
from ttsaccel.batch.rows import Diagnostics, LimitError, Place, count_rows
from ttsaccel.errors import InputError, MissingError

Titles = dict[str, dict[str, str]]  # by document, then by id; "" is the document's top
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, ElementTree.ParseError)


def read(file: Path, diagnostics: Diagnostics) -> list[Paragraph]:
    """Read an EPUB's text.

    Args:
        file: The EPUB.
        diagnostics: Collects notes on what is left out.

    Returns:
        Its paragraphs in reading order, with an empty one at the start of each chapter.

    Raises:
        MissingError: The file does not exist.
        InputError: It is damaged, protected by DRM, or past a limit.
    """
    if not os.path.isfile(file):
        raise MissingError(f"There is no file {str(file)!r}.")
    try:
        with zipfile.ZipFile(file) as archive:
            return Epub(archive, diagnostics).blocks()
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{file.name} is not an EPUB that can be read: {error}.") from error


def beside(document: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(document), unquote(link))) if link else document


class Epub:
    def __init__(self, archive: zipfile.ZipFile, diagnostics: Diagnostics) -> None:
        self.archive = archive
        self.diagnostics = diagnostics
        self.bytes_left = decoding.MOST_BYTES
        self.entries = {entry.filename.casefold(): entry for entry in archive.infolist()}

    def entry(self, name: str) -> zipfile.ZipInfo:
        if name.casefold() not in self.entries:
            raise InputError(f"The EPUB lacks {name[:200]!r}.")
        return self.entries[name.casefold()]

    def check_size(self, size: int) -> None:
        if size > self.bytes_left:
            raise LimitError(f"The EPUB's text expands to more than {decoding.MOST_BYTES >> 20} MB.")

    def text(self, name: str) -> str:
        entry = self.entry(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without a bound
            raise InputError(f"{name} is compressed in a way that EPUB does not allow.")
        self.check_size(entry.file_size)
        self.bytes_left -= entry.file_size
        with self.archive.open(entry) as file:
            data = file.read(entry.file_size)  # and no more, should the size be a lie
        return decoding.decode(data, name, None, self.diagnostics)

    def xml(self, name: str) -> Element:
        text = self.text(name)
        if "<!ENTITY" in text:  # entities can expand without a bound
            raise InputError(f"{name} declares XML entities, which are not supported.")
        # Contents pages use HTML's entities, which XML lacks.
        text = re.sub(r"&\w{1,32};", lambda match: html.escape(html.unescape(match[0])), text)
        return ElementTree.fromstring(text.lstrip())

    def blocks(self) -> list[Paragraph]:
        rootfile = self.xml("META-INF/container.xml").find(".//{*}rootfile")
        package = self.xml(name := "" if rootfile is None else rootfile.get("full-path", ""))
        items = {item.get("id"): item for item in package.iterfind(".//{*}item")}
        documents = []
        for step in package.iterfind(".//{*}itemref"):
            if (item := items.get(step.get("idref"))) is None:
                raise InputError(f"The EPUB's spine names {step.get('idref')!r}, which it lacks.")
            if step.get("linear") != "no" and not is_contents(item) and "html" in item.get("media-type", "html"):
                documents.append(beside(name, item.get("href", "")))
        count_rows(len(documents))
        self.check_size(sum(self.entry(document).file_size for document in documents))
        if "meta-inf/encryption.xml" in self.entries:  # fonts alone may be encrypted
            locked = self.xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
            if {unquote(reference.get("URI", "")) for reference in locked} & set(documents):
                raise InputError("The EPUB is protected by DRM, so its text cannot be read.")
        titles, blocks = self.titles(name, list(items.values())), list[Paragraph]()
        unlisted = titles.keys().isdisjoint(documents)
        for document in documents:
            parser = Html(document, own := titles.get(document, {}))
            parser.read(self.text(document))
            found = parser.finish()
            if "" in own or unlisted:
                heading = next((tags.untagged(block.text) for block in found if block.level), "")
                blocks.append(Paragraph(Place(1, document), "", chapter=own.get("") or heading))
            blocks += found
            count_rows(len(blocks))
        return blocks

    def titles(self, package: str, items: list[Element]) -> Titles:
        """From EPUB 3's contents page, or else EPUB 2's."""
        pages = [item for item in items if is_contents(item)]
        pages += [item for item in items if item.get("media-type") == "application/x-dtbncx+xml"]
        titles: Titles = {}
        for page in pages[:1]:
            try:
                root = self.xml(name := beside(package, page.get("href", "")))
            except LimitError:
                raise
            except (InputError, ElementTree.ParseError):
                self.diagnostics.note(Place(), "The table of contents cannot be read, so each document is a chapter.")
                break
            for link, title in links(root):
                document, _, anchor = link.partition("#")
                titles.setdefault(beside(name, document), {})[unquote(anchor)] = " ".join(title.split())
        return titles


def is_contents(item: Element) -> bool:
    return "nav" in item.get("properties", "").split()


def links(root: Element) -> list[tuple[str, str]]:
    for nav in root.iterfind(".//{*}nav"):
        if "toc" in nav.get("{http://www.idpf.org/2007/ops}type", "toc").split():
            return [(link.get("href", ""), "".join(link.itertext())) for link in nav.iterfind(".//{*}a")]
    return [
        (content.get("src", ""), point.findtext("{*}navLabel/{*}text", ""))
        for point in root.iterfind(".//{*}navPoint")
        for content in point.iterfind("{*}content")
    ]
