"""Carries a run from wherever its folder says it is to its end: evaluate, iterate with checkpoints, evaluate."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import asdict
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

_FITTED = ("micro_batch_tokens", "side_by_side")
_EVALUATING: dict[Moment, str] = {
    "before": "Playing held-out tasks before training",
    "warmed": "Playing held-out tasks after the warm start",
    "start": "Playing validation tasks",
    "after": "Playing held-out tasks after training",
}


class Trainer:
    def __init__(self, run: Run, report: Callable[[str], None], only_start: bool = False) -> None:
        """With `only_start`, it does what a sweep's variants share: the first evaluations, and any warm start."""
        self._run, self._only_start = run, only_start
        self._settings = settings = run.pinned_settings()
        self._report = report
        self._processes = ProcessGroup(settings.device)
        self._learner = Learner(settings, run.check_stop, self._processes, CreditRule(settings, run.saved_functions()))
        self._source = settings.task_spec().source()
        self._imitated = settings.iterations if settings.method == "imitation" else settings.warm_start.iterations
        self._imitation = Imitation(self._learner, self._source) if self._imitated else None
        self._schedule = TaskSchedule(self._source, settings.tasks, settings.seed)
        self._embedder = SentenceEmbedder() if settings.memory and settings.agent.advice_limit else None
        self._memory: RunMemory | None = None

    def train(self) -> None:
        """A stop raises StopRequested, and loses only the iteration that was under way."""
        with contextlib.ExitStack() as stack:
            if self._embedder and self._settings.method == "loop":
                bank = stack.enter_context(scratch_bank(self._embedder))
                self._memory = RunMemory(self._source, bank, self._settings.seed)
            try:
                self._train()
            except StopRequested:
                if self._processes.is_main and (
                    done := checkpoints.restore_checkpoint(self._run.checkpoints, self._learner)
                ):
                    self._export(done)
                self._processes.leave()
                raise
        self._processes.leave()

    def _train(self) -> None:
        run, learner, total = self._run, self._learner, self._settings.total_iterations
        done = checkpoints.restore_checkpoint(run.checkpoints, learner)
        if self._processes.is_main:
            run.keep_metrics(done)
            self._keep_if_best(done)
        for iteration in range(self._imitated + 1, done + 1) if self._memory else ():
            self._remember(iteration)
        self._evaluate("before")
        last = self._settings.warm_start.iterations if self._only_start else total
        for iteration in range(done + 1, last + 1):
            row = self._iterate(iteration)
            if self._processes.is_main:
                run.add_metrics(row)
                checkpoints.save_checkpoint(run.checkpoints, iteration, learner)
                self._keep_if_best(iteration)
        if self._only_start:
            if last:
                self._evaluate("warmed")
            if self._settings.eval.every:
                self._evaluate("start")
            return
        if self._processes.is_main:
            self._export(total)
        for parameter in learner.parameters:  # What is evaluated is what was saved.
            parameter.detach().copy_(parameter.to(checkpoints.adapter_dtype(learner)))
        self._evaluate("after")

    def _iterate(self, iteration: int) -> dict[str, Any]:
        check, total = self._settings.eval, self._settings.total_iterations
        label, started = f"Iteration {iteration} of {total}", time.monotonic()
        self._learner.limits.relax()
        if self._imitation and iteration <= self._imitated:
            self._report(f"{label}: imitating")
            row = self._imitation.iterate(iteration)
        else:
            row = self._loop(iteration, label)
        seconds = time.monotonic() - started
        row = {"iteration": iteration, **row, "tokens_per_second": round(row["tokens"] / seconds, 1)}
        if check.every and (iteration % check.every == 0 or iteration in (self._imitated, total)):
            self._report(f"{label}: playing held-out tasks")
            summary, _ = evaluate(self._learner, check.during_split, check.during_episodes, self._embedder)
            row["held_out"] = asdict(summary)
        return row | {"seconds": round(time.monotonic() - started, 2)}

    def _loop(self, iteration: int, label: str) -> dict[str, Any]:
        learner = self._learner
        if iteration == self._imitated + 1:
            learner.optimizer.state.clear()  # Imitation's gradients are of another size.
        worlds = self._schedule.worlds(iteration - self._imitated)
        groups, updated = run_iteration(
            learner, worlds, iteration, self._memory, lambda news: self._report(f"{label}: {news}")
        )
        if self._processes.is_main:
            episodes = [episode for group in groups for episode in group.episodes]
            self._run.save_iteration(iteration, episodes, group_records(groups, updated.ratios))
        if self._memory:
            self._memory.commit([group.episodes for group in groups], iteration)
        return updated.metrics | {name: getattr(learner.limits, name) for name in _FITTED}

    def _remember(self, iteration: int) -> None:
        assert self._memory
        if self._processes.size == 1:  # With several processes, a stop must come where all meet.
            self._run.check_stop()
        self._memory.commit(self._run.rollouts(iteration), iteration)

    def _evaluate(self, moment: Moment) -> None:
        if self._run.evaluation(moment):
            return
        check = self._settings.eval
        self._report(_EVALUATING[moment])
        tasks = (check.during_split, check.during_episodes) if moment == "start" else (check.split, check.episodes)
        summary, examples = evaluate(self._learner, *tasks, self._embedder)
        if self._processes.is_main:
            self._run.save_evaluation(moment, summary, examples)

    def _keep_if_best(self, iteration: int) -> None:
        if self._run.best_iteration() == iteration:
            self._export(iteration)

    def _export(self, iteration: int) -> None:
        if not (folder := self._run.adapters / f"{iteration:05}").exists():
            checkpoints.export_adapter(self._learner, folder)
