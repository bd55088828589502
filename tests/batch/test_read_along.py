"""`--output book.epub`: the same book, with its narration as media overlays."""

import io
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile

from tests.batch import epub, read, write
from tests.batch.films import picture
from tests.support import unavailable
from ttsaccel import InputError, Word
from ttsaccel.batch import publishing, render
from ttsaccel.batch.output.track import Track
from ttsaccel.batch.readers.epub_package import resolve

RATE = 22050
WORD = 0.1  # seconds, in the stand-in for speech
OLD_PAGE = """<?xml version="1.0" encoding="iso-8859-1"?>
<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.1//EN" "http://www.w3.org/TR/xhtml11/DTD/xhtml11.dtd">
<html xmlns="http://www.w3.org/1999/xhtml"><head><title></title>
<meta http-equiv="Content-Type" content="application/xhtml+xml; charset=iso-8859-1"/>
<link rel="stylesheet" type="text/css" href="look.css"/></head><body><h1 id="read-1">One</h1>
<p><big>T</big>he café&nbsp;shut. <tt>It</tt> rained.</p><div><img src="a%20b.png" alt="" width="50%"/></div>
<table summary="Tides" border="1" cellpadding="2"><col width="9"/><tfoot><tr><td></td></tr></tfoot>
<tbody><tr><td valign="top" scope="row">High</td><td><a shape="rect" href="#read-1">Low</a></td></tr></tbody></table>
<dl><dd></dd><dt></dt></dl>
</body></html>"""
OLD_PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf" version="2.0" unique-identifier="id">
<metadata xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:opf="http://www.idpf.org/2007/opf">
<dc:identifier id="id" opf:scheme="URI">sample</dc:identifier><dc:title>Old</dc:title><dc:language>en</dc:language>
<dc:creator opf:role="aut" opf:file-as="Lee, A">A Lee</dc:creator><dc:rights/><meta name="cover" content="picture"/>
<dc:date opf:event="publication">1999</dc:date><dc:date opf:event="conversion">2001</dc:date></metadata><manifest>
<item id="one" href="one.html" media-type="application/xhtml+xml"/>
<item id="look" href="look.css" media-type="text/css"/>
<item id="picture" href="a%20b.png" media-type="image/png"/>
<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/></manifest>
<spine toc="ncx"><itemref idref="one"/></spine></package>"""
OLD_CONTENTS = """<!DOCTYPE ncx PUBLIC "-//NISO//DTD ncx 2005-1//EN" "http://www.daisy.org/z3986/2005/ncx-2005-1.dtd">
<ncx xmlns="http://www.daisy.org/z3986/2005/ncx/" version="2005-1">
<head><meta name="dtb:uid" content="sample"/></head><docTitle><text>Old</text></docTitle><navMap>
<navPoint id="a" playOrder="1"><navLabel><text>One</text></navLabel><content src="one.html"/>
<navPoint id="b" playOrder="2"><navLabel><text>Top</text></navLabel><content src="one.html#read-1"/></navPoint>
</navPoint></navMap></ncx>"""


def old_book():
    files = {
        "text/book.opf": OLD_PACKAGE,
        "text/toc.ncx": OLD_CONTENTS,
        "text/one.html": OLD_PAGE.encode("latin-1"),
        "text/look.css": "p { color: navy }",
        "text/a b.png": picture("png", "rgb24"),
    }
    return epub("old.epub", {}, extra=files)


def stand_in_take(row):
    found = re.finditer(r"[\u4e00-\u9fff]\W*|\S+", row.text)
    words = [Word(word[0], index * WORD, (index + 1) * WORD, word.span()) for index, word in enumerate(found)]
    return SimpleNamespace(rate=RATE, samples=round(len(words) * WORD * RATE), words=words)


def narrated(file, output="new.epub", **given):
    """Write a book whose every word takes `WORD`, with no pauses, and return the job's notes."""
    plan = read(file, output=output, paragraph_pause=0, **given)
    publishing.add_tags(plan)
    rows = plan.outputs[0].rows
    with open(output, "wb") as book:
        plan.read_along.write(book, Track(rows, list(map(stand_in_take, rows))), lambda part: [np.zeros(part.length)])
    return list(plan.diagnostics.notes)


