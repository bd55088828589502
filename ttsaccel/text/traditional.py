"""Traditional Chinese in the simplified characters that the models were trained on.

wetext converts one character at a time. So it leaves those that simplified Chinese also has, with another sound:
著 is zhù there, but in 拿著 it is zhe. Their words decide.
"""

import re

from ttsaccel.text import spans
from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.rules import Rule, apply

# Variants that wetext leaves, or turns into another rare form.
_VARIANTS = str.maketrans("剎吶囉弒拋朮瀋菸諮鉅顎骯麽夥摺睪鎔罣纔襬", "刹呐啰弑抛术沈烟咨巨腭肮么伙折睾熔挂才摆")

# 著 is zhù after these characters, and before these words.
_BEFORE_ZHU = "显名巨专原编论译土卓昭遗拙新撰合所较"
_AFTER_ZHU = "名|作|称|述|者|录|书立|有?《"
# It is zhe, zháo or zhuó beside these, even if no other character shows that the text is traditional.
_BEFORE_ZHE = (
    "拿看笑哭跟接穿站坐躺睡走跑想等望抱拉提背靠沿朝向照按有活住放握推指盯忙唱喊叫吃喝守陪披含留藏爬跪蹲趴找猜用"
    "低冒迎急味沉戴摸抓扶跳亮"
)
_AFTER_ZHE = "急|火|迷|想|手|重|落|色|眼"

# These see the text after wetext has converted it.
_IN_ANY_TEXT = [
    Rule(f"(?<=[{_BEFORE_ZHE}])著(?!{_AFTER_ZHU})|(?<![{_BEFORE_ZHU}])著(?={_AFTER_ZHE})", "着", needs="著"),
    Rule("(?<=[饼晒烘擦吹烤口肉])乾(?![隆坤])|乾(?=[净燥杯脆旱枯涸洗爹]|乾净)", "干", needs="乾"),
    Rule("瞭(?=[解如然])|(?<=明)瞭(?!望)", "了", needs="瞭"),
    Rule("(?<![慰狼枕蕴])藉(?=[口由着著此故助机以])|(?<=凭)藉", "借", needs="藉"),
    Rule("(?<![角魏变])徵(?![羽明])", "征", needs="徵"),
    Rule("沈(?=默|重[的地]|睡|浸|没|淀|迷|闷|稳|溺|沦)", "沉", needs="沈"),
    Rule("甚(?=么)", "什", needs="甚"),
    Rule("(?<=[答反回重])覆(?![盖灭没辙])", "复", needs="覆"),
    Rule("彷(?=佛)", "仿", needs="彷"),
    Rule("仿(?=徨)", "彷", needs="徨"),
    Rule("(?<!樊)於(?!菟)", "于", needs="於"),
]
_IN_TRADITIONAL_TEXT = [
    Rule(f"(?<![{_BEFORE_ZHU}])著(?!{_AFTER_ZHU})", "着", needs="著"),
    Rule("(?<!承)乾(?![隆坤卦陵元清嘉县])", "干", needs="乾"),
    Rule("(?<=[深低消阴])沈(?![阳家氏])|沈(?=重|思|着)", "沉", needs="沈"),
]

_AT_ONCE = 100  # characters; wetext's time grows faster than its input
_converted: dict[int, int] = {}  # what wetext made of each character so far


def simplified(text: str) -> str:
    """Return the text in simplified characters, or as it is if wetext cannot be used."""
    if not numbers.has_wetext():
        return text
    converted = spans.by_character(text, _convert_characters)
    rules = _IN_ANY_TEXT if _is_simplified(text, converted) else _IN_ANY_TEXT + _IN_TRADITIONAL_TEXT
    return apply(rules, converted, spaces=False)


def _convert_characters(text: str) -> str:
    text = text.translate(_VARIANTS)
    unseen = [character for character in set(re.findall("[\u4e00-\u9fff]", text)) if ord(character) not in _converted]
    if unseen:
        from wetext import Normalizer

        convert = Normalizer(lang="zh", operator="tn", traditional_to_simple=True).normalize
        for start in range(0, len(unseen), _AT_ONCE):
            characters = "".join(unseen[start : start + _AT_ONCE])
            _converted.update(str.maketrans(characters, convert(characters)))
    return text.translate(_converted)


def _is_simplified(text: str, converted: str) -> bool:
    """Whether the conversion changed next to nothing. Simplified text has the odd old character, in a name perhaps."""
    changed = sum(old != new for old, new in zip(text, converted, strict=False))
    return changed * 30 < len(text)
