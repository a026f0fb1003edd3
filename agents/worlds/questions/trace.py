"""An episode as the calls to AGILE's functions that it made, under the paper's names."""

from dataclasses import dataclass

from agents.episode import STAYS_OFF, Advice, Episode, Step
from agents.worlds.questions.answers import read_answer, write_short
from agents.worlds.questions.commands import ANSWER, SEARCH, is_sql


@dataclass(frozen=True)
class Call:
    """A call to one of AGILE's functions, under the paper's name."""

    function: str
    text: str


def question_trace(episode: Episode) -> list[Call]:
    """Return the calls of a question's episode, as far as it has got."""
    calls = [Call("GetQuestion", episode.observation)]
    if episode.similar is not None:
        found = [f"{entry.as_read} (similarity {entry.similarity:.2f})" for entry in episode.recalled]
        calls.append(Call("RetrieveMemory", "\n".join([*found, f"Similar entries: {episode.similar}"])))
    relayed = False
    for step in episode.steps:
        if step.thought:
            calls.append(Call("Thought", step.thought.text.strip()))
        calls += _advice(step.advice, episode) if step.advice else _move(step, episode, relayed)
        relayed = bool(step.advice and step.advice.question and step.advice.answer)
    if episode.ending:
        tokens = sum(len(turn.prompt_ids) + len(turn.ids) for turn in episode.samples)
        calls.append(Call("ClearContext", f"{tokens} tokens dropped" if tokens else "The next question starts afresh"))
    return calls


def _move(step: Step, episode: Episode, relayed: bool) -> list[Call]:
    name, colon, text = step.action.strip().partition(":")
    if name.lower() + colon == ANSWER:
        answer = read_answer(text)
        submitted = Call("SubmitAnswer", write_short(answer.short))
        if step.actor == "nearest" and not step.sample:
            return [Call("ReuseAnswer", "This question has been answered before, so the model was not run."), submitted]
        pointed = f"{step.sample.text.strip()}\n" if step.reply and step.sample else ""
        searches = [] if len(episode.moves) > 1 else _proposed_search(step)  # Its own query is a step of its own.
        return [submitted] if relayed else [*searches, Call("PredictAnswer", pointed + text.strip()), submitted]
    if name.lower() + colon == SEARCH:
        tool = "SearchProduct" if text.strip().upper().startswith("SELECT") or is_sql(text.strip()) else "Search"
        return [Call(tool, f"{text.strip()}\n{step.observation}")]
    return [Call("Invalid", f"{step.action}\n{step.observation}")]


def _proposed_search(step: Step) -> list[Call]:
    return [Call("SearchProduct", f"{each.place}\n{each.text}") for each in step.sources if each.kind == "search"]


def _advice(advice: Advice, episode: Episode) -> list[Call]:
    lines = [f"{turn.adviser}: {turn.note or advice.answer or 'Declined.'}" for turn in advice.consulted]
    lines += ["Waiting"] if advice.answer is None else []
    calls = [
        Call("SeekAdvice" if advice.question else "Volunteered", "\n".join([*filter(None, [advice.reason]), *lines]))
    ]
    if advice.entry is not None and advice.answer:
        calls.append(Call("UpdateMemory", "The question and its answer"))
    if advice.reflection:
        calls.append(Call("Reflection", advice.reflection.text))
    if advice.reflection and advice.lesson and episode.similar is not None:
        calls.append(Call("UpdateMemory", STAYS_OFF if advice.reflection.switched_off else "The lesson"))
    return calls
