"""BFCL's tasks, tool descriptions and simulators, read from the files of the package `bfcl-eval`."""

import functools
import hashlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from agents.errors import UserError
from agents.models.tool_calls import Schema
from agents.tables.records import read_records

PACKAGE = "bfcl-eval==2026.3.23"
TASKS = "BFCL_v4_multi_turn_base.json"
MODULES = {
    "GorillaFileSystem": "gorilla_file_system",
    "MathAPI": "math_api",
    "MessageAPI": "message_api",
    "TwitterAPI": "posting_api",
    "TicketAPI": "ticket_api",
    "TradingBot": "trading_bot",
    "TravelAPI": "travel_booking",
    "VehicleControlAPI": "vehicle_control",
}
"""The name of each simulator's source file, and of the file that describes its tools."""
_SHA256 = {
    "long_context": "5c9a5710115609c779e5b2ccb43f6ad58271ed96f2ea7a797edb0d65c385aa38",
    "gorilla_file_system": "84173750930b09aaa31b90547c9bd79ce75714682608b35e78a9c1ea259faf2b",
    "math_api": "abde32cc25e71b2ff3acf4d028a3c005b98409c174aba4abddbfe1c018afb9a8",
    "message_api": "cf72af1635654147af17df1891a7fb354549e78a61930139f741a31f4be21121",
    "posting_api": "32b887aaa37c7167ad9c84ddfa7bbb855c75d3c1edab19ba868aba29acc4cfa1",
    "ticket_api": "6a9375aa6425410c07a151aef27f3e44e9ed1023bb5cc5c25f14f4a9b3c99116",
    "trading_bot": "cc2e3949035b561e9d07418b081561aa07b211672200e2e511aec074bf79fcb2",
    "travel_booking": "e698e22adccf0d6d41b297f2d5e44faebd828cef4752df6a4ffb1570c0c35296",
    "vehicle_control": "f5f7a2f28968728927a98ae12ec68a32d70781cfb74c2d7b14801772362b12d1",
}
"""The simulators are code that runs in this process, so only these very files are run."""
WANTED = (TASKS, *(f"{name}.py" for name in _SHA256), *(f"{name}.json" for name in MODULES.values()))
_HOME = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class BfclFiles:
    def __init__(self, folder: Path | None) -> None:
        if folder is None or not folder.is_dir():
            raise UserError(
                "BFCL's files are not here. Press Download where you picked it, or run `data download bfcl`."
            )
        self._folder = folder
        self.tasks = {task["id"]: task for _, task in read_records(self._find("data", TASKS))}
        answers = read_records(self._find("possible_answer", TASKS))
        self.solutions: dict[str, list[list[str]]] = {each["id"]: each["ground_truth"] for _, each in answers}
        self.simulator = functools.cache(self._simulator)
        self.schemas = functools.cache(self._schemas)

    def _find(self, parent: str, name: str) -> Path:
        if not (found := next(self._folder.rglob(f"{parent}/{name}"), None)):
            raise UserError(f"{self._folder} has no {parent}/{name}, so it does not hold {PACKAGE}.")
        return found

    def _simulator(self, name: str) -> Any:
        self._module("long_context")  # The others import it.
        return getattr(self._module(MODULES[name]), name)

    def _module(self, name: str) -> ModuleType:
        code = (file := self._find("func_source_code", f"{name}.py")).read_bytes()
        if hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest() != _SHA256[name]:
            raise UserError(f"{file} is not the file of {PACKAGE}, so it is not run.")
        if (full_name := f"{_HOME}.{name}") not in sys.modules:
            module = ModuleType(full_name)
            exec(compile(code, file, "exec"), vars(module))
            sys.modules.setdefault(full_name, module)
        return sys.modules[full_name]

    def _schemas(self, name: str) -> list[Schema]:
        """Each description begins with the same sentences about its simulator, which are left out."""
        return [
            {
                "name": tool["name"],
                "description": tool["description"].rpartition("Tool description: ")[2],
                "parameters": _as_json_schema(tool["parameters"]),
            }
            for _, tool in read_records(self._find("multi_turn_func_doc", f"{MODULES[name]}.json"))
        ]


def _as_json_schema(schema: Schema) -> Schema:
    found = schema | {"type": _TYPES.get(schema["type"], schema["type"])}
    if "properties" in schema:
        found["properties"] = {name: _as_json_schema(each) for name, each in schema["properties"].items()}
    return found | ({"items": _as_json_schema(schema["items"])} if "items" in schema else {})
