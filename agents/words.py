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
_UNSURE = re.compile(
    r"""(?: \W | \b(?:sorry|u+[mh]+|hm+|well|oh|honestly|actually|really|just|good\ question|afraid)\b
          | \b(?:i'm|im|i|am|we're|we|are|have)\b )*
    (?: (?: (?:do|would)\ ?n[o']?t\ (?:really\ )?(?:know|remember)
          | (?:can\ ?not|can'?t|could\ ?n[o']?t)\ (?:say|tell|help|answer|remember)
          | no\ (?:idea|clue) | not\ (?:really\ |quite\ )?(?:sure|certain) | unsure | dunno | idk | who\ knows
          | keep\ looking | try\ harder | ask\ some(?:one|body) | let\ me\ (?:check|find\ out) )\b
      | (?:pass|skip)\W*$ )""",
    re.VERBOSE,
)
_GUESS = re.compile(r"[\d|]|\b(?:but|though|yes|no(?! idea| clue)|think|guess|probably|maybe|perhaps|try|is|are)\b")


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
    """Whether advice says only that its author does not know. "No idea, sorry" does; "Not sure, try A" does not."""
    text = text.casefold().replace("’", "'")
    if not (found := _UNSURE.match(text)):
        return not text.strip(" \n.?-…")
    rest = text[found.end() :]
    about = re.match(r" (?:if|whether|where|what|when|which|how|about)\b[^,.;!]*", rest)
    return not _GUESS.search(rest[about.end() :] if about else rest)
