"""From words to cues, SRT and WebVTT."""

import re
from itertools import pairwise

import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttsaccel import Word
from ttsaccel.tts.captions import Caption, cues, srt, vtt

WIDE = "\u3040-\u9fff"


def timed(text, seconds=0.3):
    tokens = re.finditer(rf"[{WIDE}][，、。]?|[^\s{WIDE}]+", text)
    return [Word(token[0], index * seconds, (index + 1) * seconds, token.span()) for index, token in enumerate(tokens)]


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. Lee paid $1.87 for it.", "Then she left the shop."],
        ["Yes. We are ready to go."],
        ["We are all ready to go. Now!"],
        ["The early ferry was already gone\nwithout any regard for her."],
        [
            "When the last ferry had gone\nand the sky was grey,",
            "we sat on the wall by the old mill\nand ate our bread and cheese.",
        ],
        ["He forgot his keys,\nso he had to wait outside."],
        ["今天的天气很好，\n我们一起去公园散步吧。", "我用 iPhone 拍照。"],
        ["他们坐高铁去上海\n看望多年不见的朋友。"],
        ["来週の日曜日に妹が\n東京から遊びに来ます。"],
        ["The name of the old city is 北京 today."],
    ],
)
def test_cues_and_lines_break_at_sentences_and_clauses(expected):
    text = re.sub(rf"(?<=[{WIDE}，。])\n", "", "\n".join(expected)).replace("\n", " ")
    assert [caption.text for caption in cues(timed(text), text)] == expected


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("きのうはあめがふっていたのでいえでずっとほんをよんでいましたがとてもおもしろかったです。", "いましたが"),
        ("我们今年的目标是让每一个孩子都能够接受良好的教育而这并不太容易。", "能够"),
        ("朱镕基在演讲时说诚信对于市场经济发展有非常重要的意义。", "市场"),  # 镕 is rare, but not traditional
        ("這家位於臺北市信義區的咖啡廳每天早上都有現烤的麵包。", "咖啡廳"),
    ],
)
def test_a_word_that_fits_on_a_line_is_not_broken(text, whole):
    assert any(whole in caption.text for caption in cues(timed(text, 0.2), text))


@pytest.mark.parametrize("word", ["スーパーマーケットチェーン", "ｶﾞｲﾄﾞﾌﾞｯｸ"])
def test_no_japanese_line_starts_inside_a_syllable(word):
    for length in range(17, 40):
        text = (word * 5)[:length]
        words = [Word(text[index], index / 10, (index + 1) / 10, (index, index + 1)) for index in range(length)]
        starts = {line[0] for caption in cues(words, text) for line in caption.text.split("\n")}
        assert not starts & set("ーッェﾞｯ")


def test_no_cue_spans_a_paragraph_or_a_long_pause_and_a_brief_one_stays_to_be_read():
    text = "Title\n\nWait [pause:3s] now"
    words = [Word("Title", 0, 0.4, (0, 5)), Word("Wait", 0.6, 0.9, (7, 11)), Word("now", 4, 4.3, (23, 26))]
    assert cues(words, text) == [Caption(0, 0.6, "Title"), Caption(0.6, 1.6, "Wait"), Caption(4, 4.3, "now")]
    assert cues([], "") == []


@pytest.mark.parametrize(
    "text",
    [
        "# Our menu\nHot tea\nand cake\n- Fresh bread\n- Cold\n  milk",
        "Our menu\r\n\r\nHot tea and cake\r\n| Fresh | bread |\r\n| Cold | milk |",
        "<h1>Our menu</h1><p>Hot tea and cake</p><ul><li>Fresh bread</li><li>Cold milk</li></ul>",
    ],
)
def test_a_heading_an_item_or_a_row_has_its_own_cue_but_a_wrapped_line_does_not(text):
    tokens = re.finditer(r"(?<![</])\b[A-Za-z]+\b", text)
    words = [Word(token[0], index, index + 1, token.span()) for index, token in enumerate(tokens)]
    expected = ["Our menu", "Hot tea and cake", "Fresh bread", "Cold milk"]
    assert [caption.text for caption in cues(words, text)] == expected


def test_a_word_longer_than_a_line_leaves_no_scrap():
    text = "x" * 44
    assert cues(timed(text, 10), text) == [Caption(0, 5, "x" * 22), Caption(5, 10, "x" * 22)]


@given(
    st.one_of(
        st.lists(st.sampled_from(["a ", "word ", "lengthier, ", "end. ", "x" * 100 + " ", "\n\n"]), max_size=60),
        st.lists(st.sampled_from(["好", "的", "吗，", "了。"]), max_size=80),
    ),
    st.sampled_from([0.05, 0.3, 2, 9]),
)
def test_cues_keep_every_character_within_the_limits(atoms, seconds):
    text = "".join(atoms)
    captions = cues(timed(text, seconds), text)
    assert "".join("".join(caption.text for caption in captions).split()) == "".join(text.split())
    for caption in captions:
        lines = caption.text.split("\n")
        assert len(lines) <= 2 and max(map(len, lines)) <= (42 if text.isascii() else 16)
        assert 0 < caption.end - caption.start <= 7.0001
    assert all(earlier.end <= later.start for earlier, later in pairwise(captions))


def test_the_files_keep_text_as_text():
    captions = [Caption(0.5, 3661.25, "A <b> & {\\an8}\n1 --> 2")]
    assert srt(captions) == "1\n00:00:00,500 --> 01:01:01,250\nA ‹b› & (/an8)\n1 --› 2\n\n"
    assert vtt(captions) == "WEBVTT\n\n00:00:00.500 --> 01:01:01.250\nA &lt;b&gt; &amp; {\\an8}\n1 --&gt; 2\n\n"
    for file in (srt(captions), vtt(captions)):
        assert [(event.start, event.end) for event in pysubs2.SSAFile.from_string(file)] == [(500, 3661250)]
