"""The expert on a question. Like AGILE's, it has the gold answer.

As a player of generated questions it uses that answer only once it has been shown enough to work it out, so that a
model can imitate it.
"""

from collections.abc import Sequence
from random import Random

from agents.episode import ANSWER
from agents.knowledge.products import NOTHING
from agents.words import content_words
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.commands import SEARCH
from agents.worlds.questions.stream import Knowledge, Question, Stream

_MAX_EXPLANATION = 500
_UNSURE = "I am not sure."
_USUALLY = "That is usual."
# How often a memory made up for imitation holds what is needed, and how often something else of the same kind.
_RELEVANT = 0.55
_BESIDE_THE_POINT = 0.5


class QuestionExpert:
    def __init__(self, question: Question) -> None:
        self._question = question
        self._knowledge = question.knowledge or Knowledge()
        self.informed = not self._knowledge.needs
        self._result: str | None = None

    def observe(self, action: str, observation: str) -> None:
        if action.startswith(SEARCH):
            self._result = observation

    def hear(self, text: str) -> None:
        words = f" {' '.join(content_words(text))} "
        self.informed |= any(f" {' '.join(content_words(topic))} " in words for topic in self._knowledge.needs)

    def question(self) -> str | None:
        failed = self._result is not None and not self._result.startswith("Found")
        failed |= self._knowledge.loose and self._result == NOTHING
        unsure = self._knowledge.hard or not (self.informed or self._knowledge.likely)
        return self._question.text if failed or unsure or self._question.short is None else None

    def options(self, admissible: Sequence[str]) -> dict[str, float]:
        question = self._question
        if question.choices:
            return {f"{ANSWER} {question.short}": 1.0}
        if question.knowledge and question.sql and not (self._result or "").startswith("Found"):
            return {f"{SEARCH} {question.sql}" if SEARCH in admissible else f"{ANSWER} {_UNSURE} | []": 1.0}
        if self._knowledge.likely and not self.informed:
            return {f"{ANSWER} {_USUALLY} | {self._knowledge.likely}": 1.0}
        if self._knowledge.hard and not question.sql:
            return {f"{ANSWER} {_UNSURE} | unknown": 1.0}
        if not self.informed or question.short is None:
            return {f"{ANSWER} {_UNSURE} | {guess}": 0.5 for guess in ("yes", "no")}
        return {f"{ANSWER} {self._written()}": 1.0}

    def tell(self, rng: Random) -> str:
        """Return the answer as an adviser gives it."""
        if self._knowledge.advice:
            return rng.choice(self._knowledge.advice)
        return "" if self._question.short is None else self._written()

    def reflect(self, question: str, answer: str) -> str | None:
        return self._knowledge.lesson if answer in self._knowledge.advice else None

    def debrief(self) -> None:
        return None

    def _written(self) -> str:
        long, short = " ".join(self._question.long.split())[:_MAX_EXPLANATION], self._question.short or ()
        return " ".join(f"{long} | {write_short(short if isinstance(short, str) else short[:1])}".split())


def remembered(stream: Stream, question: Question, rng: Random) -> list[str]:
    """Make up what memory might return: at most one earlier answer about this product, and one lesson."""
    needs = question.knowledge.needs if question.knowledge else ()
    others = [(other, other.knowledge) for other in stream.questions if other.knowledge and other is not question]
    answers = [
        (knowledge.needs, f"{other.text} {rng.choice(knowledge.advice)}")
        for other, knowledge in others
        if other.product == question.product and knowledge.needs
    ]
    lessons = [(knowledge.needs, knowledge.lesson) for _, knowledge in others if knowledge.lesson]
    useful = rng.random() < _RELEVANT
    entries = []
    for store, chance in ((answers, 0.25 if question.kind == "reasoning" else 1.0), (lessons, 1.0)):
        fitting = [text for topic, text in store if topic == needs]
        stray = [text for topic, text in store if topic != needs]
        if useful and fitting and rng.random() < chance:
            entries.append(rng.choice(fitting))
        elif stray and rng.random() < _BESIDE_THE_POINT:
            entries.append(rng.choice(stray))
    return entries
