"""Subtitles as they are downloaded."""

import pytest

from tests.batch import read, rows, texts, write
from tests.batch.readers import notes, srt
from ttsaccel.batch import render
from ttsaccel.batch.readers.languages import inherit_language
from ttsaccel.tts.planner import Planner

SOUNDS = {
    "(whispering) Only me.": "Only me.",
    "Come in. (door slams)": "Come in.",
    "(SIGHS)\nFine.": "Fine.",
    "I just (sobs) can't.": "I just can't.",
    "- (phone rings)\n- Get that.": "Get that.",
    "( tires screech ) Stop!": "Stop!",
    "(distant train\npassing) Listen.": "Listen.",
    "(in French) Good day.": "Good day.",
    "(on radio): Come in.": "Come in.",
    "Wait for me\n(wind howling)": "Wait for me",
    "-(gunfire) -Get down!": "Get down!",
    "Get in, (tires squealing) now!": "Get in, now!",
    "Oh no (PHONE VIBRATES)": "Oh no",
    "Sure thing (drawer opens)": "Sure thing",
    "(Wind blows.) Cold.": "Cold.",
    "(laughs (a lot)) Fine.": "Fine.",
    "{laughs} Fine.": "Fine.",
    "*sighs* Fine.": "Fine.",
    "<laughs> Fine.": "Fine.",
    "（笑）你好。": "你好。",
    "【音乐】我们走吧。": "我们走吧。",
    "（田中）おはよう。": "おはよう。",
    "你好\n[笑]再见": "你好 再见",
    "(Risas) Qué bien.": "Qué bien.",
    "♪ upbeat music playing ♪\nHello.": "Hello.",
    "♬ Row your boat ♬": "Row your boat",
    "# Row your boat #": "Row your boat",
}
LABELS = {
    "GUARD: Who goes there?": ("GUARD", "Who goes there?"),
    "MAN 2: Here.": ("MAN 2", "Here."),
    "WOMAN #1: Here.": ("WOMAN #1", "Here."),
    "DR. O'NEIL: Sit.": ("DR. O'NEIL", "Sit."),
    "McCOY: Sit.": ("McCOY", "Sit."),
    "MAN ON TV: Rain.": ("MAN ON TV", "Rain."),
    "JOHN (V.O.): It began.": ("JOHN", "It began."),
    "(sighs) JOHN: No.": ("JOHN", "No."),
    "NARRATOR:\nIt began.": ("NARRATOR", "It began."),
    ">> REPORTER: Live.": ("REPORTER", "Live."),
    "<i>Mary Ann:</i> Thank you.": ("Mary Ann", "Thank you."),
    "- Mary: Thank you.": ("Mary", "Thank you."),
    "[Mary] Thank you.": ("Mary", "Thank you."),
    "[MARY]: Thank you.": ("MARY", "Thank you."),
    "Old man: Go away.": ("Old man", "Go away."),
    "man on radio: go.": ("man on radio", "go."),
    "DR. WHO: Run.": ("DR. WHO", "Run."),
    "MARÍA: ¿Qué?": ("MARÍA", "¿Qué?"),
    "张三：走吧。": ("张三", "走吧。"),
    "<v Mary>Thank you.</v>": ("Mary", "Thank you."),
}
SPEECH = [
    "My brother (the tall one) came.",
    "The agency (NASA) said so.",
    "(I hope he doesn't notice.)",
    "(Don't tell anyone.)",
    "Take the door (the red door) now.",
    "Call (555) 123-4567.",
    "Remember: Never run.",
    "WARNING: HIGH VOLTAGE",
    "I SAID ONE THING: RUN.",
    "Step 1: Boil it.",
    "MEET AT 10:30.",
    "There is one rule: Run.",
    "Honestly: I forgot.",
    "Visit http://localhost now.",
    "他说：走吧。",
    "It is *not* mine.",
    "We are #1.",
    "Press # and then #",
    "If 1 < 2 and 3 > 2.",
]


