"""Makes an EPUB 2 into an EPUB 3 that looks the same. Only EPUB 3 has overlays."""

import re
from collections.abc import Sequence
from xml.dom.minidom import Document, DocumentType, Element
from xml.etree import ElementTree

from ttsaccel.batch.output.read_along import dom
from ttsaccel.batch.output.read_along.manifest import PAGE, Manifest, flag, link
from ttsaccel.batch.readers import epub
from ttsaccel.batch.readers.epub import ContentsLink
from ttsaccel.batch.readers.epub_package import Package, resolve

DUBLIN_CORE = "http://purl.org/dc/elements/1.1/"
NAMED_DTD = re.compile(rb"""(<!DOCTYPE\s+\w+)\s+(?:PUBLIC|SYSTEM)(?:\s+(?:"[^"]*"|'[^']*'))+""")  # EPUB 3 allows none
REFINEMENTS = ("role", "file-as")  # attributes that became properties
# Elements that HTML 5 dropped: what stands for each, and its style.
OLD_ELEMENTS = {
    "acronym": ("abbr", ""),
    "big": ("span", "font-size: larger"),
    "center": ("div", "text-align: center"),
    "font": ("span", ""),
    "strike": ("s", ""),
    "tt": ("span", "font-family: monospace"),
}
# Attributes that HTML 5 dropped, and the style that each stood for.
OLD_ATTRIBUTES = {
    "align": "text-align: {}",
    "valign": "vertical-align: {}",
    "bgcolor": "background-color: {}",
    "color": "color: {}",
    "face": "font-family: {}",
    "width": "width: {}",
    "height": "height: {}",
    "cellspacing": "border-spacing: {}",
    "border": "border: {} solid",
    "clear": "clear: {}",
    "nowrap": "white-space: nowrap",
    **dict.fromkeys("summary cellpadding frame rules char charoff axis abbr longdesc profile version".split(), ""),
    **dict.fromkeys("charset rev scheme size noshade compact hspace vspace link vlink alink text".split(), ""),
    **dict.fromkeys("xml:space xsi:schemaLocation language classid codebase codetype standby nohref".split(), ""),
}
# Attributes that HTML 5 dropped only from some elements.
OLD_ATTRIBUTES_OF = {"a": ("shape", "coords"), "td": ("scope",), "img": ("name",)}
SIZED_ELEMENTS = ("img", "object", "video", "canvas", "iframe", "embed")  # these still take a size in pixels
PAGE_PROPERTIES = {"svg": "svg", "math": "mathml", "script": "scripted", "switch": "switch"}  # by element


def upgrade_package(manifest: Manifest) -> None:
    root = dom.root_of(manifest.document)
    root.setAttribute("version", "3.0")
    dom.take_attribute(dom.find(manifest.document, "spine"), "page-map")
    for element in dom.find_all(root):
        is_empty_guide = dom.tag_of(element) == "guide" and not dom.find_all(element)
        if is_empty_guide or dom.tag_of(element) == "tours":
            dom.remove(element)
        elif dom.tag_of(element) in ("dc-metadata", "x-metadata"):
            for child in list(element.childNodes):
                manifest.metadata.appendChild(child)
            dom.remove(element)

    for element in dom.find_all(manifest.metadata):
        if element.namespaceURI != DUBLIN_CORE:
            continue
        if not dom.text_of(element).strip():
            dom.remove(element)
            continue
        for attribute in list(element.attributes.keys()):
            if attribute not in ("id", "xml:lang") and not attribute.startswith("xmlns"):
                value = dom.take_attribute(element, attribute)
                name = attribute.rpartition(":")[2]
                if value.strip() and name in REFINEMENTS and dom.tag_of(element) in ("creator", "contributor"):
                    manifest.add_property(name, value, about=element)
        if dom.tag_of(element) in ("identifier", "language", "date", "type", "format"):
            dom.take_attribute(element, "xml:lang")
    for later_date in dom.find_all(manifest.metadata, "date")[1:]:
        dom.remove(later_date)

    metas = dom.find_all(manifest.metadata, "meta")
    covers = [meta.getAttribute("content") for meta in metas if meta.getAttribute("name") == "cover"]
    for item in manifest.items():
        if item.getAttribute("id") in covers[:1] and item.getAttribute("media-type").startswith("image/"):
            flag(item, "cover-image")


def upgrade_page(page: Document, item: Element, book_title: str) -> None:
    if page.doctype:
        page.removeChild(page.doctype)
    page.insertBefore(DocumentType("html"), page.documentElement)
    if not dom.root_of(page).prefix:
        dom.root_of(page).setAttribute("xmlns", dom.XHTML)
    head = dom.find(page, "head")
    title = next(iter(dom.find_all(head, "title")), None) or dom.add(head, "title")
    if not dom.text_of(title).strip():
        title.appendChild(page.createTextNode(book_title))

    for element in dom.find_all(page):
        tag = dom.tag_of(element)
        if tag in PAGE_PROPERTIES:
            flag(item, PAGE_PROPERTIES[tag])
        if tag == "meta" and not element.hasAttribute("name"):  # it names the old file's encoding, or its type
            dom.remove(element)
        elif tag == "table":
            upgrade_table(element)
        elif tag == "dl":
            complete_list(element)
    upgrade_element(dom.root_of(page))


