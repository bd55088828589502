import codecs
import os

import pytest

from tests.batch import EXAMPLES, epub, read, rows, texts, write
from tests.batch.readers import notes
from ttsaccel import InputError, MissingError
from ttsaccel.batch import render
from ttsaccel.batch.readers import decoding
from ttsaccel.batch.rows import Diagnostics
from ttsaccel.tts.voice_cache import BUILT_IN

TABLE = 'text,voice,temperature\n"Well, it’s a café.",alto,0.5\nBye.,baritone,\n'
SEMICOLONS = "text;voice;temperature\nWell, it’s a café.;alto;0,5\nBye.;baritone;\n"


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        SEMICOLONS.replace(";", "|").replace("0,5", "50%"),
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace("\n", "\r").encode("mac_roman"),
        TABLE.replace("\n", "\r\r\n") + "\x1a",
        *(TABLE.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")),
        "Text,,\nEpisode 1; text,,\n,,\n" + TABLE.replace("text,voice,temp", '"TEXT", Voice ,Temp') + ",,\n\n",
        TABLE.replace("\n", ",,\n"),
        TABLE.replace("Bye", "text,voice,temperature\n\nBye"),
        TABLE.replace("ture\n", "ture,# Notes\n").replace("0.5", "0.5,ask Tom"),
        ',text,Scene,voice,temperature\n0,"Well, it’s a café.",bar,alto,0.5\n1,\x1b[32mBye.,bar,baritone,',
    ],
    ids=range(18),
)
def test_tables_as_spreadsheets_save_them(content):
    assert [(row.text, row.voice.name, row.options) for row in rows(write("a.csv", content))] == [
        ("Well, it’s a café.", "alto", {"temperature": 0.5}),
        ("Bye.", "baritone", {}),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((text, "cp1252") for text in ["¿Qué año?", "“Naïve…” – €5", "Größe", "Ação", "20°C", "à"]),
        *((text, "gb18030") for text in ["你好", "好", "会议14:30开始。", "It’s 好", "朱镕基说：“喆”", "早上好"]),
        ("今天天氣很好，我們一起去公園散步吧。這是一個測試。", "cp950"),
        ("今日はいい天気ですね。公園へ散歩に行きましょう。", "cp932"),
        ("مرحبا بكم في القطار الليلي، نتمنى لكم رحلة سعيدة", "cp1256"),
    ],
)
def test_short_text_in_a_legacy_encoding_is_read_and_noted(text, encoding):
    diagnostics = Diagnostics()
    assert decoding.decode(f"text\n{text}\n".encode(encoding), "a.csv", None, diagnostics) == f"text\n{text}\n"
    assert "--encoding" in next(iter(diagnostics.notes))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("¡Él!", "cp1252"), ("CAFÉ", "cp1252"), ("Café € it’s", "gb18030"), ("Café", "gb18030"), ("Łódź", "iso8859-2")],
)
def test_text_that_is_too_short_to_detect_is_noted_and_read_with_its_encoding_named(text, encoding):
    page = {"text/a.xhtml": f"<p>{text}</p>".encode(encoding)}
    for file in (write("a.csv", f"text\n{text}\n", encoding), epub("a.epub", {"a.xhtml": ""}, extra=page)):
        assert "give --encoding" in notes(file)
        assert texts(file, encoding=encoding) == [text]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_chinese_utf16_with_no_mark(encoding):
    assert texts(write("a.txt", "一天一夜，一言不发。\n", encoding)) == ["一天一夜，一言不发。"]


def test_damaged_text_is_refused_by_line_once_its_encoding_is_named():
    file = write("a.csv", "text\nééééééé\n".encode() + b"\xff")
    with pytest.raises(InputError, match=r"Line 3 of a\.csv is not utf-8"):
        read(file, encoding="utf-8")


def test_a_named_encoding_decides_for_files_that_are_not_unicode():
    write("b.txt", "Ça va.")
    file = write("a.csv", "text,text_file\nŁódź,\n,b.txt\n", "cp1250")
    assert texts(file, encoding="cp1250") == ["Łódź", "Ça va."]


def test_one_column_keeps_its_commas_and_a_tsv_its_quotes():
    assert texts(write("a.csv", 'Text\nOne, two; three.\n"Four, five."\n')) == ["One, two; three.", "Four, five."]
    assert texts(write("a.tsv", 'text\tvoice\n"Go," he said.\talto\n')) == ['"Go," he said.']