@pytest.mark.parametrize(("cue", "spoken"), SOUNDS.items())
def test_sounds_are_left_out_and_listed(cue, spoken):
    assert texts(srt(cue)) == [spoken]
    assert "line 2: Sounds and music notes are not spoken" in notes("a.srt")


@pytest.mark.parametrize(("cue", "expected"), LABELS.items())
def test_a_label_that_names_no_voice_is_the_rows_speaker(cue, expected):
    [row] = rows(srt(cue))
    assert (row.speaker, row.text) == expected
    assert not row.has_own_voice and row.speaker in notes("a.srt")


@pytest.mark.parametrize("cue", SPEECH)
def test_speech_that_looks_like_a_sound_or_a_label_is_kept(cue):
    assert texts(srt(cue)) == [cue]


def test_a_name_and_a_colon_are_speech_in_a_film_that_has_no_such_labels():
    assert texts(srt("Paris: City of light.", *["Hello."] * 30))[0] == "Paris: City of light."
    assert texts(srt("Mary: Yes.", *["John: Hello."] * 30))[0] == "Yes."


@pytest.mark.parametrize("name", ["john", "أحمد", "Big sister"])
def test_words_that_keep_coming_before_a_colon_are_a_label(name):
    assert texts(srt(*[f"{name}: 20 more."] * 3)) == ["20 more."] * 3


def test_chinese_speakers_share_a_cue():
    assert [(row.speaker, row.text) for row in rows(srt("男：你好\n女：再见"))] == [("男", "你好"), ("女", "再见")]


def test_one_note_lists_what_was_left_out():
    found = notes(srt("(door creaks)", "GUARD: Who?", "[bell] Me."))
    assert "line 2, line 10: Sounds and music notes are not spoken: (door creaks) [bell]" in found
    assert "line 6: Speakers' labels are not spoken: GUARD:" in found


@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("BARITONE: Come in.\nMARY: Thanks.", [("BARITONE", "baritone", True), ("MARY", "alto", False)]),
        ("BARITONE: Come in. MARY: Thanks.", [("BARITONE", "baritone", True), ("MARY", "alto", False)]),
        ("- Baritone: Come in.\n- Thanks.", [("Baritone", "baritone", True), (None, "alto", False)]),
        ("- Come in.\n- Thanks.", [(None, "alto", False)]),
        ("- [Ann] Come in.\n- [Bob] Thanks.", [(None, "alto", False)]),
        ("<v Ann>Come in. <v Bob>[voice:baritone] Thanks.", [("Ann", "alto", False), ("Bob", "baritone", True)]),
    ],
)
def test_each_row_says_who_speaks_and_whether_the_file_gave_them_a_voice(cue, expected):
    assert [(row.speaker, row.voice.path.stem, row.has_own_voice) for row in rows(srt(cue))] == expected


@pytest.mark.parametrize(
    ("cue", "spoken"),
    [
        ("If x<y and y>z then stop.", "If x < y and y > z then stop."),
        ("If a<b and b>c.", "If a < b and b > c."),
        ("Press <Enter> now.", "Press Enter now."),
        ("Type <your name>.", "Type your name."),
        ("I <3 you, 5>4.", "I <3 you, 5>4."),
        ("{\\an8}Up. {y:i}Down.", "Up. Down."),
        ("One<br>two<BR />three", "One two three"),
        ("<FONT COLOR=#ff0000>Red</FONT> <c.yellow.bg_blue>sky</c>", "Red sky"),
        ("<lang en-GB>Tea</lang> <yellow>time</yellow>", "Tea time"),
        ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp></ruby>字", "漢字"),
    ],
)
def test_only_real_markup_is_removed(cue, spoken):
    assert texts(srt(cue)) == [spoken]


