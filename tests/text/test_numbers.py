"""Numbers and signs as words: what all languages share, and the fallback for a broken wetext."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttsaccel.text import language
from ttsaccel.text.normalize import en, es, numbers, zh


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        (
            "At 7:45 AM it cost $12.50, down 8%.",
            "At seven forty five AM it cost twelve dollars fifty cents, down eight percent.",
        ),
        (
            "$0.99, $1.01, £3.20 or €1.00",
            "ninety nine cents, one dollar one cent, three pounds twenty pence or one euro",
        ),
        ("$1.25 million or $5k", "one point two five million dollars or five thousand dollars"),
        ("Print 20 copies on A4 paper.", "Print twenty copies on A four paper."),
        ("1,250 or 7.5%", "one thousand two hundred and fifty or seven point five percent"),
        ("No. She sat. Sat down in Sun City, at No. 5.", "No. She sat. Sat down in Sun City, at number five."),
        ("the 1990s, a 3-year-old, COVID-19", "the nineteen nineties, a three-year-old, COVID-nineteen"),
        ("v2.5.1 is .5 bigger", "v two point five point one is zero point five bigger"),
        ("Chapter XIV. The Book I read", "Chapter fourteen. The Book I read"),
        (
            "In the 1800s, 100s came; 1939–1945",
            "In the eighteen hundreds, hundreds came; nineteen thirty nine to nineteen forty five",
        ),
        ("21 ℃, № 4", "twenty one degrees Celsius, number four"),
        ("3 µm, 8 ㎡", "three micrometers, eight square meters"),
        ("3m high, US$5m, 5¢", "three m high, US five million dollars, five cents"),
        (
            "(555) 123-4567 or 100-1000",
            "five five five, one two three, four five six seven or one hundred to one thousand",
        ),
        ("1½ or 2 1/2 cups, 50/50", "one and one half or two and one half cups, fifty fifty"),
        ('AT&T said "5"', 'AT and T said "five"'),
    ],
)
def test_english(text, spoken):
    assert en.normalize(text) == spoken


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


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("Tengo 21 años, 1 casa y 200 personas.", "Tengo veintiún años, una casa y doscientas personas."),
        ("1.500 libros y 3,5 kilos en 1 día", "mil quinientos libros y tres coma cinco kilos en un día"),
        (
            "En 1991 había; el capítulo 1 empieza 21 contra 3",
            "En mil novecientos noventa y uno había; el capítulo uno empieza veintiuno contra tres",
        ),
        ("$2 millones o $1,500 el 1er día", "dos millones de dólares o mil quinientos dólares el primer día"),
        ("Cuesta 12,50 € o $1.", "Cuesta doce euros con cincuenta céntimos o un dólar."),
        (
            "A las 7:45, el 8% de 1999",
            "A las siete y cuarenta y cinco, el ocho por ciento de mil novecientos noventa y nueve",
        ),
        (
            "La 2ª, el 25/12/2026, a -5 grados",
            "La segunda, el veinticinco de diciembre de dos mil veintiséis, a menos cinco grados",
        ),
    ],
)
def test_spanish(text, spoken):
    assert es.normalize(text) == spoken


def test_chinese():
    assert zh.normalize("第2名，2月2日，2个") == "第二名，二月二日，两个"
    assert zh.normalize("会议14:30开始，讀lü4和ju2。") == "会议十四点三十分开始，读lv4和jv2。"


@given(st.text("0123456789.,:/-$%€ askM\"'\\(", max_size=25))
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
    with pytest.warns(UserWarning, match="cannot use wetext") as caught:
        assert en.normalize("I have 3 cats.") == "I have three cats."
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


@pytest.mark.filterwarnings("ignore:ttsaccel cannot use wetext")
@pytest.mark.parametrize(
    ("reader", "text", "spoken"),
    [
        (en, "1,250 or 3.14%", "one thousand two hundred fifty or three point one four percent"),
        (en, "$1, £20 or $12.50", "one dollar, twenty pounds or twelve dollars fifty cents"),
        (en, "The 21st was -4.", "The twenty first was negative four."),
        (zh, "你好。", "你好。"),
        (zh, "2024年涨了3.14%，共¥1,250", "二零二四年涨了百分之三点一四，共一千二百五十元"),
        (zh, "气温-4度，花了$3万", "气温负四度，花了三万美元"),
    ],
)
def test_numbers_keep_their_value_without_wetext(broken_wetext, reader, text, spoken):
    assert reader.normalize(text) == spoken
