"""Chinese numbers, from digits to characters and back. eSpeak gives digits the wrong tones, and says "%" in English."""

import re

_ONE_BY_ONE = str.maketrans("0123456789", "零一二三四五六七八九")
_DIGITS = str.maketrans("零〇幺一二三四五六七八九", "001123456789")
_NUMBER = r"\d+(?:\.\d+)?"
_SUM = r"\d+(?:,\d{3})*(?:\.\d+)?[万亿]?"
_MEASURES = "个位杯份张件次天周台辆本只人间瓶碗种块元岁晚"
_NO_UNIT = rf"(?!\.?\d| ?(?:[{_MEASURES}万亿年米克吨%]|[美欧日港]元|英镑|公[斤里]))"
_CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
_NUMERAL = "零〇幺一二两三四五六七八九十百千万亿"
_NO_NUMBER = "(?:星期|礼拜|(?<![一两二三四五六七八九十])周)[一二三四五六]|(?<=[有好大小多少快慢早晚差])一点|一点[点儿]"
_A_YEAR = r"(?:1\d|20)\d\d"
_RECENT_YEAR = r"(?:19|20)\d\d"
_IN_GROUPS = r"(?:\d{3,4}[- ])+\d{4,8}"
_A_LINE = r"1[3-9]\d{9}|[48]00\d{7}"  # a mobile or a free number, however round
_IN_WORDS = re.compile(
    rf"(?P<kept>{_NO_NUMBER})|[{_NUMERAL}]+(?:点[零一二三四五六七八九]++(?![十分刻]))?"
    rf"(?P<counted>(?=[{_MEASURES}号月日年点度秒]|分钟|小时|公[斤里]))?"
)


def spelled_out(text: str) -> str:
    text = re.sub(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?!\d)", lambda d: f"{d[1]}年{int(d[2])}月{int(d[3])}日", text)
    text = re.sub(r"(?<!\d)([01]?\d|2[0-4])[:：]([0-5]\d)(?!\d)", _time_of_day, text)
    text = re.sub(rf"([¥￥$€£])({_SUM}(?:[-~～–]{_SUM})?)元?", _price, text)
    text = re.sub(rf"(?<![\d-])({_RECENT_YEAR})-({_RECENT_YEAR})(?!-){_NO_UNIT}", r"\1到\2年", text)
    text = re.sub(r"(?<![\d-])([1-9]\d\d0)-([1-9]\d\d0)(?![\d-])", _rising_range, text)
    text = re.sub(rf"(?<![\d.,])(?:{_IN_GROUPS}|0\d+|{_A_LINE}|\d{{7,}}(?<!0000)){_NO_UNIT}", _dictated, text)
    text = re.sub(rf"(?:(?<=[号码])|(?<=[号码][是为：:])|(?<=拨打)) ?\d{{3,}}{_NO_UNIT}", _dictated, text)
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    text = re.sub(rf"(?<![\d.有了]){_A_YEAR}(?=(?:[-~～–到至]\d{{4}})? ?年(?![前历多]))", _year, text)
    text = re.sub(r"(?<=[零一二三四五六七八九])[-~～–](?=[一二])", "到", text)
    text = re.sub(r"(?<=[\d分点]) ?[-~～–] ?(?=\d)", "到", text)
    text = re.sub(rf"-(?={_NUMBER} ?(?:℃|°|度))", "零下", text)
    text = re.sub(r"(?<![a-zA-Z])-(?=\d)", "负", text)
    text = re.sub(r"(?<=\d) ?(?:℃|°C?)", "度", text)
    text = re.sub(rf"((?:{_NUMBER}到)?{_NUMBER}) ?[%％]", r"百分之\1", text)
    text = re.sub(r"(\d+)/(\d+)", r"\2分之\1", text)
    text = re.sub(rf"(?<![\d.第])(?<!第 )2(?= ?(?:[{_MEASURES}点千万亿]|分钟|小时|公[斤里]))", "两", text)
    return re.sub(_NUMBER, _amount, text)


def in_digits(text: str) -> str:
    """A lone numeral counts only before a measure word, since "一起" and "十分" are no numbers."""
    return _IN_WORDS.sub(_as_digits, text)


def _rising_range(ends: re.Match[str]) -> str:
    return f"{ends[1]}到{ends[2]}" if ends[1] < ends[2] else ends[0]


def _time_of_day(time: re.Match[str]) -> str:
    hour, minute = int(time[1]), int(time[2])
    return f"{hour}点" + (f"{'零' * (minute < 10)}{minute}分" if minute else "")


def _price(price: re.Match[str]) -> str:
    return price[2] + _CURRENCIES[price[1]]


def _year(year: re.Match[str]) -> str:
    return year[0].translate(_ONE_BY_ONE)


def _dictated(digits: re.Match[str]) -> str:
    return re.sub("[- ]", "，", digits[0].strip()).translate(_ONE_BY_ONE).replace("一", "幺")


def _amount(number: re.Match[str]) -> str:
    import cn2an

    try:
        return str(cn2an.an2cn(number[0]))
    except ValueError:  # it is too long to have a name
        return number[0].translate(_ONE_BY_ONE)


def _as_digits(found: re.Match[str]) -> str:
    import cn2an

    words = found[0]
    if found["kept"] or (len(words) == 1 and found["counted"] is None):
        return words
    if len(words) == 2 and found["counted"] is not None and words.translate(_DIGITS | {ord("两"): "2"}).isascii():
        return words  # "三四个" is three or four
    if (digits := words.translate(_DIGITS)).isascii():
        return digits
    try:
        return f"{cn2an.cn2an(words, 'normal'):f}".rstrip("0").rstrip(".")
    except ValueError:
        return words
