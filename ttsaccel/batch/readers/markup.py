"""The paragraphs of an HTML tree, without what a narrator would leave out."""

import re
from collections.abc import Mapping

from ttsaccel.batch.readers import superscripts, tags, verse
from ttsaccel.batch.readers.html_tree import Element, Text
from ttsaccel.batch.readers.paragraphs import Paragraph, unwrapped
from ttsaccel.batch.readers.styles import Styles
from ttsaccel.batch.rows import Diagnostics, Place, count_rows
from ttsaccel.text import mathml
from ttsaccel.text.clean import has_closing_mark
from ttsaccel.text.language import CJK

HEADINGS = {f"h{level}": level for level in range(1, 7)}
BLOCKS = {
    *HEADINGS,
    *"p div li tr dt dd pre hr blockquote section article aside figcaption caption body nav".split(),
    *"ul ol dl table header footer main figure address center details summary".split(),
}
NOT_TEXT = {"head", "title", "script", "style"}
RUBY_READINGS = {"rt", "rp", "rtc"}
NOTE_ROLES = {"footnote", "doc-footnote"}
# A publisher may also give these names to a whole paragraph or chapter, which is then spoken.
MARK_ROLES = {"noteref", "doc-noteref", "doc-backlink", "pagebreak", "doc-pagebreak", "pagenum", "pageno"}
PAGE_OR_NOTE_MARK = re.compile(r"\W*(?:(?:page|pg|p|note|注)\W*)?(?:\d{1,5}[a-z]?|[ivxlc]{1,8}|[a-z])?\W*", re.I)
DROP_CAP_ROLE = re.compile(r"drop|initial|lettrine|first-?letter", re.IGNORECASE)
# A picture's description, where it is only the letter that the picture shows.
PICTURED_LETTER = re.compile(
    r"(?i:(?:(?:decorat\w+|illu\w+|large|ornate|drop(?:ped)?|initial|cap(?:ital)?|letter)[ :-]*){0,4})"
    rf"""([“‘"'«¿¡]?(?:[A-ZÀ-ÞА-Я]|[{CJK}]))"""
)
EMPTY_BRACKETS = re.compile(r" ?\[\]")
ONE_LETTER_WORDS = "AIOY"
CONTEXT = 20  # characters that decide what a superscript is


def paragraphs(
    root: Element,
    diagnostics: Diagnostics,
    document: str = "",
    chapters: Mapping[str, str] | None = None,
    styles: Styles | None = None,
) -> list[Paragraph]:
    """Read a document's paragraphs.

    Args:
        root: The document's tree.
        diagnostics: Collects notes on what is left out.
        document: Its name inside an EPUB.
        chapters: The titles of the chapters that start at an element, by its id.
        styles: What the book's style sheets say. The document's own are added.

    Returns:
        The paragraphs, with an empty one at the start of each chapter.

    Raises:
        LimitError: There are too many paragraphs.
    """
    own_sheets = [node.text() for node in root.descendants() if isinstance(node, Element) and node.tag == "style"]
    styles = (styles or Styles()).with_sheet("".join(own_sheets))
    reader = ParagraphReader(diagnostics, document, chapters or {}, styles)
    reader.visit(root)
    reader.end_paragraph()
    return reader.paragraphs


def is_internal_link(element: Element) -> bool:
    target = element.attributes.get("href")
    return element.tag == "a" and target is not None and not re.match(r"\w+:", target)


