"""The one place that decides whether the agent asks for advice. Play, evaluation and training all come here.

The model asks by writing "ask:". Otherwise it is made to ask only by `overrule`. A request that was forced has a
`draft` and none of the model's tokens, so that training does not credit the model with what the rule decided.
"""

from agents.agile.prompts import ASK, line, option
from agents.agile.replies import Turn
from agents.episode import Advice, AgentSettings, Episode
from agents.worlds.listing import Listing
from agents.worlds.protocol import World


def usual_threshold(listing: Listing, settings: AgentSettings, cost: float) -> float:
    """Return the confidence under which asking pays, for an agent whose user has set no threshold.

    A right answer earns 1 and advice earns 1 - cost, so that is the threshold. It is 0 unless the model's confidence
    is a chance of being right, as it is for an adapter that was taught to point, in a world that has sources.
    """
    if listing.has_sources and settings.pointing and not settings.briefing:
        return min(1.0, max(0.0, 1 - cost))
    return 0.0


def may_ask(episode: Episode) -> bool:
    return len(episode.requests) < episode.settings.advice_limit


def own_request(world: World, turn: Turn) -> Advice:
    """Return the request in a turn that asks. With no usable words of its own, it is the world's usual question."""
    advising, words = world.advising, turn.command.removeprefix(ASK).strip()
    if not words or turn.cut_off or advising.advice_is_the_answer:
        words = advising.usual_question
    return Advice(words, turn.confidence)


def overrule(world: World, episode: Episode, turn: Turn | None = None) -> Advice | None:
    """Return the request that the rule makes in the model's place, or None if the model has its way.

    Before the model's turn, the rule asks if the world's `moves_before_asking` have been used. After the turn, it asks
    if the model's confidence in its command is under `ask_below`.

    Args:
        world: The episode's game.
        episode: What has been played.
        turn: What the model has written, or None before its turn.
    """
    if not may_ask(episode):
        return None
    advising = world.advising
    if turn is None:
        allowed = advising.moves_before_asking
        if allowed is not None and len(episode.moves) >= allowed:
            return Advice(advising.usual_question, draft="")
    elif turn.confidence is not None and turn.confidence < episode.settings.ask_below and not turn.cut_off:
        return Advice(advising.usual_question, turn.confidence, draft=world.wording.describe(turn.command))
    return None


def request_line(world: World, question: str) -> str:
    """Return a request as the policy writes it. One that hands over the whole task needs no words."""
    return ASK if world.advising.advice_is_the_answer else f"{ASK} {question}"


def request_option(world: World) -> str:
    """Return a request as the sampler takes it: a whole line, or a beginning that free text follows."""
    return line(ASK) if world.advising.advice_is_the_answer else option(ASK)
