"""The words of a sentence that carry its meaning."""

import re

_FILLERS = frozenset(
    re.findall(
        r"\w+",
        """a an the this that these those it its they them their there here i we you your our my is are was were be
        been am do does did has have had of for at in on into to as so just really very also usually normally generally
        typically always please which""",
    )
)


def content_words(text: str) -> list[str]:
    """In order, in lower case, without fillers or a plural's s. Denials, numbers and comparisons are kept."""
    text = re.sub(r"n['’]t\b", " not", text.casefold())
    words = re.findall(r"-?\d+(?:[.,]\d+)*|[^\W\d_]+|[<>=+$€£%]", re.sub(r"['’]s\b", "", text))
    return [word.removesuffix("s") if len(word) > 3 else word for word in words if word not in _FILLERS]