class ParagraphReader:
    """Walks a tree, and gathers the text of one paragraph at a time."""

    def __init__(self, diagnostics: Diagnostics, document: str, chapters: Mapping[str, str], styles: Styles) -> None:
        self.styles = styles
        self.diagnostics = diagnostics
        self.document = document
        self.chapters = chapters
        self.paragraphs: list[Paragraph] = []
        self.current = Paragraph(Place(), "")
        self.parts: list[str] = []  # of the current paragraph's text
        self.level = 0
        self.in_link = False
        self.has_dropped_link = False  # a note mark, whose brackets may stand outside it
        self.in_navigation = False
        self.initial: str | None = None  # a drop capital that waits for its word; "" if its letter is unknown
        self.numerator: str | None = None  # raised digits that may begin a fraction

    def visit(self, element: Element) -> None:
        self._mark_chapter(element)
        if self._is_unspoken(element):
            for node in element.descendants():
                if isinstance(node, Element):
                    self._mark_chapter(node)
        elif self._is_line_number(element):
            self.diagnostics.note(self._place(element.line), verse.NOTE)
            self._add(Text(element.line, " "))
        elif element.tag in BLOCKS:
            self._visit_block(element)
        elif element.tag.rpartition(":")[2] == "math" and element.is_closed:
            self._add(Text(element.line, mathml.as_latex(element.as_xml())))  # `infer` reads it in the row's language
        elif element.tag in ("img", "svg"):
            self._visit_picture(element)
        elif self.styles.is_raised(element):
            self._visit_raised(element)
        elif is_internal_link(element):
            self._visit_link(element)
        else:
            self._separate(element)
            self._visit_children(element)

    def end_paragraph(self) -> None:
        self._end_numerator()
        lines = "".join(self.parts).split("\n")
        spoken_lines = verse.without_typed_numbers(lines)
        if spoken_lines != lines:
            self.diagnostics.note(self.current.place, verse.NOTE)
        text = unwrapped("\n".join(spoken_lines))
        if self.has_dropped_link:
            text = EMPTY_BRACKETS.sub("", text)
        self.has_dropped_link = False
        self.current.text = tags.without_angle_brackets(text)
        if self.current.text:
            self.paragraphs.append(self.current)
            count_rows(len(self.paragraphs))
        self.current = Paragraph(Place(), "")
        self.parts = []

    def _place(self, line: int) -> Place:
        return Place(line, self.document)

    def _before(self) -> str:
        """The end of the paragraph so far."""
        return "".join(part[-CONTEXT:] for part in self.parts[-CONTEXT:])[-CONTEXT:]

    def _mark_chapter(self, element: Element) -> None:
        anchor = element.attributes.get("id") or element.attributes.get("name")
        if anchor and anchor in self.chapters:
            self.end_paragraph()
            self.paragraphs.append(Paragraph(self._place(element.line), "", chapter=self.chapters[anchor]))

    def _is_unspoken(self, element: Element) -> bool:
        """An element that was never closed may have swallowed the text after it, and so is spoken."""
        roles = element.roles()
        if element.tag in RUBY_READINGS or element.tag in ("head", "title") or roles & RUBY_READINGS:
            return element.is_closed or not any(is_block(node) for node in element.descendants())
        if not element.is_closed or element.tag in ("html", "body"):
            return False
        if roles & MARK_ROLES and PAGE_OR_NOTE_MARK.fullmatch(element.text().strip()[:100]):
            return element.tag != "hr"
        if roles & NOTE_ROLES or "hidden" in element.attributes:
            self.diagnostics.note(self._place(element.line), "Footnotes and hidden text are not spoken.")
            return True
        return element.tag in NOT_TEXT

    def _is_line_number(self, element: Element) -> bool:
        if self.level or element.tag in HEADINGS or DROP_CAP_ROLE.search(element.attributes.get("class", "")):
            return False
        return not self.styles.is_raised(element) and verse.is_line_number(element, self.styles, self._before())

    def _visit_children(self, element: Element) -> None:
        for child in element.children:
            if isinstance(child, Element):
                self.visit(child)
            elif element.tag != "ruby" or child.text.strip():
                self._add(child)

    def _visit_block(self, element: Element) -> None:
        self.end_paragraph()
        if element.tag == "hr":
            self.paragraphs.append(Paragraph(self._place(element.line), "* * *"))
        outer_level = self.level
        was_in_navigation = self.in_navigation
        self.level = HEADINGS.get(element.tag, 0 if element.tag == "p" else outer_level)
        self.in_navigation |= element.tag == "nav"
        is_drop_cap = DROP_CAP_ROLE.search(element.attributes.get("class", ""))
        letter = element.text().strip() if is_drop_cap and element.tag == "div" else ""
        if len(letter) <= 2 and PICTURED_LETTER.fullmatch(letter):
            self.initial = letter
        else:
            self._visit_children(element)
        self.end_paragraph()
        self.level = outer_level
        self.in_navigation = was_in_navigation

    def _separate(self, element: Element) -> None:
        """Add what an inline element or a cell stands for, before its own text."""
        if element.tag == "break" and "time" in element.attributes:  # SSML
            self._add(Text(element.line, f" [pause:{element.attributes['time']}] "))
        elif not self.parts:
            return
        elif element.tag == "br":
            self.parts.append("\n")
        elif element.tag in ("td", "th"):
            while not self.parts[-1].strip():
                self.parts.pop()
            self.parts.append(" " if has_closing_mark(self._before().rstrip()) else ", ")
        elif element.tag == "sub" and self._before()[-1:].isdigit() and element.text()[:1].isdigit():
            self.parts.append(" ")

    def _visit_link(self, element: Element) -> None:
        about = " ".join(element.attributes.get(name, "") for name in ("href", "id", "class"))
        if not self.in_link and superscripts.is_linked_mark(element.text().strip(), self._before(), about):
            self.diagnostics.note(self._place(element.line), superscripts.NOTE)
            self.has_dropped_link = True
            return
        was_in_link = self.in_link
        self.in_link = True
        self._visit_children(element)
        self.in_link = was_in_link

    def _visit_raised(self, element: Element) -> None:
        self._end_numerator()
        text = " ".join(element.text().split())
        inner = [node for node in element.descendants() if isinstance(node, Element)]
        is_linked = self.in_link or any(map(is_internal_link, inner))
        if len(text) > CONTEXT or any(map(is_block, inner)):
            self._add(Text(element.line, " "))
            self._visit_children(element)
        elif text.isdecimal() and not is_linked:
            self.numerator = text
            if not self.parts:
                self.current.place = self._place(element.line)
        elif text:
            self._add_raised(text, element.line, is_linked)

    def _add_raised(self, text: str, line: int, is_linked: bool) -> None:
        before = self._before()
        if superscripts.is_raised_mark(text, before, is_linked):
            self.diagnostics.note(self._place(line), superscripts.NOTE)
        else:
            self._add(Text(line, superscripts.as_spoken(text, before)))

    def _end_numerator(self, following: str = "") -> None:
        digits = self.numerator
        self.numerator = None
        if digits is None:
            return
        line = self.current.place.line
        if following.startswith(("/", "⁄")):
            self._add(Text(line, f" {digits}"))
        else:
            self._add_raised(digits, line, is_linked=False)

    def _visit_picture(self, element: Element) -> None:
        description = element.attributes.get("alt", "").strip() or element.attributes.get("title", "").strip()
        if element.tag == "svg":
            description = element.text().strip()
        is_drop_cap = DROP_CAP_ROLE.search(element.attributes.get("class", "") + element.attributes.get("src", ""))
        if is_drop_cap and len(description) == 1:
            description = description.upper()
        letter = PICTURED_LETTER.fullmatch(description)
        is_in_word = self._before()[-1:].isalpha()
        if letter and not self.in_link and (is_in_word or re.fullmatch(f"[{CJK}]", letter[1])):
            if self.parts and letter[1] not in "注註图圖図":  # an icon for a note or a figure
                self._add(Text(element.line, letter[1]))
        elif letter:
            self.initial = letter[1]
        elif is_drop_cap and description.istitle() and description.isalpha() and len(description) <= 3:  # "The"
            self._add(Text(element.line, description))
        elif not self.parts and self.initial is None:
            self.initial = ""

    def _add(self, node: Text) -> None:
        text = node.text
        self._end_numerator(following=text)
        if not text.strip():
            if self.parts:
                self.parts.append(text)
            return
        if not self.parts:
            self.current.place = self._place(node.line)
            self.current.level = self.level
            self.current.in_navigation = self.in_navigation
        if self.initial is not None:
            text = self._with_initial(self.initial, text, node.line)
            self.initial = None
        if self.in_link:
            self.current.linked_characters += sum(map(str.isalnum, text))
        self.parts.append(text.replace("⁄", "/"))

    def _with_initial(self, initial: str, text: str, line: int) -> str:
        """Put a drop capital back on its word, unless the text has that letter too."""
        words = text.lstrip()
        if not initial:
            if words[0].islower():
                self.diagnostics.note(self._place(line), "A picture may stand for the paragraph's first letter.")
            return text
        if words.lstrip("“‘\"'«¿¡").startswith(initial[-1]):
            return text
        starts_own_word = words[:2].istitle() and words[1:2].isalpha()
        if starts_own_word or (text[0].isspace() and initial[-1] in ONE_LETTER_WORDS):
            return f"{initial} {words}"
        return initial + words


def is_block(node: Element | Text) -> bool:
    return isinstance(node, Element) and node.tag in BLOCKS
