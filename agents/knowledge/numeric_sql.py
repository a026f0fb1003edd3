"""Lets SQL compare amounts as numbers in a table whose cells are all kept as written.

Where a query uses a column as a number, the column is wrapped in a function that reads the amount:
`price < 1000` becomes `amount('price', price) < 1000`. A word such as "call us" is then NULL, and so neither
cheap nor dear. Everywhere else, as in `SELECT price` or `price = 'call us'`, the text is used.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

import sqlglot
from sqlglot import exp

from agents.amounts import Amount, DecimalMark, read_amount

FUNCTION = "amount"
_EQUALITIES = (exp.EQ, exp.NEQ, exp.In)
_COMPARISONS = (*_EQUALITIES, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
_ARITHMETIC = (
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Div,
    exp.Mod,
    exp.Neg,
    exp.Abs,
    exp.Round,
    exp.Sum,
    exp.Avg,
    exp.Min,
    exp.Max,
)
_Edit = tuple[Any, str]
"""A column or a literal, and what takes its place, in which a NUL stands for the original."""

logging.getLogger("sqlglot").setLevel(logging.ERROR)


class AmountColumn:
    """The numbers of one column. If it has several units, they are converted to one. Currencies are not."""

    def __init__(self, name: str, values: Iterable[str], mark: DecimalMark) -> None:
        self.name, self.mark = name, mark
        distinct = set(values)
        amounts = {value: amount for value in distinct if (amount := read_amount(value, mark))}
        if has_money := any(amount.is_money for amount in amounts.values()):
            amounts |= {
                value: Amount(each.number / 100, "£", True) for value, each in amounts.items() if each.unit == "p"
            }
        self.sorts_by_number = has_money or "price" in name.lower() or 2 * len(amounts) >= len(distinct)
        """Not so for a column of names that has a stray number in it."""
        self.units = sorted({amount.unit for amount in amounts.values() if not amount.is_money} - {""})
        self.currencies = {amount.unit for amount in amounts.values() if amount.is_money}
        self.numbers = {
            value: _plain(each.in_base_unit() if self.units[1:] else each) for value, each in amounts.items()
        }
        self._bases = {amount.in_base_unit().unit for amount in amounts.values()}

    def check_comparable(self) -> None:
        if self.units[1:] and len(self._bases) > 1:
            raise ValueError(f"{self.name} has several units ({', '.join(self.units)}), so it cannot be compared.")

    def number_for(self, amount: Amount) -> int | float:
        """An amount from a query, on this column's scale."""
        if not self.units or (not self.units[1:] and amount.unit in ("", *self.units)):
            return _plain(amount)
        if (base := amount.in_base_unit()).unit not in self._bases - {""}:
            example = f"'{_plain(amount)} {self.units[0]}'"
            raise ValueError(f"{self.name} is in {' and '.join(self.units)}. Write the unit, as in {example}.")
        return (
            _plain(base) if self.units[1:] else _plain(base) / _plain(Amount(Decimal(1), self.units[0]).in_base_unit())
        )


def with_numbers(sql: str, columns: list[str], amounts: Callable[[str], AmountColumn | None]) -> str:
    """The query with its amounts read as numbers. Raises ValueError where units make that meaningless.

    `columns` are the table's, in order and in lower case. `amounts` gives one's numbers, or None if it has none.
    """
    try:
        tree = sqlglot.parse_one(sql, read="sqlite")
        edits = {_span(node): form for node, form in _Query(tree, columns, amounts).edits() if _is_placed(node)}
    except (sqlglot.errors.SqlglotError, RecursionError):
        return sql  # SQLite says what is wrong with it.
    for (start, end), form in sorted(edits.items(), reverse=True):
        sql = sql[:start] + form.replace("\0", sql[start:end]) + sql[end:]
    return sql


