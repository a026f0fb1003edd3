"""Makes the test bed's model, and prints the command that sweeps on it."""

import argparse
import shlex
from pathlib import Path

from agents.errors import UserError
from benchmarks.test_bed import SETTINGS, make_start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the model and its adapter are kept.")
    try:
        adapter = make_start(parser.parse_args().folder)
    except UserError as error:
        parser.exit(2, f"{error}\n")
    sweep = shlex.join(["python", "launch.py", "sweep", str(SETTINGS), "--set", f"adapter={adapter}"])
    print(f"\nSweep on it with:\n{sweep} --vary credit=loop,graphgpo --seeds 5")


if __name__ == "__main__":
    main()
