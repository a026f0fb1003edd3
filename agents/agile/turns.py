"""What the policy is asked for in each kind of turn: its prompt, what it may write, and where it is to stop."""

import functools
from dataclasses import replace
from typing import Literal

from agents.agile import asking, native_calls, prompts, replies
from agents.agile.remembering import takes_notes
from agents.episode import Episode, Sample, segments
from agents.models.chat_calls import ChatCall
from agents.models.request import BLOCK_TOKENS, LINE_TOKENS, CacheSlot, NeedTokens
from agents.worlds.protocol import World

Phase = Literal["think", "act", "wait for advice", "reflect", "done"]
"""What comes next. Only ReAct and Reflexion think. A reflection is on advice, or on an episode that has ended."""
_SENTENCE_TOKENS = 48
_NOTES_TOKENS = 80
_CHARACTERS_PER_TOKEN = 3  # Low for English, so that an estimate errs towards clearing early.


def request_turn(
    world: World,
    episode: Episode,
    phase: Phase,
    history: list[Sample] | None,
    cache: CacheSlot,
    seed: str,
    must_ask: bool,
) -> NeedTokens:
    """Return the request for the policy's next turn.

    Args:
        world: The episode's game.
        episode: What has been played.
        phase: Whether the policy is to think, act or reflect.
        history: The turns that its context holds. With None, a new context begins with a recap.
        cache: Where the sampler keeps this episode's keys and values.
        seed: Fixes the sampling.
        must_ask: Whether a request for advice is all that it may write.
    """
    settings = episode.settings
    if episode.notebook and (call := world.wording.call):
        return request_reply(call, history, cache, settings.temperature, seed, settings.max_tokens)
    text = prompts.recap(world, episode) if history is None else prompts.unread_text(world, episode)
    need = NeedTokens(history or [], text, cache, temperature=settings.temperature, seed=seed, chat=settings.briefing)
    if phase == "reflect":
        tokens = _NOTES_TOKENS if episode.ending and takes_notes(world, episode) else _SENTENCE_TOKENS
        need = replace(need, prompt=text + _reflection_cue(episode), temperature=0, max_tokens=tokens)
    elif phase == "think":
        need = replace(
            need,
            prompt=text + prompts.THOUGHT_CUE,
            seed=f"{seed}/t",
            max_tokens=_SENTENCE_TOKENS,
            is_complete=replies.ends_thought,
            stop_before=prompts.AFTER_THOUGHT,
        )
    else:
        need = _for_action(need, world, episode, must_ask)
    return replace(need, max_tokens=settings.max_tokens or need.max_tokens)


def request_reply(
    call: ChatCall, history: list[Sample] | None, cache: CacheSlot, temperature: float, seed: str, max_tokens: int
) -> NeedTokens:
    """Return the request for a reply to a call to the chat API.

    Args:
        call: What an agent has sent.
        history: The model's own turns, if the call only adds to them. With None, it reads the call's earlier turns.
        cache: Where the sampler keeps this conversation's keys and values.
        temperature: It takes the place of the call's own.
        seed: Fixes the sampling.
        max_tokens: A limit on the reply, besides the call's own. 0 is the usual one for a block.
    """
    limit = max_tokens or BLOCK_TOKENS
    return NeedTokens(
        history=history or [],
        prompt=call.prompt,
        cache=cache,
        options=(call.beginning,) if call.beginning else None,
        temperature=temperature,
        seed=seed,
        max_tokens=min(limit, call.max_tokens or limit),
        chat=True,
        is_complete=call.is_complete,
        preamble=call.earlier if history is None else (),
    )


def _reflection_cue(episode: Episode) -> str:
    if not episode.ending:
        return prompts.LESSON_CUE
    return prompts.NOTE_CUE if episode.settings.style == "reflexion" else prompts.DEBRIEF_CUE


def _for_action(need: NeedTokens, world: World, episode: Episode, must_ask: bool) -> NeedTokens:
    wording = world.wording
    native = native_calls.in_use(wording, episode.settings)
    if native:  # Native calls follow no cue, but a turn after a thought or a lesson still needs a prompt.
        need = replace(need, prompt=need.prompt or "Go on.\n")
    else:
        need = replace(need, prompt=need.prompt + prompts.action_cue(episode, len(episode.moves)))
    if must_ask and asking.may_ask(episode):
        return replace(need, options=(asking.request_option(world),), max_tokens=LINE_TOKENS)
    if episode.settings.mode == "choose" and world.admissible():
        return replace(need, options=valid_lines(world, episode), max_tokens=LINE_TOKENS)
    if native:
        return replace(
            need, is_complete=replies.ends_calls, stop_before=native_calls.AFTER_CALLS, max_tokens=BLOCK_TOKENS
        )
    if wording.takes_blocks:
        return replace(need, is_complete=replies.ends_block, max_tokens=BLOCK_TOKENS)
    return replace(need, is_complete=functools.partial(replies.ends_command, wording), max_tokens=LINE_TOKENS)


def valid_lines(world: World, episode: Episode) -> tuple[str, ...]:
    """Return all that the policy may validly write now, as the sampler takes it. A request comes first."""
    lines = [prompts.option(command) for command in prompts.valid_commands(world)]
    if asking.may_ask(episode):
        lines.insert(0, asking.request_option(world))
    return tuple(lines)


def current_context(episode: Episode) -> list[Sample]:
    """Return the policy's turns since its context was last cleared."""
    contexts = segments(episode.samples)
    return contexts[-1] if contexts else []


def is_context_too_long(episode: Episode) -> bool:
    """Return whether the context has outgrown `max_context`. An endpoint's turns have no ids, and are estimated."""
    if not episode.settings.max_context:
        return False
    used = 0
    for turn in current_context(episode):
        used += len(turn.prompt_ids) + len(turn.ids) or len(turn.prompt + turn.text) // _CHARACTERS_PER_TOKEN
    return used > episode.settings.max_context
