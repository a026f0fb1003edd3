"""An episode as HTML, coloured by EFCA's weights."""

import math

from rapidfuzz import fuzz, process

from agents.agile import prompts
from agents.agile.advisers import expert_answer, seen_so_far
from agents.agile.executor import Executor
from agents.credit.advantages import AdvantageSettings
from agents.credit.efca import Credit, Overlay
from agents.credit.feedback import Signal, signals
from agents.episode import STAYS_OFF, Advice, Episode, Reflection, Sample, Step, Style, segments, with_preamble
from agents.markup import escape
from agents.worlds.protocol import World
from playground.ui import notebook
from playground.ui.labels import ACTORS

ABOUT_EFCA = (
    "<b>EFCA</b> weighs each step by the world's reply: above 1 for progress, below 1 for failing or stalling. "
    "With EFCA on, training multiplies the step's <b>return</b>, the reward that followed it, by that weight."
)
_ALTERNATIVES = 2
_SIGNS = {1: ("up", "+"), 0: ("flat", "0"), -1: ("down", "−")}


def transcript(
    episode: Episode,
    credit: Overlay,
    first: int = 0,
    pickable: bool = False,
    stores: bool = True,
    current: int | None = None,
) -> str:
    """From the step `first`. `stores` is whether the episode's lessons went into a memory bank.

    With `current`, what comes after that many steps is faded.
    """
    remembers = episode.similar is not None if stores else None
    parts = [] if first else [f'<div class="opening{" current" * (current == 0)}">{escape(episode.observation)}</div>']
    if episode.system_message and not first:
        parts.insert(0, f'<div class="card recalled"><b>System message</b> {escape(episode.system_message)}</div>')
    parts += [
        f'<div class="card recalled"><b>Retrieved from memory</b> {escape(entry.as_read)} '
        f"<small>similarity {entry.similarity:.2f}</small></div>"
        for entry in episode.recalled
    ]
    parts += [
        f'<div class="card recalled"><b>Note from an earlier attempt</b> {escape(n)}</div>' for n in episode.notes
    ]
    index, asked, valid = 0, 0, episode.admissible
    all_returns_are_zero = episode.ending not in (None, "ungraded") and not any(credit.returns)
    in_a_loss = signals(episode, credit.credits) if all_returns_are_zero else None
    for at, step in enumerate(episode.steps):
        if step.advice and step.advice.for_user:
            card = '<div class="card advice">Waiting for the user’s answer.</div>'
        elif step.advice:
            card, asked = _advice(step, step.advice, remembers), asked + bool(step.advice.question)
        else:
            graded = episode.ending not in (None, "ungraded")
            returns = (credit.returns[index], credit.reweighted[index]) if graded else None
            own = credit.credits[index]
            body = notebook.cell(index + 1, step) if episode.notebook else _command(index + 1, step, valid, own)
            body += _weighed(step, may_ask=asked < episode.settings.advice_limit)
            card = _move(body, own, returns, in_a_loss[index] if in_a_loss else None)
            index, valid = index + 1, step.admissible
        if at >= first:
            marks = f' data-pick="{at}" tabindex="0"' * pickable + ' class="current"' * (at + 1 == current)
            parts += [_thought(step.thought), f"<div{marks}>{card}</div>" if marks else card]
    parts.append(_thought(episode.thought))
    if episode.ending:
        parts.append(_outcome(episode, credit))
    if episode.correction:
        parts.append(f'<div class="card recalled"><b>Your correction</b> {escape(episode.correction)}</div>')
    if episode.debrief:
        parts.append(_debrief(episode.debrief, episode.settings.style, stores))
    # The outer box is a reversed column, which keeps the newest step in view.
    return f'<div class="transcript"><div>{"".join(parts)}</div></div>'


