"""What a model reads before it answers a question, and the short commands by which it points at an answer.

    Product: Desk lamp; price: 24.00; dimmable: no
    Question: can you turn it down a bit?
    Cell (similarity 21): dimmable: no
    Memory (match 12, similarity 41): Is a bulb included? => Yes, one comes in the box.
    > answer: no from cell

The model names the evidence, and this module supplies the exact words. An adapter is trained on this very wording.
"""

import re
from collections.abc import Callable, Mapping

from agents.episode import ANSWER, Citation, CitationKind, Episode, Recalled
from agents.knowledge.cells import Cell, names_value, nearest_cell
from agents.knowledge.documents import Passage
from agents.knowledge.products import NOTHING, rows_of
from agents.words import content_words
from agents.worlds.abilities import Pointer
from agents.worlds.protocol import SEARCH
from agents.worlds.questions.answers import LETTERS, own_verdict
from agents.worlds.questions.briefing import pointing_briefing
from agents.worlds.questions.spelling import Respelling
from agents.worlds.questions.stream import Question, Stream

USE = "use:"
CELL = "cell"
"""What an adapter calls the value nearest to the question. The embedder picks it far better than a small model."""
VERDICTS = ("yes", "no")
LEAST_SIMILARITY = 0.3
_NEARLY_THE_SAME = 0.85
"""Advice on a question so close may be a correction, so no other source is trusted over it."""
_GUESS = 0.62
"""How often a yes or no with no source is right on ProductQA's `valid`, whatever its probability."""
_SHOWN_COLUMNS = 14
_NAMED_PRODUCTS = 3
_LEAST_FOR_A_CUSTOMER = 0.45
"""The cosine under which a passage or a lesson is not sent."""


