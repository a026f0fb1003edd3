"""One question of a stream as a World: the agent may search, and then answers."""

import copy
import itertools
import re
from collections.abc import Hashable, Sequence
from random import Random
from typing import Self

from agents.credit.efca import Patterns
from agents.episode import ANSWER, Episode, Task
from agents.knowledge.documents import Passage
from agents.knowledge.paragraphs import best_paragraph
from agents.worlds.abilities import Call, MemoryPlan, TeachingPlan
from agents.worlds.protocol import SEARCH, Outcome, World
from agents.worlds.questions import answers, lessons
from agents.worlds.questions.answers import LETTERS, Answer, read_answer, write_short
from agents.worlds.questions.evidence import QuestionEvidence, is_sql
from agents.worlds.questions.expert import QuestionExpert, remembered
from agents.worlds.questions.hindsight import right_command
from agents.worlds.questions.stream import Stream
from agents.worlds.questions.trace import question_trace

GENERAL = "answers"
"""In the scope of advice, this stands for no product."""
MAX_SEARCHES = 5
MAX_STEPS = 8
PATTERNS = Patterns(positive=("^Found",), negative=("^Error",))
_SQL_CLAUSE = re.compile(r"(?:select|from|where|and|or|not|join|group by|having|order by|limit)\b", re.IGNORECASE)
_SQL_SEARCH = re.compile(rf"{SEARCH}\s*(with\b.*\(\s*)?select\b.+\bfrom\b", re.IGNORECASE)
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


class QuestionWorld(World):
    patterns = PATTERNS
    relays = True
    advice_format = (
        'Reply on one line: a sentence that explains, then "|", then the short answer. That is yes, no, a few words, '
        "an option's letter, or product ids in square brackets."
    )
    advice_tip = "Begin with yes or no, or end with “| the short answer”. Say why, and it learns a rule."
    # A guess is right half of the time, which is worse than the price of advice.
    teaching_plan = TeachingPlan(
        ask_rate=0.9, advice_limit=1, with_advice=0.88, with_memory=0.92, unhelpful_advice=("",), many_moves=False
    )

    def __init__(self, stream: Stream, position: int, tools: bool = True) -> None:
        self.stream = stream
        self.question = question = stream.questions[position]
        scope = f"{stream.world}/{stream.name}"
        progress = position / len(stream.questions)
        self.task = Task(stream.world, stream.task_id(position), question.text, question.kind, scope, progress)
        self.usual_question = question.text
        self.answer: Answer | None = None
        self._tools = tools and bool(stream.products or question.paragraphs or stream.documents)
        self._passages: tuple[tuple[Passage, float], ...] = ()
        self._searches: tuple[str, ...] = ()
        self._shown: frozenset[int] = frozenset()
        self._steps = 0
        self._row = stream.products.rows[question.product] if stream.products and question.product else {}
        self.opening = self._opening()
        rules = [_ANSWERING, *([_PRODUCT_SEARCH if stream.products else _PARAGRAPH_SEARCH] if self._tools else [])]
        self.briefing = _CHOOSING if question.choices else " ".join(rules)
        # AGILE retrieves the top 1 of each store for products, the top 5 for MedMCQA, and has no memory for HotpotQA.
        plan = MemoryPlan(
            f"{scope}/{question.product or GENERAL}",
            scope,
            5 if question.choices else 1,
            general_scope=f"{scope}/{GENERAL}",
        )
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

    def join_command(self, first: str, rest: Sequence[str]) -> str:
        """A chat model writes SQL over several lines."""
        is_search = first.lower().startswith(SEARCH)
        return " ".join([first, *itertools.takewhile(_SQL_CLAUSE.match, rest)]) if is_search else first

    def deciding_span(self, command: str) -> tuple[int, int]:
        """The short answer, or the word "search". SQL counts whole, because what it finds is the answer."""
        if command.startswith(SEARCH) or _SQL_SEARCH.match(command):
            return 0, len(command if _SQL_SEARCH.match(command) else SEARCH)
        return command.rfind("|") + 1, len(command)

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
        if self.stream.documents and not (self.stream.products and is_sql(text)):
            return self._search_documents(text)
        if self.stream.products:
            return self.stream.products.search(text)
        index = best_paragraph(self.question.paragraphs, text, self._shown)
        if index is None:
            return "Error: every paragraph has been shown."
        self._shown |= {index}
        return "Found: {}: {}".format(*self.question.paragraphs[index])

    def _search_documents(self, text: str) -> str:
        assert self.stream.documents
        if not (found := self.stream.documents.best(text, [passage for passage, _ in self._passages])):
            return "Error: every passage has been shown."
        self._passages += (found,)
        return f"Found: {found[0].heading}: {' '.join(found[0].text.split())}"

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
        elif self.stream.needs_sources and isinstance(gold, str):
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

    def evidence(self, episode: Episode) -> QuestionEvidence:
        documents = self.stream.documents if self._tools else None
        passage = self._passages[-1] if self._passages else documents.best(self.question.text) if documents else None
        return QuestionEvidence(self.stream, self.question, episode, passage, self._may_search())

    def hindsight(self, episode: Episode) -> str | None:
        return right_command(
            self.question, episode, self.evidence(episode), lambda command: self.copy().step(command).reward > 0
        )

    def hindsight_lesson(self) -> str | None:
        return self.question.lesson

    def expert(self) -> QuestionExpert:
        return QuestionExpert(self.question)

    def advise(self, question: str, rng: Random) -> str:
        return self.expert().tell(rng)

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        """A lesson on one product is kept for all only if it says which kind it holds for, as "Oak dents" does."""
        if self.stream.needs_sources and self.question.product:
            table = self.stream.products
            if not (table and any(self._row.get(column) == value for column, value in table.values_in(lesson))):
                return False
        asked = " ".join((question, *self.question.choices))
        return lessons.keeps_the_fact(lesson, asked, answer, self._row, self.stream.needs_sources)

    def lesson_key(self, lesson: str) -> str:
        return lesson

    def sample_memories(self, rng: Random) -> list[str]:
        return remembered(self.stream, self.question, rng)

    def sample_mistake(self, intended: str, earlier: Sequence[str], rng: Random) -> str:
        """A query with a word missing."""
        words = intended.split()
        if not intended.startswith(ANSWER):
            del words[rng.randrange(1, len(words))]
        return " ".join(words)

    def function_calls(self, episode: Episode) -> list[Call]:
        return question_trace(episode)
