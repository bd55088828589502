"""Where sentences end, in a whole text and in one that is still arriving."""

import enum
import re
import unicodedata
from collections.abc import Iterable, Iterator

from ttsaccel.errors import InputError

STOPS = ".!?…؟"  # they end a sentence if a space follows
WIDE_STOPS = "。！？"  # Chinese and Japanese put no space after theirs
CLOSERS = "\"'”’»)）」』*_"  # they may follow a stop, and belong to its sentence
CLAUSE_END = re.compile(r"[,;:،](?=\s)|[，、；]")
ABBREVIATIONS = """St Mt Ft Jr Sr Sra Srta Dr Dra Mr Mrs Ms Prof Capt Col Gen Lt Sgt Gov Sen Rev No vs etc approx
Fig fig Vol vol p pp Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec""".split()

LONGEST = 400  # characters to wait for a sentence's end
LONGEST_OPENING = 80  # letters to wait for the end of the first sentence, before a clause will do
SHORTEST_OPENING = 20  # letters in that clause. A Chinese or Japanese character counts as three
LONGEST_HIDDEN = 20_000  # characters to wait for the end of an HTML comment, script, style sheet or formula

_MASK = "\x1a"  # stands for each character of a span that must not be cut
# A citation mark may follow the stop, as in "It is closed.[2]".
_END = re.compile(
    rf"(?<=[^\s{STOPS}])[{STOPS}]++[{CLOSERS}]*+(?:{_MASK}++(?=\s)|(?=\s|<{_MASK}|\Z))"
    rf"|[{WIDE_STOPS}]++[{CLOSERS}]*+"
    r"|(?<=\S)[ \t\r]*+\n[ \t\r]*+\n"
)
# What stands before a full stop that ends no sentence: an initial, an abbreviation, "e.g", or a list item's number.
_SHORT_FORM = re.compile(rf"(?:\b(?:[A-Z]|{'|'.join(ABBREVIATIONS)})|\.[a-z]|(?m:^)[\s#>*]*\d+)\Z")
_LONGEST_SHORT_FORM = 16
_BULLET = r"[ \t]*+(?:[-*+•]|\d{1,3}[.)])[ \t]"
# The end of a Markdown heading, table row or list item, or of an HTML block. None of them needs a stop.
_BLOCK_END = re.compile(
    rf"^(?:[ \t]*+(?:#{{1,6}} |\|)|(?=.* \| )).*\n|^{_BULLET}.*\n(?={_BULLET})|</(?:p|li|tr|div|h[1-6])>", re.MULTILINE
)
_BLOCK_START = re.compile(rf"^(?:{_BULLET}|[ \t]*+(?:#{{1,6}} |\|))|\n[ \t\r]*+\n", re.MULTILINE)
_WORD_END = re.compile(rf"[^\W\d](?= )|{_MASK}(?=[ <])")
# What is never cut, however long, by its opener and its closer.
_LONG_SPANS = {
    "<!--": "-->",
    "<script": "</script>",
    "<style": "</style>",
    "<math": "</math>",
    "$$": "$$",
    "\\[": "\\]",
}
_HIDDEN_START = re.compile("|".join(map(re.escape, _LONG_SPANS)), re.IGNORECASE | re.ASCII)


