"""Rewinds an episode to one of its steps, so that it can go on differently."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace

from agents.agile import prompts
from agents.agile.executor import Executor
from agents.agile.players import Player, play_out
from agents.agile.replay import check_replayed
from agents.episode import AgentSettings, Episode, ModelSpec, Recalled, Sample
from agents.errors import UserError, require
from agents.models.request import NeedTokens
from agents.models.spec import context_form, usual_settings
from agents.worlds.protocol import World


def rewind(
    world: World,
    episode: Episode,
    step: int,
    model: ModelSpec | None,
    settings: AgentSettings | None = None,
    memory: Sequence[str] | None = None,
) -> Executor:
    """Return a copy of the episode as it was before `steps[step]`. `world` is a new game, and is left so.

    `model` is the one that goes on, and `memory` replaces what was recalled. The copy writes to no memory bank.
    """
    require(0 <= step <= len(episode.steps), f"This episode has {len(episode.steps)} steps, and no step {step + 1}.")
    require(step < len(episode.steps) or not episode.ending, "The episode had ended by then. Choose an earlier step.")
    start = replace(
        episode, steps=[], thought=None, ending=None, debrief=None, measures={}, bonus=0.0, correction=None, model=model
    )
    start.settings, start.inherited_steps = settings or episode.settings, 0
    if model and model != episode.model:
        usual = usual_settings(model)
        if not model.adapter:
            usual = replace(usual, tool_calls=start.settings.tool_calls)
        mode = "write" if model.endpoint else start.settings.mode
        start.settings = replace(start.settings, mode=mode, **context_form(usual))
    if memory is not None:
        known = {entry.text: entry for entry in episode.recalled}
        start.recalled = tuple(known.get(text, Recalled(0, text, 1.0)) for text in memory)
    same = _reading(start) == _reading(episode)
    executor = Executor(world.copy(), start)

    def again(turn: Sample | None) -> Sample | None:
        """Return an earlier turn. If the model or its prompt has changed, the turn loses its tokens."""
        if turn is None or same:
            return turn
        need = executor.need()
        assert isinstance(need, NeedTokens)
        return Sample(need.prompt, prompts.line(turn.text.strip()), fresh=not need.history, preamble=need.preamble)

    executor.simulates_user = False  # The user's words so far are repeated.
    for old in episode.steps[:step]:
        start.thought = again(old.thought)
        if old.advice is None:
            executor.act(old.action, old.actor, again(old.sample))
            if old.user_words is not None and executor.unanswered:
                executor.answer(old.user_words, "person")
            check_replayed(world, episode, old, start.steps[-1].observation)
            start.steps[-1].reply, start.steps[-1].sources = old.reply, old.sources
            if start.ending:  # A tighter step limit has come first.
                break
            continue
        if old.advice.for_user:  # The move before it has left these words waiting.
            continue
        advice = replace(copy.deepcopy(old.advice), reflection=None)
        start.steps.append(replace(old, sample=again(old.sample), advice=advice))
        if reflection := old.advice.reflection:
            advice.reflection = replace(reflection, sample=again(reflection.sample) or reflection.sample)
    executor.simulates_user = True
    executor.carry_out_advice()
    return executor


def _reading(episode: Episode) -> tuple[object, ...]:
    """Return everything that decides what a turn read, and how."""
    settings = episode.settings
    budget = (settings.max_steps, settings.advice_cost) if settings.stays else None
    return episode.model, episode.recalled, context_form(settings), bool(settings.advice_limit), budget


def fork(
    world: World,
    episode: Episode,
    step: int,
    player: Player,
    *,
    action: str | None = None,
    advice: str | None = None,
    memory: Sequence[str] | None = None,
    seed: int | None = None,
    go_on: bool = True,
    between_turns: Callable[[], None] = lambda: None,
) -> Episode:
    """Return a branch that leaves the episode at `steps[step]` with your change, and that `player` finishes.

    If that step was a request, `advice` is its new answer. The world's expert answers later requests.
    With a `seed`, a greedy agent goes on at temperature 1.
    """
    require(action is None or advice is None, "Change the action or the advice, and fork again for the other.")
    old = episode.steps[step] if 0 <= step < len(episode.steps) else None
    if advice is not None and old and old.advice and old.advice.question:
        waiting = replace(old.advice, consulted=[], answer=None, entry=None, reflection=None)
        asked = replace(episode, steps=[*episode.steps[:step], replace(old, advice=waiting)], ending=None)
        executor = rewind(world, asked, step + 1, player.spec, memory=memory)
        executor.trusts_person = False
        executor.answer(advice, "person", old.advice.cost if old.advice.answer else None)
    else:
        executor = rewind(world, episode, step, player.spec, memory=memory)
        if executor.episode.ending and (action, advice) != (None, None):
            raise UserError("That step only hands on the adviser's answer. Fork at the request before it.")
        if action is not None:
            executor.act(action, "person")
        elif advice is not None:
            executor.volunteer(advice)
    branch, executor.debriefs = executor.episode, False
    if seed is not None:
        branch.seed, branch.settings = seed, replace(branch.settings, temperature=branch.settings.temperature or 1.0)

    def enough() -> bool:
        between_turns()
        return not (go_on or executor.phase == "reflect")

    play_out([executor], player, enough=enough)
    return executor.episode
