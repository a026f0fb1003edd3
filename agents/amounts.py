"""Reads the number in a value such as "$1,299.00", "9,50 €" or "12 kg", for comparing only."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import regex

DecimalMark = Literal[".", ","]
_CURRENCY_CODES = "USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|KRW|SGD|HKD|ZAR|AED|TRY"
_CURRENCY = regex.compile(rf"[A-Z]{{0,3}}\p{{Sc}}|(?i:{_CURRENCY_CODES}|(?:rs|kr|fr)\.?|zł|kč|euros?|dollars?)|円|元")
_AMOUNT = regex.compile(
    rf"""(?P<sign>[-−+])?(?:(?P<unit>{_CURRENCY.pattern})\ ?(?P<sign>[-−])?)?
    (?P<digits>[0-9](?:[0-9.,'’ ]*[0-9])?|\.[0-9]+)(?P<exponent>[eE][-+]\d{{1,2}})?(?:[.,]-)?
    (?:\ ?(?P<unit>{_CURRENCY.pattern}|[%"]|(?:fl\.?\ )?°?\p{{L}}{{1,12}}[23]?(?:/\p{{L}}{{1,8}})?\.?))?""",
    regex.VERBOSE,
)
# Thousands come in threes, or in India's twos before the last three. A leading zero makes a code, such as 007.
_DIGITS = {
    mark: re.compile(rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})?(?:[{mark}](\d+))?")
    for mark, group in ((".", "[,'’ ]"), (",", "[.'’ ]"))
}
_SYNONYMS = {"us$": "$", "usd": "$", "dollar": "$", "eur": "€", "euro": "€", "gbp": "£", "jpy": "¥", "円": "¥"}
_SYNONYMS |= {"gram": "g", "kilogram": "kg", "kilo": "kg", "litre": "l", "liter": "l", "pound": "lb", "ounce": "oz"}
_SYNONYMS |= {"metre": "m", "meter": "m", "inch": "in", "inche": "in", '"': "in", "percent": "%"}
_SCALES = {
    "g": {"mg": "0.001", "kg": "1000", "oz": "28.349523125", "lb": "453.59237"},
    "ml": {"cl": "10", "dl": "100", "l": "1000"},
    "mm": {"cm": "10", "m": "1000", "km": "1000000", "in": "25.4", "ft": "304.8"},
    "gb": {"mb": "0.001", "tb": "1000"},
}
_BASE_UNITS = {unit: (Decimal(size), base) for base, sizes in _SCALES.items() for unit, size in sizes.items()}


@dataclass(frozen=True)
class Amount:
    number: Decimal
    unit: str
    """In one spelling, so that "USD" and "$" are equal. Empty for a bare number."""

    @property
    def is_money(self) -> bool:
        return bool(_CURRENCY.fullmatch(self.unit) or _CURRENCY.fullmatch(self.unit.upper()))

    def in_base_unit(self) -> "Amount":
        """Weights in grams, volumes in millilitres, lengths in millimetres and storage in gigabytes."""
        size, base = _BASE_UNITS.get(self.unit, (1, self.unit))
        return Amount(self.number * size, base)

    def same_as(self, other: "Amount") -> bool:
        """A bare number is taken to be in the other's unit."""
        return self.in_base_unit() == other.in_base_unit() if self.unit and other.unit else self.number == other.number


def read_amount(text: str, mark: DecimalMark = ".") -> Amount | None:
    """The amount that is the whole of `text`, or None.

    `mark` is the decimal mark to assume where the digits could be read either way, as in 1.250 or 1,250. With a
    currency those are thousands.
    """
    readings = _readings(text)
    return readings.get(mark) or next(iter(readings.values()), None)


def decimal_marks(text: str) -> set[DecimalMark]:
    """The marks that `text` could have as its decimal one: both for 1.250, one for 9,50, and none for 12 or a word."""
    readings = _readings(text)
    return set() if len(readings) == 2 and readings["."] == readings[","] else set(readings)


def _readings(text: str) -> dict[DecimalMark, Amount]:
    text = unicodedata.normalize("NFKC", text).strip()
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    if not (found := _AMOUNT.fullmatch(text)):
        return {}
    written, sign = found["unit"] or "", "-" if found["sign"] in ("-", "−") else ""
    unit = re.sub(r"(?<=\w\w)s$", "", written.casefold().rstrip("."))
    readings: dict[DecimalMark, Amount] = {}
    marks: tuple[DecimalMark, ...] = (".", ",")
    for mark in marks:
        if parts := _DIGITS[mark].fullmatch(found["digits"]):
            number = f"{sign}{re.sub('[^0-9]', '', parts[1] or '') or 0}.{parts[2] or 0}{found['exponent'] or ''}"
            readings[mark] = Amount(Decimal(number), _SYNONYMS.get(unit, unit))
    if len(readings) == 2 and _CURRENCY.fullmatch(written):
        return dict.fromkeys(marks, max(readings.values(), key=lambda amount: abs(amount.number)))
    return readings
