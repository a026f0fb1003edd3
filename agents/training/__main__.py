"""The trainer's process: `python -m agents.training RUN_FOLDER`.

With `--probe`, it prints the result of a preflight check instead. With `--launch`, it starts as many
trainers as the run's settings say. A sweep gives `--in-sweep` to a run, and `--start` to a start that runs share.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from agents.errors import UserError
from agents.models import libraries
from agents.models.threads import spin_briefly
from agents.training.launcher import launch_processes
from agents.training.process import run_training
from agents.training.run import Run


def main(arguments: list[str]) -> int:
    spin_briefly()
    options = arguments[1:]
    try:
        if not arguments or options not in ([], ["--probe"], ["--launch"], ["--in-sweep"], ["--start"]):
            raise UserError("Usage: python -m agents.training RUN_FOLDER")
        run = Run(Path(arguments[0]).resolve())
        if options == ["--launch"]:
            return launch_processes(run)
        if options == ["--probe"]:
            with libraries.loading():
                from agents.training.probe import probe

            print(json.dumps(asdict(probe(run.settings))))
        else:
            run_training(run, queue=not options, only_start=options == ["--start"])
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
