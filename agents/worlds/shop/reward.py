"""WebShop's reward: type x (attributes matched + options matched + price ok) / (attributes + options + 1)."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from agents.worlds.shop.records import CATEGORY_SEPARATOR, Goal, Product

_MATCH_ABOVE = 85
# WebShop's list. An option stands for the first of these that occurs anywhere in it, so "stone wash" is "ash".
_COLOURS = re.findall(
    r"\w+",
    """alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo ivory
    ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow""",
)


@dataclass(frozen=True)
class Purchase:
    """A reward and its parts. The parts are shares from 0 to 1; `options` is 1 if the goal has none."""

    reward: float
    type: float
    attributes: float
    options: float
    price: float


def purchase(
    goal: Goal, product: Product, chosen: Iterable[str], price: float, nouns: Callable[[str], list[str]]
) -> Purchase:
    texts = [product.title.lower(), " ".join(product.bullets).lower(), product.description.lower()]
    attributes = sum(
        any(_alike(own, wanted) for own in product.attributes) or any(wanted in text for text in texts)
        for wanted in goal.attributes
    )
    values = list(map(_colour, chosen))
    options = sum(any(_alike(value, _wanted(*option)) for value in values) for option in goal.options)
    kind, affordable = type_score(goal.product, product, nouns), price <= goal.price_limit
    share = (attributes + options + affordable) / (len(goal.attributes) + len(goal.options) + 1)
    option_share = options / len(goal.options) if goal.options else 1.0
    return Purchase(share * kind, kind, attributes / len(goal.attributes), option_share, float(affordable))


def type_score(wanted: Product, bought: Product, nouns: Callable[[str], list[str]]) -> float:
    asked = nouns(wanted.title)
    # A noun that the title repeats counts twice below the line and once above it, as in WebShop.
    shared = len(set(asked) & set(nouns(bought.title))) / len(asked) if asked else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    return 1.0 if wanted.query == bought.query or len(_levels(wanted) & _levels(bought)) >= 2 or shared > 0.2 else 0.5


def _levels(product: Product) -> set[str]:
    return {level.strip() for level in product.categories.split(CATEGORY_SEPARATOR)}


def _colour(value: str) -> str:
    return next((colour for colour in _COLOURS if colour in value), value)


def _wanted(name: str, value: str) -> str:
    """WebShop compares a synthetic goal's option with its name attached, unless one of the two is a plain colour."""
    if not name:
        return _colour(value)
    return next((colour for colour in _COLOURS if colour in (name, value)), str((name, value)))


def _alike(one: str, other: str) -> bool:
    """thefuzz's token-set ratio, which drops the characters from 128 to 255 and rounds."""
    from rapidfuzz import fuzz, utils

    one, other = (utils.default_process(re.sub("[\x80-\xff]", "", text)) for text in (one, other))
    return round(fuzz.token_set_ratio(one, other)) > _MATCH_ABOVE
