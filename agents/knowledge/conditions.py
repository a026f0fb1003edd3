"""The conditions of a product search, and the query and the words that they make together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from agents.knowledge.products import quoted

SIGNS = {
    "value": ("=", "!="),
    "number": ("<", "<=", ">", ">=", "="),
    "average": ("<", "<=", ">", ">="),
    "superlative": ("ASC", "DESC"),
}
"""The ways in which each kind of mention can constrain a search."""
_COMPARISONS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least", "=": "of"}


@dataclass(frozen=True)
class Target:
    """What some words of a question may refer to: a column of amounts, or the cells that hold a value."""

    column: str
    sql: str
    """The expression for the amounts, or the test for the value."""
    words: str
    cells: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The values that pass the test, by column."""
    amount: str = ""
    """What the amounts are compared with, in SQL."""
    amount_words: str = ""


@dataclass(frozen=True)
class Condition:
    target: Target
    sign: str


def literal(value: str) -> str:
    return "'{}'".format(value.replace("'", "''"))


def value_test(column: str, values: Collection[str], every_value: Collection[str], word: str) -> str:
    """Return a short SQL test that passes just these of a column's values, all of which have `word` in them."""
    if len(values) == 1:
        return f"{quoted(column)} = {literal(next(iter(values)))}"
    if word.isascii() and word.isalpha() and {each for each in every_value if word in each.lower()} == set(values):
        return f"{quoted(column)} LIKE '%{word}%'"
    return f"{quoted(column)} IN ({', '.join(map(literal, sorted(values)))})"


def write_search(conditions: Sequence[Condition], price: Target | None) -> tuple[str, str]:
    """Return the query and its words. A superlative picks one product, and otherwise the cheapest come first."""
    tests: list[str] = []
    nouns: list[str] = []
    words: list[str] = []
    wanted: dict[object, list[Target]] = {}
    for number, condition in enumerate(conditions):
        if condition.sign == "=" and condition.target.cells:  # Two values of one column are alternatives.
            wanted.setdefault(condition.target.column or number, []).append(condition.target)
    for targets in wanted.values():
        test = " OR ".join(target.sql for target in targets)
        tests.append(f"({test})" if " OR " in test else test)
        phrases = nouns if "title" in targets[0].cells else words
        phrases.append(" or ".join(target.words for target in targets))
    if nouns:
        words.insert(0, " ".join(nouns))

    orders = []
    for condition in sorted(conditions, key=lambda each: each.target == price):
        target, sign = condition.target, condition.sign
        if sign == "!=":
            tests.append(f"NOT coalesce({target.sql}, 0)" if len(target.cells) > 1 else f"NOT ({target.sql})")
            words.append(f"not {target.words}")
        elif target.amount:
            tests.append(f"{target.sql} {sign} {target.amount}")
            words.append(f"{target.words} {_COMPARISONS[sign]} {target.amount_words}")
        elif sign in SIGNS["superlative"]:
            orders.append(f"{target.sql} {sign}")
            words.append(f"the {'lowest' if sign == 'ASC' else 'highest'} {target.words}")
            if target.sql.startswith("coalesce"):  # A single column's empty cells sort last of themselves.
                tests.append(f"{target.sql} >= 0")

    sql = "SELECT product_id FROM products"
    if tests:
        sql += f" WHERE {' AND '.join(dict.fromkeys(tests))}"
    if orders:
        sql += f" ORDER BY {', '.join(orders)} LIMIT 1"
    elif price:
        sql += f" ORDER BY {price.sql}"
    return sql, ", ".join(words)