def _uncut_spans(cut_short: str) -> re.Pattern[str]:
    """Tags, links, pronunciation marks, code and formulas. `cut_short` matches where one may end with no closer."""
    spans = [
        rf"<!--(?s:.){{0,{LONGEST}}}?(?:-->|{cut_short})",
        rf"<(script|style|sub|say-as|spell|math)\b(?s:.){{0,{LONGEST}}}?(?:</\1>|{cut_short})",
        rf"<(?=[^\s\d=])[^<>\n]{{0,{LONGEST}}}+(?:>|{cut_short})",
        rf"!?\[[^\[\]\n]{{0,{LONGEST}}}+(?:\](?:\([^()\n]{{0,{LONGEST}}}+(?:\)|{cut_short}))?|{cut_short})",
        rf"`[^`\n]{{1,{LONGEST}}}+(?:`|{cut_short})",
        rf"\$\$(?![.,;!?)$]| [a-z]{{2,9}} )(?:[^$\n]|\n(?!\n)){{0,{LONGEST}}}+(?:\$\$|\$?{cut_short})",
        rf"\$(?=[\\(|]|[a-z](?![a-z])|\d{{1,9}}(?:[x-z^]| ?[=\\]))[^$\n]{{1,{LONGEST}}}+(?:\$|{cut_short})",  # no price
        rf"\\[(\[](?s:.){{0,{LONGEST}}}?(?:\\[)\]]|{cut_short})",
        rf"\\begin\{{(?s:.){{0,{LONGEST}}}?(?:\\end\{{\w+\*?\}}|{cut_short})",
    ]
    return re.compile("|".join(spans), re.IGNORECASE)


_WHOLE_SPAN = _uncut_spans("(?!)")
_WHOLE_OR_BEGUN_SPAN = _uncut_spans(r"\Z")


def sentence_ends(text: str) -> list[int]:
    """Find the ends of a text's sentences.

    A sentence ends after its stop and any closing quotes or brackets, or after a blank line. None ends at an
    abbreviation, an initial or a list item's number, or inside a tag, a link or a pronunciation mark.

    Args:
        text: A whole text.

    Returns:
        The offset just past each end, in order. `len(text)` is among them only if the last sentence has a stop.
    """
    return list(_ends(_masked(text, _WHOLE_SPAN)))


def block_edges(text: str) -> list[int]:
    """Return the offsets that part a text's paragraphs, headings, list items and table rows, in order."""
    starts = {match.start() for match in _BLOCK_START.finditer(text)}
    ends = {match.end() for match in _BLOCK_END.finditer(text)}
    return sorted(starts | ends)


def is_abbreviation(text: str, dot: int) -> bool:
    """Whether the full stop at offset `dot` belongs to the word before it, and so ends no sentence."""
    return _SHORT_FORM.search(text, max(dot - _LONGEST_SHORT_FORM, 0), dot) is not None


class Flush(enum.Enum):
    """The type of `FLUSH`. Among the parts of arriving text, that says to speak all that has come."""

    FLUSH = enum.auto()


FLUSH = Flush.FLUSH


class SentenceCutter:
    """Cuts text that is still arriving into sentences. The cuts never depend on the sizes of its parts.

    The sentences join to the whole text. Unless it was flushed, one ends in a line break only at the end of a
    paragraph, heading, list item or table row.

    Args:
        opens_at_clause: Whether to cut a long first sentence at a clause, so that speech can start.

    Attributes:
        held: The text after the last cut.
    """

    def __init__(self, opens_at_clause: bool = False) -> None:
        self.held = ""
        self._wants_clause = opens_at_clause

    @property
    def holds_sentence(self) -> bool:
        """Whether `held` is a whole sentence, unless a digit or a quote should follow its stop."""
        return len(self.held) in _ends(_masked(self.held, _WHOLE_OR_BEGUN_SPAN))

    def add(self, part: str | Flush) -> Iterator[str]:
        """Take the next part, and yield the sentences that it completes.

        Raises:
            InputError: The part is neither a string nor `FLUSH`.
        """
        if part is FLUSH:
            if self.held:
                yield self._take(len(self.held))
            return
        if not isinstance(part, str):
            raise InputError(f"Text must arrive as str, not {type(part).__name__}.")
        for start in range(0, len(part), LONGEST):
            self.held += part[start : start + LONGEST]
            cut = self._next_cut()
            while cut is not None:
                yield self._take(cut)
                cut = self._next_cut()

    def _next_cut(self) -> int | None:
        cut = _first_cut(self.held)
        if not self._wants_clause:
            return cut
        # One character short of the cut: that much is known before the cut is, however the text arrives.
        known = self.held[: LONGEST - 1] if cut is None else self.held[: min(cut, LONGEST) - 1]
        return _opening_clause(known) or cut

    def _take(self, length: int) -> str:
        sentence = self.held[:length]
        self.held = self.held[length:]
        if sentence.strip():
            self._wants_clause = False
        return sentence