@pytest.mark.parametrize(
    "body",
    [
        "00:01.000 --> 00:02.000\n \nOne.\n\n00:03.000 --> 00:04.000\nTwo.",
        "00:01.000 --> 00:02.000\n\t\nOne.\n00:03.000 --> 00:04.000\n\xa0\nTwo.",
        "00:01.000 --> 00:02.000\n\nOne.\n\n00:03.000 --> 00:04.000\nTwo.\n \n",
        "first\n00:01.000 --> 00:02.000\nOne.\n \nsecond\n00:03.000 --> 00:04.000\nTwo.",
        "00:01.000 --> 00:02.000\nOne.\n \nNOTE a remark\nin two lines\n\n00:03.000 --> 00:04.000\nTwo.",
        "STYLE\n::cue { color: red }\n\n00:01.000 --> 00:02.000 One.\n\n00:03.000 --> 00:04.000 line:0\nTwo.",
        "1\n00:01.000 --> 00:02.000\nOne.\n2\n00:03.000 --> 00:04.000\nTwo.\n\nNOTE\nthe end",
        "00:01.000 --> 00:02.000\nOne.\n\nWEBVTT\nX-TIMESTAMP-MAP=MPEGTS:0\n\n00:03.000 --> 00:04.000\nTwo.",
    ],
)
def test_vtt_with_padding_names_and_notes(body):
    assert texts(write("a.vtt", f"WEBVTT - a film\nKind: captions\n\n{body}\n")) == ["One.", "Two."]
    assert not notes("a.vtt")


def test_text_outside_a_cue_is_spoken_or_reported():
    assert texts(write("a.vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nOne\n \ntwo\n\nthree\n")) == ["One two three"]
    assert "line 2: Text above the first cue" in notes(write("a.srt", "1\nLost\n\n2\n0:01.0 --> 0:02.0\nA"))
    line = "Dialogue: 0,0:00:01.00,0:00:02.00,,,0,0,0,,{\\p1}m 0 0 l 9 9{\\p0}Exit\n"
    assert texts(write("a.ass", f"[Events]\n{line}and the rest\n")) == ["Exit"]
    assert "line 3: The line does not start with Dialogue" in notes("a.ass")


def in_sequence(*shown):
    """Cues that follow each other with no gap. A text that starts with ~ is shown for an instant."""
    cues = []
    start = 0
    for text in shown:
        end = start + (0.01 if text.startswith("~") else 2)
        cues.append((start, end, text.removeprefix("~")))
        start = end
    return srt(*cues)


@pytest.mark.parametrize(
    ("shown", "spoken"),
    [
        ((" \na<00:00:00.700><c> b</c>", "~a b\n ", "a b\nc<00:00:03.000><c> d</c>", "~c d"), ["a b", "c d"]),
        (("a b", "a b\nc d", "c d\ne f"), ["a b", "c d", "e f"]),
        (("a b\nc d", "c d\ne f"), ["a b c d", "e f"]),
        (("A", "A\nB", "A\nB\nC", "B\nC\nD"), ["A", "B", "C", "D"]),
        (("a", "a b", "a b c", "d", "d e"), ["a b c", "d e"]),
        (("a b c d e", "c d e f g", "e f g h i"), ["a b c d e f g h i"]),
        (("no", "~no", "no\nno", "~no", "no\nyes"), ["no", "no", "yes"]),
        (("a\nno", "no\nno", "no\nno", "no\nb"), ["a no", "no", "no", "b"]),
        (("[Music]", "~[Music]", "[Music]\nhi all", "~hi all", "hi all\nbye"), ["hi all", "bye"]),
        (("先热锅", "先热锅\n再放油", "再放油\n然后炒"), ["先热锅", "再放油", "然后炒"]),
        ((">> ANN: HI.", ">> ANN: HI.\n>> BOB: YES.", ">> BOB: YES.\nGO."), ["HI.", "YES.", "GO."]),
        (("No.", "No.", "No."), ["No.", "No.", "No."]),
        (("Wait", "Wait for me!"), ["Wait", "Wait for me!"]),
        (("A.", "B.", "Run!", "Run!\nNow!", "C.", "D."), ["A.", "B.", "Run!", "Run! Now!", "C.", "D."]),
    ],
)
def test_rolling_captions_are_spoken_once_and_true_repeats_are_kept(shown, spoken):
    assert texts(in_sequence(*shown)) == spoken


