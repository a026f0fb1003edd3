"""The words of a sentence that carry its meaning."""

import re
import unicodedata

import regex

_PADDING = frozenset(re.findall(r"\w+", "a an the is are just really also usually normally generally typically please"))
_FILLERS = _PADDING | frozenset(
    re.findall(
        r"\w+",
        """this that these those it its they them their there here i we you your our my was were be been am do does did
        has have had of for at in on into to as so very always which""",
    )
)
# Marks belong to a word: in many scripts they are its vowels.
_WORD = r"-?\d+(?:[.,]\d+)*|[\p{L}\p{M}\p{Nl}\p{No}]+|[<>=+$€£%]"


def content_words(text: str) -> list[str]:
    """In order, in lower case, without fillers or a plural's s. Denials, numbers and comparisons are kept."""
    return _words(text, _WORD, _FILLERS)


def _words(text: str, pattern: str, dropped: frozenset[str]) -> list[str]:
    text = re.sub(r"n['’]t\b", " not", unicodedata.normalize("NFC", text.casefold()))
    words = regex.findall(pattern, re.sub(r"['’]s\b", "", text))
    return [word.removesuffix("s") if len(word) > 3 else word for word in words if word not in dropped]


def gist(text: str) -> str:
    """Equal for two sentences that differ only in case, punctuation, articles, plurals and padding."""
    named = re.sub(r"(?<=\w )A\b", "letterA", text)  # As in "plan A".
    return " ".join(_words(named, rf"{_WORD}|\p{{S}}", _PADDING)) or text
