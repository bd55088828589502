"""Finds the elements that a book styles by their parent, as `p > em` does. No span may come between the two."""

import re
from collections.abc import Iterable
from typing import Any
from xml.dom.minidom import Element

from ttsaccel.batch.output.read_along import dom

COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
CONDITION = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")
NAME = re.compile(r"^[\w-]+|[.#][\w-]+")  # a tag, a class or an id, but no pseudo-class


def names_of(element: Element) -> set[str]:
    classes = {f".{name}" for name in element.getAttribute("class").split()}
    return {dom.tag_of(element), f"#{element.getAttribute('id')}", *classes}


class ChildSelectors:
    """The pairs that `>` joins in some style sheets. Conditions on attributes or position are taken to hold."""

    def __init__(self, sheets: Iterable[bytes]) -> None:
        self._pairs: set[tuple[frozenset[str], ...]] = set()
        for sheet in sheets:
            text = CONDITION.sub("", COMMENT.sub("", sheet.decode("utf-8", "replace")))
            parts = re.findall(r"[>+~,{};]|[^\s>+~,{};]+", text)
            for parent, combinator, child in zip(parts, parts[1:], parts[2:], strict=False):
                pair = tuple(frozenset(NAME.findall(part)) for part in (parent, child))
                if combinator == ">" and all(pair):
                    self._pairs.add(pair)

    def match(self, node: Any) -> bool:
        if not self._pairs or not isinstance(node, Element) or not isinstance(node.parentNode, Element):
            return False
        parent_names = names_of(node.parentNode)
        names = names_of(node)
        return any(parent <= parent_names and child <= names for parent, child in self._pairs)
