"""Chinese signs, whose reading depends on what stands beside them."""

from ttsaccel.text.normalize.notation import FROM_SUPERSCRIPT, SUPERSCRIPTS
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, lookup, preceded_by
from ttsaccel.text.normalize.zh import words
from ttsaccel.text.normalize.zh.amounts import UNIT, UNITS

SIGNS = {
    "≤": "小于等于",
    "≥": "大于等于",
    "≠": "不等于",
    "≈": "约等于",
    "±": "正负",
    "÷": "除以",
    "∞": "无穷大",
}
# As in II级. V and X are left out: V型 is a shape.
ROMAN_GRADES = {"I": "一", "II": "二", "III": "三", "IV": "四"}
# Elements whose isotopes are often named, as in 碳-14.
ELEMENTS = "氢氦锂铍硼碳氮氧氟磷硫氩钾钴锶锝碘氙铯铱钋氡镭钍铀钚镅"
MUSIC_WORDS = any_of("大调 小调 和弦 音阶 音符 半音 主音 调式 调号")
SCORE_WORDS = any_of("比分 总分 局分 比数 战成 打成 踢成 比例 比值 比率 配比 赔率")
RESULT_WORDS = any_of(
    """胜 获胜 战胜 大胜 险胜 小胜 完胜 取胜 力克 击败 打败 横扫 绝杀 逆转 淘汰 领先 落后 不敌 负于 惜败 惨败
    告负 输 赢 战平 逼平 打平 踢平 平局 拿下 夺冠 晋级"""
)
SCORE_BEFORE = rf"(?:{SCORE_WORDS}[^，。,；\d]{{0,6}}|(?<![可所予难])以|按照?) ?"
SCORE_AFTER = rf" ?(?:的(?:比分|比例|成绩|战绩|优势)|{RESULT_WORDS})"
MATCH_WORDS = r"(?:队|比赛|半场|全场|决赛|[首末]局|第.局|赢了|输了|领先|落后|战胜|击败)[^，。,；\d]{0,6}"
TIME_BEFORE = r"(?:[上中下]午|[早晚]上|凌晨|傍晚|今晚|明晚|[今明昨]天|时间|(?<!定格)(?<!锁定)[于在到从]) ?"
# What may stand between the first number of a range and its dash: 5%-8%, 3月-5月, 2kg-5kg.
RANGE_SUFFIX = rf"(?: ?(?:[%‰]|{UNIT}|[万亿]?{words.MEASURE}|{words.POSITION}|时))"


def read_angle_bracket(match: Match) -> str:
    """Read < and > as comparisons, unless they are a pair of brackets or part of an arrow."""
    if preceded_by("[-=<>]", match) or followed_by("[<>]|$", match):
        return match[0]
    if "<" in match[0]:
        is_bracket = followed_by(r"[^<>，。,且或而]{1,30}>(?! ?-?\d)", match)
    else:
        is_bracket = preceded_by(r"<[^<>，。,且或而]{1,30}", match) and not followed_by(r"-?\d", match)
    before_number = followed_by(r"[-¥$]?\d", match)
    is_menu_path = followed_by(r"\w{1,8} ?>", match) or preceded_by(r"> ?\w{1,8}|设置", match)
    after_operand = preceded_by(r"[\w%)）]", match) and not is_menu_path
    if is_bracket or not (before_number or after_operand):
        return match[0]
    return "小于" if "<" in match[0] else "大于"


def read_power(match: Match) -> str:
    if not preceded_by(r"\d|(?<![A-Za-z])[a-ln-z]", match) or preceded_by("/s", match):
        return match[0]
    exponent = match[0].translate(FROM_SUPERSCRIPT).lstrip("^")
    if exponent in ("2", "3"):
        return "的平方" if exponent == "2" else "的立方"
    return f"的{exponent}次方"


def read_sharp(match: Match) -> str:
    """Read the sign of #F as a sharp, where the sentence is about music."""
    is_music = preceded_by(f"{MUSIC_WORDS}[^。]*", match) or followed_by(f"[^。]*{MUSIC_WORDS}", match)
    return "升" if is_music else match[0]


