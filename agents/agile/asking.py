"""The one place that decides whether the agent asks for advice. Play, evaluation and training all come here.

The model asks by writing "ask:". Otherwise its command is played, unless `overrule` turns it into a request. The
model's tokens are then left out of the episode, so that training does not credit it with what the rule decided.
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


def overrule(world: World, episode: Episode, turn: Turn) -> Advice | None:
    """Return the request that takes the place of a model's command, or None if the command is to be played.

    A command is overruled if the model is less sure of it than `ask_below`, or has used the moves that the world
    allows before asking. The request keeps the command as its `draft`, which is how a forced step is known.
    """
    if not may_ask(episode):
        return None
    advising = world.advising
    if advising.moves_before_asking is not None and len(episode.moves) >= advising.moves_before_asking:
        return Advice(advising.usual_question, draft=world.wording.describe(turn.command))
    if turn.confidence is not None and turn.confidence < episode.settings.ask_below and not turn.cut_off:
        return Advice(advising.usual_question, turn.confidence, draft=world.wording.describe(turn.command))
    return None


def request_line(world: World, question: str) -> str:
    """Return a request as the policy writes it. One that hands over the whole task needs no words."""
    return ASK if world.advising.advice_is_the_answer else f"{ASK} {question}"


def request_option(world: World) -> str:
    """Return a request as the sampler takes it: a whole line, or a beginning that free text follows."""
    return line(ASK) if world.advising.advice_is_the_answer else option(ASK)
