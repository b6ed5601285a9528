"""A stored number as its cell's format shows it, but never rounded, and with dates in ISO form."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache, lru_cache

_BUILT_IN = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    46: "[h]:mm:ss",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00"),
    **dict.fromkeys((*range(14, 18), 22, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((*range(18, 22), *range(32, 36), 45, 47), "h:mm"),
}
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|.', re.IGNORECASE | re.DOTALL)
_DIGITS = ("0", "#", "?")
_DAY = 86_400


def built_in(number: int) -> str:
    return _BUILT_IN.get(number, "General")


@cache
def formatter(code: str, from_1904: bool = False) -> Callable[[str], str]:
    """It takes the number as a file writes it, and returns any other text as it is."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    signs = {token.lower() for token in sections[0]}
    if signs <= {"general", "@"}:
        return _plain
    if any(re.fullmatch(r"\[(h+|m+|s+)\]", sign) for sign in signs):
        show: Callable[[float], str] = _duration
    elif signs & set("ymdhs") and not re.match(r"[#0]", code):  # "0.00 USD" is no date.
        show = _moment(from_1904, dated=bool(signs & set("yd")) or not signs & set("hs"))
    elif signs & set("e/") or re.search(r"\[[<>=]", code):
        return _plain  # Powers of ten, fractions and conditions say no more than the number.
    else:
        show = _signed(*(_amount(section) for section in sections[:2] if section))

    @lru_cache(maxsize=4096)
    def formatted(stored: str) -> str:
        try:
            return show(float(stored))
        except (ValueError, OverflowError):
            return stored

    return formatted


def _plain(stored: str) -> str:
    """Excel stores 17 digits, as in 0.30000000000000004, and shows 15."""
    if len(stored) < 16:
        return stored.removesuffix(".0")
    try:
        return stored if stored.isdecimal() else f"{float(stored):.15g}"
    except ValueError:
        return stored


def _duration(days: float) -> str:
    minutes, seconds = divmod(round(abs(days) * _DAY), 60)
    return f"{'-' * (days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def _moment(from_1904: bool, *, dated: bool) -> Callable[[float], str]:
    epoch = datetime.fromisoformat("1904-01-01" if from_1904 else "1899-12-30")

    def show(days: float) -> str:
        # Excel counts a 29 February 1900, which never was.
        early = not from_1904 and 1 <= days < 60
        moment = str(epoch + timedelta(early, round(days * _DAY)))
        return moment.removesuffix(" 00:00:00") if dated else moment[11:]

    return show


def _signed(
    positive: Callable[[float], str], negative: Callable[[float], str] | None = None
) -> Callable[[float], str]:
    def show(number: float) -> str:
        if number >= 0:
            return positive(number)
        # Red, or brackets, become a minus sign.
        return "-" + (negative or positive)(-number).strip("()-").replace("(", "").replace("-", "")

    return show


def _amount(tokens: list[str]) -> Callable[[float], str]:
    places = [n for n, token in enumerate(tokens) if token in _DIGITS or token.lower() == "general"]
    if not places:
        return lambda number: f"{number:.15g}"
    before, pattern, after = (
        tokens[: places[0]],
        tokens[places[0] : places[-1] + 1],
        tokens[places[-1] + 1 :],
    )
    if before[-1:] == ["."]:
        pattern.insert(0, before.pop())
    thousands = next((n for n, token in enumerate(after) if token != ","), len(after))
    scale = 100 ** tokens.count("%") / 1000**thousands
    prefix, suffix = ("".join(map(_literal, part)) for part in (before, after[thousands:]))
    prefix, suffix = prefix.lstrip(), suffix.rstrip()
    whole, _, fraction = "".join(map(_literal, pattern)).partition(".")
    if re.search(r"[- ()]", whole):
        return lambda number: prefix + _in_template(whole, number) + suffix
    width, decimals = whole.count("0"), fraction.count("0")
    form = ",.15g" if "," in whole else ".15g"

    def show(number: float) -> str:
        digits, _, part = format(number * scale, form).partition(".")
        if (part or decimals) and "e" not in digits:
            return f"{prefix}{digits.zfill(width)}.{part.ljust(decimals, '0')}{suffix}"
        return f"{prefix}{digits.zfill(width)}{suffix}"

    return show


def _in_template(template: str, number: float) -> str:
    """As a telephone number is in (000) 000-0000."""
    if number % 1:
        return f"{number:.15g}"
    digits, shown = list(f"{number:.0f}"), []
    for sign in reversed(template):
        shown.append(sign if sign not in _DIGITS else digits.pop() if digits else sign.strip("#?"))
    return "".join([*digits, *reversed(shown)]).strip()


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")
