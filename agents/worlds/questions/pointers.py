"""Short commands such as `use: memory`, by which a model names a source and the customer gets that source's words."""

import re
from dataclasses import dataclass, replace

from agents.episode import Citation
from agents.knowledge.products import NOTHING, ProductTable, rows_of
from agents.knowledge.wishes import ProposedSearch
from agents.worlds.questions.commands import ANSWER, USE, VERDICTS
from agents.worlds.questions.evidence import CELL, Evidence
from agents.worlds.questions.sources import LEAST_FOR_A_VERDICT, Source

USE_MEMORY = f"{USE} memory"
USE_SEARCH = f"{USE} search"
USE_RESULTS = f"{USE} results"
_NAMED_PRODUCTS = 3
_BETTER_THAN_A_QUOTATION = 0.9
"""A quotation is right whenever its source is, so a yes or no must be surer than the threshold to take its place."""
_FORM = re.compile(rf"{USE} .+|{ANSWER} (?:yes|no)(?: from .+)?")


@dataclass(frozen=True)
class Pointer:
    """What a short command stands for."""

    command: str
    """The answer in full, as it is graded and stored."""
    reply: str
    """The text for the customer."""
    sources: tuple[Citation, ...] = ()
    checked: float | None = None
    """The checks' probability that it is right. None if no check applies."""
    quotes: bool = False
    """Whether its reply is a source's words, in which the customer finds the answer."""


def could_be_pointer(command: str) -> bool:
    """Return whether a command has a pointer's form. That is known without looking up any source."""
    return bool(_FORM.fullmatch(command))


def pointers_to(evidence: Evidence) -> dict[str, Pointer]:
    """Return the pointers at the evidence's sources, and a bare yes and no, by their commands."""
    found = {f"{ANSWER} {word}": Pointer(f"{ANSWER} {word}", f"{word.capitalize()}.") for word in VERDICTS}
    for called, column in evidence.columns.items():
        found |= _to_cell(evidence, called, column)
    if memory := evidence.memory:
        command = " ".join(f"{ANSWER} {memory.cited.text}".split())
        found[USE_MEMORY] = Pointer(command, memory.quotation, (memory.cited,), memory.check.match)
    for called, source in ((CELL, evidence.fact), ("lesson", evidence.lesson), ("passage", evidence.passage)):
        if source:
            found |= _to_text(evidence, called, source)
    if evidence.search and evidence.stream.products:
        found |= _to_search(evidence.stream.products, evidence.search)
    return found


def _to_text(evidence: Evidence, called: str, source: Source) -> dict[str, Pointer]:
    """Return the pointers at a passage or a lesson. The check decides the yes or no, whichever the model writes.

    If it is unsure, a customer gets the quotation alone. On a benchmark the model's own yes or no then stands.
    """
    check, use = source.check, f"{USE} {called}"
    as_written = _verdicts(called, source.quotation, source.cited)
    # Advice has lost its own yes or no, so its other words may not settle a question that needs one.
    match = check.match - check.yes - check.no if source.cited.kind == "advice" else check.match
    needed = max(evidence.settings.ask_below, LEAST_FOR_A_VERDICT)
    word, chance = max(("yes", check.yes), ("no", check.no), key=lambda each: each[1])
    if chance >= max(needed, _BETTER_THAN_A_QUOTATION if evidence.for_a_customer and match >= needed else 0):
        checked = replace(as_written[f"{ANSWER} {word} from {called}"], checked=chance, quotes=True)
        return dict.fromkeys((use, *as_written), checked)

    command = " ".join(f"{ANSWER} {source.quotation}".split())
    if source.short and source.short.lower() not in VERDICTS:
        command = _answer(source.quotation, source.short)
    quotation = Pointer(command, source.quotation, (source.cited,), quotes=True)
    if evidence.for_a_customer:
        return dict.fromkeys((use, *as_written), replace(quotation, checked=match))
    return as_written | {use: quotation}


def _to_search(table: ProductTable, search: ProposedSearch) -> dict[str, Pointer]:
    """The customer is told what was looked for, so that a misreading shows."""
    if not (found := pointer_to_results(table, search.sql, table.search(search.sql))):
        return {}
    return {USE_SEARCH: replace(found, reply=f"I looked for: {search.words}. {found.reply}", checked=search.match)}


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
