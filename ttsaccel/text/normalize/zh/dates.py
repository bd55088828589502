"""Chinese dates, clock times and years."""

import re

from ttsaccel.text.normalize.notation import is_date
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by
from ttsaccel.text.normalize.zh import words

YEAR = r"(?<![\d.-])(?P<year>(?:1\d|20)\d\d)"
# Around a length of time, as in 已有3000年历史.
DURATION_BEFORE = any_of(
    """有 长达 达 历经 历时 经历 经过 距今 约 近 将近 超过 持续 延续 绵延 整整 足足 上下 已 已经 了
    寿命 树龄 相隔 时隔 跨越 过去"""
)
DURATION_AFTER = r"的?(?:历史|文明|时间|岁月|光阴|树龄|寿命)|之久|多|左右的历史"
YEAR_AFTER = r"\d\d?月|[一二三四五六七八九十]+月|代|初|底|末|度|春|夏|秋|冬|[上下]半年|出生|生|毕业"
# Around a month and a day, as in 截止日期是8/25. The weak cues stand beside fractions too.
DATE_BEFORE = (
    any_of("日期 截止 截至 生日 定于 定在 将于 已于 有效期 今天 明天 昨天 今日 今年 去年 明年 档期 纪念日")
    + "(?:时间|日)?[是为在于到至:：(（ ]{0,2}|(?:周|星期)[一二三四五六日天][ ，,(（]?"
)
DATE_AFTER = r" ?(?:[(（]?(?:周|星期)[一二三四五六日天]|号|当[天日晚]|那天|[上中下]午|[早晚]上|凌晨|截止|\d\d?[:点])"
WEAK_DATE_BEFORE = (
    r"(?:时间[是为:：]|(?<![大小高低等少多当近])于|[在从自]|(?<![达降升增减涨跌加低高少不])[到至]|预计) ?"
)
WEAK_DATE_AFTER = (
    r" ?(?:[之以]?[前后]|起|日|开[始学业幕售课]|结束|发[货布售]|上[线市映班]|出发|举[行办]|到[期货]|入住|放假"
    r"|召开|出生|见|为止|的(?:会议|活动|航班|机票|车票|比赛|考试))"
)
EVENTS = any_of("事件 事变 政变 惨案 运动 学运 讲话 地震 大地震 特大 恐怖 晚会 大促")
# After a name in Latin letters, these show that the number before it is a year, as in 2019 NBA总决赛.
YEARLY_EVENTS = any_of("赛季 常规赛 季后赛 总决赛 联赛 全明星 选秀 大会 峰会 年会")
ROUND_AMOUNTS = {str(hundreds) for hundreds in range(1000, 1900, 100)}
# Before brackets, these say that the number inside is no year.
QUANTITY_LABEL = r"(?:[数量额价分值率计费码号积度]|人口|价格|工资|收入|成本|海拔|[元人个])"


def read_date(match: Match) -> str:
    month = int(match["month"])
    day = int(match["day"])
    if not is_date(month, day):
        return match[0]
    return f"{words.digits(match['year'])}年{words.number(str(month))}月{words.number(str(day))}日"


def read_month_and_day(match: Match) -> str:
    """Read 8/25, or 8/25-8/30, where the words beside it say that it is no fraction."""
    dates = [(int(month), int(day)) for month, day in re.findall(r"(\d+)/(\d+)", match[0])]
    if not all(is_date(month, day) for month, day in dates) or followed_by("决赛|处|的?(?:比例|概率)", match):
        return match[0]
    is_unlikely_fraction = re.search(r"(?<!\d)0", match[0]) or any(day > 10 or month >= day for month, day in dates)
    has_weak_cue = len(dates) > 1 or preceded_by(WEAK_DATE_BEFORE, match) or followed_by(WEAK_DATE_AFTER, match)
    has_weak_cues = preceded_by(WEAK_DATE_BEFORE, match) and followed_by(WEAK_DATE_AFTER, match)
    has_cue = preceded_by(DATE_BEFORE, match) or followed_by(DATE_AFTER, match) or has_weak_cues
    if not has_cue and not (has_weak_cue and is_unlikely_fraction):
        return match[0]
    spoken = "日到".join(f"{month}月{day}" for month, day in dates)
    return spoken if followed_by("[日号]", match) else f"{spoken}日"


