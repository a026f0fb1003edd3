"""A group of measured credit as its tree: where each rollout leaves the others, and what each branch is worth."""

import plotly.graph_objects as go

from agents.markup import escape
from agents.training.run import GroupRecord
from playground.ui.figures import DOWN, GREY, UP, styled

_LABEL_CHARACTERS = 24


def tree(group: GroupRecord) -> go.Figure:
    """A row for each way that was played. Steps that several share are drawn once, in the row of the first."""
    paths = [tuple(actions) for actions in group.actions]
    order = list(map(paths.index, sorted(set(paths))))
    rows: dict[tuple[str, ...], int] = {(): 0}
    values: dict[tuple[str, ...], float] = {}
    for row, index in enumerate(order):
        for step, value in enumerate(group.tree_values[index]):
            rows.setdefault(node := paths[index][: step + 1], row)
            values.setdefault(node, value)
    figure, edges = go.Figure(), [(node[:-1], node) for node in values]
    figure.add_scatter(
        x=[x for parent, node in edges for x in (len(parent), len(parent), len(node), None)],
        y=[y for parent, node in edges for y in (rows[parent], rows[node], rows[node], None)],
        mode="lines",
        line={"color": GREY, "width": 1},
        hoverinfo="skip",
    )
    figure.add_scatter(
        name="value",
        x=list(map(len, values)),
        y=[rows[node] for node in values],
        mode="markers",
        marker={"size": 11, "color": list(values.values()), "colorscale": [[0, DOWN], [0.5, "#d9dce1"], [1, UP]]}
        | {"cmin": min([0, *values.values()]), "cmax": max([1, *values.values()])},
        hovertext=[f"{escape(node[-1][:200])}<br>value {value:.2f}" for node, value in values.items()],
        hoverinfo="text",
    )
    forks = [node for parent, node in edges if sum(other == parent for other, _ in edges) > 1]
    for node in forks:
        # The action is left to the hover where a later label in the row would be in its way.
        crowded = any(rows[other] == rows[node] and len(other) > len(node) for other in forks)
        action = "" if crowded else " ".join(node[-1].split())[:_LABEL_CHARACTERS]
        text = f"<b>{values[node]:.2f}</b> {escape(action)}"
        figure.add_annotation(
            x=len(node) - 1, y=rows[node], text=text, showarrow=False, xanchor="left", yanchor="bottom", yshift=3
        )
    styled(figure, 110 + 38 * len(order)).update_layout(
        showlegend=False, title="The group's tree, with each branch's value"
    )
    figure.update_layout(title_font_size=12).update_xaxes(title="step", showgrid=False, zeroline=False, dtick=1)
    names = [", ".join(str(n) for n, path in enumerate(paths, 1) if path == paths[index]) for index in order]
    ticks = {"tickvals": list(range(len(order))), "ticktext": names}
    return figure.update_yaxes(
        title="rollouts", range=[len(order) - 0.5, -0.9], showgrid=False, zeroline=False, **ticks
    )
