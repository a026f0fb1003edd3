"""The sources that an agent which points is shown with a question, and the text in which it reads them.

    Product: Desk lamp; price: 24.00; dimmable: no
    Question: can you turn it down a bit?
    Cell (match 88): Desk lamp is not dimmable.
    Memory (match 32): Is a bulb included? => Yes, one comes in the box.
    > use: cell

A source's match is the checks' probability that it answers the question. On a benchmark a source may be shown
unchecked, with its cosine. An adapter is trained on this very wording.
"""

from collections.abc import Mapping, Sequence

from agents.episode import AgentSettings, Recalled
from agents.knowledge.cells import Cell, names_value, nearest_cell
from agents.knowledge.passages import Passage
from agents.knowledge.wishes import ProposedSearch, propose_search
from agents.words import content_words
from agents.worlds.questions import sources
from agents.worlds.questions.answers import LETTERS
from agents.worlds.questions.sources import LEAST_FOR_A_VERDICT, LIKELY, Source
from agents.worlds.questions.stream import Question, Stream

CELL = "cell"
"""What an adapter calls the value that bears on the question. The checks pick it far better than a small model."""
_WORTH_SHOWING = 0.3
"""The least match of a source for a customer. On a benchmark, where a guess may pay, it is the least cosine."""
_SHOWN_COLUMNS = 14


