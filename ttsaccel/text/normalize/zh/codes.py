"""Chinese digits that are said one by one: phone numbers, rooms and codes."""

import re

from ttsaccel.text.normalize.rules import Match, Rule, any_of, followed_by, preceded_by
from ttsaccel.text.normalize.zh import words

LINK = r"(?:号码|号)?(?:就是|是|为|改为|改成|设为|变成|[后前末][三四六]位[是为]?)?[:： ]{0,3}[“\"「【(（#]?"
PHONE_CUE = (
    any_of("电话 手机 热线 座机 传真 分机 致电 拨打 拨通 拨 打 打给 打个 呼叫 客服 报警 联系 联系方式 转") + LINK
)
CODE_WORDS = any_of(
    """码 编号 单号 账号 帐号 账户 卡号 尾号 工号 学号 证号 序列号 型号 货号 批号 票号 座位号 流水号 快递号
    订单 邮编 口令 车牌 牌号 车次 航班 身份证 ID id QQ qq 微信 群号"""
)
CODE_CUE = CODE_WORDS + LINK + "[A-Za-z]{0,4}"
CODE_FOLLOWS = r"[ ，,(（]?[是为]?[您你我]?的?(?:验证码|取件码|密码)|次(?:列车|航班|高铁|动车)|航班|号(?:航班|列车)"
ROOM_CUE = any_of("房间 房号 门牌 宿舍 教室 病房 会议室 单元 号楼 栋 幢 座") + LINK
ROOM_FOLLOWS = r" ?号?(?:室|房|教室|病房|宿舍|寝室|会议室|办公室|包厢|包间)"
# Numbers that have become names, and what follows them then.
NAMES = {
    "985": "高校|大学|院校|工程|毕业|[、和/]211",
    "211": "高校|大学|院校|工程|毕业|[、和/]985",
    "996": "工作|加班|制",
    "618": "大促|有?活动|购物|期间|买|入手|的时候|当天",
    "315": "晚会|投诉|曝光",
}
HOTLINES = {"110", "119", "120", "122", "114", "12306", "12315", "12345", "10086", "10010"}
# The ranges that are kept for carriers, public services and banks, and words that stand near such a number.
SERVICE_NUMBER = re.compile(r"100\d\d|11185|12[13]\d\d|9[56]\d{3}")
SERVICE_WORDS = any_of("打 拨 电话 客服 热线 联系 咨询 投诉 举报 短信 来电 发来 发送 回复 查询 人工 问 移动 联通 电信")
AIRCRAFT = any_of("歼 轰 运 直 强 米格 图 伊尔 苏 安 雅克 东风 红旗")

START = r"(?<![\d¥$])(?<!\d[.,:-])"
END = r"(?![\d%]|[.,:-]\d)"


def is_quantity(match: Match) -> bool:
    return followed_by(rf" ?[多余]?{words.MEASURE}(?!车|警|话|取|行|头)|(?:k?[mg]|mAh|ml|V|W)(?![A-Za-z])", match)


def read_mobile(match: Match) -> str:
    if is_quantity(match) and match[0].endswith("000"):
        return match[0]
    spoken = words.phone_digits(match[0])
    return f"加{spoken}" if match[0].startswith("+") else spoken


def read_digits(match: Match) -> str:
    return words.digits(match[0])


def room_number(written: str) -> str:
    """Say 7-501 as 七杠五零一."""
    groups = [words.digits(group) if len(group) > 2 else words.number(group) for group in written.split("-")]
    return "杠".join(groups)


def read_figure(match: Match) -> str:
    """Read the chapter and number of 图3-2, which are no range and no score."""
    return match[0] if is_quantity(match) and not followed_by("[所中]", match) else room_number(match[0])


def read_room(match: Match) -> str:
    groups = match[0].split("-")
    has_room_cue = followed_by(ROOM_FOLLOWS, match) or (preceded_by(ROOM_CUE, match) and not is_quantity(match))
    if len(groups) == 2 and len(groups[0]) == len(groups[1]) > 2 and has_room_cue:  # 501-505室
        return "到".join(map(words.digits, groups))
    if has_room_cue and (len(groups[-1]) > 2 or len(groups) > 1):
        return room_number(match[0])
    is_address = (
        len(groups) == 2 and len(groups[1]) > 2 and preceded_by(r"(?:住在?|地址[是为:：]?|小区|花园|[A-Z])", match)
    )
    if (is_address and not is_quantity(match)) or (len(groups) > 2 and len(groups[-1]) > 2):
        return room_number(match[0])
    return match[0]


def is_service_number(match: Match) -> bool:
    written = match[0]
    if not SERVICE_NUMBER.fullmatch(written) or is_quantity(match) or followed_by("[多余]|左右|以[上下]", match):
        return False
    if written.endswith("00"):
        return preceded_by("电信|打给|拨打?|致电|找", match) or followed_by("号|客服|热线", match)
    if written in HOTLINES - {"12345"} and not preceded_by("[是为有共约达到了于]", match):
        return True
    clause = r"[^，。,；\d]{0,5}"
    return preceded_by(SERVICE_WORDS + clause, match) or followed_by(clause + SERVICE_WORDS, match)


