"""The `webshop` task source: WebShop's product, attribute and instruction files."""

import functools
import re
import sys
from array import array
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.waiting import INDEXING
from agents.worlds.filters import check_keys, selected
from agents.worlds.protocol import TaskSource
from agents.worlds.shop.catalogue import Catalogue, build_catalogue, catalogue_folder
from agents.worlds.shop.goals import Goals, human_goals, synthetic_goals
from agents.worlds.shop.nouns import tagger, tagger_name
from agents.worlds.shop.records import Product
from agents.worlds.shop.world import Shop

_SPLITS = {"test": (0, 500), "valid": (500, 1500), "eval": (500, 1500), "train": (1500, None), "all": (0, None)}


def _json_items(file: Path, pairs: bool = False) -> Iterator[Any]:
    """A large JSON list, or an object's pairs, read as a stream."""
    import ijson

    try:
        with file.open("rb") as opened:
            opened.seek(3 if opened.read(3) == b"\xef\xbb\xbf" else 0)
            yield from ijson.kvitems(opened, "") if pairs else ijson.items(opened, "item")
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}.") from error
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is not valid JSON: {str(error).splitlines()[0]}") from error


def read_products(file: Path, attribute_file: Path) -> Iterator[Product]:
    try:
        extras = {asin: _extras(about) for asin, about in _json_items(attribute_file, pairs=True)}
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{attribute_file} is not in WebShop's layout: {error!r}.") from error
    for number, record in enumerate(_json_items(file), 1):
        try:
            if record["asin"] != "nan" and len(record["asin"]) <= 10:  # WebShop leaves the others out.
                yield _product(record, *extras.get(record["asin"], ((), "", ())))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"Product {number} of {file} is not in WebShop's layout: {error!r}.") from error


def _extras(about: dict[str, Any]) -> tuple[tuple[str, ...], str, tuple[str, ...]]:
    """A product's attributes, its instruction, and the attributes that this asks for. Equal strings are shared."""
    instruction = about.get("instruction") or ""
    wanted = about["instruction_attributes"] if instruction else ()
    return tuple(map(sys.intern, about.get("attributes", ()))), instruction, tuple(map(sys.intern, wanted))


def _product(record: dict[str, Any], attributes: tuple[str, ...], instruction: str, wanted: tuple[str, ...]) -> Product:
    bullets, tags = record["small_description"], (record.get("pricing") or "").split("$")[1:3]
    bullets = bullets if isinstance(bullets, list) else [bullets]
    if not all(isinstance(text, str) for text in (record["name"], record["product_category"], *filter(None, bullets))):
        raise TypeError("its name, category and small description must be text")
    return Product(
        asin=record["asin"],
        title=record["name"],
        description=str(record["full_description"] or ""),
        bullets=tuple(bullet or "" for bullet in bullets),
        prices=tuple(float(re.sub(r"[^\d.]", "", tag)) for tag in tags) or (100.0,),
        options={
            name.lower(): tuple(each["value"].strip().replace("/", " | ").lower() for each in values)
            for name, values in (record["customization_options"] or {}).items()
            if values is not None
        },
        attributes=attributes,
        categories=record["product_category"],
        query=record["query"].lower().strip(),
        instruction=instruction,
        instruction_attributes=wanted,
    )


class OfficialShop(TaskSource):
    """A task's id is `synthetic/N` or `human/N`, where N is WebShop's own number for the goal."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ("goals", "text"))
        self._kind = selected(where, "goals", ("synthetic", "human"), "synthetic")[0]
        self._rich = selected(where, "text", ("plain", "rich"), "plain") == ["rich"]
        self._products = _product_file(data)
        self._attributes = self._products.with_name(self._products.name.replace("items_shuffle", "items_ins_v2"))
        self._human = self._products.with_name("items_human_ins.json")
        self.nouns = tagger_name()
        self.goals = functools.cache(self._read_goals)

    @property
    def files(self) -> list[Path]:
        return [file for file in (self._products, self._attributes, self._human) if file.exists()]

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        if not self._attributes.is_file():
            raise UserError(f"{self._attributes}, which holds the products' attributes, is missing.")
        files = (self._products, self._attributes)
        folder = catalogue_folder([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        build_catalogue(folder, read_products(*files), INDEXING.warning)
        return Catalogue(folder)

    def _read_goals(self, kind: str) -> Goals:
        if kind == "synthetic":
            return synthetic_goals(self.catalogue)
        try:
            return human_goals(self.catalogue, _json_items(self._human, pairs=True))
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{self._human} is not in WebShop's layout: {error!r}.") from error

    def _numbers(self, split: str) -> range:
        if split not in _SPLITS:
            raise unknown("split", split, _SPLITS)
        count = len(self.goals(self._kind))
        if not (numbers := range(count)[slice(*_SPLITS[split])]):
            raise UserError(f"These files have {count} {self._kind} goals, and none of them is in the split {split}.")
        return numbers

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        numbers = array("q", self._numbers(split))
        if seed:
            Random(seed).shuffle(numbers)
        return (f"{self._kind}/{number}" for number in numbers)

    def size(self, split: str) -> int:
        return len(self._numbers(split))

    def numbered_task(self, number: int) -> str:
        return f"{self._kind}/{number}"

    def conditions(self) -> dict[str, str]:
        return {"nouns": self.nouns}

    def open(self, task_id: str) -> Shop:
        found = re.fullmatch(r"(?:(synthetic|human)/)?(\d+)", task_id)
        kind = (found and found[1]) or self._kind
        if not found or int(found[2]) >= len(self.goals(kind)):
            raise UserError(f"{task_id!r} is not a goal. They are {kind}/0 to {kind}/{len(self.goals(kind)) - 1}.")
        goal = self.goals(kind)[int(found[2])]
        task = Task("webshop", f"{kind}/{int(found[2])}", goal.instruction, kind, f"webshop/{self._products.stem}")
        return Shop(self.catalogue, goal, task, self._rich, tagger(self.nouns))


def _product_file(data: Path | None) -> Path:
    if data is None:
        raise UserError("Name the folder of WebShop's files with --data, or copy them in with `data add webshop`.")
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    files = (
        [data] if data.is_file() else sorted([*data.glob("items_shuffle*.json"), *data.glob("*/items_shuffle*.json")])
    )
    if not files or "items_shuffle" not in files[0].name:
        raise UserError(f"{data} is not WebShop's data: it has no items_shuffle*.json.")
    if len(files) > 1:
        raise UserError(
            f"{data} has more than one catalogue: {', '.join(file.name for file in files)}. Name the file of just one; "
            "from an archive, unpack it first."
        )
    return files[0].resolve()