class QuestionEvidence:
    def __init__(
        self, stream: Stream, question: Question, episode: Episode, passage: tuple[Passage, float] | None, tools: bool
    ) -> None:
        """`passage` is the latest that was found, with its cosine. `tools` is whether a search is still allowed."""
        self._stream, self._question, self._episode, self._tools = stream, question, episode, tools
        self._briefed, table = episode.settings.briefing, stream.products
        self.product = question.product or (table.mentioned_in(question.text) if table else None)
        self._whole_row = table.rows[self.product] if table and self.product else {}
        self.row = _relevant(self._whole_row, question.text)
        self.cell = None if self._briefed else nearest_cell(self._whole_row, question.text)
        near = [each for each in episode.recalled if each.similarity >= LEAST_SIMILARITY]
        self.memory = next((each for each in near if each.match is not None), None)
        self.lesson = next((each for each in reversed(near) if each.match is None), None)
        if stream.needs_sources:
            self._drop_what_is_about_other_products()
        if self.lesson and self.memory and self.lesson.text.lower() in self.memory.answer.lower():
            self.lesson = None
        self._passage_similarity = passage[1] if passage else 0.0
        self.passage = passage[0] if passage and passage[1] >= LEAST_SIMILARITY else None
        self.pointers = {} if question.choices else self._pointers()
        is_repeat = stream.needs_sources and self.memory and self.memory.match == 1
        self.settled = self.pointers.get(f"{USE} memory") if is_repeat else None

    def _drop_what_is_about_other_products(self) -> None:
        """As "Cast iron rusts" and "Does the skillet rust?" are, for a question on a glass jug."""
        if not (table := self._stream.products):
            return
        usual = (None, self.product, table.mentioned_in(self._question.text))
        if self.memory and table.mentioned_in(self.memory.question) not in usual:
            self.memory = None
        own, lesson = self._whole_row.values(), self.lesson.text if self.lesson else ""
        if own and table.values_in(lesson) and not any(names_value(lesson, each) for each in own):
            self.lesson = None

    @property
    def briefing(self) -> str:
        """Empty for an exam, where the world's own serves."""
        is_exam = self._question.choices or self._question.paragraphs
        return "" if is_exam else pointing_briefing(self._stream, self._tools, self._own_words)

    @property
    def _own_words(self) -> bool:
        """A model that is held to the valid commands is likely small, and would make things up for a customer."""
        return self._briefed and not (self._stream.needs_sources and self._episode.settings.mode == "choose")

    @property
    def text(self) -> str:
        question, table, lines = self._question, self._stream.products, []
        if table and self._briefed and self._tools:
            lines.append(f"Table: {table.schema()}")
        if self.product:
            lines.append(f"Product: {self._described(self.row) if table else self.product}")
        elif table and self._tools and not self._briefed:
            lines.append(f"Example row: {self._described(_relevant(next(iter(table.rows.values())), question.text))}")
        lines.append(f"Question: {self._cut(question.text, 120)}")
        lines += [f"{letter}) {text}" for letter, text in zip(LETTERS, question.choices, strict=False)]
        values = table.values_in(question.text) if table and self._tools else []
        if named := [f"{column}: {value}" for column, value in values if self.row.get(column) != value]:
            lines.append(f"Named: {'; '.join(named)}")
        if cell := self.cell:
            lines.append(f"Cell (similarity {_percent(cell.similarity)}): {self._cell(cell, 20)}")
        if memory := self.memory:
            figures = f"match {_percent(memory.match or 0)}, similarity {_percent(memory.similarity)}"
            lines.append(
                f"Memory ({figures}): {self._cut(memory.question, 30)} => {self._cut(reply_in(memory.answer), 22)}"
            )
        if passage := self.passage:
            text = f"{self._cut(passage.heading, 30)} => {self._cut(passage.text, 70)}"
            lines.append(f"Passage (similarity {_percent(self._passage_similarity)}): {text}")
        if lesson := self.lesson:
            about = self.cell and nearest_cell(self._whole_row, lesson.text)
            text = self._cut(lesson.text, 32) + (f" [{self._cell(about, 9)}]" if about else "")
            lines.append(f"Lesson (similarity {_percent(lesson.similarity)}): {text}")
        return "\n".join(" ".join(line.split()) for line in lines)

    def _cut(self, text: str, words: int) -> str:
        """An adapter reads the beginning, since time goes with tokens."""
        words *= 10 if self._briefed else 1
        return " ".join(text.split()[:words])[: 12 * words]

    def _cell(self, cell: Cell, words: int) -> str:
        """A small model cannot tell whether two values are the same, so it is told."""
        return self._cut(cell.text, words) + (" (named)" if cell.named else "")

    def _described(self, row: Mapping[str, str]) -> str:
        return "; ".join(self._cut(value if name == "title" else f"{name}: {value}", 9) for name, value in row.items())

    def commands(self) -> list[str]:
        if self._question.choices:
            return [f"{ANSWER} {letter}" for letter in LETTERS]
        searches = self._tools and (self._briefed or self._stream.products)
        pointers = [each for each in self.pointers if self._own_words or not self._briefed or each.startswith(USE)]
        return [*pointers, *([ANSWER] if self._own_words else []), *([SEARCH] if searches else [])]

    def respelt(self, command: str) -> str:
        return query.text if (query := self._query(command)) else command

    def _query(self, command: str) -> Respelling | None:
        table = self._stream.products
        is_query = not self._briefed and command.startswith(SEARCH)
        return Respelling(command, table, self._question.text) if table and is_query else None

    def confidence(self, command: str, probability: Callable[[int, int], float]) -> float | None:
        if query := self._query(command):
            return 0.0 if self._stream.needs_sources and query.finds_other_things() else query.chance(probability)
        if self._briefed or not (pointer := self.pointers.get(command)):
            return None
        if self._stream.needs_sources:
            return self._trust(pointer, probability(0, len(command)))
        return min(probability(0, len(command.partition(" from ")[0])), 1.0 if pointer.sources else _GUESS)

    def _trust(self, pointer: Pointer, probability: float) -> float:
        """The chance that a source serves. For advice, its match is a better guide than the model."""
        kind, memory = next((source.kind for source in pointer.sources), None), self.memory
        if memory and kind == "advice":
            return memory.match or 0.0
        if kind is None or (memory and memory.similarity >= _NEARLY_THE_SAME):
            return 0.0
        cosines = {"passage": self._passage_similarity, "lesson": self.lesson.similarity if self.lesson else 0.0}
        return probability if cosines.get(kind, 1.0) >= _LEAST_FOR_A_CUSTOMER else 0.0

    @property
    def columns(self) -> dict[str, str]:
        """Those that can be pointed at, by what a command calls them."""
        return {CELL: self.cell.column} if self.cell else {name: name for name in self.row if name != "title"}

    def _pointers(self) -> dict[str, Pointer]:
        found = {f"{ANSWER} {word}": Pointer(f"{ANSWER} {word}", f"{word.capitalize()}.") for word in VERDICTS}
        title = self.row.get("title") or self.product or ""
        for called, column in self.columns.items():
            value = self._whole_row[column]
            name, cited = column.replace("_", " "), Citation("row", f"{column}: {value}", self.product or "")
            name = name if name.isupper() else name.lower()
            statement = f"Our listing for {title} says “{name}: {value}”."
            said = statement if value.lower() in VERDICTS else f"The {name} of {title} is {value.rstrip('.')}."
            found |= _verdicts(called, statement, cited)
            found[f"{USE} {called}"] = Pointer(_command(said, value), said, (cited,))
        if memory := self.memory:
            found[f"{USE} memory"] = _verbatim(memory.answer, _cite("advice", memory, memory.answer))
        if lesson := self.lesson:
            cited = _cite("lesson", lesson, lesson.text)
            found |= _verdicts("lesson", lesson.text, cited) | {f"{USE} lesson": _verbatim(lesson.text, cited)}
        if passage := self.passage:
            cited = Citation("passage", passage.text, ", ".join(filter(None, (passage.place, passage.heading))))
            found[f"{USE} passage"] = _verbatim(passage.text, cited)
            found |= {} if own_verdict(passage.text) else _verdicts("passage", passage.text, cited)
        return found | self._results()

    def _results(self) -> dict[str, Pointer]:
        table, moves = self._stream.products, self._episode.moves
        if not (table and moves and is_sql(query := moves[-1].action.partition(":")[2].strip())):
            return {}
        cited, result = Citation("search", moves[-1].observation, query), moves[-1].observation
        if result == NOTHING:
            reply, short = "Sorry, we have nothing that fits.", "[]"
        elif not result.startswith("Found: "):
            return {}
        elif ids := table.ids_in(short := rows_of(result)):
            names = [f"{table.rows[id]['title']} ({id})" if "title" in table.rows[id] else id for id in ids]
            more = ", among others" * (len(ids) > _NAMED_PRODUCTS)
            reply, short = f"We have {' and '.join(names[:_NAMED_PRODUCTS])}{more}.", f"[{', '.join(ids)}]"
        else:
            reply = short
        return {f"{USE} results": Pointer(_command(reply, short), reply, (cited,))}


