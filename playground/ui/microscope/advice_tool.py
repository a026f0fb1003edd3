"""Follow a piece of advice to its lesson and its later uses, and weigh its gain against its cost."""

from typing import Any

import gradio as gr

from agents.markup import escape
from agents.microscope.payoff import in_all, verdict
from playground.ui import episode_html
from playground.ui.common import Values, note, whole_number
from playground.ui.labels import ACTORS, player_label
from playground.ui.microscope.tool import Action, View, experiment_events
from playground.ui.navigation import link
from playground.ui.watch import Watch
from playground.workspace.microscope_jobs import MOST_USES, MicroscopeJobs, Payoff, Trail, advice_key

_NO_ADVICE = note("This episode had no advice. In Play, press “Make it ask” or volunteer some, then come back.")


class AdviceTool:
    def __init__(self, microscope_jobs: MicroscopeJobs) -> None:
        self._microscope_jobs = microscope_jobs
        self._story = gr.HTML()
        self._rollouts = gr.Number(16, label="Reruns of each episode, with it and without", precision=0)
        self._watch = Watch(microscope_jobs.workspace.experiments, "Did it pay?")
        self._result = gr.HTML(elem_id="payoff")
        self.inputs: list[Any] = [self._rollouts]
        self.outputs = [self._story, *self._watch.outputs, self._result]

    def events(self) -> list[tuple[list[Any], Action | None]]:
        def start(view: View) -> None:
            self._microscope_jobs.weigh(
                view.stored, _step(view), view.player, whole_number(view.values, self._rollouts, least=2)
            )

        return experiment_events(self._watch, start, _key)

    def for_episode(self, view: View) -> Values:
        return {}

    def for_step(self, view: View) -> Values:
        return {}

    def draw(self, view: View, ticked: bool) -> Values:
        trail = self._microscope_jobs.trail(view.stored, _step(view))
        updates, running = self._watch.draw(_key(view), ticked, ready=trail is not None)
        if ticked and running:
            return updates
        found = self._microscope_jobs.workspace.experiments.finding(_key(view), Payoff)
        result = _result(view, trail, found) if trail and found else ""
        return updates | {self._story: self._trail(trail) if trail else _NO_ADVICE, self._result: result}

    def _trail(self, trail: Trail) -> str:
        advice, uses = trail.advice, map(self._microscope_jobs.workspace.episodes.get, trail.uses[:MOST_USES])
        links = [
            f"{link(f'#{use.id} {use.episode.task.goal}', 'microscope', use.id)} ({episode_html.outcome(use)})"
            for use in uses
        ]
        if len(trail.uses) > MOST_USES:
            links.append(f"and {len(trail.uses) - MOST_USES} earlier ones, which are not rerun")
        lesson = "; ".join(each.text for each in trail.lessons) or advice.lesson or "None was kept."
        calls = {
            "Request": escape(advice.question) or "None: it was volunteered.",
            f"Answer from {ACTORS[advice.adviser]}": f"{escape(advice.answer)} (cost {trail.advice.cost:g})",
            "Lesson": escape(lesson),
            "Recalled by": "<br>".join(links) or "No later episode yet. Play more tasks of this home or stream.",
        }
        return "".join(f'<div class="call"><b>{name}</b><span>{text}</span></div>' for name, text in calls.items())


def _step(view: View) -> int:
    """The piece of advice that is nearest to the chosen step."""
    advised = [index for index, step in enumerate(view.stored.episode.steps) if step.advice and step.advice.answer]
    return min(advised, key=lambda index: abs(index - view.step), default=view.step)


def _key(view: View) -> str:
    return advice_key(view.stored, _step(view))


def _result(view: View, trail: Trail, found: Payoff) -> str:
    gain, steps = (in_all([getattr(each, name) for each in found.gains.values()]) for name in ("score", "steps"))
    word = verdict(gain, trail.advice.cost)
    rows = "".join(
        f"<tr><td>#{id}{', where it was given' * (int(id) == view.stored.id)}</td>"
        f"<td>{each.wins_with} and {each.wins_without} of {each.rollouts}</td>"
        f"<td>{each.score:+.2f}</td><td>{each.steps:+.1f}</td></tr>"
        for id, each in found.gains.items()
    )
    head = "<tr><th>Episode</th><th>Wins with and without</th><th>Gain in total score</th><th>Steps</th></tr>"
    who = escape(player_label(found.player, view.stored.episode.settings))
    return (
        f'<div class="card {({"paid": "won", "has not paid": "lost"}).get(word, "")}"><b>{word.capitalize()}.</b> '
        f"A gain of {gain:+.2f} against a cost of {trail.advice.cost:g}, and {steps:+.1f} steps.</div>"
        f'<table class="entries figures">{head}{rows}</table>'
        + note(f"Rerun by <b>{who}</b> on the same seeds, with 95% intervals. Steps that are saved earn no score.")
    )
