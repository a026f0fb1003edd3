"""What a model is taught to do with a question by imitation."""

from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING

from agents.worlds.questions.commands import ANSWER
from agents.worlds.questions.expert import QuestionExpert, remembered
from agents.worlds.questions.hindsight import QuestionHindsight
from agents.worlds.teaching import Teaching, TeachingPlan

if TYPE_CHECKING:
    from agents.worlds.questions.world import QuestionWorld


class QuestionTeaching(Teaching):
    # A guess is right half of the time, which is worse than the price of advice.
    plan = TeachingPlan(
        ask_rate=0.9, advice_limit=1, with_advice=0.88, with_memory=0.92, unhelpful_advice=("",), many_moves=False
    )

    def __init__(self, game: "QuestionWorld") -> None:
        super().__init__(game.task)
        self._game = game
        self.hindsight = QuestionHindsight(game)

    def expert(self) -> QuestionExpert:
        return QuestionExpert(self._game.question)

    def sample_memories(self, rng: Random) -> list[str]:
        return remembered(self._game.stream, self._game.question, rng)

    def sample_mistake(self, intended: str, valid: Sequence[str], earlier: Sequence[str], rng: Random) -> str:
        """Return a query with a word missing. An answer is left as it is."""
        words = intended.split()
        if not intended.startswith(ANSWER):
            del words[rng.randrange(1, len(words))]
        return " ".join(words)