def read_dotted_pair(match: Match) -> str:
    """Read the day that names an event, as in 5·12地震, by digits. Newspapers also print decimals with that dot."""
    first, second = re.split("[·.]", match[0])
    is_day = len(first + second) <= 4 and is_date(int(first), int(second))
    is_measured = followed_by(rf" ?(?!{EVENTS})(?:%|级|{words.MEASURE})", match)
    if is_day and followed_by(rf"[”\"」]?\w{{0,2}}{EVENTS}", match) and not is_measured:
        return words.digits(match[0])
    if is_day and "·" in match[0] and not is_measured:
        return words.digits(match[0])
    return f"{first}.{second}"


def read_month(match: Match) -> str:
    if followed_by("赛?季|学年|年", match):
        return match[0]
    return f"{words.digits(match['year'])}年{words.number(str(int(match['month'])))}月"


def read_meridiem(match: Match) -> str:
    """Write 8:30am as 上午8:30, and 2am as 凌晨2点."""
    hour = int(match[1].partition(":")[0])
    morning = "凌晨" if hour % 12 < 5 else "上午"
    half = morning if match[2] in "Aa" else "下午"
    return half + match[1] if ":" in match[1] else f"{half}{match[1]}点"


def read_time(match: Match) -> str:
    if match["seconds"] and preceded_by("(?:用时|耗时|历时|时长|成绩)[是为:：]? ?", match):
        return f"{int(match['hour'])}小时{int(match['minutes'])}分{int(match['seconds'])}秒"
    spoken = words.number(str(int(match["hour"])), counts=True) + "点"
    has_seconds = match["seconds"] not in (None, "00")
    if match["minutes"] != "00" or has_seconds:
        spoken += words.number(match["minutes"]).replace("零零", "零") + "分"
    if has_seconds:
        spoken += words.number(match["seconds"]) + "秒"
    return spoken


def is_duration(match: Match) -> bool:
    value = int(match["first"])
    if preceded_by("公元前?", match) or followed_by(YEAR_AFTER, match):
        return False
    if value > 2100 and not preceded_by("[到在于]", match):
        return True
    cue_before = preceded_by(DURATION_BEFORE, match) and not preceded_by("到了|除了|为了|只有|没有|还有|所有", match)
    cue_after = followed_by(DURATION_AFTER, match)
    if value % 100:  # so exact a number is a year, unless both sides or a strong word say otherwise
        return (cue_before and cue_after) or preceded_by("长达|历时|历经|距今|整整|足足|持续了?|已有", match)
    if cue_before or cue_after or followed_by("以?前(?!后)|来", match):
        return True
    return value % 1000 == 0 and value != 2000 and not preceded_by("[到在于]", match)


def read_years(match: Match) -> str:
    """Read 2024年 and 2020到2024年 by digits, and a length of time as a quantity."""
    first = match["first"]
    last = match["last"]
    if is_duration(match):
        return match[0]
    if last:
        return f"{words.digits(first)}{match['link']}{words.digits(last)}{match['unit']}"
    return words.digits(first) + match["unit"]


def read_listed_year(match: Match) -> str:
    """Read a year that shares the 年 at the end of its list, as in 1712、1745和1790年."""
    is_listed = followed_by(r"(?:[,、和及与] ?(?:1\d|20)\d\d(?:到\d{2,4})?){2,8} ?年", match)
    precedes_span = followed_by(r"[、和及与](?:1\d|20)\d\d到\d{2,4} ?年", match)
    is_round = match[0].endswith("00")
    return words.digits(match[0]) if (is_listed or precedes_span) and not is_round else match[0]


def read_life_date(match: Match) -> str:
    """Read (b. 1802) and (d. 912)."""
    event = "生于" if match[1] == "b" else "卒于"
    return f"{event}{words.digits(match[2])}年"


def read_span_of_years(match: Match) -> str:
    """Read （1881-1936） and 2013-2014, but not 1500-2000."""
    is_recent = int(match[1]) > 1900 and not match[1].endswith("0") and not followed_by(words.MEASURE, match)
    if not is_recent and not followed_by("[)）]", match):
        return match[0]
    return f"{words.digits(match[1])}到{words.digits(match[2])}"


def read_short_span(match: Match) -> str:
    """Read （1931-35）, whose second year has lost its century."""
    is_later = int(match[2]) > int(match[1]) % 100
    return f"{words.digits(match[1])}到{words.digits(match[2])}" if is_later else match[0]


