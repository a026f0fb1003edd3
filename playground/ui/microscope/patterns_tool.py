"""Edit EFCA's patterns, and see what they match."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from agents.credit.efca import Patterns
from agents.errors import UserError
from agents.markup import escape
from agents.microscope.proposals import Proposal
from playground.ui.common import Values, button, note, problem
from playground.ui.microscope.tool import Action, View
from playground.workspace import Workspace
from playground.workspace.patterns import Kind, proposals, survey

_EPISODES = 200
_LISTED = 40
_CREDITS = {1: "+1", 0: "0", -1: "−1"}


class PatternsTool:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        with gr.Row():
            self._positive = gr.Textbox(label="Progress, +1: one regular expression on each line", lines=3, max_lines=6)
            self._negative = gr.Textbox(label="Failure, −1", lines=3, max_lines=6)
        with gr.Row(elem_classes="toolbar"):
            self.save, self.reset = button("Save for this world", variant="primary"), button("Back to its own")
            self._propose = button("Propose from played episodes", elem_classes="once")
        self._status, self._proposed = gr.HTML(), gr.HTML(elem_id="proposed")
        self._survey = gr.HTML(elem_id="survey")
        self.inputs: list[Any] = [self._positive, self._negative]
        self.outputs = [*self.inputs, self._status, self._proposed, self._survey]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        def save(view: View) -> None:
            self._kinds(view)  # A pattern that takes too long must not be saved.
            self._workspace.patterns.save(view.stored.setup.world, self._typed(view))

        def reset(view: View) -> Values:
            self._workspace.patterns.reset(view.stored.setup.world)
            return self.for_episode(view)

        return [
            ([self.save.click], save),
            ([self.reset.click], reset),
            ([self._propose.click], self._add_proposals),
            ([box.change for box in self.inputs], None),
        ]

    def _add_proposals(self, view: View) -> Values:
        """Add what the world's episodes suggest to the boxes. Nothing is saved."""
        typed, played = self._typed(view), self._workspace.library.finished(view.stored.setup.world, _EPISODES)
        found = proposals(played, typed)
        positive = [*typed.positive, *(each.pattern for each in found if each.credit > 0)]
        negative = [*typed.negative, *(each.pattern for each in found if each.credit < 0)]
        about = _proposed(found, len(played), sum(stored.episode.success for stored in played))
        return {self._positive: "\n".join(positive), self._negative: "\n".join(negative), self._proposed: about}

    def for_step(self, view: View) -> Values:
        return {}

    def for_episode(self, view: View) -> Values:
        try:
            patterns = self._workspace.patterns.saved(view.stored)
        except UserError:  # `draw` says why.
            patterns = self._workspace.patterns.unedited(view.stored)
        boxes: Values = {self._positive: "\n".join(patterns.positive), self._negative: "\n".join(patterns.negative)}
        return boxes | {self._proposed: ""}

    def _typed(self, view: View) -> Patterns:
        return Patterns(*(tuple(filter(str.strip, (view.values[box] or "").splitlines())) for box in self.inputs))

    def _kinds(self, view: View) -> list[Kind]:
        lines = self._workspace.library.feedback(view.stored.setup.world, _EPISODES)
        return survey(lines, self._typed(view), self._workspace.patterns.saved(view.stored))

    def draw(self, view: View, ticked: bool) -> Values:
        files, world = self._workspace.patterns, view.stored.setup.world
        try:
            typed, kinds = self._typed(view), self._kinds(view)
        except UserError as error:
            return {self._status: "", self._survey: problem(error)}
        status = "These are the world's own."
        if typed != files.saved(view.stored):
            status = "Not saved yet."
        elif files.edited(world):
            status = f"Saved. A run uses them with <code>patterns={escape(files.file(world))}</code>"
        if view.stored.origin and view.stored.origin.kind == "rollout":
            status += " This rollout is shown with the patterns that it was trained with."
        unused = [each for each in (*typed.positive, *typed.negative) if each not in {kind.pattern for kind in kinds}]
        tables = [
            _table("Matched", [kind for kind in kinds if kind.credit]),
            _table("Matched by nothing", [kind for kind in kinds if not kind.credit]),
        ]
        about = f"Feedback in the latest {_EPISODES} episodes of this world. Case is ignored, and failure comes first."
        about += f" Not met yet: {', '.join(f'<code>{escape(each)}</code>' for each in unused)}." if unused else ""
        return {self._status: note(status), self._survey: f'<div class="pair">{"".join(tables)}</div>{note(about)}'}


def _proposed(found: Sequence[Proposal], episodes: int, wins: int) -> str:
    read = f"{episodes} finished episodes of this world, of which {wins} were won"
    if not found:
        return note(f"Nothing new stands out in {read}. It takes a few dozen, with both wins and losses.")
    rows = "".join(
        f"<tr><td>{_CREDITS[each.credit]}</td><td><code>{escape(each.pattern)}</code></td>"
        f"<td>{escape(each.example[:90])}</td><td>{escape(each.evidence)}</td></tr>"
        for each in found
    )
    about = note(f"Proposed from {read}, and added above. Delete the lines that you do not want, and save.")
    return f'{about}<div class="scroll"><table class="entries">{rows}</table></div>'


def _table(title: str, kinds: Sequence[Kind]) -> str:
    rows = "".join(
        f'<tr title="{escape(kind.pattern)}"{" class=picked" * (kind.was != kind.credit)}>'
        f"<td>{_CREDITS[kind.credit]}{f', was {_CREDITS[kind.was]}' * (kind.was != kind.credit)}</td>"
        f"<td>{escape(kind.example[:90])}</td><td>{kind.count}×</td></tr>"
        for kind in sorted(kinds, key=lambda kind: kind.was == kind.credit)[:_LISTED]
    )
    count = sum(kind.count for kind in kinds)
    return f'<div><b>{title}: {count}</b><div class="scroll"><table class="entries lines">{rows}</table></div></div>'
