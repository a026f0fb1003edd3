"""One question of a stream as a World: the agent may search, and then answers in its own words or from a source."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

from agents.credit.efca import Patterns
from agents.episode import AgentSettings, Recalled, Task
from agents.knowledge.paragraphs import best_paragraph
from agents.knowledge.passages import Passage
from agents.worlds.protocol import Outcome, World
from agents.worlds.questions import answers
from agents.worlds.questions.advising import QuestionAdvising
from agents.worlds.questions.answers import LETTERS, Answer, read_answer, write_short
from agents.worlds.questions.commands import ANSWER, MAX_SEARCHES, SEARCH, USE, VERDICTS, is_sql
from agents.worlds.questions.evidence import Evidence
from agents.worlds.questions.pointers import USE_RESULTS, Pointer, could_be_pointer, pointer_to_results, pointers_to
from agents.worlds.questions.stream import Stream
from agents.worlds.questions.teaching import QuestionTeaching
from agents.worlds.questions.wording import SCHEMA, QuestionWording, may_use_own_words, wording_of

MAX_STEPS = 8
_CANDIDATE_PASSAGES = 6
PATTERNS = Patterns(positive=("^Found",), negative=("^Error",))


class QuestionWorld(World):
    patterns = PATTERNS

    def __init__(self, stream: Stream, position: int, tools: bool = True) -> None:
        self.stream = stream
        self.question = question = stream.questions[position]
        scope, progress = f"{stream.world}/{stream.name}", position / len(stream.questions)
        self.task = Task(stream.world, stream.task_id(position), question.text, question.kind, scope, progress)
        self.has_tools = tools and bool(stream.products or question.paragraphs or stream.documents)
        self.opening = self._opening()
        self.answer: Answer | None = None
        self.steps_taken = 0
        self._settings = AgentSettings()
        self._recalled: Sequence[Recalled] = ()
        self._searches: tuple[str, ...] = ()
        self._passages: tuple[tuple[Passage, float], ...] = ()
        self._paragraphs_shown: frozenset[int] = frozenset()
        self._results: Pointer | None = None
        """If the last step was a query of the products, the pointer at what it found."""
        self._evidence: Evidence | None = None
        """Kept until the next step, since finding it takes the checks."""

    def _opening(self) -> str:
        question, products = self.question, self.stream.products
        lines = []
        if products and self.has_tools:
            lines.append(SCHEMA + products.schema())
        if question.product:
            lines.append(f"Product: {products.describe(question.product) if products else question.product}")
        lines.append(f"Question: {question.text}")
        lines += [f"{letter}) {text}" for letter, text in zip(LETTERS, question.choices, strict=False)]
        if not self.has_tools and not question.choices:
            lines.append("No search.")
        return "\n".join(" ".join(line.split()) for line in lines)

    def prepare(self, settings: AgentSettings, recalled: Sequence[Recalled]) -> None:
        self._settings, self._recalled, self._evidence = settings, recalled, None

    @property
    def points(self) -> bool:
        """Whether the agent is shown sources, and offered commands that point at them."""
        return self._settings.pointing

    def evidence(self) -> Evidence:
        """Return the sources that an agent which points can see after the steps so far."""
        if self._evidence is None:
            passages = list(self._passages[-1:])
            if not passages and self.stream.documents and self.has_tools:
                passages = self.stream.documents.candidates(self.question.text, _CANDIDATE_PASSAGES)
            self._evidence = Evidence(
                self.stream, self.question, self._settings, self._recalled, passages, self._may_search()
            )
        return self._evidence

    def pointers(self) -> dict[str, Pointer]:
        """Return what each of the commands that point at a source would answer now."""
        if not self.points or self.question.choices:
            return {}
        found = pointers_to(self.evidence())
        if self._results:
            found[USE_RESULTS] = self._results
        return found

    def admissible(self) -> tuple[str, ...]:
        if self.answer:
            return ()
        if self.question.choices:
            return tuple(f"{ANSWER} {letter}" for letter in LETTERS)
        if not self.points:
            commands = [ANSWER, f"{ANSWER} yes", f"{ANSWER} no"]
        elif not self._settings.briefing:
            commands = list(self.pointers())
        elif may_use_own_words(self.stream, self._settings):
            commands = [*self.pointers(), ANSWER]
        else:
            commands = [command for command in self.pointers() if command.startswith(USE)]
        # An adapter that points was taught only SQL. Nothing checks its own query, so no customer gets the result.
        only_knows_sql = self.points and not self._settings.briefing
        may_write_sql = self.stream.products and not self.stream.answers_need_a_source
        if self._may_search() and (may_write_sql or not only_knows_sql):
            commands.append(SEARCH)
        return tuple(commands)

    def step(self, action: str) -> Outcome:
        pointer = self.pointers().get(action) if could_be_pointer(action) else None
        if pointer:
            outcome = self.step_as_written(pointer.command)
            if outcome.ending == "lost" and self.stream.answers_need_a_source:
                outcome = self._grade_quotation(pointer, outcome)
            return replace(outcome, command=pointer.command, reply=pointer.reply, sources=pointer.sources)
        return self.step_as_written(action)

    def _grade_quotation(self, pointer: Pointer, lost: Outcome) -> Outcome:
        """A quotation is right if it holds the gold answer. A bare yes or no cannot be looked for in it."""
        question = self.question
        if not (pointer.quotes and isinstance(question.short, str)):
            return lost
        won = replace(lost, reward=1.0, ending="won")
        if question.short not in VERDICTS:
            return won if answers.holds(pointer.reply, question.short) else lost
        if answers.own_verdict(pointer.reply):
            return lost
        explanation = answers.without_verdict(question.long)
        return won if explanation and answers.holds(pointer.reply, explanation) else replace(lost, ending="ungraded")

    def step_as_written(self, action: str) -> Outcome:
        """Play a search or an answer, whose words are never taken for a pointer."""
        self.steps_taken += 1
        self._evidence = self._results = None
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
        return Outcome(observation, ending="step limit" if self.steps_taken >= MAX_STEPS else None)

    def _may_search(self) -> bool:
        return self.has_tools and len(self._searches) < MAX_SEARCHES

    def _search(self, text: str) -> str:
        self._searches += (text,)
        products = self.stream.products
        if products and is_sql(text):
            result = products.search(text)
            self._results = pointer_to_results(products, text, result)
            return result
        if self.stream.documents:
            found = self.stream.documents.candidates(text, 1, [passage for passage, _ in self._passages])
            if not found:
                return "Error: every passage has been shown."
            self._passages += tuple(found)
            passage, _ = found[0]
            return f"Found: {passage.heading}: {' '.join(passage.text.split())}"
        if products:
            return products.search(text)
        index = best_paragraph(self.question.paragraphs, text, self._paragraphs_shown)
        if index is None:
            return "Error: every paragraph has been shown."
        self._paragraphs_shown |= {index}
        title, paragraph = self.question.paragraphs[index]
        return f"Found: {title}: {paragraph}"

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
        elif self.stream.answers_need_a_source and isinstance(gold, str):
            right = answers.own_match(text, gold, self.stream.decimal_mark)
        else:
            right = answers.product_match(self.answer.short, gold)
        return Outcome("Submitted.", float(right), "won" if right else "lost", measures=measures)

    def copy(self) -> Self:
        return copy.copy(self)

    def state_key(self) -> Hashable:
        return self._searches, self.steps_taken, self.answer

    @property
    def wording(self) -> QuestionWording:
        return wording_of(self, self._settings)

    @property
    def advising(self) -> QuestionAdvising:
        return QuestionAdvising(self)

    @property
    def teaching(self) -> QuestionTeaching:
        return QuestionTeaching(self)