def read_early_year(match: Match) -> str:
    """Read a year that has no 年: one that is cited in brackets, as in 王明（1927）, or follows a word such as 生于."""
    if followed_by(rf"{words.TO_MEASURE}(?:{words.MEASURE}| ?[°%])", match) or match[0] in ROUND_AMOUNTS:
        return match[0]
    opens_brackets = preceded_by(r"[(（](?:约|[^()（）]{1,30}[,，、;；] ?)?", match)
    is_cited = opens_brackets and followed_by(r"[a-c]?(?:[)）,，、;；:：比]|[-–—~]| ?[生卒])", match)
    if is_cited and not preceded_by(rf"{QUANTITY_LABEL} ?[(（]", match):
        return words.digits(match[0])
    return words.digits(match[0]) if preceded_by("(?:[生卒建始作写]|[创成]立|出版|发表)于|公元", match) else match[0]


def read_bare_year(match: Match) -> str:
    """Read the 2024 of 2024世界杯 by digits: so recent a number is a year unless it counts something."""
    if followed_by(rf" ?[A-Z][A-Za-z]{{1,9}} ?{YEARLY_EVENTS}", match):
        return words.digits(match[0])
    counts = followed_by(rf"{words.TO_MEASURE}(?:{words.MEASURE}| ?[A-Za-z°%]|[加减乘除]|等于)", match)
    if counts or match[0] == "2000" or preceded_by("[第共加减乘约为是]|(?<!\\d{4})到|[等大小]于|除以", match):
        return match[0]
    return words.digits(match[0])


def read_short_year(match: Match) -> str:
    """Read the 98 of 98年出生 by digits."""
    is_year = match[0].startswith("0") or followed_by(r"年(?:\d\d?月|出生|生人|毕业|[初底])", match)
    is_year = is_year or preceded_by("(?:生|建|始|创立|成立|毕业)于", match)
    return words.digits(match[0]) if is_year and not preceded_by("民国|[康雍乾][熙正隆]", match) else match[0]


DATES = [
    Rule(rf"{YEAR}(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)(?!\d)[日号]?", read_date),
    Rule(rf"{YEAR}[-/](?P<month>0[1-9]|1[0-2])(?![\d-])月?", read_month),
    Rule(rf"{YEAR}:(?=\d\d?月)", r"\g<year>年", needs=":"),
    Rule(r"(?<=[(（])([bd])(?:\. ?| )(\d{3,4})(?=[)）])", read_life_date, needs="bd"),
    Rule(r"(?<![\d./])\d\d?/\d\d?(?: ?[-–—~到至] ?\d\d?/\d\d?)?(?![\d/]|\.\d)", read_month_and_day, needs="/"),
    Rule(r"(?<![\d.·])\d{1,9}[·.]\d{1,9}(?!\d|[.·]\d)", read_dotted_pair, needs="·."),
    Rule(r"(?<![\d,.])([1-9]\d{0,2})，(?=0\d\d(?!\d))", r"\1,", needs="，"),
    Rule(r"(?<![\d.:])(\d\d?(?::\d\d)?) ?([AaPp])[Mm](?![A-Za-z])", read_meridiem, needs="Mm"),
    Rule(r"(?<![\d.])0(?=[1-9][月日])", ""),
    Rule(r"(?<=第)0{1,4}(?=[1-9]\d{0,3}[章回节集卷话])", "", needs="第"),
]

RULES = [
    Rule(
        r"(?<![\d.])(?<!\d:)(?P<hour>[01]?\d|2[0-4]):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)秒?)?(?!\d|:\d)"
        r"(?:分(?![别开钟手享析配发布成类])|点(?=[钟整到至，。]|$)|时(?=[到至许整]))?",
        read_time,
        needs=":",
    ),
    Rule(r"(?<=\d):(?=\d)", "比", needs=":"),
    Rule(YEAR, read_listed_year, needs="年"),
    Rule(
        r"(?<![\d.])(?P<first>\d{4})(?:(?P<link>[到至、和/])(?P<last>\d{4}|\d\d))? ?"
        r"(?P<unit>年|赛?季|学年|财年|届|级|款|版)",
        read_years,
    ),
    Rule(r"(?<![\d.])(9[0-8][1-9]|1\d{3}|20\d\d)到(1\d{3}|20\d\d)(?!\d)", read_span_of_years),
    Rule(r"(?<![\d.])(1\d{3}|20\d\d)到(\d\d)(?=[)）])", read_short_span, needs=")）"),
    Rule(r"(?<![\d.¥$])(?<!\d,)(?:1\d|20)\d\d(?!\d|\.\d)", read_early_year),
    Rule(r"(?<![\d.,¥$])(?:19[4-9]|20[0-4])\d(?![\d%A-Za-z]|[.,]\d)", read_bare_year),
    Rule(r"(?<![\d.])\d\d(?=年)", read_short_year, needs="年"),
]
