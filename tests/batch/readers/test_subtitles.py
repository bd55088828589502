import numpy as np
import pysubs2
import pytest
import soundfile

from tests.batch import EXAMPLES, read, rows, texts, write
from tests.batch.readers import srt
from ttsaccel import InputError
from ttsaccel.batch import render


@pytest.mark.parametrize("sample", ["scene.srt", "scene.vtt", "scene.ass"])
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n"), ("mac_roman", "\r")]
)
def test_the_samples(sample, encoding, end):
    file = write(sample, (EXAMPLES / sample).read_text("utf-8").replace("\n", end), encoding)
    assert [(row.start, row.options, row.voice.path.stem, row.text) for row in rows(file)] == [
        (1, {"duration": 2.4}, "alto", "Is the café still open?"),
        (4, {"duration": 2.5}, "baritone", "Only until the last train leaves."),
    ]


def test_markup_and_sounds_are_not_spoken():
    file = srt(
        (1, 2, '{\\an8}<font color="red">Tom &amp; I</font>'),
        (2, 3, "♪ [door slams] ♪"),
        (3, 4, "- Warning: 1 < 2.\n- <minute|M IH1 N AH0 T>"),
        (4, 5, "1984"),
        (5, 6, ""),
        (6, 7, "Count to\n3"),
    )
    assert texts(file) == ["Tom & I", "Warning: 1 < 2. <minute|M IH1 N AH0 T>", "1984", "Count to 3"]
    notes = read(file).diagnostics.notes
    assert [place.line for place in notes["The cue has no words, and is left silent."]] == [6, 19]


def test_cues_with_no_blank_lines_or_no_numbers():
    assert texts(write("a.srt", "1\n0:00:01,0 --> 0:00:02,0\nA\n2\n0:00:02,0 --> 0:00:03,0\nB")) == ["A", "B"]
    assert texts(write("b.srt", "0:00:01,0 --> 0:00:02,0\n3\n\n0:00:02,0 --> 0:00:03,0\n2\n")) == ["3", "2"]
    assert texts(write("c.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n3\n\n00:02.000 --> 00:03.000\n2\n")) == ["3", "2"]


def test_speakers_share_a_cue():
    found = rows(srt((1, 4, "- Anna: Yes.\n- [BOB] No, not.")), speakers={"anna": "alto", "Bob": "baritone"})
    assert [(row.start, row.text, row.voice.path.stem, row.options["duration"]) for row in found] == [
        (1, "Yes.", "alto", 1),
        (None, "No, not.", "baritone", 2),
    ]


def test_ass_follows_its_format_line_and_skips_drawings_and_shadows():
    lines = ["0:00:01.00,0:00:02.00,Eve,Hi, you."] * 2 + ["0:00:01.00,0:00:02.00,,{\\p1}m 0 0 l 9 9"]
    plan = read(
        write("a.ass", "[Events]\nFormat: Start, End, Name, Text\n" + "".join(f"Dialogue: {x}\n" for x in lines))
    )
    assert [(row.start, row.text) for _, row in plan.rows()] == [(1, "Hi, you.")]
    assert "Speaker 'Eve' has the default voice" in next(iter(plan.diagnostics.notes))


def test_two_speakers_may_say_the_same_words_at_once():
    file = srt((1, 2, "ANNA: Good day."), (1, 2, "TOM: Good day."), (1, 2, "TOM: Good day."), (1, 2, "Good day."))
    assert [row.speaker for row in rows(file)] == ["ANNA", "TOM"]


def test_bad_times_are_listed():
    text = srt((1, 2, "A"), (4, 3, "B"), (5, 6, "C")).read_text().replace("06.000", "0x") + "\n4\nD\n"
    with pytest.raises(InputError, match=r"(?s)line 6: A cue must end after.*line 10: Write the times"):
        read(write("a.srt", text))


@pytest.mark.filterwarnings("ignore:The speech runs")
def test_each_line_starts_at_its_cue_and_fits_it(tts):
    long = "This line is far too long for the half second that it has."
    file = srt((1, 3.4, "Is the cafe still open?"), (4, 4.5, long), (4.5, 5.5, "No."))
    before = file.read_bytes()
    report = render(file, tts=tts, output="a.wav", srt=True)
    fitted, late, _ = report.rows
    audio, rate = soundfile.read("a.wav")
    assert [row.start for row in report.rows] == [1, 4, 4.5]
    assert (fitted.duration, fitted.overflow) == (2.4, 0)
    assert not audio[:rate].any() and np.abs(audio[rate : rate * 3 // 2]).max() > 0.05
    assert not audio[round(3.4 * rate) : 4 * rate].any()
    assert late.overflow == pytest.approx(late.duration - 0.5, abs=0.002) and late.overflow > 1 and late.warnings
    whole = tts.infer(long, seed=late.seed, duration=0.5).audio
    np.testing.assert_allclose(audio[round(5.5 * rate) :], whole[round(1.5 * rate) :], atol=1e-4)  # nothing is cut
    assert file.read_bytes() == before
    assert [cue.start for cue in pysubs2.load("a.spoken.srt")] == [1000, 4000, 4500]


@pytest.mark.parametrize(
    ("cues", "spoken"),
    [
        (["-How far?\n-12 miles."], "How far? 12 miles."),
        (["-12 miles?\n-20."], "12 miles? 20."),
        (["-12 miles.\n-So far?"], "12 miles. So far?"),
        (["How far?\n–12 miles."], "How far? 12 miles."),
        (["-How far? -12 miles."], "How far? 12 miles."),
        (["-How far?", "-12 miles."], "12 miles."),
        (["-How warm?\n-12 degrees."], "How warm? 12 degrees."),
        (["- How cold?\n- -12."], "How cold? -12."),
        (["-It fell to\n-12 last night."], "It fell to -12 last night."),
        (["-How cold?", "-12°C outside."], "-12°C outside."),
        (["-12 is the answer."], "-12 is the answer."),
    ],
)
def test_a_speaker_s_dash_is_no_minus_sign(cues, spoken):
    assert texts(srt(*cues))[-1] == spoken


@pytest.mark.parametrize(
    "number", ["2.", "#2", "(2)", "2:", "\ufeff2", "Cue 2", "2a", "<i>2</i>", "1,002", "Two", "二", "II"]
)
def test_an_altered_cue_number_is_not_spoken(number):
    file = write("a.srt", f"1.\n0:00:01,0 --> 0:00:02,0\nA\n\n{number}\n0:00:02,0 --> 0:00:03,0\nB\n")
    assert texts(file) == ["A", "B"]


def test_a_number_that_is_a_cue_s_text_is_spoken():
    assert texts(srt("2.", "Count.\n3!", "Four")) == ["2.", "Count. 3!", "Four"]
