"""Reads a book as a row for each paragraph, to make one file or a file for each chapter."""

import re
from collections.abc import Iterator
from pathlib import Path

from ttsaccel.batch.flags import flag
from ttsaccel.batch.readers import chapters, decoding, dialogue, epub, fields, markdown, plain_text, superscripts, tags
from ttsaccel.batch.readers.paragraphs import Paragraph
from ttsaccel.batch.rows import Diagnostics, Output, Place, Reference, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.batch.voices import VoiceResolver
from ttsaccel.text.reasoning import ReasoningFilter
from ttsaccel.text.sentences import CLAUSE_END, sentence_ends
from ttsaccel.text.split import MARK
from ttsaccel.text.tags import PAUSE

PARAGRAPH_PAUSE = 0.7  # seconds
TURN_PAUSE = 0.2  # seconds between the rows of one paragraph
SCENE = 2  # paragraph pauses after a heading or a scene
CHAPTER = 3  # paragraph pauses after a chapter
SHORTEST_CUT = 100  # characters
LONGEST_ROW = 1500  # characters: what is in memory at once, and what an edit renders again
WEAKER_CUTS = (CLAUSE_END, re.compile(" "), re.compile("[^\0]"))


def read(file: Path, settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics) -> list[Output]:
    """Read a plain text, Markdown or EPUB book.

    Args:
        file: The book.
        settings: The job's settings.
        voices: Finds the voices that the book's tags name.
        diagnostics: Collects each paragraph's problems and notes.

    Returns:
        One output for the book, or with `output_dir` one for each chapter.

    Raises:
        InputError: The file as a whole cannot be read, or is past a limit.
    """
    narration = Narration(settings, voices, diagnostics)
    paragraphs = paragraphs_of(file, settings, diagnostics)
    chapters.number_sections(paragraphs)
    notes = superscripts.note_numbers(paragraph.text for paragraph in paragraphs)
    for paragraph in paragraphs:
        text = superscripts.without_raised_marks(paragraph.text)
        text = superscripts.without_typed_marks(text, notes)
        if text != paragraph.text:
            diagnostics.note(paragraph.place, superscripts.NOTE)
            paragraph.text = text
    if settings.dialogue_voice is not None:
        for paragraph, text in zip(paragraphs, list(dialogue.marked(paragraphs)), strict=True):
            paragraph.text = text
        if not any(dialogue.TOGGLE in paragraph.text for paragraph in paragraphs):
            diagnostics.note(Place(), f"{flag('dialogue_voice')} has no effect, as the book has no speech in quotes.")
    for paragraph in paragraphs:
        narration.add(paragraph)
    rows = narration.finish()
    if rows and not rows[0].chapter:
        rows[0].chapter = file.stem
    if settings.output_dir is None:
        return [Output(settings.output or Path(), rows)]
    return chapter_files(rows, settings.output_dir, settings)


def chapter_files(rows: list[Row], folder: Path, settings: Settings) -> list[Output]:
    """A numbered output for each chapter. The first row must open one."""
    outputs: list[Output] = []
    prefix = f"{settings.output_prefix}-" if settings.output_prefix else ""
    for row in rows:
        if row.chapter is not None:
            name = f"{prefix}{len(outputs) + 1:04}-{slug(row.chapter)}".rstrip("-")
            outputs.append(Output(folder / (name + settings.suffix), []))
        outputs[-1].rows.append(row)
    return outputs


def paragraphs_of(file: Path, settings: Settings, diagnostics: Diagnostics) -> list[Paragraph]:
    suffix = file.suffix.lower()
    if suffix == ".epub":
        return epub.read(file, settings.encoding, diagnostics)
    text = without_reasoning(decoding.read(file, settings.encoding, diagnostics), diagnostics)
    if suffix == ".txt":
        return plain_text.read(text, diagnostics)
    return markdown.read(text, diagnostics)


def without_reasoning(text: str, diagnostics: Diagnostics) -> str:
    """Empty the lines of a saved reply's `<think>` blocks, which run over paragraphs."""
    reasoning = ReasoningFilter()
    answer = reasoning.blank(text)
    if reasoning.open_block is not None:
        diagnostics.note(Place(), f"<{reasoning.open_block}> is never closed, so it is read as text.")
        return text
    if answer == text:
        return text
    lines = []
    start = 0
    for number, line in enumerate(text.split("\n"), 1):
        kept = answer[start : start + len(line)]
        start += len(line) + 1
        if kept != line:
            diagnostics.note(Place(number), "A model's reasoning is not spoken.")
            kept = kept.strip()
        lines.append(kept)
    return "\n".join(lines)


def slug(title: str) -> str:
    """A title as part of a file's name."""
    without_apostrophes = re.sub("['’]", "", title)
    return "-".join(re.findall(r"[^\W_]+", without_apostrophes))[:40]


