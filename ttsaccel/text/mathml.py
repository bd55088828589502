"""MathML as LaTeX, so that one reader serves both."""

import html
import re
import unicodedata
from xml.etree import ElementTree

DEEPEST = 30  # elements within elements

# Elements that only hold others in a row.
_ROWS = {"math", "mrow", "mstyle", "mpadded", "semantics"}
_UNSPOKEN = {"annotation", "annotation-xml", "mspace", "mphantom"}
_LAYOUTS = {
    "mfrac": r"\frac{{{0}}}{{{1}}}",
    "msup": "{0}^{{{1}}}",
    "msub": "{0}_{{{1}}}",
    "msubsup": "{0}_{{{1}}}^{{{2}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
}
_ACCENTS = {"¯": "bar", "‾": "bar", "ˉ": "bar", "^": "hat", "ˆ": "hat", "→": "vec", "\u20d7": "vec"}
# The signs that LaTeX would take for its own, and the invisible operators.
_ESCAPES = {"{": r"\{", "}": r"\}", "$": r"\$", "\\": r"\backslash ", "<": r"\lt ", ">": r"\gt "}
_ESCAPES |= {"\u2061": "", "\u2062": " ", "\u2063": ",", "\u2064": ""}
_UNREADABLE = r"\mathml"  # like any unknown command, it is reported


def as_latex(markup: str) -> str:
    r"""Write a `<math>` element as LaTeX, between `\(` and `\)`.

    An element with no simple form becomes a command of its own name, which the reader of formulas reports.
    """
    without_prefixes = re.sub(r"(?<=<)(/?)\w+:|\s[\w-]+:[\w-]+=(?:\"[^\"]*\"|'[^']*')", r"\1", markup)
    known_entities = re.sub(r"&\w+;", lambda entity: html.escape(html.unescape(entity[0])), without_prefixes)
    try:
        latex = _latex(ElementTree.fromstring(known_entities), 0)
    except ElementTree.ParseError:
        latex = _UNREADABLE
    # Without a command or a sign, it could pass for prose in escaped brackets.
    return rf"\({latex}\)" if re.search(r"\\[a-z]{2}|[=^_]|\A\w\Z", latex) else rf"\(\textstyle {latex}\)"


def _latex(element: ElementTree.Element, depth: int) -> str:
    name = element.tag.rpartition("}")[2]
    text = " ".join((element.text or "").split())
    if name in _UNSPOKEN:
        return ""
    if name == "mtext":
        return rf"\text{{{text.translate(str.maketrans(_ESCAPES))}}}" if text else ""
    if name in ("mi", "mn", "mo"):
        # Bold and italic letters have code points of their own. So has ℝ, which is no mere R.
        plain = re.sub("[\U0001d400-\U0001d49b]", lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
        return plain.translate(str.maketrans(_ESCAPES))
    if depth > DEEPEST:
        return _UNREADABLE
    children = [_latex(child, depth + 1) for child in element]
    row = " ".join(filter(None, [text, *children]))
    if name in _ROWS:
        return row
    if name == "msqrt":
        return rf"\sqrt{{{row}}}"
    if name == "mfenced":
        fences = [element.get("open", "("), ", ".join(children), element.get("close", ")")]
        return "".join(part.translate(str.maketrans(_ESCAPES)) if len(part) == 1 else part for part in fences)
    if name == "mover" and len(children) == 2 and children[1] in _ACCENTS:
        return rf"\{_ACCENTS[children[1]]}{{{children[0]}}}"
    if name == "msup" and children[1:] in (["′"], ["°"]):
        return "".join(children)
    is_binomial = re.fullmatch(r"0\D*", element.get("linethickness", "")) is not None
    if name in _LAYOUTS and len(children) == (3 if name == "msubsup" else 2) and not is_binomial:
        if name.startswith("msu") and element[0].tag.endswith("mrow"):  # the script is on the whole row
            children[0] = f"{{{children[0]}}}"
        return _LAYOUTS[name].format(*children)
    return rf"\{re.sub('[^a-z]', '', name)}{{{row}}}".replace(r"\mfrac", r"\binom")