def test_lines_count_from_the_top_of_the_file():
    assert [row.place.line for row in rows(write("a.csv", 'Title\n\ntext,seed\n"a\nb",1\n\nc,2\n'))] == [4, 7]
    file = write("a.jsonl", codecs.BOM_UTF8 + '\r\n{"text": "a\u2028b"}\r\n\r\n{"text": "c", "seed": null}'.encode())
    assert [(row.place.line, row.text) for row in rows(file)] == [(2, "a\u2028b"), (4, "c")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("voice,seed\nalto,1\n", "No header row"),
        ("text,voice\nHello, you,alto\n", "line 2: A cell has no column"),
        ('text,voice\nA,alto\n"Hello,alto\nB,alto\n', "line 3: The row has a stray quote"),
        ("text,voise\nA,alto\n", "line 1: Unknown column 'voise'. Did you mean 'voice'"),
        ("text,Text\nA,B\n", "there twice"),
        ("text,seed\nA,1.23E+18\n", "plain digits"),
        ("text;silence_after_ms\nA;1.000\n", "plain digits"),
        ("text;duration\nA;1,500\n", "reads two ways"),
        ("text\n", "nothing to speak"),
        (b"PK\3\4\0\0\xd8\xd8\0\0\0", "is not utf-8"),
        ("text\nOne.\nA stray one does not make this UTF-16.\0\n", "Line 3 of a.csv holds a NUL"),
    ],
)
def test_a_table_that_is_unclear_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read(write("a.csv", content))


def test_upstreams_rows_and_flags():
    write("job/texts/b.txt", " From a file. \n")
    write("job/sad.wav", BUILT_IN["baritone"].read_bytes())
    manifest = [
        {"text": "A", "silence_after_ms": 300},
        {"text_file": "texts\\b.txt", "emotion_audio": "sad.wav", "voice": "sad.wav", "emotion_weight": "0.4"},
        {"text": "C", "emotion_vector": "0,0,0,0,0,0,0.3,0.5", "lang": "ZH", "top_k": 5, "do_sample": False},
    ]
    a, b, c = rows(write("job/a.jsonl", manifest), concat=True, emotion_text="calm", emotion_weight=0.5)
    assert (a.after, a.options) == (0.3, {"emo_text": "calm", "emo_alpha": 0.5})
    assert (b.text, b.options) == ("From a file.", {"emo_audio_prompt": b.voice, "emo_alpha": 0.4})
    assert b.voice.path.samefile("job/sad.wav")
    assert c.options == dict(emo_vector=[0] * 6 + [0.3, 0.5], emo_alpha=0.5, lang="zh", top_k=5, do_sample=False)
    numbered = read(write("b.jsonl", '{"text": "A"}\n\n{"text": "B"}'), output_dir="out", output_prefix="ch")
    assert [output.path.as_posix() for output in numbered.outputs] == ["out/ch-0001.wav", "out/ch-0002.wav"]


def test_upstreams_example_shape():
    modes = [
        {"emo_mode": 0, "emo_weight": 0.65, "emo_text": "", "emo_vec_1": 0},
        {"emo_mode": 1, "emo_audio": "alto", "emo_weight": 0.65},
        {"emo_mode": 2, "emo_vec_1": 0.8, "emo_vec_3": 0.8},
        {"emo_mode": 3, "emo_text": "sad"},
        {"emo_mode": 3},
    ]
    found = rows(write("a.jsonl", [{"prompt_audio": "baritone", "text": "A"} | mode for mode in modes]))
    assert {row.voice.name for row in found} == {"baritone"}
    assert found[1].options.pop("emo_audio_prompt").name == "alto"
    assert [row.options for row in found] == [
        {},
        {"emo_alpha": 0.65},
        {"emo_vector": [0.4, 0, 0.4, 0, 0, 0, 0, 0]},
        {"emo_text": "sad"},
        {"use_emo_text": True},
    ]