def sentences(parts: Iterable[str | Flush]) -> Iterator[str]:
    """Yield each sentence of arriving text as soon as it is whole, as `SentenceCutter` cuts them."""
    cutter = SentenceCutter()
    for part in parts:
        yield from cutter.add(part)
    yield from cutter.add(FLUSH)


def _masked(text: str, spans: re.Pattern[str]) -> str:
    """The text with the inside of each span hidden. Offsets stay as they are."""

    def mask(span: re.Match[str]) -> str:
        opener = "<" if span[0].startswith("<") else _MASK
        return opener + _MASK * (len(span[0]) - 1)

    return spans.sub(mask, text)


def _ends(masked: str) -> Iterator[int]:
    for match in _END.finditer(masked):
        lone_dot = match[0].rstrip(f"*_{_MASK}") == "."
        if not (lone_dot and is_abbreviation(masked, match.start())):
            yield match.end()


def _first_cut(text: str) -> int | None:
    """Where the first sentence of arriving text ends, or None if that is not known yet."""
    window = text[:LONGEST]
    masked = _masked(window, _WHOLE_OR_BEGUN_SPAN)
    # A stop at the window's very end may yet be followed by a digit or a quote.
    cuts = [end for end in _ends(masked) if end < len(window) or window[end - 1] == "\n"]
    for block in _BLOCK_END.finditer(window):
        if masked[block.end() - 1] == "\n" or masked[block.start()] == "<":
            cuts.append(block.end())
    if cuts:
        return min(cuts)
    if len(text) < LONGEST:
        return None
    return _forced_cut(text, masked)


def _opening_clause(text: str) -> int | None:
    """Where to cut the start of a sentence that has proved long: at its first clause that is worth saying."""
    line_break = text.find("\n", len(text) - len(text.lstrip()))
    if line_break >= 0:  # the next line may yet show this one to be a list item
        text = text[:line_break]
    if _letters(text) <= LONGEST_OPENING:
        return None
    for mark in CLAUSE_END.finditer(_masked(text, _WHOLE_OR_BEGUN_SPAN)):
        clause = text[: mark.end()]
        may_be_in_date = clause[-2:-1].isdigit()  # as in "March 6, 2024"
        is_heading_or_row = clause.lstrip().startswith(("#", "|"))
        if _letters(clause) >= SHORTEST_OPENING and not may_be_in_date and not is_heading_or_row:
            return mark.end()
    return None


def _letters(text: str) -> int:
    return sum(3 if unicodedata.east_asian_width(character) == "W" else 1 for character in text)


def _forced_cut(text: str, masked: str) -> int | None:
    """Where to cut a sentence that is too long to wait for. `masked` is its first `LONGEST` characters."""
    last_span = masked.rstrip(_MASK).removesuffix("<")
    hidden = _HIDDEN_START.match(text[:LONGEST], len(last_span))
    if hidden:
        closer = re.compile(re.escape(_LONG_SPANS[hidden[0].lower()]), re.IGNORECASE)
        closed = closer.search(text, hidden.end(), LONGEST_HIDDEN)
        if closed:
            return closed.end()
        if len(text) < LONGEST_HIDDEN:
            return None
    for pattern in (CLAUSE_END, _WORD_END):
        ends = [match.end() for match in pattern.finditer(masked, LONGEST // 4)]
        if ends:
            return ends[-1]
    if 0 < len(last_span) < LONGEST:
        return len(last_span)
    space = text.rfind(" ", 1, LONGEST)
    return space if space > 0 else LONGEST
