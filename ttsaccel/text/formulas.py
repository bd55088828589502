"""Finds the formulas in a text, and tells their dollar signs from money's."""

import re

from ttsaccel.text import mathml, spans
from ttsaccel.text.language import CJK
from ttsaccel.text.maths import TooComplexError, read_latex
from ttsaccel.text.maths_words import FUNCTIONS
from ttsaccel.util.request_warnings import warn

LONGEST_QUOTED = 60  # characters of a formula in a warning

_BRACES = r"\{(?:[^{}\n]|\{[^{}\n]{0,100}\}){0,100}\}"
# Each kind stops at its next opener, which keeps the work linear when none is closed.
_CANDIDATE = re.compile(
    r"(?=[`$\\<])(?:"  # only for speed
    r"(?<!`)`[^`\n]++`"
    r"|(?<![\\$])\$\$(?P<display>(?:[^$\\]|\\.)++)\$\$(?!\$)"
    r"|(?<![\\$A-Za-z\d])\$(?P<inline>(?:[^$\\\n]|\\.){1,1000}+)\$(?!\$|(?!(?:th|s)\b)[A-Za-z\d])"
    r"|(?<!\\)\\\((?!(?<=[a-z]..)e?s\\\))(?P<round>(?:[^\\]|\\[^()])++)\\\)"
    r"|(?<!\\)\\\[(?P<square>(?:[^\\]|\\[^\[\]])++)\\\]"
    r"|(?P<bare>\\begin\{(?P<environment>[a-zA-Z]{1,20}\*?)\}(?:(?!\\begin\{(?P=environment)\}).){0,4000}?"
    rf"\\end\{{(?P=environment)\}}|\\(?:[dt]?frac{_BRACES}|sqrt(?:\[\w\])?|boxed){_BRACES})"
    r"|(?P<mathml><(?:\w{1,9}:)?math[\s>](?:(?!<(?:\w{1,9}:)?math[\s>]).)*?</(?:\w{1,9}:)?math>))",
    re.DOTALL,
)
_KINDS = ("display", "inline", "round", "square", "bare", "mathml")
_COMMAND = re.compile(r"\\(?:[A-Za-z]{2}|%)")
_RELATION_OR_SCRIPT = re.compile(r"[=<>^_≤≥≠]")
_FUNCTION = re.compile(rf"\b(?:{'|'.join(FUNCTIONS)})\b")
_PROSE = re.compile(rf"[{CJK}，；]|[^\W\d_]{{2}}[,.;:]? +(?:[^\W\d_]{{2}}|\d)|\d[,.;:]? +[^\W\d_]{{2}}|\d [youe] \d")
# A word, and no product of variables such as xy or abc.
_WORD = re.compile(r"[a-z]{4}|\A(?:or|to|(?!abc)(?=.*[aeiou])[A-Za-z][a-z]{2})\Z")
_UNFINISHED = re.compile(r"(?<!\^)[-–+*/=<>(,~]\Z|\A[,.;:)/]")
_NUMBER_LIST = re.compile(r"[\d,–\s-]+")  # in escaped brackets, it is a citation mark


def find_formulas(text: str) -> list[re.Match[str]]:
    r"""The formulas outside code: `$…$`, `$$…$$`, `\(…\)`, `\[…\]`, environments and `<math>` elements."""
    formulas = []
    candidate = _CANDIDATE.search(text)
    while candidate:
        kind = _kind_of(candidate)
        position = candidate.end()
        if kind and _is_maths(kind, candidate[kind]):
            formulas.append(candidate)
        elif kind:  # its closing dollar may open a formula
            position = candidate.start() + 1
        candidate = _CANDIDATE.search(text, position)
    return formulas


def without_formulas(text: str) -> str:
    """The text's prose, which shows its language."""
    return read_formulas(text, None)


def read_formulas(text: str, lang: str | None) -> str:
    """Put each formula into words. One that is too complex is left out with a warning, and with no `lang` all are."""
    parts = []
    position = 0
    for formula in find_formulas(text):
        reading = _reading(formula, lang) if lang else " "
        parts += [spans.cut(text, position, formula.start()), spans.standing_for(spans.group(text, formula), reading)]
        position = formula.end()
    return spans.join([*parts, spans.cut(text, position)])


def _kind_of(candidate: re.Match[str]) -> str:
    """It is empty for code."""
    return next((kind for kind in _KINDS if candidate[kind]), "")


def _is_maths(kind: str, content: str) -> bool:
    """Whether what lies between two delimiters is a formula, and not prose between prices or escaped brackets."""
    core = content.strip()
    is_padded = core != content
    if kind == "inline" and content[0].isspace() != content[-1].isspace():
        return False
    if kind == "mathml" or _COMMAND.search(core):
        return True
    if not core or _UNFINISHED.search(core):
        return False
    has_relation = _RELATION_OR_SCRIPT.search(core) is not None
    if has_relation and kind != "inline":
        return True
    core = _FUNCTION.sub("f", core)
    if _PROSE.search(core) or not re.search(r"\w", core):
        return False
    if kind == "inline" and is_padded:  # as in "5 $ + 3 $"
        return has_relation and re.search("[A-Za-z]", core) is not None
    if kind == "square":
        return not _NUMBER_LIST.fullmatch(core) and re.search(r"[-+*/]", core) is not None
    return has_relation or not _WORD.search(core)


def _reading(formula: re.Match[str], lang: str) -> str:
    kind = _kind_of(formula)
    latex = mathml.as_latex(formula[0])[2:-2] if kind == "mathml" else formula[kind]
    try:
        return read_latex(latex, lang)
    except TooComplexError as error:
        quoted = " ".join(latex.split())
        if len(quoted) > LONGEST_QUOTED:
            quoted = f"{quoted[:LONGEST_QUOTED]}…"
        warn(f"The formula {quoted} is left out: {error}. Write it in words.")
        return " "
