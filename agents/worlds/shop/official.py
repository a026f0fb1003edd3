"""The `webshop` task source: WebShop's product, attribute and instruction files."""

import functools
import hashlib
import itertools
import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Any

from agents.episode import Task
from agents.errors import UserError, unknown
from agents.files import cache_folder
from agents.worlds.filters import check_keys, selected
from agents.worlds.shop.catalogue import Catalogue, build_catalogue
from agents.worlds.shop.nouns import tagger, tagger_name
from agents.worlds.shop.records import Goal, Product, price_limit
from agents.worlds.shop.world import Shop

_CACHE_FORMAT = 1
_OFFICIAL_SHUFFLE = 233
_SPLITS = {"test": (0, 500), "valid": (500, 1500), "eval": (500, 1500), "train": (1500, None), "all": (0, None)}
_HUMAN_FILE = "items_human_ins.json"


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
    attributes = {asin: tuple(about.get("attributes", ())) for asin, about in _json_items(attribute_file, pairs=True)}
    for number, record in enumerate(_json_items(file), 1):
        try:
            if record["asin"] != "nan" and len(record["asin"]) <= 10:  # WebShop leaves the others out.
                yield _product(record, attributes.get(record["asin"], ()))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"Product {number} of {file} is not in WebShop's layout: {error!r}.") from error


def _product(record: dict[str, Any], attributes: tuple[str, ...]) -> Product:
    bullets, tags = record["small_description"], (record.get("pricing") or "").split("$")[1:3]
    return Product(
        asin=record["asin"],
        title=record["name"],
        description=record["full_description"],
        bullets=tuple(bullets) if isinstance(bullets, list) else (bullets,),
        prices=tuple(float(re.sub(r"[^\d.]", "", tag)) for tag in tags) or (100.0,),
        options={
            name.lower(): tuple(each["value"].strip().replace("/", " | ").lower() for each in values)
            for name, values in (record["customization_options"] or {}).items()
            if values is not None
        },
        attributes=attributes,
        categories=record["product_category"],
        query=record["query"].lower().strip(),
    )


def _synthetic_goals(product: Product, about: dict[str, Any]) -> Iterator[Goal]:
    """One for each combination of the product's options."""
    limit, words = price_limit(product, product.asin)
    names = sorted(product.options)
    for values in itertools.product(*map(product.options.__getitem__, names)):
        options = tuple(zip(names, values, strict=True))
        wanted = " with " + ", and ".join(f"{name}: {value}" for name, value in options) if options else ""
        yield Goal(
            product, about["instruction"] + wanted + words, tuple(about["instruction_attributes"]), options, limit
        )


def _human_goals(product: Product, instructions: list[dict[str, Any]]) -> Iterator[Goal]:
    for index, about in enumerate(instructions):
        if attributes := tuple(about["instruction_attributes"]):
            limit, words = price_limit(product, f"{product.asin}/{index}")
            options = tuple(("", value) for value in about["instruction_options"])
            yield Goal(product, about["instruction"].strip(".") + words, attributes, options, limit)


class OfficialShop:
    """A task's id is `synthetic/N` or `human/N`, where N is WebShop's own number for the goal."""

    default_split = "test"

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ("goals", "text"))
        self._kind = selected(where, "goals", ("synthetic", "human"), "synthetic")[0]
        self._rich = selected(where, "text", ("plain", "rich"), "plain") == ["rich"]
        self._products = _product_file(data)
        self._attributes = self._products.with_name(self._products.name.replace("items_shuffle", "items_ins_v2"))
        self.nouns = tagger_name()
        self.goals = functools.cache(self._read_goals)

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        if not self._attributes.is_file():
            raise UserError(f"{self._attributes}, which holds the products' attributes, is missing.")
        stamps = [
            (str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in (self._products, self._attributes)
        ]
        folder = cache_folder() / f"shop-{hashlib.sha256(repr((_CACHE_FORMAT, stamps)).encode()).hexdigest()[:16]}"
        build_catalogue(folder, read_products(self._products, self._attributes), logging.getLogger(__name__).warning)
        return Catalogue(folder)

    def _read_goals(self, kind: str) -> list[Goal]:
        """In the order of the products, and then shuffled as WebShop does."""
        catalogue, file = self.catalogue, self._products.with_name(_HUMAN_FILE) if kind == "human" else self._attributes
        goals: list[Goal] = []
        try:
            for asin, about in _json_items(file, pairs=True):
                if (kind == "human" or about.get("instruction")) and (product := catalogue.get(asin)):
                    goals += _human_goals(product, about) if kind == "human" else _synthetic_goals(product, about)
        except (KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{file} is not in WebShop's layout: {error!r}.") from error
        goals.sort(key=lambda goal: catalogue.number(goal.product.asin) or 0)
        Random(_OFFICIAL_SHUFFLE).shuffle(goals)
        return goals

    def _numbers(self, split: str) -> range:
        if split not in _SPLITS:
            raise unknown("split", split, _SPLITS)
        count = len(self.goals(self._kind))
        if not (numbers := range(count)[slice(*_SPLITS[split])]):
            raise UserError(f"These files have {count} {self._kind} goals, and none of them is in the split {split}.")
        return numbers

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        numbers = list(self._numbers(split))
        if seed:
            Random(seed).shuffle(numbers)
        return (f"{self._kind}/{number}" for number in numbers)

    def size(self, split: str) -> int:
        return len(self._numbers(split))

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
        raise UserError("Name the folder of WebShop's files with --data.")
    if not data.exists():
        raise UserError(f"{data} does not exist.")
    files = (
        [data] if data.is_file() else sorted([*data.glob("items_shuffle*.json"), *data.glob("*/items_shuffle*.json")])
    )
    if not files or "items_shuffle" not in files[0].name:
        raise UserError(f"{data} is not WebShop's data: it has no items_shuffle*.json.")
    if len(files) > 1:
        raise UserError(f"Name one of these catalogues with --data: {', '.join(map(str, files))}.")
    return files[0].resolve()
