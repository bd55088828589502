"""Captions and word times come from stored takes, and are stored with them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pysubs2
import pytest

from tests.batch import contents, set_fingerprint, write
from ttsaccel import InputError, MissingError
from ttsaccel.batch import render
from ttsaccel.models.aligner import Aligner

LONG = "Don paid $1.87 for the ticket, and the night train left the station without him. [pause:1s] He walked home."
BOOK = f"Yes.\n\n{LONG}\n\nYes."


@pytest.fixture
def run(tts, spoken):
    return lambda text=BOOK, output="out/a.wav", **given: render(write("a.md", text), tts=tts, output=output, **given)


def cue_texts(path):
    return [cue.plaintext for cue in pysubs2.load(path)]


def test_captions_and_the_report_have_the_words_as_they_were_written(tts, spoken):
    glossed = tts.with_glossary({"Don": "Dawn"})
    report = render(write("a.md", BOOK), tts=glossed, output="a.wav", srt=True, vtt=True, report="a.json")
    written = BOOK.replace("[pause:1s]", "").split()
    assert cue_texts("a.srt") == cue_texts("a.vtt")
    assert " ".join(cue_texts("a.srt")).split() == written
    assert all(len(line) <= 42 for text in cue_texts("a.srt") for line in text.splitlines())
    assert all(text.count("\n") <= 1 for text in cue_texts("a.srt"))
    first, second, *_ = pysubs2.load("a.vtt")
    assert first.end == pytest.approx(min(first.start + 1000, second.start), abs=1)  # a brief row stays to be read
    assert pysubs2.load("a.vtt")[-1].start == pytest.approx(1000 * report.rows[-1].start, abs=1)
    rows = json.loads(Path("a.json").read_bytes())["rows"]
    assert [word["text"] for row in rows for word in row["words"]] == written
    for row, result in zip(rows, report.rows, strict=True):
        assert [row["text"][slice(*word["span"])] for word in row["words"]] == [word.text for word in result.words]
        assert row["words"][0]["start"] == pytest.approx(row["start"], abs=0.002)
        assert row["words"][-1]["end"] == pytest.approx(row["start"] + row["duration"], abs=0.002)


def test_captions_that_are_asked_for_later_render_nothing_and_each_take_is_aligned_once(run, aligned):
    assert run(takes="store").rows[0].words == () and not aligned
    audio = Path("out/a.wav").stat().st_mtime_ns
    assert run(takes="store", srt=True).rendered == 0 and len(aligned) == 2
    assert Path("out/a.wav").stat().st_mtime_ns == audio
    assert run(output="other/a.wav", takes="store", srt=True).rendered == 0
    assert contents("other") == contents("out")
    shutil.rmtree("store")
    assert run(vtt=True).rendered == 0 and len(aligned) == 2
    assert cue_texts("out/a.vtt") == cue_texts("out/a.srt")


def test_an_edit_aligns_only_its_row_and_another_aligner_all(run, aligned):
    run(word_timestamps=True)
    run(BOOK + " No.", word_timestamps=True)
    assert len(aligned) == 3
    assert run(word_timestamps=True, aligner="another/whisper").rendered == 0 and len(aligned) == 5
    with pytest.raises(InputError, match="--aligner needs"):
        run(aligner="another/whisper")
    with pytest.raises(MissingError, match="no aligner"):
        run(srt=True, aligner="./absent")


def test_a_finished_file_whose_takes_are_deleted_is_aligned_from_its_own_sound(run, aligned):
    run(output="kept/a.flac", srt=True)
    run(output="out/a.flac")
    shutil.rmtree("out/.ttsaccel/takes")
    assert run(output="out/a.flac", srt=True).rendered == 0
    assert contents("out") == contents("kept")
    for from_take, from_file in zip(aligned[:2], aligned[2:], strict=True):
        np.testing.assert_allclose(from_file.samples, from_take.samples, atol=1e-3)


def test_words_that_could_not_be_aligned_are_spread_with_a_note_and_tried_again(run, monkeypatch):
    def fail(*_):
        raise MissingError("The hub is blocked.")

    with monkeypatch.context() as patch:
        patch.setattr(Aligner, "times", fail)
        report = run(srt=True, takes="store")
    assert not report.failures and all(word.estimated for row in report.rows for word in row.words)
    assert "The hub is blocked." in " ".join(report.notes) and cue_texts("out/a.srt")[0] == "Yes."
    again = run(srt=True, takes="store")
    assert again.rendered == 0 and not any(word.estimated for row in again.rows for word in row.words)


def test_takes_of_format_1_get_captions(tts, monkeypatch):
    shutil.copytree(Path(__file__).with_name("choices-v1"), ".", dirs_exist_ok=True)
    set_fingerprint(monkeypatch, "v1")
    report = render("book.txt", tts=tts, output="out/book.flac", num_beams=1, paragraph_pause=0, vtt=True)
    assert report.rendered == 0 and cue_texts("out/book.vtt") == ["Go.", "Yes.", "Yes."]
