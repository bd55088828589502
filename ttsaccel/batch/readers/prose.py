"""The paragraphs and chapter openings of plain text and Markdown."""

import io
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, reference

from ttsaccel.batch.readers import tags
from ttsaccel.batch.readers.markup import Html
from ttsaccel.batch.readers.paragraphs import Paragraph, unwrapped
from ttsaccel.batch.rows import Diagnostics, Place, count_rows

NUMBER = (
    r"(?:\d+|[ivxlc]+|(?:(?:twen|thir|for|fif|six|seven|eigh|nine)ty[- ]?)?(?:one|two|three|four|five|six|seven|eight"
    r"|nine)|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)"
)
CHAPTER = re.compile(
    rf"(?i:(?:chapter|part|book|cap[ií]tulo) +{NUMBER}|prologue|epilogue|pr[oó]logo|ep[ií]logo)"
    r"(?: *[.:–—-].*| +[A-Z].*)?"
    r"|第[\d〇零一二两三四五六七八九十百千]+[章回卷話话][^。！？，]*|第\S{1,8}[章回卷話话]\s[^。]*|序章|楔子|尾声"
)
SENTENCE_END = re.compile(r"""[.!?…:。！？：؟\]]["'”’」』）)]{0,3}$""")


def plain(text: str) -> list[Paragraph]:
    blocks, run = list[Paragraph](), list[tuple[int, str]]()
    for number, line in enumerate(io.StringIO(text + "\n\n"), 1):
        line = line.strip()
        free = not run or SENTENCE_END.search(run[-1][1][-5:])  # and not the middle of a wrapped sentence
        heading = bool(free and len(line) <= 80 and CHAPTER.fullmatch(title := tags.untagged(line)))
        if line and not heading:
            run.append((number, line))
            continue
        blocks += paragraphs(run)
        run = []
        if heading:
            blocks.append(Paragraph(Place(number), line, 1, title))
        count_rows(len(blocks))
    return blocks


def paragraphs(lines: list[tuple[int, str]]) -> Iterator[Paragraph]:
    """Lines with no blank one between them are one wrapped paragraph, unless most of them end a sentence."""
    if 3 * sum(bool(SENTENCE_END.search(line[-5:])) for _, line in lines[:-1]) > 2 * (len(lines) - 1):
        count_rows(len(lines))
        yield from (Paragraph(Place(number), unwrapped(line)) for number, line in lines)
    elif lines:
        yield Paragraph(Place(lines[0][0]), unwrapped("\n".join(line for _, line in lines)))


def markdown(text: str, diagnostics: Diagnostics) -> list[Paragraph]:
    if front := re.match(r"---[ \t]*\n[\w-]+:.{0,10000}?\n(?:---|\.\.\.)[ \t]*\n", text, re.DOTALL):
        text = "\n" * front[0].count("\n") + text[front.end() :]
    count_rows(len(re.findall(r"\S ?\n(?:\n|[-*] )", text)))  # roughly, as the parser takes long to find out
    # Indented text in a book is prose, and "[voice:anna]: Yes." is no link's definition.
    parser = MarkdownIt("commonmark", {"maxNesting": 30}).enable(["table", "strikethrough"]).disable("code")
    parser.block.ruler.at("reference", link_definition)
    html = Html()
    for token in parser.parse(text):
        html.line = token.map[0] + 1 if token.map else html.line
        if token.type == "fence":
            diagnostics.note(Place(html.line), "Code is not spoken.")
        else:
            token.hidden = False
            html.read(parser.renderer.render([token], parser.options, {}))
            html.check_closed()
    blocks = html.finish()
    top = max(2, min((block.level for block in blocks if block.level), default=0))
    for block in blocks:
        block.text = re.sub(r"\[\^[^\[\]\s]{1,40}\]:?", "", block.text)  # footnote marks
        block.chapter = tags.untagged(block.text) if 0 < block.level <= top else None
    return blocks


def link_definition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    line = state.src[state.bMarks[start] : state.bMarks[start] + 40].lstrip()
    return not (tags.OPENING.match(line) or line.startswith("[^")) and reference(state, start, end, silent)
