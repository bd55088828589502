"""A row keeps its identity, its chosen take and its cloned voice, whatever happens to paths and to other rows."""

import csv
import errno
import gc
import os
import random
import shutil
import signal
import tempfile
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from tests.batch import contents, read, set_fingerprint, stop_at, write
from tests.batch.films import make_film, tone
from tests.batch.scenes import ANNA, BEN, EXPRESSIVE, HUM, STRANGER, subtitles, tones_in
from ttsaccel import InputError, UnavailableError
from ttsaccel.batch import render
from ttsaccel.batch.output.writer import OutputWriter
from ttsaccel.batch.store.takes import TakeRequest

BOOK = "One.\n\nTwo.\n\nSix.\n"


@pytest.fixture
def run(tts, spoken):
    return lambda file, output="out/b.wav", **settings: render(file, tts=tts, output=output, **settings)


def takes(report):
    return [row.take for row in report.rows]


def seeds(report):
    return [row.seed for row in report.rows]


def move(source, target):
    os.renames(source, target)
    return target


@dataclass(eq=False)
class Line:
    """A row as its author thinks of it."""

    text: str
    take: int = 1
    seeds: list = field(default_factory=list)  # of its takes so far
    identity: str = ""


class Production:
    """Works on a book at random, and knows what each row must be after every step."""

    def __init__(self, run, seed):
        self.run = run
        self.random = random.Random(seed)
        self.numbers = count()
        self.lines = [Line(text) for text in ("Yes.", "Yes.", "No.", self.new_text(), "Yes.", self.new_text(), "No.")]
        self.cells = {}  # of each line, once the book has been exported
        self.file = Path("book.txt")
        self.folder = Path("out")
        self.store = self.random.choice([None, Path("takes")])

    def new_text(self):
        return f"Line {next(self.numbers)}."

    def save(self):
        if not self.cells:
            write(self.file, "\n\n".join(line.text for line in self.lines))
            return
        records = [self.cells.get(line, {}) | {"text": line.text} for line in self.lines]
        with self.file.open("w", newline="") as file:
            writer = csv.DictWriter(file, {name: None for record in records for name in record})
            writer.writeheader()
            writer.writerows(records)

    def render(self, retake=None):
        self.save()
        unheard = {(line.text, line.take) for line in self.lines if len(line.seeds) < line.take}
        report = self.run(self.file, self.folder / "b.wav", takes=self.store, retake=retake)
        assert report.rendered == len(unheard)
        for line, row in zip(self.lines, report.rows, strict=True):
            if len(line.seeds) < line.take:
                assert row.seed not in line.seeds
                line.seeds.append(row.seed)
            line.identity = line.identity or row.identity
            assert (row.take, row.seed, row.identity) == (line.take, line.seeds[line.take - 1], line.identity)
        assert len({row.identity for row in report.rows}) == len(self.lines)

    def label(self, line):
        index = self.lines.index(line)
        return index + 2 if self.cells else 2 * index + 1

    def retake(self):
        line = self.random.choice(self.lines)
        line.take = len(line.seeds) + 1
        return [self.label(line)]

    def go_back(self):
        line = max(self.lines, key=lambda line: len(line.seeds))
        line.take = self.random.randint(1, len(line.seeds))
        return [f"{self.label(line)}={line.take}"]

    def edit(self):
        self.lines[self.random.randrange(len(self.lines))] = Line(self.new_text())

    def edit_and_undo(self):
        before = list(self.lines)
        self.edit()
        self.render()
        self.lines = before

    def insert(self):
        self.lines.insert(self.random.randint(0, len(self.lines)), Line(self.new_text()))

    def delete(self):
        """Not one of two twins side by side, where no one could tell which is left."""
        index = self.random.randrange(len(self.lines))
        around = [line.text for line in self.lines[max(0, index - 1) : index + 2]]
        if around.count(self.lines[index].text) == 1 and len(self.lines) > 5:
            del self.lines[index]

    def rename(self):
        name = f"{self.random.choice(['.', 'texts'])}/book{next(self.numbers)}{self.file.suffix}"
        self.file = Path(move(self.file, name))

    def rename_and_edit(self):
        self.rename()
        self.edit()

    def move_output(self):
        self.folder = Path(move(self.folder, f"{self.random.choice(['.', 'done'])}/out{next(self.numbers)}"))

    def move_store(self):
        if self.store:
            self.store = Path(move(self.store, f"kept/takes{next(self.numbers)}"))

    def export(self):
        if self.cells:
            return
        output = self.random.choice([None, self.folder / "b.wav"])
        self.run(self.file, output, takes=self.store, export="edit.csv")
        self.file = Path("edit.csv")
        with self.file.open(encoding="utf-8-sig", newline="") as file:
            self.cells = dict(zip(self.lines, csv.DictReader(file), strict=True))


