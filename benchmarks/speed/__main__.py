"""Runs each pair of measurements, one process at a time, and prints their ratios. Use a quiet machine."""

import argparse
import importlib

from agents.models.threads import spin_briefly

ROWS = {
    "household": "iterations",
    "support": "against_trl",
    "tool_class": "tool_class",
    "gpu_iteration": "gpu",
    "step": "sampling",
    "free_text": "sampling",
    "llama_cpp": "llama_cpp",
    "plain_path": "plain_path",
    "flops": "iterations",
    "update_memory": "memory",
    "credit": "iterations",
    "launch": "app",
    "swap": "app",
    "second_ask": "app",
    "while_training": "app",
    "longer_episodes": "scaling",
    "longer_bounded": "scaling",
    "more_groups": "scaling",
    "stored_episodes": "scaling",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"Some of {', '.join(ROWS)}. Default: all.")
    rows = parser.parse_args().rows or list(ROWS)
    if unknown := set(rows) - ROWS.keys():
        parser.error(f"There is no row {unknown.pop()}.")
    spin_briefly()  # For both sides of each pair.
    for row in rows:
        for line in getattr(importlib.import_module(f"benchmarks.speed.{ROWS[row]}"), row)():
            print(f"{row}: {line}", flush=True)


if __name__ == "__main__":
    main()