def test_a_rolled_line_keeps_the_time_in_which_it_was_new():
    found = rows(in_sequence("a b", "~a b", "a b\nc d", "~c d"))
    assert [(row.start, row.options["duration"]) for row in found] == [(0, 2), (2.01, 2)]


def test_a_cue_of_zero_length_is_spoken_in_the_time_before_the_next():
    found = rows(srt((1, 3, "One."), (3, 3, "Oh, what a day."), (4, 6, "Two."), (7, 7, "Oh.")))
    assert [(row.start, row.options["duration"]) for row in found] == [(1, 2), (3, 1), (4, 2), (7, 0.7)]
    assert "line 6, line 14: The cue has no length" in notes("a.srt")


@pytest.mark.parametrize(
    ("cues", "upper", "lower"),
    [
        (["你好。\nHello.", "我用 iPhone。\nI use an\niPhone.", "OK\nOK"], "zh", "en"),
        (["你好。\\N{\\fs14}Hello.", "我用 iPhone。\\NI use an iPhone.", "OK\\NOK"], "zh", "en"),
        (
            [(1, 2, "你好。"), (1, 2, "Hello."), (3, 4, "I use an iPhone."), (3.1, 4, "我用 iPhone。"), "OK\nOK"],
            "zh",
            "en",
        ),
        (["こんにちは。\nHello.", "iPhoneを使う。\nI use an iPhone.", "OK\nOK"], "ja", "en"),
        (["Hola.\nHello.", "Uso un iPhone.\nI use an iPhone.", "Vale\nOK"], "es", "en"),
    ],
)
def test_lang_picks_the_line_in_bilingual_subtitles(cues, upper, lower):
    file = srt(*cues)
    assert texts(file, lang=lower) == ["Hello.", "I use an iPhone.", "OK"]
    picked = texts(file, lang=upper)
    assert len(picked) == 3 and "Hello" not in picked[0] and "iPhone" in picked[1] and "I use" not in picked[1]
    assert f"The lines in {lower} are not spoken" in notes(file, lang=upper)
    assert "Give --lang" in notes(file)


def test_lang_drops_nothing_from_subtitles_in_one_language():
    cues = ["¿Cuántas cajas\nquedan?", "Quedan catorce\ncajas grandes."]
    assert texts(srt(*cues), lang="es") == [cue.replace("\n", " ") for cue in cues]
    assert texts(srt("他说\nHello", "我们走吧", "好的\n走吧"), lang="zh") == ["他说 Hello", "我们走吧", "好的走吧"]


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["¿Cuántas cajas quedan?", "Quedan 14.", "15", "No."], [None, "es", "es", "es"]),
        (["火箭马上就要发射了。", "3，2，1！", "5km", "谢谢", "Good morning"], [None, "zh", "zh", None, None]),
        (["おはようございます。", "大丈夫", "3人", "100!"], [None, "ja", "ja", "ja"]),
        (["مرحبا بكم", "14"], [None, "ar"]),
        (["How many are there?", "14", "Hola, amigo."], [None, None, None]),
        (["How many are there?", "¿Cuántas hay?", "14"], [None, None, None]),
    ],
)
def test_only_a_row_that_does_not_show_its_language_takes_the_files(cues, expected):
    found = [row for _, row in read(srt(*cues)).rows()]
    inherit_language(found, ["en"])
    assert not any("lang" in row.options for row in found)
    inherit_language(found, ["en", "zh", "ja", "es", "ar"])
    assert [row.options.get("lang") for row in found] == expected


def test_the_model_is_given_the_files_language_for_a_short_row(monkeypatch):
    monkeypatch.setattr(Planner, "languages", ("en", "es"))
    monkeypatch.setattr(Planner, "preview", lambda self, text, **options: [options.get("lang", "detected")])
    report = render(srt("¿Cuántas cajas quedan?", "Quedan 14."), output="a.wav", dry_run=True)
    assert [row.spoken for row in report.rows] == [("detected",), ("es",)]


def test_a_comparison_in_a_cue_is_spoken():
    [row] = render(srt("If x<y and y>z, stop."), output="a.wav", dry_run=True).rows
    assert row.spoken == ("If x less than y and y greater than z, stop.",)
