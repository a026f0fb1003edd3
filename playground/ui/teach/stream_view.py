"""A stream of questions as HTML and as a chart."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import plotly.graph_objects as go

from agents.agile.advisers import Adviser, always_ask_score
from agents.episode import Episode
from agents.evaluation.intervals import margin_with_width
from agents.evaluation.scores import Result, Summary, summarise_stream
from agents.markup import escape
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.stream import Question
from agents.worlds.questions.trace import question_trace
from playground.ui.common import note, problem, waiting_note
from playground.ui.figures import BLUE, DOWN, GREY, UP, VIOLET, axes
from playground.ui.labels import player_label
from playground.workspace.episodes import Point
from playground.workspace.setup import Setup
from playground.workspace.streams import Stream

NO_STREAM = (
    '<div class="empty-state"><h2>Watch it ask less as it learns</h2><p>In a stream the agent answers one question '
    "after another. It asks you when it does not know, and remembers what you say. Press <b>New stream</b>.</p></div>"
)
WINDOW = 20
_LISTED = 200
_PLOTTED = 200
_VERDICTS = {True: ("won", "Right"), False: ("lost", "Wrong"), None: ("", "Not graded")}


def name(setup: Setup) -> str:
    """An uploaded list goes by its file's name."""
    if (streaming := setup.listing.streaming) and streaming.uploaded and setup.tasks.data:
        return Path(setup.tasks.data).name
    return f"{setup.listing.title}, {setup.stream.name}"


def heading(stream: Stream, points: Sequence[Point]) -> str:
    ended = [point.result for point in points if point.state == "ended"]
    waiting, total, setup = sum(point.state == "waiting" for point in points), stream.length(), stream.setup
    state = "Running" if stream.running else "Paused"
    held = waiting >= setup.stream.may_wait or len(ended) + waiting == total
    state = "Finished" if len(ended) == total else "Waiting for you" if held else state
    state = "Waiting for the server" if stream.server.note else state
    agent, settings = setup.agent, setup.settings()
    switches = {
        "memory": agent.memory or setup.bank_deleted,
        "reflection": agent.reflection,
        "advice": settings.advice_limit,
    }
    off = [
        f"no {part}" for part, on in (switches | {"tools": setup.tasks.where.get("tools") != "off"}).items() if not on
    ]
    who = player_label(agent.player(setup.world), settings)
    facts = [f"{len(ended)} of {total} answered", who, *off, *([f"memory bank “{setup.bank}”"] if agent.memory else [])]
    facts += [f"its memory bank “{setup.bank}” has been deleted"] * setup.bank_deleted
    return (
        f'<div class="heading"><h2><span class="stream-state">{state}</span> <small>{escape(name(setup))}'
        f'</small></h2><progress value="{len(ended)}" max="{total}"></progress>'
        f"<p>{escape(' · '.join(facts))}</p>{_scores(ended)}</div>{waiting_note(stream.server.note)}"
        + (problem(stream.problem) if stream.problem else "")
    )


def _scores(ended: Sequence[Result]) -> str:
    """All three are of the same questions, so that the total is the accuracy less the cost of that advice."""
    if not ended:
        return ""
    graded = [result for result in ended if result.right is not None]
    summary, ungraded = summarise_stream(graded or ended), ""
    figures = {"advice rate": f"{summary.advice_rate:.0%}"}
    if graded:
        figures = {"accuracy": f"{summary.success:.0%}", **figures, "total score": f"{summary.total_score:.3f}"}
    if 0 < len(graded) < len(ended):
        asked = sum(result.asked for result in ended)
        ungraded = (
            f'<p class="note ungraded">These figures are of the {len(graded)} graded. Mark the other '
            f"{len(ended) - len(graded)} to count them. In all, it asked on {asked} of {len(ended)}.</p>"
        )
    scores = "".join(f"<span><b>{value}</b> {label}</span>" for label, value in figures.items())
    return f'<div class="scores">{scores}</div>{ungraded}'


