"""Chinese numbers as characters, around pinyin and hyphenated names."""

import re

from ttsaccel.text.language import PINYIN
from ttsaccel.text.normalize.numbers import has_wetext, spell

# wetext gets the stretches between these: it would read a tone as a number and a hyphen as minus.
KEPT = re.compile(
    rf"({PINYIN.pattern}|(?<=[A-Za-z])-|-(?=[A-Za-z])|[，。！？；、\"“”（）()\\]|(?<!\d)[,;!?])", re.IGNORECASE
)


def simplified(text: str) -> str:
    if not has_wetext():
        return text
    from wetext import Normalizer

    convert = Normalizer(lang="zh", operator="tn", traditional_to_simple=True).normalize
    return re.sub("[\u4e00-\u9fff]{1,100}", lambda run: convert(run[0]), text)


def normalize(text: str) -> str:
    parts = KEPT.split(simplified(text).replace("：", ":").replace("～", "~").replace("￥", "¥"))
    parts[::2] = [spell(part, "zh") if re.search(r"\d", part) else part for part in parts[::2]]
    said = re.sub("(?<=第)两(?![百千万])|(?<=月)两(?=[日号])|两(?=月[一二三两四五六七八九十])", "二", "".join(parts))
    # The vocabularies spell the ü of ju, qu and xu as v.
    return PINYIN.sub(lambda m: re.sub("(?i)(?<=[jqx])u|ü", "v", m[0]), said)
