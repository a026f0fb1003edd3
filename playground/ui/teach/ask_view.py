"""The questions put to a bank, as a chat."""

from collections.abc import Sequence
from pathlib import Path

from agents.episode import Advice, Episode
from agents.markup import escape
from agents.worlds.filters import named_files
from agents.worlds.questions.trace import question_trace
from playground.workspace.assistant import Knowledge, Reply, reply_of
from playground.workspace.citations import describe_source
from playground.workspace.episodes import Stored

_EMPTY = (
    '<div class="empty-state"><h2>Ask it, teach it once, and it knows</h2><p>Type a question as a customer would. '
    "If it does not know, it asks you. Then try the same question in other words.</p></div>"
)


def chat(history: Sequence[Stored], pending: str = "") -> str:
    """`pending` is a question that is still being worked on."""
    turns = "".join(_turn(reply_of(stored), stored) for stored in history)
    turns += f'<div class="said customer">{escape(pending)}</div><div class="said"><progress></progress></div>' * bool(
        pending
    )
    return f'<div class="transcript chat"><div>{turns or _EMPTY}</div></div>'


def _turn(reply: Reply, stored: Stored) -> str:
    about = f"<small>About {escape(reply.product)}</small>" if reply.product else ""
    calls = "".join(
        f'<div class="call"><b>{call.function}</b><span>{escape(call.text)}</span></div>'
        for call in question_trace(stored.episode)
    )
    trace = f"<details><summary>Trace</summary>{calls}</details>"
    outcome = _outcome(reply, stored.episode)
    style = "said waiting" if reply.request else "said"
    return (
        f'<div class="said customer">{escape(reply.question)}{about}</div>'
        f'<div class="{style}">{outcome}<div class="follow-up">{_actions(reply)}{trace}</div></div>'
    )


def _outcome(reply: Reply, episode: Episode) -> str:
    if reply.request:
        return "<p>I do not know this yet. What should I say?</p>"
    if reply.answer is None:
        return "<p><i>No answer was given.</i></p>"
    if reply.correction:
        notes = ["Your correction. It holds from now on."]
    elif reply.advised:
        notes = ["Your answer, remembered word for word.", *_lesson_notes(episode.requests[-1])]
    else:
        notes = [f"From {describe_source(source)}" for source in reply.sources] or [
            "The model's own words, with no source."
        ]
    return f'<p class="reply">{escape(reply.answer)}</p>' + "".join(f"<small>{escape(note)}</small>" for note in notes)


def _lesson_notes(advice: Advice) -> list[str]:
    if advice.lesson:
        return [f"Lesson: {advice.lesson}"]
    if advice.reflection and not advice.reflection.sample.prompt:
        return ["The model could not reflect on it, so it drew no lesson."]
    return []


def _actions(reply: Reply) -> str:
    def link(action: str, label: str) -> str:
        return f'<button class="link" data-pick="{action} {reply.id}">{label}</button>'

    if reply.request or reply.answer is None:
        return link("answer", "Answer") if reply.request else ""
    own = not (reply.advised or reply.correction)
    return ("<span>Marked right</span>" if reply.mark else link("right", "Right") * own) + link("correct", "Correct it")


def knowledge_list(knowledge: Knowledge) -> str:
    files = named_files(knowledge.filters())
    items = "".join(
        f'<li>{escape(Path(file).name)} <button class="link" data-pick="{escape(Path(file).name)}">Remove</button></li>'
        for file in files
    )
    return (
        f'<ul class="knowledge">{items}</ul>'
        if items
        else '<p class="note">No files yet. It knows only what you tell it.</p>'
    )
