"""One question of a stream as a World: the agent may search, and then answers."""

import copy
from collections.abc import Hashable
from random import Random
from typing import Self

from agents.credit.efca import Patterns
from agents.episode import ANSWER, Task
from agents.worlds.protocol import SEARCH, MemoryPlan, Outcome
from agents.worlds.questions import answers, lessons
from agents.worlds.questions.answers import LETTERS, Answer, read_answer, write_short
from agents.worlds.questions.expert import QuestionExpert, remembered
from agents.worlds.questions.paragraphs import best_paragraph
from agents.worlds.questions.stream import Stream

MAX_SEARCHES = 5
MAX_STEPS = 8
PATTERNS = Patterns(positive=("^Found",), negative=("^Error",))
_SCHEMA = "Table: "
_ANSWERING = (
    f'Answer the question with "{ANSWER} ONE SENTENCE | SHORT ANSWER". The short answer is yes, no or a few words, '
    f'as in "{ANSWER} It is made of steel, not wood. | no".'
)
_PRODUCT_SEARCH = (
    f'If the customer is looking for a product, first write "{SEARCH} SELECT product_id FROM products WHERE ..." in '
    "SQLite's SQL. The short answer is then the ids in square brackets, or [] if nothing fits."
)
_PARAGRAPH_SEARCH = f'Before that you may write "{SEARCH} WORDS" to read a paragraph, up to {MAX_SEARCHES} times.'
_CHOOSING = f'Answer the question with "{ANSWER}" and the letter of the right option, as in "{ANSWER} B".'


class QuestionWorld:
    patterns = PATTERNS
    relays = True

    def __init__(self, stream: Stream, position: int, tools: bool = True) -> None:
        self.stream = stream
        self.question = question = stream.questions[position]
        scope = f"{stream.world}/{stream.name}"
        progress = position / len(stream.questions)
        self.task = Task(stream.world, stream.task_id(position), question.text, question.kind, scope, progress)
        self.usual_question = question.text
        self.answer: Answer | None = None
        self._tools = tools and bool(stream.products or question.paragraphs)
        self._searches: tuple[str, ...] = ()
        self._shown: frozenset[int] = frozenset()
        self._steps = 0
        self._row = stream.products.rows[question.product] if stream.products and question.product else {}
        self.opening = self._opening()
        rules = [_ANSWERING, *([_PRODUCT_SEARCH if stream.products else _PARAGRAPH_SEARCH] if self._tools else [])]
        self.briefing = _CHOOSING if question.choices else " ".join(rules)
        # AGILE retrieves the top 1 of each store for products, the top 5 for MedMCQA, and has no memory for HotpotQA.
        plan = MemoryPlan(f"{scope}/{question.product or 'answers'}", scope, 5 if question.choices else 1)
        self.memory_plan = None if question.paragraphs else plan

    def _opening(self) -> str:
        question, products = self.question, self.stream.products
        lines = []
        if products and self._tools:
            lines.append(_SCHEMA + products.schema())
        if question.product:
            lines.append(f"Product: {products.describe(question.product) if products else question.product}")
        lines.append(f"Question: {question.text}")
        lines += [f"{letter}) {text}" for letter, text in zip(LETTERS, question.choices, strict=False)]
        if not self._tools and not question.choices:
            lines.append("No search.")
        return "\n".join(" ".join(line.split()) for line in lines)

    def admissible(self) -> tuple[str, ...]:
        if self.answer:
            return ()
        if self.question.choices:
            return tuple(f"{ANSWER} {letter}" for letter in LETTERS)
        return (ANSWER, f"{ANSWER} yes", f"{ANSWER} no", *([SEARCH] if self._may_search() else []))

    def step(self, action: str) -> Outcome:
        self._steps += 1
        name, colon, text = action.strip().partition(":")
        command = name.lower() + colon
        if command == ANSWER:
            return self._submit(text.strip())
        if command == SEARCH and self._may_search():
            observation = self._search(text.strip())
        elif command == SEARCH:
            observation = "Error: no search is left. Answer now."
        else:
            observation = f'Error: that is not a command. Write "{ANSWER}" and the answer.'
        return Outcome(observation, ending="step limit" if self._steps >= MAX_STEPS else None)

    def _may_search(self) -> bool:
        return self._tools and len(self._searches) < MAX_SEARCHES

    def _search(self, text: str) -> str:
        self._searches += (text,)
        if self.stream.products:
            return self.stream.products.search(text)
        index = best_paragraph(self.question.paragraphs, text, self._shown)
        if index is None:
            return "Error: every paragraph has been shown."
        self._shown |= {index}
        return "Found: {}: {}".format(*self.question.paragraphs[index])

    def _submit(self, text: str) -> Outcome:
        question, gold = self.question, self.question.short
        # Unless the question is a search, an id is a word like any other, and where ids are numbers 2 is a number.
        ids = self.stream.products.rows if self.stream.products and not isinstance(gold, str) else ()
        self.answer = read_answer(text, ids)
        short, measures = write_short(self.answer.short), {}
        if gold is None:
            return Outcome("Submitted.", ending="ungraded")
        if question.choices:
            right = answers.chosen_letter(short, question.choices) == gold
        elif self.stream.world == "hotpotqa":
            right, measures = answers.exact_match(short, str(gold)), {"f1": answers.f1(short, str(gold))}
        elif self.stream.world == "own" and isinstance(gold, str):
            right = answers.own_match(text, gold, self.stream.decimal_mark)
        else:
            right = answers.product_match(self.answer.short, gold)
        return Outcome("Submitted.", float(right), "won" if right else "lost", measures=measures)

    def copy(self) -> Self:
        return copy.copy(self)

    def state_key(self) -> Hashable:
        return self._searches, self._steps, self.answer

    def compact(self, observation: str) -> str:
        """Leaves out the schema where the product's row names the columns anyway."""
        first, _, rest = observation.partition("\n")
        return rest if first.startswith(_SCHEMA) and rest.startswith("Product: ") else observation

    def compact_command(self, command: str) -> str:
        return command

    def expand_command(self, command: str) -> str:
        return command

    def expert(self) -> QuestionExpert:
        return QuestionExpert(self.question)

    def advise(self, question: str, rng: Random) -> str:
        return self.expert().tell(rng)

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        return lessons.keeps_the_fact(lesson, " ".join((question, *self.question.choices)), answer, self._row)

    def lesson_key(self, lesson: str) -> str:
        return lesson

    def sample_memories(self, rng: Random) -> list[str]:
        return remembered(self.stream, self.question, rng)
