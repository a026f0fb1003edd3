"""A passage: a piece of a document that is true by itself."""

import re
from dataclasses import dataclass, field
from itertools import islice

import regex

HEADING_SEPARATOR = " > "
QUESTION_MARKS = ("?", "？", "؟")  # noqa: RUF001
COLONS = (":", "：")  # noqa: RUF001
STOPS = (".", "!", ";", ",", "。", "！", *COLONS, *QUESTION_MARKS)  # noqa: RUF001
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[^a-z])|(?<=[。！？])")  # noqa: RUF001
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+", regex.VERSION1)


@dataclass(frozen=True)
class Passage:
    place: str
    """Its file, with the page or the row if there is one."""
    heading: str
    """The headings above it, as in "Blender > Warranty". In an FAQ or an accordion, the question alone."""
    text: str
    from_faq: bool = field(default=False, compare=False)
    """Whether the whole heading is a question, with or without a question mark."""

    @property
    def question(self) -> str:
        """Return the question that the passage answers, or "" if it stands under none."""
        if self.from_faq:
            return self.heading
        last = self.heading.rpartition(HEADING_SEPARATOR)[2]
        return last if last.endswith(QUESTION_MARKS) else ""


def sentences(text: str) -> list[str]:
    """Return the sentences of a text."""
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence]


def first_words(text: str, count: int) -> str:
    """Return a text up to the word that would exceed `count`."""
    next_word = next(islice(_WORD.finditer(text), count, None), None)
    return text[: next_word.start()] if next_word else text


def words(text: str) -> list[str]:
    """Return the words of a text. In Chinese and Japanese, which have no spaces, each character counts as one."""
    return list(_WORD.findall(text))
