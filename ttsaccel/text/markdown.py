"""The Markdown parser as it is set up for speech, and the reading of one line with it."""

import enum
import functools
import html
import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote, paragraph
from markdown_it.token import Token

from ttsaccel.text import spans

MAX_NESTING = 30  # a quotation takes one level, and a list two
# A URL, a path or a file's name. The round brackets of "[sic](really)" hold a word.
LINK_TARGET = re.compile(r"\w+://|(?:mailto|tel|data):|[./#]|[\w%/-]+\.[A-Za-z]|\Z")
# "Greater than" before an amount. A year, a date, a time or a list item's number starts a quotation instead.
GREATER_THAN = re.compile(
    r">=|>(?P<space> )?(?:[$£€¥]\d|(?!(?:1\d|20)\d\d(?!\d))\d++(?:[.,]\d++)*+(?![.)、:/-]|st|nd|rd|th))"
)

# A rule, a heading's underline, the line under a table's header, or a code fence with its language.
_UNSPOKEN_LINE = re.compile(r"(?=.*[-=_*~])[-=_*~|:+ \t]{3,}|(?:```+|~~~+)[\w+#.-]{0,20}")
_LOOSE_BULLET = re.compile(r"\A•[ \t]*")
_LOOSE_HEADING = re.compile(r"\A(#{2,6})(?=[^\s#])")
_BLOCK_MARKER = re.compile(r">(?![=\d])|(?:#{1,6}|[-*+]|\d{1,9}[.)])(?:[ \t]|\Z)")
_CHECKBOX = re.compile(r"\A\[[ xX]\] ")
_FOOTNOTE_MARK = re.compile(r"\[\^[\w-]{1,40}\]:?")
_ENTITY = r"&#?\w{1,32};"
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])")
_LINK = re.compile(r"!?\[([^\[\]]*+)\](?P<target>\((?:[^()]|\([^()]*+\))*+\))")
_LINK_ENTITY_OR_ESCAPE = re.compile(rf"\]\(|{_ENTITY}|\\")
# markdown-it's time grows with the square of a line's length, so a long one is read in parts, cut outside links.
_CHUNK = re.compile(r".{1,2000}\Z|.{1,2000}(?<![!\\])(?=!?\[)|.{1,2000} |.{1,2000}", re.DOTALL)
_TIMES = re.compile(r"(?<=\d)(?:\*| \* )(?=\d)")
# These go whether or not they are paired, since a pause tag or a stream may have parted a pair.
_EMPHASIS = re.compile(r"[*`]+|~~+|(?<!\w)_+|(?<!_)_++(?!\w)")


class SpeechMarkdown(MarkdownIt):
    """CommonMark with tables and strikethrough, changed where the standard would lose words.

    Indented text is prose and not code. A link needs a target that looks like one. What is nested too deeply is read
    as a paragraph, where markdown-it would drop it. `>5` and `- > 5` are comparisons, and no quotations.

    Args:
        html: Whether HTML becomes tokens of its own. Otherwise it stays in the text.
    """

    def __init__(self, html: bool) -> None:
        super().__init__("commonmark", {"html": html, "maxNesting": MAX_NESTING})
        self.enable(["table", "strikethrough"])
        self.disable("code")
        self.block.ruler.before("table", "too_deep", _paragraph_if_too_deep)
        self.block.ruler.at("blockquote", _quotation, {"alt": ["paragraph", "reference", "blockquote", "list"]})

    def validateLink(self, url: str) -> bool:
        return LINK_TARGET.match(url) is not None


def _paragraph_if_too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= MAX_NESTING - 2 and paragraph(state, start, end, silent)