class _Query:
    def __init__(self, tree: Any, columns: list[str], amounts: Callable[[str], AmountColumn | None]) -> None:
        self._tree, self._columns, self._amounts = tree, columns, amounts
        self._aliases = {alias.alias.lower(): alias.this for alias in tree.find_all(exp.Alias)}
        for table in tree.find_all(exp.CTE):
            self._aliases |= dict(zip(map(str.lower, table.alias_column_names), table.this.selects, strict=False))

    def edits(self) -> Iterator[_Edit]:
        for node in self._tree.walk():
            if isinstance(node, _COMPARISONS):
                yield from self._comparison(node)
            elif isinstance(node, exp.Ordered):
                yield from self._ordering(node)
            elif isinstance(node, _ARITHMETIC) or (isinstance(node, exp.Cast) and not node.to.is_type("text")):
                for operand, column in self._with_amounts(self._sources(*node.iter_expressions())):
                    if column.sorts_by_number or not isinstance(node, exp.Min | exp.Max):
                        column.check_comparable()
                        yield operand, _read(column)

    def _comparison(self, node: Any) -> Iterator[_Edit]:
        operands = self._sources(*node.iter_expressions())
        if not (found := self._with_amounts(operands)):
            return
        column, literals = found[0][1], [operand for operand in operands if self._is_literal(operand)]
        amounts = [
            Amount(Decimal(each.name), "") if each.is_number else read_amount(each.name, column.mark)
            for each in literals
        ]
        if None in amounts or len(found) + len(literals) < sum(
            isinstance(each, exp.Column | exp.Literal) for each in operands
        ):
            return  # The other side is words.
        try:
            column.check_comparable()
            numbers = [(each, column.number_for(a)) for each, a in zip(literals, amounts, strict=True) if a]
        except ValueError:
            if isinstance(node, _EQUALITIES):
                return  # The texts can still be equal.
            raise
        form = "coalesce({}, \0)" if isinstance(node, _EQUALITIES) else "{}"  # A word is unequal to any number.
        yield from ((operand, form.format(_read(each))) for operand, each in found)
        yield from ((literal, f"({number})") for literal, number in numbers)

    def _ordering(self, node: Any) -> Iterator[_Edit]:
        """Products with no amount come last, in either direction."""
        key, select = node.this, node.find_ancestor(exp.Select)
        targets = [key]
        if key.is_int and select:  # As in ORDER BY 2.
            listed = [list(map(exp.column, self._columns)) if each.is_star else [each] for each in select.expressions]
            targets = [each for part in listed for each in part][int(key.name) - 1 : int(key.name)]
        sources = self._sources(*targets)
        for source, column in self._with_amounts(sources):
            if column.sorts_by_number:
                column.check_comparable()
                last = f"coalesce({_read(column)}, {'-' if node.args.get('desc') else ''}9e999)"
                if sources[1:]:
                    yield source, _read(column)
                elif key.is_int:
                    yield key, last.replace("\0", source.sql("sqlite", identify=True))
                else:
                    yield source, last

    def _sources(self, *nodes: Any) -> list[Any]:
        """The columns and literals whose values these nodes hand on, as `coalesce(sale, price)` does those of two."""
        found = []
        for node in nodes:
            if isinstance(node, exp.Paren | exp.Subquery | exp.Alias | exp.Nullif | exp.Replace | exp.Trim):
                found += self._sources(node.this)
            elif isinstance(node, exp.Select | exp.Distinct):
                found += self._sources(*node.expressions[:1])
            elif isinstance(node, exp.Coalesce):
                found += self._sources(*node.iter_expressions())
            elif isinstance(node, exp.If | exp.Case):
                results = (*node.args.get("ifs", ()), *map(node.args.get, ("true", "false", "default")))
                found += self._sources(*filter(None, results))
            elif self._is_computed(node):
                found += self._sources(self._aliases[node.name.lower()])
            else:
                found.append(node)
        return found

    def _is_computed(self, node: Any) -> bool:
        """Whether it names an expression that has an alias, and is more than a column."""
        is_alias = isinstance(node, exp.Column) and node.name.lower() not in self._columns
        return is_alias and not isinstance(self._aliases.get(node.name.lower(), node), exp.Column)

    def _with_amounts(self, nodes: list[Any]) -> list[tuple[Any, AmountColumn]]:
        found = []
        for node in (each for each in nodes if isinstance(each, exp.Column)):
            named = self._aliases.get(node.name.lower())
            if column := self._amounts((named if isinstance(named, exp.Column) else node).name.lower()):
                found.append((node, column))
        return found

    def _is_literal(self, node: Any) -> bool:
        """To SQLite, a name in double quotes that no column has is a string."""
        unknown = isinstance(node, exp.Column) and node.name.lower() not in {*self._columns, *self._aliases}
        return isinstance(node, exp.Literal) or (unknown and bool(node.this.args.get("quoted")))


def _read(column: AmountColumn) -> str:
    return "{}('{}', \0)".format(FUNCTION, column.name.lower().replace("'", "''"))


def _parts(node: Any) -> list[Any]:
    return list(node.parts) if isinstance(node, exp.Column) else [node]


def _is_placed(node: Any) -> bool:
    """sqlglot records no position for some literals, such as .5, which need no change anyway."""
    return all("start" in part.meta for part in _parts(node))


def _span(node: Any) -> tuple[int, int]:
    return _parts(node)[0].meta["start"], _parts(node)[-1].meta["end"] + 1


def _plain(amount: Amount) -> int | float:
    number = float(amount.number)
    return int(number) if abs(number) < 1e15 and number.is_integer() else number
