"""An EPUB's archive, and the package document that lists what is in it."""

import html
import os
import posixpath
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ttsaccel.batch.readers import decoding
from ttsaccel.batch.rows import Diagnostics, LimitError
from ttsaccel.errors import InputError, MissingError

DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, ElementTree.ParseError)
UTF8_FLAG = 0x800  # of a zip entry


@contextmanager
def open_package(file: Path, encoding: str | None, diagnostics: Diagnostics) -> Iterator["Package"]:
    """Open an EPUB. Damage that is found while it is open is raised as an InputError too.

    Args:
        file: The EPUB.
        encoding: Of the documents that are not Unicode. By default it is detected.
        diagnostics: Gets a note for each document whose encoding was a guess.

    Returns:
        A context manager that gives the `Package`.

    Raises:
        MissingError: The file does not exist.
        InputError: It is damaged, or past a limit.
    """
    if not os.path.isfile(file):
        raise MissingError(f"There is no file {str(file)!r}.")
    try:
        with zipfile.ZipFile(file) as archive:
            yield Package(archive, encoding, diagnostics)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{file.name} is not an EPUB that can be read: {error}.") from error


def resolve(document: str, link: str) -> str:
    """The name in the archive of the file that a document links to."""
    target = unquote(link.partition("#")[0])
    return posixpath.normpath(posixpath.join(posixpath.dirname(document), target)) if target else document


def name_key(name: str) -> str:
    """Links and members often disagree in case, in slashes, in escapes and in how accents are composed."""
    return unicodedata.normalize("NFC", unquote(name)).replace("\\", "/").casefold()


class Package:
    """Reads an EPUB's files, within a limit on their expanded size.

    Attributes:
        name: The package document's name in the archive.
        root: Its XML.
        items: Its manifest's items, by id.
    """

    def __init__(self, archive: zipfile.ZipFile, encoding: str | None, diagnostics: Diagnostics) -> None:
        self.archive = archive
        self.encoding = encoding
        self.diagnostics = diagnostics
        self.bytes_left = decoding.MOST_BYTES
        self.entries = {name_key(entry.filename): entry for entry in archive.infolist()}
        for entry in archive.infolist():
            if not entry.flag_bits & UTF8_FLAG:  # EPUB's names are UTF-8, but many zip tools do not say so
                with suppress(UnicodeError):
                    self.entries[name_key(entry.filename.encode("cp437").decode("utf-8"))] = entry
        rootfile = self.xml("META-INF/container.xml").find(".//{*}rootfile")
        self.name = "" if rootfile is None else rootfile.get("full-path", "")
        self.root = self.xml(self.name)
        self.items = {item.get("id"): item for item in self.root.iterfind(".//{*}item")}

    def path_of(self, item: Element) -> str:
        return resolve(self.name, item.get("href", ""))

    def has(self, name: str) -> bool:
        return name_key(name) in self.entries

    def entry(self, name: str) -> zipfile.ZipInfo:
        if not self.has(name):
            raise InputError(f"The EPUB lacks {name[:200]!r}.")
        return self.entries[name_key(name)]

    def check_size(self, size: int) -> None:
        if size > self.bytes_left:
            raise LimitError(f"The EPUB's text expands to more than {decoding.MOST_BYTES >> 20} MB.")

    def data(self, name: str) -> bytes:
        entry = self.entry(name)
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without a bound
            raise InputError(f"{name} is compressed in a way that EPUB does not allow.")
        self.check_size(entry.file_size)
        self.bytes_left -= entry.file_size
        with self.archive.open(entry) as file:
            return file.read(entry.file_size)  # and no more, should the size be a lie

    def text(self, name: str) -> str:
        return decoding.decode(self.data(name), name, self.encoding, self.diagnostics)

    def xml(self, name: str) -> Element:
        text = self.text(name)
        if "<!ENTITY" in text:  # entities can expand without a bound
            raise InputError(f"{name} declares XML entities, which are not supported.")
        # Contents pages use HTML's entities, which XML lacks.
        text = re.sub(r"&\w{1,32};", lambda match: html.escape(html.unescape(match[0])), text)
        return ElementTree.fromstring(text.lstrip())

    def encrypted(self) -> set[str]:
        """The `name_key` of each encrypted file. A book without DRM may still encrypt its fonts."""
        if not self.has("META-INF/encryption.xml"):
            return set()
        references = self.xml("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        return {name_key(reference.get("URI", "")) for reference in references}
