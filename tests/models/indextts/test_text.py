"""The real tokenizers against upstream's recorded front end."""

import functools
import json
import sys
from types import SimpleNamespace

import pytest
import yaml

from tests.models.indextts import folders
from ttsaccel import InputError, UnavailableError
from ttsaccel.models.indextts import text
from ttsaccel.models.indextts.folder import TIKTOKEN
from ttsaccel.tts.planner import Planner

SIZES = SimpleNamespace(text_positions=602, text_ids=12001)
# What we say where upstream is marked wrong and its own normalised text is wrong too.
CORRECTED = {
    "en-cardinal": "We counted forty two geese and one thousand two hundred and fifty starlings.",
    "en-percent": "Turnout rose by seven point five percent to sixty four percent.",
    "en-time": "Meet me at seven forty five PM, not at ten o'clock.",
    "en-money": "A ticket costs eighteen dollars fifty cents and parking is four dollars.",
    "en-units": ("The van does ninety kilometers per hour with a two hundred and fifty kilogram load."),
    "en-has": "He's gone home and it's been raining.",
    "en-possessive": "The rabbit's ears and the spirit's voice were odd.",
    "en-pinyin-lookalike": "Print twenty copies on A four paper.",
    "en-accents": "The cafe serves creme brulee",
    "en-tag": "I will read two pages of the lead report.",
    "zh-time": "火车八点零五分出发,十四点三十分到站.",
    "zh-score": "主队以三比一获胜.",
    "zh-name": "玛丽-居里和让-保罗-萨特都住在巴黎.",
    "zh-tag": "他在银 HANG2 门口 xing2 走了三分钟.",
    "digits-only-en": "three hundred and sixty five",
}
# Unmarked cases where we differ: emoji are dropped, and wetext spaces and reads a little otherwise.
DIFFERENT = {
    ("en-accents", "2.5"): "the café serves crème brûlée",
    ("en-date", "1.5"): "The lease ends on the third of March, twenty twenty seven.",
    ("en-date", "2"): "The lease ends on the third of March, twenty twenty seven.",
    ("en-date", "2.5"): "the lease ends on the third of march, twenty twenty seven.",
    ("en-brackets", "1.5"): "The result 'see table 'two'' surprised us, nobody spoke.",
    ("en-brackets", "2"): "The result 'see table 'two'' surprised us, nobody spoke.",
    ("en-glossary", "1.5"): "We moved from C plus plus to SQL in two weeks.",
}


@functools.cache
def frontend(version, glossary_folder=None):
    tokenizers = folders.whole_kit() / "tokenizers"
    glossary = text.folder_glossary(glossary_folder) if glossary_folder else {}
    if version == "2.5":
        return text.Multilingual(tokenizers / TIKTOKEN, SIZES, glossary)
    return text.Bilingual(tokenizers / "bpe.model", SIZES, glossary)


def pieces(version, words, lang=None, limit=120):
    return frontend(version).script(words, lang, True, limit).segments


def as_recorded(ids, version):
    """The recordings of 2.5 end each segment with id 1."""
    return [*ids, 1] if version == "2.5" else ids


@pytest.mark.filterwarnings("ignore:Only IndexTTS 2.5 follows marks")
@pytest.mark.parametrize("version", folders.VERSIONS)
def test_recorded_cases(version, tmp_path):
    cases = [json.loads(line) for line in (folders.whole_kit() / "text_cases.jsonl").read_text("utf-8").splitlines()]
    assert len(cases) == 67
    for case in (case for case in cases if version in case["expected"]):
        name = case["id"]
        expected = case["expected"][version]
        front = frontend(version)
        if "glossary" in case and version != "1.5":
            (tmp_path / "glossary.yaml").write_text(yaml.safe_dump(case["glossary"]))
            front = frontend(version, tmp_path)
        arguments = (case["text"], case["lang"], case.get("text_normalization", True), case["max_tokens"])
        if name == "empty":
            with pytest.raises(InputError, match="nothing to speak"):
                front.script(*arguments)
            continue
        ours = front.script(*arguments).segments
        said = " ".join(p.text for p in ours)
        ids = [as_recorded(p.ids, version) for p in ours]
        assert all(len(p.ids) <= case["max_tokens"] for p in ours), name
        assert version == "2.5" or all(2 not in p.ids for p in ours), f"{name} has an unknown token"
        assert name == "yue" or front.language(case["text"]) == case["lang"], name
        if version == "2.5":
            assert text.LANGUAGE_IDS[case["lang"]] == expected["language_id"]
        if (name, version) in DIFFERENT:
            assert said == DIFFERENT[name, version]
        elif "upstream_wrong" in expected and name in CORRECTED:
            assert said == (CORRECTED[name].lower() if version == "2.5" else CORRECTED[name])
        elif "upstream_wrong" in expected or len(expected["ids"]) > 1:  # the fault or cut is in its splitter
            assert said.replace(" ", "") == expected["normalized"].replace(" ", ""), name
            assert case["lang"] != "en" or said.split() == expected["normalized"].split(), name
            assert (
                version == "2.5"
                or "upstream_wrong" in expected
                or [i for s in ids for i in s] == [i for s in expected["ids"] for i in s]
            ), name
        else:
            assert ids == expected["ids"], name


