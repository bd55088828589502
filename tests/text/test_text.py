"""Cleaning, normalising and splitting, which need no tokenizer."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttsaccel import InputError
from ttsaccel.models.nano.phones import SYMBOLS, WORD_END
from ttsaccel.text import clean, language
from ttsaccel.text.normalize import en, es, numbers, zh
from ttsaccel.text.split import split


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


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        ("Print 20 copies on A4 paper.", "en"),
        ("CO2", "en"),
        ("365", "en"),
        ("We flew from Los Angeles to El Paso.", "en"),
        ("The sign over the door of the old shop said 茶 in red.", "en"),
        ("我用Python 3写了1个demo", "zh"),
        ("ni3 hao3", "zh"),
        ("東京駅に行きます。", "ja"),
        ("Tengo 25 años.", "es"),
        ("Quiero comprar 5 manzanas rojas.", "es"),
        ("Voy a comprar 2 kilos de pan a 3 euros.", "es"),
        ("Call Al.", "en"),
        ("El Niño brings 20 storms.", "en"),
        ("El tren sale a las ocho.", "es"),
        ("صباح الخير", "ar"),
    ],
)
def test_language(text, lang):
    assert language.detect(text) == lang


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("\x1b[32mGreen\x1b[0m", "Green"),
        ("**Done** 🎉 see you", "Done see you"),
        ("# Title\n- _one_ `two`\n> [three](https://example.org/x) 👨‍👩‍👧👍🏽❤️", "Title. one two three"),
        ("CHAPTER I\r\n\r\nA line that\r\nwraps.\n\nEnd\n\n", "CHAPTER I. A line that wraps. End"),
        ("soft\xadly\u200b, snake_case, ２*３\x00", "softly, snake_case, 2×3"),
    ],
)
def test_markup_is_not_spoken(text, cleaned):
    assert clean.clean(text) == cleaned


def words(text):
    return len(text.split())


def test_text_just_over_the_limit_splits_evenly_at_punctuation():
    clause = "one two three four five"
    assert [words(p) for p in split(", ".join([clause] * 10) + ".", words, 45)] == [25, 25]
    assert [words(p) for p in split(f"{clause} {clause}, {clause}. " * 3 + f"{clause}.", words, 45)] in (
        [30, 20],
        [25, 25],
    )
    assert split("Yes it is 3.5 m. 'Go away.' He went off.", words, 5) == [
        "Yes it is 3.5 m.",
        "'Go away.' He went off.",
    ]


def test_a_mark_is_never_cut():
    mark = "<minute|M IH1 . N AH0 T>"
    assert any(mark in part for part in split(f"a b c d{mark}e f g h", words, 7))
    with pytest.raises(InputError, match="too small"):
        split(f"a {mark}", words, 3)


@given(
    st.lists(
        st.sampled_from([" ", " ", "word", "a", "好", ", ", ".", "!", "'", "-", "<", "<x|Y Z>", "x" * 40]),
        min_size=1,
        max_size=120,
    ),
    st.integers(12, 60),
)
def test_splitting_loses_nothing_and_keeps_the_limit(parts, limit):
    text = " ".join("".join(parts).split())
    try:
        segments = split(text, len, limit)
    except InputError:  # a mark, with the punctuation that clings to it, is over the limit
        assert "|" in text
        return
    assert "".join(segments).replace(" ", "") == text.replace(" ", "")
    assert max(map(len, segments)) <= limit


def test_4000_characters_rejoin(tts):
    text = ("The road went on, past farms and fields. Nobody minded! Would it ever end? " * 54).strip()
    segments = tts.preview(text)
    assert len(text) > 4000 and " ".join(segments) == text
    assert all(segment[-1] in ".!?" for segment in segments)


@pytest.mark.parametrize(
    ("text", "phones"),
    [
        ("Café", "K AH0 F EY1 ."),
        ("7 AM", "S EH1 V AH0 N EY1 EH1 M ."),
        ("Well — no!", "W EH1 L , N OW1 ."),
        ("XKQ's?", "EH1 K S K EY1 K Y UW1 Z ?"),
        ("blick", "B L IH1 K ."),
        ("snorp", "S N AO1 R P ."),
    ],
)
def test_nano_pronounces(tts, text, phones):
    [piece] = tts._family.text.script(text, None, True, 120).pieces
    assert " ".join(SYMBOLS[i % WORD_END] for i in piece.ids) == phones


def test_what_nano_cannot_say_is_reported(tts):
    with pytest.warns(UserWarning, match="cannot say '茶'"):
        assert tts.preview("Green 茶 tea.") == ["Green tea."]
    with pytest.warns(UserWarning, match="cannot say '2'"):
        assert tts.preview("Room 2.", text_normalization=False) == ["Room ."]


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
