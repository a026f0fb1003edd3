"""Inside a step: the context by part, the other actions' probabilities, and the tokens."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gradio as gr

from agents.episode import ModelSpec, Sample
from agents.errors import UserError
from agents.markup import escape
from agents.microscope import inside
from playground.ui.common import Values, note, problem
from playground.ui.labels import player_label
from playground.ui.microscope.tool import Action, View
from playground.workspace.microscope_jobs import MicroscopeJobs, last_check

if TYPE_CHECKING:
    from agents.models.model import LanguageModel

_SUREST_SHADE = 3.0
_LEGEND = note(
    "Struck tokens get <b>no gradient</b>: they were forced, or part of a reflection, or not this model's. "
    "The number under a token is its {}."
)


class InsideTool:
    def __init__(self, microscope_jobs: MicroscopeJobs) -> None:
        self._microscope_jobs = microscope_jobs
        with gr.Row():
            with gr.Column(min_width=300):
                self._context = gr.HTML(elem_id="parts")
            with gr.Column(min_width=300):
                self._alternatives = gr.HTML(elem_id="alternatives")
        choices = [("Log-probability", "logprob"), ("Advantage", "advantage")]
        self._colour = gr.Radio(choices, value="logprob", label="Colour the tokens by", container=False)
        self._tokens = gr.HTML(elem_id="tokens")
        self.inputs: list[Any] = [self._colour]
        self.outputs = [self._context, self._alternatives, self._tokens]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        return [([self._colour.input], None)]

    def for_episode(self, view: View) -> Values:
        return {}

    def for_step(self, view: View) -> Values:
        return {self._context: "", self._alternatives: "<progress></progress>", self._tokens: ""}

    def draw(self, view: View, ticked: bool) -> Values:
        stored, microscope_jobs = view.stored, self._microscope_jobs
        try:
            world, player = stored.setup.open_world(), microscope_jobs.player(stored, view.player)
            parts = inside.context_parts(world, stored.episode, view.step)
            chances = note("A script or an endpoint gives no probabilities. Choose an adapter under “Who plays on”.")
            if isinstance(player, ModelSpec) and not player.endpoint:
                found = microscope_jobs.models.using(
                    player, lambda model: inside.alternatives(world, stored.episode, view.step, model)
                )
                title = f"What {escape(player_label(player, stored.episode.settings))} would do here"
                chances = note(title) + _bars(view, found, world.wording.compact_command)
            own = microscope_jobs.player(stored, "")
            tokens = (
                microscope_jobs.models.using(own, lambda model: self._lines(view, model))
                if isinstance(own, ModelSpec) and not own.endpoint
                else self._lines(view, None)
            )
        except UserError as error:
            return {self._context: problem(error), self._alternatives: "", self._tokens: ""}
        text = "".join(
            f'<div class="piece {part}"><small>{part}</small><pre>{escape(each)}</pre></div>' for part, each in parts
        )
        template = ", in its chat template" * stored.episode.settings.briefing
        context = (
            note(f"The exact text before this step{template}") + f'<div class="transcript seen"><div>{text}</div></div>'
        )
        return {self._context: context, self._alternatives: chances, self._tokens: tokens}

    def _advantages(self, view: View) -> dict[int, float]:
        if (origin := view.stored.origin) and origin.advantages:
            return dict(enumerate(origin.advantages))
        check = last_check(self._microscope_jobs.workspace, view.stored, view.sliders)
        if check is None:
            return {}
        return {step.step: step.methods["loo_efca"] for step in check.steps if not math.isnan(step.methods["loo_efca"])}

    def _lines(self, view: View, model: "LanguageModel | None") -> str:
        by_advantage, advantages = view.values[self._colour] == "advantage", self._advantages(view)
        if by_advantage and not advantages:
            return note("An advantage needs other rollouts to compare with. Check the credit, or open a run's rollout.")
        largest, lines = max(map(abs, advantages.values()), default=0) or 1, []
        for index, step in enumerate(view.stored.episode.steps):
            turns = [turn for turn in (step.thought, step.sample) if turn] or [Sample("", step.action)]
            tokens = [token for turn in turns for token in inside.tokens(turn, model)]
            if step.advice and step.advice.reflection:
                tokens.append(inside.Token(f"Lesson: {step.advice.reflection.text}", None))
            if by_advantage and index not in advantages:
                spans = f"<span>{escape(''.join(token.text for token in tokens))}<small>not checked</small></span>"
            else:
                spans = _spans(tokens, advantages[index] if by_advantage else None, largest)
            lines.append(f'<div class="tokens{" picked" * (index == view.step)}">{spans}</div>')
        legend = _LEGEND.format("step's advantage" if by_advantage else "log-probability")
        return f'{legend}<div class="scroll">{"".join(lines)}</div>'


def _spans(tokens: Sequence[inside.Token], advantage: float | None, largest: float) -> str:
    spans = []
    for token in tokens:
        text = escape(token.text.replace("\n", "↵"))
        if token.logprob is None:
            spans.append(f'<span class="forced"><s>{text}</s><small>&nbsp;</small></span>')
            continue
        value, scale = (token.logprob, _SUREST_SHADE) if advantage is None else (advantage, largest)
        colour = "var(--ask)" if advantage is None else "var(--up)" if value > 0 else "var(--down)"
        shade = f"color-mix(in srgb, {colour} {8 + 52 * min(1, abs(value) / scale):.0f}%, transparent)"
        spans.append(
            f'<span class="chosen" style="background:{shade}" title="probability {math.exp(token.logprob):.1%}">'
            f"{text}<small>{value:+z.2f}</small></span>"
        )
    return "".join(spans)


def _bars(view: View, chances: dict[str, float], compact: Any) -> str:
    steps = view.stored.episode.steps
    taken = compact(steps[view.step].action) if view.step < len(steps) else ""
    rows = "".join(
        f"<tr{' class=picked' * was}><td>{escape(line)}{' …' * (line[-1] in ':[')}{' <b>(taken)</b>' * was}</td>"
        f'<td><meter value="{chance}"></meter></td><td>{chance:.1%}</td></tr>'
        for line, chance in chances.items()
        for was in [taken == line or (line[-1] in ":[" and taken.startswith(line))]
    )
    return (
        f'<div class="scroll"><table class="entries chances-table">{rows}</table></div>'
        if rows
        else note("There are no listed commands to compare here.")
    )