@pytest.mark.parametrize("version", folders.VERSIONS)
def test_the_sound_recordings_texts(version):
    path = folders.whole_kit() / "recordings" / f"{version}-small" / "cases.json"
    for case in json.loads(path.read_text("utf-8"))["cases"].values():
        if len(case["segments"]) == 1:
            [piece] = pieces(version, case["text"])
            assert as_recorded(piece.ids, version) == case["segments"][0]["ids"]


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("The rabbit's gone and it's been hours.", "The rabbit's gone and it's been hours."),
        ("The rabbit’s gone and it’s been hours.", "The rabbit's gone and it's been hours."),
        (
            "At 7:45 AM it cost $12.50, down 8%.",
            "At seven forty five AM it cost twelve dollars fifty cents, down eight percent.",
        ),
        ("会议14:30开始", "会议十四点三十分开始"),
        ("**Done** 🎉 see you", "Done see you"),
        ("他说了3遍。I have 3 cats.", "他说了三遍.I have three cats."),
        ("他说了3遍：“I have 3 cats.”", "他说了三遍,'I have three cats.'"),
        ("Ask zhang1 about the 2 bikes.", "Ask zhang1 about the two bikes."),
    ],
)
def test_field_cases(version, typed, spoken):
    assert [p.text for p in pieces(version, typed)] == [spoken.lower() if version == "2.5" else spoken]


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("電車は8:15に、次は09：00に出ます。", "電車は8時15分に,次は9時に出ます."),
        ("3:1で勝ち、比率は1:10です。", "3対1で勝ち,比率は1対10です."),
        ("他拿著傘，望著顯著的著作。", "他拿着伞,望着显著的著作."),
        ("乾隆瞭解這個藉口，乾脆沈默。", "乾隆了解这个借口,干脆沉默."),
        ("他笑著。", "他笑着."),
        ("鲁迅著，沈先生在瞭望台上论乾坤，一片狼藉。", "鲁迅著,沈先生在瞭望台上论乾坤,一片狼藉."),
    ],
)
def test_japanese_colons_and_traditional_characters(typed, spoken):
    assert [p.text for p in pieces("2.5", typed)] == [spoken]


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@pytest.mark.parametrize("frame", ["{}", "请读{}。"])
def test_forty_toned_syllables_all_come_through(version, frame):
    syllables = " ".join(s + tone for s in "ma shi zhong ying fen li chang bao guo tian".split() for tone in "1234")
    [piece] = pieces(version, frame.format(syllables), limit=300)
    assert syllables in piece.text
    assert version == "2.5" or 2 not in piece.ids


def test_exclamation_marks_reach_2_5(load):
    [piece] = pieces("2.5", "Stop! Now!")
    assert piece.ids.count(0) == 2
    family = load("2.5").family
    conditioning = family.suffix.new_zeros(3, 256)
    assert len(family.prompt(conditioning, piece)) == 3 + len(piece.ids) + 3


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@pytest.mark.parametrize("clause", ["we walked along the river, ", "我们沿着河边慢慢地走，"])
def test_text_five_tokens_over_the_limit_makes_two_balanced_parts(version, clause):
    [whole] = pieces(version, clause * 8, limit=600)
    first, second = pieces(version, clause * 8, limit=len(whole.ids) - 5)
    assert first.text == second.text and first.text.endswith(",")