ACTS = [
    *[Production.retake] * 4,
    *[Production.edit] * 2,
    Production.go_back,
    Production.edit_and_undo,
    Production.insert,
    Production.delete,
    Production.rename,
    Production.rename_and_edit,
    Production.move_output,
    Production.move_store,
    Production.export,
]


@pytest.mark.parametrize("seed", range(3))
def test_no_choice_changes_unless_its_row_did_and_only_edited_rows_are_rendered(run, seed):
    production = Production(run, seed)
    production.render()
    for act in production.random.sample(ACTS, len(ACTS)):
        production.render(retake=act(production))


def test_twins_are_told_apart_by_their_neighbours_voices_and_times(run):
    def identities(name, content, **settings):
        return [row.identity for row in run(write(name, content), f"{name}.wav", **settings).rows]

    one, yes, two = identities("a.jsonl", ["One.", "Yes.", "Two."])
    assert identities("a.jsonl", ["Yes.", "One.", "Yes.", "Two."], dry_run=True)[1:] == [one, yes, two]
    assert identities("a.jsonl", ["One.", {"text": "Yes.", "voice": "baritone"}, "Yes."], dry_run=True)[2] == yes
    assert identities("a.jsonl", ["Two.", "Yes.", "One."], voice="baritone", seed=5) == [two, yes, one]
    cue = "00:00:0{0},000 --> 00:00:0{0},900\nYes.\n\n"
    first, second = identities("a.srt", cue.format(1) + cue.format(2))
    assert identities("a.srt", cue.format(2), dry_run=True) == [second]
    assert identities("a.srt", cue.format(2) + cue.format(3), dry_run=True) == [first, second]


def test_an_export_carries_its_takes_anywhere_and_its_retakes_are_new(run):
    book = write("book.txt", BOOK)
    first = run(book)
    second = run(book, retake=[1, 3])
    chosen = run(book, retake=["1=1"])
    assert "chosen in" in " ".join(run(book, None, export="book.csv").notes)
    assert seeds(run("book.csv", "elsewhere/b.wav")) == seeds(chosen)
    retaken = run("book.csv", "elsewhere/b.wav", retake=[2, "3=1"])
    assert takes(retaken) == [3, 1, 1] and seeds(retaken)[1] == seeds(first)[1]
    assert seeds(retaken)[0] not in (seeds(first)[0], seeds(second)[0])
    write("book.csv", Path("book.csv").read_text().replace("1 of 2", "2 of 2"))
    assert seeds(run("book.csv", "elsewhere/b.wav"))[0] == seeds(second)[0], "an edited cell wins"
    write("book.csv", Path("book.csv").read_text().replace("2 of 2", "3 of 2"))
    with pytest.raises(InputError, match="chosen_take is not as the export wrote it"):
        run("book.csv")


def test_an_export_made_before_a_retake_finds_it_with_the_takes_and_repeats_none(run):
    book = write("book.txt", BOOK)
    run(book, None, export="book.csv")
    chosen = run(book, retake=[3])
    assert seeds(run("book.csv")) == seeds(chosen)
    assert takes(run(book, "out/c.wav", retake=[3])) == [1, 3, 1]
    assert takes(run("book.csv")) == [1, 2, 1]
    assert takes(run("book.csv", retake=[3])) == [1, 4, 1]


