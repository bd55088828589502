"""Markdown as writers type it."""

import pytest

from tests.batch import rows, texts, write
from tests.batch.readers import notes


def spoken(text):
    return " / ".join(texts(write("a.md", text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((f"The <{name}> element.\n\nNext.", f"The {name} element. / Next.") for name in ("title", "script", "nav")),
        *((f"<{name}> opens it.\n\n*Next*.", f"{name} opens it. / Next.") for name in ("style", "pre", "head", "div")),
        ("Put <title> before and </title> after.", "Put title before and title after."),
        ("A <b>bold</b> word and the <b> tag.", "A bold word and the b tag."),
        ("<div>\nPress <Enter> or <script> now.\n</div>", "Press Enter or script now."),
        ("Press <Enter> or <Ctrl+C>.", "Press Enter or Ctrl+C."),
        ("Type <your name here> and go.", "Type your name here and go."),
        ("<Insert name>\n\nNext.", "Insert name / Next."),
        ("A List<String> here.", "A List String here."),
        ("Use `<table>` or &lt;ul&gt;.", "Use table or ul."),
        ("If x<y and y>z.", "If x < y and y > z."),
        ("<Can you hear me?> she thought.", "Can you hear me? she thought."),
        ("<?What> next", "<?What> next"),
        ('A <b>bold</b> <span class="x">one</span>,<br>too.', "A bold one, too."),
        ("<div align=center>\nMiddle\n</div>\n\n<style>\np {}\n</style>\n\nEnd.", "Middle / End."),
        ("<details>\n<summary>More</summary>\nText.\n</details>", "More / Text."),
        ('One.<break time="1s"/>Two.', "One. [pause:1s] Two."),
    ],
)
def test_words_in_angle_brackets_are_spoken_and_html_is_not(text, expected):
    assert spoken(text) == expected


@pytest.mark.parametrize(
    "front",
    [
        "---\ntitle: A: B\n---",
        "---\nTitle: A\nAuthor: B\n...",
        "---\n# a comment\ntags:\n  - a\n- b\n\nsummary: |\n  Two\n  lines.\n---",
        '+++\ntitle = "A"\n[extra]\nb = 1\n+++',
        "\n---  \ndraft: true\n---",
    ],
)
def test_front_matter_is_left_out(front):
    assert spoken(f"{front}\nText.") == "Text."
    assert "line 1: Front matter" in notes("a.md")


@pytest.mark.parametrize(
    "inside",
    [
        "Warning: dark themes.\n\nIt was night.\n",
        "Warning: dark themes.\n",
        "Anna: Hello.\nBen: Yes?\n",
        "note: a start\nand then plain prose\n",
        "Dedicated to Anna\n",
        "10:30 at night.\n",
    ],
)
def test_text_between_two_rules_is_not_front_matter(inside):
    assert spoken(f"---\n{inside}\n---\n\nEnd.").replace(" /", "").split() == [*inside.split(), "End."]


@pytest.mark.parametrize(
    "line",
    [
        "[Anna]: Hello.",
        "[Ben]: Yes?",
        "[1]: Smith",
        "[Anna]: ...what?",
        '[Ben]: Said "no"',
        "[Ben]: Fine (sighs)",
        "[Ben]: Yes/no.",
        "[安娜]: 你好。",
        "[Ben]: 3.50",
        "[Ben]: Mr.Smith",
    ],
)
def test_a_line_of_dialogue_is_not_a_link_definition(line):
    assert spoken(f"{line}\n\nEnd.") == f"{line} / End."


@pytest.mark.parametrize("target", ["http://localhost/a 'A'", "<a.html>", "./a", "/a", "#top", "a/b.md", "page"])
def test_a_link_definition_is_not_spoken(target):
    assert spoken(f"See [this][a].\n\n[a]: {target}\n[//]: # (a comment)") == "See this."


@pytest.mark.slow
@pytest.mark.parametrize(("indent", "marker"), [("  ", "- "), ("\t", "* "), ("   ", "1. "), (">", " ")])
def test_no_depth_loses_an_item(indent, marker):
    text = "\n".join(f"{indent * depth}{marker}item{depth}x" for depth in range(60))
    found = spoken(f"{text}\n\nEnd.")
    assert all(f"item{depth}x" in found for depth in range(60)) and found.endswith("End.")


@pytest.mark.parametrize("rule", ["~~~", "~~~~~~~~", "  ~~~", "~~~ * ~~~", "~ ~ ~", "~~~ ~~~"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_tildes_are_a_scene_break(rule, gap):
    found = rows(write("a.md", f"One.\n\n{rule}{gap}Two.\n\n{rule}{gap}Three.\n\n{rule}{gap}Four."))
    assert [row.text.strip("~ ") for row in found] == ["One.", "Two.", "Three.", "Four."]
    assert found[0].after == 1.4 or rule + gap == "~ ~ ~\n"


@pytest.mark.parametrize(
    "code", ["~~~python\nPrint\n~~~", "~~~\nx = 1\n~~~", "~~~\nmake all\n~~~", "```\nA sentence.\n```", "```\n```"]
)
def test_code_is_reported_and_not_spoken(code):
    assert spoken(f"One.\n\n{code}\n\nTwo.") == "One. / Two."
    assert notes("a.md") == "line 3: Code is not spoken."


def test_a_scene_may_start_in_small_letters():
    assert spoken("One.\n~~~\nand then\n\nTwo.\n\n~~~\nso it went.\n~~~") == "One. / and then / Two. / so it went."


def test_a_collapsed_link_uses_its_definition():
    assert spoken("See [INSTALL][].\n\n[INSTALL]: INSTALL") == "See INSTALL."


def test_an_unclosed_fence_does_not_swallow_the_book():
    assert spoken("One.\n\n```\n\n# Two\n\nThree.") == "One. / Two / Three."
    assert "line 3: The code block is never closed" in notes("a.md")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1984. That year.\n\n1. Boil.\n2. Pour.", "1984. That year. / Boil. / Pour."),
        ("1914. War.\n1915. More war.", "1914. War. / 1915. More war."),
        ("1. Boil.\n2. Pour.\n\n1984. That year.", "Boil. / Pour. / 1984. That year."),
        ("42. That was the answer.", "42. That was the answer."),
        ("476) Rome fell.", "476) Rome fell."),
        ("When?\n\n1984.\n\nThen.", "When? / 1984. / Then."),
        ("> 1984. That year.", "1984. That year."),
        ("- 1984. That year.", "1984. That year."),
        ("1. A.\n1. B.\n1. C.", "A. / B. / C."),
        ("1. A.\n\nThen.\n\n2. B.", "A. / Then. / B."),
        ("5. A.\n6. B.", "A. / B."),
        ("1. A.\n   1. B.\n   2. C.\n2. D.", "A. / B. / C. / D."),
    ],
)
def test_a_number_that_counts_no_items_is_spoken(text, expected):
    assert spoken(text) == expected


def test_a_stray_bar_loses_no_cell():
    assert spoken("| a | b |\n|-|-|\n| c | d | *e* |\nf | g | h | i") == "a, b / c, d, e / f, g, h, i"


def test_greater_than_is_kept_or_noted():
    text = ">50% left.\n\n- > 5 ms\n\n> 3 men came.\n\n> Quoted."
    assert spoken(text) == ">50% left. / > 5 ms / 3 men came. / Quoted."
    assert notes(write("a.md", text)).startswith("line 5: The > starts a quotation")
