"""The user's glossary: its files and its matching."""

import pytest

from ttsaccel import InputError, MissingError
from ttsaccel.text.glossary import LANGUAGES, Glossary, read_glossary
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


def test_a_glossary_belongs_to_one_instance_and_needs_no_normalization():
    planner = Planner("nano", glossary={"SQL": "sequel"})
    assert planner.preview("**SQL** now.", text_normalization=False) == ["sequel now."]
    assert Planner("nano").preview("SQL now.") == ["SQL now."]
