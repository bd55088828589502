import csv
import json
import re
import runpy
import sys
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pyloudnorm
import pysubs2
import pytest
import soundfile

from tests.batch import EXAMPLES, contents, write
from ttsaccel import InputError
from ttsaccel.batch import SUFFIXES, render


def test_a_row_is_what_infer_gives_for_its_seed(tts):
    calls = []
    file = write("job/a.jsonl", [{"text": "Hello.", "voice": "baritone", "top_k": 9, "output": "sub/a.wav"}])
    [row] = render(file, tts=tts, progress=lambda *at: calls.append(at)).rows
    speech = tts.infer("Hello.", "baritone", "b.wav", seed=row.seed, top_k=9)
    assert Path("job/sub/a.wav").read_bytes() == Path("b.wav").read_bytes()
    assert row.duration == round(speech.duration, 3) and (calls[0], calls[-1]) == ((0, 1), (1, 1))
    with pytest.raises(InputError, match="already loaded"):
        render(file, tts=tts, precision="float32")


def test_a_failing_row_fails_alone_and_is_all_that_is_tried_again(tts, failing):
    file = write("a.jsonl", ["One.", "Bad.", "Three."])
    report = render(file, tts=tts, output_dir="out")
    assert [(row.line, row.error) for row in report.failures] == [(2, "The vocoder broke.")]
    assert [path.name for path in report.files] == sorted(contents("out")) == ["0001.wav", "0003.wav"]
    short = render(file, tts=tts, output="out/all.wav")
    assert len(short.failures) == 1
    failing()
    whole = render(file, tts=tts, output="out/all.wav")
    assert (whole.rendered, whole.failures) == (1, [])
    assert soundfile.info("out/all.wav").duration == pytest.approx(sum(row.duration for row in whole.rows), abs=0.01)


def test_a_few_paragraphs_that_the_model_cannot_say_do_not_bar_a_book(tts):
    report = render(write("a.txt", "Γνῶθι σαυτόν\n\n" + "Yes.\n\n" * 9), tts=tts, output="a.wav")
    assert [row.line for row in report.failures] == [1] and report.files
    with pytest.raises(InputError, match="cannot say"):
        render(write("a.txt", "Γνῶθι σαυτόν\n\nYes."), tts=tts, output="a.wav")


def test_joined_rows_have_their_silences(tts):
    file = write("a.jsonl", [{"text": "One.", "silence_after_ms": 500}, "Two."])
    render(file, tts=tts, output="a.wav", concat=True)
    one, two = (tts.infer(row.text, seed=row.seed).audio for row in render(file, tts=tts, output="a.wav").rows)
    audio, rate = soundfile.read("a.wav")
    np.testing.assert_allclose(audio, np.concatenate([one, np.zeros(rate // 2), two]), atol=1e-4)


def test_an_m4b_has_chapter_marks_and_subtitles_that_agree(tts):
    report = render(write("a.md", "# One\n\nIt cost $5.\n\n# Café\n\nYes."), tts=tts, output="a.m4b", srt=True)
    with av.open("a.m4b") as book:
        marks = [(mark["metadata"]["title"], float(mark["start"] * mark["time_base"])) for mark in book.chapters()]
    assert marks == [("One", 0), ("Café", pytest.approx(report.rows[2].start, abs=0.002))]
    assert [(cue.text, cue.start) for cue in pysubs2.load("a.srt")] == [
        (row.text, pytest.approx(1000 * row.start, abs=1)) for row in report.rows
    ]


def test_loudness_is_reached_and_never_clips(tts):
    file = write("a.jsonl", ["The night train is leaving.", {"text": "It is late.", "voice": "baritone"}])
    for path in render(file, tts=tts, output_dir="out", loudness=-27).files:
        audio, rate = soundfile.read(path)
        assert pyloudnorm.Meter(rate).integrated_loudness(audio) == pytest.approx(-27, abs=0.1)
    loud = render(file, tts=tts, output_dir="out", loudness=-5)
    assert np.abs(soundfile.read(loud.files[0])[0]).max() == pytest.approx(10 ** (-1 / 20), abs=1e-3)
    assert "below the loudness" in loud.rows[0].warnings[0]


def test_text_in_a_report_stays_text(tts):
    lines = ["=SUM(A1)", "@me", '-1 "x";\n=2', "Fine 你好"]
    file = write("a.jsonl", [{"text": text, "max_mel_tokens": 5} for text in lines])
    report = render(file, tts=tts, output_dir="out", report="r.csv")
    with open("r.csv", encoding="utf-8-sig", newline="") as table:
        rows = list(csv.DictReader(table))
    assert [row["text"] for row in rows] == ["'=SUM(A1)", "'@me", '\'-1 "x";\n=2', "Fine 你好"]
    assert not any(cell.startswith(tuple("=+-@")) for row in rows for cell in row.values())
    assert (int(rows[3]["seed"]), rows[3]["retries"]) == (report.rows[3].seed, "0")
    assert "cannot say" in rows[3]["warnings"]
    render(file, tts=tts, output_dir="out", report="r.json")
    assert [row["text"] for row in json.loads(Path("r.json").read_bytes())["rows"]] == lines


@pytest.mark.slow
def test_a_joined_book_is_never_in_memory_whole(tts):
    file = write("a.txt", "Yes. [pause:10s]\n\n" * 100)
    render(file, tts=tts, output="a.flac")
    tracemalloc.start()
    try:
        render(file, tts=tts, output="b.flac")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * soundfile.info("b.flac").frames / 10


def test_every_kind_of_input_has_a_sample():
    assert {path.suffix for path in EXAMPLES.iterdir()} >= set(SUFFIXES) - {".markdown", ".ssa"}
    for sample, settings in (
        ("lines.jsonl", {}),
        ("lines.csv", {"output": "a.wav"}),
        ("lines.tsv", {"output": "a.wav"}),
    ):
        report = render(EXAMPLES / sample, dry_run=True, force=True, **settings)
        assert report.rows[0].spoken == ("Welcome aboard the night train.",) and not report.files


@pytest.mark.slow
def test_the_example_script(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["render.py"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(str(EXAMPLES / "render.py"))
    assert not stop.value.code and contents("out").keys() == {"keeper.m4b", "keeper.srt"}


def test_the_manuals_example():
    [example] = re.findall(r"```python\n(.*?)```", (EXAMPLES.parent / "docs/batch.md").read_text("utf-8"), re.DOTALL)
    write("examples/lines.tsv", (EXAMPLES / "lines.tsv").read_bytes())
    names = {}
    exec(example, names)
    assert len(names["report"].files) == 2 and not names["report"].failures
