"""Japanese plain text: its readings and typesetters' notes, and the digits that punctuation would spoil."""

import re

from ttsaccel.text import spans
from ttsaccel.text.language import HAN, KANA

_EMPHASIS_DOTS = "・･﹅﹆、丶ヽ●○◎•◦▲△゛."
_MARKED_WORD = r"[｜|](?P<marked>[^｜|《》\n]{1,50})"
_KANJI_WORD = rf"(?<![{HAN}々])(?P<kanji>[{HAN}々ヶ〆〇]{{1,20}})"
# A reading: 紫陽花《あじさい》, or ｜夏休み《なつやすみ》 where the word is not all kanji.
_RUBY = re.compile(rf"(?:{_MARKED_WORD}|{_KANJI_WORD})《(?P<reading>[{KANA}ー・ゝゞヽヾ ]{{1,60}})》")
# Dots in place of a reading only stress the word. So do doubled brackets, as in 《《偶然》》.
_EMPHASIS = re.compile(
    rf"(?:{_MARKED_WORD})?《[{_EMPHASIS_DOTS} \u3000]{{1,60}}》|《《(?P<doubled>[^《》\n]{{1,100}})》》"
)
# Aozora Bunko's notes to the typesetter, which may quote another: ［＃「まだ」に傍点］. ※ stands for a rare character.
_NOTE = re.compile(rf"※?(?:［[＃#]|\[＃|\[#(?=[「{KANA}{HAN}]))(?:[^［］\[\]\n]|［[^［］\n]{{0,200}}］){{0,400}}[］\]]")
_NUMBERS_WITH_COLONS = re.compile(r"(?<![\d.])\d{1,4}(?:\.\d+)?(?:[:：]\d{1,4}(?:\.\d+)?){1,5}(?!\d)")
_CLOCK = re.compile(r"([0-2]?\d):([0-5]\d)(?::([0-5]\d))?")
_RATIO_BEFORE = re.compile(r"(?:比率?|割合|スコア|縮尺|倍率)[はがを:： ]{0,2}\Z")
_RATIO_AFTER = re.compile(r" ?(?:の(?:比|割合|縮尺|スコア)|で(?:勝|負|敗|引き分|混|割|薄))")
_CONTEXT = 8  # characters


def without_annotations(text: str) -> str:
    """Put each reading in place of its word, and drop emphasis dots and Aozora Bunko's notes."""
    if "＃" in text or "#" in text:
        text = spans.sub(_NOTE, "", text)
    if "《" not in text:
        return text
    plain = spans.sub(_EMPHASIS, lambda emphasis: _word_of(text, emphasis), text)
    return spans.sub(_RUBY, lambda ruby: spans.standing_for(_word_of(plain, ruby), ruby["reading"]), plain)


def spell_times(text: str) -> str:
    """Write 8:15 as 8時15分, and 3:1 as 3対1. The model has no colon, and would take its comma for a list's."""
    return spans.sub(_NUMBERS_WITH_COLONS, _read_colons, text)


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
