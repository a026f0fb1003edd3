"""The warm start: cross-entropy against the expert's distribution over next tokens, on the policy's tokens alone.

The loss is over the whole vocabulary, so that the adapter serves *write* mode as well as *choose* mode.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from agents.agile.players import ModelPlayer
from agents.episode import AgentSettings, segments
from agents.errors import UserError
from agents.models.devices import upload
from agents.models.embedder import SentenceEmbedder
from agents.models.model import LanguageModel
from agents.models.scoring import in_chunks
from agents.training.demonstrations import Demonstration, corrected, demonstrate
from agents.training.hindsight import SimulatedMemory, demonstrate_in_hindsight
from agents.training.learner import Learner, batches
from agents.training.own_play import read_demonstrations
from agents.training.stronger_model import StrongerModel
from agents.training.task_schedule import TaskSchedule
from agents.worlds.protocol import TaskSource, World

_WARM_UP = 0.03
_COOL_DOWN = 0.6


def token_targets(played: tuple[int, ...], lines: dict[tuple[int, ...], float]) -> list[dict[int, float]]:
    """Return for each token of the played line the expert's distribution there, over the lines that agree so far."""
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


def encode(model: LanguageModel, demonstration: Demonstration, chat: bool, ends_turn: bool = False) -> list[Example]:
    """Return an example for each of a demonstration's contexts that has a label.

    Args:
        model: Gives the tokens.
        demonstration: The turns and their labels.
        chat: Whether the turns go into the model's chat template.
        ends_turn: Whether the token that ends a chat turn is taught too, as native tool calls need.
    """
    end: tuple[int, ...] = ()
    if chat and (ends_turn or demonstration.whole_replies) and model.chat_format:
        end = tuple(token for token in model.chat_format.between[:1] if token in model.end_ids)
    examples, labels = [], iter(demonstration.labels)
    for turns in segments(demonstration.turns):
        ids: list[int] = []
        targets: dict[int, dict[int, float]] = {}
        reply = None
        for turn, label in zip(turns, labels, strict=False):
            ids += model.encode_prompt(turn.prompt, reply, chat, turn.preamble)
            reply = model.encode_line(turn.text, chat) + end
            if lines := {model.encode_line(text, chat) + end: share for text, share in label.items()}:
                targets |= dict(enumerate(token_targets(reply, lines), len(ids) - 1))
            ids += reply
        if targets:
            examples.append(Example(ids[: max(targets) + 1], targets))
    return examples


def divergence(model: LanguageModel, examples: Sequence[Example]) -> Tensor:
    """Return the KL divergence from the expert, summed over the examples' turns. It takes one pass."""
    places = [(number, position) for number, example in enumerate(examples) for position in example.targets]
    outputs, _ = model.forward([example.ids for example in examples], places)
    targets = [target for example in examples for target in example.targets.values()]

    def project(hidden: Tensor, part: slice) -> Tensor:
        rows: list[int] = []
        tokens: list[int] = []
        probabilities: list[float] = []
        for row, target in enumerate(targets[part]):
            rows += [row] * len(target)
            tokens += target.keys()
            probabilities += target.values()
        expert, cells = upload(probabilities, model.device, np.float32), upload([rows, tokens], model.device)
        return expert * (expert.log() - model.logprobs(hidden, None, 1.0)[cells.unbind()])

    return in_chunks(project, outputs).sum()


