"""The user's glossary: its files and its matching."""

import pytest

from ttsaccel import InputError, MissingError
from ttsaccel.text.glossary import LANGUAGES, Glossary, read_glossary
from ttsaccel.text.terms import TermFinder
from ttsaccel.tts.planner import Planner

ENTRIES = {
    "sql": dict.fromkeys(LANGUAGES, "sequel"),
    "no": dict.fromkeys(LANGUAGES, "nitric oxide, a gas"),
    "café": dict.fromkeys(LANGUAGES, "<café|K AE0 F EY1>"),
}
FILES = {
    "terms.yaml": "# Mine\nSQL: sequel\n\nNO:\tnitric oxide, a gas  \nCafé: <café|K AE0 F EY1>",
    "terms.txt": "---\n'SQL': \"sequel\"\nNO: nitric oxide, a gas\nCafé: <café|K AE0 F EY1>\n",
    "terms.json": '{\n\t"SQL": "sequel", "NO": "nitric oxide, a gas", "Café": "<café|K AE0 F EY1>"}',
    "terms.csv": 'Term,Reading,\nSQL, sequel,\n,,\nNO,"nitric oxide, a gas"\nCafé,<café|K AE0 F EY1>\n',
    "excel.CSV": "sep=;\nSQL;sequel\nNO;nitric oxide, a gas\nCafé;<café|K AE0 F EY1>\n",
    "terms.tsv": "SQL\tsequel\nNO\tnitric oxide, a gas\nCafé\t<café|K AE0 F EY1>\n",
}


