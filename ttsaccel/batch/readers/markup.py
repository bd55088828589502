"""The paragraphs of HTML, without what a narrator would leave out."""

from collections.abc import Mapping
from html.parser import HTMLParser

from ttsaccel.batch.readers.paragraphs import Paragraph, unwrapped
from ttsaccel.batch.rows import Place, count_rows
from ttsaccel.errors import InputError

HEADINGS = {f"h{level}": level for level in range(1, 7)}
BLOCKS = {*HEADINGS, *"p div li tr dt dd pre hr blockquote section article aside figcaption caption body".split()}
UNSPOKEN = {"head", "title", "script", "style", "svg", "nav", "rt", "rp"}  # rt and rp hold furigana
UNSPOKEN_ROLES = {"noteref", "pagebreak", "footnote", "doc-noteref", "doc-pagebreak", "doc-footnote", "pagenum"}
VOID = {"br", "hr", "img", "meta", "link", "input", "col", "wbr"}


class Html(HTMLParser):
    """`titles` gives the chapters that start at an element's id."""

    def __init__(self, part: str = "", titles: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.part, self.titles = part, titles or {}
        self.line = 0  # if set, it stands for the parser's own count
        self.blocks: list[Paragraph] = []
        self.words: list[str] = []
        self.place, self.level = Place(), 0
        self.skipped, self.depth = "", 0  # the element being left out, and how many of its name are open

    def read(self, text: str) -> None:
        try:
            self.feed(text)
        except InputError:
            raise
        except (AssertionError, ValueError) as error:  # how the parser reports a bad declaration or reference
            raise InputError(f"{self.here()}: The markup cannot be read.") from error

    def check_closed(self) -> None:
        if "<" in self.rawdata:  # all that follows an unclosed tag or comment would be lost
            raise InputError(f"{self.here()}: A tag or comment is never closed.")

    def finish(self) -> list[Paragraph]:
        self.check_closed()
        self.read("<p>")
        self.flush()
        return self.blocks

    def here(self) -> Place:
        return Place(self.line or self.getpos()[0], self.part)

    def flush(self) -> None:
        if text := unwrapped("".join(self.words)):
            self.blocks.append(Paragraph(self.place, text, self.level))
            count_rows(len(self.blocks))
        self.words = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        about = {name: value or "" for name, value in attrs}
        if (anchor := about.get("id") or about.get("name")) and anchor in self.titles:
            self.flush()
            self.blocks.append(Paragraph(self.here(), "", chapter=self.titles[anchor]))
        roles = " ".join(about.get(name, "") for name in ("epub:type", "role", "class")).split()
        if self.depth and tag != "body":
            self.depth += tag == self.skipped
        elif tag not in VOID and (tag in UNSPOKEN or "hidden" in about or UNSPOKEN_ROLES.intersection(roles)):
            self.skipped, self.depth = tag, 1
        elif tag in BLOCKS:
            self.flush()
            self.level, self.depth = HEADINGS.get(tag, 0), 0
            if tag == "hr":
                self.blocks.append(Paragraph(self.here(), "* * *"))
        elif self.words and tag == "br":
            self.words.append("\n")
        elif self.words and tag in ("td", "th"):
            while not self.words[-1].strip():
                self.words.pop()
            self.words.append(", ")

    def handle_endtag(self, tag: str) -> None:
        if self.depth:
            self.depth -= tag == self.skipped
        elif tag in BLOCKS:
            self.flush()
            self.level = 0

    def handle_data(self, data: str) -> None:
        if not self.depth and (self.words or data.strip()):
            self.place = self.place if self.words else self.here()
            self.words.append(data)
