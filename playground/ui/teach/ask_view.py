"""Draws questions and their answers as a chat, whether they were typed or came from a stream."""

from collections.abc import Sequence

from agents.episode import Episode
from agents.evaluation.intervals import wilson
from agents.markup import escape
from agents.worlds.questions.answers import write_short
from agents.worlds.questions.stream import Question
from agents.worlds.questions.trace import question_trace
from playground.ui.common import note
from playground.workspace.assistant import Reply, reply_of
from playground.workspace.citations import describe_source
from playground.workspace.episodes import Stored
from playground.workspace.streams import Stream

_ADVISERS = {"person": "Your", "expert": "The expert's", "endpoint": "The advising model's"}
_NOTHING_TYPED = (
    '<div class="empty-state"><h2>Ask it, teach it once, and it knows</h2><p>Type a question as a customer would. '
    "If it does not know, it asks you. Then try the same question in other words, or give it a whole list.</p></div>"
)
_NOT_BEGUN = (
    '<div class="empty-state"><h2>Watch it ask less as it learns</h2><p>Press <b>Run</b>, and the agent answers one '
    "question after another. It asks when it does not know, and remembers what it is told.</p></div>"
)


Aside = tuple[int, str, str]
"""A message that is not stored, such as a greeting: the id of the episode before it or 0, its text, and its reply."""


def chat(
    history: Sequence[Stored],
    traced: str = "",
    stream: Stream | None = None,
    has_earlier: bool = False,
    asides: Sequence[Aside] = (),
) -> str:
    """Return a conversation. The `data-pick` of each of its links is an action and a number, as in "correct 7".

    Args:
        history: The questions to show, oldest first.
        traced: The id of the episode whose trace is open, or "latest".
        stream: The stream that the questions belong to, or None if they were typed.
        has_earlier: Whether there are questions before these.
        asides: The messages to show among the questions.
    """
    if traced == "latest" and history:
        traced = str(history[-1].id)
    turns = [(stored.id, _turn(stored, stream, str(stored.id) == traced)) for stored in history]
    turns += [
        (after, _aside(text, reply)) for after, text, reply in asides if not has_earlier or after >= history[0].id
    ]
    parts = [html for _, html in sorted(turns, key=lambda turn: turn[0])]
    if has_earlier:
        parts.insert(0, note(_link("Show earlier questions", "earlier", len(history))))
    if not parts:
        parts.append(_NOT_BEGUN if stream else _NOTHING_TYPED)
    return f'<div class="transcript chat"><div>{"".join(parts)}</div></div>'


def wrong_rate(wrong: int, marked: int) -> str:
    """Return the rate of wrong answers among those that the person has marked."""
    if not marked:
        return note("Mark the agent's answers right or wrong to see how many in a hundred are wrong.")
    low, high = wilson(wrong, marked)
    return note(
        f"Wrong answers in a hundred: <b>{100 * wrong / marked:.0f}</b> among those that you marked "
        f"({wrong} of n = {marked}; 95% interval {100 * low:.0f} to {100 * high:.0f})."
    )


def trace(episode: Episode) -> str:
    """Return the AGILE functions that have run for a question."""
    calls = "".join(
        f'<div class="call {call.function}"><b>{call.function}</b><span>{escape(call.text)}</span></div>'
        for call in question_trace(episode)
    )
    about = f"Task {episode.task.id} · advice cost {episode.advice_paid:g}"
    return f'<div class="trace">{note(escape(about))}{calls}</div>'


def _turn(stored: Stored, stream: Stream | None, is_traced: bool) -> str:
    episode, reply = stored.episode, reply_of(stored)
    question = stream.question(episode.task) if stream else None
    product = question.product if question else reply.product
    about = [f"About {product}"] if product else []
    parts = stored.message.episodes if stored.message else (stored.id,)
    heading = ""
    if len(parts) > 1:
        heading = _small([f"Question {parts.index(stored.id) + 1} of {len(parts)}: {episode.task.goal}", *about])
        about = []
    elif stored.message:
        about.insert(0, f"Understood as: {episode.task.goal}")
    asked = f'<div class="said customer">{escape(reply.message)}{_small(about)}</div>' if stored.id == parts[0] else ""
    links = _actions(stored.id, reply, episode, stream)
    if is_traced:
        links += _link("Hide the trace", "trace", 0) + trace(episode)
    else:
        links += _link("Trace", "trace", stored.id)
    style = "said advised" if episode.requests else "said"
    return (
        f'<div class="turn">{asked}<div class="{style}">{heading}{_answer(reply, episode)}'
        f'<div class="follow-up">{verdict(episode, question)}{links}</div></div></div>'
    )


def _aside(text: str, reply: str) -> str:
    return (
        f'<div class="turn"><div class="said customer">{escape(text)}</div>'
        f'<div class="said"><p class="reply">{escape(reply)}</p>{_small(["Not stored."])}</div></div>'
    )


def _answer(reply: Reply, episode: Episode) -> str:
    if reply.request:
        return "<p>I do not know this yet. What should I say?</p>"
    if reply.answer is not None:
        return f'<p class="reply">{escape(reply.answer)}</p>{_small(_origins(reply, episode))}'
    if episode.ending or episode.requests:
        return "<p><i>No answer was given.</i></p>"
    return "<p><i>It has not answered yet.</i></p>"


def _origins(reply: Reply, episode: Episode) -> list[str]:
    """Return sentences that say where an answer came from, and what the agent learnt from it."""
    if reply.correction:
        return ["Your correction. It holds from now on."]
    if not reply.advised:
        # The advice in a bank may be the expert's or a model's, so it is not called the reader's.
        sources = [f"From {describe_source(source).removeprefix('your ')}" for source in reply.sources]
        return sources or ["The agent's own words, with no source."]
    advice = episode.requests[-1]
    said = f"{_ADVISERS[advice.adviser]} answer"
    if advice.entry is not None:
        said += ", remembered word for word"
    sentences = [f"{said}."]
    if advice.lesson:
        sentences.append(f"Lesson: {advice.lesson}")
    elif advice.reflection and not advice.reflection.sample.prompt:
        sentences.append("The model could not reflect on it, so it drew no lesson.")
    return sentences


def verdict(episode: Episode, question: Question | None = None) -> str:
    """Return whether an answer was right, if it has been graded, with the gold answer of `question` if it has one."""
    if episode.ending in (None, "ungraded"):
        return ""
    if episode.correction:
        html = '<b class="is-lost">Was wrong</b>'
    elif not episode.success:
        html = '<b class="is-lost">Wrong</b>'
    elif episode.relayed and episode.relayed.adviser == "person":
        html = '<b class="is-won">Counts as right</b>'
    else:
        html = '<b class="is-won">Right</b>'
    if question and question.short is not None:
        html += _small([f"The list's answer: {write_short(question.short)}"])
    return html


def _actions(id: int, reply: Reply, episode: Episode, stream: Stream | None) -> str:
    if reply.request:
        return _link("Answer this", "answer", id)
    links = ""
    if episode.ending and not episode.success:
        links += _link("Mark right", "right", id)
    if episode.ending in ("won", "ungraded"):
        links += _link("Mark wrong", "wrong", id)
    if episode.ending or reply.advised:
        links += _link("Correct it", "correct", id)
    elif stream and not stream.running:
        links += _link("Volunteer advice", "volunteer", id)
    return links


def _link(label: str, action: str, number: int) -> str:
    return f'<button class="link" data-pick="{action} {number}">{label}</button>'


def _small(lines: Sequence[str]) -> str:
    return "".join(f"<small>{escape(line)}</small>" for line in lines)
