"""Options and output that several commands share."""

import dataclasses
import functools
import inspect
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from agents.episode import Device
from agents.errors import UserError
from playground.workspace import Workspace, datasets_in
from playground.workspace.datasets import Datasets

Home = Annotated[Path | None, typer.Option(metavar="DIR", help="The workspace. Default: the user's data folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document. Progress goes to standard error.")]
PlayDevice = Annotated[
    Device, typer.Option(help="Where a local model plays. auto takes a GPU, and the CPU if that has no room.")
]
Bank = Annotated[str, typer.Option(metavar="NAME", help="The memory bank.")]
Chroma = Annotated[
    str | None,
    typer.Option(metavar="URL", envvar="AGILE_CHROMA_URL", help="A Chroma server to hold the memory's vectors."),
]


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a command works, and how it answers. `--home` may also come before the command's name."""

    context: typer.Context
    home: Home = None
    as_json: Json = False

    def workspace(self, chroma: str | None = None) -> Workspace:
        return Workspace(self.home or self.context.obj, chroma=chroma)

    def datasets(self) -> Datasets:
        return datasets_in(self.home or self.context.obj)


def subcommands(about: str) -> typer.Typer:
    """With no subcommand, `list` is run."""
    app = typer.Typer(help=about, rich_markup_mode=None)

    @app.callback(invoke_without_command=True)
    def take_home(context: typer.Context, home: Home = None, as_json: Json = False) -> None:
        context.obj = home or context.obj
        if context.invoked_subcommand is None:
            listing: Any = next(command.callback for command in app.registered_commands if command.name == "list")
            defaults = {name: each.default for name, each in inspect.signature(listing).parameters.items()}
            listing(**defaults | {"context": context, "as_json": as_json})
        elif as_json:
            raise UserError(f"Put --json after `{context.invoked_subcommand}`.")

    return app


@dataclasses.dataclass(frozen=True)
class Group:
    """Marks a command's parameter as one that `make` builds from several options."""

    make: Callable[..., object]
    options: Mapping[str, object] | None = dataclasses.field(default=None, hash=False)
    """Which of the arguments of `make` are options, each with typer's description. None: all, as annotated."""

    def parameters(self) -> list[inspect.Parameter]:
        found = inspect.signature(self.make).parameters
        if self.options is None:
            return list(found.values())
        return [
            found[name].replace(annotation=Annotated[found[name].annotation, option])
            for name, option in self.options.items()
        ]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a Group, or a dataclass each of whose fields is an option."""
    parameters = inspect.signature(command).parameters
    groups = {name: group for name, each in parameters.items() if (group := _group(each.annotation))}
    members = {name: group.parameters() for name, group in groups.items()}

    @functools.wraps(command)
    def ungrouped(**values: Any) -> None:
        built = {
            name: groups[name].make(**{each.name: values.pop(each.name) for each in members[name]}) for name in groups
        }
        command(**built, **values)

    flat = [each for name, parameter in parameters.items() for each in members.get(name, [parameter])]
    ungrouped.__signature__ = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])  # type: ignore[attr-defined]
    ungrouped.__annotations__ = {each.name: each.annotation for each in flat}
    return ungrouped


def _group(annotation: Any) -> Group | None:
    marked = (each for each in getattr(annotation, "__metadata__", ()) if isinstance(each, Group))
    return next(
        marked, Group(annotation) if isinstance(annotation, type) and dataclasses.is_dataclass(annotation) else None
    )


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def finish(as_json: bool, document: object, text: str) -> None:
    print(json.dumps(document, indent=2, default=str) if as_json else text, file=sys.__stdout__)
