"""Options and output that several commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[Path | None, typer.Option(metavar="DIR", help="The workspace. Default: the user's data folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document. Progress goes to standard error.")]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def finish(as_json: bool, document: object, text: str) -> None:
    print(json.dumps(document, indent=2, default=str) if as_json else text)
