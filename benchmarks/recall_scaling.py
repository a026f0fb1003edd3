"""The time of one recall from a scope of 1,000 lessons and from one of 100,000, with the real embedder.

python -m benchmarks.recall_scaling [--entries 100000]
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path
from random import Random

from agents.memory.bank import MemoryBank
from agents.memory.entry import Entry
from agents.models.embedder import SentenceEmbedder
from agents.worlds.advising import MemoryPlan
from agents.worlds.questions.lessons import rule
from agents.worlds.questions.plain_shop import WORDS

QUERIES = 200
PLAN = MemoryPlan("shop", "shop", 1)
USES = [wording for each in WORDS.categories.values() for use in each.uses for wording in use.split("/")]
VALUES = [(c, value) for each in WORDS.categories.values() for c, values in each.columns.items() for value in values]


def filled(folder: Path, embedder: SentenceEmbedder, count: int) -> MemoryBank:
    bank, rng = MemoryBank(folder, embedder), Random(0)
    with bank.entries.writing() as writer:
        last = 0
        while last < count:  # A repeat merges, and takes no new id.
            lesson = rule(f"{rng.choice(USES)} with a {rng.choice(WORDS.brands)}", *rng.choice(VALUES))
            last = max(last, writer.add(Entry(0, "lesson", "shop", lesson, lesson)))
    bank.recall("Build the index.", PLAN)
    return bank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    sizes, embedder, rng = (1000, parser.parse_args().entries), SentenceEmbedder(), Random(1)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        banks = {size: filled(Path(folder) / str(size), embedder, size) for size in sizes}
        times: dict[int, list[float]] = {size: [] for size in sizes}
        for _ in range(QUERIES):  # In turn, so that any other load falls on both alike.
            question = f"Is this {rng.choice(WORDS.brands)} good for {rng.choice(USES)}?"
            for size, bank in banks.items():
                started = time.perf_counter()
                bank.recall(question, PLAN)
                times[size].append(1000 * (time.perf_counter() - started))
    quartiles = {size: [round(value, 1) for value in statistics.quantiles(times[size])] for size in sizes}
    print(json.dumps({"quartiles in ms": quartiles, "ratio": round(quartiles[sizes[1]][1] / quartiles[1000][1], 2)}))


if __name__ == "__main__":
    main()