def test_every_problem_is_listed_before_the_model_loads(monkeypatch):
    monkeypatch.setattr("ttsaccel.batch.job.IndexTTS", None)
    write("noise.wav", "not audio")
    write("mine.wav", "the user's")
    faults = {
        "{": "not JSON",
        "[1]": "one object",
        '{"text": "a", "text": "b"}': "given twice",
        '{"text": "a", "txet": 1, "output": "4.wav"}': "Unknown field 'txet'",
        '{"output": "5.wav"}': "exactly one",
        '{"text": "a"}': "has no output",
        '{"text": "a", "output": "4.WAV"}': "also the output of line 4",
        '{"text": "a", "output": "mine.wav"}': "--force",
        '{"text": "a", "output": "9.txt"}': "format",
        '{"text": "a", "output": "10.wav", "voice": "gone.wav"}': "no voice file",
        '{"text": "a", "output": "11.wav", "voice": "noise.wav"}': "not audio",
        '{"text": "a", "output": "12.wav", "top_p": 3}': "top_p",
        '{"text": "a", "output": "13.wav", "emotion_text": "sad"}': "cannot honour",
        '{"text": "a", "output": "14.wav", "emotion_vector": [2, 0, 0, 0, 0, 0, 0, 0]}': "from 0 to 1.2",
        '{"text": "a", "output": "15.wav", "emotion_weight": 1}': "emotion_weight needs",
        '{"text": "a", "output": "16.wav", "silence_after_ms": 5}': "--concat",
        '{"text": "a [pause:soon]", "output": "17.wav"}': "[pause:1.5s]",
        '{"text": "[voice:bob] a", "output": "18.wav"}': "no voice 'bob'",
        '{"text": "你好", "output": "19.wav"}': "cannot say",
        '{"text": "a", "output": "noise.wav"}': "overwrite the input",
        '{"text": "a", "output": "mine.wav/21.wav"}': "not a folder",
        '{"text": "a", "output": "a\\u0000.wav"}': "cannot be a path",
    }
    with pytest.raises(InputError) as raised:
        render(write("a.jsonl", "\n".join(faults)))
    listed = str(raised.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(listed, faults.values(), strict=True), 1):
        assert line.startswith(f"  line {number}: ") and cause in line
    assert sorted(os.listdir()) == ["a.jsonl", "mine.wav", "noise.wav"]


def test_a_fault_of_many_rows_takes_one_line_and_a_missing_file_has_its_own_error():
    with pytest.raises(MissingError, match=r"line 10 and 490 more: There is no voice file 'gone\.wav'\.$"):
        read(write("a.jsonl", [{"text": "A", "voice": "gone.wav"}] * 500))


@pytest.mark.parametrize("field", ["voice", "text_file", "emotion_audio", "output", "prompt_audio"])
def test_root_confines_the_paths_that_a_file_names(field, folder):
    write("secret.wav", BUILT_IN["alto"].read_bytes())
    names = ["../secret.wav", "..\\absent.wav", str(folder / "secret.wav")]
    os.mkdir("job")
    if os.name != "nt":
        os.symlink(folder, "job/link")
        names.append("link/secret.wav")
    for name in names:
        row = {"output": "a.wav"} | ({} if field == "text_file" else {"text": "A"}) | {field: name}
        with pytest.raises(InputError, match="lies outside"):
            render(write("job/a.jsonl", [row]), root="job", dry_run=True, force=True)


@pytest.mark.parametrize(
    ("sample", "settings", "cause"),
    [
        ("lines.csv", {"output": "a.wav", "output_dir": "a"}, "not both"),
        ("lines.csv", {"concat": True}, "needs --output"),
        ("lines.csv", {"output_dir": "a", "output_prefix": "../b"}, "no folder"),
        ("lines.csv", {"output_dir": "a", "format": "avi"}, "format"),
        ("lines.csv", {"output_dir": "a", "paragraph_pause": 1}, "for books"),
        ("lines.csv", {"output_dir": "a", "vioce": "alto"}, "Did you mean 'voice'"),
        ("lines.csv", {"output_dir": "a", "ray_address": "auto"}, "--workers"),
        ("lines.csv", {"output_dir": "a", "report": EXAMPLES / "lines.csv", "force": True}, "overwrite the input"),
        ("lines.jsonl", {"output_dir": "a"}, "output field cannot"),
        ("book.md", {}, "--output-dir"),
        ("scene.srt", {"output_dir": "a"}, "one track"),
        ("render.py", {}, "must end in"),
        ("absent.csv", {}, "There is no file"),
    ],
)
def test_settings_that_cannot_be_honoured(sample, settings, cause):
    with pytest.raises(InputError, match=cause):
        render(EXAMPLES / sample, dry_run=True, **settings)


