"""A spreadsheet's cell as its number format shows it: 0.95 as 95%, and 19.9 as $19.90."""

import datetime
import itertools
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from agents.tables.rows import as_text

_DIGITS = re.compile(r"[#0?][#0?,]*(?:\.[#0?]*,*)?|(?<![a-z])\.[#0?]+,*", re.I)
_TOKEN = re.compile(rf'"[^"]*"|\[[^\]]*\]|[\\_*].|AM/PM|General|{_DIGITS.pattern}|y+|m+|d+|h+|s+|.', re.I)
_GROUP_MARKS = " \u00a0\u202f'’,."
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
# Excel shows these two in the order of the reader's own country, which the file does not record.
_LOCAL_DATES = ("mm-dd-yy", "m/d/yy h:mm")
_DATE_PARTS = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "dddd": "%A", "ddd": "%a", "am/pm": "%p"}


def displayed(value: object, number_format: str) -> str:
    """A format that is not followed here, such as a fraction's, gives the plain value."""
    if isinstance(value, datetime.datetime | datetime.time) and number_format not in _LOCAL_DATES:
        return _date(value, _sections(number_format)[0])
    if isinstance(value, bool) or not isinstance(value, int | float):
        return as_text(value)
    plain = str(value) if isinstance(value, int) else f"{value:.15g}"
    if number_format in ("General", "@"):
        return plain
    sections = _sections(number_format)
    own = 1 if value < 0 and sections[1:] else 2 if value == 0 and sections[2:] else 0
    tokens = sections[own]
    if {"/", "E", "e", "@"} & set(tokens) or any(token[:2] in ("[<", "[>", "[=") for token in tokens):
        return plain
    sign = "-" if value < 0 and not (own and any(_literal(token) in ("-", "(") for token in tokens)) else ""
    text = _number(abs(Decimal(plain)) * 100 ** tokens.count("%"), tokens)
    return sign + " ".join(text.split()) if re.search(r"\d", text) else plain


def _sections(number_format: str) -> list[list[str]]:
    """The tokens for positive numbers, then perhaps for negative ones and for zero."""
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    if token.startswith("["):  # A currency as in [$€-407], or a colour.
        return re.split(r"[-\]]", token[2:])[0] if token.startswith("[$") else ""
    return "" if token[0] in "_*" else token[1:] if token[0] == "\\" else token.strip('"')


def _number(number: Decimal, tokens: list[str]) -> str:
    """Return the number as the tokens show it. Text may stand between its digits, as in 000-000 or # ##0.00."""
    parts = [f"{number.normalize():f}" if token.lower() == "general" else _literal(token) for token in tokens]
    places = [index for index, token in enumerate(tokens) if _DIGITS.fullmatch(token)]
    if not places:
        return "".join(parts)
    whole, fraction = _rounded(number, "".join(tokens[index] for index in places))
    groups = [tokens[places[0]].partition(".")[0]]
    gaps = []
    for previous, index in itertools.pairwise(places):
        if "." in tokens[previous]:
            break
        groups.append(tokens[index].partition(".")[0])
        gaps.append("".join(parts[previous + 1 : index]))
    if gaps:
        whole = _with_gaps(whole.replace(",", ""), groups, gaps)
    return "".join([*parts[: places[0]], whole, fraction, *parts[places[-1] + 1 :]])


def _rounded(number: Decimal, pattern: str) -> tuple[str, str]:
    """Return the whole part and the fraction that a pattern such as #,##0.00 shows, as in ("1,234", ".50")."""
    whole, _, fraction = pattern.partition(".")
    scaling_commas = len(whole) - len(whole.rstrip(",")) + fraction.count(",")  # Each one divides by a thousand.
    decimals = len(fraction.replace(",", ""))
    rounded = _ROUNDING.quantize(number / 1000**scaling_commas, Decimal(1).scaleb(-decimals))
    before, _, after = format(rounded, ",f" if "," in whole.rstrip(",") else "f").partition(".")
    after = after.rstrip("0").ljust(fraction.count("0"), "0")
    return before.zfill(whole.count("0")), f".{after}" if after else ""


def _with_gaps(digits: str, groups: list[str], gaps: list[str]) -> str:
    """Fill the groups of a pattern with digits from the right, and put the text of `gaps` between them."""
    mark = gaps[0]
    in_threes = all(len(group) == 3 for group in groups[1:]) and "0" not in "".join(groups[:-1])
    if in_threes and set(gaps) == {mark} and mark in set(_GROUP_MARKS):
        # The mark separates thousands. A point would be read as the decimal point, so a comma stands for it.
        return f"{int(digits):,}".replace(",", "," if mark == "." else mark)
    text = ""
    for group, gap in zip(reversed(groups[1:]), reversed(gaps), strict=True):
        start = max(0, len(digits) - len(group))
        text = gap + digits[start:] + text
        digits = digits[:start]
    return (digits + text).lstrip(_GROUP_MARKS)


def _date(moment: datetime.datetime | datetime.time, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    letters = [(index, code[0]) for index, code in enumerate(codes) if code[0] in "ymdhs"]
    fields = {"m": "%m", "d": "%d", "h": "%I" if "am/pm" in codes else "%H", "s": "%S"}
    parts = [
        moment.strftime(_DATE_PARTS[code]) if code in _DATE_PARTS else _literal(token)
        for code, token in zip(codes, tokens, strict=True)
    ]
    for at, (index, letter) in enumerate(letters):
        if codes[index] not in _DATE_PARTS and letter in fields:
            minutes = letter == "m" and (
                (at and letters[at - 1][1] == "h") or "s" in dict(letters[at + 1 : at + 2]).values()
            )
            parts[index] = str(int(moment.strftime("%M" if minutes else fields[letter]))).zfill(len(codes[index]))
    return "".join(parts).removesuffix(" 0:00:00").removesuffix(" 00:00:00") if letters else as_text(moment)