@pytest.mark.filterwarnings("ignore:The glossary .* was read as")
@pytest.mark.parametrize("name", FILES)
def test_a_file_is_read_however_it_was_saved(tmp_path, name):
    for encoding, newline in [("utf-8", "\r"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")]:
        (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
        assert read_glossary(tmp_path / name) == ENTRIES, encoding


def test_entries_are_a_glossary_too():
    assert read_glossary(ENTRIES) == ENTRIES


def test_a_table_may_have_a_column_for_each_language(tmp_path):
    (tmp_path / "terms.csv").write_text(",EN,Word,zh\n,C plus plus,C++,C 加加\n,gooey,GUI,\n", "utf-8")
    assert read_glossary(tmp_path / "terms.csv") == {
        "c++": {"en": "C plus plus", "zh": "C 加加"},
        "gui": {"en": "gooey"},
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g.yaml", "- a list", "is not a glossary"),
        ("g.yaml", "SQL:sequel", "a space after the colon"),
        ("g.yaml", "a: b\nc: [", "Line 2"),
        ("g.yaml", "C++:", r"'C\+\+'"),
        ("g.yaml", "a: [b, c]", "'a'"),
        ("g.yaml", "\0\1\2\0\0\0\7", "not text"),
        ("g.json", '{"a": "b",\n}', "not JSON"),
        ("g.json", '["a"]', "one object"),
        ("g.csv", "a,b\nc,d,e", "Line 2"),
        ("g.csv", 'a,"b\nc,d\ne,f', "quote"),
        ("g.csv", "a,b\nc", "Line 2"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=cause) as caught:
        read_glossary(tmp_path / name)
    assert name in str(caught.value)


def test_a_bad_source_is_refused(tmp_path):
    with pytest.raises(MissingError, match="no glossary"):
        read_glossary(tmp_path / "absent.yaml")
    for source in (tmp_path, ["SQL"], {"SQL": 5}, {"": "nothing"}):
        with pytest.raises(InputError, match="glossary"):
            read_glossary(source)


@pytest.mark.parametrize(
    ("entries", "warning"), [({"a": {"english": "b"}}, "'english'"), ({"a": "b", "A": "c"}, "twice")]
)
def test_a_reading_that_is_not_used_is_named(entries, warning):
    with pytest.warns(UserWarning, match=warning):
        read_glossary(entries)


def test_whole_terms_match_once_and_the_longest_wins():
    entries = {"AI": "A I", "I": "eye", "Ana": "Anna", "New": "N", "New York": "N Y", "O'Neil": r"\1"}
    glossary = Glossary(read_glossary(entries))
    text = "ai said mañana, new york, O’Neil <AI|EY1>"
    assert glossary.apply(text, "en") == r"A I said mañana, N Y, \1 <AI|EY1>"
    assert glossary.entries_in(text).keys() == {"ai", "new york", "o'neil"}


@pytest.mark.parametrize(
    ("term", "matched", "unmatched"),
    [
        ("Don", ["Don's", "DON’S", "'Don'", "Don-like", "叫Don来"], ["don't", "Don’t", "Don'll", "London", "Don2"]),
        ("won", ["wonʼs", "‘won’"], ["wonʼt", "won´t", "won‘t", "won`t"]),
        ("C", ["C", "C+"], ["C++", "C#"]),
        (".NET", ["in .NET"], ["ASP.NET"]),
        ("3", ["3"], ["3½"]),
        ("911", ["911.", "(911)", "911's", "打911吧"], ["1911", "9110", "1,911", "911.5", "$911", "911th", "555-911"]),
        ("A4", ["A4,", "A4-sized"], ["A40", "A4.5", "BA4", "A4s"]),
        ("Neil", ["Neil"], ["O'Neil", "Neilé"]),
        ("IT", ["IT"], ["it's", "it'll"]),
        ("mAh", ["5000mAh"], ["X5mAh"]),
        ("St", ["St."], ["21st"]),
        ("D", ["D"], ["3D", "I'd"]),
        ("C++", ["C++11"], ["ObjC++"]),
        ("Иван", ["иван"], ["Иванов"]),
        ("علم", ["علم"], ["معلم"]),
        ("İzmir", ["İzmir"], []),
    ],
)
def test_a_term_never_matches_inside_a_word_number_or_contraction(term, matched, unmatched):
    glossary = Glossary(read_glossary({term: "@"}))
    assert [text for text in matched + unmatched if "@" in glossary.apply(text, "en")] == matched
    assert [text for text in matched + unmatched if glossary.entries_in(text)] == matched


def test_the_work_does_not_grow_with_the_terms():
    class Counting(dict):
        looks = 0

        def __contains__(self, key):
            Counting.looks += 1
            return super().__contains__(key)

    finder = TermFinder(f"part {number}" for number in range(10_000))
    finder._terms = Counting(finder._terms)
    assert [term for term, _, _ in finder.find("a part 77 of part x " * 50)] == ["part 77"] * 50
    assert Counting.looks <= 4 * 100  # one for each length of term, wherever "part" stands


@pytest.mark.parametrize(
    "header",
    [
        "Name,Pronounced as",
        "Term,Say",
        "WRITTEN FORM,Spoken text",
        "from,to",
        "Before,After",
        "Abbr,Meaning",
        "Column1,Column2",
        "Palabra,Pronunciación",
        "术语,读音",
        "Word,English",
        "My terms\n\nAcronym,How to say it",
    ],
)
def test_a_header_is_no_entry(tmp_path, recwarn, header):
    for delimiter in ",;\t":
        (tmp_path / "terms.csv").write_text(f"{header}\nSQL,sequel\n".replace(",", delimiter), "utf-8")
        entries = read_glossary(tmp_path / "terms.csv")
        assert {term: readings["en"] for term, readings in entries.items()} == {"sql": "sequel"}
    assert not recwarn


@pytest.mark.parametrize(
    ("row", "taken_for", "terms"),
    [
        ("Place,Sounds like", "a header", 1),
        ("Name,naym", "an entry", 2),
        ("Jargon,Plain", "an entry", 2),
        ("jargon,plain", "an entry", 2),
        ("JARGON,PLAIN", "an entry", 2),
        ("col1,col2", "an entry", 2),
        ("行话,白话文", "an entry", 2),
    ],
)
def test_a_first_row_that_may_be_a_header_is_named(tmp_path, row, taken_for, terms):
    (tmp_path / "terms.csv").write_text(f"{row}\nSQL,sequel\n")
    with pytest.warns(UserWarning, match=f"Line 1 .* is taken for {taken_for}"):
        assert len(read_glossary(tmp_path / "terms.csv")) == terms


@pytest.mark.parametrize("row", ["GUI,gooey", "C++,see plus plus", "nginx,engine x", "Siobhan,Shivawn", "行,hang2"])
def test_a_first_row_that_is_plainly_an_entry_needs_no_warning(tmp_path, recwarn, row):
    (tmp_path / "terms.csv").write_text(f"{row}\nSQL,sequel\n", "utf-8")
    assert len(read_glossary(tmp_path / "terms.csv")) == 2
    assert not recwarn


def test_terms_that_match_nothing_are_listed():
    planner = Planner("nano", glossary={"SQL": "sequel", "Don": "Dawn", "GUI": "gooey", "org": "ORG"})
    assert planner.unused_glossary_terms(["I don't use **SQL**.", "[A GUI](https://example.org)"]) == ["don", "org"]


def test_a_glossary_belongs_to_one_instance_and_needs_no_normalization():
    planner = Planner("nano", glossary={"SQL": "sequel"})
    assert planner.preview("**SQL** now.", text_normalization=False) == ["sequel now."]
    assert Planner("nano").preview("SQL now.") == ["SQL now."]
