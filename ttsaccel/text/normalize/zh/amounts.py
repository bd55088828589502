"""Chinese measures, money and counted things."""

from ttsaccel.text.normalize.notation import ARC, SLASHED_LIST
from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by
from ttsaccel.text.normalize.zh import words
from ttsaccel.text.normalize.zh.words import MEASURE, NUMBER, POSITION, TO_MEASURE

# Each unit's name, and the ways that it is written after a number.
SPELLINGS = {
    "公里": "km Km KM",
    "米": "m",
    "分米": "dm",
    "厘米": "cm CM",
    "毫米": "mm MM",
    "微米": "µm um",
    "纳米": "nm",
    "平方公里": "km² km2",
    "平方米": "m² m2",
    "平方厘米": "cm² cm2",
    "平方毫米": "mm² mm2",
    "立方米": "m³ m3",
    "立方厘米": "cm³ cm3",
    "吨": "t",
    "千克": "kg Kg KG",
    "克": "g",
    "毫克": "mg",
    "微克": "µg ug",
    "磅": "lb lbs",
    "盎司": "oz",
    "升": "L l",
    "分升": "dL dl",
    "毫升": "ml mL ML",
    "小时": "h hr",
    "分钟": "min mins",
    "秒": "s sec",
    "毫秒": "ms",
    "微秒": "µs",
    "纳秒": "ns",
    "摄氏度": "°C °c",
    "华氏度": "°F",
    "度": "°",
    "赫兹": "Hz hz HZ",
    "千赫兹": "kHz KHz khz",
    "兆赫兹": "MHz Mhz mhz",
    "吉赫兹": "GHz Ghz ghz",
    "瓦": "W",
    "毫瓦": "mW",
    "千瓦": "kW KW kw",
    "兆瓦": "MW",
    "瓦时": "Wh",
    "千瓦时": "kWh KWh kwh KWH kW·h",
    "伏": "V",
    "毫伏": "mV",
    "千伏": "kV KV kv",
    "毫安": "mA",
    "安时": "Ah",
    "毫安时": "mAh mah MAH mAH",
    "欧姆": "Ω",
    "分贝": "dB db",
    "帕": "Pa",
    "百帕": "hPa",
    "千帕": "kPa",
    "兆帕": "MPa",
    "毫米汞柱": "mmHg",
    "毫摩尔": "mmol",
    "摩尔": "mol",
    "千卡": "kcal",
    "卡": "cal",
    "千焦": "kJ KJ",
    "牛米": "N·m Nm",
    "转每分钟": "rpm",
    "帧每秒": "fps FPS",
    "英里每小时": "mph",
    "公里每小时": "kph kmh",
    "千比特每秒": "kbps Kbps kbit/s Kbit/s",
    "兆比特每秒": "Mbps Mbit/s",
    "吉比特每秒": "Gbps Gbit/s",
    "像素": "px",
}
UNITS = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}
UNIT = rf"{any_of(UNITS)}(?![A-Za-z²³])"
CURRENCIES = {
    "¥": "元",
    "$": "美元",
    "US$": "美元",
    "HK$": "港元",
    "£": "英镑",
    "€": "欧元",
    "RMB": "元",
    "USD": "美元",
}
BEARINGS = {"N": "北纬", "S": "南纬", "E": "东经", "W": "西经"}
PHONE_BRANDS = any_of("苹果 小米 红米 荣耀 畅享 魅蓝")
RANGE = rf"(?P<amount>(?:负?{NUMBER}到)?负?{NUMBER}[万亿]{{0,2}}多?)"


def read_unit(match: Match) -> str:
    """Name the unit, and leave the digits for the rule that reads counted things."""
    if match["unit"] == "s" and match["amount"].isdecimal() and preceded_by(PHONE_BRANDS, match):
        return words.number(match["amount"]) + "s"
    if preceded_by("[A-Za-z]", match):  # a model's name, such as iPhone6s
        return match[0]
    measure = match["amount"] + UNITS[match["unit"]]
    if not match["per"]:
        return measure
    per = "每" + UNITS[match["per"]]
    return per + measure if match["per"] == "h" else measure + per  # a speed as upstream says it


def read_money(match: Match) -> str:
    currency = CURRENCIES[match["currency"]]
    if match["high"]:
        return f"{match['amount']}到{match['high']}{currency}"
    return match["amount"] + currency


def read_slash(match: Match) -> str:
    """Read the slash of a rate, as in 5元/斤."""
    return "每" if preceded_by(r"\d ?[\u4e00-\u9fff]{1,4}", match) else match[0]


def read_percentage(match: Match) -> str:
    whole = "百" if match[2] == "%" else "千"
    return f"{whole}分之{words.number(match[1])}"


def read_counted(match: Match) -> str:
    is_grade = preceded_by("[初高大]", match) and not followed_by("[米岁倍个度分点厘公毫万千百]", match)
    if is_grade or preceded_by(r"第 ?(?:\d{1,4}[到至、])?|星期|(?<![每一两])周|(?<![胜背肩担])负", match):
        return words.number(match[0])
    if followed_by(rf"(?:[到至]\d\d?)? ?{POSITION}(?!元)|次方|分之|[栋幢](?:\d|[零一二三四五六七八九])", match):
        return words.number(match[0])
    if followed_by("层|排|组|队", match) and preceded_by("[在住到去于下]", match):  # the second floor
        return words.number(match[0])
    return words.number(match[0], counts=True)


