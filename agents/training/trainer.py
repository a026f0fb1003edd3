"""Carries a run from wherever its folder says it is to its end: evaluate, iterate with checkpoints, evaluate."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

import torch

from agents.agile.players import ModelPlayer
from agents.evaluation.harness import Agent, pick_tasks, play_tasks
from agents.evaluation.scores import summarise
from agents.memory.bank import scratch_bank
from agents.memory.embedder import SentenceEmbedder
from agents.training import checkpoints, imitation, loop
from agents.training.learner import Learner, batches
from agents.training.run import Moment, Run
from agents.training.stream_memory import StreamMemory
from agents.worlds import task_source
from agents.worlds.questions.stream import QuestionSource


class _StopRequested(Exception):
    pass


class Trainer:
    def __init__(self, run: Run, report: Callable[[str], None]) -> None:
        self._run = run
        self._settings = run.settings
        self._report = report
        self._learner = Learner(run.settings, self._check_stop)
        self._embedder = SentenceEmbedder() if run.settings.memory and run.settings.agent.advice_limit else None
        self._memory: StreamMemory | None = None

    def train(self) -> bool:
        """Returns whether the run reached its end. A stop loses only the iteration that was under way."""
        source, settings = self._learner.source, self._settings
        with contextlib.ExitStack() as stack:
            if self._embedder and settings.method == "loop" and isinstance(source, QuestionSource):
                self._memory = StreamMemory(source, stack.enter_context(scratch_bank(self._embedder)), settings.seed)
            return self._train()

    def _train(self) -> bool:
        run, learner, total = self._run, self._learner, self._settings.iterations
        done = self._restore()
        run.keep_metrics(done)
        for iteration in range(1, done + 1):
            self._remember(iteration)
        try:
            self._evaluate("before")
            for iteration in range(done + 1, total + 1):
                started = time.monotonic()
                row = self._iterate(iteration, f"Iteration {iteration} of {total}")
                run.add_metrics({"iteration": iteration, "seconds": round(time.monotonic() - started, 2), **row})
                checkpoints.save_checkpoint(run.checkpoints, iteration, learner.model, learner.optimizer)
            self._export(total)
            self._evaluate("after")
        except _StopRequested:
            if done := self._restore():
                self._export(done)
            return False
        return True

    def _iterate(self, iteration: int, label: str) -> dict[str, Any]:
        if self._settings.method == "imitation":
            self._report(f"{label}: imitating the expert")
            return imitation.imitate(self._learner, iteration)
        self._report(f"{label}: playing")
        groups = loop.roll_out(self._learner, iteration, self._memory)
        self._run.save_rollouts(iteration, [episode for group in groups for episode in group.episodes])
        self._remember(iteration)
        metrics = loop.rollout_metrics(groups)
        self._report(f"{label}: won {metrics['success']:.0%}, updating")
        return metrics | loop.update(self._learner, groups, iteration)

    def _remember(self, iteration: int) -> None:
        if self._memory:
            self._memory.commit(list(batches(self._run.rollouts(iteration), self._settings.loop.rollouts)), iteration)

    def _evaluate(self, moment: Moment) -> None:
        if self._run.evaluation(moment):
            return
        self._report(f"Playing held-out tasks {moment} training")
        settings = self._settings
        source = task_source(settings.world, settings.data, settings.filters(held_out=True))
        agent = Agent(
            ModelPlayer(self._learner.model),
            settings.agent,
            embedder=self._embedder,
            seed=settings.seed,
            spare_steps=settings.spare_steps,
        )
        tasks = pick_tasks(source, settings.eval.split, settings.seed, settings.eval.episodes)
        results = play_tasks(source, tasks, agent, lambda finished: self._check_stop())
        self._run.save_evaluation(moment, summarise(results, settings.agent))

    def _export(self, iteration: int) -> None:
        """A warm start is saved in bf16, to be small enough to ship. LOOP's small changes would not survive that."""
        folder, model = self._run.adapters / f"{iteration:05}", self._learner.model
        dtype = torch.bfloat16 if self._settings.method == "imitation" else torch.float32
        if not folder.exists():
            checkpoints.export_adapter(model, folder, self._settings.quantization, dtype)
        checkpoints.load_weights(model, folder)  # What is evaluated is what was saved.

    def _restore(self) -> int:
        return checkpoints.restore_checkpoint(self._run.checkpoints, self._learner.model, self._learner.optimizer)

    def _check_stop(self) -> None:
        if self._run.stop_requested():
            raise _StopRequested
