"""Copies a book into a new EPUB, and adds its narration."""

import io
import posixpath
import shutil
import tempfile
import zipfile
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO
from xml.dom.minidom import Document, Element
from xml.parsers.expat import ExpatError

import numpy as np

from ttsaccel.audio.metadata import FileTags
from ttsaccel.audio.writer import Writer
from ttsaccel.batch.output.read_along import dom, plain, timing, upgrade
from ttsaccel.batch.output.read_along.manifest import OVERLAY, PAGE, Clip, Manifest, clock, link, overlay
from ttsaccel.batch.output.read_along.page import ADDED_CLASS, Page
from ttsaccel.batch.output.read_along.selectors import ChildSelectors
from ttsaccel.batch.output.track import Placed, Track
from ttsaccel.batch.readers import book, epub
from ttsaccel.batch.readers.epub_package import UTF8_FLAG, Package, name_key, open_package, resolve
from ttsaccel.batch.rows import Diagnostics, Place, Row
from ttsaccel.batch.settings import Settings
from ttsaccel.batch.voices import digest
from ttsaccel.errors import InputError

AUDIO_SUFFIX = ".mp3"
ACTIVE_CLASS = "-epub-media-overlay-active"
# The first rule keeps the book's own rules for spans off those that were added.
STYLE = f"""span.{ADDED_CLASS} {{ all: unset !important; }}
.{ACTIVE_CLASS}, span.{ACTIVE_CLASS} {{ background-color: #ffe98a !important; color: #000 !important; }}
""".encode()
LARGEST_BOOK = 4 * 2**30  # bytes, once expanded
NEVER_COPIED = ("mimetype", "META-INF/signatures.xml")  # the first is written anew, and the second no longer holds
BlocksOf = Callable[[Track], Iterable[np.ndarray]]


class ReadAlong:
    """A book that has been copied once without narration, which proves that it can be.

    Args:
        file: An EPUB, text or Markdown book.
        settings: The job's, with an `output`.
        tags: The title, author and cover for a book that is not an EPUB.
        diagnostics: Takes a note if the book already has a narration.

    Raises:
        InputError: The book is damaged or too large, or the settings do not suit its audio.
    """

    def __init__(self, file: Path, settings: Settings, tags: FileTags, diagnostics: Diagnostics) -> None:
        settings.encoder.check(AUDIO_SUFFIX, subject="the narration")
        self.file = file
        self.settings = settings
        self.tags = replace(tags, title=tags.title or file.stem)
        self.chapters: list[plain.Chapter] = []
        if file.suffix.lower() != ".epub":
            self.chapters = plain.chapters_of(book.paragraphs_of(file, settings, Diagnostics()), self.tags.title)
            return
        try:
            with open_package(file, settings.encoding, Diagnostics()) as package:
                check_members(package)
                edition = Edition(package, self.tags.title)
                for item in edition.manifest.items(PAGE):
                    if package.has(edition.manifest.path_of(item)):
                        Page(edition.read_page(item), edition.selectors)
        except ExpatError as error:
            raise InputError(f"{file.name} is not an EPUB that can be read: {error}.") from error
        if edition.had_narration:
            diagnostics.note(Place(), "The book's own narration is replaced.")

    @cached_property
    def digests(self) -> list[str | None]:
        """Of what, beside its takes, decides the new book."""
        cover = self.tags.cover.digest if self.tags.cover else None
        return [digest(self.file), self.tags.title, self.tags.artist, cover]

    @contextmanager
    def _package(self) -> Iterator[Package]:
        source: Path | BinaryIO = self.file
        if self.chapters:
            source = io.BytesIO(plain.build(self.chapters, self.tags, self.settings.defaults.get("lang")))
        with zipfile.ZipFile(source) as archive:
            yield Package(archive, self.settings.encoding, Diagnostics())

    def _page_of(self, row: Row) -> str:
        if not self.chapters:
            return row.place.part
        later = bisect_right(self.chapters, row.place.line, lo=1, key=lambda chapter: chapter.first_line)
        return self.chapters[later - 1].name

    def write(self, file: BinaryIO, track: Track, blocks_of: BlocksOf) -> None:
        """Write the narrated book, with an audio file for each page.

        Args:
            file: The new file.
            track: The narration, whose takes have their words.
            blocks_of: Gives the samples of a track.
        """
        placed_on: dict[str, list[Placed]] = {}
        for placed in track.placed:
            placed_on.setdefault(name_key(self._page_of(placed.row)), []).append(placed)

        with self._package() as package, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("mimetype", "application/epub+zip", zipfile.ZIP_STORED)
            edition = Edition(package, self.tags.title)
            for item in edition.manifest.items():
                placed_here = placed_on.pop(name_key(edition.manifest.path_of(item)), None)
                if placed_here:
                    page_track = Track([each.row for each in placed_here], [each.take for each in placed_here])
                    audio_name = edition.narrate(item, page_track)
                    self._write_audio(archive, audio_name, blocks_of(page_track), track.rate)
                elif item.getAttribute("media-type") == PAGE:
                    edition.keep(item)
            edition.write(archive)

    def _write_audio(self, archive: zipfile.ZipFile, name: str, blocks: Iterable[np.ndarray], rate: int) -> None:
        assert self.settings.output
        # The encoder must seek. Beside the output, since the system's temporary folder may be in memory.
        with tempfile.TemporaryFile(dir=self.settings.output.parent) as audio:
            with Writer(audio, AUDIO_SUFFIX, rate, settings=self.settings.encoder) as writer:
                for block in blocks:
                    writer.write(block)
            entry = new_entry(name, audio.seek(0, io.SEEK_END), zipfile.ZIP_STORED)
            audio.seek(0)
            with archive.open(entry, "w") as member:
                shutil.copyfileobj(audio, member)


