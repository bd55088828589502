"""How Chinese numbers are written and said, and the words that they count."""

from ttsaccel.text.normalize import numbers
from ttsaccel.text.normalize.rules import any_of

NUMBER = r"(?<!\d)(?:[1-9]\d{0,2}(?:,\d{3}){1,6}(?!\d)|\d+)(?:\.\d+)?(?!\d)"
# A number before one of these is a quantity, and its 2 is 两.
MEASURE = any_of(
    [
        *"个位名人只条张本件台辆架艘部套双对把块元角毛斤克吨米里尺寸亩升瓶杯碗盒箱包袋桶片颗粒根支枝棵朵头匹间栋座所家",
        *"种类项份篇首句段页封次遍趟场局轮回圈步倍成天周年岁点分秒度层节门道顿口笔批群排行列字票枚盏幅款样声下晚夜站处户股",
        *"百千万亿",
        *"""小时 钟头 星期 公里 公斤 公分 公顷 厘米 毫米 毫升 毫克 毫安 平方 平米 立方 美元 欧元 英镑 日元 港币 港元
        英里 英寸 摄氏度 华氏度 瓦 伏 勺 滴 碟 盘 餐 队 组 床""".split(),
    ]
)
# A number before one of these is a place in an order, and its 2 is 二.
POSITION = any_of("月 日 号 楼 年级 班 路 期 级 季度 单元 两 等奖 线 环 世纪 年代")
# What may stand between a number and its measure word: 2到3个, 200多人.
TO_MEASURE = r"(?:(?:到|至|或|、)[\d.]{1,12})? ?[多余来]?"


def digits(text: str) -> str:
    return numbers.digit_by_digit(text, "zh")


def phone_digits(text: str) -> str:
    return digits(text).replace("一", "幺")


def number(written: str, counts: bool = False) -> str:
    """Say what `NUMBER` matched. If it `counts` something, a leading 2 is 两."""
    whole, _, decimals = written.replace(",", "").partition(".")
    uses_liang = len(whole) > 3 or (counts and not decimals and whole in ("2", "200"))
    spoken = numbers.cardinal(whole, "zh", "cardinal-alternate2" if uses_liang else "numbering")
    spoken = spoken.replace("千两百", "千二百")
    return f"{spoken}点{digits(decimals)}" if decimals else spoken
