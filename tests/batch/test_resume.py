import errno
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.batch import contents, set_fingerprint, stop_at, write
from ttsaccel import InputError, UnavailableError
from ttsaccel.batch import render
from ttsaccel.batch.store.journal import Journal
from ttsaccel.tts.voice_cache import BUILT_IN

LINES = ["One.", "Two.", "Three."]
JOURNAL = Path("out/.ttsaccel/journal.jsonl")


@pytest.fixture
def run(tts):
    return lambda lines=LINES, **given: render(write("a.jsonl", lines), tts=tts, **{"output_dir": "out"} | given)


def test_a_finished_job_touches_nothing_even_without_its_takes(run):
    first = run(srt=True, report="out/report.json")
    stamps = [path.stat().st_mtime_ns for path in first.files]
    shutil.rmtree("out/.ttsaccel/takes")
    second = run(srt=True, report="out/report.json")
    assert (first.rendered, second.rendered, len(stamps)) == (3, 0, 7)
    assert (second.rows, second.files) == (first.rows, first.files)
    assert [path.stat().st_mtime_ns for path in first.files] == stamps


def test_editing_inserting_or_deleting_a_line_renders_no_other(run):
    run()
    one, two, three = (contents("out")[f"000{n}.wav"] for n in (1, 2, 3))
    assert run(["Zero.", "One.", "Too.", "Three."]).rendered == 2
    assert (contents("out")["0002.wav"], contents("out")["0004.wav"]) == (one, three)
    assert two not in contents("out").values()
    report = run(["Three.", "One."], prune=True)
    assert report.rendered == 0 and "Removed 0004.wav" in " ".join(report.notes)
    assert contents("out") == {"0001.wav": three, "0002.wav": one}
    assert len(contents("out/.ttsaccel/takes")) == 2 and len(JOURNAL.read_bytes().splitlines()) == 5


def test_what_decides_the_sound_renders_again_and_the_rest_does_not(run, tts, monkeypatch):
    write("me.wav", BUILT_IN["alto"].read_bytes())
    assert run(["One."]).rendered == 1
    assert run(["One."], voice="me.wav", loudness=-30, format="flac", force=True).rendered == 0
    write("me.wav", BUILT_IN["baritone"].read_bytes())
    settings = {}
    for change in ({"voice": "me.wav"}, {"seed": 1}, {"top_k": 5}):
        settings |= change
        assert run(["One."], **settings).rendered == 1
    set_fingerprint(monkeypatch, "new")
    assert run(["One."], **settings).rendered == 1


def test_identical_rows_share_a_take_unless_they_have_seeds(run):
    report = run(["One.", "One.", {"text": "One.", "seed": 7}])
    files = contents("out")
    assert (report.rendered, report.rows[2].seed) == (2, 7)
    assert files["0001.wav"] == files["0002.wav"] != files["0003.wav"]


def test_a_torn_journal_and_a_torn_take_cost_only_their_rows(run):
    run(output_dir="whole")
    with pytest.raises(InterruptedError):
        run(progress=stop_at(2))
    *lines, take, _ = JOURNAL.read_bytes().splitlines(keepends=True)
    JOURNAL.write_bytes(b"".join(lines) + take[:-30])
    os.remove("out/0002.wav")
    with pytest.raises(InterruptedError):
        run(progress=stop_at(2))  # appends after the torn line
    os.remove("out/0001.wav")
    write(f"out/.ttsaccel/takes/{json.loads(lines[1])['key']}.flac", b"fLaC")
    assert run().rendered == 2
    assert contents("out") == contents("whole")


def test_a_full_disk_at_any_write_loses_nothing(run, monkeypatch):
    run(["One."], output_dir="whole")
    for fatal in range(5):  # the take, its record, the file, its record, the compacted journal
        calls = iter(range(99))

        def fsync(_, fatal=fatal, calls=calls):
            if next(calls) == fatal:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(UnavailableError, match="disk is full"):
            patch.setattr(os, "fsync", fsync)
            run(["One."], output_dir=str(fatal))
        assert contents(str(fatal)) in ({}, contents("whole"))
        assert run(["One."], output_dir=str(fatal)).rendered == (fatal == 0)
        assert contents(str(fatal)) == contents("whole")


def test_a_file_is_still_ours_if_its_replacement_never_landed(run, monkeypatch):
    run(["Two."])  # so that the only file to be replaced is the output
    run(["One."])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "replace", lambda *_: sys.exit())
        run(["Two."])
    old = contents("out")
    assert run(["Two."]).rendered == 0 and contents("out") != old


def test_a_joined_book_resumes_also_while_it_is_being_joined(tts):
    file = write("a.md", "# One\n\nFirst.\n\n[pause:70s]\n\n# Two\n\nSecond.")
    render(file, tts=tts, output="whole/a.flac")

    def stop_while_joining(done, total):
        if list(Path("out").glob("*.part")):
            raise InterruptedError

    for progress in (stop_at(2), stop_while_joining):
        with pytest.raises(InterruptedError):
            render(file, tts=tts, output="out/a.flac", progress=progress)
        assert not contents("out")
    assert render(file, tts=tts, output="out/a.flac").rendered == 0
    assert contents("out") == contents("whole")


def test_files_that_are_not_this_jobs_need_force(run, tts):
    run(["One."])
    ours = contents("out")
    with pytest.raises(InputError, match=r"was made from \.\./a\.jsonl"):
        render(write("b.jsonl", ["Other."]), tts=tts, output_dir="out")
    write("out/0001.wav", "edited")
    with pytest.raises(InputError, match="was changed after"):
        run(["One."])
    assert contents("out") == {"0001.wav": b"edited"}
    assert run(["One."], force=True).rendered == 0 and contents("out") == ours


def test_a_file_that_appears_during_the_run_is_kept(run):
    report = run(["One.", "Two."], progress=lambda done, total: done or write("out/0002.wav", "mine"))
    assert [row.status for row in report.rows] == ["done", "failed"] and "--force" in report.rows[1].error
    assert contents("out").keys() == {"0001.wav", "0002.wav"} and contents("out")["0002.wav"] == b"mine"


def test_a_second_run_on_the_folder_is_refused(run):
    with Journal(Path("out"), Path("other")).locked(), pytest.raises(InputError, match="Another run"):
        run()
    assert not contents("out")


def test_a_newer_journal_is_left_alone(run):
    write(JOURNAL, [{"format": "ttsaccel.journal", "version": 2}])
    with pytest.raises(InputError, match="upgrade"):
        run()


def test_a_journal_of_format_1_resumes(tts, monkeypatch):
    """Never make this fixture again: it stands for users' folders."""
    shutil.copytree(Path(__file__).with_name("journal-v1"), ".", dirs_exist_ok=True)
    set_fingerprint(monkeypatch, "v1")
    kept = Path("out/0001.flac").read_bytes()
    report = render("lines.jsonl", tts=tts, output_dir="out", format="flac", voice="voice.flac")
    assert report.rendered == 0 and [row.status for row in report.rows] == ["done", "done"]
    assert Path("out/0001.flac").read_bytes() == kept and Path("out/0002.flac").exists()


def test_naming_the_usual_settings_renders_nothing_again(run):
    assert run(["One."]).rendered == 1
    assert run(["One."], quality="exact", typical_sampling=False, typical_mass=0.9).rendered == 0
    assert run([{"text": "One.", "quality": "fast"}]).rendered == 0, "on nano it sounds the same"
    assert run([{"text": "One.", "typical_sampling": True, "typical_mass": 0.2}]).rendered == 1
