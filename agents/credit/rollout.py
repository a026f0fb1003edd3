"""A rollout as an estimator or a reward function sees it. Every built-in method starts from its steps' values:

    X_it = weight_it * G_it - c * (requests for advice in rollout i)

A negative G is weighted as `efca.reweight` says. On a stream of questions, G includes the proxy bonus.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from agents.credit.efca import Credit, Efca, Overlay, Patterns, overlay, reweight
from agents.episode import Episode

WON, LOST = ("ending", "won"), ("ending", "lost")
"""The states after a win and after a loss."""
_ROUNDING = 1e-9


def exceeds_rounding(difference: float, size: float, unit: float = 1.0) -> bool:
    """Return whether a difference is too large to come from rounding.

    Args:
        difference: A difference or a spread.
        size: The magnitude of the numbers that were compared.
        unit: The magnitude of the terms that those numbers were added up from. A reward and a cost can cancel, which
            leaves a sum near 0 with an error as large as theirs.
    """
    return abs(difference) > _ROUNDING * max(abs(size), unit)


def advantage_over(value: float, baseline: float) -> float:
    """Return the value less the baseline, or exactly 0 if they differ only by rounding."""
    return value - baseline if exceeds_rounding(value - baseline, baseline) else 0.0


@dataclass(frozen=True)
class RolloutStep:
    """One decision of the policy: a command, or a request for advice."""

    action: str
    text: str
    """All that the policy wrote in this turn, with any thought."""
    cut_off: bool
    """Whether the limit on tokens stopped it, so that `action` is only a placeholder."""
    observation: str
    """What the world or the adviser answered."""
    previous_observation: str
    """The world's latest before the step."""
    advice_since_move: int
    """How many requests for advice have been made since the world gave `previous_observation`."""
    reward: float
    value: float
    """X: the return from here on, weighted by EFCA, less the cost of the rollout's advice."""
    credit: Credit | None
    """EFCA's. Advice has none."""
    is_advice: bool
    reaches_world: bool
    """False for advice, unless the adviser's answer was submitted as the answer to a question."""
    logprobs: tuple[float, ...]
    entropies: tuple[float, ...]
    """Both have an item for each token that the model chose. A script chooses none."""
    predicted_value: float | None
    """The value head's V, which only the method `ppo` has."""
    _states: Callable[[], tuple[Hashable, Hashable]] = field(repr=False, compare=False)

    @property
    def weight(self) -> float:
        """EFCA's weight, or 1 for advice."""
        return self.credit.weight if self.credit else 1.0

    @property
    def logprob(self) -> float:
        """Of the whole action."""
        return sum(self.logprobs, 0.0)

    @property
    def entropy(self) -> float:
        """The mean over the chosen tokens, in nats."""
        return fmean(self.entropies or [0.0])

    @property
    def state(self) -> Hashable:
        """The world's state key before the step, or its observation if it has no keys. Finding it replays the game."""
        return self._states()[0]

    @property
    def next_state(self) -> Hashable:
        return self._states()[1]


@dataclass(frozen=True)
class Rollout:
    steps: tuple[RolloutStep, ...]
    episode: Episode = field(repr=False)
    """The whole record, with the task and the token ids."""
    efca: Overlay = field(repr=False)
    gamma: float
    """The discount for each move."""
    state_keys: Callable[[], Sequence[Hashable]] = field(repr=False, compare=False)
    """Gives the world's own keys, at the start and after each move. They are None in a world that has none."""

    @property
    def success(self) -> bool:
        return self.episode.success

    @property
    def score(self) -> float:
        """The sum of the steps' rewards."""
        return self.episode.score

    @property
    def outcome(self) -> float:
        """The score, less the cost of advice, plus the proxy bonus."""
        return self.episode.total_score + self.episode.bonus

    @property
    def values(self) -> list[float]:
        return [step.value for step in self.steps]

    def for_episode_steps(self, numbers: Sequence[float]) -> list[float]:
        """From a number for each of `steps` to one for each of the episode's.

        The episode has one more if it submitted an adviser's answer. That gets the number of the request.
        """
        return [*numbers, *numbers[-1:]][: len(self.episode.steps)]


def make_rollout(
    episode: Episode,
    patterns: Patterns,
    efca: Efca,
    state_keys: Callable[[], Sequence[Hashable]] = tuple,
    predicted: Sequence[float] | None = None,
) -> Rollout:
    """Work out an episode's credit and values.

    Args:
        state_keys: Gives the world's states at the start and after each move. It is called only if they are wanted.
        predicted: The value head's V for each of the episode's steps.
    """
    seen = [episode.observation, *(move.observation for move in episode.moves)]
    credit, relayed = overlay(episode, patterns, efca), episode.relayed is not None
    returns = [value + episode.bonus for value in (*credit.returns, 0.0)]

    @functools.cache
    def states() -> list[Hashable]:
        found = [text if key is None else key for text, key in zip(seen, state_keys() or seen, strict=True)]
        return [*found[:-1], {"won": WON, "lost": LOST}.get(episode.ending or "", found[-1])]

    def between(before: int, after: int) -> tuple[Hashable, Hashable]:
        return states()[before], states()[after]

    steps, move, advice_since_move = [], 0, 0
    for index, step in enumerate(decisions := episode.steps[: -1 if relayed else None]):
        reaches_world = step.advice is None or (relayed and index == len(decisions) - 1)
        own = None if step.advice else credit.credits[move]
        choices = step.sample.choices if step.sample else ()
        steps.append(
            RolloutStep(
                action=step.action,
                text=step.sample.text if step.sample else "",
                cut_off=bool(step.sample and step.sample.cut_off),
                observation=(step.advice.answer or "") if step.advice else step.observation,
                previous_observation=seen[move],
                advice_since_move=advice_since_move,
                reward=episode.moves[move].reward if reaches_world else 0.0,
                # The cost comes off after weighting, or a low weight would soften it.
                value=(reweight(returns[move], own.weight) if own else returns[move]) - episode.advice_paid,
                credit=own,
                is_advice=step.advice is not None,
                reaches_world=reaches_world,
                logprobs=tuple(choice.logprob for choice in choices),
                entropies=tuple(choice.entropy for choice in choices),
                predicted_value=predicted[index] if predicted else None,
                _states=functools.partial(between, move, move + reaches_world),
            )
        )
        move += reaches_world
        advice_since_move = 0 if reaches_world else advice_since_move + 1
    return Rollout(tuple(steps), episode, credit, efca.gamma, state_keys)


def with_rewards(episode: Episode, rewards: Sequence[float]) -> Episode:
    """A copy with other rewards, given for each step of its Rollout. That of a request goes to the move after it."""
    moves = [index for index, step in enumerate(episode.steps) if step.advice is None]
    totals = dict.fromkeys(moves, 0.0)
    for index, reward in enumerate(rewards if moves else ()):
        totals[next((move for move in moves if move >= index), moves[-1])] += reward
    return replace(episode, steps=[replace(step, reward=totals.get(at, 0.0)) for at, step in enumerate(episode.steps)])
