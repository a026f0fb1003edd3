"""Carries out studies and prints their figures. Run it again with the same folder, and it goes on where it was."""

import argparse
from pathlib import Path

from agents.errors import UserError
from agents.models.spec import APPS_STARTER, QUESTION_STARTER, STARTER, STAY_STARTER
from benchmarks.evidence import credit, learning, questions, starter, stays
from benchmarks.evidence.notebook import Notebook

ON_QUESTIONS = {
    "banking77": questions.banking77,
    "productqa": questions.productqa,
    "support": questions.support,
    "helpdesk": questions.helpdesk,
    "hotpotqa": questions.hotpotqa,
    "medmcqa": questions.medmcqa,
}
ON_STAYS = {
    "stays": stays.costs,
    "stays-ablation": stays.ablation,
    "stays-elsewhere": stays.elsewhere,
    "stays-learning": stays.learning,
}
STUDIES = (
    ON_QUESTIONS
    | ON_STAYS
    | {
        "household": starter.household,
        "alfworld": starter.alfworld,
        "baselines": starter.baselines,
        "shop": starter.shop,
        "webshop": starter.webshop,
        "quick": learning.quick,
        "recording": learning.recording,
        "shopping": learning.shopping,
        "webshop-goals": learning.webshop_goals,
        "long": learning.long,
        "tools": learning.tools,
        "cost": learning.cost,
        "credit": credit.credit,
        "credit-signs": credit.signs,
        "credit-parts": credit.parts,
        "credit-long": credit.long,
        "credit-from-losses": credit.from_losses,
        "credit-pretrained": credit.pretrained,
        "agreement": credit.agreement,
    }
)
_STARTERS = (
    dict.fromkeys(ON_QUESTIONS, QUESTION_STARTER) | dict.fromkeys(ON_STAYS, STAY_STARTER) | {"tools": APPS_STARTER}
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where runs and results are kept.")
    parser.add_argument("studies", nargs="+", choices=STUDIES, metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--adapter", help="Default: the starter for the study's world.")
    parser.add_argument("--home", type=Path, help="The workspace that has the benchmarks' files; see `data add`.")
    arguments = parser.parse_args()
    try:
        for name in arguments.studies:
            adapter = arguments.adapter or _STARTERS.get(name, STARTER)
            for line in STUDIES[name](Notebook(arguments.folder / name, adapter, arguments.home)):
                print(f"{name}: {line}", flush=True)
    except UserError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
