"""Asking hands a question to the adviser. Their answer goes to the customer, and is remembered for later questions."""

from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING

from agents.episode import Actor, Advice
from agents.words import answers, is_non_answer
from agents.worlds.advising import Advising, MemoryPlan
from agents.worlds.outcome import Outcome
from agents.worlds.questions import lessons
from agents.worlds.questions.expert import QuestionExpert
from agents.worlds.questions.pointers import USE_MEMORY

if TYPE_CHECKING:
    from agents.worlds.questions.world import QuestionWorld

GENERAL = "answers"
"""In the scope of advice, this stands for no product."""
_MOVES_FOR_A_CUSTOMER = 3


class QuestionAdvising(Advising):
    advice_is_the_answer = True
    instruction_to_a_model = (
        'Reply on one line: a sentence that explains, then "|", then the short answer. That is yes, no, a few words, '
        "an option's letter, or product ids in square brackets."
    )
    tip_for_a_person = "Begin with yes or no, or end with “| the short answer”. Say why, and it learns a rule."

    def __init__(self, game: "QuestionWorld") -> None:
        super().__init__(game.task)
        self._game = game
        question, scope = game.question, game.task.scope
        self.usual_question = question.text
        if game.stream.answers_need_a_source:
            self.moves_before_asking = _MOVES_FOR_A_CUSTOMER
            self.tip_for_a_person = "This customer gets your words as they are, and so may later ones."
        # AGILE retrieves the top 1 of each store for products, the top 5 for MedMCQA, and has no memory for HotpotQA.
        if not question.paragraphs:
            self.memory_plan = MemoryPlan(
                advice_scope=f"{scope}/{question.product or GENERAL}",
                lesson_scope=scope,
                count=5 if question.choices else 1,
                general_scope=f"{scope}/{GENERAL}",
                best_answer=game.points,
                subject=self._product_title() if game.stream.answers_need_a_source else "",
            )

    def _product_title(self) -> str:
        table, product = self._game.stream.products, self._game.question.product
        return table.rows[product].get("title", "") if table and product else ""

    def advise(self, question: str, rng: Random) -> str:
        return QuestionExpert(self._game.question).tell(rng)

    def declines(self, text: str, adviser: Actor) -> bool:
        """A customer is never sent "I don't know" as the answer, unless that is the gold answer."""
        return adviser != "expert" and is_non_answer(text)

    def question_answered_by(self, tip: str) -> str:
        return self.usual_question if answers(tip, self.usual_question) else ""

    def carry_out(self, advice: Advice, trusts_person: bool) -> Outcome:
        outcome = replace(self._game.step_as_written(advice.as_answer), command=advice.as_answer)
        if advice.adviser == "person" and (trusts_person or outcome.ending == "ungraded"):
            return replace(outcome, reward=1.0, ending="won")
        return outcome

    def repeat_command(self) -> str | None:
        pointer = self._game.pointers().get(USE_MEMORY) if self._game.stream.answers_need_a_source else None
        return USE_MEMORY if pointer and pointer.checked == 1 else None

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        stream, product = self._game.stream, self._game.question.product
        table = stream.products
        row = table.rows[product] if table and product else {}
        if stream.answers_need_a_source and product:
            # A lesson on one product is kept for all only if it says which kind it holds for, as "Oak dents" does.
            named = table.values_in(lesson) if table else []
            if not any(row.get(column) == value for column, value in named):
                return False
        asked = " ".join((question, *self._game.question.choices))
        return lessons.keeps_the_fact(lesson, asked, answer, row)

    def lesson_key(self, lesson: str) -> str:
        return lesson