def seconds(clock):
    return sum(float(part) * unit for part, unit in zip(clock.split(":"), (3600, 60, 1), strict=True))


def clips(name="new.epub"):
    """Each clip's text and start. Checks that a page's clips follow each other to the end of its audio."""
    found = []
    with zipfile.ZipFile(name) as book:
        for overlay in sorted(member for member in book.namelist() if member.endswith(".smil")):
            position = 0
            for text, audio in ElementTree.fromstring(book.read(overlay)).iterfind(".//{*}par"):
                page = ElementTree.fromstring(book.read(resolve(overlay, text.get("src"))))
                [element] = page.findall(f".//*[@id='{text.get('src').partition('#')[2]}']")
                assert seconds(audio.get("clipBegin")) == position
                found.append(("".join(element.itertext()), position))
                position = seconds(audio.get("clipEnd"))
            sound = io.BytesIO(book.read(resolve(overlay, audio.get("src"))))
            assert soundfile.info(sound).duration == pytest.approx(position, abs=0.1)
    return found


def member(name, book="new.epub"):
    with zipfile.ZipFile(book) as archive:
        return archive.read(name)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<h1>One</h1><p>Mr. Lee <i>came</i>.\n He left.</p>", [("One", 0), ("Mr. Lee came.", 0.1), ("He left.", 0.4)]),
        ("<p>“No!” she said. Fine.</p>", [("“No!” she said.", 0), ("Fine.", 0.3)]),
        ("<p>He said <b>no. Then</b> he left.</p>", [("He said ", 0), ("no.", 0.2), ("Then", 0.3), (" he left.", 0.4)]),
        ('<p>It shut.<sup><a href="#n">1</a></sup> We left.</p>', [("It shut.", 0), ("We left.", 0.2)]),
        ('<p>Yes.</p><aside class="footnote"><p>No.</p></aside><p>No.</p>', [("Yes.", 0), ("No.", 0.1)]),
        ("<p><ruby>東<rt>ひがし</rt></ruby>京。大阪。</p>", [("東ひがし京。", 0), ("大阪。", 0.2)]),
        ("<p>It is 10<sup>3</sup> wide. So.</p>", [("It is 103 wide.", 0), ("So.", None)]),
        ("<P>Fish & chips.<br>Tea.<p>Cake <o:p>too.</o:p>", [("Fish & chips.", 0), ("Tea.", 0.3), ("Cake too.", 0.4)]),
    ],
)
def test_each_sentence_is_marked_where_it_is_read(body, expected):
    narrated(epub("book.epub", {"a b.xhtml": body}))
    found = clips()
    assert [text for text, _ in found] == [text for text, _ in expected]
    for (_, start), (_, expected_start) in zip(found, expected, strict=True):
        assert expected_start is None or start == pytest.approx(expected_start, abs=0.002)


def test_a_sentence_in_two_voices_is_one_clip():
    narrated(epub("book.epub", {"a.xhtml": "<p>“Go home,” she said. “Now.”</p>"}), dialogue_voice="baritone")
    assert clips() == [("“Go home,” she said.", 0), ("“Now.”", 0.4)]


def test_a_page_that_the_spine_repeats_is_read_once():
    package = member("text/book.opf", epub("book.epub", {"a.xhtml": ""})).decode()
    twice = package.replace("</spine>", '<itemref idref="d0"/></spine>')
    plan = read(epub("book.epub", {"a.xhtml": "<p>Yes.</p>"}, extra={"text/book.opf": twice}))
    assert [row.text for _, row in plan.rows()] == ["Yes."]


def test_a_page_changes_only_by_its_marks():
    body = '<p class="a"><span>One line.</span><br/><span>Two. <em>Three</em> too.</span></p><!-- note --><p>Four.</p>'
    narrated(epub("book.epub", {"a.xhtml": body}, extra={"text/font.otf": b"\0\1\xff"}))
    page = member("text/a.xhtml").decode().replace(' class="read-along-sentence"', "")
    unmarked = page.replace('<span id="read-2">Two.</span>', "Two.").replace('<span id="read-3">', "")
    assert body in re.sub(r' id="read-\d"', "", unmarked.replace("too.</span>", "too."))
    assert member("text/font.otf") == b"\0\1\xff"


