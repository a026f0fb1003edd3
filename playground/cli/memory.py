"""`memory`: look into a bank and change it. All but `search` work on its text alone and load no model."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import typer

from agents.errors import UserError, require
from agents.memory.bank import MemoryBank
from agents.memory.entry import Entry
from agents.memory.transfer import export_entries, import_entries
from playground.cli.options import Chroma, Place, finish, grouped, subcommands
from playground.workspace import home_folder
from playground.workspace.setup import DEFAULT_BANK

app = subcommands("Look into the memory banks and change them.")
Scope = Annotated[str | None, typer.Option(help="A home or a stream, as `memory list` shows it.")]


@dataclass(frozen=True)
class _Place(Place):
    bank: Annotated[str, typer.Option(metavar="NAME")] = DEFAULT_BANK

    def open(self, create: bool = False) -> MemoryBank:
        return self.workspace().bank(self.bank, create)

    def show(self, id: int) -> None:
        entry = self.open().entries.get(id)[id]
        finish(self.as_json, asdict(entry), _line(entry))


def _line(entry: Entry) -> str:
    return f"{entry.id:5} {entry.kind:6} {entry.state:8} {entry.scope}: {' '.join(entry.text.split())}"


@app.command()
@grouped
def banks(place: _Place) -> None:
    """List the banks, with the number of entries in each scope."""
    workspace = place.workspace()
    found = {name: workspace.bank(name).entries.scopes() for name in workspace.bank_names()}
    finish(place.as_json, found, "\n".join(f"{name}: {sum(scopes.values())} entries" for name, scopes in found.items()))


@app.command("list")
@grouped
def list_entries(place: _Place, scope: Scope = None) -> None:
    """List a bank's entries, newest first."""
    entries = place.open().entries.newest(scope)
    finish(place.as_json, list(map(asdict, entries)), "\n".join(map(_line, entries)) or "No entries.")


@app.command()
@grouped
def search(text: str, place: _Place, scope: Scope = None, chroma: Chroma = None) -> None:
    """The nearest entries, with their similarity."""
    found = place.workspace(chroma).bank(place.bank, create=False).search(text, scope)
    lines = [f"{similarity:.2f} {_line(entry)}" for entry, similarity in found]
    document = [asdict(entry) | {"similarity": similarity} for entry, similarity in found]
    finish(place.as_json, document, "\n".join(lines) or "No entries.")


@app.command()
@grouped
def add(scope: str, lesson: str, place: _Place) -> None:
    """Add a lesson to a scope."""
    place.show(place.open(create=True).add_lesson(scope, lesson))


@app.command()
@grouped
def edit(
    id: int,
    place: _Place,
    text: Annotated[str | None, typer.Argument(help="All that the agent reads of the entry.")] = None,
    question: Annotated[str | None, typer.Option(help="The question of advice, by which it is found.")] = None,
    answer: Annotated[str | None, typer.Option(help="The answer of advice.")] = None,
) -> None:
    """Reword a lesson, or the question or the answer of advice."""
    has_options = question is not None or answer is not None
    require(has_options == (text is None), "Give either the entry's new text, or --question, --answer or both.")
    entries = place.open().entries
    if text is not None:
        entry = entries.get(id).get(id)
        question, answer = _split(text, entry.question) if entry and entry.question else (None, text)
    with entries.writing() as writer:
        writer.edit(id, answer, question)
    place.show(id)


def _split(text: str, asked: str) -> tuple[str, str]:
    """Return the question and the answer in the whole text of advice. Text with no question is all answer."""
    if text.startswith(f"{asked} "):
        return asked, text.removeprefix(asked)
    question, mark, answer = text.partition("? ")
    return (f"{question}?", answer) if mark else (asked, text)


@app.command()
@grouped
def off(id: int, place: _Place) -> None:
    """Keep an entry, but stop it from being retrieved."""
    with place.open().entries.writing() as writer:
        writer.set_state(id, "off")
    place.show(id)


@app.command()
@grouped
def on(id: int, place: _Place) -> None:
    """Let an entry be retrieved again, in place of any that replaced it."""
    with place.open().entries.writing() as writer:
        writer.switch_on(id)
    place.show(id)


@app.command()
@grouped
def delete(ids: list[int], place: _Place) -> None:
    """Delete entries."""
    with place.open().entries.writing() as writer:
        for id in set(ids):
            writer.delete(id)
    finish(place.as_json, {"deleted": len(set(ids))}, f"Deleted {len(set(ids))}.")


@app.command("export")
@grouped
def export_bank(
    file: Path,
    place: _Place,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Write a whole bank as .jsonl or .json, or the entries that are on as .csv, .tsv or .xlsx."""
    if not (home := home_folder(place.home or place.context.obj)).is_dir():
        raise UserError(f"There is no workspace at {home}, so nothing was written. Check --home.")
    entries = place.open().entries
    count = export_entries(entries, file, force)
    message = f"Wrote {count} entries to {file}."
    if left_out := sum(entries.scopes().values()) - count:
        message += f" A table leaves out those that are off or replaced ({left_out}). A .jsonl file has them all."
    finish(place.as_json, {"exported": count}, message)


@app.command("import")
@grouped
def import_file(file: Path, place: _Place, scope: Scope = None) -> None:
    """Add an export, or a table with the columns scope and lesson, or scope, question and answer."""
    read, new = import_entries(place.open(create=True).entries, file, scope)
    finish(place.as_json, {"read": read, "new": new}, f"Read {read} entries, of which {new} were new.")
