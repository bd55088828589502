"""How a table of rules is applied to text.

A rule writes words in place of what it matches, so later rules no longer see those digits: tables
go from the most particular form to the most general. To keep the time linear, a pattern bounds its
repeats or starts only at the beginning of a run, and context is read through `before` and `after`.
"""

import functools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ttsaccel.text import spans

Match = re.Match[str]
CONTEXT = 48  # characters that a rule may read on either side of its match
SIGNS = "%‰&+=@×÷±°<>≤≥≠≈"  # they become words too, so a reading must not touch them


@dataclass
class Rule:
    """A pattern, and what is said for it.

    Attributes:
        pattern: A regular expression, compiled on first use.
        reading: A template as in `re.sub`, or a function of the match. A function declines
            a match by returning `match[0]`.
        needs: Characters of which every match holds one. Text with none of them is not searched.
    """

    pattern: str
    reading: str | Callable[[Match], str]
    needs: str = ""

    @functools.cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)

    def read(self, match: Match) -> str:
        if isinstance(self.reading, str):
            return match.expand(self.reading)
        return self.reading(match)

    def read_as_words(self, match: Match) -> str:
        """Read the match, and keep the reading apart from its neighbours: "A4" is "A four"."""
        reading = self.read(match)
        if reading == match[0]:
            return reading
        previous = before(match)[-1:]
        if previous and reading[:1].isalnum() and (previous.isalnum() or previous in SIGNS):
            reading = " " + reading
        if reading[-1:].isalnum() and after(match)[:1].isalnum():
            reading += " "
        return reading


def apply(rules: Iterable[Rule], text: str, spaces: bool = True) -> str:
    """Apply rules in order.

    Args:
        rules: The table.
        text: Cleaned text, whose words are one space apart.
        spaces: Whether the language writes spaces between words.

    Returns:
        The text, with each match replaced by its reading. Traced text stays traced.
    """
    for rule in rules:
        if rule.needs and not any(character in text for character in rule.needs):
            continue
        text = spans.sub(rule.regex, rule.read_as_words if spaces else rule.read, text)
    return text


def before(match: Match) -> str:
    return match.string[max(0, match.start() - CONTEXT) : match.start()]


def after(match: Match) -> str:
    return match.string[match.end() : match.end() + CONTEXT]


def preceded_by(pattern: str, match: Match) -> bool:
    return re.search(rf"(?:{pattern})\Z", before(match)) is not None


def followed_by(pattern: str, match: Match) -> bool:
    return re.match(pattern, after(match)) is not None


def any_of(words: str | Iterable[str]) -> str:
    """Make a pattern for any of the words, longest first. A string is split at its spaces."""
    if isinstance(words, str):
        words = words.split()
    longest_first = sorted(words, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first))})"


def lookup(table: dict[str, str], prefix: str = "", suffix: str = "") -> Rule:
    """Make a rule that replaces each key of the table, where it stands between two zero-width patterns."""
    return Rule(prefix + any_of(table) + suffix, lambda match: table[match[0]])
