"""Prepares a new run: checks its settings, and copies the files that they name into its folder."""

import shutil
from dataclasses import replace
from pathlib import Path

from agents.credit.plugins import source_file
from agents.errors import UserError
from agents.models.spec import ADAPTER_CONFIG, ADAPTER_NOTE, ADAPTER_WEIGHTS, adapter_folder
from agents.registry import absolute_name
from agents.training.credit import CreditRule
from agents.training.own_play import read_demonstrations
from agents.training.settings import OWN_FILES, Settings, WarmStart
from agents.worlds import WORLDS
from agents.worlds.plugins.loading import is_agent
from agents.worlds.tools.scoring import with_absolute_scores

FIRST_ADAPTER = "files/adapter"
"""Where a run's folder has its copy of the adapter that it started from."""


def validate(settings: Settings) -> Settings:
    """Return the settings as a run stores them, with absolute paths and with the model and the adapter named.

    The tasks, files and functions that the settings name are opened, so that a mistake raises a UserError now.
    """
    spec = settings.weights()
    if settings.teacher == "memory" and not settings.memories:
        raise UserError("This run learns from a memory bank. Name one with --bank, or start it from the Memory page.")
    if settings.memories and not Path(settings.memories).expanduser().is_file():
        raise UserError(f"There is no file {settings.memories}, which the setting memories names.")
    _check_splits(settings)
    settings = _with_absolute_paths(settings)
    if settings.world not in WORLDS and is_agent(settings.world):  # Its messages always go into the chat template.
        settings = replace(settings, agent=replace(settings.agent, briefing=True))
    for other in settings.rehearse:
        next(other.task_spec().source().task_ids("train"))
    CreditRule(settings)  # It loads the patterns, the estimator and the reward.
    if settings.demonstrations:
        read_demonstrations(Path(settings.demonstrations))
    elif not (settings.tasks or settings.rehearse):
        raise UserError("With tasks = 0 there is nothing to imitate. Choose episodes of your own.")
    if spec.adapter and settings.ask_at_random is None and not (settings.warm_start.always or settings.teacher_url):
        settings = replace(settings, warm_start=WarmStart())  # An adapter has had its warm start.
    return replace(settings, model=spec.model, adapter=spec.adapter or "none", world=absolute_name(settings.world))


def _check_splits(settings: Settings) -> None:
    """Raise a UserError if a split has no tasks, or if the best adapter would be picked on the test tasks."""
    next(settings.task_spec().source().task_ids("train"))
    held_out = settings.task_spec(held_out=True).source()
    first_test_task = next(held_out.task_ids(settings.eval.split))
    if settings.eval.every and next(held_out.task_ids(settings.eval.during_split)) == first_test_task:
        raise UserError(
            f"eval.split and eval.during_split are the same tasks of {settings.world}, so the best adapter would be "
            "picked on those that it is tested on. Name another split, or set eval.every to 0."
        )


def _with_absolute_paths(settings: Settings) -> Settings:
    def absolute(path: str) -> str:
        return str(Path(path).expanduser().resolve())

    settings = settings.with_each(("data", *OWN_FILES), absolute).with_function_names(absolute_name)
    settings = replace(settings, where=with_absolute_scores(settings.where))
    rehearse = []
    for other in settings.rehearse:
        if other.data:
            other = replace(other, data=absolute(other.data))
        rehearse.append(other)
    return replace(settings, rehearse=tuple(rehearse))


def copy_files(folder: Path, settings: Settings) -> Settings:
    """Copy the adapter, functions, patterns and demonstrations that the settings name into a run's folder.

    Return the settings with the patterns and the demonstrations named relative to the folder, so that it can be moved.
    """
    if settings.adapter and settings.adapter != "none":
        original = adapter_folder(settings.adapter)
        for name in (ADAPTER_CONFIG, ADAPTER_WEIGHTS, ADAPTER_NOTE):
            if (original / name).exists():
                _copy_into(folder / FIRST_ADAPTER, original / name)
    for kind, name in settings.functions.items():
        if source := source_file(name, kind):
            _copy_into(folder / "files" / kind, source)

    def copy_own_file(path: str) -> str:
        _copy_into(folder / "files", Path(path))
        return f"files/{Path(path).name}"

    return settings.with_each(OWN_FILES, copy_own_file)


def _copy_into(folder: Path, file: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, folder / file.name)
