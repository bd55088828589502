"""What printing adds to a text: hyphens at the ends of lines, and numbers beside verse."""

import pytest

from tests.batch import epub, texts, write
from tests.batch.readers import notes


def book(suffix, text):
    return epub("a.epub", {"a.xhtml": text}) if suffix == "epub" else write(f"a.{suffix}", text)


@pytest.mark.parametrize("suffix", ["txt", "md", "epub"])
def test_a_word_divided_between_lines_is_whole(suffix):
    expected = {
        "a won-\nderful day": "a wonderful day",
        "la habita- \n  ción azul": "la habitación azul",
        "an ex\xad\nample": "an example",
        "an ex-\nample": "an example",
        "a self-\nish man": "a selfish man",
        "a WON-\nDERFUL day": "a WONDERFUL day",
        "a well-\nknown man of twenty-\nfive": "a well-known man of twenty-five",
        "my mother-in-\nlaw": "my mother-in-law",
        "the Anglo-\nSaxons": "the Anglo-Saxons",
        "pages 10-\n12": "pages 10-12",
        "the pre-\nand post-war years": "the pre- and post-war years",
        "a pause -\nthen more": "a pause - then more",
    }
    paragraph = "<p>{}</p>" if suffix == "epub" else "{}\n\n"
    assert texts(book(suffix, "".join(map(paragraph.format, expected)))) == list(expected.values())


def test_a_word_divided_between_pages_is_whole():
    assert texts(write("a.txt", "It was a won-\n\nderful day.\n\nI was-\n\nNo.")) == [
        "It was a wonderful day.",
        "I was-",
        "No.",
    ]


@pytest.mark.parametrize(
    "line",
    [
        'And all was still.<span class="linenum">12</span>',
        '<span class="verse-number">[15]</span>And all was still.',
        '<a class="lineno" id="l5">5</a> And all was still.',
        '<span class="c7">15</span>And all was still.',
        'And all was still. <span style="position: absolute; right: 0">12</span>',
        "And all was still.<small>15</small>",
        'And all was still.</div><div class="ln">15',
    ],
)
def test_a_line_s_number_is_not_spoken(line):
    file = book("epub", f"<style>.c7 {{float: left}}</style><div>{line}</div>")
    assert texts(file) == ["And all was still."]
    assert "lines of verse" in notes(file)


def test_a_typed_line_number_is_not_spoken():
    file = write("a.txt", "The wind had dropped,\nAnd all was still.        15\n")
    assert texts(file) == ["The wind had dropped, And all was still."]
    assert "lines of verse" in notes(file)


def test_other_numbers_are_spoken():
    page = '<h2><span class="c7">5</span> Rain</h2><p>Then, <span>10</span> men came.</p><p class="ln">All 10.</p>'
    assert texts(book("epub", "<style>.c7 {float: left}</style>" + page)) == ["5 Rain", "Then, 10 men came.", "All 10."]
    table = "Sacks of white flour     10\nCasks of salt pork     15"
    assert texts(write("a.txt", table)) == [" ".join(table.split())]
