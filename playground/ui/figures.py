"""Plotly figures, as pure functions of what they show."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import plotly.graph_objects as go

from agents.credit.efca import Overlay
from agents.episode import Episode
from agents.markup import escape
from playground.ui.theme import FONT

UP, DOWN, BLUE, VIOLET, GREY = "#14a38b", "#e8643c", "#3b76f2", "#8b5cf6", "#7d8798"
Rows = Sequence[Mapping[str, Any]]


def styled(figure: go.Figure, height: int) -> go.Figure:
    """In colours that suit a light or a dark page."""
    grid = {"gridcolor": "rgba(128,128,128,0.18)", "zerolinecolor": "rgba(128,128,128,0.5)", "automargin": True}
    grid |= {"title": {"font": {"size": 12}, "standoff": 8}}
    grid |= {"exponentformat": "e", "separatethousands": True}  # Plotly would write 1.5e-12 as "1.5p".
    figure.update_layout(
        template="none",
        height=height,
        margin={"l": 50, "r": 15, "t": 30, "b": 45},
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        font={"color": GREY, "family": f"{FONT}, system-ui, sans-serif", "size": 12},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0},
        modebar={"orientation": "v", "bgcolor": "rgba(0,0,0,0)", "color": GREY, "remove": ["select", "lasso"]},
    )
    return figure.update_xaxes(grid).update_yaxes(grid).update_annotations(font_size=12)


def as_html(figure: go.Figure) -> str:
    """For a page that has Plotly's script."""
    return str(figure.to_html(full_html=False, include_plotlyjs=False, config={"displaylogo": False}))


def axes(x: str, y: str, count: int, first: int = 1, height: int = 300) -> go.Figure:
    """Axes for `count` steps or iterations."""
    steps = {"range": [first - 0.6, count + 0.6], "dtick": max(1, count // 10), "showgrid": False, "zeroline": False}
    return styled(go.Figure(layout={"xaxis": steps | {"title": x}, "yaxis": {"title": y}}), height)


def running_mean(values: Sequence[float], window: int | None = None) -> list[float]:
    """Return the mean up to each value: of all the values so far, or of the last `window`."""
    sums = [0.0, *accumulate(values)]
    means = []
    for end in range(1, len(sums)):
        count = min(end, window or end)
        means.append((sums[end] - sums[end - count]) / count)
    return means


def credit(episode: Episode, overlay: Overlay) -> go.Figure:
    """Weights as bars that rise or fall from 1, the two signals below them, and returns once the episode has ended."""
    credits = overlay.credits
    figure = axes("step", "weight, return", max(len(credits), 5), height=340)
    drawn = [
        0.0,
        2.0,
        *(each.weight for each in credits),
        *(overlay.returns + overlay.reweighted) * bool(episode.ending),
    ]
    figure.update_layout(
        xaxis={"anchor": "y2"},
        yaxis={"domain": [0.32, 1], "range": [min(drawn) - 0.1, max(drawn) + 0.1]},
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
