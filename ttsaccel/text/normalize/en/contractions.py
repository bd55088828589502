"""Expands "it's" to "it is", the form that the official models were trained on.

's is also "has" and "does", and the contraction is never wrong, so it is expanded only before
words that rule those out.
"""

import re

from ttsaccel.text import spans

SUBJECT = r"\b(it|he|she|that|this|there|here|what|where|who|which|how)'s"
COMPLEMENT = r"\d|(?:an?|the|this|that|my|your|his|her|our|their|t?here|very|too|early|late)\b"
PARTICIPLE = r"\b(?:\w+(?:ed|en|wn|ght)|gone|done|got|had|made|said|told|left|put|come|become|mean|do|say|want)\b"
CLEARLY_IS = re.compile(rf"{SUBJECT}(?= (?:{COMPLEMENT}))(?![^.,;:?!]{{0,80}}{PARTICIPLE})", re.IGNORECASE)


def expand_is(text: str) -> str:
    """Return the text with " is" for each 's that can mean nothing else."""
    return spans.sub(CLEARLY_IS, r"\1 is", text)
