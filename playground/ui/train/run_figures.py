"""The curves of training runs. Where several are overlaid, each has its own colour and symbol."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from random import Random
from typing import Any, Self

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from agents.evaluation.scores import Summary
from agents.markup import escape
from agents.training.run import Run
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, Rows, axes, styled

LOOKS = ((BLUE, "circle"), ("#e69f00", "square"), (UP, "triangle-up"), ("#cc79a7", "x"), (GREY, "star"))
_PANELS = {
    "Imitation loss": ("loss",),
    "Groups with a signal": ("signal",),
    "Advice rate": ("advice_rate",),
    "Entropy": ("entropy",),
    "Clip fraction": ("clipped",),
    "KL from the sampler": ("kl",),
    "Mean EFCA weight": ("weight",),
    "Spread: reweighted, plain (dotted)": ("reweighted_spread", "plain_spread"),
    "Steps in an episode": ("steps",),
    "Tokens a second": ("tokens_per_second",),
    "KL from the base model": ("reference_kl",),
    "Value loss": ("value_loss",),
}
_COLUMNS = 3
_LEAST_RANGE = 0.001


@dataclass(frozen=True)
class Curve:
    name: str
    iterations: int
    rows: Rows
    before: Summary | None
    after: Summary | None

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            run.name, run.settings.total_iterations, run.metrics(), run.evaluation("before"), run.evaluation("after")
        )

    def series(self, key: str) -> dict[str, list[Any]]:
        rows = [row for row in self.rows if key in row]
        return {"x": [row["iteration"] for row in rows], "y": [row[key] for row in rows]}


def _held_out(points: Sequence[tuple[int, dict[str, Any]]]) -> dict[str, Any]:
    above = [each["interval"][1] - each["success"] for _, each in points]
    below = [each["success"] - each["interval"][0] for _, each in points]
    bars = {"array": above, "arrayminus": below, "thickness": 1.2}
    return {"x": [x for x, _ in points], "y": [each["success"] for _, each in points], "error_y": bars}


def learning(curves: Sequence[Curve]) -> go.Figure:
    """Reward, and held-out success with its 95% interval."""
    figure = axes("iteration", "reward, success", max(curve.iterations for curve in curves), first=0)
    for curve, (colour, symbol) in zip(curves, itertools.cycle(LOOKS)):
        alone, group = len(curves) == 1, {"legendgroup": curve.name, "meta": curve.name}
        name = "mean reward of the rollouts" if alone else escape(curve.name)
        figure.add_scatter(
            name=name,
            mode="lines+markers",
            marker={"color": colour, "symbol": symbol},
            **curve.series("reward"),
            **group,
        )
        ends = [(x, asdict(each)) for x, each in ((0, curve.before), (curve.iterations, curve.after)) if each]
        during = [(row["iteration"], row["held_out"]) for row in curve.rows if "held_out" in row]
        for name, points, shape in (
            ("evaluation, 95% interval", ends, "diamond"),
            ("validation success", during, "diamond-open"),
        ):
            marker = {"color": VIOLET if alone else colour, "size": 10, "symbol": shape}
            figure.add_scatter(
                name=name,
                mode="markers",
                marker=marker,
                showlegend=curve is curves[0],
                meta=curve.name,
                **_held_out(points),
            )
    rewards = [value for curve in curves for value in curve.series("reward")["y"]]
    figure.update_layout(uirevision=curves[0].name)
    return figure.update_yaxes(range=[min([0, *rewards]) - 0.05, max([1, *rewards]) + 0.05])


def health(curves: Sequence[Curve]) -> go.Figure | None:
    """A small chart for each diagnostic that any of the runs has."""
    panels = {title: keys for title, keys in _PANELS.items() if any(curve.series(keys[0])["x"] for curve in curves)}
    if all(weight == 1 for curve in curves for weight in curve.series("weight")["y"]):  # EFCA is off.
        panels = {title: keys for title, keys in panels.items() if keys[0] not in ("weight", "reweighted_spread")}
    if not panels:
        return None
    rows = -(-len(panels) // _COLUMNS)
    figure = make_subplots(rows, _COLUMNS, subplot_titles=list(panels), vertical_spacing=0.36 / rows)
    for number, keys in enumerate(panels.values()):
        place = {"row": number // _COLUMNS + 1, "col": number % _COLUMNS + 1}
        for curve, (colour, symbol) in zip(curves, itertools.cycle(LOOKS)):
            for key, dash in zip(keys, ("solid", "dot"), strict=False):
                look = {"line": {"color": colour, "dash": dash, "width": 1.5}, "marker": {"symbol": symbol, "size": 4}}
                name = key if len(curves) == 1 else f"{key}, {escape(curve.name)}"
                figure.add_scatter(
                    name=name, mode="lines+markers", meta=curve.name, **look, **curve.series(key), **place
                )
        largest = max(abs(value) for curve in curves for value in curve.series(keys[0])["y"])
        if keys[0] != "weight":  # A KL that is only rounding error is drawn as the 0 that it is.
            figure.update_yaxes(
                rangemode="tozero", range=[0, _LEAST_RANGE] if largest < _LEAST_RANGE else None, **place
            )
    figure.update_xaxes(range=[0, max(curve.iterations for curve in curves) + 0.5], showgrid=False, zeroline=False)
    return styled(figure, 60 + 140 * rows).update_layout(showlegend=False, uirevision=curves[0].name)


def advantages(curve: Curve) -> go.Figure:
    """A dot for each rollout, spread sideways so that equal ones can be told apart."""
    figure, rng = axes("iteration", "mean advantage of a rollout", curve.iterations), Random(0)
    dots = [
        (row["iteration"] + rng.uniform(-0.28, 0.28), advantage, won)
        for row in curve.rows
        for advantage, won in zip(row.get("advantages", ()), row.get("wins", ()), strict=True)
    ]
    for name, outcome, colour, symbol in (("won", True, UP, "circle"), ("lost", False, DOWN, "x")):
        x, y = ([dot[axis] for dot in dots if dot[2] == outcome] for axis in (0, 1))
        marker = {"color": colour, "opacity": 0.6, "symbol": symbol}
        figure.add_scatter(name=name, x=x, y=y, mode="markers", marker=marker, hoverinfo="y", meta=curve.name)
    return figure.update_layout(uirevision=curve.name)
