"""Draws a stream's progress, its chart and its ablation."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

import plotly.graph_objects as go

from agents.agile.advisers import Adviser, always_ask_score
from agents.evaluation.intervals import margin_with_width
from agents.evaluation.scores import Result, Summary, summarise_stream
from agents.markup import escape
from playground.ui.common import note, problem, waiting_note
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, axes, running_mean
from playground.ui.labels import player_label
from playground.workspace.episodes import Point
from playground.workspace.setup import Setup
from playground.workspace.streams import Stream

_WINDOW = 20
_PLOTTED = 200
Series = list[tuple[int, float]]
"""Each question's number, with a value for it."""


def name(setup: Setup) -> str:
    """Return what to call a stream. An uploaded list goes by its file's name."""
    streaming = setup.listing.streaming
    if streaming and streaming.uploaded and setup.tasks.data:
        return Path(setup.tasks.data).name
    return f"{setup.listing.title}, {setup.stream.name}"


def heading(stream: Stream, points: Sequence[Point]) -> str:
    """Return a stream's state, its agent and its scores so far."""
    ended = [point.result for point in points if point.state == "ended"]
    waiting, total = sum(point.state == "waiting" for point in points), stream.length()
    if stream.server.note:
        state = "Waiting for the server"
    elif len(ended) == total:
        state = "Finished"
    elif waiting >= stream.setup.stream.may_wait or len(ended) + waiting == total:
        state = "Waiting for you"
    else:
        state = "Running" if stream.running else "Paused"
    return (
        f'<div class="heading"><h2><span class="stream-state">{state}</span> '
        f'<small>{len(ended)} of {total} answered</small></h2><progress value="{len(ended)}" max="{total}"></progress>'
        f"<p>{escape(_agent(stream.setup))}</p>{_scores(ended)}</div>{waiting_note(stream.server.note)}"
        + (problem(stream.problem) if stream.problem else "")
    )


def _agent(setup: Setup) -> str:
    settings = setup.settings()
    facts = [player_label(setup.agent.player(setup.world), settings)]
    if setup.bank_deleted:
        facts.append(f"its memory bank “{setup.bank}” has been deleted")
    else:
        facts.append(f"memory bank “{setup.bank}”" if setup.agent.memory else "no memory")
    parts = {
        "reflection": setup.agent.reflection,
        "advice": settings.advice_limit > 0,
        "tools": setup.tasks.where.get("tools") != "off",
    }
    facts += [f"no {part}" for part, is_on in parts.items() if not is_on]
    return " · ".join(facts)


def _scores(ended: Sequence[Result]) -> str:
    """Return three figures of the same questions, so that the total score is the accuracy less the cost of advice."""
    if not ended:
        return ""
    graded = [result for result in ended if result.right is not None]
    summary = summarise_stream(graded or ended)
    figures = {"advice rate": f"{summary.advice_rate:.0%}"}
    if graded:
        figures = {"accuracy": f"{summary.success:.0%}", **figures, "total score": f"{summary.total_score:.3f}"}
    scores = "".join(f"<span><b>{value}</b> {label}</span>" for label, value in figures.items())
    html = f'<div class="scores">{scores}</div>'
    if 0 < len(graded) < len(ended):
        asked = sum(result.asked for result in ended)
        html += (
            f'<p class="note ungraded">These figures are of the {len(graded)} graded. Mark the other '
            f"{len(ended) - len(graded)} to count them. In all, it asked on {asked} of {len(ended)}.</p>"
        )
    return html


def chart(
    points: Sequence[Point], total: int, advisers: Sequence[Adviser], nearest: Sequence[Result] = ()
) -> go.Figure:
    """Return a chart of running means. The advice rate is a mean over a window, in which a fall shows sooner.

    Args:
        points: The questions that have been begun.
        total: The length of the stream.
        advisers: Those who are asked in turn. Their costs set the line for always asking.
        nearest: The nearest-neighbour rule's results on the same questions, if it has played them.
    """
    ended = [(number, point) for number, point in enumerate(points, 1) if point.state == "ended"]
    graded = [(number, point.result) for number, point in ended if point.result.right is not None]
    figure = axes("question", "", min(total, max(20, len(points))), height=290)

    def line(label: str, series: Series, **style: object) -> None:
        step = max(1, math.ceil(len(series) / _PLOTTED))
        thinned = series[(len(series) - 1) % step :: step]  # It ends with the last question.
        numbers, values = [number for number, _ in thinned], [value for _, value in thinned]
        figure.add_scatter(name=label, x=numbers, y=values, mode="lines", line=style)

    totals = _running_mean([(number, result.score - result.paid) for number, result in graded])
    line("total score", totals, color=BLUE, width=3)
    line("accuracy", _running_mean([(number, result.score) for number, result in graded]), color=UP)
    asked = [(number, float(point.result.asked)) for number, point in ended]
    line(f"advice rate, last {_WINDOW}", _running_mean(asked, _WINDOW), color=VIOLET)
    advised = [result.score - result.paid for _, result in graded if result.asked]
    always = always_ask_score(advisers, fmean(advised) if advised else None)
    line("always ask", [(end, always) for end in figure.layout.xaxis.range], color=GREY, dash="dash")
    by_rule = [(number, result.score - result.paid) for number, result in enumerate(nearest[: len(points)], 1)]
    if by_rule:
        line("nearest-neighbour rule", _running_mean(by_rule), color=GREY, dash="dashdot")
    alone = [(number, float(point.never_ask)) for number, point in ended if point.never_ask is not None]
    line("never ask", _running_mean(alone), color=DOWN, dash="dot")
    lowest = min([0, always, *(mean for _, mean in totals)])
    return figure.update_yaxes(range=[lowest - 0.03, 1.03])


def _running_mean(series: Series, window: int | None = None) -> Series:
    """Return each question's number with the running mean up to it."""
    means = running_mean([value for _, value in series], window)
    return list(zip((number for number, _ in series), means, strict=True))


def ablation(summaries: Mapping[str, Summary], going: str, cost: float) -> str:
    """Return a table of each variant's scores. `going` says what is being played, and `cost` is that of asking."""
    status = note(f"Playing: {escape(going)}. Pause stops it.") if going else ""
    if not summaries:
        return status
    rows = []
    for agent, summary in summaries.items():
        total = f"{summary.total_score:.3f}"
        margin = margin_with_width(summary.total_margin, summary.episodes - summary.ungraded)
        if margin is not None:
            total += f" ± {margin:.3f}"
        rows.append([escape(agent), f"{summary.advice_rate:.0%}", f"{summary.success:.0%}", total])
    rows.append(["always ask", "100%", "100%", f"{1 - cost:.3f}"])
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    head = "<tr><th>Agent</th><th>Advice rate</th><th>Accuracy</th><th>Total score, 95% interval</th></tr>"
    return f'<table class="entries ablation">{head}{body}</table>{status}'