def request(executor: Executor, with_context: bool = False) -> str:
    """The waiting question, with a way to find out the answer for someone who does not know this world."""
    advice = executor.episode.requests[-1]
    parts = [f"<h3>The agent asks you: {escape(advice.question)}</h3>"]
    if advice.for_user:
        parts = [f"<h3>The agent says: {escape(advice.question)}</h3>"]
        part = f"You are the user. {executor.world.advising.user_instruction} Decline to end the conversation."
        parts.append(f'<p class="note">{escape(part)}</p>')
    notes = [advice.reason, *(f"{ACTORS[turn.adviser].capitalize()} passed: {turn.note}" for turn in advice.consulted)]
    parts += [f'<p class="note why">{escape(note)}</p>' for note in notes if note]
    if with_context:
        parts.append(f'<div class="transcript seen"><div class="opening">{escape(seen_so_far(executor))}</div></div>')
    if tip := executor.world.advising.tip_for_a_person:
        parts.append(f'<p class="note">{escape(tip)}</p>')
    if peek := expert_answer(executor):
        summary = "<summary>Peek at what the expert would say</summary>"
        parts.append(f'<details class="peek">{summary}<span>{escape(peek)}</span></details>')
    return "".join(parts)


def context(world: World, episode: Episode) -> str:
    """Exactly the text that the model has read and written, and will read next."""
    turns = '<hr title="The context was cleared">'.join(
        "".join(map(_as_read_and_written, part)) for part in segments(episode.samples)
    )
    text = f'<pre class="context">{turns}{escape(prompts.unread_text(world, episode))}</pre>'
    return f'<div class="transcript seen">{text}</div>'


def _as_read_and_written(turn: Sample) -> str:
    return f"{escape(with_preamble(turn))}<b>{escape(turn.text)}</b>"


def _command(number: int, step: Step, valid: tuple[str, ...], credit: Credit) -> str:
    feedback = step.feedback or step.observation
    text = escape(feedback)
    if match := credit.match:
        before, words, after = (
            escape(feedback[part])
            for part in (slice(match.start), slice(match.start, match.end), slice(match.end, None))
        )
        text = f'{before}<mark class="{_SIGNS[credit.feedback][0]}">{words}</mark>{after}'
    hint = ""
    if step.feedback:
        text += f'<details class="peek"><summary>The page</summary>{escape(step.observation)}</details>'
    if (
        (credit.feedback < 0 if step.feedback else step.action.strip() not in valid)
        and not step.action.startswith("search[")
        and (nearest := process.extractOne(step.action, valid, scorer=fuzz.ratio, processor=str.lower))
    ):
        hint = f'<div class="hint">Not a valid command here. The nearest is <code>{escape(nearest[0])}</code></div>'
    return (
        f'<div><small>{number}</small> <code class="action">{escape(step.action)}</code> '
        f'<small class="actor">{ACTORS[step.actor]}</small></div><div class="observation">{text}</div>{hint}'
    )


def _weighed(step: Step, may_ask: bool) -> str:
    """How likely the model's step was, its likeliest alternatives, and its chance of asking instead."""
    turn = step.sample
    if not turn or turn.alternatives is None:
        return ""
    limited = [choice for choice in turn.choices if choice.allowed and step.advice]  # A question's wording is left out.
    chances = [f"chance of this <b>{_percent(math.exp(sum(each.logprob for each in limited or turn.choices)))}</b>"]
    asking = [each for each in turn.alternatives if each.text.strip().removesuffix(":") == prompts.ASK[:-1]]
    others = [each for each in turn.alternatives if each not in asking][:_ALTERNATIVES]
    for each in others:
        words = escape(each.text.strip().strip("`").strip()[-40:]) + ("" if each.text.endswith("\n") else "…")
        chances.append(f"<code>{words}</code> <b>{_percent(each.probability)}</b>")
    if may_ask:
        chances.append(f'<em class="asking">asking <b>{_percent(sum(each.probability for each in asking))}</b></em>')
    spans = "".join(f"<span>{each}</span>" for each in chances)
    return f'<div class="chances" title="The model’s probabilities at this step">{spans}</div>'


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "&lt;1%"


