"""Cleaning and splitting, which need no tokenizer."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ttsaccel import InputError
from ttsaccel.models.nano.phones import SYMBOLS, WORD_END
from ttsaccel.text import clean, language
from ttsaccel.text.split import split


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
    [piece] = tts.model_config.text.script(text, None, True, 120).segments
    assert " ".join(SYMBOLS[i % WORD_END] for i in piece.ids) == phones


def test_what_nano_cannot_say_is_reported(tts):
    with pytest.warns(UserWarning, match="cannot say '茶'"):
        assert tts.preview("Green 茶 tea.") == ["Green tea."]
    with pytest.raises(InputError, match="speaks only English, and cannot say 'Привет мир'"):
        tts.preview("Привет, мир!")
    with pytest.warns(UserWarning, match="cannot say '2'"):
        assert tts.preview("Room 2.", text_normalization=False) == ["Room ."]
