"""How a question is put to a model, and how its answers and queries are read."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from agents.episode import AgentSettings
from agents.worlds.questions import briefing, confidence
from agents.worlds.questions.commands import ANSWER, SEARCH, USE
from agents.worlds.questions.spelling import Respelling
from agents.worlds.questions.stream import Stream
from agents.worlds.wording import SpanProbability, Wording

if TYPE_CHECKING:
    from agents.worlds.questions.world import QuestionWorld

SCHEMA = "Table: "
_SQL_CLAUSE = re.compile(r"(?:select|from|where|and|or|not|join|group by|having|order by|limit)\b", re.IGNORECASE)


def may_use_own_words(stream: Stream, settings: AgentSettings) -> bool:
    """Return whether a briefed model may write its own answer.

    One that is held to the valid commands is likely small, and would make things up for a customer.
    """
    return not (stream.answers_need_a_source and settings.mode == "choose")


def wording_of(game: "QuestionWorld", settings: AgentSettings) -> "QuestionWording":
    stream, question = game.stream, game.question
    if question.choices:
        rules = briefing.CHOOSING
    elif settings.pointing and not question.paragraphs:
        rules = briefing.for_pointing(stream, game.has_tools, may_use_own_words(stream, settings))
    else:
        rules = briefing.for_writing(stream, game.has_tools)
    return QuestionWording(briefing=rules, game=game, trained_to_point=settings.pointing and not settings.briefing)


@dataclass(frozen=True, kw_only=True)
class QuestionWording(Wording):
    game: "QuestionWorld"
    trained_to_point: bool
    labels: tuple[str, ...] = (ANSWER, SEARCH, USE)
    may_change: bool = True
    """A question is known by its words alone. No later step depends on how its table was shown."""

    def lay_out_task(self) -> str | None:
        return self.game.evidence().text if self.game.points else None

    def compact(self, observation: str) -> str:
        """Leave out the table's schema where the product's row names the columns anyway."""
        first, _, rest = observation.partition("\n")
        return rest if first.startswith(SCHEMA) and rest.startswith("Product: ") else observation

    def expand_command(self, command: str) -> str:
        """Correct the spelling of an adapter's query, by the table's own columns and values."""
        query = self._query(command)
        return query.text if query else command

    def join_command(self, first: str, rest: Sequence[str]) -> str:
        """A chat model writes SQL over several lines."""
        if first.lower().startswith(SEARCH):
            return " ".join([first, *itertools.takewhile(_SQL_CLAUSE.match, rest)])
        return super().join_command(first, rest)

    def describe(self, command: str) -> str:
        pointer = self.game.pointers().get(command)
        return pointer.reply if pointer else command

    def checked_confidence(self, command: str) -> float | None:
        pointer = self.game.pointers().get(command)
        return pointer.checked if pointer else None

    def confidence(self, command: str, probability: SpanProbability) -> float:
        query = self._query(command)
        if query and self.game.stream.answers_need_a_source:
            return 0.0
        if query:
            return query.chance(probability)
        pointer = self.game.pointers().get(command)
        if pointer and (self.trained_to_point or pointer.checked is not None):
            return confidence.in_pointer(self.game.evidence(), command, pointer, probability)
        return confidence.in_own_words(command, probability)

    def _query(self, command: str) -> Respelling | None:
        table = self.game.stream.products
        if table and self.trained_to_point and command.startswith(SEARCH):
            return Respelling(command, table, self.game.question.text)
        return None