def test_a_row_s_own_pace_replaces_the_job_s():
    found = rows(write("a.csv", "text,duration\nOne.,2\nTwo.,\n"), speed=1.2, max_speed=2)
    assert [row.options for row in found] == [{"duration": 2, "max_speed": 2}, {"speed": 1.2}]


def test_a_row_s_quality_wins_over_the_job_s():
    file = write("a.csv", "text,Quality\nOne.,Exact\nTwo.,\nThree.,FAST")
    assert [row.options for row in rows(file, quality="fast")] == [{}, {"quality": "fast"}, {"quality": "fast"}]
    with pytest.raises(InputError, match="line 3: quality must be one of exact, fast, not 'fsat'"):
        rows(write("a.csv", "text,quality\nOne.,fast\nTwo.,fsat"))


def test_a_sheet_s_own_marks_for_quality_are_passed_over():
    made = read(write("a.csv", "text,quality,quantity\nOne.,good,2\nTwo.,,3"))
    assert [row.options for _, row in made.rows()] == [{}, {}]
    assert any("'quality' holds neither exact nor fast" in note for note in made.diagnostics.notes)


def test_a_stray_quote_hides_no_other_fault():
    with pytest.raises(InputError) as raised:
        read(write("a.csv", 'text,seed\nA,x\n"Go," he said,1\nB,y\n"Never closed,2\nC,z\nD,1,2\n'))
    message = str(raised.value)
    assert "line 3, line 5: The row has a stray quote" in message and "line 7: A cell has no column" in message
    assert all(f"line {number}: seed" in message for number in (2, 4, 6))


@pytest.mark.parametrize(
    "table",
    [
        'text|voice\n"I went.|alto\nNobody came.|baritone\nI left."|alto\n',
        'voice|text\nalto|"I went.\nbaritone|Nobody came.\nalto|I left."\n',
        'text|seed|#note\n"I went.|1|a\nNobody came.|2|b\nI left."|3|c\n',
        'text|voice\n"I went.|\nNobody came.|baritone\nI left."\n',
    ],
)
def test_two_stray_quotes_do_not_join_rows(table):
    assert texts(write("a.tsv", table.replace("|", "\t"))) == ['"I went.', "Nobody came.", 'I left."']
    for separator in ",;":
        with pytest.raises(InputError, match="line 2: A stray quote joins this row"):
            read(write("a.csv", table.replace("|", separator)))


@pytest.mark.parametrize(
    ("table", "note"),
    [
        ("text,#note\nHello, my friend.\n", "line 2: The text may go on in column '#note'"),
        ("text,scene\nA.,x\nWell,I think so.\n", "line 3: The text may go on in column 'scene'"),
        ("id,text,#a,#b\n1,Red, green, blue\n", "line 2: The text may go on"),
        ("text,emotion_text\nYes, of course\n", "line 2: The text may go on"),
        ("text,#note\nIt costs 1,000 dollars\n", "line 2: The text may go on"),
        ("text;#note\nHe came; he saw.\n", "line 2: The text may go on"),
        ("#id,text\n1,A.\nOnly these words.\n", "line 3: The row has nothing in a field's column"),
        ('text,#note\n"I went.,a\nI left.",b\n', "line 2: A quoted cell runs over lines"),
        ("My first line\ntext\nA.\n", "line 1: Lines above the header"),
    ],
)
def test_words_that_may_have_slipped_out_of_the_text_are_reported(table, note):
    assert note in notes(write("a.csv", table))


def test_a_sound_table_gets_no_such_note():
    assert not notes(write("a.csv", 'text,#note\n"Hello, you,\nand you, too",quiet\nGood night., softly\nYes,calm\n'))


def test_chapter_and_start_place_a_row_on_the_joined_track():
    file = write("a.csv", "text,chapter,start,character\nA,One,,x\nB,One,2.5,\nC,,,\nD [voice:alto] E,Two,0,\n")
    expected = [("One", None), (None, 2.5), (None, None), ("Two", 0), (None, None)]
    assert [(row.chapter, row.start) for row in rows(file)] == expected
    assert {(row.chapter, row.start) for row in rows(file, output_dir="out")} == {(None, None)}
    assert "chapter and start have no effect" in notes(file, output_dir="out")
    with pytest.raises(InputError, match="line 1: start"):
        read(write("a.jsonl", [{"text": "A", "start": -1}]))
    assert "holds no number of seconds" in notes(write("b.csv", "text,start\nA,01:02:03:04\n"))
