"""Makes a plain EPUB of a text or Markdown book, with a page for each chapter."""

import io
import uuid
import zipfile
from collections.abc import Sequence
from typing import NamedTuple

from ttsaccel.audio.metadata import COVER_TYPES, FileTags
from ttsaccel.batch.output.read_along import dom, upgrade
from ttsaccel.batch.output.read_along.manifest import PAGE
from ttsaccel.batch.readers import languages, tags
from ttsaccel.batch.readers.epub import ContentsLink
from ttsaccel.batch.readers.paragraphs import Paragraph

CONTAINER = (
    '<container version="1.0" xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
    '<rootfile full-path="book.opf" media-type="application/oebps-package+xml"/></rootfiles></container>'
)


class Chapter(NamedTuple):
    name: str  # of its page
    title: str
    first_line: int  # in the book's file
    elements: list[str]


def chapters_of(paragraphs: Sequence[Paragraph], book_title: str) -> list[Chapter]:
    chapters: list[Chapter] = []
    next_title: str | None = book_title
    for paragraph in paragraphs:
        if paragraph.chapter is not None:
            next_title = paragraph.chapter
        text = " ".join(tags.unmarked(tags.untagged(paragraph.text)).split())
        if not text:
            continue
        if next_title is not None:
            name = f"chapter-{len(chapters) + 1:04}.xhtml"
            chapters.append(Chapter(name, next_title or text[:40], paragraph.place.line, []))
            next_title = None
        tag = f"h{min(paragraph.level, 6)}" if paragraph.level else "p"
        chapters[-1].elements.append(f"<{tag}>{dom.escaped(text)}</{tag}>")
    return chapters


def build(chapters: Sequence[Chapter], book: FileTags, lang: str | None) -> bytes:
    """Return the EPUB's bytes. If `lang` is None, the language is detected."""
    texts = [element.partition(">")[2].rpartition("<")[0] for chapter in chapters for element in chapter.elements]
    lang = dom.escaped(lang or languages.file_language(texts) or "und")
    direction = "rtl" if lang == "ar" else "ltr"
    files: dict[str, str | bytes] = {"META-INF/container.xml": CONTAINER}
    items = [f'<item id="contents" href="contents.xhtml" media-type="{PAGE}" properties="nav"/>']
    spine = []
    for number, chapter in enumerate(chapters, 1):
        body = "\n".join(chapter.elements)
        files[chapter.name] = (
            f'<!DOCTYPE html><html xmlns="{dom.XHTML}" lang="{lang}" xml:lang="{lang}" dir="{direction}">\n'
            f"<head><title>{dom.escaped(chapter.title)}</title></head>\n<body>\n{body}\n</body></html>"
        )
        items.append(f'<item id="chapter-{number}" href="{chapter.name}" media-type="{PAGE}"/>')
        spine.append(f'<itemref idref="chapter-{number}"/>')
    entries = [ContentsLink(chapter.title, 0, chapter.name) for chapter in chapters]
    files["contents.xhtml"] = upgrade.navigation(book.title, entries)
    if book.cover:
        extension, media_type = COVER_TYPES[book.cover.codec]
        files[f"cover.{extension}"] = book.cover.data
        items.append(f'<item id="cover" href="cover.{extension}" media-type="{media_type}" properties="cover-image"/>')

    identifier = uuid.uuid5(uuid.NAMESPACE_OID, dom.escaped("\n".join([book.title, *texts])))
    creator = f"<dc:creator>{dom.escaped(book.artist)}</dc:creator>" if book.artist else ""
    files["book.opf"] = (
        '<package xmlns="http://www.idpf.org/2007/opf" version="3.0" unique-identifier="id">\n'
        f'<metadata xmlns:dc="{upgrade.DUBLIN_CORE}"><dc:identifier id="id">{identifier.urn}</dc:identifier>'
        f"<dc:title>{dom.escaped(book.title)}</dc:title>{creator}<dc:language>{lang}</dc:language></metadata>\n"
        f"<manifest>{''.join(items)}</manifest>\n<spine>{''.join(spine)}</spine></package>"
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()