class Evidence:
    def __init__(
        self,
        stream: Stream,
        question: Question,
        settings: AgentSettings,
        recalled: Sequence[Recalled],
        passages: Sequence[tuple[Passage, float]],
        may_search: bool,
    ) -> None:
        """`passages` are the candidates from the documents, each with its cosine."""
        self.stream, self.question, self.settings, self.may_search = stream, question, settings, may_search
        self.for_a_customer = stream.answers_need_a_source
        table = stream.products
        self.product = question.product
        if table and not self.product:
            self.product = table.mentioned_in(question.text)
        self.whole_row = table.rows[self.product] if table and self.product else {}
        self.row = _relevant_columns(self.whole_row, question.text)

        entries = [entry for entry in recalled if not self._is_about_another_product(entry)]
        advice = next((entry for entry in entries if entry.match is not None), None)
        self.memory = self._if_worth_showing(sources.from_advice(advice, self.for_a_customer) if advice else None)
        self.fact: Source | None = None
        """For a customer, what the product's row says about the question."""
        self.cell: Cell | None = None
        """On a benchmark, the value that is nearest to the question. The model judges it."""
        self.search: ProposedSearch | None = None
        self.lesson: Source | None = None
        """A lesson, or advice on another question."""
        self.passage: Source | None = None
        # Advice on this very question may be a correction, so no other source is offered beside it.
        if not (self.for_a_customer and self.memory and self.memory.check.match >= LIKELY):
            self._look_in_the_table()
            self.lesson = self._if_worth_showing(self._best_lesson(entries))
            self.passage = self._if_worth_showing(sources.from_documents(question.text, passages))

    def _look_in_the_table(self) -> None:
        table, text = self.stream.products, self.question.text
        if not table:
            return
        if self.for_a_customer and self.product:
            self.fact = self._if_worth_showing(sources.from_row(text, table, self.product))
        elif not self.settings.briefing:
            self.cell = nearest_cell(self.whole_row, text)
        search = propose_search(table, text) if self.may_search else None
        if search and search.match >= _WORTH_SHOWING:
            self.search = search

    def _is_about_another_product(self, entry: Recalled) -> bool:
        """Return whether advice was on a question that names another product, or a lesson names only others' values."""
        table = self.stream.products
        if not (table and self.for_a_customer):
            return False
        if entry.question:
            return table.mentioned_in(entry.question) not in (
                None,
                self.product,
                table.mentioned_in(self.question.text),
            )
        if not (self.whole_row and table.values_in(entry.text)):
            return False
        return not any(names_value(entry.text, value) for value in self.whole_row.values())

    def _best_lesson(self, entries: Sequence[Recalled]) -> Source | None:
        """On a benchmark, a model may reason from the nearest lesson, though that holds no answer by itself."""
        if self.for_a_customer:
            return sources.from_what_was_told(self.question.text, entries, for_a_customer=True)
        advice = [entry for entry in entries if entry.question]  # A lesson may be about another product.
        checked = sources.from_what_was_told(self.question.text, advice, for_a_customer=False)
        if checked and max(checked.check.yes, checked.check.no) >= LEAST_FOR_A_VERDICT:
            return checked
        nearest = next((entry for entry in entries if not entry.question), None)
        if not nearest or (self.memory and nearest.text.lower() in self.memory.cited.text.lower()):
            return None
        return sources.as_statement(nearest, for_a_customer=False)

    def _if_worth_showing(self, source: Source | None) -> Source | None:
        if source is None or source.check.match >= _WORTH_SHOWING:
            return source
        return source if not self.for_a_customer and source.similarity >= _WORTH_SHOWING else None

    @property
    def columns(self) -> dict[str, str]:
        """The product's columns that can be pointed at, by what a command calls them."""
        if not self.settings.briefing:
            return {CELL: self.cell.column} if self.cell else {}
        return {name: name for name in self.row if name != "title"}

    @property
    def text(self) -> str:
        lines = [*self._product_lines(), *self._question_lines(), *self._source_lines()]
        return "\n".join(" ".join(line.split()) for line in lines)

    def _product_lines(self) -> list[str]:
        table, lines = self.stream.products, []
        if table and self.may_search and self.settings.briefing:
            lines.append(f"Table: {table.schema()}")
        if self.product:
            lines.append(f"Product: {self._described(self.row) if table else self.product}")
        elif table and self.may_search and not self.settings.briefing:
            first_row = next(iter(table.rows.values()))
            lines.append(f"Example row: {self._described(_relevant_columns(first_row, self.question.text))}")
        return lines

    def _question_lines(self) -> list[str]:
        question, table = self.question, self.stream.products
        lines = [f"Question: {self._cut(question.text, 120)}"]
        lines += [f"{letter}) {text}" for letter, text in zip(LETTERS, question.choices, strict=False)]
        if table and self.may_search:
            values = table.values_in(question.text)
            named = [f"{column}: {value}" for column, value in values if self.row.get(column) != value]
            if named:
                lines.append(f"Named: {'; '.join(named)}")
        return lines

    def _source_lines(self) -> list[str]:
        cell, memory, passage, lesson = self.cell, self.memory, self.passage, self.lesson
        lines = []
        if cell:
            lines.append(f"Cell (similarity {_percent(cell.similarity)}): {self._cell(cell, 20)}")
        if self.fact:
            lines.append(f"Cell ({_figures(self.fact)}): {self._cut(self.fact.text, 30)}")
        if self.search:
            lines.append(f"Search (match {_percent(self.search.match)}): {self._cut(self.search.words, 30)}")
        if memory:
            text = f"{self._cut(memory.heading, 30)} => {self._cut(memory.text, 22)}"
            lines.append(f"Memory ({_figures(memory)}): {text}")
        if passage:
            text = f"{self._cut(passage.heading, 30)} => {self._cut(passage.text, 70)}"
            lines.append(f"Passage ({_figures(passage)}): {text}")
        if lesson:
            text = self._cut(lesson.text, 32)
            about = nearest_cell(self.whole_row, lesson.text) if cell else None
            if about:
                text += f" [{self._cell(about, 9)}]"
            lines.append(f"Lesson ({_figures(lesson)}): {text}")
        return lines

    def _cut(self, text: str, words: int) -> str:
        """Return the first words of a text, since time goes with tokens. A briefed model gets ten times as many."""
        if self.settings.briefing:
            words *= 10
        kept = " ".join(text.split()[:words])[: 12 * words]
        # Outside ASCII, a character takes a small model up to three tokens.
        foreign = [at for at, character in enumerate(kept) if not character.isascii()]
        return kept[: foreign[words // 2]] if len(foreign) > words // 2 else kept

    def _cell(self, cell: Cell, words: int) -> str:
        """A small model cannot tell whether the question has the cell's value in it, so it is told."""
        text = self._cut(cell.text, words)
        return f"{text} (named)" if cell.named else text

    def _described(self, row: Mapping[str, str]) -> str:
        values = [value if name == "title" else f"{name}: {value}" for name, value in row.items()]
        return "; ".join(self._cut(value, 9) for value in values)


def _figures(source: Source) -> str:
    if source.check.match:
        return f"match {_percent(source.check.match)}"
    return f"similarity {_percent(source.similarity)}"


def _percent(share: float) -> str:
    return f"{min(99, max(0, round(100 * share))):02}"


def _relevant_columns(row: Mapping[str, str], question: str) -> dict[str, str]:
    """Return as much of a row as is shown. The title, and columns that share a word with the question, go first."""
    asked = set(content_words(question))

    def is_relevant(name: str) -> bool:
        return name == "title" or not asked.isdisjoint(content_words(f"{name} {row[name][:80]}"))

    kept = sorted(row, key=is_relevant, reverse=True)[:_SHOWN_COLUMNS]
    return {name: value for name, value in row.items() if name in kept}
