import zipfile

import pytest

from tests.batch import EXAMPLES, epub, read, rows, texts, write
from tests.batch.readers import notes
from ttsaccel import InputError
from ttsaccel.batch.readers import book
from ttsaccel.tts.voice_cache import BUILT_IN


def chapters(file):
    return [
        (output.rows[0].chapter, [row.text for row in output.rows]) for output in read(file, output_dir=".").outputs
    ]


@pytest.mark.parametrize("sample", ["book.txt", "book.md", "book.epub"])
def test_the_samples(sample):
    first, second = read(EXAMPLES / sample, output_dir="out", format="mp3").outputs
    assert second.path.name == ("0002-Chapter-2.mp3" if sample == "book.txt" else "0002-The-Stairs.mp3")
    assert [(row.text, row.voice.path.stem, round(row.after, 3)) for row in first.rows[-3:]] == [
        ("The lamp went out at midnight, and nobody on the island could say why.", "alto", 0.7),
        ("I will go up and look.", "baritone", 0.2),
        ("The keeper took his coat.", "alto", 2.1),
    ]


def test_plain_text_is_wrapped_or_has_a_paragraph_a_line():
    wrapped = "He read the\nchapter 3 Notes\nagain. It was\nlate.\n\nPart of it was true.\n"
    assert chapters(write("a.txt", wrapped)) == [
        ("a", ["He read the chapter 3 Notes again. It was late.", "Part of it was true."])
    ]
    novel = "第一章 灯\n　　灯灭了。\n　　“为什么？”\n第二章 楼梯\n楼梯很\n长。\n"
    assert chapters(write("b.txt", novel, "gb18030")) == [
        ("第一章 灯", ["第一章 灯", "灯灭了。", "“为什么？”"]),
        ("第二章 楼梯", ["第二章 楼梯", "楼梯很长。"]),
    ]


def test_markdown_is_read_without_its_marks():
    text = (
        "---\ntitle: Unspoken\n---\nOne\n===\n\nA **bold** [link][1] &amp; ![cat](c.png) `x`.[^1]<!-- no -->\n\n"
        "```\ncode\n```\n\n- first\n- second\n\n### Deep\n\n    Indented.\n\n| a | b |\n|-|-|\n| c | d |\n\n"
        "[1]: http://localhost\n\n## Two\n\n[voice:baritone]: Yes.\n\nA <minute|M IH1 . N AH0 T> or 1 < 2.\n"
    )
    assert chapters(write("a.md", text)) == [
        ("One", ["One", "A bold link & x.", "first", "second", "Deep", "Indented.", "a, b", "c, d"]),
        ("Two", ["Two", "Yes.", "A <minute|M IH1 . N AH0 T> or 1 < 2."]),
    ]
    assert [row.place.line for row in rows("a.md")][:3] == [4, 7, 13]


def test_tags_and_pauses_between_paragraphs():
    write("cast/Anna Lee.WAV", BUILT_IN["baritone"].read_bytes())
    text = "[pause:1s]\n\nA.\n\n[Voice: anna lee]\n\nB.\n\n[pause:5s]\n\nC.\n\n* * *\n\n[voice:bob]D."
    found = rows(write("a.txt", text), voices="cast", speakers={"Bob": "baritone"}, paragraph_pause=0.5)
    assert [(row.before, row.text, row.voice.path.stem, row.after) for row in found] == [
        (1, "A.", "alto", 0.5),
        (0, "B.", "Anna Lee", 5),
        (0, "C.", "Anna Lee", 1),
        (0, "D.", "baritone", 1.5),
    ]
    with pytest.raises(InputError, match=r"(?s)line 1: There is no voice 'x'.*line 3: A voice tag is malformed"):
        read(write("b.txt", "[voice:x] A.\n\n[voice:alto B."))


@pytest.mark.parametrize("unit", ["A sentence ends here. ", "word ", "x", "字", "a[pause: 1.5 s]<b|B IY1 . X>"])
def test_an_endless_paragraph_is_cut_into_rows(unit):
    parts = texts(write("a.txt", unit * 4000))
    assert len(parts) > 1 and max(map(len, parts)) <= book.LONGEST_ROW
    assert "".join(parts).replace(" ", "") == unit.replace(" ", "") * 4000
    assert all(part.count("[") == part.count("]") and part.count("<") == part.count(">") for part in parts)


