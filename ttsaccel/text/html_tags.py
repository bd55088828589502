"""HTML and SSML within text that is not a document. `<b>` is markup, but `<Enter>` is a word.

An HTML parser takes both for tags, and loses all that follows `<title>` or an unclosed comment. So tags are found one
at a time, which also lets a stream be read a sentence at a time.
"""

import re
from collections.abc import Callable

from ttsaccel.text import spans
from ttsaccel.util.request_warnings import warn

BLOCKS = set(
    """p div h1 h2 h3 h4 h5 h6 ul ol li dl dt dd table thead tbody tfoot tr caption blockquote pre hr html head body
    title section article aside header footer main nav figure figcaption details summary address center
    answer response paragraph sentence""".split()
)
SPACES = {"br", "img", "s", "speak", "voice", "audio", "break"}  # they part words, but end no paragraph
INLINE = set(
    """a b i u q em strong span code kbd samp var tt small big font mark del ins strike sub sup abbr cite dfn ruby rb
    wbr time label button link input meta output option source emphasis prosody phoneme say-as lang""".split()
)
KNOWN = BLOCKS | SPACES | INLINE
# These names are also common as placeholders, as in "Dear <title>".
PLACEHOLDERS = set(
    """title section article header footer main figure details summary address answer response paragraph sentence
    time label button link input output option source""".split()
)
NEVER_CLOSED = {"br", "hr", "wbr"}
# The last three, like <spell>, are Cartesia's, which voice agents write.
NOT_FOLLOWED = re.compile(r"<(prosody|voice|phoneme|audio|emotion|speed|volume)\s[^<>=]{1,40}=", re.IGNORECASE)

_VALUE = r"""(?:\\?"[^"<>]*+"|'[^'<>]*+'|“[^”<>]*+”|[^\s"'<>|]++)"""
_ATTRIBUTE = rf"(?:[\w:-]++\s*+=\s*+{_VALUE}|controls|hidden|open|disabled|checked)"
_ATTRIBUTES = rf"(?:\s++{_ATTRIBUTE})*+\s*+"
_TAG = re.compile(rf"<(?P<closing>/?)(?P<name>[A-Za-z][\w:-]*+)(?P<attributes>{_ATTRIBUTES})(?P<empty>/?)>")
_CODE_OR_TAG = re.compile(rf"(?P<code>(?<!`)`[^`\n]++`)|{_TAG.pattern}")
# Each stops at the next opener of its kind, which keeps the work linear when none is closed.
_UNSPOKEN = re.compile(
    r"<!--(?:(?!<!--).)*?-->"
    r"|<(script|style|rt|rp)\b[^<>]*+>(?! (?:tag|element))(?:(?!<\1\b).)*?</\1>"
    r"|<\?xml[^<>]*+>|<!doctype[^<>]*+>|<!\[CDATA\[|\]\]>",
    re.IGNORECASE | re.DOTALL,
)
_CELL = re.compile(rf"(?<!\s)\s*+(?:</t[dh]>\s*+(?=<t[dh]\b))?<t[dh]{_ATTRIBUTES}>\s*+", re.IGNORECASE)
_ALIAS = re.compile(r"""<sub\s+alias=(["'])([^<>]*?)\1\s*>([^<>]*)</sub>""", re.IGNORECASE)
_SPELT_OUT = re.compile(
    r"""<say-as\s+interpret-as=["'](?:characters|spell-out|verbatim|digits)["'][^<>]*>([^<>]*)</say-as>""",
    re.IGNORECASE,
)
_SPELL = re.compile(r"<spell>([^<>]*)</spell>", re.IGNORECASE)
_TELEPHONE = re.compile(r"""<say-as\s+interpret-as=["']telephone["'][^<>]*>([^<>]*)</say-as>""", re.IGNORECASE)
_OTHER_SAY_AS = re.compile(
    r"""<say-as\s+interpret-as=["'](?!(?:characters|spell-out|verbatim|digits|telephone)["'])([\w-]{1,20})""",
    re.IGNORECASE,
)
_POWER = re.compile(r"<sup>(-?\d{1,9})</sup>", re.IGNORECASE)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_ALT = re.compile(r"""\salt=(["'])(.*?)\1""", re.IGNORECASE)
_NAMED_AS_TAG = re.compile(r" (?:tag|element)s?\b| ?(?:标签|元素)")
# Not a pronunciation mark, which has a bar, nor two comparisons, as in "a<b and c>d".
_ANGLED_WORDS = re.compile(
    r"(?<![A-Za-z\d<])<{1,2}([^\W\d][^<>|，。]{0,500}+)(?<! )>{1,2}|<([A-Za-z]\w{0,99}+(?:, ?\w{1,99}+){0,9})>"
)


