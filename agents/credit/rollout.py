"""A rollout as an estimator or a reward function sees it. Every built-in method starts from its steps' values:

    X_it = weight_it * G_it - c * (requests for advice in rollout i)

A negative G is weighted as `efca.reweight` says. On a stream of questions, G includes the proxy bonus.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from agents.credit.efca import Credit, Efca, Overlay, Patterns, overlay, reweight
from agents.episode import Episode, Sample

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
    """Whether the turn hit the limit on tokens, so that `action` is only a placeholder."""
    observation: str
    """What the world or the adviser answered."""
    previous_observation: str
    """The world's latest observation before the step."""
    advice_since_move: int
    """How many requests for advice have been made since the world gave `previous_observation`."""
    reward: float
    value: float
    """X: the return from here on, weighted by EFCA, less the cost of the rollout's advice."""
    credit: Credit | None
    """EFCA's credit for the step, or None for a request for advice."""
    is_advice: bool
    reaches_world: bool
    """Whether the step sent a command to the world. A request for advice does so only if its answer is submitted."""
    logprobs: tuple[float, ...]
    """The log-probability of each token that the model chose. It is empty when a script plays."""
    entropies: tuple[float, ...]
    """The entropy, in nats, at each token that the model chose. It is empty when a script plays."""
    predicted_value: float | None
    """The value head's V, which only the method `ppo` has."""
    _states: Callable[[], tuple[Hashable, Hashable]] = field(repr=False, compare=False)

    @property
    def weight(self) -> float:
        """EFCA's weight, or 1 for advice."""
        return self.credit.weight if self.credit else 1.0

    @property
    def logprob(self) -> float:
        """The log-probability of the whole action."""
        return sum(self.logprobs, 0.0)

    @property
    def entropy(self) -> float:
        """The mean entropy at the chosen tokens, in nats."""
        return fmean(self.entropies or [0.0])

    @property
    def state(self) -> Hashable:
        """The world's state key before the step, or its observation if it has no keys. Finding it replays the game."""
        return self._states()[0]

    @property
    def next_state(self) -> Hashable:
        """The world's state key after the step, or its observation if it has no keys. A win is WON, a loss LOST."""
        return self._states()[1]


@dataclass(frozen=True)
class Rollout:
    """One finished episode, with the value and the credit of each of the policy's decisions."""

    steps: tuple[RolloutStep, ...]
    episode: Episode = field(repr=False)
    """The whole record, with the task and the token ids."""
    efca: Overlay = field(repr=False)
    gamma: float
    """The discount for each move."""
    state_keys: Callable[[], Sequence[Hashable]] = field(repr=False, compare=False)
    """Returns the world's state keys, at the start and after each move. Each is None in a world that has none."""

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
        """The value X of each step."""
        return [step.value for step in self.steps]

    def for_episode_steps(self, numbers: Sequence[float]) -> list[float]:
        """Turn a number for each of the rollout's steps into a number for each of the episode's steps.

        The episode has one step more if it submitted an adviser's answer. That step gets the number of the request.
        """
        if len(self.episode.steps) > len(self.steps):
            return [*numbers, numbers[-1]]
        return list(numbers)


def make_rollout(
    episode: Episode,
    patterns: Patterns,
    efca: Efca,
    state_keys: Callable[[], Sequence[Hashable]] = tuple,
    predicted: Sequence[float] | None = None,
) -> Rollout:
    """Return an episode as a Rollout, with EFCA's credit and the value X of each step.

    Take an episode that asks for advice at a cost of 0.3, makes a move of weight 1.5, and then wins a reward of 1 with
    a move of weight 1. Without a discount, its three steps have the values 0.7, 1.2 and 0.7.

    Args:
        episode: The record of what was played.
        patterns: What marks the world's feedback as progress or as failure.
        efca: EFCA's constants, which include the discount.
        state_keys: Returns the world's state keys, at the start and after each move. It is called only if a step's
            state is read.
        predicted: The value head's V for each of the episode's steps.
    """
    moves = episode.moves
    observations = [episode.observation, *(move.observation for move in moves)]
    weighting = overlay(episode, patterns, efca)
    returns = [value + episode.bonus for value in (*weighting.returns, 0.0)]  # The 0 is for advice after the last move.

    # Submitting the adviser's answer was no decision of the policy, so that step is merged into the request.
    submits_advice = episode.relayed is not None
    decisions = episode.steps[:-1] if submits_advice else episode.steps

    @functools.cache
    def states() -> list[Hashable]:
        return _states_around_moves(episode, observations, state_keys())

    def state_pair(before: int, after: int) -> tuple[Hashable, Hashable]:
        return states()[before], states()[after]

    steps = []
    move = 0  # The number of moves made so far, which is also the index of the next.
    advice_since_move = 0
    for index, step in enumerate(decisions):
        if step.advice is None:
            reaches_world = True
            observation = step.observation
            credit = weighting.credits[move]
            weighted_return = reweight(returns[move], credit.weight)
        else:
            reaches_world = submits_advice and index == len(decisions) - 1
            observation = step.advice.answer or ""
            credit = None
            weighted_return = returns[move]
        next_move = move + 1 if reaches_world else move
        sample = step.sample or Sample(prompt="", text="")
        steps.append(
            RolloutStep(
                action=step.action,
                text=sample.text,
                cut_off=sample.cut_off,
                observation=observation,
                previous_observation=observations[move],
                advice_since_move=advice_since_move,
                reward=moves[move].reward if reaches_world else 0.0,
                # The cost comes off after weighting, or a low weight would soften it.
                value=weighted_return - episode.advice_paid,
                credit=credit,
                is_advice=step.advice is not None,
                reaches_world=reaches_world,
                logprobs=tuple(choice.logprob for choice in sample.choices),
                entropies=tuple(choice.entropy for choice in sample.choices),
                predicted_value=predicted[index] if predicted else None,
                _states=functools.partial(state_pair, move, next_move),
            )
        )
        move = next_move
        advice_since_move = 0 if reaches_world else advice_since_move + 1
    return Rollout(tuple(steps), episode, weighting, efca.gamma, state_keys)


def _states_around_moves(episode: Episode, observations: Sequence[str], keys: Sequence[Hashable]) -> list[Hashable]:
    """Return the state at the start and after each move: the world's key, or the observation where there is no key."""
    states: list[Hashable] = list(observations)
    if keys:
        states = [text if key is None else key for text, key in zip(observations, keys, strict=True)]
    return with_ending(episode, states)


def with_ending(episode: Episode, states: list[Hashable]) -> list[Hashable]:
    """Return an episode's states, with WON or LOST in place of the last one if the episode ended so."""
    if episode.ending == "won":
        return [*states[:-1], WON]
    if episode.ending == "lost":
        return [*states[:-1], LOST]
    return states


def with_rewards(episode: Episode, rewards: Sequence[float]) -> Episode:
    """Return a copy of the episode that has these rewards in place of the world's.

    Args:
        episode: The record of what was played. It is not changed.
        rewards: A reward for each step of the episode's Rollout. The reward of a request for advice goes to the next
            move, or to the last move if none follows.
    """
    move_indexes = [index for index, step in enumerate(episode.steps) if step.advice is None]
    totals = [0.0] * len(episode.steps)
    if move_indexes:
        for index, reward in enumerate(rewards):
            next_move = next((move for move in move_indexes if move >= index), move_indexes[-1])
            totals[next_move] += reward
    steps = [replace(step, reward=total) for step, total in zip(episode.steps, totals, strict=True)]
    return replace(episode, steps=steps)
