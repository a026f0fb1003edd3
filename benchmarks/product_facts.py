"""Fits the weights by which a product's row is checked, and measures them: `python -m benchmarks.product_facts`.

It fits on the helpdesk world's `train` split and on model-written questions, and measures on the `valid` split and on
held-out wordings. Copy the weights that it prints into `agents.knowledge.cells`.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from agents.knowledge import cells
from agents.knowledge.products import ProductTable
from agents.worlds import task_source
from agents.worlds.questions.source import as_questions
from benchmarks.product_shops import WORDINGS, wordings
from benchmarks.softmax import fit, yes_or_no

_SURE = 0.8
_VALUES = {
    "price": ("12.50", "£48.00", "$99"),
    "material": ("cotton", "steel", "oak"),
    "colour": ("red", "blue"),
    "brand": ("Hartley", "Okapi"),
    "weight": ("300 g", "2 kg"),
    "capacity": ("0.5 L", "2 L"),
} | dict.fromkeys(("stock", "dishwasher_safe", "vegan", "batteries_included"), ("yes", "no"))


@dataclass(frozen=True)
class Asked:
    table: ProductTable
    product: str
    text: str
    column: str | None
    """The column that answers it. The table may lack it."""
    yes: bool | None


def helpdesk(split: str, count: int) -> list[Asked]:
    """Return questions about products, and a few about the business that are put to a product's row."""
    source = as_questions(task_source("helpdesk", None, {}), "This")

    def questions() -> Iterator[Asked]:
        for stream in map(source.stream, source.stream_names(split)):
            for number, each in enumerate(stream.questions):
                if (table := stream.products) and not each.sql and (each.column or number % 8 == 0):
                    product = each.product or table.mentioned_in(each.text) or next(iter(table.rows))
                    yield Asked(table, product, each.text, each.column, {"yes": True, "no": False}.get(str(each.short)))

    return list(itertools.islice(questions(), count))


def written(split: str, rounds: int) -> Iterator[Asked]:
    """Yield each model-written question `rounds` times, about products that lack one column in five."""
    rng = Random(split)
    for _, (heading, texts) in itertools.product(range(rounds), WORDINGS["facts"].items()):
        column, sign, value = (*heading.split(), "", "")[:3]
        for text in wordings(texts, split):
            title = rng.choice(wordings(WORDINGS["goods"], "all"))
            row = {name: rng.choice(values) for name, values in _VALUES.items() if rng.random() < 0.8}
            text = text.format(it=rng.choice(("it", "this", f"the {title.lower()}")))
            yes = (row.get(column) == value) == (sign == "=") if sign else None
            yield Asked(ProductTable("products", {"P1": {"title": title} | row}), "P1", text, column, yes)


def _fitted(examples: Sequence[tuple[Sequence[float], bool]]) -> tuple[float, ...]:
    choices = [yes_or_no({str(at): value for at, value in enumerate(features)}, label) for features, label in examples]
    weights = fit(choices, penalty=0.05)
    return tuple(weights.get(str(at), 0.0) for at in range(len(examples[0][0])))


def measure(name: str, questions: Sequence[Asked]) -> None:
    facts = [(each, cells.check_row(each.table, each.product, each.text)) for each in questions]
    answered = [(each, fact) for each, fact in facts if fact and fact.match >= _SURE]
    right = [(each, fact) for each, fact in answered if fact.column == each.column]
    verdicts = [
        (fact.yes > 0.5) == each.yes
        for each, fact in right
        if fact.yes is not None and abs(fact.yes - 0.5) >= _SURE - 0.5
    ]
    print(
        f"{name}: n = {len(questions)}, answerable {sum(each.column in each.table.columns for each in questions)}, "
        f"answered {len(answered)}, from the right column {len(right)}, "
        f"with a verdict {len(verdicts)}, of them wrong {verdicts.count(False)}"
    )


def main() -> None:
    questions = [*helpdesk("train", 300), *written("fit", 3), *written("calibrate", 3)]
    candidates = [(each, cells.best_candidate(each.table, each.product, each.text)) for each in questions]
    judged = [(each, found, found.statement.column == each.column) for each, found in candidates if found]
    for kind in cells.MATCH_WEIGHTS:
        cells.MATCH_WEIGHTS[kind] = _fitted(
            [(found.features, right) for _, found, right in judged if found.kind == kind]
        )
    verdicts = [(found.verdict_features, each.yes) for each, found, right in judged if right]
    cells.YES_WEIGHTS = _fitted([(features, yes) for features, yes in verdicts if features and yes is not None])
    print(f"n = {len(judged)}\nMATCH_WEIGHTS = {cells.MATCH_WEIGHTS}\nYES_WEIGHTS = {cells.YES_WEIGHTS}")
    measure("helpdesk", helpdesk("valid", 150))
    measure("held-out wordings", list(written("valid", 3)))


if __name__ == "__main__":
    main()
