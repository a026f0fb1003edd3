"""A run that distils what a memory bank knows about a game into an adapter."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from agents.errors import UserError
from agents.memory.entries import Entries
from agents.memory.transfer import export_entries
from agents.training.run import Run
from agents.training.settings import Settings
from agents.worlds import listing_of
from playground.workspace import Workspace

PRESET = "from-memory"


def run_from_memory(workspace: Workspace, settings: Settings, bank: str, scope: str = "") -> Run:
    """Make the run, which keeps a copy of the bank as it is now.

    Args:
        workspace: Has the bank, and gets the run.
        settings: The run's. Their filters override those that the bank suggests.
        bank: The bank's name.
        scope: The scope whose tasks are trained on, such as a home. By default, the one with the most entries.
    """
    entries = workspace.bank(bank, create=False).entries
    where = _tasks_of_scope(entries, settings.world, scope)
    if where is None:
        place = f"The scope {scope} of the bank" if scope else "The bank"
        raise UserError(
            f"{place} “{bank}” has nothing on the world {settings.world}. Let an agent stay in a home first. "
            "For a bank of questions, use “Train on what I have taught”, or the preset own-questions."
        )
    with tempfile.TemporaryDirectory() as scratch:
        export_entries(entries, file := Path(scratch) / "memories.jsonl")
        return workspace.jobs.create(replace(settings, memories=str(file), where=where | settings.where))


def _tasks_of_scope(entries: Entries, world: str, wanted: str) -> dict[str, str] | None:
    """Return the filters for more tasks like those that filled a scope, or None if no scope is of this world."""
    in_use = [entry for entry in entries.newest(wanted or None) if entry.state == "on"]
    sources = entries.all_sources()
    for scope, _ in Counter(entry.scope for entry in in_use).most_common():
        tasks = [source.task for entry in in_use if entry.scope == scope for source in sources.get(entry.id, [])]
        if (where := listing_of(world).filters_for(scope, tasks)) is not None:
            return where
    return None
