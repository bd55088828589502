"""Reads an EPUB's paragraphs in order, with its table of contents as the chapters, and its title, author and cover."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ttsaccel.batch.readers import chapters, contents_page, html_tree, markup, tags
from ttsaccel.batch.readers.epub_package import Package, name_key, open_package, resolve
from ttsaccel.batch.readers.paragraphs import Paragraph
from ttsaccel.batch.readers.styles import Styles
from ttsaccel.batch.rows import Diagnostics, LimitError, Place, count_rows
from ttsaccel.errors import InputError

EPUB_TYPE = "{http://www.idpf.org/2007/ops}type"
OPF_ROLE = "{http://www.idpf.org/2007/opf}role"
NCX = "application/x-dtbncx+xml"
LARGEST_COVER = 20 * 2**20  # bytes
MOST_CONTENTS_DEPTH = 8


class BookMetadata(NamedTuple):
    """What an EPUB says of itself. Each field is None if it does not say."""

    title: str | None
    author: str | None  # several are joined by commas
    cover: bytes | None  # the picture's file, usually JPEG or PNG


class ContentsLink(NamedTuple):
    title: str
    depth: int
    target: str | None  # None for a part that has only a label


class TableOfContents(NamedTuple):
    openings: dict[str, dict[str, str]]  # titles, by their document's `name_key` and then by id; "" is its top
    titles: set[str]  # each entry's own, in lower case


def read(file: Path, encoding: str | None, diagnostics: Diagnostics) -> list[Paragraph]:
    """Read an EPUB's text.

    Args:
        file: The EPUB.
        encoding: Of the documents that are not Unicode. By default it is detected.
        diagnostics: Collects notes on what is left out.

    Returns:
        Its paragraphs in reading order, with an empty one at the start of each chapter.

    Raises:
        MissingError: The file does not exist.
        InputError: It is damaged, protected by DRM, or past a limit.
    """
    with open_package(file, encoding, diagnostics) as package:
        documents = reading_order(package, diagnostics)
        contents = table_of_contents(package, diagnostics)
        contents_pages = declared_contents_pages(package)
        each_is_a_chapter = contents.openings.keys().isdisjoint(map(name_key, documents))
        styles = styles_of(package)
        paragraphs: list[Paragraph] = []
        for document in documents:
            openings = contents.openings.get(name_key(document), {})
            tree = html_tree.TreeParser(document)
            tree.read(package.text(document))
            found = markup.paragraphs(tree.finish(), diagnostics, document, openings, styles)
            is_declared = name_key(document) in contents_pages
            spoken = contents_page.without_contents(found, contents.titles, is_declared, diagnostics)
            if found and not spoken:
                continue
            if "" in openings or each_is_a_chapter:
                heading = next((tags.untagged(paragraph.text) for paragraph in spoken if paragraph.level), "")
                paragraphs.append(Paragraph(Place(1, document), "", chapter=openings.get("") or heading))
            paragraphs += spoken
            count_rows(len(paragraphs))
        return paragraphs


def reading_order(package: Package, diagnostics: Diagnostics) -> list[str]:
    """The names of the documents to read. Their size is checked before any is expanded."""
    documents = []
    for step in package.root.iterfind(".//{*}itemref"):
        item = package.items.get(step.get("idref"))
        if item is None:
            raise InputError(f"The EPUB's spine names {step.get('idref')!r}, which it lacks.")
        document = package.path_of(item)
        if step.get("linear") == "no":
            diagnostics.note(Place(0, document), "The EPUB puts this outside its reading order, so it is not spoken.")
        elif "html" not in item.get("media-type", "html"):
            diagnostics.note(Place(0, document), "This is not an HTML document, and is not spoken.")
        elif package.has(document) or not is_navigation(item):
            documents.append(document)
    documents = list(dict.fromkeys(documents))  # some spines name a document once for each of its sections
    count_rows(len(documents))
    package.check_size(sum(package.entry(document).file_size for document in documents))
    if not package.encrypted().isdisjoint(map(name_key, documents)):
        raise InputError("The EPUB is protected by DRM, so its text cannot be read.")
    return documents


def styles_of(package: Package) -> Styles:
    sheets = [package.path_of(item) for item in package.items.values() if item.get("media-type") == "text/css"]
    styles = Styles()
    for sheet in filter(package.has, sheets):
        styles = styles.with_sheet(package.data(sheet).decode("latin-1"))  # only its ASCII matters
    return styles


def is_navigation(item: Element) -> bool:
    return "nav" in item.get("properties", "").split()


def declared_contents_pages(package: Package) -> set[str]:
    """EPUB 3's navigation document, and the page that EPUB 2's guide names."""
    pages = [item for item in package.items.values() if is_navigation(item)]
    pages += package.root.iterfind(".//{*}reference[@type='toc']")
    return {name_key(package.path_of(page)) for page in pages}


def table_of_contents(package: Package, diagnostics: Diagnostics) -> TableOfContents:
    """From EPUB 3's navigation document, or else EPUB 2's NCX."""
    pages = [item for item in package.items.values() if is_navigation(item)]
    pages += [item for item in package.items.values() if item.get("media-type") == NCX]
    contents = TableOfContents({}, set())
    if not pages:
        return contents
    page = package.path_of(pages[0])
    try:
        links = list(contents_links(package.xml(page)))
    except LimitError:
        raise
    except (InputError, ElementTree.ParseError):
        diagnostics.note(Place(), "The table of contents cannot be read, so each document is a chapter.")
        return contents
    entries = [chapters.ContentsEntry(link.title, link.depth) for link in links]
    for link, title in zip(links, chapters.full_titles(entries), strict=True):
        contents.titles.add(link.title.casefold())
        if link.target is not None:
            anchor = unquote(link.target.partition("#")[2])
            contents.openings.setdefault(name_key(resolve(page, link.target)), {})[anchor] = title
    return contents


def contents_links(root: Element) -> Iterator[ContentsLink]:
    navs = [nav for nav in root.iterfind(".//{*}nav") if "toc" in nav.get(EPUB_TYPE, "toc").split()]
    waiting = [(navs[0] if navs else root, 0)]
    while waiting:
        element, depth = waiting.pop()
        tag = element.tag.rpartition("}")[2]
        if tag == "navPoint":
            content = element.find("{*}content")
            title = " ".join(element.findtext("{*}navLabel/{*}text", "").split())
            yield ContentsLink(title, depth, None if content is None else content.get("src", ""))
        elif navs and (tag == "a" or (tag == "span" and depth and element.find(".//{*}a") is None)):
            yield ContentsLink(text_of(element), depth, element.get("href"))
            continue
        if tag in ("navPoint", "li"):
            depth = min(depth + 1, MOST_CONTENTS_DEPTH)
        waiting += [(child, depth) for child in reversed(element)]


def text_of(element: Element) -> str:
    """Its text on one line, without ruby's readings."""
    for reading in [*element.iterfind(".//{*}rt"), *element.iterfind(".//{*}rp")]:
        reading.text = ""
    return " ".join("".join(element.itertext()).split())


