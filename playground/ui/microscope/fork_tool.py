"""Rewind to a step, change something, and see the branches side by side."""

import contextlib
from typing import Any

import gradio as gr

from agents.errors import UserError, require
from agents.markup import escape
from playground.ui import episode_html
from playground.ui.common import Values, note
from playground.ui.microscope.tool import Action, View, experiment_events
from playground.ui.watch import Watch
from playground.workspace.episodes import Stored
from playground.workspace.microscope_jobs import MicroscopeJobs, fork_key

_SHOWN = 6
_NO_BRANCH = note("No branch yet. Change something, or nothing for another try, and press Fork. The original is kept.")


class ForkTool:
    def __init__(self, microscope_jobs: MicroscopeJobs) -> None:
        self._microscope_jobs = microscope_jobs
        self._block = gr.Textbox(label="Another block", lines=3, max_lines=12, visible=False, elem_id="fork-block")
        with gr.Row():
            self._action = gr.Dropdown([], label="Another action", allow_custom_value=True, min_width=150)
            self._advice = gr.Textbox(label="Or other advice", max_lines=1, min_width=150)
            self._memory = gr.Textbox(label="Memory: one entry on each line", max_lines=3, min_width=180, scale=2)
            self._go_on = gr.Checkbox(True, label="Play on to the end", scale=0, min_width=120)
        self._watch = Watch(microscope_jobs.workspace.experiments, "Fork")
        self._branches = gr.HTML()
        self.inputs: list[Any] = [self._action, self._block, self._advice, self._memory, self._go_on]
        self.outputs = [*self.inputs, *self._watch.outputs, self._branches]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        return experiment_events(self._watch, self._fork, lambda view: fork_key(view.stored))

    def _fork(self, view: View) -> None:
        action, advice = ((view.values[control] or "").strip() for control in (self._action, self._advice))
        if (view.values[self._block] or "").strip():
            require(not action, "Choose a command or write a block, and fork again for the other.")
            action = view.values[self._block]
        memory = [line for each in (view.values[self._memory] or "").splitlines() if (line := " ".join(each.split()))]
        self._microscope_jobs.fork(
            view.stored, view.step, view.player, action, advice, memory, view.values[self._go_on]
        )

    def for_episode(self, view: View) -> Values:
        memory = "\n".join(" ".join(entry.text.split()) for entry in view.stored.episode.recalled)
        takes_blocks = _takes_blocks(view.stored)
        has_commands = bool(view.stored.episode.admissible)
        return {
            self._action: gr.update(value=None, visible=has_commands or not takes_blocks),
            self._block: gr.update(value="", visible=takes_blocks),
            self._advice: "",
            self._memory: memory,
        }

    def for_step(self, view: View) -> Values:
        episode = view.stored.episode
        valid = episode.steps[view.step - 1].admissible if view.step else episode.admissible
        asked = any(step.advice and step.advice.question for step in episode.steps[view.step :][:1])
        return {
            self._action: gr.update(choices=list(valid)),
            self._advice: gr.update(placeholder="A new answer" if asked else "Volunteered here"),
        }

    def draw(self, view: View, ticked: bool) -> Values:
        workspace, stored = self._microscope_jobs.workspace, view.stored
        idle = "It reads the memory above, and writes to no bank."
        playable = True
        if not ticked:
            try:
                stored.setup.open_world()
            except UserError as error:
                idle, playable = escape(error), False
        updates, running = self._watch.draw(fork_key(stored), ticked, idle, playable)
        if ticked and running:
            return updates
        columns = [
            (each.origin.label, each, each.origin.step) for each in workspace.library.branches(stored.id) if each.origin
        ]
        more = note(f"And {len(columns) - _SHOWN} earlier ones, in Episodes.") if len(columns) > _SHOWN else ""
        if columns := columns[:_SHOWN]:
            columns.insert(0, ("The original", stored, columns[0][2]))
        elif (origin := stored.origin) and origin.parent:
            with contextlib.suppress(UserError):
                columns = [("Its parent", workspace.episodes.get(origin.parent), origin.step)]
                columns.append(("This branch", stored, origin.step))
        if not columns:
            return updates | {self._branches: _NO_BRANCH}
        return updates | {self._branches: episode_html.side_by_side(workspace, columns, view.sliders) + more}


def _takes_blocks(stored: Stored) -> bool:
    """Return whether an action in the episode's world may have several lines."""
    try:
        return stored.setup.open_world().wording.takes_blocks
    except UserError:  # The tool says why the episode cannot be forked when it is drawn.
        return False
