"""Reads the number in a value such as "$1,299.00", "9,50 €" or "12 kg", for comparing only."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

import regex

DecimalMark = Literal[".", ","]
_CURRENCY = regex.compile(
    r"(?:[A-Z]{1,3} ?)?\p{Sc}|円|元|(?i:USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|RMB|INR|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|"
    r"KRW|SGD|HKD|ZAR|AED|TRY|THB|MYR|IDR|PHP|VND|TWD|ILS|RON|UAH|NGN|(?:rs|kr|fr|rp)\.?|zł|kč|euros?|dollars?)"
)
_AMOUNT = regex.compile(
    r"(?i:from |ab |ca\. |approx\.? |about |~ ?)?(?P<sign>[-−+])?"
    rf"(?:(?P<currency>{_CURRENCY.pattern}|RM|R(?= )) ?(?P<sign>[-−])?)?"
    r"(?P<digits>[0-9](?:[0-9.,'’ ]*[0-9])?|\.[0-9]+)(?P<exponent>[eE][-+][0-9]{1,2})?(?:[.,/][-–—])?"
    rf"(?: ?(?P<currency>{_CURRENCY.pattern})(?!\p{{L}}))?(?P<rest>\D*|\D+[23])"
)
_UNIT = regex.compile(r' ?(?:[%"]|(?:fl\.? )?°?\p{L}{1,12}[23]?(?:/\p{L}{1,8})?\.?)|')
_NAME = re.compile(r"(?!(?:[KMGT]B|[KM]?G|M?L|[CM]M|OZ|LBS?|K?W|V|MP)$)[A-Z]+")  # As in 3M, 2XL and 4K.
_MULTIPLES = {"k": "1e3", "m": "1e6", "million": "1e6", "bn": "1e9", "billion": "1e9"}
# Thousands come in threes, or in India's twos before the last three. A leading zero makes a code, such as 007.
_DIGITS = {
    mark: re.compile(
        rf"(0|0\d(?=[{mark}]\d\d$)|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})?(?:[{mark}](\d+))?"
    )
    for mark, group in ((".", "[,'’ ]"), (",", "[.'’ ]"))
}
_SYNONYMS = {
    "us$": "$",
    "us $": "$",
    "usd": "$",
    "dollar": "$",
    "eur": "€",
    "euro": "€",
    "gbp": "£",
    "jpy": "¥",
    "円": "¥",
}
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
    is_money: bool = False

    def in_base_unit(self) -> "Amount":
        """Weights in grams, volumes in millilitres, lengths in millimetres and storage in gigabytes."""
        size, base = _BASE_UNITS.get(self.unit, (1, self.unit))
        return replace(self, number=self.number * size, unit=base)

    def same_as(self, other: "Amount") -> bool:
        """A bare number is taken to be in the other's unit."""
        return self.in_base_unit() == other.in_base_unit() if self.unit and other.unit else self.number == other.number


def read_amount(text: str, mark: DecimalMark = ".") -> Amount | None:
    """The amount that is the whole of `text`, or None.

    `mark` is the decimal mark to assume where the digits could be read either way, as in 1.250 or 1,250.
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
    if not ((found := _AMOUNT.fullmatch(text)) and (one := _one_of(found["currency"] or "", found["rest"]))):
        return {}
    sign = "-" if found["sign"] in ("-", "−") else ""
    readings: dict[DecimalMark, Amount] = {}
    marks: tuple[DecimalMark, ...] = (".", ",")
    for mark in marks:
        if parts := _DIGITS[mark].fullmatch(found["digits"]):
            number = f"{sign}{re.sub('[^0-9]', '', parts[1] or '') or 0}.{parts[2] or 0}{found['exponent'] or ''}"
            readings[mark] = replace(one, number=Decimal(number) * one.number)
    return readings


def _one_of(currency: str, rest: str) -> Amount | None:
    """What 1 would be, with this currency and this text after it. A price may have any words, as in "£5 + VAT"."""
    unit, currency = (re.sub(r"(?<=\w\w)s$", "", each.strip().casefold().rstrip(".")) for each in (rest, currency))
    if currency == "¢" or (not currency and unit == "cent"):
        return Amount(Decimal("0.01"), "$", True)
    if currency:
        return Amount(Decimal(_MULTIPLES.get(unit, 1)), _SYNONYMS.get(currency, currency), True)
    return (
        Amount(Decimal(1), _SYNONYMS.get(unit, unit)) if _UNIT.fullmatch(rest) and not _NAME.fullmatch(rest) else None
    )