def read_arc(match: Match) -> str:
    return f"{match['minutes']}分" + (f"{match['seconds']}秒" if match["seconds"] else "")


def read_bearing(match: Match) -> str:
    """Write 31.2°N as 北纬31.2度."""
    bearing = BEARINGS[match[2]]
    degrees = match[1].replace("°", "度") + "度"
    return degrees if preceded_by(f"{bearing} ?", match) else bearing + degrees


def read_amperes(match: Match) -> str:
    """Read a current, but not the 2A that ends a name in Latin letters."""
    ends_name = preceded_by("[A-Z][a-z]{2,20} ?", match) and not followed_by(" ?(?:的?电|快?充|输[出入])", match)
    return words.number(match[1]) + ("A" if ends_name else "安")


def read_fraction(match: Match) -> str:
    if match["whole"]:
        return f"{words.number(match['whole'])}又{words.number(match['bottom'])}分之{words.number(match['top'])}"
    return f"{words.number(match['bottom'])}分之{words.number(match['top'])}"


RULES = [
    Rule(ARC, read_arc, needs="°"),
    Rule(rf"((?:{NUMBER}°?到)?{NUMBER})° ?([NSEW])(?![A-Za-z])", read_bearing, needs="°"),
    Rule(SLASHED_LIST, lambda match: match[0].replace("/", "、"), needs="/"),
    Rule(r"(?<=[A-Z]-)(\d{1,4})/(?=\d)", r"\1、", needs="/"),  # two models, as in F-15/16
    # Two values of one thing, as in 128/256GB, and a mark, as in 4.5/5分.
    Rule(rf"(?<![\d/.])([1-9]\d{{1,3}})/(?=[1-9]\d{{1,3}} ?(?:{UNIT}|[GT]B?(?![A-Za-z])))", r"\1、", needs="/"),
    Rule(r"(?<![\d/.])(\d\d?(?:\.\d)?)/(5|10|100)分(?![钟之配给成])", r"\1分，满分\2分", needs="/"),
    Rule(
        rf"(?P<currency>{any_of(CURRENCIES)}) ?(?P<amount>{NUMBER}[万亿]{{0,2}})"
        rf"(?:到(?P=currency)?(?P<high>{NUMBER}[万亿]{{0,2}}))?[美欧]?元?",
        read_money,
    ),
    Rule(rf"({NUMBER}) ?([$£€¥])", lambda match: match[1] + CURRENCIES[match[2]], needs="$£€¥"),
    Rule(rf"({NUMBER})/({NUMBER}) ?mmHg", r"\1、\2mmHg", needs="/"),
    Rule(r"(?<=\d)g(?=的?(?:网|手机|流量|信号|内存|运存|硬盘|版))", "G", needs="g"),
    Rule(r"(?<=\d)W(?=像素|象素|摄像|色|粉丝|[人元块])", "万", needs="W"),
    Rule(rf"{RANGE} ?(?P<unit>{UNIT})(?:/(?P<per>{UNIT}))?", read_unit),
    Rule(r"(?<![\d.])(\d{1,3}(?:\.\d\d?)?)w(?![A-Za-z])", r"\1万", needs="w"),
    Rule(r"(?<![\d.])(\d\.\d|[1235])A(?![A-Za-z级景股游大])", read_amperes, needs="A"),
    Rule(rf" ?/ ?(?={MEASURE}|月|日|{UNIT})", read_slash, "/"),
    Rule(rf"(?<=每){UNIT}", lambda match: UNITS[match[0]], needs="每"),
    Rule(rf"({NUMBER}) ?([%‰])", read_percentage, "%‰"),
    Rule(r"(?<![\d/.])(?:(?P<whole>\d{1,3}) )?(?P<top>\d{1,3})/(?P<bottom>\d{1,4})(?![\d/]|\.\d)", read_fraction, "/"),
    Rule(rf"{NUMBER}(?={TO_MEASURE}(?:{MEASURE}|{POSITION}|{any_of(SPELLINGS)}))", read_counted),
    Rule(r"(?<=[A-Za-z])2(?=[\u4e00-\u9fff])", "二", needs="2"),  # it ends a name, and counts nothing
    Rule(r"(?<![\d.])\d{1,9}\.\d{1,9}(?=[A-Za-z])", lambda match: words.number(match[0]), needs="."),
    # wetext would take these for dates or codes, and says 两 after 第.
    Rule(
        rf"(?<=第)\d+|(?<![\d.,])(?<![A-Za-z]-)(?=[\d,]{{3}}|\d\d?\.\d){NUMBER}(?![A-Za-z@])",
        lambda match: words.number(match[0]),
    ),
]

# For the digits that wetext skips, and for all that are left if it cannot be used.
PLAIN_NUMBERS = [Rule(NUMBER, lambda match: words.number(match[0]))]
