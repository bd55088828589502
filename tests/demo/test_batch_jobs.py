"""The Batch tab's jobs, without a browser."""

import re
import zipfile

import av
import pytest
import soundfile

from tests.demo.batch_steps import manifest, settled, texts
from ttsaccel.demo.batch_tab import form
from ttsaccel.demo.batch_tab.jobs import BrowserJobs
from ttsaccel.errors import InputError
from ttsaccel.tts.voice_cache import BUILT_IN


def test_subtitles_make_one_track(render):
    state = render({"片 1.srt": "1\n00:00:01,000 --> 00:00:02,000\nHello.\n"})
    track = state["download"]
    assert track.name == "片 1.wav"
    assert soundfile.info(track).duration == pytest.approx(2, abs=0.01)


def test_a_book_is_joined_in_the_chosen_format(render):
    state = render({"book.md": "# One\n\nYes.\n\n# Two\n\nNo."}, join=True, format="flac")
    assert soundfile.info(state["download"]).format == "FLAC"
    assert "into 1 file," in state["status"]


def test_a_manifest_names_its_outputs_and_its_texts(render):
    rows = manifest({"text_file": "a.txt", "output": "in/a&lt;.wav"}, {"text": "No.", "output": "b.flac"})
    state = render({"m.jsonl": rows, "a.txt": "Yes."})
    with zipfile.ZipFile(state["download"]) as archive:
        assert archive.namelist() == ["in/a&lt;.wav", "b.flac"]
    assert state["files"][0]["name"] == "a&lt;.wav"
    assert "a.txt" in render({"m.jsonl": rows})["status"]  # an upload that was removed is not used


@pytest.mark.parametrize("field", ["voice", "output", "text_file"])
def test_a_manifest_cannot_leave_its_folder(render, tmp_path, field):
    (tmp_path / "outside.wav").write_bytes(BUILT_IN["alto"].read_bytes())
    row = {"text": None if field == "text_file" else "Yes.", field: "../outside.wav"}
    assert "outside the job&#x27;s folder" in render({"m.jsonl": manifest(row)})["status"]


def test_two_files_of_one_name_are_refused(request_for):
    with pytest.raises(InputError, match="Two files are named"):
        request_for({"a.txt": "Yes.", "A.txt": "No."})


def test_the_dialogue_voice_is_a_name_and_never_a_path(request_for):
    files = {"a.txt": "Yes.", "Eve.wav": ""}
    assert request_for(files, dialogue_voice="eve").settings["dialogue_voice"] == "eve"
    with pytest.raises(InputError, match="or use alto, baritone, Eve"):
        request_for(files, dialogue_voice=str(BUILT_IN["alto"]))


def test_the_speak_tab_sets_the_emotion(tts):
    values = dict(voice="baritone", seed="7", speed=1, emotion="Description", emo_text="glad", emo_alpha=0.5)
    assert form.speech_settings(tts, values) == dict(voice="baritone", seed=7, emotion_text="glad", emotion_weight=0.5)


@pytest.mark.parametrize("clone", [True, False])
def test_a_film_s_voices_are_cloned_unless_the_speak_tab_s_is_wanted(request_for, clone):
    request = request_for({"a.srt": ""}, video="film.mp4", clone=clone)
    assert ("voice" not in request.settings) == clone


@pytest.mark.slow
def test_edits_and_retakes_outlast_other_uploads_of_the_file(job, render):
    first, second = render({"m.csv": "text\nOne.\nTwo.\n"})["rows"]
    job.edit("m.csv", first["id"], "Won.")
    job.retake("m.csv", second["id"])  # without waiting
    assert [(row["text"], row["take"]) for row in settled(job)["rows"]] == [("Won.", 1), ("Two.", 2)]

    state = render({"m.csv": "text,speed\nOne.,fast\n"})
    assert "speed must be a number" in state["status"]
    assert len(state["rows"]) == 2
    job.resume("m.csv")
    assert "with 0 new takes" in settled(job)["status"]

    state = render({"m.csv": "text\nTwo.\nNew.\nOne.\n"})
    assert [(row["text"], row["take"]) for row in state["rows"]] == [("Two.", 2), ("New.", 1), ("Won.", 1)]
    assert "with 1 new take." in state["status"]
    with pytest.raises(InputError, match="no longer in the job"):
        job.retake("m.csv", "gone")
    for text, cause in [("[voice:baritone] Hi.", "one voice"), ("a" * 10_001, "10,001 characters"), (" ", "text")]:
        with pytest.raises(InputError, match=cause):
            job.edit("m.csv", state["rows"][0]["id"], text)
    assert "with 0 new takes" in render({"renamed.csv": "text\nNew.\n"})["status"]