@pytest.mark.parametrize("ncx", [False, True])
def test_an_epubs_contents_give_its_chapters(ncx):
    documents = {
        "cover.xhtml": '<img src="c.png" alt="Cover"/>',
        "z 1.xhtml": '<p>One<a epub:type="noteref">1</a>&nbsp;<ruby>漢<rt>kan</rt></ruby>.</p><style>p{}</style>'
        '<h2 id="b">II</h2><p><span class="drop">T</span>wo<br/>lines.</p>',
        "a.xhtml": '<script src="x"/><p>Still two.</p><aside epub:type="footnote"><p>Note.</p></aside>',
    }
    file = epub("a.epub", documents, {"z%201.xhtml": "First&nbsp;one", "z%201.xhtml#b": "Second"}, ncx)
    assert chapters(file) == [("First one", ["One 漢."]), ("Second", ["II", "Two lines.", "Still two."])]
    assert [title for title, _ in chapters(epub("b.epub", documents))] == ["II", "Still two."]


def test_an_epub_that_cannot_be_read_says_why():
    lock = '<encryption><CipherReference URI="text/a.xhtml"/></encryption>'
    faults = {
        "DRM": {"META-INF/encryption.xml": lock},
        "entities": {"text/book.opf": '<!DOCTYPE a [<!ENTITY b "c">]><a/>'},
        "lacks": {"META-INF/container.xml": "<container/>"},
        "never closed": {"text/a.xhtml": "<p>A.</p><!-- <p>B.</p>"},
        "text/a.xhtml line 2: There is no voice": {"text/a.xhtml": "<p>A.</p>\n<p>[voice:x]B.</p>"},
    }
    for cause, extra in faults.items():
        with pytest.raises(InputError, match=cause):
            read(epub("a.epub", {"a.xhtml": "<p>A.</p>"}, extra=extra))
    with pytest.raises(InputError, match="not an EPUB"):
        read(write("b.epub", "text"))


def test_an_epub_that_expands_past_the_limit_is_refused_unread(monkeypatch):
    file = epub("a.epub", {f"{n}.xhtml": " " * 2**23 for n in range(9)})
    opened, real = [], zipfile.ZipFile.open
    monkeypatch.setattr(zipfile.ZipFile, "open", lambda self, entry: opened.append(entry.filename) or real(self, entry))
    with pytest.raises(InputError, match="more than 64 MB"):
        read(file)
    assert opened == ["META-INF/container.xml", "text/book.opf"]


@pytest.mark.parametrize(
    "heading",
    [
        "第二章风大，雨也大",
        "第二章\u3000风雨",
        "第2章：风雨",
        "第 ２ 章 风雨",
        "第贰章",
        "【第二章】风雨",
        "正文 第二章 风雨",
        "第二章你是谁？",
        "第二章 快跑！",
        "第一百零八章 风雨",
        "第二章（上）",
        "第二节 风雨",
        "第二话 风雨",
        "楔子",
        "番外一 风雨",
        "后记",
        "尾声：风雨",
    ],
)
def test_a_chinese_heading_is_found(heading):
    found = chapters(write("a.txt", f"第一章 出门\n他上路了。\n{heading}\n他躲进了破庙。\n"))
    assert [title for title, _ in found] == ["第一章 出门", " ".join(heading.split())]


@pytest.mark.parametrize(
    "line",
    [
        "第三回合，他倒下了。",
        "第三回合开始",
        "第二回合他赢了！",
        "第二章的内容很难",
        "第二章讲的是风雨",
        "第一回见到他",
        "第二章里，他走了",
        "第二章写完以后，他就睡了。",
        "第二节课",
        "第一部手机",
        "第五章，他没有看",
        "序幕拉开了。",
        "前言不搭后语",
        "第一卷胶卷用完了。",
    ],
)
def test_a_sentence_that_starts_like_a_chinese_heading_is_not_one(line):
    assert len(chapters(write("a.txt", f"第一章 出门\n他上路了。\n{line}\n他躲进了破庙。\n"))) == 1