def test_inputs_in_one_folder_keep_their_own_choices_even_when_they_swap_names(run):
    write("a.txt", BOOK)
    write("b.txt", BOOK + "\nTen.")
    write("c.txt", "Red.\n\nOne.\n\nBlue.\n\nPink.")
    run("b.txt", "out/b.wav")
    run("a.txt", "out/a.wav", retake=[1])
    assert takes(run("b.txt", "out/b.wav")) == takes(run("c.txt", "out/c.wav")) == [1, 1, 1, 1]
    run("c.txt", "out/c.wav", retake=[5])
    for source, target in [("a.txt", "d.txt"), ("c.txt", "a.txt"), ("d.txt", "c.txt")]:
        move(source, target)
    assert takes(run("a.txt", "out/a.wav")) == [1, 1, 2, 1]
    assert takes(run("c.txt", "out/c.wav")) == [2, 1, 1]


def test_a_renamed_revision_keeps_the_choices_of_the_few_rows_that_it_left(run):
    run(write("draft.txt", BOOK), retake=[3])
    os.remove("draft.txt")
    revised = write("final.txt", "Red.\n\nTwo.\n\nBlue.\n\nPink.")
    with pytest.raises(InputError, match="was made from"):
        run(revised)
    assert takes(run(revised, force=True)) == [1, 2, 1, 1]
    assert takes(run(revised)) == [1, 2, 1, 1]


def test_a_retake_whose_file_could_not_be_written_goes_on_with_the_same_command(run, monkeypatch):
    def too_large(*_):
        raise OSError(errno.EFBIG, "File too large")

    run(write("book.txt", BOOK))
    with monkeypatch.context() as patch:
        patch.setattr(OutputWriter, "_write_audio", too_large)
        assert run("book.txt", retake=[3]).failures
    assert takes(run("book.txt", retake=[3])) == [1, 2, 1]


def test_a_renamed_input_needs_no_takes_for_its_finished_files(run):
    run(write("a.jsonl", ["One.", "Two.", "Six."]), None, output_dir="out")
    shutil.rmtree("out/.ttsaccel/takes")
    move("a.jsonl", "b.jsonl")
    assert run(write("b.jsonl", ["One.", "Two."]), None, output_dir="out").rendered == 0
    assert sorted(contents("out")) == ["0001.wav", "0002.wav"]


def test_a_retake_that_was_cut_short_goes_on_with_the_same_command(run, monkeypatch):
    book = write("book.txt", BOOK)
    real_fsync = os.fsync
    for fatal in range(7):  # the choice, the take, its record, the file, its record, the journal, the choice again
        output = f"{fatal}/b.wav"
        run(book, output)
        calls = count()

        def fsync(descriptor, fatal=fatal, calls=calls):
            if next(calls) >= fatal:
                raise OSError(errno.ENOSPC, "No space left on device")
            real_fsync(descriptor)

        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="disk is full"):
            patch.setattr(os, "fsync", fsync)
            run(book, output, retake=[3])
        assert takes(run(book, output, retake=[3])) == [1, 2, 1]
    with pytest.raises(InterruptedError):
        run(book, output, retake=[3], progress=stop_at(1))
    assert takes(run(book, output, retake=[3])) == [1, 3, 1]
    with pytest.raises(InterruptedError):
        run(book, output, retake=[3], progress=stop_at(3), on_result=print)
    assert takes(run(book, output, retake=[3])) == [1, 5, 1], "take 4 was handed over, and could be heard"


def test_some_chapters_replace_a_finished_book_only_by_force(run):
    book = write("a.md", "# One\n\nYes.\n\n# Two\n\nYes.\n\n# Six\n\nYes.")
    for chapters in ("1", "2", "2", "1-2", None, "1-"):
        run(book, "b.m4b", chapters=chapters)
    whole = Path("b.m4b").read_bytes()
    with pytest.raises(InputError, match="holds 3 chapters, and --chapters would leave it with 1"):
        run(book, "b.m4b", chapters="2")
    assert Path("b.m4b").read_bytes() == whole
    assert len(run(book, "b.m4b", chapters="2", force=True).rows) == 2


