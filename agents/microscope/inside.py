"""Inside one step: what the model read, what else it might have done, and which of its tokens carry a gradient."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from agents.agile import prompts
from agents.agile.executor import Executor
from agents.agile.turns import valid_lines
from agents.episode import Episode, ModelSpec, Sample, segments, with_preamble
from agents.microscope.forks import rewind
from agents.models.request import NeedTokens
from agents.worlds.protocol import World

if TYPE_CHECKING:
    from agents.models.model import LanguageModel

Part = Literal["task", "memory", "advice", "history", "commands"]
_BEGINNINGS: dict[Part, tuple[str, ...]] = {
    "memory": ("Memory: ", "Stream: ", "Note from an earlier attempt: "),
    "advice": ("Advice: ", prompts.LESSON_CUE, f"{prompts.ACTION_CUE} {prompts.ASK}"),
    "commands": ("Valid commands: ",),
}


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float | None
    """None if the model did not choose it."""


def _before(world: World, episode: Episode, step: int, model: ModelSpec | None) -> Executor:
    executor = rewind(world, episode, step, model)
    if step < len(episode.steps) and (thought := episode.steps[step].thought):
        need = executor.need()
        assert isinstance(need, NeedTokens)
        executor.episode.thought = thought if model == episode.model else Sample(need.prompt, thought.text)
    return executor


def context_parts(world: World, episode: Episode, step: int) -> list[tuple[Part, str]]:
    """End to end, the text that the policy read before a step, or would have read had the step been its own."""
    own = episode.steps[step].sample if step < len(episode.steps) else None
    if own:
        turns = list(itertools.takewhile(lambda turn: turn is not own, episode.samples))
        earlier, prompt = segments([*turns, own])[-1][:-1], with_preamble(own)
    elif isinstance(need := _before(world, episode, step, episode.model).need(), NeedTokens):
        earlier, prompt = list(need.history), with_preamble(Sample(need.prompt, "", preamble=need.preamble))
    else:
        return []
    lines, begun = [], False
    for line in ("".join(with_preamble(turn) + turn.text for turn in earlier) + prompt).splitlines(keepends=True):
        plain_cue = prompts.without_countdown(line)
        begun |= plain_cue.startswith((prompts.ACTION_CUE, prompts.THOUGHT_CUE, "Earlier: "))
        plain: Part = "history" if begun else "task"
        lines.append((next((part for part, marks in _BEGINNINGS.items() if plain_cue.startswith(marks)), plain), line))
    return [(part, "".join(line for _, line in same)) for part, same in itertools.groupby(lines, lambda each: each[0])]


def alternatives(world: World, episode: Episode, step: int, model: "LanguageModel") -> dict[str, float]:
    """Return the probability of each valid command, likeliest first. In write mode, other text is left out."""
    from agents.models.alternatives import line_probabilities

    if episode.notebook and not episode.settings.advice_limit:  # It has no commands, so it need not be run again.
        return {}
    executor = _before(world, episode, step, model.spec)
    if not isinstance(need := executor.need(), NeedTokens) or executor.phase == "reflect":
        return {}
    found = line_probabilities(model, need, valid_lines(executor.world, executor.episode))
    return {line.strip(): found[line] for line in sorted(found, key=found.__getitem__, reverse=True)}


def tokens(turn: Sample, model: "LanguageModel | None") -> list[Token]:
    """Return a turn's tokens. Without the model, a forced token is joined to the chosen one before it."""
    if turn.ids and model:
        chosen = {choice.index: choice.logprob for choice in turn.choices}
        ends = [len(model.decode(turn.ids[: index + 1]).rstrip("\ufffd")) for index in range(len(turn.ids))]
        spans = enumerate(itertools.pairwise([0, *ends]))
        return [Token(turn.text[start:end], chosen.get(index)) for index, (start, end) in spans]
    if turn.choices and not turn.ids:  # An endpoint's.
        ends = [*(choice.offset for choice in turn.choices[1:]), len(turn.text)]
        return [Token(turn.text[each.offset : end], each.logprob) for each, end in zip(turn.choices, ends, strict=True)]
    return [Token(turn.text, None)]
