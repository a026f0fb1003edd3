"""A sweep's state, table and curves."""

import itertools

import plotly.graph_objects as go

from agents.markup import escape
from agents.sweeps import tables
from agents.sweeps.exports import COLOURS, axis_title
from agents.sweeps.results import Results
from agents.sweeps.sweep import Sweep
from playground.ui.common import problem
from playground.ui.figures import styled


def progress(sweep: Sweep) -> str:
    runs, state = [run for _, run in sweep.recorded_runs()], sweep.state()
    done, total = sum(len(run.metrics()) for run in runs), sum(run.settings.total_iterations for run in runs)
    finished, planned = sweep.count_finished(), len(sweep.members())
    word = "stopping" if sweep.active() and sweep.stop_requested() else state
    return (
        f'<div class="heading"><h2><span class="state">{word.capitalize()}</span> '
        f'<small>{finished} of {planned} runs have finished</small></h2><progress value="{done}" max="{total}">'
        f"</progress></div>{''.join(map(problem, sweep.problems()))}"
    )


def table(results: Results) -> str:
    header, *rows = tables.cells(results)
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    verdicts = "".join(f"<li>{escape(line)}</li>" for line in tables.verdicts(results))
    return (
        f'<ul class="verdicts">{verdicts}</ul><div class="scroll"><table class="entries figures"><tr>{head}</tr>{body}'
        f'</table></div><p class="note">{escape(tables.caption(results))}</p>'
    )


def curves(results: Results) -> go.Figure | None:
    shares = {"tickformat": ".0%", "range": [0, 1.02]} if results.measure == "success" else {}
    axes = {
        "xaxis": {"title": results.against, "rangemode": "tozero"},
        "yaxis": {"title": axis_title(results)} | shares,
    }
    figure = go.Figure(layout=axes)
    for variant, colour in zip(results.variants, itertools.cycle(COLOURS)):
        if band := variant.curve:
            shared = {"mode": "lines", "legendgroup": variant.name}
            outline = {"x": band.x + band.x[::-1], "y": band.high + band.low[::-1], "line_width": 0}
            look = {"fill": "toself", "fillcolor": colour, "opacity": 0.16, "showlegend": False, "hoverinfo": "skip"}
            if band.low:
                figure.add_scatter(**outline, **look, **shared)
            figure.add_scatter(name=escape(variant.name), x=band.x, y=band.mean, line_color=colour, **shared)
    return styled(figure, 380) if figure.data else None
