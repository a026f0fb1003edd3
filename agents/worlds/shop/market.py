"""The generated shop's `market` style, like a real marketplace: long titles and long lists of odd options."""

import string
import tomllib
from dataclasses import dataclass, replace
from random import Random

from agents.files import ASSETS
from agents.validation import parse
from agents.worlds.shop.records import Goal, Product, price_limit


@dataclass(frozen=True)
class WordLists:
    audiences: tuple[str, ...]
    puffs: tuple[str, ...]
    details: tuple[str, ...]
    shades: tuple[str, ...]
    colours: tuple[str, ...]
    codes: tuple[str, ...]
    sizes: tuple[tuple[str, ...], ...]
    extras: dict[str, tuple[str, ...]]


WORDS = parse(WordLists, tomllib.loads((ASSETS / "shop-market.toml").read_text(encoding="utf-8")))


def listed(plain: Product) -> Product:
    """A product as a third-party seller would list it."""
    rng = Random(f"market/{plain.asin}")
    attributes = (*plain.attributes, *rng.sample(WORDS.details, 2))
    seller = "".join(rng.choice("bcdfghjklmnprstvwxz") + rng.choice("aeiouy") for _ in range(rng.randint(2, 4)))
    words = [rng.choice(WORDS.audiences), *rng.sample(attributes, 2), plain.query, *rng.sample(WORDS.puffs, 4)]
    code, sizes = rng.choice(WORDS.codes), rng.choice(WORDS.sizes)
    colours = (
        code.format(rng.choice(WORDS.colours), shade=rng.choice(WORDS.shades), letter=rng.choice("abcd"), number=number)
        for number in range(1, rng.randint(3, 11))
    )
    options = [("color", tuple(dict.fromkeys(colours))), ("size", sizes[rng.randint(0, 2) :][: rng.randint(4, 9)])]
    options += [rng.choice(list(WORDS.extras.items()))] * (rng.random() < 0.25)
    return replace(
        plain,
        asin="B0" + rng.choice("789") + "".join(rng.choices(string.ascii_uppercase + string.digits, k=7)),
        title=" ".join([seller.upper(), *map(str.capitalize, words)]),
        description=f"{plain.query.capitalize()}: {', '.join(attributes)}.",
        prices=plain.prices if rng.random() < 0.5 else (plain.prices[0], round(plain.prices[0] * 1.3, 2)),
        options=dict(rng.sample(options, rng.choice((0, 1, *[len(options)] * 6)))),
        attributes=attributes,
    )


def goal(product: Product, seed: str) -> Goal:
    rng = Random(f"market/{seed}")
    attributes = tuple(rng.sample(product.attributes, rng.randint(1, 5)))
    options = [(name, rng.choice(values)) for name, values in sorted(product.options.items())]
    cut = rng.randint(0, min(2, len(attributes)))
    wanted = f"{', '.join(attributes[:cut])} {rng.choice(WORDS.audiences)} {product.query}".strip()
    for part in (", ".join(attributes[cut:]), ", and ".join(f"{name}: {value}" for name, value in options)):
        wanted += f" with {part}" if part else ""
    limit, budget = price_limit(product, seed)
    return Goal(product, f"Find me {wanted}{budget}", attributes, tuple(("", value) for _, value in options), limit)
