"""The paragraphs and chapter openings of Markdown. Where CommonMark would hide a writer's words, they are kept."""

import functools
import html
import re
from collections.abc import Sequence
from itertools import takewhile

from markdown_it import rules_block
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from ttsaccel.batch.readers import chapters, html_tree, markup, tags
from ttsaccel.batch.readers.paragraphs import Paragraph, ends_sentence
from ttsaccel.batch.rows import Diagnostics, Place, count_rows
from ttsaccel.text.formulas import find_formulas
from ttsaccel.text.markdown import GREATER_THAN, SpeechMarkdown

FRONT_MATTER = re.compile(r"\s{0,9}?(---|\+\+\+)[ \t]*\n(.{1,10000}?\n)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL)
METADATA_LINE = re.compile(r"""["']?(\w[\w .-]{0,40}?)["']? ?(?::(?!\S)|=).*|[\s#\[\]}-].*|""")
METADATA_KEYS = {"title", "author", "authors", "date", "tags", "lang", "language", "description", "layout", "subtitle"}
FOOTNOTE_MARK = re.compile(r"\[\^[^\[\]\s]{1,40}\]:?")
DEFINITION = re.compile(r"\s*\[([^\[\]]{1,200})\]:\s*(\S+)")
REFERENCE = re.compile(r"(?<=\]\[)[^\[\]\n]{1,200}(?=\])|(?<=\[)[^\[\]\n]{1,200}(?=\]\[\])")
ADDRESS = re.compile(r"<?(?:\w+://\S+|(?:mailto|tel|data):\S+|#[\w-]*|(?:\.{0,2}/|[\w/%-]+\.[a-z])\S*(?<![.!?,]))>?|<>")
CODE_LINE = re.compile(r"""^(?:[@{/$]|#!|<\?|-- )|[={}_\\]|\w\(|;$""")
HTML_TAG = re.compile(r"<(/?)([A-Za-z][A-Za-z\d]*)(\s[^<>]{0,2000}?)?(/?)(?:>|$)")
CLOSING_TAG = re.compile(r"</([A-Za-z][A-Za-z\d]*)\s*>")
STANDS_ALONE = {"br", "hr", "wbr"}
# The elements whose closing tags may be left out, by the element that holds them.
IMPLIED = {"ruby": {"rb", "rt", "rp"}, "table": {"tr", "td", "th"}, "ul": {"li"}, "ol": {"li"}, "div": {"p"}}
HIDES_TEXT = {"title", "head", "script", "style", "textarea"}
LONGEST_COMMAND = 30  # lines
LARGEST_LIST_START = 99
INTERRUPTS = ["paragraph", "reference", "blockquote"]


def read(text: str, diagnostics: Diagnostics) -> list[Paragraph]:
    """Read a Markdown book.

    Args:
        text: The book.
        diagnostics: Collects notes on what is left out.

    Returns:
        Its paragraphs. The headings of levels 1 and 2, or else the highest there are, open chapters.

    Raises:
        InputError: An HTML tag or comment is never closed, or there are too many paragraphs.
    """
    text = without_front_matter(text, diagnostics)
    count_rows(len(re.findall(r"\S ?\n(?:\n|[-*] )", text)))  # roughly, as the parser takes long to find out
    parser = BookMarkdown(text)
    tokens = parser.parse(text)
    unclosed = [token.map[0] for token in tokens if token.type == "fence" and token.map and not is_closed(token)]
    if unclosed:
        diagnostics.note(Place(unclosed[0] + 1), "The code block is never closed, so what follows is read as text.")
        parser.no_code_from = unclosed[0]
        tokens = parser.parse(text)
    speak_numbers_that_are_no_markers(tokens)
    lines = text.split("\n")
    speak_extra_cells(tokens, lines, parser)
    note_doubtful_quotations(tokens, lines, diagnostics)
    tree = html_tree.TreeParser()
    for token in tokens:
        if token.map:
            tree.line = token.map[0] + 1
        if token.type == "fence":
            diagnostics.note(Place(tree.line), "Code is not spoken.")
            continue
        token.hidden = False  # a tight list's items are paragraphs too
        parser.speak_false_tags(token.children or [])
        if token.type == "html_block":
            token.content = parser.escape_false_tags(token.content)
        tree.read(parser.renderer.render([token], parser.options, {}))
        tree.check_closed()
    paragraphs = markup.paragraphs(tree.finish(), diagnostics)
    top_level = min((paragraph.level for paragraph in paragraphs if paragraph.level), default=0)
    for paragraph in paragraphs:
        paragraph.text = FOOTNOTE_MARK.sub("", paragraph.text)
        if 0 < paragraph.level <= max(2, top_level):
            paragraph.chapter = tags.untagged(paragraph.text)
    chapters.add_part_titles(paragraphs)
    return paragraphs


def without_front_matter(text: str, diagnostics: Diagnostics) -> str:
    """Blank out the metadata at the top. Prose or a dialogue between two rules is not metadata."""
    front = FRONT_MATTER.match(text)
    if not front:
        return text
    lines = [METADATA_LINE.fullmatch(line) for line in front[2].split("\n")]
    keys = [line[1] for line in lines if line and line[1]]
    if not all(lines) or not any(key.islower() or key.lower() in METADATA_KEYS for key in keys):
        return text
    if len(keys) == 1 and re.search(r"\n\n[#-]", front[2]):  # a notice, and then a heading or a list
        return text
    diagnostics.note(Place(1), "Front matter is not spoken.")
    return "\n" * front[0].count("\n") + text[front.end() :]


class BookMarkdown(SpeechMarkdown):
    """A parser for one book, whose rules for links, code and HTML look at the rest of it.

    Args:
        text: The book.
    """

    def __init__(self, text: str) -> None:
        super().__init__(html=True)
        self.references = {label.casefold() for label in REFERENCE.findall(text)}
        self.closed_tags = {name.lower() for name in CLOSING_TAG.findall(text)}
        for holder in self.closed_tags & IMPLIED.keys():
            self.closed_tags |= IMPLIED[holder]
        self.no_code_from: int | None = None  # a line
        self.block.ruler.at("reference", self._link_definition)
        self.block.ruler.at("fence", self._fence_or_scene_break, {"alt": [*INTERRUPTS, "list"]})
        self.block.ruler.at("html_block", self._html_block, {"alt": INTERRUPTS})
        self.inline.ruler.before("escape", "formula", keep_formula)

    def validateLink(self, url: str) -> bool:
        """In a book, a link may well lead to a page by its bare name."""
        return True

    def _link_definition(self, state: StateBlock, start: int, end: int, silent: bool) -> bool:
        """A line like `[Anna]: Hello.` is dialogue. A definition has an address, or a link that uses it."""
        definition = DEFINITION.match(state.src, state.bMarks[start])
        if not definition or definition[1].startswith("^") or tags.OPENING.match(f"[{definition[1]}"):
            return False
        if not ADDRESS.fullmatch(definition[2][:2000]) and definition[1].casefold() not in self.references:
            return False
        return rules_block.reference(state, start, end, silent)

    def _fence_or_scene_break(self, state: StateBlock, start: int, end: int, silent: bool) -> bool:
        """Tildes open a code block only if a language's name or a line of code follows them."""
        line = line_at(state, start)
        if not line.startswith(("~~~", "```")):
            return False
        info = line.lstrip(line[0]).strip()
        may_be_code = self.no_code_from is None or start < self.no_code_from
        if line[0] == "~" and info:
            may_be_code &= "~" not in info and (info[0].islower() or info[0] == "{")
        elif line[0] == "~":
            may_be_code &= starts_code(state, start + 1, end)
        if may_be_code:
            return rules_block.fence(state, start, end, silent)
        if any(map(str.isalnum, info)):
            return False
        if not silent:
            state.push("hr", "hr", 0).map = [start, start + 1]
            state.line = start + 1
        return True

    def _html_block(self, state: StateBlock, start: int, end: int, silent: bool) -> bool:
        line = line_at(state, start)
        tag = HTML_TAG.match(line)
        is_html = self._is_html(tag) if tag else line.lower().startswith(("<!--", "<!doctype", "<?xml"))
        if tag and tag[2].lower() in HIDES_TEXT and re.fullmatch(r" [^<>{}=]+", line[tag.end() :]):
            return False  # a sentence about the tag
        return is_html and rules_block.html_block(state, start, end, silent)

    def _is_html(self, tag: re.Match[str]) -> bool:
        """`<b>` is HTML in a book that also has `</b>`. `<Enter>` and `<your name here>` are words."""
        is_closing, name, attributes, closes_itself = tag.groups()
        if attributes and attributes.strip() and attributes.strip() not in ("open", "hidden", "markdown"):
            return "=" in attributes
        return bool(is_closing or closes_itself) or name.lower() in STANDS_ALONE or name.lower() in self.closed_tags

    def speak_false_tags(self, children: Sequence[Token]) -> None:
        """Turn a paragraph's words in angle brackets back into text."""
        last_indices = {token.content.lower(): index for index, token in enumerate(children)}
        for index, token in enumerate(children):
            if token.type != "html_inline" or token.content.startswith("<!--"):
                continue
            tag = HTML_TAG.fullmatch(token.content)
            if not tag or not self._is_html(tag) or tag[2].lower() in HIDES_TEXT:
                token.type = "text"
            elif 0 < index < len(children) - 1 and tag[0] == f"<{tag[2]}>" and tag[2].lower() not in STANDS_ALONE:
                stands_apart = children[index - 1].content.endswith(" ") and children[index + 1].content.startswith(" ")
                if stands_apart and last_indices.get(f"</{tag[2].lower()}>", 0) < index:  # as in "the <b> tag"
                    token.type = "text"

    def escape_false_tags(self, block: str) -> str:
        """The same for a block of HTML."""
        closed_here = {name.lower() for name in CLOSING_TAG.findall(block)}

        def escape(tag: re.Match[str]) -> str:
            hides_the_rest = tag[2].lower() in HIDES_TEXT and tag[2].lower() not in closed_here
            is_word = tag[0].endswith(">") and (hides_the_rest or not self._is_html(tag))
            return html.escape(tag[0]) if is_word else tag[0]

        return HTML_TAG.sub(escape, block)


@functools.lru_cache(1)
def formula_ends(paragraph: str) -> dict[int, int]:
    return {formula.start(): formula.end() for formula in find_formulas(paragraph)}


def keep_formula(state: StateInline, silent: bool) -> bool:
    """LaTeX's backslashes, stars and underscores are no markup."""
    end = formula_ends(state.src).get(state.pos) if state.src[state.pos] in "$\\" else None
    if end is None or end > state.posMax:
        return False
    if not silent:
        state.pending += state.src[state.pos : end]
    state.pos = end
    return True


def line_at(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()


def starts_code(state: StateBlock, start: int, end: int) -> bool:
    """Whether these lines have the signs of code, or are a command or two straight above a closing fence."""
    lines = [line_at(state, line) for line in range(start, min(end, start + LONGEST_COMMAND))]
    if not lines or CODE_LINE.search(lines[0]):
        return bool(lines)
    is_command = lines[0][:1].islower() and not ends_sentence(lines[0])
    return is_command and any(line.startswith("~~~") for line in takewhile(bool, lines))


def is_closed(fence: Token) -> bool:
    first, end = fence.map or (0, 0)
    code_lines = fence.content.removesuffix("\n").count("\n") + 1 if fence.content else 0
    return end - first == code_lines + 2


def speak_numbers_that_are_no_markers(tokens: Sequence[Token]) -> None:
    """Put back a number that counts no list's items, as in `1984. That was the year.`"""
    items = [index for index, token in enumerate(tokens) if token.type == "list_item_open" and token.info]
    last_marker: dict[int, int] = {}  # by depth
    for position, index in enumerate(items):
        item = tokens[index]
        number = int(item.info)
        following = [tokens[later] for later in items[position + 1 : position + 2]]
        counts_on = number - last_marker.get(item.level, -9) in (0, 1)
        starts_count = number <= LARGEST_LIST_START and any(int(later.info) == number + 1 for later in following)
        is_empty = tokens[index + 1].type == "list_item_close"
        if not is_empty and (number <= 1 or counts_on or starts_count):
            last_marker[item.level] = number
            continue
        spoken = Token("text", "", 0, content=f"{item.info}{item.markup} ")
        inline = tokens[index + 2]
        if tokens[index + 1].type == "paragraph_open" and inline.children is not None:
            inline.children.insert(0, spoken)
        else:
            item.type = "html_block"
            item.content = f'<li value="{number}">{spoken.content}'


def speak_extra_cells(tokens: Sequence[Token], lines: list[str], parser: BookMarkdown) -> None:
    """A stray bar makes more cells than the header has, and the parser drops those."""
    cells: list[Token] = []
    source = ""
    for token in tokens:
        if token.type == "tr_open" and token.map:
            cells = []
            source = lines[token.map[0]].strip("> \t").removeprefix("|")
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells:
            extra = ", ".join(cell.strip() for cell in escapedSplit(source)[len(cells) :] if cell.strip())
            if extra:
                [inline] = parser.parseInline(f", {extra}")
                cells[-1].children = [*(cells[-1].children or []), *(inline.children or [])]


def note_doubtful_quotations(tokens: Sequence[Token], lines: list[str], diagnostics: Diagnostics) -> None:
    """In a Markdown file `> 5 ms` is a quotation, though its writer may have meant a comparison."""
    for token in tokens:
        if token.type == "blockquote_open" and token.map and GREATER_THAN.match(lines[token.map[0]]):
            message = 'The > starts a quotation, and is not spoken. For "greater than", write no space after it.'
            diagnostics.note(Place(token.map[0] + 1), message)
