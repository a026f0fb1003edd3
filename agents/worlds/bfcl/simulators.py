"""The simulators of one BFCL task. They are given a tool's name and its values, and never any text to evaluate."""

import ast
import copy
import decimal
import inspect
import json
import threading
from collections.abc import Mapping
from typing import Any

from agents.worlds.bfcl.files import BfclFiles
from agents.worlds.tools.sandbox import plain_data

_SIZES = ("precision", "exponent", "decimal_places")
_MAX_SIZE, _MAX_NUMBER, _MAX_REPEATS = 1000, 10**30, 10**5
_precision = threading.Lock()


class Simulators:
    def __init__(self, files: BfclFiles, task: Mapping[str, Any]) -> None:
        self.apps = {name: files.simulator(name)() for name in task["involved_classes"]}
        self._owners = {tool["name"]: name for name in self.apps for tool in files.schemas(name)}
        self.results: list[str] = []
        """Of each call so far, in the words in which BFCL compares them."""
        for name, app in self.apps.items():
            if hasattr(app, "_load_scenario"):
                app._load_scenario(copy.deepcopy(task["initial_config"].get(name, {})))

    def call(self, name: str, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> Any:
        import mpmath

        method = getattr(self.apps[self._owners[name]], name)
        try:
            _check_sizes(method, arguments, named)
            # Its mathematics sets the precision of the whole process.
            with _precision, decimal.localcontext(), mpmath.workdps(15):
                result = method(*arguments, **named)
                self.results.append(_compared_form(result))
                return plain_data(result)
        except Exception as error:
            self.results.append(f"Error during execution: {error}")
            raise

    def state(self) -> dict[str, dict[str, Any]]:
        """What BFCL compares: each simulator's public attributes."""
        return {
            name: {key: value for key, value in vars(app).items() if not key.startswith("_")}
            for name, app in self.apps.items()
        }


def parse_call(text: str) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    """A call in a reference solution, such as "cd(folder='temp')", as its name and its values."""
    call = ast.parse(text.strip(), mode="eval").body
    assert isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
    named = {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    return call.func.id, tuple(map(ast.literal_eval, call.args)), named


def _compared_form(result: Any) -> str:
    try:
        return json.dumps(result) if type(result) is dict else str(result)
    except (TypeError, ValueError):
        return str(result)


def _check_sizes(method: Any, arguments: tuple[Any, ...], named: Mapping[str, Any]) -> None:
    """The simulators run outside the sandbox, where a huge power, or text times a huge number, cannot be stopped."""
    parameters = inspect.signature(method).parameters
    given = dict(zip(parameters, arguments, strict=False)) | dict(named)
    mistyped = any(
        isinstance(value, str | bytes | list | tuple) and parameters[name].annotation in (int, float)
        for name, value in given.items()
        if name in parameters
    )
    for name, value in given.items():
        most = _MAX_SIZE if name in _SIZES else _MAX_REPEATS if mistyped else _MAX_NUMBER
        if isinstance(value, int | float) and abs(value) > most:
            raise ValueError(f"{name} can be at most {most:g} here")