def upgrade_table(table: Element) -> None:
    """Its columns need a group, its foot comes last, and its cells take the lines and the padding that it gave them."""
    columns = dom.children(table, "col")
    if columns:
        group = dom.new_element(table, "colgroup")
        table.insertBefore(group, columns[0])
        for column in columns:
            group.appendChild(column)
    for foot in dom.children(table, "tfoot"):
        table.appendChild(foot)

    padding = table.getAttribute("cellpadding").strip()
    styles = [f"padding: {css_length(padding)}"] if padding else []
    if table.getAttribute("border").strip() not in ("", "0") and table.getAttribute("rules") in ("", "all"):
        styles.append("border: 1px solid")
    for section in (table, *dom.children(table, "thead", "tbody", "tfoot")):
        for row in dom.children(section, "tr"):
            for cell in dom.children(row, "td", "th"):
                add_styles(cell, styles)


def complete_list(definitions: Element) -> None:
    """HTML 5 wants a term first and a definition last. Empty ones take no room."""
    entries = dom.children(definitions, "dt", "dd")
    if entries and dom.tag_of(entries[0]) == "dd":
        definitions.insertBefore(dom.new_element(definitions, "dt"), entries[0])
    if entries and dom.tag_of(entries[-1]) == "dt":
        dom.add(definitions, "dd")


def add_styles(element: Element, styles: Sequence[str]) -> None:
    """The element's own style still wins."""
    if any(styles):
        element.setAttribute("style", "; ".join(filter(None, [*styles, element.getAttribute("style")])))


def css_length(value: str) -> str:
    return f"{value}px" if value.isdecimal() else value


def upgrade_element(element: Element) -> None:
    tag = dom.tag_of(element)
    if tag in ("svg", "math"):
        return
    styles = []
    if tag in OLD_ELEMENTS:
        element.tagName, style = OLD_ELEMENTS[tag]
        styles.append(style)
    for name in list(element.attributes.keys()):
        value = element.getAttribute(name).strip()
        is_pixel_size = tag in SIZED_ELEMENTS and name in ("width", "height") and value.isdecimal()
        if name in OLD_ATTRIBUTES and not is_pixel_size:
            element.removeAttribute(name)
            styles.append(style_for(tag, name, value))
    if tag == "a" and element.hasAttribute("name"):
        name = dom.take_attribute(element, "name")
        element.setAttribute("id", element.getAttribute("id") or name)
    for name in OLD_ATTRIBUTES_OF.get(tag, ()):
        dom.take_attribute(element, name)
    add_styles(element, styles)
    for child in element.childNodes:
        if isinstance(child, Element):
            upgrade_element(child)


def style_for(tag: str, attribute: str, value: str) -> str:
    if attribute == "align" and tag in ("img", "table"):
        if value in ("left", "right"):
            return f"float: {value}"
        return f"vertical-align: {value}" if tag == "img" else "margin-left: auto; margin-right: auto"
    if not value:
        return ""
    return OLD_ATTRIBUTES[attribute].format(css_length(value))


def add_navigation(manifest: Manifest, package: Package, book_title: str, pages: Sequence[str]) -> tuple[str, bytes]:
    """List a navigation document that says what the NCX says, and return its name and its text."""
    item = manifest.add_item("contents.xhtml", PAGE)
    flag(item, "nav")
    name = manifest.path_of(item)
    entries = []
    for ncx in map(manifest.path_of, manifest.items(epub.NCX)[:1]):
        try:
            links = list(epub.contents_links(package.xml(ncx))) if package.has(ncx) else []
        except ElementTree.ParseError:  # the reader has said so
            links = []
        for entry in links:
            if entry.title and entry.target and package.has(resolve(ncx, entry.target)):
                anchor = "".join(entry.target.partition("#")[1:])
                entries.append(entry._replace(target=link(name, resolve(ncx, entry.target)) + anchor))
    return name, navigation(book_title, entries or [ContentsLink(book_title, 0, link(name, pages[0]))])


def navigation(title: str, entries: Sequence[ContentsLink]) -> bytes:
    """A navigation document, whose lists are nested as deep as its entries."""
    page = dom.parse(
        f'<!DOCTYPE html><html xmlns="{dom.XHTML}" xmlns:epub="{dom.EPUB}">'
        f'<head><title>{dom.escaped(title)}</title></head><body><nav epub:type="toc"><ol/></nav></body></html>'
    )
    lists = [dom.find(page, "ol")]
    for entry in entries:
        del lists[entry.depth + 1 :]
        if entry.depth == len(lists) and lists[-1].lastChild:
            lists.append(dom.add(lists[-1].lastChild, "ol"))
        dom.add(dom.add(lists[-1], "li"), "a", {"href": entry.target or ""}, dom.NOT_XML.sub("", entry.title))
    return dom.serialized(page)
