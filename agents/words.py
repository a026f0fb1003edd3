"""What can be told of a sentence from its words alone."""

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
_PLACEHOLDERS = ("", "n/a", "n.a", "tba", "tbc", "tbd", "todo", "unknown")
_UNSURE = re.compile(
    r"""(?: \W | \b(?:sorry|u+[mh]+|hm+|well|oh|honestly|actually|really|just|good\ question|afraid|that
                 |i'?m|i|am|we're|we|are|have)\b )*
    (?: (?:do|would)\ ?n[o']?t\ (?:really\ |think\ i\ )?(?:know|remember) | can\ ?n?[o']?t\ (?:say|tell|remember)
      | (?:do\ ?n[o']?t\ have|no)\ (?:th\w+\ |any\ |an?\ )?(?:idea|clue|information|info|answer)
      | not\ (?:really\ |quite\ )?(?:sure|certain) | unsure | dunno | idk | who\ knows
      | keep\ looking | try\ harder | ask\ some(?:one|body)(?:\ else)? | let\ me\ (?:check|find\ out) )
    (?: \ (?:if|whether|where|what|when|which|how|about)\b[^,.;!]*
      | (?:\ (?:on|to|that|this|it|one|the|answer|question|either|yet|sorry|right\ now|at\ all))* )
    \ *(?:[^\w\ ]|$)""",
    re.VERBOSE,
)
_SUBSTANCE = re.compile(
    r"[\d|]|\b(?:but|though|yes|no(?! idea| clue)|think|guess|probably|maybe|perhaps|try|look|see|use|in|at|on|by|under"
    r"|(?:is|are|costs?|takes?)(?! not my))\b"
)
_VERDICT = re.compile(r"\W*(?:yes|no|yeah|nope|not)\b", re.IGNORECASE)
CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|from today|instead|stopped|moved|changed|update|correction|actually)\b",
    re.IGNORECASE,
)
"""Words with which people say that something is no longer as it was."""


def content_words(text: str) -> list[str]:
    """In order, in lower case, without fillers or a plural's s. Denials, numbers and comparisons are kept."""
    words = regex.findall(_WORD, _spelt_out(text.casefold()))
    return [word.removesuffix("s") if len(word) > 3 else word for word in words if word not in _FILLERS]


def _spelt_out(text: str) -> str:
    return re.sub(r"['’]s\b", "", re.sub(r"n['’]t\b", " not", unicodedata.normalize("NFC", text)))


def gist(text: str) -> str:
    """Equal for two sentences that differ only in capitals, articles, plurals, padding and the final full stop.

    Whatever may change the meaning is kept: other punctuation, and the case of "US", "HTTPS" or "5 mW".
    """
    sentence = _spelt_out(text.lower() if text.isupper() else text).strip(' \n"“”').rstrip(".! ")
    words: list[str] = []
    for token in regex.findall(rf"{_WORD}|\S", sentence):
        is_unit = bool(words) and words[-1][-1].isdigit() and len(token) < 3 and token.lower() not in ("is", "an")
        if is_unit or token[1:] != token[1:].lower() or (token == "A" and words):
            words.append(token)
        elif token.lower() not in _PADDING:
            words.append(re.sub(r"^(.*[aeiouy].*[^siu])s$", r"\1", token.lower()) if len(token) > 3 else token.lower())
    return " ".join(words) or text


def is_non_answer(text: str) -> bool:
    """Return whether advice is a placeholder such as "N/A", or says only that its author does not know.

    "No idea, sorry" does. "Not sure, try A" is an answer, and so is a refusal: "Sorry, we can't help with that."
    """
    text = text.casefold().replace("’", "'").strip()
    unsure = _UNSURE.match(text)
    if unsure:
        return not _SUBSTANCE.search(text[unsure.end() :])
    return text.strip(" \n.?!-–—…_()[]") in _PLACEHOLDERS


def answers(text: str, question: str) -> bool:
    """Whether advice speaks to a question, as "No, not any more" does. "Keep it short" is only a hint."""
    shared = set(content_words(text)) & set(content_words(question))
    return bool(_VERDICT.match(text) or CHANGE.search(text) or shared)
