"""LaTeX and MathML are read as a person would, or reported. Money stays money."""

import contextlib
import random

import pytest

from ttsaccel import InputError
from ttsaccel.text import formulas, mathml, sentences
from ttsaccel.text.maths import TooComplexError, read_latex
from ttsaccel.tts.planner import Planner


@pytest.fixture(scope="module")
def planner():
    return Planner("nano")


@pytest.mark.parametrize(
    ("latex", "english", "chinese", "spanish"),
    [
        ("3y = 12", "three y equals twelve", "三y等于十二", "tres y igual a doce"),
        (r"\frac{2}{3} - \frac12", "two thirds minus one half", "三分之二减二分之一", "dos tercios menos un medio"),
        (r"\pi r^2", "pi r squared", "派r的平方", "pi r al cuadrado"),
        ("2^10", "two to the power of ten", "二的十次方", "dos elevado a diez"),
        (
            r"\sqrt{x} \ne -1.5",
            "the square root of x is not equal to negative one point five",
            "根号x不等于负一点五",
            "la raíz cuadrada de x distinto de menos uno coma cinco",
        ),
        (
            "(a+b)^3",
            "the quantity a plus b, cubed",
            "括号a加b括号的立方",
            "abre paréntesis a más b cierra paréntesis al cubo",
        ),
        (
            r"25\%, 90^\circ",
            "twenty five percent, ninety degrees",
            "百分之二十五，九十度",
            "veinticinco por ciento, noventa grados",
        ),
    ],
)
def test_simple_formulas_in_each_language(latex, english, chinese, spanish):
    assert [read_latex(latex, lang) for lang in ("en", "zh", "es")] == [english, chinese, spanish]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("If $3y = 12$, then y is four.", "If three y equals twelve, then y is four."),
        (r"So \(x_1 * x_2 < 2m\) for $5.", "So x sub one times x sub two is less than two m for five dollars."),
        (
            "So\n$$\n|x| = 3! \\quad f(x) = 2\\frac{1}{4}.\n$$\nDone.",
            "So the absolute value of x equals three factorial, f of x equals two and one quarter. Done.",
        ),
        (
            r"Pay $2, and $n$ is \[ \frac{a+1}{2b} \]",
            "Pay two dollars, and n is the quantity a plus one, all over two b",
        ),
        (r"It is $5\,\text{kg}$ or $\$3$ in $1984$.", "It is five kilograms or three dollars in nineteen eighty four."),
        ("It is <math><mfrac><mn>2</mn><mn>3</mn></mfrac></math>.", "It is two thirds."),
    ],
)
def test_formulas_are_spoken_whole_or_arriving(planner, text, spoken):
    assert " ".join(planner.preview(text)) == spoken
    plan = planner.sentence_planner(planner.resolve_options({}))
    assert " ".join(segment.text for part in sentences.sentences(text) for segment in plan(part).segments) == spoken


@pytest.mark.parametrize(
    "text",
    [
        "It was $5, then $10, or $5-$10, $3/$4 and $1.50+$2.",
        "From 5$ to 6$, or 5 $ + 3 $ = 8 $, or US$5 and A$6.",
        "Pay $5 or 6$ and $ 5 y $ 6.",
        "售价$5，折合35$。",
        "Rated $$ or $$$, by $AAPL and $MSFT.",
        "Run `echo $a=b$` in $HOME/$USER.",
        r"A book\(s\) \(see\) \[sic\] \[1-3\] costs \$5 = x\$.",
    ],
)
def test_money_and_escapes_are_no_formulas(text):
    assert not formulas.find_formulas(text)


@pytest.mark.parametrize(
    "latex",
    [
        r"\int_0^1 x\,dx",
        r"\begin{pmatrix}1&2\end{pmatrix}",
        r"\frac{dy}{dx}",
        "f^{-1}(x)",
        "A^T",
        "x^{2",
        "[0,1)",
        "P(A|B)",
        r"\sqrt{\sqrt{\sqrt{\sqrt{x}}}}",
        "+".join("x" * 100),
    ],
)
def test_what_is_too_complex_is_reported(planner, latex):
    with pytest.warns(UserWarning, match="The formula .* is left out"):
        assert planner.preview(f"Take ${latex}$ now.") == ["Take now."]
        with pytest.raises(InputError, match="too complex"):
            planner.preview(f"${latex}$")


def test_a_stream_waits_for_a_formula_and_not_for_a_price():
    long_formula = "$$\n" + "x! + " * 100 + "1\n$$"
    parts = ["It is $5.", " Rated $$.", " So $n! = 2$.[1]", " Then\n" + long_formula, " ends."]
    assert list(sentences.sentences("".join(parts))) == parts


def test_any_tokens_are_read_or_refused():
    rng = random.Random(0)
    tokens = (
        r"x f 12 1,000 .5 + - = : , ^ _ { } ( ) [ ] | ! ' \frac \sqrt \sin log \text{a} \bar \circ \$ \% ² ٣".split()
    )
    for _ in range(2000):
        with contextlib.suppress(TooComplexError):
            words = read_latex(" ".join(rng.choices(tokens, k=rng.randint(0, 6))), rng.choice(["en", "zh", "es"]))
            assert not set(words) & set("\\{}^_")


@pytest.mark.parametrize(
    ("markup", "spoken"),
    [
        ("<mn>2</mn><mfrac><mn>2</mn><mn>3</mn></mfrac>", "two and two thirds"),
        (
            "<msup><mi>𝑥</mi><mn>2</mn></msup><mo>&lt;</mo><mn>4</mn><mo>&InvisibleTimes;</mo><mi>&pi;</mi>",
            "x squared is less than four pi",
        ),
        ("<msup><mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow><mn>2</mn></msup>", "the quantity a plus b, squared"),
        ("<semantics><msqrt><mi>n</mi></msqrt><annotation>no</annotation></semantics>", "the square root of n"),
        ("<mfrac linethickness='0'><mi>n</mi><mi>k</mi></mfrac>", ""),
        ("<mtable><mtr><mtd><mn>1</mn></mtd></mtr></mtable>", ""),
        ("<mi>x", ""),
    ],
)
def test_mathml(planner, recwarn, markup, spoken):
    prefixed = f"<math xmlns:m='x'>{markup}</math>".replace("</", "\0").replace("<", "<m:").replace("\0", "</m:")
    assert planner.preview(f"So {mathml.as_latex(prefixed)}") == [f"So {spoken}".strip()]
    assert bool(recwarn) == (not spoken)
