"""Citation marks, which are not speech, and the ordinary brackets that look like them."""

import re

from ttsaccel.text import spans

_NUMBERS = r"[1-9]\d{0,2}(?: ?[,，、;–-] ?[1-9]\d{0,2}){0,19}(?:, pp?\. ?\d{1,4}(?:[–-]\d{1,4})?)?"
_TARGET = r"(?:\((?:https?://|[#/])(?:[^()\s]|\([^()\s]*+\))*+(?: \"[^\"]*+\")?\))?"
_NUMBERED = rf"(?:\[\[{_NUMBERS}\]\]|\\?\[\^?{_NUMBERS}\^?\\?\]|[【［〔]{_NUMBERS}[】］〕]){_TARGET}"
_SOURCE = r"(?:cit(?:e|ation)|sources?|refs?|references?|doc(?:ument)?|web|page|file|note|nb|fuente|nota|来源|引用|注)"
_NEXT_SOURCE = rf" ?[,，–-] ?(?:{_SOURCE}[ :_]{{0,2}})?\d{{1,3}}"
# These can be nothing else.
_LABELLED = "|".join(
    [
        rf"[\[【]\^?(?!page ){_SOURCE}[ :：_]{{0,2}}\d{{1,3}}(?:{_NEXT_SOURCE}){{0,19}}[\]】]{_TARGET}",
        r"[\[【]\d{1,3}(?::\d{1,3})?†[^\[\]【】]{0,200}[\]】]",
        r"\[(?:cite_(?:start|end)|(?:citation|clarification|better source|verification) needed|cita requerida)\]",
        r"\[(?:来源请求|來源請求|要出典)\]",
        r"\[@[\w:.-]{1,60}\d{4}\w{0,20}(?:[,;][^\[\]]{0,200})?\](?!\()",
        r"(?::?contentReference)?\[oaicite:\d{1,3}\](?:\{index=\d{1,3}\})?",
        r"\ue200\w{0,20}cite\ue202[^\ue200\ue201]{0,500}\ue201|(?:file)?cite(?:turn\d{1,3}[a-z]{1,12}\d{1,3})+",
        r"~?\\cite[pt]?(?:\[[^\[\]]{0,40}\])?\{[^{}]{1,200}\}",
    ]
)
_RAISED = "[⁰¹²³⁴-⁹]{1,3}(?:[,˒⁻–][⁰¹²³⁴-⁹]{1,3}){0,9}"
_AFTER_PROSE = r"(?:\A|(?<=[^\W\d][.,;!?\"”’])|(?<=[。，；！？])|(?<=[a-zà-ÿ]{4})|(?<=[.!?][\"”’]))"
_MARKS = re.compile(
    r"(?<!`)`[^`]++`"
    rf"|(?P<certain>(?: ?(?:{_LABELLED}))++"
    rf"|(?<=[.,;!?\"”\]])\[[a-z]\](?![\w(])|{_AFTER_PROSE}(?-i:{_RAISED})(?![A-Z][a-z]?\b))"
    rf"|(?P<numbered> ?{_NUMBERED}(?:(?:, ?|[ –-])?{_NUMBERED})*+)",
    re.IGNORECASE,
)
_ANY_SIGN_OF_MARKS = re.compile("[\\[【［〔⁰¹²³⁴-⁹]|cite")
# A sentence that goes on from one of these needs the bracket as a word: "press [1]", "as shown in [3]".
_NEEDS_OBJECT = re.compile(
    r"(?:\b(?:in|of|by|to|from|see|and|or|the|an?|equals?|press|dial|choose|select|option|button|step|refs?\.?"
    r"|reference|equation|table|figure|fig\.|chapter|section|page|line"
    r"|tabla|figura|en|de|por|y|o|el|la|véase|ver|pulse|marque|opción)|[=+×<>∈]) \Z"
    r"|(?:文献|参见|详见|按下?|选项|等于|[=∈]) ?\Z",
    re.IGNORECASE,
)
# After one of these, several numbers in a bracket are values: "the list is [1, 2, 3]".
_BEFORE_VALUES = re.compile(
    r"(?:\b(?:is|are|was|be|returns?|gives?|get|like|interval|range|list|array|vector|set|shape|input|output|es"
    r"|intervalo|lista)|区间|数组|列表|向量|[是为:：]) ?\Z",
    re.IGNORECASE,
)
# A raised 2 or 3 after one of these is a power.
_MEASURE = re.compile(
    r"(?:met(?:er|re|ro)s?|feet|foot|inch|inches|miles?|yards?|pies|seconds?|radius|speed|side|length|height)\Z",
    re.IGNORECASE,
)
# The name of a variable, as in a[2] and my_list[1].
_INDEXED = re.compile(
    r"(?:(?<![A-Za-zÀ-ɏ'’])(?:[A-Za-z]|arr|array|args|argv|nums|lst|list|buf|vec|dp|str|row|matrix)|\w_\w+|\[(?:0|[i-n])\])\Z"
)
_CONTEXT = 24  # characters


def without_citations(line: str, starts_line: bool = True) -> str:
    """Drop the citation marks from a line of text.

    Args:
        line: A line, or part of one, still with its Markdown.
        starts_line: Whether it is the line's beginning. A number in brackets there labels an item, and is spoken.
    """
    if not _ANY_SIGN_OF_MARKS.search(line):
        return line

    def replace(marks: re.Match[str]) -> str:
        if not _is_citation(marks, starts_line):
            return marks[0]
        parts_words = re.fullmatch(r"[A-Za-z\d]", line[marks.end() : marks.end() + 1])
        return " " if parts_words else ""

    return spans.sub(_MARKS, replace, line)


def _is_citation(marks: re.Match[str], starts_line: bool) -> bool:
    opener = marks.end() - len(marks[0].lstrip())
    before = marks.string[max(opener - _CONTEXT, 0) : opener]
    after = marks.string[marks.end() : marks.end() + _CONTEXT]
    if marks["certain"]:
        is_label = starts_line and marks.start() == 0 and marks[0].isdigit()
        is_power = marks[0] in "²³" and _MEASURE.search(before)
        return not (is_label or is_power)
    if not marks["numbered"]:  # it is code
        return False
    if "^" in marks[0]:
        return True
    if not before.strip(" \t>*-•#") and opener < _CONTEXT:
        return not starts_line
    is_assigned = re.match(r" ?[=+*/] ", after) is not None
    is_menu = before.endswith((": ", "：")) and re.match(r" ?\w", after) is not None
    is_values = re.search(r"\d[,，] ?\d", marks[0]) and _BEFORE_VALUES.search(before)
    return not (is_assigned or is_menu or is_values or _NEEDS_OBJECT.search(before) or _INDEXED.search(before))
