"""Each spoken word knows the written token that it came from."""

import random
import re
from itertools import pairwise

import pytest

from tests.models.indextts.test_text import frontend
from tests.text import test_markup
from ttsaccel.text import sentences, spans
from ttsaccel.text.glossary import read_glossary
from ttsaccel.tts.planner import Planner
from ttsaccel.util import request_warnings

GLOSSARY = {"SQL": "sequel", "New York": "Noo Yawk City", "银行": "银<行|HANG2>", "Siobhan": "<Siobhan|SH IH0 V AO1 N>"}
PLAIN_PIECES = [
    *"""It's the cat, $1.87. 25 kg 1874 3/4 Dr. SQL Siobhan's café Straße İ ﬁn “Go!” (so) — … ... ?! well-known a—b
    7:45 pm
    12% 1½ ２０ Привет 茶 ni3 hao3 我们 去银行。 14：30 2024年3月5日， 拿著 「はい」 ¿Qué? 5 € x²
    https://example.org/a""".split(),
    "New York",
    "March 3, 2024",
    "$5 million",
]
MARKUP_PIECES = [
    *(text for text, _ in test_markup.CASES if len(text) < 100),
    *["[pause:1s]", "<行|XING2>", "\n\n", "\n- ", "🎉", "cafe\u0301", "soft\xadly", "<think>Hm.</think>", "so[2]"],
    *[r"$\frac{1}{2} x^2$", r"\(\oint x\)", "&amp;"],
]


@pytest.fixture(scope="module")
def frontends():
    entries = read_glossary(GLOSSARY)
    models = {"nano": Planner("nano").model_config.text, "2": frontend("2"), "2.5": frontend("2.5")}
    return {name: model.with_glossary(entries) for name, model in models.items()}


def segments_of(front, text, lang=None, limit=120):
    with request_warnings.collect([]):
        return front.script(text, lang, True, limit, may_be_silent=True).segments


def words_of(segments):
    return [word for segment in segments for word in segment.words]


def check_words(text, segments):
    """Spans are in order and in range, and the words cover all that is spoken."""
    edges = [edge for word in words_of(segments) for edge in word.span]
    assert all(earlier <= later for earlier, later in pairwise([0, *edges, len(text)])), text
    for segment in segments:
        assert "".join(word.spoken for word in segment.words).replace(" ", "") == segment.text.replace(" ", ""), text
        assert all(word.spoken in segment.text and any(map(str.isalnum, word.spoken)) for word in segment.words), text


@pytest.mark.parametrize(
    ("model", "text", "expected"),
    [
        ("nano", "It cost $1.87.", "It=It|cost=cost|$1.87.=one dollar eighty seven cents."),
        ("nano", "Use SQL in new york.", "Use=Use|SQL=sequel|in=in|new york.=Noo Yawk City."),
        ("nano", "Lift 25 kg (or 2).", "Lift=Lift|25 kg=twenty five kilograms,|(or=or|2).=two."),
        ("nano", "Won $5 million", "Won=Won|$5=five|million=million dollars"),
        ("nano", "Wait—no — «yes»", "Wait—=Wait,|no —=no,|«yes»=yes"),
        ("nano", "## Plan\n1. **Mix**, [a](http://b.org/c) c", "Plan=Plan.|1.=one.|Mix,=Mix,|a=a|c=c"),
        ("nano", "un<b>tie</b> &quot;cafe\u0301&quot;", "untie=untie|\"cafe\u0301\"='cafe'"),
        ("nano", 'The <sub alias="big web">WWW</sub>[pause:1s]grew', "The=The|WWW=big web|grew=grew"),
        ("2.5", "It's a <read|R EH1 D> 7", "It's=it is|a=a|read=<read|R EH1 D>|7=seven"),
        ("2.5", "Son 21 días, Straße", "Son=SON|21=VEINTIÚN|días,=DÍAS,|Straße=STRASSE"),
        ("2.5", "他说：“去银行，25岁。”", "他=他|说：=说,|“去='去|银行，=银<行|HANG2>,|25=二十五|岁。”=岁.'"),
        ("2", "2房1厅+3房一厅", "2=二|房=房|1=一|厅=厅|+3=加三|房=房|一=一|厅=厅"),
        ("2", "這有2个iPhone。", "這=这|有=有|2=两|个=个|iPhone。=iPhone."),
        ("2.5", "庭に紫陽花《あじさい》が", "庭=庭|に=に|紫陽花=あじさい|が=が"),
    ],
)
def test_each_word_has_what_was_written_and_said(frontends, model, text, expected):
    segments = segments_of(frontends[model], text)
    assert "|".join(f"{word.text}={word.spoken}" for word in words_of(segments)) == expected
    check_words(text, segments)
    assert all(text[word.span[0]] == word.text[0] or "&" in text for word in words_of(segments))


