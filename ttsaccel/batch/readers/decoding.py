"""Turns a file's bytes into text, whatever saved it."""

import codecs
import os
import re
from itertools import islice
from pathlib import Path

from ttsaccel.batch.rows import Diagnostics, LimitError, Place
from ttsaccel.errors import InputError, MissingError

MOST_BYTES, MOST_LINES = 64 * 2**20, 2_000_000
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
    "\ufeff".encode("gb18030"): "gb18030",
}
# What Western text does not hold: rare signs, a run of accents, and capitals or marks inside a word.
NOT_WESTERN = re.compile(
    "[^\0-\x7fÀ-ÿœŒšŠžŽ‘’“”„–—…•€£¥¢°©®™«»¿¡§½¼¾ºª²³µ±·\xa0\xad]|[À-ÿ]{3}|[a-z][À-ÖØ-Þ]|[À-Þ][À-ÿ][^\0-\x7f]"
    "|[a-z][ŒŠŽ“”„•™©®§¿¡][a-z]|[a-z][ŠŽ]|(?<![A-Za-z])[À-ÿ]{2}(?![A-Za-z])|[¡-¿][¡-ÿ][¡-ÿ]|¡[¡-¿]|[£¥][¡-¿]"
    "|[¢-ª®°-º¼-¾][À-ÿ]"
)
OTHERS = ["gb18030", "cp950", "cp932", "cp1256", "cp1251", "cp1252"]


def read(path: Path, encoding: str | None, diagnostics: Diagnostics) -> str:
    if not os.path.isfile(path):
        raise MissingError(f"There is no file {str(path)[:300]!r}.")
    try:
        if path.stat().st_size > MOST_BYTES:
            raise LimitError(f"{path.name} is larger than {MOST_BYTES >> 20} MB. Split it.")
        return decode(path.read_bytes(), path.name, encoding, diagnostics)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, name: str, encoding: str | None, diagnostics: Diagnostics) -> str:
    """Lines end in \\n. `encoding` is for what is not plainly Unicode, as a job's files need not agree."""
    marked = next((found for mark, found in MARKS.items() if data.startswith(mark)), None)
    plain = b"\0" not in data and not data.isascii() and data.decode("utf-8", "ignore").encode() == data
    encoding = marked or ("utf-8" if plain else encoding) or unicode(data)
    advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252."
    if encoding is None:
        if (encoding := legacy(data)) is None:
            raise InputError(f"Cannot tell the encoding of {name}. {advice}")
        diagnostics.note(Place(), f"{name} was read as {encoding}. If that is wrong, give --encoding.")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} of {name} is not {encoding} text. {advice}") from error
    except (LookupError, ValueError) as error:
        raise InputError(f"There is no encoding {encoding!r}.") from error
    if max(text.count("\n"), text.count("\r") // 2) > MOST_LINES:
        raise LimitError(f"{name} has more than {MOST_LINES:,} lines. Split it.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} of {name} holds a NUL, so it is not {encoding} text. {advice}")
    # Files that were joined end to end have a mark at each join, and DOS ends a file with Ctrl-Z.
    text = re.sub(r"\ufeff|\x1a\Z|\x1b\[[\d;]{0,40}m", "", text)  # and a terminal's colours are no words
    return re.sub(r"\r{1,2}\n|\r", "\n", text)


def unicode(data: bytes) -> str | None:
    if b"\0" in data:  # the upper halves of UTF-16's spaces and line ends, or a stray NUL
        readings = {name: data[: 2**20].decode(name, "replace") for name in ("utf-16-le", "utf-16-be")}
        plain = {name: (text.count("\n"), len(re.findall("[ -~，。]", text))) for name, text in readings.items()}
        best = max(plain, key=plain.__getitem__)
        narrow = data.count(0) < len(data) / 10 and data.decode("utf-8", "ignore").encode() == data
        return best if any(plain[best]) and not narrow else "utf-8"
    text = data.decode("utf-8", "replace")
    broken = text.count("\ufffd") - data.count("\ufffd".encode())
    sound = len(text) - len(text.encode("ascii", "ignore")) - broken
    return "utf-8" if not broken or sound > 4 * broken else None  # mostly sound: damaged, so refused with its line


def legacy(data: bytes) -> str | None:
    """Statistics go wrong on a few short lines, so the usual encodings are first tried on what they would spell."""
    # A stretch ends before a byte below 0x30, which is never part of a longer character.
    stretches = re.finditer(rb"[ -~]?[\x80-\xff][^\r\n]{0,5000}[^\0-/]*", data)
    sample = b"\n".join(match[0] for match in islice(stretches, 200))

    def spelt(encoding: str) -> tuple[str, int]:
        text = sample.decode(encoding, "replace")
        return text, len(text) - len(text.encode("ascii", "ignore"))

    for encoding in ("cp1252", "gb18030", "mac_roman"):
        text, foreign = spelt(encoding)
        if encoding == "gb18030":  # nearly any bytes are GB18030, but everyday Chinese is within GB2312
            odd = text.encode("gb2312", "replace").count(b"?") - text.count("?")
            if "\ufffd" not in text and (odd <= max(foreign / 10, min(2, foreign / 3)) or not NOT_WESTERN.search(text)):
                return encoding
        elif "\ufffd" not in text and len(NOT_WESTERN.findall(text)) <= foreign / 20:
            return encoding

    import charset_normalizer

    best = charset_normalizer.from_bytes(sample, cp_isolation=OTHERS).best()
    return best.encoding if best else None
