"""Makes the test bed's model anew, and prints the command that sweeps on it."""

import argparse
import shlex
from pathlib import Path

from agents.errors import UserError
from benchmarks.test_bed import make_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where the model is kept.")
    try:
        model = make_model(parser.parse_args().folder)
    except UserError as error:
        parser.exit(2, f"{error}\n")
    sweep = shlex.join(["python", "launch.py", "sweep", "--preset", "test-bed", "--set", f"model={model}"])
    print(f"\nSweep on it with:\n{sweep} --vary credit=loop,graphgpo --seeds 5")


if __name__ == "__main__":
    main()
