"""The Markdown parser, as it is set up for speech."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph

MAX_NESTING = 30  # a quotation takes one level, and a list two
# A URL, a path or a file's name. The round brackets of "[sic](really)" hold a word.
LINK_TARGET = re.compile(r"\w+://|(?:mailto|tel|data):|[./#]|[\w%/-]+\.[A-Za-z]|\Z")


class SpeechMarkdown(MarkdownIt):
    """CommonMark with tables and strikethrough, changed where the standard would lose words.

    Indented text is prose and not code. A link needs a target that looks like one. What is nested too deeply is read
    as a paragraph, where markdown-it would drop it.

    Args:
        html: Whether HTML becomes tokens of its own. Otherwise it stays in the text.
    """

    def __init__(self, html: bool) -> None:
        super().__init__("commonmark", {"html": html, "maxNesting": MAX_NESTING})
        self.enable(["table", "strikethrough"])
        self.disable("code")
        self.block.ruler.before("table", "too_deep", _paragraph_if_too_deep)

    def validateLink(self, url: str) -> bool:
        return LINK_TARGET.match(url) is not None


def _paragraph_if_too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= MAX_NESTING - 2 and paragraph(state, start, end, silent)
