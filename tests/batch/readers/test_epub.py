"""EPUBs as publishers make them."""

import unicodedata
import zipfile

import pytest

from tests.batch import EXAMPLES, epub, rows, texts, write
from tests.batch.readers import notes
from ttsaccel import InputError
from ttsaccel.batch import render
from ttsaccel.batch.readers.epub import read_metadata

CHAPTERS = {f"{name}.xhtml": f"<p>Text {name}.</p>" for name in "abc"}
TITLES = {"a.xhtml": "The Lamp", "b.xhtml": "The Stairs", "c.xhtml": "Who Is There?"}
LINKS = [f'<a href="{name}">{title}</a>' for name, title in TITLES.items()]


def spoken(body):
    return " / ".join(texts(epub("a.epub", {"a.xhtml": body})))


def edited(file, changes):
    """The EPUB with each change, a pair of texts, made in every member."""
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            for old, new in changes.items():
                data = data.replace(old.encode(), new.encode())
            archive.writestr(name, data)
    return file


@pytest.mark.parametrize(
    "mark",
    [
        '<sup><a href="#n4">4</a></sup>',
        '<a href="notes.xhtml#n4"><sup>4</sup></a>',
        '<a class="fnanchor" href="#Footnote_4">[4]</a>',
        '<a href="#x">4</a>',
        '<a href="#x">*</a>',
        ' <a href="#x">(4)</a>',
        '<a href="#x"><span class="sup">iv</span></a>',
        '<sup><a href="#x">a</a></sup>',
        '<a role="doc-noteref" href="#x">Note 4</a>',
        '<a href="#x">①</a>',
        "<sup>4</sup>",
        ' [<a href="#x">4</a>]',
        '<span style="vertical-align: super">4</span>',
        "<sup>4,5</sup>",
        "<sup>[4]</sup>",
        "<sup>†</sup>",
        '<span class="superscript">14</span>',
        "⁴",
    ],
)
@pytest.mark.parametrize("sentence", ["It closed in 1931.{} Then.", "The mill{} closed.", "In 1931{} it closed."])
def test_a_note_mark_is_not_read(mark, sentence):
    assert spoken(f"<p>{sentence.format(mark)}</p>").replace("  ", " ") == sentence.format("")


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("10<sup>6</sup> grains", "10⁶ grains"),
        ("10<sup>−3</sup> of it", "10⁻³ of it"),
        ("40 m<sup>2</sup> and 2 km<sup>3</sup>", "40 m² and 2 km³"),
        ("(a+b)<sup>2</sup> or 2<sup>n</sup>", "(a+b)² or 2^n"),
        ("the 21<sup>st</sup> and M<sup>me</sup> Curie", "the 21st and Mme Curie"),
        ("2<sup>1</sup>⁄<sub>2</sub> cups", "2 1/2 cups"),
        ("some <sup>14</sup>C", "some 14 C"),
        ("2<sup>k</sup> at Acme<sup>TM</sup> for $5<sup>3</sup>", "2^k at Acme TM for $5"),
        ("H<sub>2</sub>O and 101<sub>2</sub>", "H2O and 101 2"),
        ('See chapter <a href="#c4">4</a>.', "See chapter 4."),
        ('见第<a href="#c4">4</a>章', "见第4章"),
        ("<sup>1</sup>In the beginning. <sup>2</sup>And then.", "In the beginning. And then."),
        ("<ruby>漢<rp>(</rp><rt>かん</rt><rp>)</rp>字<rt>じ</rt></ruby>だ", "漢字だ"),
        ("<ruby>漢<rt>かん<rb>字<rt>じ</ruby>だ", "漢字だ"),
        ("<ruby>\n <rb>漢</rb>\n <rb>字</rb>\n <rtc>かんじ</rtc>\n</ruby>だ", "漢字だ"),
        ('<span class="ruby">漢<span class="rt">かん</span></span>だ', "漢だ"),
        ('One <span class="pagenum">[Pg 12]</span>two<span epub:type="pagebreak">xiv</span>.', "One two."),
        ('<span class="pagebreak">A whole sentence.</span>', "A whole sentence."),
        ("One <![CDATA[two]]> &lt;title&gt;", "One two title"),
        ('One <span hidden="">two', "One two"),
    ],
)
def test_raised_text_ruby_and_page_numbers(body, expected):
    assert spoken(f"<p>{body}</p>") == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<p><img alt="W"/>hen it came.</p>', "When it came."),
        ('<p><span class="dropcap"><img alt="W"/></span>\n  hen it came.</p>', "When it came."),
        ('<p><img alt="“W"/>hen?”</p>', "“When?”"),
        ('<p><img alt="Drop cap W"/><span class="sc">HEN</span> it came.</p>', "WHEN it came."),
        ('<p><img alt="" title="W"/>hen.</p>', "When."),
        ('<div class="figleft"><img alt="W"/></div><p>hen.</p>', "When."),
        ('<div><img alt="W"/></div><p class="drop-cap">WHEN it came.</p>', "WHEN it came."),
        ('<div class="dropcap">W</div><p>hen.</p>', "When."),
        ('<p><img alt="I"/> went home.</p>', "I went home."),
        ('<p><img class="dropcap" alt="w"/>hen.</p>', "When."),
        ('<p><img src="initial.png" alt="The"/> snow.</p>', "The snow."),
        ("<p><svg><text>W</text></svg>hen.</p>", "When."),
        ('<p><img alt="A"/>fter that.</p>', "After that."),
        ('<p>Said M<img alt="Ø"/>LLER.</p>', "Said MØLLER."),
        ('<p>他叫<img alt="喆"/>。</p>', "他叫喆。"),
        ('<p><img alt="A map of the island"/>We sailed.</p>', "We sailed."),
    ],
)
def test_a_letter_that_is_a_picture_is_spoken(body, expected):
    assert spoken(body) == expected


