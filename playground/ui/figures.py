"""Plotly figures, as pure functions of what they show."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import plotly.graph_objects as go

from agents.credit.efca import Overlay
from agents.episode import Episode
from agents.evaluation.scores import Summary
from playground.ui.common import escape

UP, DOWN, BLUE, VIOLET, GREY = "#14a38b", "#e8643c", "#3b82f6", "#8b5cf6", "#858c99"
Rows = Sequence[Mapping[str, Any]]


def axes(x: str, y: str, count: int, first: int = 1, height: int = 300) -> go.Figure:
    """Axes for `count` steps or iterations, in colours that suit a light or a dark page."""
    grid = {"gridcolor": "rgba(128,128,128,0.18)", "zerolinecolor": "rgba(128,128,128,0.5)", "automargin": True}
    steps = {"range": [first - 0.6, count + 0.6], "dtick": max(1, count // 10), "showgrid": False, "zeroline": False}
    return go.Figure(
        layout={
            "template": "none",
            "height": height,
            "margin": {"l": 50, "r": 15, "t": 30, "b": 45},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"color": GREY, "family": "system-ui, sans-serif"},
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0},
            "modebar": {"orientation": "v"},
            "xaxis": grid | steps | {"title": x},
            "yaxis": grid | {"title": y},
        }
    )


def credit(episode: Episode, overlay: Overlay) -> go.Figure:
    """Weights as bars that rise or fall from 1, the two signals below them, and returns once the episode has ended."""
    credits = overlay.credits
    figure = axes("step", "weight, return", max(len(credits), 5), height=400)
    figure.update_layout(
        xaxis={"anchor": "y2"},
        yaxis={"domain": [0.32, 1], "range": [-0.1, max([2.0, *(each.weight for each in credits)]) + 0.1]},
        yaxis2=figure.layout.yaxis.to_plotly_json() | {"domain": [0, 0.24], "range": [-1.3, 1.3], "title": "credit"},
    )
    x, weights = list(range(1, len(credits) + 1)), [each.weight for each in credits]
    figure.add_bar(
        name="weight",
        x=x,
        y=[weight - 1 for weight in weights],
        base=1,
        marker_color=[UP if weight >= 1 else DOWN for weight in weights],
        opacity=0.6,
        hovertext=[f"{escape(move.action)}: {weight:.2f}" for move, weight in zip(episode.moves, weights, strict=True)],
        hoverinfo="text",
    )
    figure.add_hline(1, line={"color": GREY, "width": 1})
    if episode.ending:
        figure.add_scatter(
            name="plain return", x=x, y=overlay.returns, mode="lines", line={"color": GREY, "dash": "dash", "width": 3}
        )
        figure.add_scatter(name="reweighted return", x=x, y=overlay.reweighted, mode="lines+markers", line_color=BLUE)
    figure.add_bar(
        name="feedback", x=x, y=[each.feedback for each in credits], yaxis="y2", marker_color=GREY, width=0.4
    )
    figure.add_scatter(
        name="history",
        x=x,
        y=[each.history for each in credits],
        yaxis="y2",
        mode="lines+markers",
        line={"color": VIOLET, "shape": "hvh"},
    )
    return figure


def _line(figure: go.Figure, rows: Rows, key: str, name: str, colour: str, **options: Any) -> None:
    x, y = [row["iteration"] for row in rows], [row[key] for row in rows]
    figure.add_scatter(name=name, x=x, y=y, mode="lines+markers", line_color=colour, **options)


def reward(rows: Rows, iterations: int, before: Summary | None, after: Summary | None) -> go.Figure:
    figure = axes("iteration", "reward", iterations + 1, first=0)
    _line(figure, rows, "reward", "mean reward of the rollouts", BLUE)
    held_out = [(x, summary) for x, summary in ((0, before), (iterations + 1, after)) if summary]
    figure.add_scatter(
        name="held-out success, 95% interval",
        x=[x for x, _ in held_out],
        y=[summary.success for _, summary in held_out],
        error_y={
            "array": [summary.interval[1] - summary.success for _, summary in held_out],
            "arrayminus": [summary.success - summary.interval[0] for _, summary in held_out],
        },
        mode="markers",
        marker={"color": VIOLET, "size": 11, "symbol": "diamond"},
    )
    return figure.update_yaxes(range=[min([0, *(row["reward"] for row in rows)]) - 0.05, 1.05])


def advantages(rows: Rows, iterations: int) -> go.Figure:
    """A dot for each rollout, spread sideways so that equal ones can be told apart."""
    figure, rng = axes("iteration", "mean advantage of a rollout", iterations), Random(0)
    dots = [
        (row["iteration"] + rng.uniform(-0.28, 0.28), advantage, won)
        for row in rows
        for advantage, won in zip(row["advantages"], row["wins"], strict=True)
    ]
    for name, outcome, colour in (("won", True, UP), ("lost", False, DOWN)):
        x, y = ([dot[axis] for dot in dots if dot[2] == outcome] for axis in (0, 1))
        figure.add_scatter(name=name, x=x, y=y, mode="markers", marker={"color": colour, "opacity": 0.6}, hoverinfo="y")
    return figure


def weights(rows: Rows, iterations: int) -> go.Figure:
    """Mean weight beside episode length: if both rise, the agent is farming positive feedback."""
    figure = axes("iteration", "mean EFCA weight", iterations)
    figure.update_layout(
        yaxis2={"title": "steps", "overlaying": "y", "side": "right", "showgrid": False, "automargin": True}
    )
    _line(figure, rows, "weight", "mean EFCA weight", UP)
    _line(figure, rows, "steps", "steps in an episode", GREY, yaxis="y2")
    return figure


def imitation_loss(rows: Rows, iterations: int) -> go.Figure:
    figure = axes("iteration", "divergence from the expert, a turn", iterations)
    _line(figure, rows, "loss", "loss", BLUE)
    return figure.update_yaxes(type="log")
