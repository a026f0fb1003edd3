"""The words of a sentence that carry its meaning."""

import re

_PADDING = frozenset(re.findall(r"\w+", "a an the is are just really also usually normally generally typically please"))
_FILLERS = _PADDING | frozenset(
    re.findall(
        r"\w+",
        """this that these those it its they them their there here i we you your our my was were be been am do does did
        has have had of for at in on into to as so very always which""",
    )
)


def content_words(text: str, dropped: frozenset[str] = _FILLERS) -> list[str]:
    """In order, in lower case, without fillers or a plural's s. Denials, numbers and comparisons are kept."""
    text = re.sub(r"n['’]t\b", " not", text.casefold())
    words = re.findall(r"-?\d+(?:[.,]\d+)*|[^\W\d_]+|[<>=+$€£%]", re.sub(r"['’]s\b", "", text))
    return [word.removesuffix("s") if len(word) > 3 else word for word in words if word not in dropped]


def gist(text: str) -> str:
    """Equal for two sentences that differ only in case, punctuation, articles, plurals and padding."""
    named = re.sub(r"(?<=\w )A\b", "letterA", text)  # As in "plan A".
    return " ".join(content_words(named, _PADDING)) or text