@pytest.mark.parametrize("act", ["nothing", "rename", "move", "export", "old export"])
def test_choices_of_format_1_open_whole(run, monkeypatch, act):
    """Never make this fixture again: it stands for users' folders."""
    shutil.copytree(Path(__file__).with_name("choices-v1"), ".", dirs_exist_ok=True)
    set_fingerprint(monkeypatch, "v1")
    job = {"num_beams": 1, "paragraph_pause": 0}
    file = "book.txt"
    folder = "out"
    if act == "rename":
        file = move(file, "novel.txt")
    elif act == "move":
        folder = move(folder, "done/out")
    elif act.endswith("export"):
        if act == "export":
            run(file, None, export="book.csv", force=True, **job)
        file = "book.csv"
    finished = contents(folder)
    for _ in ("as it was stored", "as it is stored now"):
        book = run(file, f"{folder}/book.flac", **({} if file == "book.csv" else job))
        other = run("other.txt", f"{folder}/other.flac", **job)
        assert (seeds(book), seeds(other)) == ([175765323, 1015298100, 1063340787], [1787077212, 406970544])
        assert book.rendered == other.rendered == 0 and contents(folder) == finished
    if act in ("nothing", "rename", "move"):
        earlier = run(write(file, "Go.\n\nNo.\n\nYes.\n"), f"{folder}/book.flac", retake=["5=2"], **job)
        assert (earlier.rendered, seeds(earlier)[2], earlier.rows[2].takes) == (0, 186722317, 3)


def test_a_dub_s_choice_and_voices_stay_when_another_speaker_s_cue_changes(run):
    make_film("film.mp4", tone(HUM, 2))
    job = {"video": "film.mp4", "output": "dub.mp4"}
    tom = (1, 2, "TOM: Yes.")
    chosen = run(subtitles((0, 1, "ANNA: Yes."), tom), retake=[6], **job).rows[1]
    for cues in ([(0, 1, "ANNA: Sure."), tom], [tom], [(0, 1, "BEN: Yes."), tom]):
        row = run(subtitles(*cues), **job).rows[-1]
        assert (row.take, row.take_path) == (2, chosen.take_path)


def cloned(*cues):
    """Each row of a dub that clones its voices, with its take's key, by its text."""
    plan = read(subtitles(*cues), video="film.mkv", output="dub.mkv")
    plan.dub.cast(EXPRESSIVE)
    plan.history.save()
    return plan, {row.text: TakeRequest.of(row, 0, "model", 0).key for _, row in plan.rows()}


def test_an_edit_to_one_line_changes_no_cloned_voice_and_no_other_take():
    make_film("film.mkv", np.concatenate([tone(ANNA, 4), tone(BEN, 2), tone(STRANGER, 3)]), codec="flac")
    why = (2, 4, "ANNA: Why?")
    so = (4, 6, "TOM: So.")
    short = (6, 6.5, "Eh.")
    shared = (0, 2, "- ANNA: Yes.\n- TOM: No, never.")
    _, before = cloned(shared, why, so, short)
    edits = {
        "Yes, of course.": [(0, 2, "- ANNA: Yes, of course.\n- TOM: No, never."), why, so, short],
        "Why?": [shared, (2.2, 4, "ANNA: Why?"), so, short],
        "New.": [shared, why, so, short, (6.6, 9, "ANNA: New.")],
        None: [shared, so, short],
    }
    for edited, cues in edits.items():
        _, after = cloned(*cues)
        assert [text for text, key in after.items() if key != before.get(text)] == ([edited] if edited else [])
    plan, _ = cloned(shared, why, (4, 6, "BEN: So."), short)
    assert tones_in(plan.outputs[0].rows[1].voice) == {ANNA}, "the cue was not Tom's after all"


def test_a_terminated_dub_leaves_no_clips(command, monkeypatch):
    def terminate(job, progress):
        assert list(Path("temporary").iterdir())
        signal.raise_signal(signal.SIGTERM)

    make_film("film.mp4", tone(HUM, 2))
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("temporary"))
    monkeypatch.setattr("ttsaccel.batch.job.Job.run", terminate)
    code, output = command("batch", subtitles((0, 1, "Yes.")), "--video", "film.mp4", "-o", "dub.mp4")
    gc.collect()  # as the interpreter does when it exits
    assert code == 130 and "Stopped" in output and not list(Path("temporary").iterdir())
