"""Who answers SeekAdvice. Advisers form a chain: each one that is consulted charges, and may pass the request on."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import ClassVar, Protocol

from agents.agile import prompts, replies
from agents.agile.executor import Executor
from agents.episode import Actor
from agents.errors import UserError, require, unknown
from agents.models.endpoint import ADVISER_KEY_VARIABLE, Endpoint, EndpointError
from agents.models.system_message import as_plain_text
from agents.words import is_non_answer

ENDPOINT_COST = 0.1
_UNSURE = "UNSURE"
_ADVISING = (
    "An agent that is working on the task below needs your help.\n\n{seen}\n\nIt asks: {question}\n\n{form} "
    f"If you do not know, reply with the one word {_UNSURE}."
)


@dataclass(frozen=True)
class Pass:
    """An adviser's way of saying that it has no answer."""

    reason: str
    free: bool = False


class Adviser(Protocol):
    actor: ClassVar[Actor]
    cost: float

    def advise(self, executor: Executor) -> str | Pass | None:
        """Return the answer to the waiting request. None leaves it to be answered through the executor later."""


@dataclass
class ExpertAdviser:
    """The world's own expert: it knows where everything is, or has the gold answer."""

    actor: ClassVar[Actor] = "expert"
    cost: float

    def advise(self, executor: Executor) -> str | Pass:
        return expert_answer(executor) or Pass("There is no gold answer.", free=True)


@dataclass
class PersonAdviser:
    actor: ClassVar[Actor] = "person"
    cost: float
    ask: Callable[[Executor], str] | None = None
    """How to reach the person at once. Without it the request waits in their inbox."""

    def advise(self, executor: Executor) -> str | Pass | None:
        if self.ask is None:
            return None
        answer = self.ask(executor)
        return answer if answer.strip() else Pass("Declined.")


@dataclass
class EndpointAdviser:
    """A stronger model. It sees what the agent saw and no more, so it can be wrong."""

    actor: ClassVar[Actor] = "endpoint"
    cost: float
    endpoint: Endpoint
    pass_on_failure: bool = False
    """Hand the request on if the server fails. Otherwise that is an error, so that it cannot skew a score."""
    max_tokens: int = 0

    def advise(self, executor: Executor) -> str | Pass:
        form = executor.world.advising.instruction_to_a_model
        prompt = _ADVISING.format(seen=seen_so_far(executor), question=executor.episode.advice[-1].question, form=form)
        try:
            reply = self.endpoint.chat([("user", prompt)], 0.0, executor.episode.task.id, self.max_tokens)
        except EndpointError as error:
            if self.pass_on_failure:
                return Pass(str(error), free=True)
            raise
        if reply.cut_off:
            return Pass("Its reply was cut off at the limit on tokens.")
        text = replies.parse_sentence(reply.text)
        return Pass("It was unsure.") if _UNSURE in text or is_non_answer(text) else text


def adviser_chain(
    names: str,
    costs: Mapping[str, float],
    endpoint: tuple[str, str] = ("", ""),
    ask: Callable[[Executor], str] | None = None,
    max_tokens: int = 0,
) -> list[Adviser]:
    """Return the advisers in the order in which they are consulted.

    Args:
        names: Their kinds, as in "endpoint,person".
        costs: What each kind charges.
        endpoint: The URL and the name of a model that advises.
        ask: Reaches the person at once. Without it, a request to them waits.
        max_tokens: The limit on the advising model's reply.
    """
    chain: list[Adviser] = []
    order = [name.strip() for name in names.split(",")]
    for name in order:
        if name not in costs:
            raise unknown("adviser", name, costs)
        require(0 <= costs[name] < math.inf, f"The cost of the {name}'s advice must be 0 or more.")
        if name == "endpoint":
            require(bool(endpoint[0]), "An advising model needs its endpoint's URL and its name.")
            served = Endpoint(*endpoint, ADVISER_KEY_VARIABLE)
            chain.append(EndpointAdviser(costs[name], served, "person" in order, max_tokens))
        elif name == "person":
            chain.append(PersonAdviser(costs[name], ask))
        else:
            chain.append(ExpertAdviser(costs[name]))
    return chain


def always_ask_score(chain: Sequence[Adviser], measured: float | None) -> float:
    """Return the total score of asking at every question. With a person or the expert, that is 1 less the cost.

    A model may be wrong, or pass the request on for a second charge, so there it is the `measured` score of asking.
    """
    return measured if measured is not None and chain[0].actor == "endpoint" else 1 - chain[0].cost


def consult(executor: Executor, chain: Sequence[Adviser]) -> None:
    """Take the waiting request down the chain, from wherever it had got to. If all pass, it is declined."""
    if executor.episode.advice[-1].for_user:
        _ask_the_user(executor, chain)
        return
    for adviser in chain[len(executor.episode.advice[-1].consulted) :]:
        reply = adviser.advise(executor)
        if reply is None:
            return
        if not isinstance(reply, Pass):
            executor.answer(reply, adviser.actor, adviser.cost)
            return
        executor.pass_on(adviser.actor, 0.0 if reply.free else adviser.cost, reply.reason)
    executor.give_up()


def _ask_the_user(executor: Executor, chain: Sequence[Adviser]) -> None:
    """Words for the user go to the model that plays that part, or else to the person. No other adviser may answer."""
    executor.ask_simulated_user()
    if not executor.unanswered:
        return
    person = next((adviser for adviser in chain if isinstance(adviser, PersonAdviser)), None)
    if person is None:
        raise UserError(
            "The agent has spoken to the user, and nobody plays that part. Give the class a method `_user`, name a "
            "model with the filters user_url and user_model, or answer yourself by making the person an adviser."
        )
    if person.ask:
        executor.answer(person.ask(executor), person.actor)


def expert_answer(executor: Executor) -> str:
    """Return what the world's expert says to the waiting question, or nothing if it does not know."""
    episode = executor.episode
    if executor.unanswered and executor.unanswered.for_user:
        return ""
    question = executor.unanswered.question if executor.unanswered else ""
    rng = Random(f"advice/{episode.task.id}/{episode.seed}/{len(episode.steps)}")
    return executor.world.advising.advise(question, rng)


def seen_so_far(executor: Executor) -> str:
    """Return the episode in the world's own words, for an adviser to read."""
    episode = executor.episode
    opening = as_plain_text(episode.system_message) + episode.observation
    lines = [opening, *(f"Memory: {entry.as_read}" for entry in episode.recalled)]
    for step in episode.steps:
        if step.advice is None:
            lines += [f"{prompts.ACTION_CUE} {step.action}", step.observation]
        elif step.advice.answer:
            lines.append(f"Advice: {step.advice.answer}")
    return "\n".join(lines)