def is_sql(text: str) -> bool:
    return bool(re.match(r"(select|with)\b.*\bfrom\b", text, re.IGNORECASE | re.DOTALL))


def _verdicts(name: str, statement: str, cited: Citation) -> dict[str, Pointer]:
    replies = {word: f"{word.capitalize()}. {statement}" for word in VERDICTS}
    return {
        f"{ANSWER} {word} from {name}": Pointer(_command(text, word), text, (cited,)) for word, text in replies.items()
    }


def _command(reply: str, short: str) -> str:
    return " ".join(f"{ANSWER} {reply} | {short}".split())


def _verbatim(text: str, cited: Citation) -> Pointer:
    return Pointer(" ".join(f"{ANSWER} {text}".split()), reply_in(text), (cited,))


def reply_in(answer: str) -> str:
    """An answer without the short form that an expert puts after a bar. Any other bar is part of the text."""
    long, bar, short = answer.rpartition("|")
    if not long.strip():
        return short.strip()
    is_short_form = bar and len(short.split()) <= 6 and (long.rstrip()[-1] in ".!?" or short.strip() in VERDICTS)
    return long.strip() if is_short_form else answer


def _cite(kind: CitationKind, recalled: Recalled, text: str) -> Citation:
    return Citation(kind, text, recalled.question, recalled.id, recalled.given)


def _percent(share: float) -> str:
    return f"{min(99, max(0, round(100 * share))):02}"


def _relevant(row: Mapping[str, str], question: str) -> dict[str, str]:
    """Of a wide row, the first columns and those that share a word with the question."""
    asked = set(content_words(question))
    ranked = sorted(
        row, key=lambda name: name != "title" and not asked & set(content_words(f"{name} {row[name][:80]}"))
    )
    kept = set(ranked[:_SHOWN_COLUMNS])
    return {name: value for name, value in row.items() if name in kept}