def is_score(match: Match) -> bool:
    """Tell the scores 3:1 and 3-1 from a clock time, a range and a sum."""
    has_result = followed_by(SCORE_AFTER, match)
    has_cue = has_result or preceded_by(SCORE_BEFORE, match)
    if match["mark"] == ":":
        is_time = preceded_by(TIME_BEFORE, match) or followed_by("分|开始|开赛|为[准止限]", match)
        return followed_by("落后|领先", match) or (has_cue and not is_time)
    if followed_by(rf"{RANGE_SUFFIX}(?!队)", match):
        return has_result
    if has_cue or preceded_by(MATCH_WORDS, match):
        return True
    is_rising = int(match["first"]) < int(match["second"])
    return not is_rising and not followed_by(" ?[=+×-]", match)


def read_score(match: Match) -> str:
    if not is_score(match):
        return match[0]
    return f"{words.number(match['first'])}比{words.number(match['second'])}"


def read_dash(match: Match) -> str:
    """Read a dash between numbers as 到, or as 减 in a sum."""
    low = match["low"]
    is_sum = followed_by(r"[\d.]+(?:[-+加减乘][\d.]+)* ?(?:等于|=|是多少|得)", match)
    if match["dash"].strip() == "-" and is_sum:
        return f"{low}{match['suffix']}减"
    if not match["suffix"] and followed_by(r"[\d.]+ ?%", match):  # 5-8% is 5%-8%
        return f"{low}%到"
    return f"{low}{match['suffix']}到"


RULES = [
    Rule(r" ?[<>] ?", read_angle_bracket, needs="<>"),
    lookup(SIGNS),
    Rule(rf"(?<=每){UNIT}", lambda match: UNITS[match[0]], needs="每"),
    Rule(r"(?<=[\w)）%]) ?= ?(?=[-\w(（?？])", "等于", needs="="),
    Rule(r"(?<=[\dA-Za-z)）]) ?× ?(?=[\w(（])|(?<=\d) ?[x*] ?(?=\d)|×(?=\d)", "乘", needs="×x*"),
    Rule(r"(?<=[\u4e00-\u9fff])\+(?=[\u4e00-\u9fff])", "加", needs="+"),
    Rule(r"(?<=按)[#*]号?|[#*]号?(?=键)", lambda match: "井号" if "#" in match[0] else "星号", needs="#*"),
    Rule(r"(?<=[A-Za-z])\+\+(?!\+)", "加加", needs="+"),
    Rule(r"(?<=[\u4e00-\u9fff]) ?& ?(?=[\u4e00-\u9fff])", "和", needs="&"),
    lookup(ROMAN_GRADES, r"(?<![A-Za-z\d/&-])", r"(?= ?[级型期类])"),
    Rule(r"(?<![A-Za-z])[#♯](?=[A-G](?![A-Za-z]))", read_sharp, needs="#♯"),
    Rule(r"√(?=\d)", "根号", needs="√"),
    Rule(rf"⁻?[{SUPERSCRIPTS}]{{1,6}}|\^-?(?:\d{{1,6}}|[a-z](?![a-z]))", read_power, needs=SUPERSCRIPTS + "^"),
]

BETWEEN_NUMBERS = [
    Rule(r"(?<=\d) ?& ?(?=\d)", "和", needs="&"),
    Rule(r"(?<=\d[万亿千])\+", "加", needs="+"),
    Rule(r"(?<=\d) ?\+ ?|(?<=[A-Za-z]) \+ (?=\d)|\+(?=\d)", "加", needs="+"),
    Rule(
        r"(?<![\d./A-Za-z-])(?<!\d:)(?P<first>\d{1,3}) ?(?P<mark>[:–—-]) ?(?P<second>\d{1,3})"
        r"(?![\d%]|[.:/]\d|等于|加|乘)",
        read_score,
        needs=":–—-",
    ),
    Rule(
        rf"(?P<low>{words.NUMBER})(?P<suffix>{RANGE_SUFFIX}?)(?P<dash> ?(?:——|--|[-–—~]) ?)"
        r"(?=[-¥$£€]?\d|[上下]午|次日|零下)",
        read_dash,
        needs="-–—~",
    ),
    Rule(rf"(?<=[{ELEMENTS}])-(?=[1-9]\d{{0,2}}(?![\d.%°]))", "", needs="-"),
    Rule(r"(?<![\dA-Za-z-])-(?=[¥$]?\d)", "负", needs="-"),
    Rule(r"(?<=[周期]\d)[-–—~](?=周|星期)", "到", needs="-–—~"),
    Rule(r"~(?=\d)", "约", needs="~"),
]
