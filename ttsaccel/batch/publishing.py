"""Prepares a job's files for a shop or a player: their tags, their encoding, and the silence at their ends."""

from dataclasses import replace
from pathlib import Path

from ttsaccel.audio import metadata, writer
from ttsaccel.audio.metadata import Cover, FileTags
from ttsaccel.batch.flags import flag
from ttsaccel.batch.output.read_along.book import ReadAlong
from ttsaccel.batch.plan import Plan
from ttsaccel.batch.readers import epub
from ttsaccel.batch.rows import NOWHERE, Place
from ttsaccel.errors import InputError, MissingError


def add_tags(plan: Plan) -> None:
    """Give each M4B, M4A and MP3 output its tags, from the settings or else from the EPUB.

    A chapter's own file has the chapter as its title, and the book as its album. An EPUB output is checked here too.

    Args:
        plan: The whole job, so that track numbers do not depend on `--chapters`.

    Raises:
        InputError: Tags are given and no output can carry them, or the cover that is given cannot be used.
    """
    settings = plan.settings
    if settings.reads_along:
        plan.read_along = ReadAlong(plan.file, settings, read_along_tags(plan), plan.diagnostics)
        return
    tagged = [output for output in plan.outputs if output.path.suffix.lower() in metadata.TAGGED_SUFFIXES]
    if not tagged:
        if settings.gives_tags and not plan.diagnostics.problems:
            raise InputError(f"{tag_flags()} need an M4B, M4A or MP3 output.")
        return
    book = book_tags(plan)
    if book == FileTags():
        return
    for number, output in enumerate(tagged, 1):
        output.tags = book
        if settings.output_dir:
            output.tags = replace(book, track=f"{number}/{len(tagged)}")
            if output.rows and output.rows[0].chapter:
                output.tags = replace(output.tags, title=tag_text(output.rows[0].chapter))


def tag_flags() -> str:
    return f"{flag('title')}, {flag('author')} and {flag('cover')}"


def read_along_tags(plan: Plan) -> FileTags:
    if plan.file.suffix.lower() != ".epub":
        return book_tags(plan)
    if plan.settings.gives_tags:
        raise InputError(f"{tag_flags()} cannot be used, as {plan.file.name} keeps its own.")
    return FileTags()


def book_tags(plan: Plan) -> FileTags:
    title = plan.settings.title
    author = plan.settings.author
    cover = None
    if plan.settings.cover:
        cover = open_cover(plan.settings.cover)
        plan.inputs.add(plan.settings.cover.resolve())
    if plan.file.suffix.lower() == ".epub":
        declared = epub.read_metadata(plan.file)
        title = declared.title if title is None else title
        author = declared.author if author is None else author
        if cover is None and declared.cover:
            try:
                cover = metadata.read_cover(declared.cover)
            except InputError as error:
                plan.diagnostics.note(Place(), f"{error} It is left out; {flag('cover')} gives another.")
    title = tag_text(title or "")
    return FileTags(title=title, artist=tag_text(author or ""), album=title, cover=cover)


def tag_text(text: str) -> str:
    """Put a tag on one line. A null character would end it early, and a lone surrogate cannot be encoded."""
    one_line = " ".join(text.replace("\0", " ").split())
    return one_line.encode("utf-8", "replace").decode()


def open_cover(path: Path) -> Cover:
    try:
        with path.open("rb") as file:
            data = file.read(metadata.LARGEST_COVER + 1)
    except OSError as error:
        raise MissingError(f"Cannot read the cover {path}: {error.strerror}.") from error
    return metadata.read_cover(data)


def check_encoding(plan: Plan) -> None:
    """Add a problem for each output whose format cannot have the sample rate or bit rate that is asked for."""
    for output in plan.outputs:
        suffix = output.path.suffix.lower()
        if output.path is not NOWHERE and suffix in writer.SUFFIXES:
            with plan.diagnostics.at(output.place):
                plan.settings.encoder.check(suffix)


def pad_ends(plan: Plan) -> None:
    """Give each file at least `--edge-silence` at its start and its end.

    Raises:
        InputError: The rows have their own times, which the silence would move.
    """
    seconds = plan.settings.edge_silence
    if seconds is None:
        return
    if any(row.start is not None for _, row in plan.rows()):
        raise InputError(f"{flag('edge_silence')} cannot be used with subtitles or rows that have a start.")
    for output in plan.outputs:
        if output.rows:
            output.rows[0].before = max(output.rows[0].before, seconds)
            output.rows[-1].after = max(output.rows[-1].after, seconds)