def _quotation(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    line_start = state.bMarks[start] + state.tShift[start]
    sign = GREATER_THAN.match(state.src, line_start, state.eMarks[start])
    if sign and (not sign["space"] or state.parentType == "list"):
        return False
    return blockquote(state, start, end, silent)


class LineKind(enum.Enum):
    BLANK = enum.auto()  # also a rule, a code fence, or the line under a table's header
    TEXT = enum.auto()
    HEADING = enum.auto()
    BULLET = enum.auto()
    NUMBERED = enum.auto()
    TABLE_ROW = enum.auto()


def read_line(line: str, in_quotation: bool = False) -> tuple[LineKind, str]:
    """Read one line of Markdown on its own, as a stream must.

    Args:
        line: A line, or its beginning, without the line break.
        in_quotation: Whether the line before was quoted. Otherwise `> 5 people` is a comparison.

    Returns:
        Its kind, and its text as `read_inline` gives it. A numbered item keeps its number. A table's row is TEXT.
    """
    line = spans.strip(line)
    if not line or _UNSPOKEN_LINE.fullmatch(line):
        return LineKind.BLANK, ""
    line = spans.sub(_LOOSE_BULLET, "- ", line)
    line = spans.sub(_LOOSE_HEADING, r"\1 ", line)
    is_comparison = not in_quotation and GREATER_THAN.match(line)
    if is_comparison or not _BLOCK_MARKER.match(line):
        return LineKind.TEXT, read_inline(line)
    kind = LineKind.TEXT
    words = []
    position = 0
    for token in _block_parser().parse(line):
        if token.type == "heading_open":
            kind = LineKind.HEADING
        elif token.type == "list_item_open" and token.info:
            kind = LineKind.NUMBERED
            start = line.index(token.info, position)
            position = start + len(token.info) + 1
            words.append(spans.retraced(spans.cut(line, start, position), f"{token.info}."))
        elif token.type == "list_item_open":
            kind = LineKind.BULLET
        elif token.type == "inline":
            content = _CHECKBOX.sub("", token.content)
            start = line.rfind(content)
            source = spans.cut(line, start, start + len(content)) if start >= 0 else line
            words.append(read_inline(spans.retraced(source, content)))
    return (kind if words else LineKind.BLANK), spans.join(words, " ")


def read_inline(text: str) -> str:
    """The text of part of a line, without the targets of its links and the marks of emphasis and code."""
    text = spans.cut(text, 0, len(text.rstrip().removesuffix("\\")))
    text = spans.sub(_FOOTNOTE_MARK, "", text)
    if _LINK_ENTITY_OR_ESCAPE.search(text):
        text = spans.join(_parsed(spans.group(text, chunk)) for chunk in _CHUNK.finditer(text))
    text = spans.sub(_TIMES, "×", text)
    return spans.sub(_EMPHASIS, "", text)


def _parsed(chunk: str) -> str:
    """The text that markdown-it finds. It gives no offsets, so they come from a comparison with the source."""
    parsed = _text_of(_inline_parser().parseInline(str(chunk))[0])
    if not isinstance(chunk, spans.Traced):
        return parsed
    # A target's words and an entity's name must not be taken for the text's.
    source = spans.sub(_LINK, lambda link: link[0] if link["target"] in parsed else spans.group(chunk, link, 1), chunk)
    source = spans.sub(_ENTITY, lambda entity: _character_of(spans.group(source, entity), parsed), source)
    return spans.retraced(spans.sub(_ESCAPE, lambda escape: spans.group(source, escape, 1), source), parsed)


def _character_of(entity: str, parsed: str) -> str:
    return entity if entity in parsed else spans.standing_for(entity, html.unescape(entity))


def _text_of(token: Token) -> str:
    if token.children is None:
        return token.content
    return "".join(map(_text_of, token.children))


@functools.cache
def _block_parser() -> MarkdownIt:
    # One line is no table and no fenced block. A link's definition is spoken, as "[Anna]: Yes" looks like one.
    return SpeechMarkdown(html=False).disable(["inline", "table", "fence", "reference"])


@functools.cache
def _inline_parser() -> MarkdownIt:
    return SpeechMarkdown(html=False).disable(["emphasis", "strikethrough", "autolink"])