class Narration:
    """Turns paragraphs into rows, with their voices, pauses and chapter marks.

    A voice speaks until the next tag. A pause tag between paragraphs replaces the usual pause.
    """

    def __init__(self, settings: Settings, voices: VoiceResolver, diagnostics: Diagnostics) -> None:
        self.voices = voices
        self.diagnostics = diagnostics
        self.options = fields.options({}, settings.defaults)
        self.paragraph_pause = PARAGRAPH_PAUSE if settings.paragraph_pause is None else settings.paragraph_pause
        self.rows: list[Row] = []
        self.voice = voices.default
        self.dialogue_voice = None if settings.dialogue_voice is None else voices.given(settings.dialogue_voice)
        self.in_quotes = False
        self.next_title: str | None = None  # of the chapter that the next row opens
        self.empty_chapter: Row | None = None  # the row that opened a chapter, while it has only headings
        self.usual_pause = 0.0  # before the next row
        self.asked_pause: float | None = None  # before the next row, by pause tags

    def add(self, paragraph: Paragraph) -> None:
        text = paragraph.text
        if paragraph.chapter is not None:
            self.next_title = paragraph.chapter
        if text and not tags.has_words(text) and not tags.OPENING.search(text):  # a row of stars
            self.usual_pause = max(self.usual_pause, SCENE * self.paragraph_pause)
        rows_before = len(self.rows)
        self.in_quotes = False
        with self.diagnostics.at(paragraph.place):
            tags.check_spelling(text, self.voices.knows)
            tags.note_doubtful(paragraph.place, text, self.diagnostics)
            for name, words, _ in tags.turns(text):
                if name:
                    with self.diagnostics.at(paragraph.place):
                        self.voice = self.voices.named(name)
                self._add_turn(paragraph, words)
        if len(self.rows) > rows_before:
            self.usual_pause = self.paragraph_pause * (SCENE if paragraph.level else 1)

    def finish(self) -> list[Row]:
        self.usual_pause = CHAPTER * self.paragraph_pause
        if self.rows:
            self.rows[-1].after = self._pause()
        return self.rows

    def _is_narrator(self, voice: Reference) -> bool:
        return voice is self.voices.default or voice.name.lower() == "default"

    def _pause(self) -> float:
        return self.usual_pause if self.asked_pause is None else self.asked_pause

    def _add_turn(self, paragraph: Paragraph, words: str) -> None:
        """Quoted speech takes the dialogue voice, unless a tag has chosen another than the narrator's."""
        stretches = words.split(dialogue.TOGGLE)
        if self.dialogue_voice is None or not self._is_narrator(self.voice):
            self._add_words(paragraph, "".join(stretches), self.voice)
            self.in_quotes ^= len(stretches) % 2 == 0
            return
        for index, stretch in enumerate(stretches):
            if index:
                self.in_quotes = not self.in_quotes
            self._add_words(paragraph, stretch, self.dialogue_voice if self.in_quotes else self.voice)

    def _add_words(self, paragraph: Paragraph, words: str, voice: Reference) -> None:
        if tags.has_words(words):
            for text in pieces(words):
                row = Row(paragraph.place, text, voice, self.options, has_own_voice=not self._is_narrator(voice))
                self._add_row(row, is_heading=paragraph.level > 0)
        elif PAUSE.search(words):
            self.asked_pause = (self.asked_pause or 0) + tags.silence(words)

    def _add_row(self, row: Row, is_heading: bool) -> None:
        if self.next_title is not None:
            self._open_chapter(row, self.next_title)
        if self.rows:
            self.rows[-1].after = self._pause()
        else:
            row.before = self.asked_pause or 0
        self.rows.append(row)
        count_rows(len(self.rows))
        self.next_title = None
        self.usual_pause = min(self.paragraph_pause, TURN_PAUSE)
        self.asked_pause = None
        if not is_heading:
            self.empty_chapter = None

    def _open_chapter(self, row: Row, title: str) -> None:
        if self.empty_chapter:  # a book's or a part's heading joins the chapter below it
            self.empty_chapter.chapter = title or self.empty_chapter.chapter
            return
        row.chapter = title or first_words(row.text)
        self.usual_pause = CHAPTER * self.paragraph_pause
        self.empty_chapter = row


def first_words(text: str) -> str:
    """The title of a chapter that has none."""
    return " ".join(tags.untagged(text).split()[:6])[:40]


def pieces(text: str) -> Iterator[str]:
    """Cut a long paragraph into rows."""
    start = 0
    while len(text) - start > LONGEST_ROW:
        window = text[start : start + LONGEST_ROW + 500]  # with the end of any mark that straddles the limit
        end = start + last_cut(window)
        if len(text) - end < LONGEST_ROW and not tags.has_words(text[end:]):
            break
        if tags.has_words(text[start:end]):
            yield text[start:end].strip()
        start = end
    if tags.has_words(text[start:]):
        yield text[start:].strip()


def last_cut(window: str) -> int:
    """The last sentence end in reach, or else a weaker break. It never falls inside a tag or a mark."""
    masked = re.sub(f"{PAUSE.pattern}|{MARK}", lambda match: "\0" * len(match[0]), window, flags=re.IGNORECASE)
    ends = [end for end in sentence_ends(window) if SHORTEST_CUT <= end <= LONGEST_ROW]
    for pattern in WEAKER_CUTS:
        if not ends:
            ends = [match.end() for match in pattern.finditer(masked, SHORTEST_CUT, LONGEST_ROW)]
    # The space after a cut counts towards the row before it.
    ends = [end + 1 if window.startswith(" ", end) else end for end in ends]
    return max((end for end in ends if end <= LONGEST_ROW), default=LONGEST_ROW)
