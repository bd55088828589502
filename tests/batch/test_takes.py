"""A take is never lost: pruning, the shared store and retakes."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import soundfile

from tests.batch import contents, epub, set_fingerprint, stop_at, write
from ttsaccel import InputError
from ttsaccel.batch import render

LINES = ["One.", "Two.", "Three."]


@pytest.fixture
def run(tts):
    def run_lines(lines=LINES, name="a.jsonl", output_dir="out", **settings):
        return render(write(name, lines), tts=tts, output_dir=output_dir, num_beams=1, **settings)

    return run_lines


def changed(before, folder="out"):
    return sorted(name for name, data in contents(folder).items() if data != before.get(name))


def test_another_voice_or_another_book_of_the_same_name_deletes_no_take(run):
    with pytest.raises(InterruptedError):
        run(progress=stop_at(2))
    run(["One."], voice="baritone")
    run(["Other."])
    assert run().rendered == 1
    assert run(["One."], voice="baritone").rendered == 0


def test_prune_frees_only_this_source_s_unused_takes_and_says_so(run):
    with pytest.raises(InterruptedError):
        run(["Other.", "More."], name="b.jsonl", output_prefix="b", progress=stop_at(1))
    Path("out/b-0001.wav").unlink()
    dropped = run().rows[1].take_path
    size = dropped.stat().st_size
    report = run(["One.", "Three."], prune=True)
    assert report.freed == size and not dropped.exists()
    assert f"Pruned 1 take, which freed {size / 1e6:.2f} MB." in report.notes
    assert run(["One.", "Three."], prune=True).freed == 0
    assert run(["Other.", "Three.", "One."], format="flac").rendered == 0


def test_each_result_is_given_with_its_take_as_the_row_ends(tts):
    file = write("a.md", "One.\n\nTwo. [voice:baritone] Three.")
    results = []
    with pytest.raises(InterruptedError):
        render(file, tts=tts, output="a.wav", on_result=results.append, progress=stop_at(2))
    assert [result.label for result in results] == ["1", "3#1"] and not Path("a.wav").exists()
    for result in results:
        assert soundfile.info(result.take_path).duration == pytest.approx(result.duration, abs=0.001)
    for _ in ("from stored takes", "from a finished file"):
        results = []
        report = render(file, tts=tts, output="a.wav", on_result=results.append)
        assert [result.take_path for result in results] == [row.take_path for row in report.rows]


def test_a_shared_store_serves_other_folders_and_takes_in_a_finished_job(run):
    run()
    assert run(takes="store").rendered == 0
    assert run(output_dir="other", takes="store").rendered == 0
    assert contents("other") == contents("out") and not contents("other/.ttsaccel/takes")
    with pytest.raises(InputError, match="--takes cannot lie in"):
        run(output_dir="other", takes="out/.ttsaccel/takes")
    with pytest.raises(InputError, match="is not a folder"):
        run(takes="a.jsonl")


def test_a_damaged_shared_take_is_rendered_again(run):
    first, second = run(["One.", "Two."], takes="store").rows
    first.take_path.write_bytes(b"fLaC")
    second.take_path.with_suffix(".json").write_text("{")
    assert run(["One.", "Two."], output_dir="other", takes="store").rendered == 2
    assert contents("other") == contents("out")


def test_jobs_share_a_store_at_once(run):
    both_started = threading.Barrier(2, timeout=120)

    def job(name):
        def progress(done, total):
            if done <= 1:
                both_started.wait()

        return run(name=f"{name}.jsonl", output_dir=name, takes="store", prune=True, progress=progress)

    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(job, "ab"))
    assert [(report.failures, report.freed) for report in reports] == [([], 0), ([], 0)]
    assert len(contents("a")) == 3 and contents("a") == contents("b")
    assert len(list(Path("store/takes").glob("*.flac"))) == 3


def test_pruning_a_shared_store_spares_what_another_job_has_asked_for(run):
    run(takes="store")
    write("store/takes/mine.flac", "mine")
    with pytest.raises(InterruptedError):
        run(["One.", "Two."], name="b.jsonl", output_dir="b", takes="store", progress=stop_at(1))
    assert "Pruned 1 take," in " ".join(run(["One."], takes="store", prune=True).notes)
    assert run(["One.", "Two."], name="b.jsonl", output_dir="b", takes="store").rendered == 0
    assert Path("store/takes/mine.flac").exists()
    write("store/claims/torn.json", "{")
    with pytest.raises(InputError, match=r"torn\.json is damaged"):
        run(["One."], takes="store", prune=True)


def test_the_place_that_messages_give_retakes_only_that_row(tts):
    file = write("a.md", "One.\n\nTwo. [voice:baritone] Three.")
    job = {"tts": tts, "output": "a.wav", "dry_run": True}
    places = [row.where for row in render(file, **job).rows]
    assert places == ["line 1", "line 3#1", "line 3#2"]
    assert [row.take for row in render(file, retake=[places[2]], **job).rows] == [1, 1, 2]


def test_a_retake_changes_one_row_and_lasts_and_can_be_undone(run):
    lines = ["One.", "Two.", "Two."]
    run(lines)
    first = contents("out")
    report = run(lines, retake=[3])
    second = contents("out")
    assert report.rendered == 1 and changed(first) == ["0003.wav"]
    assert [(row.take, row.takes) for row in report.rows] == [(1, 1), (1, 1), (2, 2)]
    assert run(lines).rendered == 0 and contents("out") == second
    assert run(lines, retake=["3=1"]).rendered == 0 and contents("out") == first
    assert run(lines).rendered == 0 and contents("out") == first
    assert run(lines, retake=["line 3"]).rows[2].take == 3
    assert run(lines, retake="3=2").rendered == 0 and contents("out") == second
    assert run(["Two.", "Two.", "One."]).rendered == 0, "the choice follows the row"
    assert contents("out")["0002.wav"] == second["0003.wav"]


def test_a_choice_holds_wherever_the_store_is_shared(run):
    lines = [{"text": "One.", "seed": 7}]
    assert run(lines, retake=[1]).rows[0].seed != 7
    run(lines, takes="store")
    assert run(lines, output_dir="other", takes="store").rendered == 0 and contents("other") == contents("out")
    run(lines, output_dir="other", takes="store", retake=["1=1"])
    assert run(lines, takes="store").rows[0].seed == 7


def test_a_dry_run_keeps_no_choice_and_damaged_choices_are_not_passed_over(run):
    assert run(retake=[1], dry_run=True).rows[0].take == 2
    assert run(["One."], retake=[1]).rows[0].take == 2
    [choices] = Path("out/.ttsaccel/choices").iterdir()
    choices.write_text(json.dumps({"format": "ttsaccel.choices", "version": 3}))
    with pytest.raises(InputError, match="upgrade"):
        run()
    choices.write_text("{")
    with pytest.raises(InputError, match="is damaged"):
        run()


def test_rows_of_an_epub_are_named_by_document_line_and_position(tts):
    file = epub("a.epub", {"one.xhtml": "<p>One.</p><p>Two.</p>", "my two.xhtml": "<p>Three.</p>"})

    def takes(*retake):
        return {row.label: row.take for row in render(file, tts=tts, output="a.wav", retake=retake, dry_run=True).rows}

    assert takes("text/one.xhtml:1#2") == {"text/one.xhtml:1#1": 1, "text/one.xhtml:1#2": 2, "text/my two.xhtml:1": 1}
    assert list(takes("one.xhtml:1").values()) == [2, 2, 1]
    assert list(takes("text/my two.xhtml line 1").values()) == [1, 1, 2]
    with pytest.raises(InputError, match="several documents"):
        takes(1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"retake": [9]}, "The nearest is line 3"),
        ({"retake": ["1=2"]}, "numbered from 1 to 1"),
        ({"retake": ["1#2"]}, "numbered from 1 to 1"),
        ({"retake": ["1,1"]}, "twice"),
        ({"retake": ["a.xhtml:1"]}, "document named"),
        ({"retake": ["first"]}, "Write --retake like"),
        ({"retake": [True]}, "Write --retake like"),
        ({"retake": [1.5]}, "must be a list"),
        ({"retake": [1], "do_sample": False}, "without sampling"),
        ({"prune": True, "dry_run": True}, "--prune cannot"),
        ({"on_result": 1}, "must be a function"),
    ],
)
def test_what_cannot_be_done_is_refused_before_anything_is_written(run, settings, cause):
    with pytest.raises(InputError, match=cause):
        run(**settings)
    assert not Path("out").exists()


def test_the_command_retakes_and_prunes(command):
    arguments = ["batch", write("a.jsonl", ["One."]), "-o", "a.wav", "--takes", "store"]
    command(*arguments)
    code, output = command(*arguments, "--retake", "1", "--prune")
    assert code == 0 and "Row 1 uses take 2 of 2." in output and "Pruned 1 take," in output


def test_a_shared_store_of_format_1_opens_with_its_choices(tts, monkeypatch):
    """Never make this fixture again: it stands for users' stores."""
    shutil.copytree(Path(__file__).with_name("journal-v1"), ".", dirs_exist_ok=True)
    shutil.copytree(Path(__file__).with_name("store-v1"), "store")
    set_fingerprint(monkeypatch, "v1")
    report = render("lines.jsonl", tts=tts, output_dir="new", voice="voice.flac", takes="store", prune=True)
    assert (report.rendered, report.freed) == (0, 0)
    assert [(row.status, row.take) for row in report.rows] == [("done", 1), ("done", 2)]
