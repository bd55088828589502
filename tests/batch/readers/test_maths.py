"""Formulas in books reach the front end whole."""

import pytest

from tests.batch import epub, texts, write


def said(tts, file):
    return " ".join(segment for text in texts(file) for segment in tts.preview(text)).lower()


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("<math><mfrac><mn>3</mn><mn>4</mn></mfrac></math>", "three quarters"),
        ("<m:math><m:msqrt><m:mn>16</m:mn></m:msqrt></m:math>", "the square root of sixteen"),
        ("<math><msup><mn>10</mn><mn>2</mn></msup></math>", "ten squared"),
        ("<math><mi>x</mi><mo>&lt;</mo><mn>2</mn><annotation>x<2</annotation></math>", "x is less than two"),
    ],
)
def test_mathml_is_read(tts, formula, words):
    assert said(tts, epub("a.epub", {"a.xhtml": f"<p>Take {formula} now.</p>"})) == f"take {words} now."


def test_mathml_that_is_too_complex_is_reported(tts):
    table = "<math><mtable><mtr><mtd><mn>1</mn></mtd><mtd><mn>2</mn></mtd></mtr></mtable></math>"
    with pytest.warns(UserWarning, match="formula"):
        assert said(tts, epub("a.epub", {"a.xhtml": f"<p>Take {table} now.</p>"})) == "take now."


def test_latex_is_not_markdown():
    formulas = r"So \(a_1 + b_2\), $x*y = y*x$ and \[\frac{1}{2}\] cost"
    assert texts(write("a.md", f"{formulas} *$5* or *$6*.")) == [f"{formulas} $5 or $6."]
