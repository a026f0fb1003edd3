"""The game, its checks and its tasks."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any

from agents.episode import Task
from agents.worlds.advising import Advising, MemoryPlan
from agents.worlds.apps.expert import QUESTION, TIPS, AppsExpert, Habit, habits_in
from agents.worlds.apps.generator import COUNT, generate
from agents.worlds.apps.phone import ACTIONS, APPS, PAGE, Change, Row
from agents.worlds.filters import check_keys, selected
from agents.worlds.protocol import NumberedTasks, Outcome
from agents.worlds.teaching import Teaching, TeachingPlan
from agents.worlds.tools.world import ADVISER_INSTRUCTION, BRIEFING, CallMade, ToolTeaching, ToolWorld
from agents.worlds.wording import DONE, Wording

WORLD = "apps"
_APPS = f"Apps: {', '.join(APPS)}"
_HELP = (
    "docs(app) returns an app's functions. login(app, password(app)) logs in. A search returns one page of the rows "
    "that contain the query. Change nothing that the task does not ask for."
)
_HABITS = ("read_docs", "assumed", "read_on", "met_error", "recovered", "gave_up")
"""What `eval` measures: whether the agent read any docs, called an app before reading its docs, fetched a second page,
met an error, called an app successfully after one, and finished right after one."""


class AppsWorld(ToolWorld):
    def __init__(self, split: str, number: int, hasty_expert: bool = False) -> None:
        self.errand, self.phone = generate(split, number)
        self.tool_schemas = self.phone.schemas()
        self.task = Task(
            WORLD, f"{split}{number}", self.errand.goal, f"{self.errand.action}-{self.errand.field}", WORLD
        )
        self.opening = f"{_APPS}\n{_HELP}\nTask: {self.task.goal}"
        self.first_rows = {app: list(rows) for app, rows in self.phone.rows.items()}
        """The rows of each app before any was removed."""
        self.hasty_expert = hasty_expert
        self._habits = dict.fromkeys(_HABITS, False)
        self._documented: set[str] = set()
        self.last_step_failed = False

    def call(self, name: str, /, *arguments: Any, **named: Any) -> Any:
        return self.phone.call(name, *arguments, **named)

    def checks(self) -> list[tuple[str, bool]]:
        """Return what must hold at the end, in words, and whether it does. The last is that nothing else changed."""
        errand, made = self.errand, Counter(self.phone.changes)
        if errand.action == COUNT:
            numbers = re.findall(r"-?\d+(?:\.\d+)?", str(self.answer))
            found = [(f"The answer is {len(errand.targets)}", [*map(float, numbers)] == [len(errand.targets)])]
        else:
            rows = zip(errand.targets, errand.changes, strict=True)
            found = [(describe_change(change, row), change in made) for row, change in rows]
        return [*found, ("Nothing else has changed", not made - Counter(errand.changes))]

    def finish(self) -> Outcome:
        """The reward is the share of the task's checks that pass, and 0 after any collateral damage."""
        *wanted, harmless = (passed for _, passed in self.checks())
        reward = sum(wanted) / len(wanted) if harmless else 0.0
        measures = {name: float(shown) for name, shown in (self._habits | {"damage": not harmless}).items()}
        said = f"Checks passed: {sum(wanted)} of {len(wanted)}."
        if not harmless:
            said += " Something else has changed."
        return Outcome(said, reward, "won" if reward == 1 else "lost", measures=measures)

    def out_of_turns(self) -> Outcome:
        return self.finish()

    def note_step(self, action: str, calls: Sequence[CallMade], failed: bool) -> None:
        """Record the habits that the step shows, such as calling an app before reading its docs."""
        habits, names = self._habits, [call.name for call in calls]
        habits["assumed"] |= not set(re.findall(rf"\b({'|'.join(APPS)})[_.]\w", action)) <= self._documented
        for call in (each for each in calls if not each.error):
            if call.name == "docs":
                self._documented.update(call.arguments, call.named.values())
            elif call.name.partition("_")[0] in APPS:
                page = call.named.get("page", [*call.arguments[1:], 1][0])
                habits["read_on"] |= call.name == self.phone.search_name(self.errand.table) and page > 1
                habits["recovered"] |= habits["met_error"]
        habits["read_docs"] = bool(self._documented)
        habits["gave_up"] |= self.last_step_failed and names == [DONE]
        habits["met_error"] |= failed
        self.last_step_failed = failed

    @property
    def wording(self) -> Wording:
        return _Wording(
            briefing=f"{BRIEFING} {_HELP}", takes_blocks=True, notebook=True, tool_schemas=self.tool_schemas
        )

    @property
    def advising(self) -> Advising:
        return _Advising(self)

    @property
    def teaching(self) -> Teaching:
        return _Teaching(self)


def describe_change(change: Change, row: Row) -> str:
    """Return a change to a row in words, as in "Send money: Ann Lee (12), $5"."""
    action, id, value = change
    text = f"{ACTIONS[action].about.capitalize()}: {row.get('name') or row['title']} ({id})"
    if value is None:
        return text
    return f"{text}, “{value}”" if isinstance(value, str) else f"{text}, ${value:g}"


class _Wording(Wording):
    def compact(self, observation: str) -> str:
        return observation.replace(f"{_APPS}\n{_HELP}\n", "")


class _Advising(Advising):
    """The adviser gives tips on the traps that this task has."""

    usual_question = QUESTION
    instruction_to_a_model = ADVISER_INSTRUCTION
    tip_for_a_person = "The starter knows four tips: read the docs, fetch all pages, keep exact matches, fix the error."
    memory_plan = MemoryPlan(WORLD, WORLD, 2)

    def __init__(self, game: AppsWorld) -> None:
        super().__init__(game.task)
        self._game = game

    def advise(self, question: str, rng: Random) -> str:
        errand, phone = self._game.errand, self._game.phone
        found = phone.matches(errand.table, errand.value)
        in_cents = phone.in_cents and errand.action != COUNT and ACTIONS[errand.action].argument == "dollars"
        traps: dict[Habit, bool] = {
            "errors": self._game.last_step_failed,
            "docs": in_cents,
            "pages": any(row in errand.targets for row in found[PAGE:]),
            "exact": len(found) > len(errand.targets),
        }
        habits: list[Habit] = [habit for habit, present in traps.items() if present] or ["docs"]
        return " ".join(rng.choice(TIPS[habit]) for habit in habits)

    def supports(self, lesson: str, question: str, answer: str) -> bool:
        return set(habits_in(lesson)) <= set(habits_in(answer)) and super().supports(lesson, question, answer)

    def lesson_key(self, lesson: str) -> str:
        return lesson


class _Teaching(ToolTeaching):
    plan = TeachingPlan(with_advice=0.2, with_memory=0.15)
    _world: AppsWorld

    def expert(self) -> AppsExpert:
        return AppsExpert(self._world.errand, self._world.phone, self._world.hasty_expert)

    def sample_memories(self, rng: Random) -> list[str]:
        return [rng.choice(tips) for tips in rng.sample(list(TIPS.values()), rng.randint(1, 2))]

    def sample_mistake(self, intended: str, valid: Sequence[str], earlier: Sequence[str], rng: Random) -> str:
        return intended.replace("_", ".", 1)


class AppsTasks(NumberedTasks):
    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ("expert",))
        self._hasty = selected(where, "expert", ("careful", "hasty"), "careful") == ["hasty"]

    def open(self, task_id: str) -> AppsWorld:
        return AppsWorld(*self.split_and_number(task_id, WORLD), self._hasty)
