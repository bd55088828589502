"""What a book's style sheets say of its classes. Converters write names such as "calibre5", which say nothing."""

import re
from dataclasses import dataclass

from ttsaccel.batch.readers.html_tree import Element

RAISED = re.compile(r"vertical-align\s*:\s*super", re.IGNORECASE)
IN_MARGIN = re.compile(r"float\s*:\s*(?:left|right)|position\s*:\s*absolute", re.IGNORECASE)
RAISED_ROLE = re.compile(r"sup|super|superscript")


@dataclass(frozen=True)
class Styles:
    """The classes that are set as superscripts, and those that are set beside the line."""

    raised: frozenset[str] = frozenset()
    in_margin: frozenset[str] = frozenset()

    def with_sheet(self, sheet: str) -> "Styles":
        return Styles(self.raised | classes_with(RAISED, sheet), self.in_margin | classes_with(IN_MARGIN, sheet))

    def is_raised(self, element: Element) -> bool:
        if element.tag == "sup" or RAISED.search(element.attributes.get("style", "")):
            return True
        has_raised_class = any(name in self.raised or RAISED_ROLE.fullmatch(name) for name in element.roles())
        return has_raised_class and element.tag != "a"

    def is_in_margin(self, element: Element) -> bool:
        return bool(IN_MARGIN.search(element.attributes.get("style", "")) or element.roles() & self.in_margin)


def classes_with(declaration: re.Pattern[str], sheet: str) -> set[str]:
    classes = set()
    for rule in sheet.split("}"):
        selectors, _, declarations = rule.rpartition("{")
        if declaration.search(declarations):
            classes.update(re.findall(r"\.([\w-]{1,100})\s{0,9}(?:,|$)", selectors.lower()))
    return classes
