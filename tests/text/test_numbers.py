"""Numbers and signs as words: what all languages share, and the fallback for a broken wetext."""

import re
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.indextts.test_text import pieces
from ttsaccel.text import language
from ttsaccel.text.normalize import en, es, numbers, zh

READERS = {"en": en, "es": es, "zh": zh}
CHANGE = re.compile(r"\{([^|]*)\|([^}]*)\}")


def readings(lang):
    """Each kind's inputs and what should be said, from a file whose lines mark changes as {written|spoken}.

    The readings are model-labelled.
    """
    table = (Path(__file__).parent / "readings" / f"{lang}.txt").read_text("utf-8")
    kinds = {}
    for section in table.split("\n\n"):
        heading, *lines = section.splitlines()
        kinds[heading.removeprefix("# ")] = {CHANGE.sub(r"\1", line): CHANGE.sub(r"\2", line) for line in lines}
    return kinds


@pytest.mark.parametrize(("lang", "kind"), [(lang, kind) for lang in READERS for kind in readings(lang)])
def test_each_kind_is_read_as_a_person_would(lang, kind):
    expected = readings(lang)[kind]
    assert {text: READERS[lang].normalize(text) for text in expected} == expected


@pytest.mark.parametrize(
    "text",
    [
        "The rabbit's gone and it's been hours.",
        "Where's the dog gone?",
        "What's that mean?",
        "He's a friend's car borrowed.",
        "The spirit's a mystery.",
    ],
)
def test_an_s_that_may_not_be_is_stays(text):
    assert en.expand_is(text) == text


@pytest.mark.parametrize("version", ["1.5", "2.5"])
@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("验证码：482913。", "验证码,四八二九一三."),
        ("验证码为“6027”。", "验证码为'六零二七'."),
        ("温度＜4度，湿度>60%。", "温度小于四度,湿度大于百分之六十."),
        ("The PIN is “7305”.", "the pin is 'seven three zero five'."),
        ("It is −5, or 10².", "it is negative five, or ten squared."),
        ("It holds 45\u202f000.", "it holds forty five thousand."),
        ("“No”—she said", "'no', she said"),
    ],
)
def test_signs_and_context_survive_the_steps_before(version, text, spoken):
    assert [segment.text.lower() for segment in pieces(version, text)] == [spoken]


def test_pinyin_takes_the_vocabularies_spelling():
    assert zh.normalize("读lü4和ju2。") == "读lv4和jv2。"


FRAGMENTS = [*"00112359.,:/-–~+<$%€ askMhI\"'\\(½²°年点室", "1984", "000", "May ", " pm", "PIN ", "km", "٣"]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join))
def test_no_digit_is_left_and_nothing_raises(text):
    for normalize in (en.normalize, es.normalize):
        assert not re.search(r"\d", normalize(text))
    assert not re.search(r"\d", language.PINYIN.sub("", zh.normalize(text)))


@pytest.fixture
def broken_wetext(tmp_path, monkeypatch):
    """A wetext that cannot open its rule files, as under a Windows path that is not ASCII."""
    package = tmp_path / "用户" / "wetext"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("raise RuntimeError('Error opening input stream tagger.fst')")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.delitem(sys.modules, "wetext", raising=False)
    caches = (numbers.wetext_obstacle, numbers.has_wetext, numbers.by_wetext)
    for function in caches:
        function.cache_clear()
    yield package
    for function in caches:
        function.cache_clear()


def test_a_broken_wetext_is_named_once_with_its_path(broken_wetext):
    with pytest.warns(UserWarning, match="Traditional Chinese is not simplified") as caught:
        assert zh.normalize("我有3隻貓。") == "我有三隻貓。"
        assert zh.normalize("我有3只猫。") == "我有三只猫。"
    assert len(caught) == 1
    obstacle = numbers.wetext_obstacle()
    assert obstacle in str(caught[0].message)
    assert str(broken_wetext) in obstacle
    assert "tagger.fst" in obstacle
    assert "ASCII" in obstacle


def test_an_absent_wetext_is_an_obstacle(broken_wetext, monkeypatch):
    monkeypatch.setitem(sys.modules, "wetext", None)
    assert "not installed" in numbers.wetext_obstacle()


def test_a_working_wetext_is_no_obstacle():
    assert numbers.wetext_obstacle() is None


@pytest.mark.filterwarnings("ignore:Traditional Chinese is not simplified")
@pytest.mark.parametrize(
    ("reader", "text", "spoken"),
    [
        (en, "1,250 or 3.14%", "one thousand two hundred and fifty or three point one four percent"),
        (en, "$1, £20 or $12.50", "one dollar, twenty pounds or twelve dollars fifty cents"),
        (en, "The 21st was -4.", "The twenty first was negative four."),
        (zh, "你好。", "你好。"),
        (zh, "2024年涨了3.14%，共¥1,250", "二零二四年涨了百分之三点一四，共一千二百五十元"),
        (zh, "气温-4度，花了$3万", "气温负四度，花了三万美元"),
    ],
)
def test_numbers_keep_their_value_without_wetext(broken_wetext, reader, text, spoken):
    assert reader.normalize(text) == spoken