def strip_tags(text: str) -> str:
    """Take the tags out of a text.

    Args:
        text: Any text. It need not be well formed, or whole.

    Returns:
        The text, with a blank line around each block and Markdown's bars between a table's cells. Words in angle
        brackets are still there.
    """
    if "<" not in text:
        return text
    closed = {name.lower() for name in re.findall(r"</([\w:-]+)", text)}
    text = spans.sub(_UNSPOKEN, "", text)
    text = _read_elements(_ALIAS, lambda element: element[2], text)
    for pattern in (_SPELT_OUT, _SPELL):
        text = _read_elements(pattern, lambda element: " ".join(element[1]), text)
    text = _read_elements(_TELEPHONE, _phone_digits, text)
    text = _read_elements(_POWER, lambda element: element[1].translate(_SUPERSCRIPTS), text)
    text = spans.sub(_CELL, _cell_bar, text)

    def replace(tag: re.Match[str]) -> str:
        if tag["code"]:
            return spans.sub(_TAG, r" \g<name>\g<attributes> ", spans.group(text, tag))
        if _is_word(tag, closed):
            return tag[0]
        return _replacement(tag)

    return spans.sub(_CODE_OR_TAG, replace, text)


def unwrap_words(text: str) -> str:
    """Take the angle brackets off words, as in "Press <Enter>"."""

    def unwrap(match: re.Match[str]) -> str:
        before = text[match.start() - 1 : match.start()]
        after = text[match.end() : match.end() + 1]
        words = spans.group(text, match, 1 if match[1] else 2)
        return spans.join([_space_beside(before), words, _space_beside(after)])

    return spans.sub(_ANGLED_WORDS, unwrap, text)


def warn_of_ssml(text: str) -> None:
    """Name the first SSML element that asks for something which is not done."""
    element = NOT_FOLLOWED.search(text)
    if element:
        warn(f"SSML's <{element[1].lower()}> is not followed. Its words are read as usual.")
    say_as = _OTHER_SAY_AS.search(text)
    if say_as:
        warn(f"SSML's <say-as> is not followed for {say_as[1]!r}. Its words are read as usual.")


def _read_elements(pattern: re.Pattern[str], read: Callable[[re.Match[str]], str], text: str) -> str:
    """Replace elements with readings that stand for their content, which is the pattern's last group."""

    def replace(element: re.Match[str]) -> str:
        content = spans.strip(spans.group(text, element, pattern.groups))
        return spans.standing_for(content or spans.group(text, element), read(element))

    return spans.sub(pattern, replace, text)


def _phone_digits(element: re.Match[str]) -> str:
    """A phone number one character at a time, with commas between its groups."""
    groups = re.findall(r"\+?\w+", element[1])
    return ", ".join(" ".join(group) for group in groups)


def _space_beside(neighbour: str) -> str:
    return " " if neighbour.isascii() and neighbour.isalnum() else ""


def _cell_bar(cell: re.Match[str]) -> str:
    is_quoted = cell.string[cell.start() - 1 : cell.start()] == "`" or re.match(r"(?:tag|element)s?\b", _after(cell))
    return cell[0] if is_quoted else " | "


def _after(match: re.Match[str]) -> str:
    return match.string[match.end() : match.end() + 12]


def _is_word(tag: re.Match[str], closed: set[str]) -> bool:
    """Whether what looks like a tag is part of the sentence. `closed` has the names of the text's closing tags."""
    name = tag["name"].lower()
    if tag["closing"] or tag["empty"] or tag["attributes"].strip():
        return False
    before = tag.string[max(tag.start() - 2, 0) : tag.start()]
    after = _after(tag)
    if _NAMED_AS_TAG.match(after):
        return True
    if name in closed or name in NEVER_CLOSED:
        return False
    if name not in KNOWN:
        is_namespaced = re.fullmatch(r"(?:amazon|mstts|google):[\w-]+", name) is not None
        return not is_namespaced
    if name in PLACEHOLDERS:
        return bool(re.search(r"[\w:,] ?\Z", before) or re.match(r" [a-z]|[.,;:!?]", after))
    return bool(re.fullmatch(r"[\w,] ", before) and re.match(r" [a-z]|[.,;:!?]|\Z", after))


def _replacement(tag: re.Match[str]) -> str:
    name = tag["name"].lower()
    alt = _ALT.search(tag["attributes"]) if name == "img" else None
    if alt:
        return f" {alt[2]} "
    next_sentence = name == "s" and tag["closing"] and _after(tag).lstrip().startswith("<s>")
    if name in BLOCKS or next_sentence:
        return "\n\n"
    if name in INLINE or name in ("td", "th") or re.match(r"[.,;:!?]", _after(tag)):
        return ""
    return " "
