"""Books: a row for each paragraph, in one file or one a chapter."""

import re
from collections.abc import Iterator
from pathlib import Path

from ttsaccel.batch.cast import VoiceResolver
from ttsaccel.batch.readers import decoding, epub, fields, prose, tags
from ttsaccel.batch.readers.markup import Paragraph
from ttsaccel.batch.rows import Diagnostics, Output, Row, count_rows
from ttsaccel.batch.settings import Settings
from ttsaccel.text.clean import PAUSE
from ttsaccel.text.split import MARK

PARAGRAPH_PAUSE, TURN_PAUSE = 0.7, 0.2  # seconds
SCENE, CHAPTER = 2, 3  # paragraph pauses after a heading or scene, and after a chapter
LONGEST_ROW = 1500  # characters: what is in memory at once, and what an edit renders again
CUTS = (r"""[.!?…؟]["'”’)]{0,3} |[。！？][”’」』]{0,3}""", r"[,;:،] |[，；、]", " ", ".")


def read(file: Path, settings: Settings, cast: VoiceResolver, findings: Diagnostics) -> list[Output]:
    if file.suffix.lower() == ".epub":
        blocks = epub.read(file, findings)
    else:
        text = decoding.read(file, settings.encoding, findings)
        blocks = prose.plain(text) if file.suffix.lower() == ".txt" else prose.markdown(text, findings)
    rows = narrate(blocks, settings, cast, findings)
    if rows and not rows[0].chapter:
        rows[0].chapter = file.stem
    if settings.output_dir is None:
        return [Output(settings.output or Path(), rows)]
    outputs, prefix = list[Output](), f"{settings.output_prefix}-" if settings.output_prefix else ""
    for row in rows:
        if row.chapter is not None:
            words = "-".join(re.findall(r"[^\W_]+", re.sub("['’]", "", row.chapter)))[:40]
            name = f"{prefix}{len(outputs) + 1:04}-{words}".rstrip("-")
            outputs.append(Output(settings.output_dir / (name + settings.suffix), []))
        outputs[-1].rows.append(row)
    return outputs


def narrate(blocks: list[Paragraph], settings: Settings, cast: VoiceResolver, findings: Diagnostics) -> list[Row]:
    """A voice speaks until the next tag. A pause tag between paragraphs replaces the usual pause."""
    pause = PARAGRAPH_PAUSE if settings.paragraph_pause is None else settings.paragraph_pause
    rows, voice, options = list[Row](), cast.default, fields.options({}, settings.defaults)
    title, bare = None, None  # of the chapter about to open; the row that opened one with only headings so far
    usual, asked = 0.0, None  # the silence ahead of the next row
    for block in blocks:
        title = title if block.chapter is None else block.chapter
        if block.text and not tags.has_words(block.text) and not tags.OPENING.search(block.text):
            usual = max(usual, SCENE * pause)  # a row of stars
        count = len(rows)
        with findings.at(block.place):
            for name, words in tags.turns(block.text):
                with findings.at(block.place):
                    voice = cast.named(name) if name else voice
                if not tags.has_words(words):
                    asked = (asked or 0) + tags.silence(words) if PAUSE.search(words) else asked
                    continue
                for text in pieces(words):
                    row = Row(block.place, text, voice, options)
                    if title is not None and bare:  # a book's or a part's title joins the chapter below it
                        bare.chapter = title or bare.chapter
                    elif title is not None:
                        row.chapter, usual, bare = title or untitled(text), CHAPTER * pause, row
                    if rows:
                        rows[-1].after = usual if asked is None else asked
                    else:
                        row.before = asked or 0
                    rows.append(row)
                    count_rows(len(rows))
                    title, usual, asked, bare = None, min(pause, TURN_PAUSE), None, bare if block.level else None
        if len(rows) > count:
            usual = pause * (SCENE if block.level else 1)
    if rows:
        rows[-1].after = CHAPTER * pause if asked is None else asked
    return rows


def untitled(text: str) -> str:
    return " ".join(tags.untagged(text).split()[:6])[:40]


def pieces(text: str) -> Iterator[str]:
    """A long paragraph is cut at the last sentence's end in reach, and never inside a tag or a mark."""
    start = 0
    while len(text) - start > LONGEST_ROW:
        window = text[start : start + LONGEST_ROW + 500]  # with the end of any mark that straddles the limit
        masked = re.sub(f"{PAUSE.pattern}|{MARK}", lambda match: "\n" * len(match[0]), window, flags=re.IGNORECASE)
        ends = ([m.end() for m in re.finditer(cut, masked[:LONGEST_ROW]) if m.end() > 100] for cut in CUTS)
        end = start + next((found[-1] for found in ends if found), LONGEST_ROW)
        if len(text) - end < LONGEST_ROW and not tags.has_words(text[end:]):
            break
        if tags.has_words(text[start:end]):
            yield text[start:end].strip()
        start = end
    if tags.has_words(text[start:]):
        yield text[start:].strip()
