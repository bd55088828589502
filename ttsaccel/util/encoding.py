"""Turns a file's bytes into text, whatever saved it."""

import codecs
import re
from typing import NamedTuple

from ttsaccel.errors import InputError
from ttsaccel.util.advice import Advice, Advised

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
LEGACY = ("cp1252", "gb18030", "big5hkscs", "cp932", "cp1256", "cp1251", "mac_roman")
# A byte-order mark, which joined files also have at each join; DOS's final Ctrl-Z; and a terminal's colours.
NOT_TEXT = re.compile(r"\ufeff|\x1a\Z|\x1b\[[\d;]{0,40}m")
LINE_END = re.compile(r"\r{1,2}\n|\r")


class DecodedText(NamedTuple):
    text: str  # its lines end in \n
    note: str | None  # for the user, if the encoding was a guess


def detect(data: bytes) -> str | None:
    """The likeliest encoding under Python's name for it, or None if the bytes are not text."""
    import chardet

    found = chardet.detect(data, include_encodings=UNICODE + LEGACY, max_bytes=max(1, len(data)))["encoding"]
    return codecs.lookup(found).name if found else None


def decode(data: bytes, name: str, encoding: str | None = None) -> DecodedText:
    """Decode a text file.

    Args:
        data: The file's bytes.
        name: What messages call the file.
        encoding: Its encoding. By default it is detected.

    Returns:
        The text, and a note if a legacy encoding was guessed.

    Raises:
        InputError: The encoding is unknown, or the bytes are not text in it.
    """
    note = None
    if encoding is None:
        encoding = detect(data) or "utf-8"
        if encoding not in UNICODE and not data.isascii():
            note = Advised(f"{name} was read as {encoding}.", Advice.NAME_ENCODING)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(Advised(f"Line {line} of {name} is not {encoding} text.", Advice.SAVE_AS_UTF_8)) from error
    except (LookupError, ValueError) as error:
        raise InputError(f"There is no encoding {encoding!r}.") from error
    text = LINE_END.sub("\n", NOT_TEXT.sub("", text))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        fact = f"Line {line} of {name} holds a NUL, so it is not {encoding} text."
        raise InputError(Advised(fact, Advice.SAVE_AS_UTF_8))
    return DecodedText(text, note)
