"""Japanese plain text: its readings and typesetters' notes, and the digits that punctuation would spoil."""

import re

from ttsaccel.text import spans
from ttsaccel.text.language import HAN, KANA
from ttsaccel.util.request_warnings import warn

_EMPHASIS_DOTS = "・･﹅﹆、丶ヽ●○◎•◦▲△゛."
_MARKED_WORD = r"[｜|](?P<marked>[^｜|《》\n]{1,50})"
_MISSING = "〓"  # a printer's sign for a character that the font lacks
_KANJI = f"[{HAN}々ヶ〆〇{_MISSING}]"
_KANJI_WORD = rf"(?<![{HAN}々])(?P<kanji>{_KANJI}{{1,20}})"
# A reading: 紫陽花《あじさい》, or ｜夏休み《なつやすみ》 where the word is not all kanji.
_RUBY = re.compile(rf"(?:{_MARKED_WORD}|{_KANJI_WORD})《(?P<reading>[{KANA}ー・ゝゞヽヾ ]{{1,60}})》")
# Dots in place of a reading only stress the word. So do doubled brackets, as in 《《偶然》》.
_EMPHASIS = re.compile(
    rf"(?:{_MARKED_WORD})?《[{_EMPHASIS_DOTS} \u3000]{{1,60}}》|《《(?P<doubled>[^《》\n]{{1,100}})》》"
)
# Aozora Bunko's notes to the typesetter, which may quote another: ［＃「まだ」に傍点］. ※ stands for a rare character.
_NOTE = re.compile(rf"※?(?:［[＃#]|\[＃|\[#(?=[「{KANA}{HAN}]))(?:[^［］\[\]\n]|［[^［］\n]{{0,200}}］){{0,400}}[］\]]")
_READING_FOLLOWS = re.compile(rf"(?:{_KANJI}|(?=※){_NOTE.pattern}){{0,10}}《[{KANA}]")
# A rare character's note may give its code point, or its plane, row and cell in JIS X 0213.
_CODE_POINT = re.compile(r"U\+(2?[0-9A-F]{4})(?![0-9A-F])")
_JIS_PLACE = re.compile(r"(?<![\d-])([12])-(\d\d?)-(\d\d?)(?![\d-])")
_NUMBERS_WITH_COLONS = re.compile(r"(?<![\d.])\d{1,4}(?:\.\d+)?(?:[:：]\d{1,4}(?:\.\d+)?){1,5}(?!\d)")
_CLOCK = re.compile(r"([0-2]?\d):([0-5]\d)(?::([0-5]\d))?")
_RATIO_BEFORE = re.compile(r"(?:比率?|割合|スコア|縮尺|倍率)[はがを:： ]{0,2}\Z")
_RATIO_AFTER = re.compile(r" ?(?:の(?:比|割合|縮尺|スコア)|で(?:勝|負|敗|引き分|混|割|薄))")
_CONTEXT = 8  # characters


def without_annotations(text: str) -> str:
    """Put each reading in place of its word, and drop emphasis dots and Aozora Bunko's notes."""
    if "＃" in text or "#" in text:
        text = spans.sub(_NOTE, _rare_character, text)
    if "《" not in text:
        return text
    plain = spans.sub(_EMPHASIS, lambda emphasis: _word_of(text, emphasis), text)
    return spans.sub(_RUBY, lambda ruby: spans.standing_for(_word_of(plain, ruby), ruby["reading"]), plain)


def warn_of_rare_characters(text: str) -> None:
    """Warn of each character that an Aozora Bunko note only describes."""
    for note in _NOTE.finditer(text):
        if note[0].startswith("※") and not _rare_character(note):
            warn(f"The rare character {note[0]} is left out. Write it, or its reading, in the note's place.")


def spell_times(text: str) -> str:
    """Write 8:15 as 8時15分, and 3:1 as 3対1. The model has no colon, and would take its comma for a list's."""
    return spans.sub(_NUMBERS_WITH_COLONS, _read_colons, text)


def _rare_character(note: re.Match[str]) -> str:
    """The character that a note stands for. It is empty if there is none, or the note gives no code for it."""
    if not note[0].startswith("※"):
        return ""
    if _READING_FOLLOWS.match(note.string, note.end()):  # the reading will take its place
        return _MISSING
    codes = note[0].rpartition("」")[2]  # the description before them may give the code of a part
    if code_point := _CODE_POINT.search(codes):
        character = chr(int(code_point[1], 16))
        return character if character.isprintable() else ""
    place = _JIS_PLACE.search(codes)
    if place is None:
        return ""
    plane, row, cell = map(int, place.groups())
    prefix = b"\x8f" if plane == 2 else b""
    try:
        return (prefix + bytes([0xA0 + row, 0xA0 + cell])).decode("euc_jis_2004")
    except ValueError:  # no such place
        return ""


def _word_of(text: str, match: re.Match[str]) -> str:
    for name in ("marked", "kanji", "doubled"):
        if match.groupdict().get(name):
            return spans.group(text, match, name)
    return ""


def _read_colons(match: re.Match[str]) -> str:
    written = match[0].replace("：", ":")
    before = match.string[max(match.start() - _CONTEXT, 0) : match.start()]
    is_ratio = _RATIO_BEFORE.search(before) or _RATIO_AFTER.match(match.string, match.end())
    clock = _CLOCK.fullmatch(written)
    if is_ratio or clock is None:
        return written.replace(":", "対")
    hours, minutes, seconds = (int(digits or 0) for digits in clock.groups())
    spoken = f"{hours}時"
    if minutes or seconds:
        spoken += f"{minutes}分"
    if seconds:
        spoken += f"{seconds}秒"
    return spoken