def test_spanish_numbers_are_spanish_and_a_typed_token_is_text():
    [piece] = pieces("2.5", "Tengo 25 años.")
    assert (piece.text, piece.lang) == ("TENGO VEINTICINCO AÑOS.", "es")
    assert max(pieces("2.5", "say <|zh|> now")[0].ids[1:]) < text.RANKS


def test_japanese_names_its_extra(monkeypatch):
    text.tagger.cache_clear()
    monkeypatch.setitem(sys.modules, "fugashi", None)
    with pytest.raises(UnavailableError, match=r'pip install -c constraints.txt ".\[ja\]"'):
        pieces("2.5", "こんにちは")


def test_what_a_model_cannot_say_is_reported():
    with pytest.raises(InputError, match="cannot say"):
        pieces("1.5", "صباح الخير")
    with pytest.warns(UserWarning, match="cannot say '３'"):
        assert frontend("1.5").script("3 of ma3", "en", False, 120).segments[0].text == "of ma3"
    with pytest.warns(UserWarning, match="Only IndexTTS 2.5"):
        assert pieces("1.5", "I <read|R EH1 D> it.")[0].text == "I read it."


def said(front, words, normalize=True):
    return " ".join(segment.text for segment in front.script(words, None, normalize, 120).segments)


def test_the_folder_s_glossary_matches_whole_terms_once(tmp_path):
    (tmp_path / "glossary.yaml").write_text("AI: A I\nI: eye\nM.2: {en: M dot two, zh: M 二}\n", "utf-8")
    front = frontend("2", tmp_path)
    assert said(front, "She said AI on M.2") == "She said A I on M dot two"
    assert said(front, "用M.2接口。Use an M.2 card") == "用M 二接口.Use an M dot two card"
    assert said(front, "AI", normalize=False) == "AI"
    assert said(front.with_glossary({"m.2": {"en": "slot"}}), "AI M.2") == "A I slot"


def test_1_5_follows_its_folder_s_glossary(small, tmp_path):
    for file in small("1.5").iterdir():
        (tmp_path / file.name).symlink_to(file)
    (tmp_path / "glossary.yaml").write_text("SQL: sequel")
    assert Planner(tmp_path).preview("Use SQL.") == ["Use sequel."]


def test_a_mark_as_a_term_s_reading_is_left_intact():
    entries = text.read_glossary({"Siobhan": "<Siobhan|SH IH0 . V AO1 N>", "银行": "银<行|HANG2>"})
    front = frontend("2.5").with_glossary(entries)
    assert said(front, "Ask Siobhan 2 times.") == "ask <Siobhan|SH IH0 . V AO1 N> two times."
    assert said(front, "去银行。") == "去银<行|HANG2>."
    front = frontend("1.5").with_glossary(entries)
    assert said(front, "去银行。") == "去银 HANG2 ."
    with pytest.warns(UserWarning, match="Only IndexTTS 2.5"):
        assert said(front, "Ask Siobhan.") == "Ask Siobhan."


@pytest.mark.parametrize(
    ("lang", "sentence", "limit"),
    [
        ("en", "The geese got out. ", 60),
        ("es", "Hola, los gansos se van. ", 60),
        ("ar", "خرج الإوز. ", 80),
        ("ja", "あひるが出た。", 100),
        ("zh", "鹅跑出去了。", 120),
    ],
)
def test_the_segment_limit_of_2_5_follows_the_language(small, lang, sentence, limit):
    planner = Planner(small("2.5"))

    def segments(**options):
        return planner.preview(sentence * 30, text_normalization=False, **options)

    assert segments() == segments(lang=lang) == segments(max_text_tokens_per_segment=limit)
    assert segments() == segments(max_text_tokens_per_segment=None)
    assert (len(segments(max_text_tokens_per_segment=120)) < len(segments())) == (limit < 120)


def test_other_models_keep_one_segment_limit(small):
    planner = Planner(small("2"))
    words = "The geese got out. " * 30
    assert planner.preview(words) == planner.preview(words, max_text_tokens_per_segment=120)
    assert planner.preview(words) != planner.preview(words, max_text_tokens_per_segment=60)


@pytest.mark.parametrize("spelling", ["zhen", "ZHEN"])
def test_zhen_is_read_as_chinese(small, spelling):
    planner = Planner(small("2.5"))
    assert planner.resolve_options({"lang": spelling}) == planner.resolve_options({"lang": "zh"})
    with pytest.raises(InputError, match="not 'zhen'"):
        Planner("nano").preview("Hello.", lang=spelling)