@pytest.mark.parametrize("model", ["nano", "2", "2.5"])
def test_plain_text_is_given_back_whole(frontends, model):
    rng = random.Random(0)
    for _ in range(40):
        text = "Say " + " ".join(rng.choices(PLAIN_PIECES, k=12))
        segments = segments_of(frontends[model], text, rng.choice(frontends[model].languages[:3]))
        check_words(text, segments)
        words = words_of(segments)
        assert all(word.text == text[slice(*word.span)] for word in words), text
        assert "".join(f" {word.text}" if word.spaced else word.text for word in words).strip() == text


@pytest.mark.parametrize("model", ["nano", "2", "2.5"])
def test_spans_hold_through_any_markup(frontends, model):
    rng = random.Random(0)
    for _ in range(60):
        pieces = rng.choices(PLAIN_PIECES + MARKUP_PIECES, k=8)
        text = "".join(piece + rng.choice([" ", " ", "", "\n"]) for piece in pieces)
        check_words(text, segments_of(frontends[model], text, rng.choice(frontends[model].languages[:3]), limit=40))


def test_a_stream_s_spans_count_from_its_start():
    planner = Planner("nano")
    text = "# Sums\n<think>Add. Then 2.</think> It is $4.\n\n- Pay **now**\n- Go [pause:1s] home"
    options = planner.resolve_options({})
    plan = planner.sentence_planner(options)
    streamed = [word for sentence in sentences.sentences(text) for word in words_of(plan(sentence).segments)]
    assert [text[slice(*word.span)] for word in streamed] == "Sums It is $4. Pay now Go home".split()
    assert [word.span for word in streamed] == [word.span for word in words_of(planner.script(text, options).segments)]


def test_no_cut_falls_inside_a_token_s_reading(frontends):
    text = (
        "El viejo puente de piedra que cruza el río junto al molino fue reconstruido en 1874 por un grupo de "
        "canteros llegados desde las montañas del norte."
    )
    for limit in range(24, 64, 4):
        segments = segments_of(frontends["2.5"], text, limit=limit)
        assert any("MIL OCHOCIENTOS SETENTA Y CUATRO" in segment.text for segment in segments)
        assert " ".join(segment.written for segment in segments) == text


def test_a_token_too_long_for_a_segment_is_shared_out(frontends):
    number = "0123456789" * 5
    text = f"Dial {number} now."
    segments = segments_of(frontends["nano"], text, limit=40)
    check_words(text, segments)
    assert len(segments) > 2
    assert "".join(word.text for word in words_of(segments)) == f"Dial{number}now."


def test_origins_are_recovered_after_an_edit_that_lost_them():
    old = " ".join(f"w{chr(97 + index % 26)} {index}" for index in range(500))
    new = spans.retraced(spans.trace(old), re.sub(r"\d+", "a number", old))
    found = [old[slice(*new.origins[match.start()])] for match in re.finditer("number", new)]
    assert found == [str(index) for index in range(500)]
