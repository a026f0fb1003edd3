"""AppWorld's tasks. Their texts are read from its folder, and the agent's code is run and checked by its server."""

import copy
import re
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import Self, TypeVar

from agents.episode import CALLS_FAILED, CALLS_WORKED, CUT_OFF, Task
from agents.errors import UserError, unknown
from agents.files import read_json, read_text
from agents.worlds.advising import Advising
from agents.worlds.appworld.server import Server
from agents.worlds.filters import check_keys
from agents.worlds.hints import HintAdvising
from agents.worlds.protocol import Outcome, Pace, TaskSource, World
from agents.worlds.tools.sandbox import shortened
from agents.worlds.tools.world import FINISHED_AND_LOST, UNFINISHED
from agents.worlds.wording import DONE, Wording

T = TypeVar("T")
WORLD = "appworld"
_EXPERIMENT = "agile_playground"
"""The server empties a task's folder under this name each time that it sets the task up."""
_SPLITS = {"valid": "dev", "test": "test_normal"}
_FAILED = ("Execution failed", "No code available")
_DEFINE_DONE = f"def {DONE}(answer=None):\n    apis.supervisor.complete_task(answer=answer)"
_BRIEFING = (
    "Do your supervisor's task by writing Python that calls their apps, as in apis.APP.FUNCTION(name=value). "
    "Variables are kept between turns, and you see only what you print. Look the functions up with "
    "apis.api_docs.show_app_descriptions(), apis.api_docs.show_api_descriptions(app_name=...) and "
    "apis.api_docs.show_api_doc(app_name=..., api_name=...). apis.supervisor.show_account_passwords() returns the "
    f"passwords. Lists come in pages. When the task is complete, call {DONE}(), or {DONE}(answer) if it asks a "
    "question."
)


class AppWorldGame(World):
    def __init__(self, root: Path, task_id: str) -> None:
        specs = read_json(root / "tasks" / task_id / "specs.json")
        person = specs.get("supervisor") or specs["main_user"]
        self.task = Task(WORLD, task_id, specs["instruction"], WORLD, WORLD)
        self.opening = (
            "Supervisor: {first_name} {last_name}, {email}, phone {phone_number}\n".format(**person)
            + f"Task: {self.task.goal}"
        )
        self._moves: tuple[tuple[str, str], ...] = ()
        self._state = uuid.uuid4().hex
        """A name for this game as it stands. A copy has the same until either moves."""

    def step(self, action: str) -> Outcome:
        if action == CUT_OFF:
            return Outcome(UNFINISHED, feedback=f"{CALLS_FAILED} {UNFINISHED}")
        return self._on_server(lambda server: self._play(server, action))

    def out_of_turns(self) -> Outcome:
        return self._on_server(lambda server: self._graded(server, ""))

    def _on_server(self, work: Callable[[Server], T]) -> T:
        server = Server()
        with server.turn(self._state) as (is_current, note):
            if not is_current:
                self._set_up(server)
            result, self._state = work(server), uuid.uuid4().hex
            note.write_text(self._state)
        return result

    def _set_up(self, server: Server) -> None:
        if (
            server.post("initialize", task_id=self.task.id, experiment_name=_EXPERIMENT)["instruction"]
            != self.task.goal
        ):
            raise UserError(f"The AppWorld server has another task {self.task.id}. Give both the same folder.")
        self._execute(server, _DEFINE_DONE)
        if any(self._execute(server, code) != output for code, output in self._moves):
            raise UserError(f"AppWorld answered the moves of {self.task.id} differently when they were replayed.")

    def _execute(self, server: Server, code: str) -> str:
        return shortened(str(server.post("execute", task_id=self.task.id, code=code)).rstrip())

    def _play(self, server: Server, code: str) -> Outcome:
        output = self._execute(server, code)
        self._moves += ((code, output),)
        if output.startswith(_FAILED):
            feedback = f"{CALLS_FAILED} {output.splitlines()[-1]}"
        else:  # The server does not say what was called.
            called = re.findall(rf"\bapis\.\w+\.\w+(?=\()|\b{DONE}(?=\()", code)
            feedback = f"{CALLS_WORKED} {', '.join(called)}" if called else "No tool was called."
        if server.post("task_completed", task_id=self.task.id):
            return self._graded(server, output, feedback)
        return Outcome(output, feedback=feedback)

    def _graded(self, server: Server, output: str, feedback: str | None = None) -> Outcome:
        """As in LOOP's paper, the reward is the share of the task's checks that pass."""
        report = server.post("evaluate", task_id=self.task.id, suppress_errors=True)
        reward = len(report["passes"]) / max(1, report["num_tests"])
        if not report["success"] and feedback and feedback.startswith(CALLS_WORKED):
            feedback = FINISHED_AND_LOST
        return Outcome(output, reward, "won" if report["success"] else "lost", feedback=feedback)

    def copy(self) -> Self:
        return copy.copy(self)

    @property
    def pace(self) -> Pace:
        return "one game at a time"

    @property
    def wording(self) -> Wording:
        return Wording(briefing=_BRIEFING, takes_blocks=True, notebook=True)

    @property
    def advising(self) -> Advising:
        return HintAdvising(self.task, lambda: None)


class AppWorldTasks(TaskSource):
    """`data` is AppWorld's root, or the folder `data` in it."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        check_keys(where, ())
        folders = [folder for folder in ((data / "data", data) if data else ()) if (folder / "datasets").is_dir()]
        if not folders:
            raise UserError("Name the folder in which `appworld download data` was run. It has data/datasets.")
        self._root = folders[0]

    def _listed(self, split: str) -> list[str]:
        files = {file.stem: file for file in (self._root / "datasets").glob("*.txt")}
        if not (file := files.get(_SPLITS.get(split, split))):
            raise unknown("split", _SPLITS.get(split, split), sorted(files))
        return [line.partition(":")[0] for line in read_text(file).split()]  # A tag may follow the id.

    def task_ids(self, split: str, seed: int = 0) -> Iterator[str]:
        ids = self._listed(split)
        return iter(Random(seed).sample(ids, len(ids)) if split == "train" else ids)

    def size(self, split: str) -> int:
        return len(self._listed(split))

    def open(self, task_id: str) -> AppWorldGame:
        if not (re.fullmatch(r"\w+", task_id) and (self._root / "tasks" / task_id).is_dir()):
            raise UserError(f"{self._root} has no task {task_id!r}.")
        return AppWorldGame(self._root, task_id)