def _move(body: str, credit: Credit, returns: tuple[float, float] | None, signal: Signal | None) -> str:
    matched = f"pattern: {escape(credit.match.pattern)}" if credit.match else "no pattern matches"
    window = "".join(f'<i class="{_SIGNS[value][0]}">{_SIGNS[value][1]}</i>' for value in credit.window)
    figures = [
        f'<span title="{matched}">feedback <b>{_signed(credit.feedback)}</b></span>',
        f'<span>history <b>{_signed(credit.history)}</b> <span class="window">{window}</span></span>',
        f'<span>weight <b class="weight">{credit.weight:.2f}</b></span>',
    ]
    if returns:
        figures.append(
            f'<span class="returns">return <b>{returns[0]:.2f}</b> → reweighted <b>{returns[1]:.2f}</b></span>'
        )
    if signal:
        earned = signal.reward(AdvantageSettings.progress, AdvantageSettings.setback)
        figures.append(
            f'<span class="earned">with <code>credit=feedback</code> <b>{_signed(round(earned, 2))}</b></span>'
        )
    colour, strength = "var(--up)" if credit.weight >= 1 else "var(--down)", min(abs(credit.weight - 1), 1)
    look = f"--tone:{colour};--strength:{strength:.0%}"
    return f'<div class="card step" style="{look}">{body}<div class="credit">{"".join(figures)}</div></div>'


def _signed(value: float) -> str:
    return f"{value:+g}".replace("-", "−") if value else "0"


def _thought(thought: Sample | None) -> str:
    return f'<div class="card thought"><b>Thought</b> {escape(thought.text.strip())}</div>' if thought else ""


def _advice(step: Step, advice: Advice, remembers: bool | None) -> str:
    weighed = _weighed(step, may_ask=False)
    reason = "" if weighed else f"<small>{escape(advice.reason)}</small>"
    lines = [f"<b>The agent asks</b> {escape(advice.question)} {reason}"] * bool(advice.question)
    lines += [
        f"<b>Passed on by {ACTORS[each.adviser]}</b> {escape(each.note)}" for each in advice.consulted if each.note
    ]
    if advice.answer == "":
        lines.append("<b>Declined</b>")
    elif advice.answer:
        lines.append(f"<b>Advice from {ACTORS[advice.adviser]}</b> {escape(advice.answer)}")
    if advice.reflection:
        if remembers is None:
            fate = ""
        elif not remembers:
            fate = "Memory is off, so nothing is stored."
        elif advice.lesson:
            fate = _stored(advice.reflection)
        else:
            fate = "No lesson stored: it does not keep the fact of the advice. The advice is kept word for word."
        lines.append(
            f'<b>Reflection</b> <span class="lesson">{escape(advice.reflection.text)}</span> <small>{fate}</small>'
        )
    return f'<div class="card advice">{"".join(f"<div>{line}</div>" for line in lines)}{weighed}</div>'


def _stored(reflection: Reflection) -> str:
    return STAYS_OFF if reflection.switched_off else "Lesson stored in memory."


def _debrief(reflection: Reflection, style: Style, stores: bool) -> str:
    fate = _stored(reflection) if reflection.kept else "No lesson stored: the episode does not bear it out."
    fate = "Reset starts the next attempt, with this note." if style == "reflexion" else fate
    return f'<div class="card debrief"><b>Reflection</b> {escape(reflection.text)} <small>{fate * stores}</small></div>'


def _outcome(episode: Episode, credit: Overlay) -> str:
    if episode.ending == "ungraded":
        return '<div class="card outcome"><b>The outcome is not known,</b> so there are weights but no returns.</div>'
    steps = len(episode.moves)
    text = f"<b>Won in {steps} steps.</b>" if episode.success else f"<b>Lost: {episode.ending}.</b>"
    if episode.ending == "lost":
        text = f"<b>Ended with a score of {episode.score:.2f}.</b>"
    if any(credit.returns):
        plain, reweighted = (sum(values) / steps for values in (credit.returns, credit.reweighted))
        text += f" Mean return {plain:.2f}; reweighted by EFCA {reweighted:.2f}."
    else:
        text += " Every return is 0, so EFCA's weights change nothing in this episode."
        text += " A run with <code>credit=feedback</code> would still learn from what each step shows."
    if episode.requests:
        text += f" Advice cost {episode.advice_paid:g}, for a total score of {episode.total_score:g}."
    return f'<div class="card outcome {"won" if episode.success else "lost"}">{text}</div>'