def test_powers_are_spoken_as_powers():
    file = epub("a.epub", {"a.xhtml": "<p>It holds 10<sup>6</sup> or 2<sup>n</sup> grains.<sup>4</sup></p>"})
    [row] = render(file, output="a.wav", dry_run=True).rows
    assert row.spoken == ("It holds ten to the power of six or two to the power of n grains.",)


def test_a_style_sheet_says_which_classes_are_raised():
    sheet = {"text/a.css": "p.x { margin: 0 }\nspan.Calibre5, .b {\n font-size: 70%; vertical-align: super }"}
    body = '<p>It closed.<span class="Calibre5">4</span> 10<span class="b">6</span> <span class="x">left.</span></p>'
    item = '<item id="s" href="a.css" media-type="text/css"/>'
    file = edited(epub("a.epub", {"a.xhtml": body}, extra=sheet), {"</manifest>": f"{item}</manifest>"})
    assert texts(file) == ["It closed. 10⁶ left."]


def test_a_pictured_letter_with_no_description_is_reported():
    assert spoken('<p>A.</p>\n<p><img src="w.png"/>hen.</p>') == "A. / hen."
    assert "a.xhtml line 2: A picture may stand for" in notes("a.epub")


@pytest.mark.parametrize(
    "page",
    [
        "<h1>Contents</h1>" + "".join(f"<p>{link}</p>" for link in LINKS),
        "<p>TABLE OF CONTENTS</p><ul>" + "".join(f"<li>{link}</li>" for link in LINKS) + "</ul>",
        "".join(f"<div>{link}</div>" for link in LINKS),
        "<h2>目　录</h2><p>" + "<br/>".join(LINKS) + "</p>",
        "<h2>Índice</h2><table>" + "".join(f"<tr><td>I.</td><td>{link}</td><td>9</td></tr>" for link in LINKS),
        "<h1>The Keeper</h1><h2>Contents</h2><h3>Part One</h3>" + "".join(f"<p>{link}</p>" for link in LINKS),
        "<h1>Contents</h1>" + "".join(f"<p>{title}</p>" for title in TITLES.values()),
        f"<h1>Contents</h1><p>{LINKS[0]}</p>",
    ],
    ids=range(8),
)
@pytest.mark.parametrize("prose", ["", "For my mother, who kept the lamp."])
def test_a_contents_page_is_not_read_and_its_prose_is(page, prose):
    file = epub("a.epub", {"toc.xhtml": f"<p>{prose}</p>{page}"} | CHAPTERS, TITLES, ncx=True)
    if not page.startswith(("<h", "<p")):
        edited(file, {"</spine>": '</spine><guide><reference type="toc" href="toc.xhtml"/></guide>'})
    found = [text for text in texts(file) if text != "The Keeper" or not prose]
    assert found == [*filter(None, [prose]), "Text a.", "Text b.", "Text c."]
    assert "toc.xhtml line 1: The table of contents is not spoken." in notes(file)


@pytest.mark.parametrize("old", ["<body>", "</nav>", "</ol>"])
def test_prose_in_the_navigation_document_is_kept(old):
    file = epub("a.epub", CHAPTERS, TITLES)
    with zipfile.ZipFile(file) as archive:
        page = archive.read("text/nav.xhtml").decode()
    changed = page.replace(old, f"{old}<p>Read it in order.</p>").replace("<ol>", "<h1>Contents</h1><ol>")
    edited(file, {page: changed, "<spine>": '<spine><itemref idref="toc"/>'})
    assert texts(file) == ["Read it in order.", "Text a.", "Text b.", "Text c."]


