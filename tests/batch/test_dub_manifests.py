"""A dub that is exported as a manifest, or made from one."""

import csv
import re
from pathlib import Path

import pytest

from tests.batch import read, write
from tests.batch.films import make_film, tone
from tests.batch.scenes import ANNA, BEN, EXPRESSIVE, HUM, PLAIN, STRANGER, cast, subtitles, tones_in
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.batch.output import export
from ttsaccel.batch.store.takes import TakeRequest, seed_of


def keys_of(plan):
    return [TakeRequest.of(row, plan.settings.seed, "model", 0).key for _, row in plan.rows()]


@pytest.mark.parametrize(
    ("planner", "given"),
    [
        (EXPRESSIVE, {}),
        (EXPRESSIVE, {"speakers": {"Ben": "baritone"}, "emotion_weight": 0.5, "use_gaps": True, "seed": 4}),
        (EXPRESSIVE, {"voice": "baritone", "emotion_weight": 0}),
        (EXPRESSIVE, {"emotion_text": "Sad.", "emotion_weight": 0.5}),
        (PLAIN, {}),
    ],
)
def test_an_exported_dub_asks_for_the_same_takes_with_none_of_its_flags(planner, given):
    plan, rows = cast(planner, **given)
    seeds = {row: seed_of(row, plan.settings.seed) for row in rows}
    manifest = write("dub.csv", export.encode(plan, Path("dub.csv"), seeds))
    assert b"ttsaccel-clips" not in manifest.read_bytes()
    again = read(manifest, video="film.mkv", output="dub.mkv")
    again.dub.cast(planner)
    assert keys_of(again) == keys_of(plan)


def test_each_row_of_a_manifest_may_take_from_the_film_or_not():
    cast(PLAIN)
    manifest = write(
        "dub.csv",
        "Text;Start;Duration;Speaker;Voice;Emotion weight;Emotion text\n"
        "One.;0;2;Anna;;;\nTwo.;;2;Ben;;0,5;\nThree.;4;2;anna;alto;0;\nSix.;8;2;;;0,5;Sad.\n",
    )
    plan = read(manifest, video="film.mkv", output="dub.mkv", speakers={"ben": "baritone"})
    plan.dub.cast(EXPRESSIVE)
    one, two, three, six = (row for _, row in plan.rows())
    assert [tones_in(one.voice), tones_in(six.voice)] == [{ANNA, ANNA + 50}, {STRANGER}]
    assert [two.voice.path.stem, three.voice.path.stem] == ["baritone", "alto"]
    assert tones_in(two.options["emo_audio_prompt"]) == {BEN}
    assert [row.options.get("emo_alpha") for row in (one, two, three, six)] == [None, 0.5, None, 0.5]
    assert "emo_audio_prompt" not in three.options | six.options


def test_a_dub_is_edited_as_a_manifest(tts):
    make_film("film.mp4", tone(HUM, 4))
    job = {"tts": tts, "video": "film.mp4"}
    cues = subtitles((0, 1, "<v Anna>One."), (1.5, 2.5, "<v Ben>Two."))
    render(cues, output="first.mp4", export="dub.csv", **job)
    assert render("dub.csv", output="second.mp4", **job).rendered == 0
    assert Path("second.mp4").read_bytes() == Path("first.mp4").read_bytes()

    text = Path("dub.csv").read_text("utf-8-sig")
    assert [(row["speaker"], row["voice"]) for row in csv.DictReader(text.splitlines())] == [("Anna", ""), ("Ben", "")]
    assert render(write("dub.csv", text.replace("Two.", "Too.")), output="first.mp4", **job).rendered == 1
    with pytest.raises(InputError, match=r"second\.mp4 was made from dub\.csv"):
        render(write("other.csv", text), output="second.mp4", **job)


def read_dub(manifest, **given):
    make_film("film.mp4", tone(HUM, 8))
    return read(write("dub.csv", manifest), video="film.mp4", output="dub.mp4", **given)


def test_each_fault_of_a_dub_s_manifest_is_named_with_its_line():
    cells = ["0;;", "0;2s;", "0;inf;", "0;-1;", "0;1,511;", "0:00:01:12;1;", "0;1;7"]
    with pytest.raises(InputError) as refusal:
        read_dub("text;start;duration;emotion_weight\n" + "".join(f"Hi.;{row}\n" for row in cells))
    problems = {int(line): message for line, message in re.findall(r"line (\d): (.*)", str(refusal.value))}
    assert sorted(problems) == [2, 3, 4, 5, 6, 7, 8]
    assert "needs a duration" in problems[2]
    assert all(problems[line].startswith("duration") for line in (3, 4, 5, 6))
    assert "a time like 0:01:02.5" in problems[7]
    assert problems[8].startswith("emotion_weight")


def test_a_dub_s_manifest_may_have_clock_times_and_decimal_commas_and_use_its_gaps():
    manifest = "text;start;duration;slack\nC.;00:00:06,250;0:01;\nA.;0,5;1,511;\nB.;3,125;1;0,25\nB again.;;1;\n"
    plan = read_dub(manifest, use_gaps=True)
    found = [(row.start, row.options["duration"], row.options["slack"]) for _, row in plan.rows()]
    assert found[1:] == [(0.5, 1.511, 1.014), (3.125, 1, 0.25), (None, 1, pytest.approx(0.5125, abs=0.001))]
    assert found[0] == (6.25, 1, pytest.approx(0.75, abs=0.07))
    assert list(plan.diagnostics.notes) == ["The row has no start, so it follows the row before."]


def test_settings_that_reach_no_row_are_named():
    manifest = "text,start,duration,speaker,max_speed\nOne.,0,1,Anna,1.2\nTwo.,1,1,Ben,1.3\n"
    plan = read_dub(manifest, speed=1.5, max_speed=2, top_k=5, speakers={"Ana": "alto", "BEN": "alto"})
    assert list(plan.diagnostics.notes) == [
        "--max-speed has no effect, as each row's own fields override it.",
        "--speed has no effect, as each row's own fields override it.",
        "No row is spoken by 'Ana', so that voice is not used.",
    ]
    with pytest.raises(InputError, match="max_speed must be"):
        read_dub(manifest, max_speed=0.5)
