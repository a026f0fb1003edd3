"""How often the stand-in for spaCy gives WebShop's type score. Run it where spaCy and its models are installed.

A pair is a goal's product and one of the first ten results for its instruction, which is what an agent might buy.
"""

import argparse
from pathlib import Path
from statistics import fmean

from agents.evaluation.intervals import wilson
from agents.worlds.shop.nouns import STAND_IN, tagger
from agents.worlds.shop.official import OfficialShop
from agents.worlds.shop.reward import type_score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of WebShop's files")
    parser.add_argument("--models", nargs="+", default=["en_core_web_lg", "en_core_web_sm"])
    arguments = parser.parse_args()
    shop = OfficialShop(arguments.data, {})
    goals = {goal.product.asin: goal for goal in (shop.open(id).goal for id in shop.task_ids("train"))}.values()
    pairs = [(goal.product, found) for goal in goals for found in shop.catalogue.search(goal.instruction.lower())[:10]]
    pairs = [(wanted, found) for wanted, found in pairs if wanted != found]
    scores = {name: [type_score(*pair, tagger(name)) for pair in pairs] for name in (STAND_IN, *arguments.models)}
    reference = arguments.models[0]
    print(f"{len(pairs)} pairs of different products, for {len(goals)} goals")
    for name, values in scores.items():
        same = sum(ours == theirs for ours, theirs in zip(values, scores[reference], strict=True))
        low, high = wilson(same, len(pairs))
        print(f"{name}: mean {fmean(values):.3f}; as {reference} in {same / len(pairs):.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