@pytest.mark.slow
def test_a_book_takes_the_audiobook_settings_and_is_exported(job, render, tts, tmp_path):
    glossary = tmp_path / "terms.json"
    glossary.write_text('{"Zork": "cat"}')
    clip = tmp_path / "me.wav"
    clip.write_bytes(BUILT_IN["alto"].read_bytes())
    book = {"book.md": '# One\n\nYes.\n\n# Two\n\n"No," said Zork.'}
    values = dict(title="<b>A & B", author=" Me ", chapters="2", dialogue_voice="baritone", glossary=str(glossary))
    state = render(book, voice="my clip", clip=str(clip), format="mp3", **values)
    assert [(row["text"], row["voice"]) for row in state["rows"]][-1] == ("said Zork.", "me.wav")
    assert [row["voice"] for row in state["rows"]].count("baritone") == 1
    with av.open(state["download"]) as container:
        assert container.metadata["album"] == "<b>A & B"
        assert container.metadata["artist"] == "Me"
    [journal] = job.folder.rglob("journal.jsonl")
    assert '"said cat."' in journal.read_text("utf-8")
    assert tts.preview("said Zork.") == ["said Zork."]  # the Speak tab does not follow the job's glossary

    job.edit("book.md", state["rows"][0]["id"], "Too.")
    job.retake("book.md", state["rows"][1]["id"])
    exported = settled(job)["manifest"].read_text("utf-8")
    state = render({"book.csv": exported}, named=[clip], glossary=str(glossary))
    assert "3 of 3 rows into 1 file, with 0 new takes" in state["status"]


@pytest.mark.slow
@pytest.mark.parametrize("files", [{"m.csv": "text\nYes.\nNo.\n"}, {"m.md": "# One\n\nYes.\n\n# Two\n\nNo."}])
def test_a_downloaded_manifest_makes_the_same_files(render, files):
    def contents(state):
        with zipfile.ZipFile(state["download"]) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    state = render(files)
    first = contents(state)
    state = render({"m.csv": state["manifest"].read_text("utf-8")})
    assert "into 2 files, with 0 new takes" in state["status"]
    assert contents(state) == first


def test_a_job_is_its_own_browser_s(tts, tmp_path, request_for):
    jobs = BrowserJobs(tts, tmp_path / "jobs", tmp_path)
    request = request_for({"a.txt": "Yes."})
    jobs.start("ours", request)
    assert texts(settled(jobs.find("ours"))) == ["Yes."]
    assert jobs.find("other").state()["jobs"] == jobs.find(None).state()["jobs"] == []
    with pytest.raises(InputError, match="Allow cookies"):
        jobs.start(None, request)


@pytest.mark.parametrize(
    ("files", "values", "expected"),
    [
        ({"m.csv": "text,voice\n[voice:eve] Yes.,\n"}, {}, "Upload a clip of that name"),
        ({"m.csv": "text,voice\nYes.,eve\n"}, {}, "Upload a clip of that name"),
        ({"m.csv": "text,output\nYes.,a.wav\nNo.,\n"}, {}, "Give every row one"),
        ({"m.csv": "text\nYes.\n"}, {"use_gaps": True}, "“Use gaps”"),
        ({"a.txt": "Yes."}, {"background": str(BUILT_IN["alto"])}, "“Background”"),
        ({"a.txt": "Yes."}, {"max_speed": "2"}, "“Fastest speed” is for subtitles"),
        (
            {"m.csv": "text,speed\nYes.,2\n"},
            {"speed": 1.2, "peak": "\N{MINUS SIGN}3"},
            "s speed has no effect",
        ),
        ({"a.txt": "Yes."}, {"title": "A"}, "“Title”, “Author” and “Cover” need"),
        ({"a.md": "# One"}, {"chapters": "x"}, "Write “Chapters” like"),
        ({"a.txt": "Yes."}, {"loudness": "18"}, "“Loudness”: loudness must be"),
        ({"a.txt": "Yes."}, {"sample_rate": "high"}, "“Sample rate”: sample_rate must be"),
        ({"a.txt": "Yes."}, {"format": "mp3", "bitrate": "192"}, "A “Sample rate” of 44100 allows more."),
        ({"a.srt": "1\n00:00:01,000 --> 00:00:02,000\nNo.\n"}, {"max_speed": "0,5"}, "“Fastest speed”: max"),
    ],
)
def test_advice_is_about_the_page(render, files, values, expected):
    status = render(files, **values)["status"]
    assert expected in status
    assert not re.search(r"--\w", status)


def test_a_user_s_words_are_not_reworded(render):
    status = render({"m.csv": "text\n[voice:--title] Yes.\n"})["status"]
    assert "no voice &#x27;--title&#x27;" in status


@pytest.mark.parametrize("output", ["eve.wav", "EVE/../eve.wav"])
def test_no_output_replaces_an_upload(job, render, tmp_path, output):
    clip = tmp_path / "eve.wav"
    clip.write_bytes(BUILT_IN["alto"].read_bytes())
    state = render({"m.jsonl": manifest({"text": "Yes.", "output": output})}, named=[clip])
    assert "eve.wav" in state["failure"]
    assert state["job"] is None
    assert clip.read_bytes() == BUILT_IN["alto"].read_bytes()