def chart(
    points: Sequence[Point], total: int, advisers: Sequence[Adviser], nearest: Sequence[Result] = ()
) -> go.Figure:
    """Running means, and the advice rate over a window, where a fall shows sooner."""
    ended = [(number, point) for number, point in enumerate(points, 1) if point.state == "ended"]
    graded = [(number, point.result) for number, point in ended if point.result.right is not None]
    figure = axes("question", "", min(total, max(20, len(points))), height=290)

    def line(label: str, pairs: Sequence[tuple[int, float]], **style: object) -> list[float]:
        sums, kept = list(accumulate(value for _, value in pairs)), _thinned(len(pairs))
        means = [sums[at] / (at + 1) for at in kept]
        figure.add_scatter(name=label, x=[pairs[at][0] for at in kept], y=means, mode="lines", line=style)
        return means

    totals = line("total score", [(n, result.score - result.paid) for n, result in graded], color=BLUE, width=3)
    line("accuracy", [(number, result.score) for number, result in graded], color=UP)
    asked, kept = [point.result.asked for _, point in ended], _thinned(len(ended))
    rates = [fmean(asked[max(0, at + 1 - WINDOW) : at + 1]) for at in kept]
    x = [ended[at][0] for at in kept]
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


def _thinned(count: int) -> range:
    """Evenly spaced places that end with the last, no more than a chart can show."""
    step = max(1, -(-count // _PLOTTED))
    return range((count - 1) % step, count, step)


def questions(points: Sequence[Point], shown: int | None) -> str:
    """The latest questions, newest first."""
    rows = []
    for number, point in zip(range(len(points), 0, -1), reversed(points[-_LISTED:]), strict=False):
        style, verdict = _VERDICTS[point.result.right] if point.state == "ended" else ("", point.state.capitalize())
        rows.append(
            f'<tr data-pick="{point.episode}" tabindex="0" class="{"picked" if point.episode == shown else ""}">'
            f"<td>{number}</td><td>{escape(point.result.task.goal)}</td>"
            f'<td class="asked">{"asked" if point.result.asked else ""}</td><td class="is-{style}">{verdict}</td></tr>'
        )
    more = note(f"The latest {_LISTED} of {len(points):,}. An export has them all.") * (len(points) > _LISTED)
    return f'<div class="scroll"><table class="entries questions">{"".join(rows)}</table></div>{more}' if rows else ""


def trace(episode: Episode, question: Question | None = None) -> str:
    calls = "".join(
        f'<div class="call {call.function}"><b>{call.function}</b><span>{escape(call.text)}</span></div>'
        for call in question_trace(episode)
    )
    outcome = ""
    if episode.ending:
        style, verdict = _VERDICTS[None if episode.ending == "ungraded" else episode.success]
        gold = f" The gold answer: {write_short(question.short)}." if question and question.short is not None else ""
        if episode.success and episode.relayed and episode.relayed.adviser == "person":
            verdict, gold = (
                "You answered, which counts as right",
                gold.replace("The gold answer", "The list's own answer"),
            )
        paid = f" Advice cost {episode.advice_paid:g}." if episode.advice_paid else ""
        outcome = f'<div class="card verdict {style}"><b>{verdict}.</b>{escape(gold)}{paid}</div>'
    return f'<div class="trace"><p class="note">{escape(episode.task.id)}</p>{calls}{outcome}</div>'


def _total_score(summary: Summary) -> str:
    margin = margin_with_width(summary.total_margin, summary.episodes - summary.ungraded)
    if margin is None:
        return f"{summary.total_score:.3f}"
    return f"{summary.total_score:.3f} ± {margin:.3f}"


def ablation(summaries: Mapping[str, Summary], going: str, cost: float) -> str:
    status = f'<p class="note">Playing: {escape(going)}. Pause stops it.</p>' if going else ""
    if not summaries:
        return status
    rows = [
        (
            agent,
            f"{each.advice_rate:.0%}",
            f"{each.success:.0%}",
            _total_score(each),
        )
        for agent, each in summaries.items()
    ]
    rows.append(("always ask", "100%", "100%", f"{1 - cost:.3f}"))
    body = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    head = "<tr><th>Agent</th><th>Advice rate</th><th>Accuracy</th><th>Total score, 95% interval</th></tr>"
    return f'<table class="entries ablation">{head}{body}</table>{status}'
