"""How often WebShop's type score is the same with the stand-in for spaCy's nouns as with spaCy.

python -m benchmarks.type_score WEBSHOP_FOLDER    in an environment that has spaCy and one of its English models
"""

import argparse
import functools
import json
from pathlib import Path

from agents.errors import UserError
from agents.evaluation.scores import wilson
from agents.worlds.shop.nouns import STAND_IN, tagger
from agents.worlds.shop.official import OfficialShop
from agents.worlds.shop.reward import type_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    shop = OfficialShop(parser.parse_args().data, {})
    if shop.nouns == STAND_IN:
        raise UserError("spaCy and its model en_core_web_sm or en_core_web_lg are not installed.")
    taggers = [functools.cache(tagger(name)) for name in (shop.nouns, STAND_IN)]
    # One goal for each product, against what an agent could buy: the first page of results for the instruction.
    goals = {goal.product.asin: goal for goal in shop.goals("synthetic")}.values()
    pairs = [(goal.product, found) for goal in goals for found in shop.catalogue.search(goal.instruction.lower())[:10]]
    scores = [[type_score(wanted, found, nouns) for nouns in taggers] for wanted, found in pairs]
    same = sum(one == other for one, other in scores)
    means = [sum(column) / len(pairs) for column in zip(*scores, strict=True)]
    print(
        json.dumps(
            {
                "with": shop.nouns,
                "pairs": len(pairs),
                "same": same,
                "interval": wilson(same, len(pairs)),
                "means": means,
            }
        )
    )


if __name__ == "__main__":
    main()
