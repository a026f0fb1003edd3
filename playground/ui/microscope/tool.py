"""What the microscope's tools have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from agents.credit.efca import Efca
from playground.ui.common import Values
from playground.ui.watch import Watch
from playground.workspace.episodes import Stored
from playground.workspace.microscope_jobs import first_line


@dataclass(frozen=True)
class View:
    """What is under the microscope."""

    stored: Stored
    step: int
    player: str
    sliders: Efca
    values: Values
    """Of the tool's controls."""


Action = Callable[[View], Values | None]


class Tool(Protocol):
    inputs: list[Any]
    outputs: list[Any]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        """Triggers, and what to do on them before the tool is drawn again."""

    def for_episode(self, view: View) -> Values:
        """Its controls' first values. They are set once, when an episode is opened."""

    def for_step(self, view: View) -> Values:
        """What changes at once when another step is chosen. It leaves what was typed alone."""

    def draw(self, view: View, ticked: bool) -> Values:
        """When a timer `ticked`, only an experiment's progress can have changed."""


def experiment_events(watch: Watch, start: Action, key: Callable[[View], str]) -> list[tuple[list[Any], Action | None]]:
    return [
        ([watch.start.click], start),
        ([watch.cancel.click], lambda view: watch.stop(key(view))),
        ([watch.timer.tick], None),
    ]


def step_name(stored: Stored, index: int) -> str:
    """A move has the number that the transcript gives it. Advice has none."""
    steps = stored.episode.steps
    number = sum(step.advice is None for step in steps[: index + 1])
    if index == len(steps):
        return "next step"
    action = first_line(steps[index].action)
    if steps[index].advice is None:
        return f"{number}. {action}"
    return action or "advice"
