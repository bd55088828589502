"""`dialogue_voice`: in these cases, braces enclose what that voice says."""

import pytest

from tests.batch import read, rows, write
from tests.batch.readers import notes
from ttsaccel import InputError


@pytest.mark.parametrize(
    "marked",
    [
        "{“Come in,”} she said. {“It’s late.”}",
        '{"Come in,"} she said. {"Now!"} He came.',
        "He said, {“She told me ‘no’ twice.”}",
        "{‘Don’t take the boys’ ball,’} he said. It wasn’t his.",
        "{'I'm goin' home,'} he said. 'Twas the '90s.",
        "{«Hola»,} dijo. {«¿Vienes?»}",
        "Il dit : {« Bonjour ! »}",
        "{„Komm“,} sagte sie. {»Ja.«}",
        "他说：{“走吧。”}她点头。",
        '他说：{"走吧。"}她问：{"去哪？"}',
        "{「はい」}と言った。彼は{「『門』を読んだ」}と答えた。",
        "{“It began.}\n\n{“It went on.}\n\n{“It ended.”} He sat.\n\nNight fell.",
        '{"It began.}\n\n{"It ended."} He sat.',
        "{‘It began.}\n\n{‘It ended.’} He sat.",
        "{«Empezó.}\n\n{»Terminó».} Se sentó.",
        "{“开始了。}\n\n{继续。}\n\n{结束了。”}他坐下。",
        "{“A quote that is never closed.}\n\nNight fell.\n\n{“Next.”}",
        'The so-called “expert” had a 6" nail. {“Ow!”}',
        "She hardly looked the “Duchess.” {“Will you buy it?”} asked Della.",
        "It bore the name “Mr. James Young.” They sailed on the “Pride of the Seven Seas.”",
        "We read “Emma,” “Persuasion,” and “Dracula.” Have you seen the “Times?”",
        "“Duchess” was her name. He said {“No.”} She called {“Wait!”}",
        "They called it “luck.” 所谓“专家”来了。{“好。”}",
    ],
)
def test_quoted_speech_takes_the_dialogue_voice(marked):
    file = write("a.txt", marked.replace("{", "").replace("}", ""))
    found = rows(file, dialogue_voice="baritone")
    rebuilt = "".join(f"{{{row.text}}}" if row.voice.name == "baritone" else row.text for row in found)
    assert "".join(rebuilt.split()) == "".join(marked.split())


def test_a_tag_wins_and_a_heading_is_not_speech():
    text = "# “Go!”\n\n[voice:anna] “One,” I said.\n\n[voice:default] “Two, [pause:1s] three.” End."
    found = rows(write("a.md", text), dialogue_voice="baritone", speakers={"anna": "alto"})
    assert [(row.voice.name, row.text) for row in found] == [
        ("alto", "“Go!”"),
        ("anna", "“One,” I said."),
        ("baritone", "“Two, [pause:1s] three.”"),
        ("default", "End."),
    ]


def test_the_setting_is_never_ignored():
    assert "--dialogue-voice has no effect" in notes(write("a.txt", "No speech."), dialogue_voice="baritone")
    with pytest.raises(InputError, match="no voice file"):
        read("a.txt", dialogue_voice="nobody.wav")
    with pytest.raises(InputError, match="--dialogue-voice is for books"):
        read(write("a.csv", "text\nA"), dialogue_voice="baritone")


def test_the_flag(command):
    write("a.txt", "“Come in,” she said.")
    code, output = command("batch", "a.txt", "-o", "a.wav", "--dialogue-voice", "baritone", "--dry-run")
    assert code == 0 and "[baritone]" in output and "[alto]" in output