def test_no_span_comes_between_a_parent_and_the_child_that_it_styles():
    files = {
        "text/book.opf": OLD_PACKAGE,
        "text/one.html": '<p class="a">Go <em>far</em> off. Stay <i>right</i> here.</p><p>Be <em>so</em> good.</p>',
        "text/look.css": "/* p > i */ p.a:first-child>em[lang], i > i { color: red }",
    }
    narrated(epub("book.epub", {}, extra=files))
    assert [text for text, _ in clips()] == ["Go ", "far", " off.", "Stay right here.", "Be so good."]


def test_an_epub_2_keeps_its_text_and_its_look():
    narrated(old_book())
    assert [text for text, _ in clips()] == ["One", "The café\xa0shut.", "It rained.", "High", "Low"]
    assert b'style="font-size: larger"' in member("text/one.html")
    assert member("text/one.html").count(b"padding: 2px; border: 1px solid") == 3
    for name in ("text/look.css", "text/a b.png"):
        assert member(name) == member(name, "old.epub")


def test_a_narration_replaces_the_one_before():
    narrated(old_book(), "first.epub")
    assert "The book's own narration is replaced." in narrated("first.epub")
    assert clips() == clips("first.epub")
    assert sorted(zipfile.ZipFile("new.epub").namelist()) == sorted(zipfile.ZipFile("first.epub").namelist())


def test_a_text_book_gets_a_page_for_each_chapter():
    book = write("a.md", "# Salt &\n\nIt is 1 < 2. [voice:baritone] Yes.\n\n# Two\n\nNo.")
    narrated(book, title="A & B", author="Lee")
    assert clips() == [("Salt &", 0), ("It is 1 < 2.", 0.2), ("Yes.", 0.7), ("Two", 0), ("No.", 0.1)]
    assert b"<dc:title>A &amp; B</dc:title><dc:creator>Lee</dc:creator><dc:language>en<" in member("book.opf")


@pytest.mark.parametrize(
    ("file", "given", "message"),
    [
        ("a.jsonl", {}, "is for books"),
        ("old.epub", {"title": "New"}, "old.epub keeps its own"),
        ("old.epub", {"srt": True}, "need an audio file"),
        ("old.epub", {"bitrate": 191}, "bit rate of the narration"),
        ("old.epub", {"output": "old.epub", "force": True}, "would overwrite the input"),
        ("damaged.epub", {}, "text/font.otf is damaged"),
    ],
)
def test_what_cannot_be_written_is_refused_before_any_speech(file, given, message):
    old_book()
    write("a.jsonl", ["Hello."])
    with zipfile.ZipFile(epub("damaged.epub", {"a.xhtml": "<p>Hello.</p>"}), "a") as damaged:
        damaged.writestr("text/font.otf", "A font")
    write("damaged.epub", Path("damaged.epub").read_bytes().replace(b"A font", b"A fond"))
    with pytest.raises(InputError, match=message):
        render(file, **{"output": "new.epub", "dry_run": True} | given)


def test_a_book_is_read_along_from_the_takes_of_its_audiobook(tts, spoken):
    book = write("a.txt", "It is late. Go home now.")
    [row] = render(book, tts=tts, output="a.wav").rows
    report = render(book, tts=tts, output="new.epub")
    assert (report.rendered, report.files) == (0, [Path("new.epub")])
    assert clips() == [("It is late.", 0), ("Go home now.", pytest.approx(row.duration / 2, abs=0.3))]
    written = Path("new.epub").stat().st_mtime_ns
    render(book, tts=tts, output="new.epub")
    assert Path("new.epub").stat().st_mtime_ns == written


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["EPUB 2, and then EPUB 3", "Markdown"])
def test_epubcheck_passes_it(kind):
    program = shutil.which("epubcheck")
    if not program:
        unavailable("epubcheck is not on the path")
    if kind == "Markdown":
        narrated(write("a.md", "# One\n\nYes. No.\n\n# Two\n\nSo."), cover=write("a.png", picture("png", "rgb24")))
    else:
        narrated(old_book(), "first.epub")
        narrated("first.epub")
    # Debian's program is a jar, which only some systems can start by its name.
    command = ["java", "-XX:TieredStopAtLevel=1", "-jar", program] if zipfile.is_zipfile(program) else [program]
    check = subprocess.run([*command, "new.epub"], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
