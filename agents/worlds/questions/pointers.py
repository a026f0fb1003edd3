"""Short commands such as `use: memory`, by which a model names a source and the customer gets that source's words."""

import re
from dataclasses import dataclass

from agents.episode import Citation, CitationKind, Recalled
from agents.knowledge.products import NOTHING, ProductTable, rows_of
from agents.worlds.questions.answers import own_verdict, reply_in
from agents.worlds.questions.commands import ANSWER, USE, VERDICTS
from agents.worlds.questions.evidence import Evidence

USE_MEMORY = f"{USE} memory"
USE_RESULTS = f"{USE} results"
_NAMED_PRODUCTS = 3
_FORM = re.compile(rf"{USE} .+|{ANSWER} (?:yes|no)(?: from .+)?")


@dataclass(frozen=True)
class Pointer:
    """What a short command stands for."""

    command: str
    """The answer in full, as it is graded and stored."""
    reply: str
    """The text for the customer."""
    sources: tuple[Citation, ...] = ()


def could_be_pointer(command: str) -> bool:
    """Return whether a command has a pointer's form. That is known without looking up any source."""
    return bool(_FORM.fullmatch(command))


def pointers_to(evidence: Evidence) -> dict[str, Pointer]:
    """Return the pointers at the evidence's sources, and a bare yes and no, by their commands."""
    found = {f"{ANSWER} {word}": Pointer(f"{ANSWER} {word}", f"{word.capitalize()}.") for word in VERDICTS}
    for called, column in evidence.columns.items():
        found |= _to_cell(evidence, called, column)
    memory, lesson, passage = evidence.memory, evidence.lesson, evidence.passage
    if memory:
        found[USE_MEMORY] = _verbatim(_cite("advice", memory, memory.answer))
    if lesson:
        cited = _cite("lesson", lesson, lesson.text)
        found |= _verdicts("lesson", lesson.text, cited)
        found[f"{USE} lesson"] = _verbatim(cited)
    if passage:
        place = ", ".join(filter(None, (passage.place, passage.heading)))
        cited = Citation("passage", passage.text, place)
        found[f"{USE} passage"] = _verbatim(cited)
        if not own_verdict(passage.text):
            found |= _verdicts("passage", passage.text, cited)
    return found


def pointer_to_results(table: ProductTable, query: str, result: str) -> Pointer | None:
    """Return the pointer at what a query of the products has found, or None if the query failed."""
    if result == NOTHING:
        reply, short = "Sorry, we have nothing that fits.", "[]"
    elif result.startswith("Found: "):
        reply = short = rows_of(result)
        ids = table.ids_in(short)
        if ids:
            reply, short = _offer(table, ids), f"[{', '.join(ids)}]"
    else:
        return None
    return Pointer(_answer(reply, short), reply, (Citation("search", result, query),))


def _offer(table: ProductTable, ids: list[str]) -> str:
    names = [f"{table.rows[id]['title']} ({id})" if "title" in table.rows[id] else id for id in ids]
    first = " and ".join(names[:_NAMED_PRODUCTS])
    return f"We have {first}, among others." if len(ids) > _NAMED_PRODUCTS else f"We have {first}."


def _to_cell(evidence: Evidence, called: str, column: str) -> dict[str, Pointer]:
    title = evidence.row.get("title") or evidence.product or ""
    value, name = evidence.whole_row[column], column.replace("_", " ")
    if not name.isupper():
        name = name.lower()
    cited = Citation("row", f"{column}: {value}", evidence.product or "")
    quotation = f"Our listing for {title} says “{name}: {value}”."
    reply = quotation if value.lower() in VERDICTS else f"The {name} of {title} is {value.rstrip('.')}."
    return _verdicts(called, quotation, cited) | {f"{USE} {called}": Pointer(_answer(reply, value), reply, (cited,))}


def _verdicts(source: str, statement: str, cited: Citation) -> dict[str, Pointer]:
    found = {}
    for word in VERDICTS:
        reply = f"{word.capitalize()}. {statement}"
        found[f"{ANSWER} {word} from {source}"] = Pointer(_answer(reply, word), reply, (cited,))
    return found


def _answer(reply: str, short: str) -> str:
    return " ".join(f"{ANSWER} {reply} | {short}".split())


def _verbatim(cited: Citation) -> Pointer:
    return Pointer(" ".join(f"{ANSWER} {cited.text}".split()), reply_in(cited.text), (cited,))


def _cite(kind: CitationKind, recalled: Recalled, text: str) -> Citation:
    return Citation(kind, text, recalled.question, recalled.id, recalled.given)