class Imitation:
    def __init__(self, learner: Learner, source: TaskSource) -> None:
        self._learner = learner
        self._settings = settings = learner.settings.imitation()
        sources = [(source, settings.tasks)]
        sources += [(other.task_spec().source(), other.tasks) for other in settings.rehearse]
        self._schedules = [
            TaskSchedule(each, tasks, settings.seed + number) for number, (each, tasks) in enumerate(sources)
        ]
        self._embedder = embedder = SentenceEmbedder()
        self._memories = [SimulatedMemory(each, embedder) for each, _ in sources]
        self._own = read_demonstrations(Path(settings.demonstrations)) if settings.demonstrations else []
        self._stronger = None
        if settings.teacher_url:
            self._stronger = StrongerModel(settings, learner.check_stop)

    def iterate(self, iteration: int) -> dict[str, Any]:
        """Train on one iteration's new demonstrations, and return its metrics."""
        settings, learner = self._settings, self._learner
        rng = Random(f"imitation/{settings.seed}/{iteration}")
        demonstrations = self._demonstrations(iteration, rng)
        minibatches = list(batches(demonstrations, settings.minibatch))
        loss, tokens, norms = 0.0, 0, []
        for index, minibatch in enumerate(minibatches):
            examples = []
            for demonstration in minibatch:
                examples += encode(learner.model, demonstration, settings.agent.briefing, settings.agent.tool_calls)
            work = functools.partial(self._accumulate, rng.choice(learner.variants), examples, _taught(minibatch))
            loss += sum(learner.processes.gather(functools.partial(learner.learning, work)))
            tokens += sum(len(example.ids) for example in examples)
            progress = (iteration - 1 + (index + 0.5) / len(minibatches)) / settings.iterations
            share_of_rate = min(progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)
            norms.append(learner.step(settings.learning_rate * share_of_rate))
            if not math.isfinite(norms[-1]):
                raise UserError("The gradient is no longer finite. Start again with a lower learning_rate.")
        metrics = {"loss": loss / _taught(demonstrations), "tokens": tokens, "gradient_norm": fmean(norms)}
        return metrics | (self._stronger.metrics() if self._stronger else {})

    def _demonstrations(self, iteration: int, rng: Random) -> list[Demonstration]:
        """Return an iteration's demonstrations, shuffled: from hindsight, the expert, DAgger, memory and the user."""
        settings = self._settings
        worlds, in_hindsight = [], []
        by_a_model = self._by_a_model(iteration)
        scripted_sources = list(zip(self._schedules, self._memories, strict=True))
        if by_a_model is not None:  # The expert then plays only the worlds that are rehearsed.
            del scripted_sources[0]
        for schedule, memory in scripted_sources:
            for world in schedule.worlds(iteration):
                if settings.agent.pointing and (hindsight := world.teaching.hindsight):
                    in_hindsight.append(demonstrate_in_hindsight(world, hindsight, memory, settings.agent, rng))
                else:
                    worlds.append(world)
        long_games = [world for world in worlds if settings.self_play and world.teaching.plan.many_moves]
        self_played = [world for world in long_games if rng.random() < settings.self_play]
        scripted = [world for world in worlds if world not in self_played]
        others = []
        for world in scripted:
            other_costs = rng.sample(settings.vary.advice_cost, settings.vary.contrasts)
            others.append(demonstrate(world, self._form_for(world), rng, settings.ask_at_random, other_costs))
        others += self._corrected(self_played, iteration) + (by_a_model or []) + self._own
        runs = [[demonstration] for demonstration in others]
        # Neighbours that begin alike stay together, since a pass computes their first line once.
        for _, alike in itertools.groupby(in_hindsight, lambda each: each.turns[0].prompt.partition("\n")[0]):
            runs.append(list(alike))
        rng.shuffle(runs)
        return list(itertools.chain.from_iterable(runs))

    def _by_a_model(self, iteration: int) -> list[Demonstration] | None:
        """Return the demonstrations of the run's own world if its teacher is a model, and None if it is the expert."""
        if self._stronger:
            return self._stronger.demonstrations(self._schedules[0].worlds(iteration))
        if self._settings.teacher == "memory":
            from agents.training.distillation import taught_by_memory  # Other runs need no readers of files.

            return taught_by_memory(self._learner, self._schedules[0].worlds(iteration), self._embedder)
        return None

    def _form_for(self, world: World) -> AgentSettings:
        """Return the agent's settings with the cost and the step limit that this task has drawn."""
        return self._settings.vary.draw(self._settings.agent, world.task.id)

    def _corrected(self, worlds: Sequence[World], iteration: int) -> list[Demonstration]:
        learner, seed = self._learner, f"{self._settings.seed}/{iteration}"

        def play() -> list[Demonstration]:
            player = ModelPlayer(learner.model, learner.check_stop)
            parts = batches([world.copy() for world in learner.processes.share(worlds)], learner.limits.side_by_side)
            return [each for part in parts for each in corrected(part, self._form_for, player, seed)]

        return learner.processes.gather(lambda: learner.playing(play)) if worlds else []

    def _accumulate(self, model: LanguageModel, examples: Sequence[Example], turns: int) -> list[float]:
        losses = []
        learner = self._learner
        for part in learner.passes(
            _micro_batches(learner.processes.share(examples), learner.limits.micro_batch_tokens, model)
        ):
            summed = divergence(model, part)
            learner.backward(summed / turns)
            losses.append(summed.item())
        return losses


def _taught(demonstrations: Sequence[Demonstration]) -> int:
    """Return the number of turns that have a label."""
    return sum(bool(label) for each in demonstrations for label in each.labels)


def _micro_batches(examples: Sequence[Example], max_tokens: int, model: LanguageModel) -> list[list[Example]]:
    """Split examples into passes of at most `max_tokens`. A model that pads counts each at the longest one's length."""
    parts: list[list[Example]] = []
    lengths: list[int] = []
    for example in examples:
        lengths.append(len(example.ids))
        tokens = sum(lengths) if model.shares_prefixes else len(lengths) * max(lengths)
        if not parts or tokens > max_tokens:
            parts.append([])
            lengths = [len(example.ids)]
        parts[-1].append(example)
    return parts
