"""The warm start: cross-entropy against the expert's distribution over next tokens, on the policy's tokens alone.

The loss is over the whole vocabulary, so that the adapter serves *write* mode as well as *choose* mode.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from agents.policy.attention import Tree
from agents.policy.model import LanguageModel
from agents.policy.scoring import context_ids
from agents.training.demonstrations import Demonstration, demonstrate
from agents.training.learner import Learner, batches

_WARM_UP = 0.03
_COOL_DOWN = 0.6


def token_targets(played: tuple[int, ...], lines: dict[tuple[int, ...], float]) -> list[dict[int, float]]:
    """At each token of the played line, the distribution of the next token over the lines that still agree with it."""
    targets = []
    for index, token in enumerate(played):
        mass: dict[int, float] = Counter()  # type: ignore[assignment]
        for ids, probability in lines.items():
            mass[ids[index]] += probability
        total = sum(mass.values())
        targets.append({following: probability / total for following, probability in mass.items()})
        lines = {ids: probability for ids, probability in lines.items() if ids[index] == token and ids[index + 1 :]}
        if not lines:
            break
    return targets


@dataclass(frozen=True)
class Example:
    """A demonstration as token ids, with the expert's distribution over what follows some of its positions."""

    ids: list[int]
    targets: dict[int, dict[int, float]]


def encode(model: LanguageModel, demonstration: Demonstration) -> Example:
    turns = [
        replace(turn, prompt_ids=model.encode(turn.prompt, index == 0), ids=model.encode(turn.text))
        for index, turn in enumerate(demonstration.turns)
    ]
    ids, starts = context_ids(turns)
    targets = {
        start + offset - 1: target
        for turn, start, label in zip(turns, starts, demonstration.labels, strict=True)
        for offset, target in enumerate(token_targets(turn.ids, {model.encode(text): p for text, p in label.items()}))
    }
    return Example(ids, targets)


def divergence(model: LanguageModel, examples: Sequence[Example]) -> Tensor:
    """The KL divergence from the expert, summed over the examples' turns, in one pass."""
    tree = Tree([example.ids for example in examples], model.device)
    points = [
        (path[position], target)
        for path, example in zip(tree.nodes, examples, strict=True)
        for position, target in example.targets.items()
    ]
    logprobs = model.logprobs(model.hidden(tree)[[node for node, _ in points]], None, 1.0)
    rows, tokens, probabilities = zip(
        *((row, token, p) for row, (_, target) in enumerate(points) for token, p in target.items()), strict=True
    )
    expert = torch.tensor(probabilities, device=model.device)
    return (expert * (expert.log() - logprobs[list(rows), list(tokens)])).sum()


def imitate(learner: Learner, iteration: int) -> dict[str, Any]:
    """One iteration on new demonstrations; returns its metrics."""
    settings = learner.settings
    rng = Random(f"imitation/{settings.seed}/{iteration}")
    demonstrations = [demonstrate(world, settings.agent.max_steps, rng) for world in learner.worlds(iteration)]
    rng.shuffle(demonstrations)
    minibatches = list(batches(demonstrations, settings.minibatch))
    loss, tokens, norms = 0.0, 0, []
    for index, minibatch in enumerate(minibatches):
        examples = [encode(learner.model, demonstration) for demonstration in minibatch]
        model = rng.choice(learner.variants)
        for part in _packed(examples, settings.micro_batch_tokens):
            learner.check_stop()
            summed = divergence(model, part)
            (summed / sum(len(each.turns) for each in minibatch)).backward()
            loss += summed.item()
        tokens += sum(len(example.ids) for example in examples)
        progress = (iteration - 1 + (index + 0.5) / len(minibatches)) / settings.iterations
        norms.append(learner.step(settings.learning_rate * min(progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)))
    turns = sum(len(demonstration.turns) for demonstration in demonstrations)
    return {"loss": loss / turns, "tokens": tokens, "gradient_norm": fmean(norms)}


def _packed(examples: Sequence[Example], max_tokens: int) -> list[list[Example]]:
    parts: list[list[Example]] = []
    for example in examples:
        if not parts or sum(len(each.ids) for each in (*parts[-1], example)) > max_tokens:
            parts.append([])
        parts[-1].append(example)
    return parts
