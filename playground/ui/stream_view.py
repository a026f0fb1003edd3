"""A stream of questions as HTML and as a chart."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean

import plotly.graph_objects as go

from agents.agile.advisers import Adviser, always_ask_score
from agents.episode import Episode
from agents.evaluation.scores import Result, Summary, summarise_stream
from agents.markup import escape
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.stream import Question
from agents.worlds.questions.trace import question_trace
from playground.ui.common import problem, waiting_note
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, axes
from playground.ui.labels import player_label
from playground.workspace.episodes import Point
from playground.workspace.streams import Stream

NO_STREAM = '<p class="note">Choose the questions and the agent on the left, then press New stream.</p>'
WINDOW = 20
_LISTED = 300
_VERDICTS = {True: ("won", "Right"), False: ("lost", "Wrong"), None: ("", "Not graded")}


def heading(stream: Stream, points: Sequence[Point]) -> str:
    ended = [point.result for point in points if point.state == "ended"]
    waiting, total, setup = sum(point.state == "waiting" for point in points), stream.length(), stream.setup
    state = "Running" if stream.running else "Paused"
    held = waiting >= setup.stream.may_wait or len(ended) + waiting == total
    state = "Finished" if len(ended) == total else "Waiting for you" if held else state
    state = "Waiting for the server" if stream.server.note else state
    agent, settings = setup.agent, setup.settings()
    switches = {"memory": agent.memory, "reflection": agent.reflection, "advice": settings.advice_limit}
    off = [
        f"no {name}" for name, on in (switches | {"tools": setup.tasks.where.get("tools") != "off"}).items() if not on
    ]
    who = player_label(agent.player(setup.world), settings)
    facts = [f"{len(ended)} of {total} answered", who, *off, *([f"memory bank “{setup.bank}”"] if agent.memory else [])]
    return (
        f'<div class="heading"><h2><span class="stream-state">{state}</span> <small>{escape(setup.world)} '
        f'{escape(setup.stream.name)}</small></h2><progress value="{len(ended)}" max="{total}"></progress>'
        f"<p>{escape(' · '.join(facts))}</p>{_scores(ended)}</div>{waiting_note(stream.server.note)}"
        + (problem(stream.problem) if stream.problem else "")
    )


def _scores(ended: Sequence[Result]) -> str:
    """All three are of the same questions, so that the total is the accuracy less the cost of that advice."""
    if not ended:
        return ""
    graded = [result for result in ended if result.right is not None]
    summary, note = summarise_stream(graded or ended), ""
    figures = {"advice rate": f"{summary.advice_rate:.0%}"}
    if graded:
        figures = {"accuracy": f"{summary.success:.0%}", **figures, "total score": f"{summary.total_score:.3f}"}
    if 0 < len(graded) < len(ended):
        asked = sum(result.asked for result in ended)
        note = (
            f'<p class="note ungraded">These figures are of the {len(graded)} graded. Mark the other '
            f"{len(ended) - len(graded)} to count them. In all, it asked on {asked} of {len(ended)}.</p>"
        )
    scores = "".join(f"<span><b>{value}</b> {name}</span>" for name, value in figures.items())
    return f'<div class="scores">{scores}</div>{note}'


def chart(
    points: Sequence[Point], total: int, advisers: Sequence[Adviser], nearest: Sequence[Result] = ()
) -> go.Figure:
    """Running means, and the advice rate over a window, where a fall shows sooner."""
    ended = [(number, point) for number, point in enumerate(points, 1) if point.state == "ended"]
    graded = [(number, point.result) for number, point in ended if point.result.right is not None]
    figure = axes("question", "", min(total, max(20, len(points))), height=290)

    def line(name: str, pairs: Sequence[tuple[int, float]], **style: object) -> list[float]:
        means = [sum_ / count for count, sum_ in enumerate(accumulate(value for _, value in pairs), 1)]
        figure.add_scatter(name=name, x=[number for number, _ in pairs], y=means, mode="lines", line=style)
        return means

    totals = line("total score", [(n, result.score - result.paid) for n, result in graded], color=BLUE, width=3)
    line("accuracy", [(number, result.score) for number, result in graded], color=UP)
    asked = [point.result.asked for _, point in ended]
    rates = [fmean(asked[max(0, end - WINDOW) : end]) for end in range(1, len(asked) + 1)]
    x = [number for number, _ in ended]
    figure.add_scatter(name=f"advice rate, last {WINDOW}", x=x, y=rates, mode="lines", line_color=VIOLET)
    advised = [result.score - result.paid for _, result in graded if result.asked]
    always = always_ask_score(advisers, fmean(advised) if advised else None)
    ends = list(figure.layout.xaxis.range)
    figure.add_scatter(name="always ask", x=ends, y=[always] * 2, mode="lines", line={"color": GREY, "dash": "dash"})
    if by_rule := [(number, result.score - result.paid) for number, result in enumerate(nearest[: len(points)], 1)]:
        line("nearest-neighbour rule", by_rule, color=GREY, dash="dashdot")
    alone = [(number, float(point.never_ask)) for number, point in ended if point.never_ask is not None]
    line("never ask", alone, color=DOWN, dash="dot")
    return figure.update_yaxes(range=[min([0, always, *totals]) - 0.03, 1.03])


def questions(points: Sequence[Point], shown: int | None) -> str:
    """The latest questions, newest first."""
    rows = []
    for number, point in reversed(list(enumerate(points, 1))[-_LISTED:]):
        style, verdict = _VERDICTS[point.result.right] if point.state == "ended" else ("", point.state.capitalize())
        rows.append(
            f'<tr data-pick="{point.episode}" tabindex="0" class="{"picked" if point.episode == shown else ""}">'
            f"<td>{number}</td><td>{escape(point.result.task.goal)}</td>"
            f'<td class="asked">{"asked" if point.result.asked else ""}</td><td class="is-{style}">{verdict}</td></tr>'
        )
    return f'<div class="scroll"><table class="entries questions">{"".join(rows)}</table></div>' if rows else ""


def trace(episode: Episode, question: Question | None = None) -> str:
    calls = "".join(
        f'<div class="call {call.function}"><b>{call.function}</b><span>{escape(call.text)}</span></div>'
        for call in question_trace(episode)
    )
    outcome = ""
    if episode.ending:
        style, verdict = _VERDICTS[None if episode.ending == "ungraded" else episode.success]
        gold = f" The gold answer: {write_short(question.short)}." if question and question.short is not None else ""
        paid = f" Advice cost {episode.advice_paid:g}." if episode.advice_paid else ""
        outcome = f'<div class="card verdict {style}"><b>{verdict}.</b>{escape(gold)}{paid}</div>'
    return f'<div class="trace"><p class="note">{escape(episode.task.id)}</p>{calls}{outcome}</div>'


def ablation(summaries: Mapping[str, Summary], going: str, cost: float) -> str:
    status = f'<p class="note">Playing: {escape(going)}. Pause stops it.</p>' if going else ""
    if not summaries:
        return status
    rows = [
        (
            name,
            f"{each.advice_rate:.0%}",
            f"{each.success:.0%}",
            f"{each.total_score:.3f} ± {each.total_margin or 0:.3f}",
        )
        for name, each in summaries.items()
    ]
    rows.append(("always ask", "100%", "100%", f"{1 - cost:.3f}"))
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    head = "<tr><th>Agent</th><th>Advice rate</th><th>Accuracy</th><th>Total score, 95% interval</th></tr>"
    return f'<table class="entries ablation">{head}{body}</table>{status}'
