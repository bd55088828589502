"""Every word of a file is spoken, or is reported with its line.

Each file is made of random fragments. Every W becomes a word that is unique in the file, and must be spoken.
An R may be reported instead in subtitles, where it is a label or a sound, and in a damaged CSV or JSON Lines row.
Every U is something that docs/inputs.md lists as unspoken.
"""

import json
import random
import re

import pytest

from tests.batch import epub, write
from ttsaccel.batch import plan, settings

FILES = 40  # of each kind
PROSE = [
    "W W.",
    "W <W> W",
    "<W W> W.",
    "W<W W>W",
    "“W,” W.",
    "[R] W",
    "(R) W",
    "R: W.",
    "1984. W",
    "[voice R] W",
    "[pause:1s] W",
]
MARKDOWN = [
    *PROSE,
    *[
        "",
        "",
        "# W",
        "## W",
        "---",
        "~~~",
        "~~~ W ~~~",
        "- W",
        "1. W",
        "> W",
        "    W",
        "W\n===",
        "*W* **W** `W`",
        "[W]: W.",
    ],
    *[
        "<title> W",
        "W <script> W",
        "<style>W",
        "<nav>W",
        "<div>W</div>",
        "W <!-- U --> W",
        "![U](U.png)",
        "[W](http://U)",
    ],
    *["\n| W | W |\n|-|-|\n| W | W | W |", "W[^1]", "[^1]: W", "\n```\nU\n```\n", "> " * 40 + "W", "- " * 20 + "W"],
]
HTML = [
    *[
        "<p>W W.</p>",
        "<p>W",
        "W</p>",
        "<div>",
        "</div>",
        "<h2>W</h2>",
        "<li>W",
        "<td>W</td>",
        "W<br/>W",
        "<span>W",
        "<b>W</b>",
    ],
    *["<p>W<sup>W</sup></p>", '<p><a href="#x">W</a> W W W.</p>', "<ruby>W<rt>U</rt></ruby>", "<ruby>W<rt>U</ruby>"],
    *[
        '<p class="pagebreak">W W</p>',
        '<span class="pagenum">W',
        "<nav><p>W W.</p></nav>",
        "<![CDATA[W]]>",
        "&lt;W&gt;",
    ],
    *['<img alt="U U"/>', "<style>U</style>", "<!-- U -->", "<i>" * 150 + "W", '<aside epub:type="footnote">U</aside>'],
]
CUE_LINES = [*PROSE, " ", "", "- W", "<i>W</i>", "<v R>W", "♪ W ♪", "(R R)", "W (W) W", "*W*", "{\\an8}W", ">> W", "12"]
CELLS = ["W", "W W.", '"W, W"', '"R', 'W"', '"R" R', "R, R", "R,R.", '"W\nW"', "W; W"]


def book(fragments):
    return lambda rng: "\n".join(rng.choices(fragments, k=12)) + "\n\nW."


def cues(header, template, line_break):
    def make(rng):
        texts = [line_break.join(["W.", *rng.choices(CUE_LINES, k=3)][rng.randrange(2) :]) for _ in range(5)]
        return header + "".join(
            template.format(number=n + 1, start=n * 3, end=n * 3 + 2, text=text) for n, text in enumerate(texts)
        )

    return make


def table(separator):
    return lambda rng: (
        f"text{separator}#note\n"
        + "".join(f"{cell}{rng.choice(['', separator, separator + 'U'])}\n" for cell in rng.choices(CELLS, k=6))
    )


def json_lines(rng):
    whole = [json.dumps({"text": text.replace("R", "W")}) for text in PROSE]
    damaged = [rng.choice(['{"text": "%s"', '["%s"]']) % text.replace("W", "R") for text in PROSE]
    return "\n".join(rng.sample(whole + damaged, k=12))


MAKERS = {
    "txt": book([*PROSE, "", "Chapter 1", "Part Two: W", "第一章 W", "* * *"]),
    "md": book(MARKDOWN),
    "epub": book(HTML),
    "srt": cues("", "{number}\n00:00:{start:02},000 --> 00:00:{end:02},000\n{text}\n\n", "\n"),
    "vtt": cues("WEBVTT\n\nNOTE U\n\n", "U\n00:{start:02}.000 --> 00:{end:02}.000\n{text}\n\n", "\n"),
    "ass": cues("[Events]\n", "Dialogue: 0,0:00:{start:02}.00,0:00:{end:02}.00,U,,0,0,0,,{{U}}{text}\n", "\\N"),
    "csv": table(","),
    "tsv": table("\t"),
    "jsonl": json_lines,
}
MAY_REPORT = {"srt", "vtt", "ass", "csv", "jsonl"}


def with_unique_words(text):
    numbers = iter(range(10**6))

    def word(match):
        letters = "".join("abcdefghij"[int(digit)] for digit in f"{next(numbers):03}")
        return "unspoken" if match[0] == "U" else f"{match[0]}{letters}z"

    return re.sub(r"\b[WRU]\b|(?<=\\N)[WR]", word, text)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", MAKERS)
def test_every_word_is_spoken_once_or_reported_with_its_line(suffix):
    rng = random.Random(suffix)
    for _ in range(FILES):
        text = with_unique_words(MAKERS[suffix](rng))
        file = epub("a.epub", {"a.xhtml": text}) if suffix == "epub" else write(f"a.{suffix}", text)
        made = plan.read(file, settings.resolve({"output": "a.wav"}, settings.kind_of(file)), None)
        spoken = " ".join(row.text for _, row in made.rows())
        notes = made.diagnostics.notes
        problem_lines = {place.line for places in made.diagnostics.problems.values() for place in places}
        noted_lines = {place.line for note in notes if "not spoken" in note for place in notes[note]}
        for number, line in enumerate(text.split("\n"), 1):
            for word in re.findall(r"[WR][a-j]{3}z", line):
                if word.startswith("R") and suffix in MAY_REPORT and word not in spoken:
                    is_named = any(word in note for note in notes)
                    is_by_line = number in problem_lines or (number in noted_lines and suffix == "csv")
                    assert is_named or is_by_line, (word, text)
                else:
                    assert spoken.count(word) == 1, (word, text)
