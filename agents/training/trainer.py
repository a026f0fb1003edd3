"""Carries a run from wherever its folder says it is to its end: evaluate, iterate with checkpoints, evaluate."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import asdict
from itertools import chain
from typing import Any

from agents.memory.bank import scratch_bank
from agents.models.embedder import SentenceEmbedder
from agents.training import checkpoints
from agents.training.credit import CreditRule
from agents.training.distributed import ProcessGroup
from agents.training.held_out import evaluate
from agents.training.imitation import Imitation
from agents.training.learner import Learner
from agents.training.loop import run_iteration
from agents.training.memory import RunMemory
from agents.training.metrics import group_records
from agents.training.run import Moment, Run, StopRequested
from agents.training.task_schedule import TaskSchedule

_EVALUATING: dict[Moment, str] = {
    "before": "Playing evaluation tasks before training",
    "warmed": "Playing evaluation tasks after the warm start",
    "start": "Playing validation tasks",
    "after": "Playing evaluation tasks after training",
}


class Trainer:
    """Loads a run's model and trains it.

    Args:
        run: The run, whose lock the caller holds.
        report: Is given a few words on the progress.
        only_start: Whether to do only what a sweep's variants share: the first evaluations, and any warm start.
    """

    def __init__(self, run: Run, report: Callable[[str], None], only_start: bool = False) -> None:
        self._run = run
        self._only_start = only_start
        self._settings = settings = run.pinned_settings()
        self._report = report
        self._processes = ProcessGroup(settings.device)
        self._learner = Learner(settings, run.check_stop, self._processes, CreditRule(settings, run.saved_functions()))
        self._source = settings.task_spec().source()
        self._imitated = settings.iterations if settings.method == "imitation" else settings.warm_start.iterations
        """How many of the run's first iterations are imitation. The rest are LOOP."""
        self._imitation = Imitation(self._learner, self._source) if self._imitated else None
        self._schedule = TaskSchedule(self._source, settings.tasks, settings.seed)
        self._embedder = SentenceEmbedder() if settings.memory and settings.agent.can_learn else None
        self._memory: RunMemory | None = None

    def train(self) -> None:
        """Train to the run's end. A stop raises StopRequested, and loses only the iteration that was under way."""
        with contextlib.ExitStack() as stack:
            if self._embedder and self._settings.method == "loop":
                bank = stack.enter_context(scratch_bank(self._embedder))
                self._memory = RunMemory(self._source, bank, self._settings.seed)
            try:
                self._train()
            except StopRequested:
                if self._processes.is_main:
                    self._export_checkpoint()
                self._processes.leave()
                raise
        self._processes.leave()

    def _train(self) -> None:
        done = self._resume()
        self._evaluate("before")
        if self._only_start:
            self._iterate(done + 1, self._settings.warm_start.iterations)
            if self._settings.warm_start.iterations:
                self._evaluate("warmed")
            if self._settings.eval.every:
                self._evaluate("start")
            return

        self._iterate(done + 1, self._settings.total_iterations)
        if self._processes.is_main:
            self._export(self._settings.total_iterations)
        saved_dtype = checkpoints.adapter_dtype(self._learner)
        for parameter in self._learner.parameters:  # Round the weights, so that what is evaluated is what was saved.
            parameter.detach().copy_(parameter.to(saved_dtype))
        self._evaluate("after")

    def _resume(self) -> int:
        """Bring the learner, the metrics and the memory back to the newest checkpoint, and return its iteration."""
        done = checkpoints.restore_checkpoint(self._run, self._learner)
        if self._processes.is_main:
            self._run.drop_metrics_after(done)
            self._export_if_best(done)
        if self._memory:
            for iteration in range(self._imitated + 1, done + 1):
                self._remember(iteration)
        return done

    def _iterate(self, first: int, last: int) -> None:
        """Run the iterations from `first` to `last` inclusive, and save a checkpoint after each."""
        for iteration in range(first, last + 1):
            row = self._iteration(iteration)
            if self._processes.is_main:
                self._run.add_metrics(row)
                checkpoints.save_checkpoint(self._run, iteration, self._learner)
                self._export_if_best(iteration)

    def _iteration(self, iteration: int) -> dict[str, Any]:
        """Run one iteration, with its evaluation if one is due, and return its row of metrics."""
        check, total = self._settings.eval, self._settings.total_iterations
        label = f"Iteration {iteration} of {total}"
        started = time.monotonic()
        self._learner.limits.grow_back()
        if self._imitation and iteration <= self._imitated:
            self._report(f"{label}: imitating")
            row = self._imitation.iterate(iteration)
        else:
            row = self._loop(iteration, label)
        seconds = time.monotonic() - started
        row = {"iteration": iteration, **row, "tokens_per_second": round(row["tokens"] / seconds, 1)}
        ends_a_phase = iteration in (self._imitated, total)
        if check.every and (iteration % check.every == 0 or ends_a_phase):
            self._report(f"{label}: playing evaluation tasks")
            summary, _ = evaluate(self._learner, check.during_split, check.during_episodes, self._embedder)
            row["held_out"] = asdict(summary)
        row["seconds"] = round(time.monotonic() - started, 2)
        return row

    def _loop(self, iteration: int, label: str) -> dict[str, Any]:
        """Run one iteration of LOOP, store its rollouts, and return its metrics."""
        learner = self._learner
        if iteration == self._imitated + 1:
            learner.optimizer.state.clear()  # Imitation's gradients are of another size.
        worlds = self._schedule.worlds(iteration - self._imitated)
        groups, updated = run_iteration(
            learner, worlds, iteration, self._memory, lambda news: self._report(f"{label}: {news}")
        )
        if self._processes.is_main:
            episodes = list(chain.from_iterable(group.episodes for group in groups))
            self._run.save_iteration(iteration, episodes, group_records(groups, updated.ratios))
        if self._memory:
            self._memory.commit([group.episodes for group in groups], iteration)
        limits = {"micro_batch_tokens": learner.limits.micro_batch_tokens, "side_by_side": learner.limits.side_by_side}
        return updated.metrics | limits

    def _remember(self, iteration: int) -> None:
        """Write a stored iteration's rollouts to memory again, since a checkpoint does not hold the memory."""
        assert self._memory
        if self._processes.size == 1:  # With several processes, a stop must come where all meet.
            self._run.check_stop()
        self._memory.commit(self._run.rollouts(iteration), iteration)

    def _evaluate(self, moment: Moment) -> None:
        """Make and store an evaluation, unless the run has it already."""
        if self._run.evaluation(moment):
            return
        check = self._settings.eval
        self._report(_EVALUATING[moment])
        if moment == "start":
            summary, examples = evaluate(self._learner, check.during_split, check.during_episodes, self._embedder)
        else:
            summary, examples = evaluate(self._learner, check.split, check.episodes, self._embedder, check.tries)
        if self._processes.is_main:
            self._run.save_evaluation(moment, summary, examples)

    def _export_if_best(self, iteration: int) -> None:
        if self._run.best_iteration() == iteration:
            self._export(iteration)

    def _export_checkpoint(self) -> None:
        """Go back to the newest checkpoint, if there is one, and write its adapter."""
        done = checkpoints.restore_checkpoint(self._run, self._learner)
        if done:
            self._export(done)

    def _export(self, iteration: int) -> None:
        """Write the learner's weights as the adapter of this iteration, unless that exists already."""
        folder = self._run.adapters / f"{iteration:05}"
        if not folder.exists():
            checkpoints.export_adapter(self._learner, folder)
