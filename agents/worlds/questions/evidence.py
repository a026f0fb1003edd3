"""The sources that an agent which points is shown with a question, and the text in which it reads them.

    Product: Desk lamp; price: 24.00; dimmable: no
    Question: can you turn it down a bit?
    Cell (similarity 21): dimmable: no
    Memory (match 12, similarity 41): Is a bulb included? => Yes, one comes in the box.
    > answer: no from cell

An adapter is trained on this very wording.
"""

from collections.abc import Mapping, Sequence

from agents.episode import AgentSettings, Recalled
from agents.knowledge.cells import Cell, names_value, nearest_cell
from agents.knowledge.documents import Passage
from agents.words import content_words
from agents.worlds.questions.answers import LETTERS, reply_in
from agents.worlds.questions.stream import Question, Stream

CELL = "cell"
"""What an adapter calls the value nearest to the question. The embedder picks it far better than a small model."""
_LEAST_SIMILARITY = 0.3
"""A source whose cosine with the question is under this is not shown."""
_SHOWN_COLUMNS = 14


class Evidence:
    def __init__(
        self,
        stream: Stream,
        question: Question,
        settings: AgentSettings,
        recalled: Sequence[Recalled],
        passage: tuple[Passage, float] | None,
        may_search: bool,
    ) -> None:
        """`passage` is the latest one that was found, with its cosine."""
        self.stream, self.question, self.settings, self.may_search = stream, question, settings, may_search
        table = stream.products
        self.product = question.product
        if table and not self.product:
            self.product = table.mentioned_in(question.text)
        self.whole_row = table.rows[self.product] if table and self.product else {}
        self.row = _relevant_columns(self.whole_row, question.text)
        self.cell = None if settings.briefing else nearest_cell(self.whole_row, question.text)

        near = [entry for entry in recalled if entry.similarity >= _LEAST_SIMILARITY]
        self.memory = next((entry for entry in near if entry.match is not None), None)
        self.lesson = next((entry for entry in reversed(near) if entry.match is None), None)
        if stream.answers_need_a_source:
            self._drop_entries_about_other_products()
        if self.lesson and self.memory and self.lesson.text.lower() in self.memory.answer.lower():
            self.lesson = None

        self.passage, self.passage_similarity = None, 0.0
        if passage and passage[1] >= _LEAST_SIMILARITY:
            self.passage, self.passage_similarity = passage

    def _drop_entries_about_other_products(self) -> None:
        """Drop advice whose question names another product, and a lesson that names only other products' values."""
        table = self.stream.products
        if not table:
            return
        fitting = (None, self.product, table.mentioned_in(self.question.text))
        if self.memory and table.mentioned_in(self.memory.question) not in fitting:
            self.memory = None
        if self.lesson and self.whole_row and table.values_in(self.lesson.text):
            text = self.lesson.text
            if not any(names_value(text, value) for value in self.whole_row.values()):
                self.lesson = None

    @property
    def columns(self) -> dict[str, str]:
        """The product's columns that can be pointed at, by what a command calls them."""
        if self.cell:
            return {CELL: self.cell.column}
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
        if memory:
            figures = f"match {_percent(memory.match or 0)}, similarity {_percent(memory.similarity)}"
            text = f"{self._cut(memory.question, 30)} => {self._cut(reply_in(memory.answer), 22)}"
            lines.append(f"Memory ({figures}): {text}")
        if passage:
            text = f"{self._cut(passage.heading, 30)} => {self._cut(passage.text, 70)}"
            lines.append(f"Passage (similarity {_percent(self.passage_similarity)}): {text}")
        if lesson:
            text = self._cut(lesson.text, 32)
            about = nearest_cell(self.whole_row, lesson.text) if cell else None
            if about:
                text += f" [{self._cell(about, 9)}]"
            lines.append(f"Lesson (similarity {_percent(lesson.similarity)}): {text}")
        return lines

    def _cut(self, text: str, words: int) -> str:
        """Return the first words of a text, since time goes with tokens. A briefed model gets ten times as many."""
        if self.settings.briefing:
            words *= 10
        return " ".join(text.split()[:words])[: 12 * words]

    def _cell(self, cell: Cell, words: int) -> str:
        """A small model cannot tell whether the question has the cell's value in it, so it is told."""
        text = self._cut(cell.text, words)
        return f"{text} (named)" if cell.named else text

    def _described(self, row: Mapping[str, str]) -> str:
        values = [value if name == "title" else f"{name}: {value}" for name, value in row.items()]
        return "; ".join(self._cut(value, 9) for value in values)


def _percent(share: float) -> str:
    return f"{min(99, max(0, round(100 * share))):02}"


def _relevant_columns(row: Mapping[str, str], question: str) -> dict[str, str]:
    """Return as much of a row as is shown. The title, and columns that share a word with the question, go first."""
    asked = set(content_words(question))

    def is_relevant(name: str) -> bool:
        return name == "title" or not asked.isdisjoint(content_words(f"{name} {row[name][:80]}"))

    kept = sorted(row, key=is_relevant, reverse=True)[:_SHOWN_COLUMNS]
    return {name: value for name, value in row.items() if name in kept}
