"""How often memory recalls the right one of two lessons: the newer if it corrects the older, else the one asked about.

python -m benchmarks.corrections [FILE]

The pairs in corrections.csv are model-written and model-labelled. The rule was tuned on others.
"""

import json
import sys
from pathlib import Path

from agents.evaluation.intervals import wilson
from agents.memory.bank import scratch_bank
from agents.models.embedder import SentenceEmbedder
from agents.tables import read_table
from agents.worlds.advising import MemoryPlan


def main(file: Path) -> None:
    outcomes: dict[str, list[bool]] = {}
    with scratch_bank(SentenceEmbedder()) as bank:
        for row in read_table(file, ("question",)):
            kind, scope, question = row.need("kind"), row.place, row.need("question")
            for age in ("older", "newer"):
                bank.add_lesson(scope, row.need(age))
            wanted = row.need("newer" if kind == "correction" else "older")
            recalled = [each.text for each in bank.recall(question, MemoryPlan(scope, scope, 1))[0]]
            nearest, _ = max(bank.search(question, scope), key=lambda found: found[1])
            ways = {
                "recalled": wanted in recalled,
                "recalled alone": [wanted] == recalled,
                "nearest": nearest.text == wanted,
            }
            for way, right in ways.items():
                outcomes.setdefault(f"{kind}, {way}", []).append(right)
    for name, each in outcomes.items():
        print(
            json.dumps({"pairs": name, "right": sum(each), "of": len(each), "interval": wilson(sum(each), len(each))})
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_suffix(".csv"))
