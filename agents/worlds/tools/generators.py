"""Makes generator expressions lazy in the sandbox, whose interpreter would evaluate each one at once, as a list.

`any(pay(p) for p in people if p.owed)` is rewritten as

    _agile_any(_AgileGenerator(people, lambda _agile_item: [pay(p) for p in [_agile_item] if p.owed]))

so that each item is computed only when it is asked for. An expression that is used up at once, as in `sum(...)`, means
the same as a list, and is left alone.

The interpreter's own functions cannot wait for a tool. So `any` and `all` are replaced by loops, and a variable that
may hold a generator is turned into a list before it is used up: `sum(g)` becomes `sum(_agile_use_up(g))`.
"""

import ast
from collections.abc import Collection

_HELPERS = """
class _AgileGenerator:
    def __init__(self, source, expand):
        self.source = iter(source)
        self.expand = expand
        self.ready = iter([])

    def __iter__(self):
        return self

    def __next__(self):
        for value in self.ready:
            return value
        for item in self.source:
            self.ready = iter(self.expand(item))
            for value in self.ready:
                return value
        raise StopIteration

def _agile_any(values):
    for value in values:
        if value:
            return True
    return False

def _agile_all(values):
    for value in values:
        if not value:
            return False
    return True

def _agile_use_up(value):
    if isinstance(value, _AgileGenerator):
        return [item for item in value]
    return value

def _agile_flat(generators):
    return _AgileGenerator(generators, lambda generator: generator)
"""
_ITEM = "_agile_item"
_STOP_EARLY = {"any": "_agile_any", "all": "_agile_all"}
_FUNCTIONS_THAT_USE_ALL = {"sum", "min", "max", "sorted", "list", "tuple", "set", "frozenset", "dict"}
_METHODS_THAT_USE_ALL = {"join", "extend", "update", "fromkeys"}
_LIBRARY_FUNCTIONS_THAT_USE_ALL = {"Counter", "deque", "fsum", "prod"}
"""These are called with or without the name of their module."""


class CannotBeLazy(Exception):
    """The code would mean something else in the sandbox than in Python. The message is for the agent."""


def with_lazy_generators(code: str, tools: Collection[str]) -> str:
    """Return code that means in the sandbox what `code` means in Python. `tools` are the names that it may call."""
    try:
        tree = ast.parse(code)
        rewriter = _Rewriter(tools)
        tree = rewriter.visit(tree)
        return _HELPERS + ast.unparse(tree) if rewriter.changed else code
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # The sandbox reports these in its own words.
        return code


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tools: Collection[str]) -> None:
        self.changed = False
        self._functions_that_use_all = {*_FUNCTIONS_THAT_USE_ALL, *_LIBRARY_FUNCTIONS_THAT_USE_ALL, *tools}
        self._used_up: set[ast.AST] = set()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name(name)) if name in self._functions_that_use_all:
                self._used_up.update(node.args, (keyword.value for keyword in node.keywords))
            case ast.Call(ast.Name(name), [ast.GeneratorExp() | ast.Name()]) if name in _STOP_EARLY:
                node.func = ast.Name(_STOP_EARLY[name])
            case ast.Call(ast.Attribute(attr=name)) if name in _METHODS_THAT_USE_ALL | _LIBRARY_FUNCTIONS_THAT_USE_ALL:
                self._used_up.update(node.args)
        return self.generic_visit(node)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self._used_up.add(node.value)
        return self.generic_visit(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        match node.targets:
            case [ast.Tuple() | ast.List()]:
                self._used_up.add(node.value)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node in self._used_up and isinstance(node.ctx, ast.Load):
            return ast.Call(ast.Name("_agile_use_up"), [node], [])
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        if node in self._used_up:
            return node
        if any(isinstance(part, ast.NamedExpr | ast.Await) for part in ast.walk(node)):
            raise CannotBeLazy("a generator expression cannot hold := or await here. Write a for loop.")
        self.changed = True
        return _lazy(node.elt, node.generators)


def _lazy(element: ast.expr, clauses: list[ast.comprehension]) -> ast.expr:
    """Return the expression that builds a lazy generator of `element` over its `for` clauses."""
    first, *inner = clauses
    one_item = ast.comprehension(first.target, ast.List([ast.Name(_ITEM)]), first.ifs, is_async=0)
    values = ast.ListComp(_lazy(element, inner) if inner else element, [one_item])
    expand = ast.Lambda(ast.arguments([], [ast.arg(_ITEM)], None, [], [], None, []), values)
    generator = ast.Call(ast.Name("_AgileGenerator"), [first.iter, expand], [])
    return ast.Call(ast.Name("_agile_flat"), [generator], []) if inner else generator
