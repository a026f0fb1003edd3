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
        amounts = {value: amount for value in set(values) if (amount := read_amount(value, mark))}
        self.units = sorted({amount.unit for amount in amounts.values() if not amount.is_money} - {""})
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


def with_numbers(sql: str, columns: set[str], amounts: Callable[[str], AmountColumn | None]) -> str:
    """The query with its amounts read as numbers. Raises ValueError where units make that meaningless.

    `columns` are the table's, in lower case. `amounts` gives one's numbers, or None if it has none.
    """
    try:
        tree = sqlglot.parse_one(sql, read="sqlite")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return sql  # SQLite says what is wrong with it.
    edits = {_span(node): form for node, form in _Query(tree, columns, amounts).edits() if _is_placed(node)}
    for (start, end), form in sorted(edits.items(), reverse=True):
        sql = sql[:start] + form.replace("\0", sql[start:end]) + sql[end:]
    return sql


class _Query:
    def __init__(self, tree: Any, columns: set[str], amounts: Callable[[str], AmountColumn | None]) -> None:
        self._tree, self._columns, self._amounts = tree, columns, amounts
        renamed = (alias for alias in tree.find_all(exp.Alias) if isinstance(alias.this, exp.Column))
        self._aliases = {alias.alias.lower(): alias.this.name.lower() for alias in renamed}

    def edits(self) -> Iterator[_Edit]:
        for node in self._tree.walk():
            if isinstance(node, _COMPARISONS):
                yield from self._comparison(node)
            elif isinstance(node, exp.Ordered):
                yield from self._ordering(node)
            elif isinstance(node, _ARITHMETIC) or (isinstance(node, exp.Cast) and not node.to.is_type("text")):
                for operand in _operands(node):
                    if column := self._column(operand):
                        column.check_comparable()
                        yield operand, _read(column)

    def _comparison(self, node: Any) -> Iterator[_Edit]:
        operands = _operands(node)
        found = [(operand, column) for operand in operands if (column := self._column(operand))]
        if not found:
            return
        column, literals = found[0][1], [operand for operand in operands if self._is_literal(operand)]
        amounts = [read_amount(each.name, "." if each.is_number else column.mark) for each in literals]
        if len(found) + len(literals) < sum(isinstance(each, exp.Column | exp.Literal) for each in operands):
            return  # The other side is a column of words.
        if any(amount is None and not literal.is_number for literal, amount in zip(literals, amounts, strict=True)):
            return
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
        key = target = _unwrapped(node.this)
        select = node.find_ancestor(exp.Select)
        if key.is_int and select and 0 < int(key.name) <= len(select.expressions):  # As in ORDER BY 2.
            target = select.expressions[int(key.name) - 1].unalias()
        if column := self._column(target):
            column.check_comparable()
            read = _read(column) if target is key else _read(column).replace("\0", target.sql("sqlite"))
            yield key, f"coalesce({read}, {'-' if node.args.get('desc') else ''}9e999)"

    def _column(self, node: Any) -> AmountColumn | None:
        if not isinstance(node, exp.Column):
            return None
        name = self._aliases.get(node.name.lower(), node.name.lower())
        return self._amounts(name) if name in self._columns else None

    def _is_literal(self, node: Any) -> bool:
        """To SQLite, a name in double quotes that no column has is a string."""
        unknown = isinstance(node, exp.Column) and node.name.lower() not in {*self._columns, *self._aliases}
        return isinstance(node, exp.Literal) or (unknown and bool(node.this.args.get("quoted")))


def _operands(node: Any) -> list[Any]:
    return list(map(_unwrapped, node.iter_expressions()))


def _unwrapped(node: Any) -> Any:
    """What gives an operand its value: the inside of brackets, or the column that a subquery selects."""
    while isinstance(node, exp.Paren | exp.Subquery | exp.Alias | exp.Select | exp.Distinct):
        inner = node.expressions[:1] if isinstance(node, exp.Select | exp.Distinct) else [node.this]
        if not inner:
            break
        (node,) = inner
    return node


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
    return (
        int(amount.number)
        if amount.number == int(amount.number) and abs(amount.number) < 1e15
        else float(amount.number)
    )
