"""Removes what is not for reading aloud, and finds the pauses that the text asks for."""

import re
import unicodedata

from ttsaccel.errors import InputError

LONGEST_PAUSE = 600  # seconds
PAUSE = re.compile(r"\[\s*pause\s*:([^\[\]]{0,40})\]", re.IGNORECASE)
MARKUP = [
    (r"\x1b\[[\d;]{0,40}m", ""),  # a terminal's colours
    (r"!?\[([^\[\]\n]{1,500})\]\((?:\w+://|[./#])[^()\s]{0,2000}\)", r"\1"),  # links
    # A heading, an item or a paragraph that has no closing mark still ends in a pause.
    (r"(?m)(?<=\w)[*_`]{0,3}[ \t]{0,8}(?=\r?\n[ \t]{0,8}(?:\r?\n\s*\S|(?:#{1,6}|[-*+•])[ \t]))", "."),
    (r"(?m)^[ \t]{0,8}(?:#{1,6}|[*+•>]|-(?! *\d))[ \t]+", ""),  # headings, bullets, quotations
    (r"(?<=\d)[ \t]?\*[ \t]?(?=\d)", "×"),
    (r"[*`]+|~~+|(?<!\w)_+|(?<!_)_+(?!\w)", ""),
]
# Emoji with their joiners and skin tones, and the blocks of other pictures.
PICTURES = re.compile("[\U0001f000-\U0001faff\u2300-\u23ff\u2500-\u27bf\u2b00-\u2bff\ufffc\ufffd]")
INVISIBLE = re.compile("[\ufe00-\ufe0f\u20e3]")
FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF10, 0xFF5B) if chr(code).isalnum()}
FULL_WIDTH |= str.maketrans("％＄．−", "%$.-")
# The only marks that the models were trained on.
MARKS = {",": "：:；;，、", ".": "。", "!": "！", "?": "？", "-": "·—–～~", "'": '“”"‘’()（）《》【】[]「」『』'}
PUNCTUATION = {ord(variant): mark for mark, variants in MARKS.items() for variant in variants}


def split_at_pauses(text: str) -> list[tuple[str, float | None]]:
    """Each stretch of text, and the seconds of silence asked for after it."""
    parts = PAUSE.split(text)
    return list(zip(parts[::2], [*map(seconds, parts[1::2]), None], strict=True))


def seconds(length: str) -> float:
    if match := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(s|ms)\s*", length.lower()):
        value = float(match[1]) / (1000 if match[2] == "ms" else 1)
        if value <= LONGEST_PAUSE:
            return value
    raise InputError(f"Write [pause:{length}] like [pause:1.5s] or [pause:300ms], up to {LONGEST_PAUSE} s.")


def clean(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(FULL_WIDTH)
    for pattern, replacement in MARKUP:
        text = re.sub(pattern, replacement, text)
    text = " ".join(PICTURES.sub(" ", INVISIBLE.sub("", text)).split())
    return " ".join("".join(c for c in text if unicodedata.category(c)[0] != "C").split())


def unify_punctuation(text: str) -> str:
    return re.sub(r"\.{3}|,{3}|……", "…", text).translate(PUNCTUATION)


def strip_accents(text: str) -> str:
    """For vocabularies whose Latin letters are ASCII."""
    ligatures = dict(zip("ßæÆœŒøØłŁđĐ", "ss ae Ae oe Oe o O l L d D".split(), strict=True))
    return re.sub(
        "[À-ÖØ-öø-ɏḀ-ỿﬀ-ﬆ]",
        lambda m: ligatures.get(m[0]) or unicodedata.normalize("NFKD", m[0]).encode("ascii", "ignore").decode() or m[0],
        text,
    )
