"""The trainer's process: `python -m agents.training RUN_FOLDER`."""

import sys
from pathlib import Path

from agents.errors import UserError
from agents.training.process import carry_out
from agents.training.run import Run


def main(arguments: list[str]) -> int:
    try:
        if len(arguments) != 1:
            raise UserError("Usage: python -m agents.training RUN_FOLDER")
        carry_out(Run(Path(arguments[0]).resolve()))
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
