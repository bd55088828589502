"""No route that writes replaces an input, under any of its names, and a file that is replaced keeps its mode."""

import os
import stat
from itertools import chain
from pathlib import Path

import pytest

from tests.batch import write
from tests.batch.films import make_film, picture, tone
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.compat.infer_v2_5 import IndexTTS2
from ttsaccel.tts.voice_cache import BUILT_IN
from ttsaccel.util.files import writable

CLIP = BUILT_IN["baritone"].read_bytes()
REFUSAL = "would overwrite the input"


def link_to(path, name, make=os.symlink):
    make(Path(path).absolute(), name)
    return name


SPELLINGS = {
    "the same": lambda path: path,
    "absolute": lambda path: Path(path).absolute(),
    "from home": lambda path: f"~/{path}",
    "through a folder that is yet to be made": lambda path: f"new/../{path}",
    "a link": lambda path: link_to(path, "link.wav"),
    "a hard link": lambda path: link_to(path, "link.wav", os.link),
    "a linked folder": lambda path: f"{link_to('.', 'linked')}/{path}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_input_is_known_under_any_name(spelling, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(folder))
    write("me.wav", CLIP)
    other_name = SPELLINGS[spelling]("me.wav")
    for output, source in [("me.wav", other_name), (other_name, "me.wav")]:
        with pytest.raises(InputError, match=REFUSAL):
            writable(output, [None, b"a clip's bytes", "absent.wav", "\0", source])
    assert writable(write("copy.wav", CLIP), [other_name]) == Path("copy.wav")


@pytest.mark.parametrize("output", ["output", "report", "export", "srt"])
@pytest.mark.parametrize(
    "source",
    ["book.txt", "me.wav", "sad.wav", "her.wav", "g.csv", "cover.png", "voices/unused.wav", "voices/anna.wav"],
)
def test_a_batch_replaces_no_input_even_by_force(source, output):
    for name in ("me.wav", "sad.wav", "her.wav", "voices/unused.wav", "voices/anna.wav", "voices/anna.voice"):
        write(name, CLIP)
    write("g.csv", "Don,Dawn\n")
    write("cover.png", picture("png", "rgb24"))
    given = {"voice": "me.wav", "emotion_audio": "sad.wav", "speakers": {"her": "her.wav"}, "voices": "voices"}
    given |= {"glossary": "g.csv", "cover": "cover.png", "output": "out.mp3"}
    write("book.txt", "Hello.")
    link = link_to(source, {"output": "out.mp3", "srt": "out.srt"}.get(output, "table.csv"), os.link)
    with pytest.raises(InputError, match=REFUSAL):
        render("book.txt", force=True, **given | {output: True if output == "srt" else link})


def test_a_batch_replaces_no_film_background_or_text_file():
    make_film("film.mkv", tone(60, 2))
    make_film("music.mkv", tone(90, 2))
    cues = write("film.srt", "1\n00:00:00,000 --> 00:00:01,000\nHello.\n")
    for output in ("film.mkv", "music.mkv"):
        with pytest.raises(InputError, match=REFUSAL):
            render(cues, video="film.mkv", background="music.mkv", output=output, force=True)
    write("text.csv", "Hello.")
    with pytest.raises(InputError, match=REFUSAL):
        render(write("a.jsonl", [{"text_file": "text.csv"}]), output="a.wav", report="text.csv", force=True)


def test_a_job_may_write_among_its_voices_and_prunes_no_take_that_is_its_voice(tts, spoken):
    job = {"tts": tts, "voices": ".", "output": "a.wav"}
    [row] = render(write("a.txt", "One, two."), **job).rows
    assert render(write("a.txt", "One."), voice=row.take_path, prune=True, **job).rendered == 1
    assert row.take_path.exists()


def test_a_batch_s_files_keep_their_modes(tts, spoken):
    job = {"tts": tts, "output": "a.wav", "report": "r.json", "export": "e.csv"}
    files = [*render(write("a.txt", "One."), **job).files, Path(".ttsaccel/journal.jsonl")]
    for path in files:
        path.chmod(0o600)
    before = [path.read_bytes() for path in files]
    render(write("a.txt", "Two."), **job)
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 4
    assert all(path.read_bytes() != old for path, old in zip(files, before, strict=True))


def test_a_loaded_model_s_glossary_is_an_input(tts):
    glossed = tts.with_glossary(write("g.csv", "Don,Dawn\n"))
    with pytest.raises(InputError, match=REFUSAL):
        render(write("a.txt", "Yes."), tts=glossed, export="g.csv", force=True)
    with pytest.raises(InputError, match=REFUSAL):
        glossed.infer("Yes.", output=link_to("g.csv", "link.wav"))


def test_the_library_replaces_no_clip(tts):
    output = link_to(write("me.wav", CLIP), "link.wav")
    voice = tts.voice("me.wav")
    brief = {"num_beams": 1, "max_mel_tokens": 60}
    for source in ("me.wav", voice):
        with pytest.raises(InputError, match=REFUSAL):
            tts.infer("Yes.", source, output)
    with tts.stream("Yes.", voice, **brief) as stream:
        chunk = next(iter(stream))
    for savable in (voice, chunk, tts.infer("Yes.", "me.wav", **brief), *tts.infer_batch(["Yes."], [voice], **brief)):
        with pytest.raises(InputError, match=REFUSAL):
            savable.save(output)
    assert Path("me.wav").read_bytes() == CLIP
    assert tts.voice(voice.save("me.voice")).save("me.voice"), "a saved voice may be saved again"


@pytest.mark.parametrize("stream_return", [False, True])
@pytest.mark.parametrize("output", ["me.wav", "sad.wav"])
def test_upstream_s_classes_replace_no_clip(tts, monkeypatch, output, stream_return):
    monkeypatch.setattr("ttsaccel.compat.base.IndexTTS", lambda *_, **__: tts)
    model = IndexTTS2(model_dir="nano", device="cpu")
    write("me.wav", CLIP)
    write("sad.wav", CLIP)
    with pytest.raises(InputError, match=REFUSAL):
        list(model.infer("me.wav", "Hello.", output, "en", emo_audio_prompt="sad.wav", stream_return=stream_return))


@pytest.mark.parametrize(("flag", "name"), [("--output", "a.wav"), ("--captions", "a.srt"), ("--report", "a.json")])
@pytest.mark.parametrize("source", ["text.txt", "me.wav", "sad.wav", "g.csv"])
def test_say_replaces_no_input(command, source, flag, name):
    inputs = {"--file": write("text.txt", "Yes."), "--glossary": write("g.csv", "Don,Dawn\n")}
    inputs |= {"--voice": write("me.wav", CLIP), "--emotion-audio": write("sad.wav", CLIP)}
    code, message = command("say", *chain(*inputs.items()), flag, link_to(source, name))
    assert code == 1 and REFUSAL in message
