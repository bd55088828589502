"""A language model's reasoning, as in `<think>…</think>`, which is not part of its answer."""

import re

from ttsaccel.util.request_warnings import warn

_NAME = r"(?:\w{1,20}:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad)"
_TAG = re.compile(
    rf"<(?P<slash>/?)(?P<name>{_NAME})(?:\s[\w-]{{1,40}}=[^<>]{{0,200}})?\s?>"
    r"|[\[◁](?P<other_slash>/?)(?-i:THINK\]|think▷)",
    re.IGNORECASE,
)
# What follows a tag that is being talked about.
_AFTER_A_MENTION = re.compile(rf"`(?!``)| (?:tag|element|token|block)s?\b| ?(?:标签|标记)| (?:and|or) </{_NAME}> tags")
_BEFORE_A_WORD = re.compile(r"[\w,] ")
_AFTER_A_WORD = re.compile(r" [a-z]|[.,;:!?]")


class ReasoningFilter:
    """Blanks the reasoning in one text, which may come in fragments.

    Attributes:
        open_block: The name of the block that the last fragment ended in.
    """

    def __init__(self) -> None:
        self.open_block: str | None = None
        self._at_start = True

    def blank(self, fragment: str) -> str:
        """The next fragment, with a space for each character of reasoning. So the rest keeps its offsets."""
        tags = list(_TAG.finditer(fragment))
        last_closer = {_name(tag): tag.start() for tag in tags if _closes(tag)}
        parts = []
        position = 0
        for tag in tags:
            if self.open_block is not None:
                if _closes(tag) and _name(tag) == self.open_block:
                    parts.append(" " * (tag.end() - position))
                    position = tag.end()
                    self.open_block = None
            elif _closes(tag):
                # Some chat templates put the opening tag in the prompt, so that the reply has only the closing one.
                if self._at_start and _name(tag) == "think" and not _is_mentioned(tag, is_closed=False):
                    parts.append(" " * tag.end())
                    position = tag.end()
            elif not _is_mentioned(tag, is_closed=last_closer.get(_name(tag), -1) > tag.start()):
                parts.append(fragment[position : tag.start()])
                position = tag.start()
                self.open_block = _name(tag)
            self._at_start = False
        rest = fragment[position:]
        parts.append(rest if self.open_block is None else " " * len(rest))
        return "".join(parts)


def without_reasoning(text: str) -> str:
    """A whole text, with a space for each character of reasoning. It warns of a block that is never closed."""
    reasoning = ReasoningFilter()
    answer = reasoning.blank(text)
    if reasoning.open_block is not None:
        warn(f"<{reasoning.open_block}> is never closed, so all that follows it is taken for reasoning and left out.")
    return answer


def _name(tag: re.Match[str]) -> str:
    return (tag["name"] or "think").lower()


def _closes(tag: re.Match[str]) -> bool:
    return bool(tag["slash"] or tag["other_slash"])


def _is_mentioned(tag: re.Match[str], is_closed: bool) -> bool:
    """Whether a tag is a word of its sentence, as in "the <think> tag"."""
    text = tag.string
    before = text[max(tag.start() - 2, 0) : tag.start()]
    is_quoted = before.endswith("`") and before != "``"
    if is_quoted or (before.strip() and _AFTER_A_MENTION.match(text, tag.end())):
        return True
    return not is_closed and bool(_BEFORE_A_WORD.fullmatch(before) and _AFTER_A_WORD.match(text, tag.end()))