def read_metadata(path: Path) -> BookMetadata:
    """Read an EPUB's title, author and cover.

    Args:
        path: The EPUB.

    Returns:
        What it declares. A cover that is missing, encrypted or over 20 MB is None.

    Raises:
        MissingError: The file does not exist.
        InputError: It is not an EPUB that can be read.
    """
    with open_package(Path(path), None, Diagnostics()) as package:
        titles = package.root.findall(".//{*}metadata//{*}title")
        main_titles = [title for title in titles if refinement(package, title, "title-type") == "main"]
        title = next(filter(None, map(text_of, main_titles + titles)), None)
        creators = package.root.findall(".//{*}metadata//{*}creator")
        authors = [creator for creator in creators if role_of(package, creator) == "aut"]
        names = filter(None, map(text_of, authors or creators))
        return BookMetadata(title, ", ".join(dict.fromkeys(names)) or None, cover_of(package))


def refinement(package: Package, element: Element, name: str) -> str | None:
    """A property that EPUB 3 gives one of its metadata elements."""
    for meta in package.root.iterfind(f".//{{*}}meta[@property='{name}']"):
        if meta.get("refines") == f"#{element.get('id')}":
            return text_of(meta)
    return None


def role_of(package: Package, creator: Element) -> str:
    return creator.get(OPF_ROLE) or refinement(package, creator, "role") or "aut"


def cover_of(package: Package) -> bytes | None:
    """The picture that EPUB 3 or EPUB 2 declares, or else one that is named "cover"."""
    pictures = [item for item in package.items.values() if item.get("media-type", "").startswith("image/")]
    pictures = [item for item in pictures if "svg" not in item.get("media-type", "")]
    declared = {meta.get("content") for meta in package.root.iterfind(".//{*}meta[@name='cover']")}
    candidates = [item for item in pictures if "cover-image" in item.get("properties", "").split()]
    candidates += [item for item in pictures if declared & {item.get("id"), item.get("href")}]
    candidates += [item for item in pictures if Path(package.path_of(item)).stem.lower() == "cover"]
    encrypted = package.encrypted()
    for name in map(package.path_of, candidates):
        if package.has(name) and name_key(name) not in encrypted and package.entry(name).file_size <= LARGEST_COVER:
            return package.data(name)
    return None
