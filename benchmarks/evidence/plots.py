"""A study's curves, as a page that opens offline. Its camera button saves the picture for the manual."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import plotly.graph_objects as go

from playground.ui.figures import styled
from playground.ui.train.run_figures import LOOKS

Curve = Sequence[tuple[float, float]]


def draw(folder: Path, curves: Mapping[str, Curve], across: str, up: str) -> str:
    """Every curve is a share. Returns a line that says where the page is."""
    figure = go.Figure(layout={"xaxis": {"title": across}, "yaxis": {"title": up, "tickformat": ".0%"}})
    for (name, points), (colour, symbol) in zip(curves.items(), itertools.cycle(LOOKS)):
        x, y = zip(*points, strict=True)
        figure.add_scatter(name=name, x=x, y=y, mode="lines+markers", marker={"color": colour, "symbol": symbol})
    styled(figure, 360).update_layout(width=760).write_html(page := folder / "plot.html")
    return f"the plot is {page}"
