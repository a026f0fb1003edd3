"""Time and peak memory of indexing a large catalogue in WebShop's layout, and of playing in it.

Each synthetic product takes its shape from a real one of the 1,000-product set: the same texts, options and
instruction, with new words mixed in so that the vocabulary grows. The index is built in a process of its own.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import median

from agents.worlds import task_source


def write_catalogue(real: Path, folder: Path, count: int) -> None:
    products = json.loads((real / "items_shuffle_1000.json").read_text(encoding="utf-8"))
    extras = json.loads((real / "items_ins_v2_1000.json").read_text(encoding="utf-8"))
    rng = Random(0)
    with (folder / "items_shuffle.json").open("w") as items, (folder / "items_ins_v2.json").open("w") as attributes:
        for number in range(count):
            product, asin = rng.choice(products), f"S{number:09}"
            name = f"{product['name']} model{number} brand{rng.randrange(count // 10)}"
            items.write(("," if number else "[") + json.dumps(product | {"asin": asin, "name": name}))
            attributes.write(("," if number else "{") + f'"{asin}": {json.dumps(extras.get(product["asin"], {}))}')
        items.write("]")
        attributes.write("}")


def measure(folder: Path) -> None:
    started = time.monotonic()
    source = task_source("webshop", folder)
    goals, built = source.size("all"), time.monotonic()
    searches = []
    for number in range(50):
        shop, before = source.open(str(number)), time.monotonic()
        shop.step(f"search[{shop.task.goal}]")
        searches.append(time.monotonic() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"{(folder / 'items_shuffle.json').stat().st_size / 1e9:.2f} GB file, {goals:,} goals: ready in "
        f"{built - started:.0f} s ({time.process_time():.0f} s of processor), peak {peak:.2f} GB, "
        f"median of 50 searches {median(searches) * 1000:.0f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the 1,000-product set")
    parser.add_argument("--products", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.data)
        return
    for count in arguments.products:
        with tempfile.TemporaryDirectory() as folder:
            write_catalogue(arguments.data, Path(folder), count)
            print(f"{count:,} products, ", end="", flush=True)
            command = [sys.executable, "-m", "benchmarks.shop_scale", folder, "--measure"]
            subprocess.run(command, env=os.environ | {"AGILE_CACHE": folder}, check=True)


if __name__ == "__main__":
    main()