@pytest.mark.parametrize(
    ("name", "lines", "expected"),
    [
        (
            "a.txt",
            "Prologue|A.|Part One|Chapter 1|B.|Chapter 2|C.|Part Two|D.|Chapter 1|E.|Epilogue|F.",
            ["Prologue", "Part One: Chapter 1", "Part One: Chapter 2", "Part Two", "Part Two: Chapter 1", "Epilogue"],
        ),
        (
            "a.txt",
            "第一卷 风|第一章 灯|甲。|第二卷 雨|第一章 门|乙。",
            ["第一卷 风: 第一章 灯", "第二卷 雨: 第一章 门"],
        ),
        ("a.md", "# Dawn|## One|A.|## Two|B.|# Dusk|## One|C.", ["Dawn: One", "Dawn: Two", "Dusk: One"]),
        ("a.md", "# The Keeper|## Part I|## One|A.|## Two|B.", ["Part I: One", "Part I: Two"]),
    ],
)
def test_a_parts_title_is_in_its_chapters_marks(name, lines, expected):
    assert [title for title, _ in chapters(write(name, lines.replace("|", "\n\n")))] == expected


def test_ruby_in_plain_text_is_read_once():
    assert texts(write("a.txt", "｜東京駅《とうきょうえき》の漢字《かんじ》。读《红楼梦》。")) == [
        "東京駅の漢字。读《红楼梦》。"
    ]


def test_a_long_paragraph_is_not_cut_after_an_abbreviation():
    text = "It was late. " * 110 + "Then came Dr. Watson with " + "a very " * 30 + "long tale."
    assert texts(write("a.txt", text))[1].startswith("Then came Dr. Watson")


@pytest.mark.parametrize(
    "tag",
    [
        "[voice baritone]",
        "[voice=anna]",
        "[vioce:anna]",
        "[Voise: alto]",
        "[voice;alto]",
        "(voice:alto)",
        "voice:alto]",
        "【voice:alto】",
        "[speaker:alto]",
        "[pause 2s]",
        "[pause=2s]",
        "[puase:2s]",
        "{pause:300ms}",
        "[pause2s]",
        "[break:1s]",
    ],
)
def test_a_misspelt_tag_is_refused_with_its_line(tag):
    for file in (write("a.txt", f"A.\n\n{tag} B."), write("a.csv", f"text\nA.\n{tag} B.")):
        with pytest.raises(InputError, match=r"line 3: .* looks like a misspelt"):
            read(file)


@pytest.mark.parametrize("words", ["[pause]", "[voice breaking]", "[/voice]", "[pause for effect]"])
def test_what_may_be_a_tag_is_spoken_with_a_note(words):
    assert texts(write("a.txt", f"A {words} b.")) == [f"A {words} b."]
    assert f"line 1: {words} is spoken as text" in notes("a.txt")


@pytest.mark.parametrize("words", ["[cause: unknown]", "[invoice: 12]", "[voices: many]", "(wait 2 seconds)", "[sic]"])
def test_other_brackets_are_only_text(words):
    assert not notes(write("a.txt", f"A {words} b."))


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It was cold,[1] he said.[2][3]", ["It was cold, he said."]),
        ("The king[1] left.\n\n[1] Of Spain.", ["The king left.", "[1] Of Spain."]),
        ("Take items[1], as in [2].", ["Take items[1], as in [2]."]),
        ("她来了[2]。他走了①。\n\n①去了南方。", ["她来了。他走了。", "①去了南方。"]),
        ("答案是②。", ["答案是②。"]),
        ("I.\n\nCold.\n\nII.\n\nWarm.", ["1.", "Cold.", "II.", "Warm."]),
        ("Who?\n\nI.", ["Who?", "I."]),
    ],
)
def test_typed_note_marks_and_section_numbers(name, text, expected):
    assert texts(write(name, text)) == expected


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_a_saved_reply_s_reasoning_is_not_spoken(name):
    file = write(name, "<think>First this.\n\nThen that.\n</think>\n\nThe answer.")
    assert [(row.place.line, row.text) for row in rows(file)] == [(6, "The answer.")]
    assert "reasoning is not spoken" in notes(file)
    assert texts(write(name, "<think>\n\nAll the rest."))[-1] == "All the rest."