def test_links_in_a_chapter_are_not_a_contents_page():
    body = '<h2><a href="toc.xhtml">One</a></h2><p>Turn to <a href="b.xhtml">the stairs</a> and climb them.</p>'
    assert spoken(body) == "One / Turn to the stairs and climb them."


@pytest.mark.parametrize("name", ["第一章.xhtml", "capítulo 1.xhtml", "Глава.xhtml"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_utf8_name_opens_without_its_flag(name, form):
    encoded = unicodedata.normalize(form, name).encode()
    placeholder = "x" * len(encoded)
    file = epub("a.epub", {placeholder: "<p>Text.</p>"}, {placeholder: "One"})
    edited(file, {placeholder: name})
    file.write_bytes(file.read_bytes().replace(placeholder.encode(), encoded))
    assert [(row.chapter, row.text) for row in rows(file)] == [("One", "Text.")]


def nested(ncx, *entries):
    """Contents markup. An entry is (link, title, *entries)."""
    markup = ""
    for link, title, *inner in entries:
        if ncx:
            label = f'<navLabel><text>{title}</text></navLabel><content src="{link or inner[0][0]}"/>'
            markup += f"<navPoint>{label}{nested(ncx, *inner)}</navPoint>"
        else:
            label = f'<a href="{link}">{title}</a>' if link else f"<span>{title}</span>"
            markup += f"<li>{label}<ol>{nested(ncx, *inner)}</ol></li>"
    return markup


@pytest.mark.parametrize("ncx", [False, True])
@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([("p", "Dawn", ("a", "1"), ("b", "2")), ("c", "End")], ["Dawn: 1", "Dawn: 2", "End"]),
        ([("", "Dawn", ("p", "1"), ("b", "2")), ("", "Dusk", ("c", "1"))], ["Dawn: 1", "Dawn: 2", "Dusk: 1"]),
        ([("p", "Part I"), ("a", "1"), ("b", "2"), ("c", "Epilogue")], ["Part I: 1", "Part I: 2", "Epilogue"]),
        ([("p", "The Keeper", ("a", "1"), ("b", "2"), ("c", "3"))], ["1", "2", "3"]),
    ],
)
def test_a_parts_title_is_in_its_chapters_marks(ncx, entries, expected):
    documents = {"p": "<h1>Dawn</h1>"} | {name: "<p>Text.</p>" for name in "abc"}
    page = f"<ncx><navMap>{nested(ncx, *entries)}</navMap></ncx>" if ncx else f"<nav>{nested(ncx, *entries)}</nav>"
    extra = {"text/toc.ncx": page} if ncx else {"text/nav.xhtml": f"<html>{page}</html>"}
    file = epub("a.epub", documents, {"a": "A"}, ncx, extra)
    assert [row.chapter for row in rows(file) if row.chapter] == expected


def test_a_document_outside_the_reading_order_is_reported():
    file = edited(epub("a.epub", CHAPTERS), {'idref="d1"': 'idref="d1" linear="no"'})
    assert texts(file) == ["Text a.", "Text c."] and "text/b.xhtml: The EPUB puts this outside" in notes(file)


@pytest.mark.parametrize(
    ("metadata", "item", "expected"),
    [
        ("", "", (None, None)),
        ("<dc:creator>Ann\n Lee</dc:creator>", 'properties="cover-image"', ("Ann Lee", b"picture")),
        (
            '<dc:creator>A</dc:creator><dc:creator>B</dc:creator><meta name="cover" content="c"/>',
            "",
            ("A, B", b"picture"),
        ),
        (
            '<dc:creator id="t">T</dc:creator><meta refines="#t" property="role">trl</meta><dc:creator>A</dc:creator>'
            '<dc:creator xmlns:o="http://www.idpf.org/2007/opf" o:role="ill">I</dc:creator>',
            "",
            ("A", None),
        ),
    ],
)
def test_title_author_and_cover(metadata, item, expected):
    file = epub("a.epub", CHAPTERS, extra={"text/art/front.jpg": "picture"})
    picture = f'<item id="c" href="art/front.jpg" media-type="image/jpeg" {item}/>'
    edited(file, {"</metadata>": f"{metadata}</metadata>", "</manifest>": f"{picture}</manifest>"})
    assert read_metadata(file) == ("The Keeper", *expected)


def test_metadata_of_the_sample_and_of_a_file_that_is_no_epub():
    assert read_metadata(EXAMPLES / "book.epub").title == "The Keeper"
    with pytest.raises(InputError, match="not an EPUB"):
        read_metadata(write("a.epub", "text"))


def test_a_cell_that_ends_in_punctuation_gets_no_comma():
    cells = ["A cat.", "Two", "<i>“Why?”</i> ", "", "Size:", "Big"]
    row = "".join(f"<td>{cell}</td>" for cell in cells)
    assert spoken(f"<table><tr>{row}</tr></table>") == "A cat. Two, “Why?” Size: Big"