def read_code(match: Match) -> str:
    written = match[0]
    if written == "618" and preceded_by("京东|天猫|淘宝|趁着?", match) and not is_quantity(match):
        return words.digits(written)
    if written in NAMES and (followed_by(NAMES[written], match) or preceded_by("(?:九八五|985)[、和/]", match)):
        return words.digits(written)
    if followed_by(CODE_FOLLOWS, match):
        return words.digits(written)
    is_round = written.endswith("00")
    if is_service_number(match) and not preceded_by(CODE_CUE, match):
        return words.phone_digits(written)
    if preceded_by(PHONE_CUE, match):
        is_number_to_call = written in HOTLINES or (len(written) > 4 and not is_round)
        if not is_quantity(match) and (
            is_number_to_call or not preceded_by(r"打|(?<![\d零一二三四五六七八九幺])转|手机", match)
        ):
            return words.phone_digits(written)
    if preceded_by(CODE_CUE, match) and not preceded_by("起码|页码|尺码|代码有", match):
        return written if is_quantity(match) and len(written) < 6 else words.digits(written)
    if written in HOTLINES and followed_by("报警|急救|热线|电话|客服|网站|官网|指挥|救护|民警", match):
        return words.phone_digits(written)
    if written in HOTLINES and preceded_by(rf"打{any_of(HOTLINES)}(?:或者?|和|、)", match):
        return words.phone_digits(written)
    if not written.isdecimal():
        return written
    if preceded_by(r"(?<![A-Za-z])(?!RMB|USD|CNY)[A-Z]{1,3}|波音", match):  # G1234, CA981
        return words.digits(written)
    is_long = len(written) >= 10 or (len(written) >= 8 and not preceded_by("[是为有共约达到了于口数额计]", match))
    if is_long and not is_round and not is_quantity(match):
        return words.digits(written)
    return written


def read_dotted(match: Match) -> str:
    """Read a version or a network address."""
    return "点".join(words.digits(part) if len(part) > 2 else words.number(part) for part in match[0].split("."))


def read_chain(match: Match) -> str:
    if followed_by(" ?=", match):
        return match[0]
    return words.digits(match[0]) if re.search(r"\d{3}|^\d(?:-\d)+$", match[0]) else room_number(match[0])


RULES = [
    Rule(r"(?:(?<=[图表])|(?<=公式))(?<![代发地]表)\d\d?-\d\d?(?![\d-])", read_figure, needs="-"),
    Rule(rf"{START}\d{{4}}(?: \d{{4}}){{3}}(?: \d{{3}})?{END}", read_digits),  # a bank card
    Rule(rf"{START}(?:\+?86[ -]?)?1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}{END}", read_mobile),
    Rule(
        rf"{START}(?:\+86[ -]?\d{{2,4}}|[(（]0\d{{2,3}}[)）]|0\d{{2,3}})[ –—-]{{0,2}}\d{{3,4}}[ -]?\d{{4}}(?!\d)",
        read_digits,
    ),
    Rule(rf"{START}[48]00[ -]\d{{3,4}}[ -]\d{{3,4}}{END}", read_digits),
    Rule(rf"{START}(?:1-)?[2-9]\d\d-\d{{3}}-\d{{4}}{END}", read_digits, needs="-"),  # a North American phone
    Rule(rf"{START}\d{{1,4}}(?:-\d{{1,4}}){{0,3}}{END}", read_room),
    Rule(rf"{START}(?:\d{{3,40}}(?:[ -]\d{{2,8}}){{0,5}}|\d\d?(?:-\d{{1,8}}){{1,4}}(?<=\d{{3}})){END}", read_code),
    Rule(rf"{START}\d{{1,12}}(?:-\d{{1,12}}){{2,12}}{END}", read_chain, needs="-"),
    Rule(r"(?<![\d.])\d{1,9}(?:\.\d{1,9}){2,8}(?!\d)", read_dotted, needs="."),
    Rule(rf"(?<![\d毫])({AIRCRAFT})-(\d{{3}})(?!\d)", lambda match: match[1] + words.digits(match[2]), needs="-"),
    Rule(rf"{START}(?!\d00)\d{{3}}(?=型)", read_digits, needs="型"),
    Rule(rf"(?<![\d毫])({AIRCRAFT})-(?=\d)", r"\1", needs="-"),  # as in 歼-20
    Rule(r"(?<!\d)(?:720|1080|2160)(?=[pP](?![A-Za-z]))", read_digits),
    Rule(r"(?<![A-Za-z])N[Oo]\. ?(\d{1,6})(?!\d)", r"第\1", needs="N"),
    Rule(rf"{START}[015-9][05](?=后(?![来面\d]))", read_digits, needs="后"),
]
