"""The memory of one process that uses all three starters and four memory banks, twice over.

python -m benchmarks.switching_memory app|api
"""

import json
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import torch

from agents.models.devices import peak_memory
from agents.specs import TaskSpec
from playground import api
from playground.ui.app import build_pages
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.setup import Setup
from playground.workspace.streams import Streams
from playground.workspace.tabs import Tabs

WORLDS = ("household", "support", "apps")
BANKS = ("one", "two", "three", "four")
ROUNDS = 2


def through_the_api(home: Path) -> None:
    desks = []
    for number in range(ROUNDS):
        for world in WORLDS:
            api.evaluate(world, limit=2, max_steps=3, home=home)
        for bank in BANKS:
            desks.append(desk := api.Helpdesk(bank, home=home))
            if request := desk.ask(f"Do you ship to zone {number}?").request:
                desk.answer(request, "Yes, in five days.")
            desk.ask("Is there shipping to my zone?")


def through_the_app(home: Path) -> None:
    """Each world has a browser tab of its own, which keeps its episode open."""
    sessions = Sessions(Workspace(home), Models(lambda: False))
    tabs, assistant = Tabs(sessions), Assistant(sessions)
    pages = build_pages(sessions, Streams(sessions), threading.Event())
    for number in range(ROUNDS):
        for world in WORLDS:
            tab = tabs.get(world)
            tab.start(Setup(TaskSpec(world), number=number))
            assert pages and tab.session
            tab.session.advance()
        for bank in BANKS:
            if request := assistant.ask(f"Do you ship to zone {number}?", bank).request:
                assistant.answer(request, "Yes, in five days.")
            assistant.ask("Is there shipping to my zone?", bank)


def main(way: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        {"app": through_the_app, "api": through_the_api}[way](Path(home))
        sizes = {"at_the_end": psutil.Process().memory_info().rss, "peak": peak_memory(torch.device("cpu"))}
    print(json.dumps({name: round(size / 1e9, 2) for name, size in sizes.items()}))


if __name__ == "__main__":
    main(sys.argv[1])