def new_entry(name: str, size: int, compression: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.file_size = size  # which tells whether it needs 64 bits
    entry.compress_type = compression
    entry.external_attr = 0o644 << 16
    return entry


def check_members(package: Package) -> None:
    entries = package.archive.infolist()
    if sum(entry.file_size for entry in entries) > LARGEST_BOOK:
        raise InputError(f"The EPUB expands to more than {LARGEST_BOOK >> 30} GB.")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise InputError("The EPUB is compressed in a way that its format does not allow.")
    damaged = package.archive.testzip()
    if damaged:
        raise InputError(f"{damaged} is damaged in the EPUB.")


def member_name(entry: zipfile.ZipInfo) -> str:
    """EPUB's names are UTF-8, but many zip tools do not say so."""
    name = entry.filename.replace("\\", "/")
    if not entry.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            return name.encode("cp437").decode("utf-8")
    return name


class Edition:
    """The changes that make a book into its narrated edition.

    Attributes:
        manifest: The new package document.
        had_narration: Whether the book had overlays, which are dropped.
    """

    def __init__(self, package: Package, fallback_title: str) -> None:
        self.package = package
        self.manifest = Manifest(package)
        self.title = " ".join(package.root.findtext(".//{*}metadata//{*}title", "").split()) or fallback_title
        self.is_epub_2 = not package.root.get("version", "").startswith("3")
        self.files: dict[str, bytes] = {}  # those that are new or changed, by name
        self.dropped = set(NEVER_COPIED)
        self.milliseconds = 0
        self.had_narration = bool(self.manifest.items(OVERLAY))
        self._drop_narration()
        if self.is_epub_2:
            upgrade.upgrade_package(self.manifest)
            for name in self._present(epub.NCX) + self._present("image/svg+xml"):
                data = package.archive.read(package.entry(name))
                if upgrade.NAMED_DTD.search(data):
                    self.files[name] = upgrade.NAMED_DTD.sub(rb"\1", data, count=1)
        self.selectors = ChildSelectors(package.archive.read(package.entry(name)) for name in self._present("text/css"))
        if not any("nav" in item.getAttribute("properties").split() for item in self.manifest.items()):
            pages = [self.manifest.path_of(package_item) for package_item in self._spine()]
            name, text = upgrade.add_navigation(self.manifest, package, self.title, pages)
            self.files[name] = text
        self.style_sheet = None  # a book that names a class for the sentence being read has a style for it
        if not self.manifest.properties("media:active-class"):
            self.manifest.add_property("media:active-class", ACTIVE_CLASS)
            self.style_sheet = self.manifest.path_of(self.manifest.add_item("narration.css", "text/css"))
            self.files[self.style_sheet] = STYLE

    def _present(self, media_type: str) -> list[str]:
        """The names of the book's files of a type."""
        return list(filter(self.package.has, map(self.manifest.path_of, self.manifest.items(media_type))))

    def _spine(self) -> list[Element]:
        by_id = {item.getAttribute("id"): item for item in self.manifest.items()}
        return [by_id[step.getAttribute("idref")] for step in dom.find_all(self.manifest.document, "itemref")]

    def _drop_narration(self) -> None:
        """Audio that a page plays itself stays."""
        for meta in [*self.manifest.properties("media:duration"), *self.manifest.properties("media:narrator")]:
            dom.remove(meta)
        if not self.had_narration:
            return
        names = set(self._present(OVERLAY))
        for name in list(names):
            names |= {resolve(name, audio.get("src", "")) for audio in self.package.xml(name).iterfind(".//{*}audio")}
        for name in self._present(PAGE):
            page = self.package.archive.read(self.package.entry(name))
            names -= {audio for audio in names if posixpath.basename(audio).encode() in page}
        for item in self.manifest.items():
            dom.take_attribute(item, "media-overlay")
            if self.manifest.path_of(item) in names or item.getAttribute("media-type") == OVERLAY:
                self.dropped.add(self.manifest.path_of(item))
                self.manifest.remove_item(item)

    def read_page(self, item: Element) -> Document:
        name = self.manifest.path_of(item)
        document = dom.parse_page(self.package.text(name), name)
        if self.is_epub_2:
            upgrade.upgrade_page(document, item, self.title)
        return document

    def keep(self, item: Element) -> None:
        """Take over a page that is not narrated."""
        name = self.manifest.path_of(item)
        if self.is_epub_2 and name not in self.files and self.package.has(name):
            self.files[name] = dom.serialized(self.read_page(item))

    def narrate(self, item: Element, track: Track) -> str:
        """Mark a page's sentences and give it an overlay. Return the name that the track's audio must have."""
        name = self.manifest.path_of(item)
        document = self.read_page(item)
        clips = clips_of(Page(document, self.selectors), track)
        if self.style_sheet:
            attributes = {"rel": "stylesheet", "type": "text/css", "href": link(name, self.style_sheet)}
            dom.add(dom.find(document, "head"), "link", attributes)
        self.files[name] = dom.serialized(document)

        stem = f"{len(self.manifest.items(OVERLAY)) + 1:04}"
        audio_name = self.manifest.path_of(self.manifest.add_item(stem + AUDIO_SUFFIX, "audio/mpeg"))
        overlay_item = self.manifest.add_item(f"{stem}.smil", OVERLAY)
        overlay_name = self.manifest.path_of(overlay_item)
        self.files[overlay_name] = overlay(overlay_name, name, audio_name, clips)
        item.setAttribute("media-overlay", overlay_item.getAttribute("id"))
        self.manifest.add_property("media:duration", clock(clips[-1].end), about=overlay_item)
        self.milliseconds += clips[-1].end
        return audio_name

    def write(self, archive: zipfile.ZipFile) -> None:
        """Write all but the audio. What has not changed is copied byte for byte."""
        self.manifest.add_property("media:duration", clock(self.milliseconds))
        self.files[self.manifest.name] = self.manifest.finished()
        for name, data in self.files.items():
            archive.writestr(new_entry(name, len(data), zipfile.ZIP_DEFLATED), data)
        done = set(map(name_key, [*self.files, *self.dropped]))
        for entry in self.package.archive.infolist():
            name = member_name(entry)
            if entry.is_dir() or name_key(name) in done:
                continue
            copy = new_entry(name, entry.file_size, entry.compress_type)
            with self.package.archive.open(entry) as source, archive.open(copy, "w") as member:
                shutil.copyfileobj(source, member)


def clips_of(page: Page, track: Track) -> list[Clip]:
    """Each clip lasts until the next begins, so that all of the track is heard, with its pauses."""
    times = timing.letter_times(page.sentences, track.placed)
    length = 1000 * track.length // track.rate
    targets: list[str] = []
    begins: list[int] = []
    for fragment in page.fragments:
        time = next((time for time in times[fragment.start : fragment.end] if time is not None), None)
        if time is None:
            continue
        begin = round(1000 * time) if begins else 0
        if not begins or begins[-1] < begin < length:
            targets.append(page.mark(fragment))
            begins.append(begin)
    if not targets:
        return [Clip(page.identifiers.of(page.body), 0, length)]
    return list(map(Clip, targets, begins, [*begins[1:], length]))
