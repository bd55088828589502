"""Finds the numbers that editions print beside lines of verse."""

import re
from itertools import islice

from ttsaccel.batch.readers.html_tree import Element
from ttsaccel.batch.readers.styles import Styles

NOTE = "The numbers beside lines of verse are not spoken."
ROLE = re.compile(r"(?:\w+[-_])?(?:(?:l|ln|line|v|vers|verse)[-_]?(?:n|no|nr|num|number|count)|numero-?verso)\d?")
NUMBER = re.compile(r"\s*[\[(]?(\d{1,5})[\]).]?\s*")
ENDS_CLAUSE = re.compile(r"[^\W\d][.,;:!?—][\"'”’]?$")
# A line of four words or more, a wide gap, and a multiple of five.
TYPED_NUMBER = re.compile(r"(?P<verse>\D+)[ \xa0\u2002\u2003]{3}\d{0,3}[05]")
FEWEST_WORDS = 4
MOST_NODES = 4  # in an element that holds only a number


def is_line_number(element: Element, styles: Styles, before: str) -> bool:
    """Whether an element is only a number, and is named, placed or attached as a line's number is.

    `before` is the end of the paragraph so far.
    """
    nodes = list(islice(element.descendants(), MOST_NODES + 1))
    number = NUMBER.fullmatch(element.text()) if len(nodes) <= MOST_NODES else None
    if number is None:
        return False
    if any(map(ROLE.fullmatch, element.roles())):
        return True
    is_fifth = int(number[1]) % 5 == 0
    if styles.is_in_margin(element):
        return is_fifth or ENDS_CLAUSE.search(before.rstrip()) is not None
    touches_clause = ENDS_CLAUSE.search(before) is not None and not number[0][0].isspace() and before[-1] != ":"
    return is_fifth and touches_clause and element.tag in ("span", "small")


def without_typed_numbers(lines: list[str]) -> list[str]:
    return [without_typed_number(lines, index) for index in range(len(lines))]


def without_typed_number(lines: list[str], index: int) -> str:
    """A line without the number that is typed at its far end. In a table, the lines beside it have numbers too."""
    line = lines[index]
    numbered = TYPED_NUMBER.fullmatch(line.strip())
    if numbered is None or len(numbered["verse"].split()) < FEWEST_WORDS:
        return line
    neighbours = lines[max(0, index - 2) : index] + lines[index + 1 : index + 3]
    if any(neighbour.rstrip()[-1:].isdigit() for neighbour in neighbours) or not "".join(neighbours).strip():
        return line
    return numbered["verse"].rstrip()
