"""Transcripts in JSON: our own export, a record for each step or for each episode, or chat messages."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agents.episode import EPISODE_FORMAT, Episode
from agents.errors import UserError
from agents.files import check_format
from agents.microscope.transcripts.chats import is_message, take_messages
from agents.microscope.transcripts.draft import Draft
from agents.tables.records import read_json_items
from agents.tables.rows import plain_name
from agents.validation import parse

_OF_A_ROLLOUT = ("iteration", "group", "advantages")
_GOAL_KEYS = ("goal", "task", "instruction")
_LIST_KEYS = ("steps", "trajectory", "messages", "conversations", "conversation", "history")
_NAME_KEYS = (
    *("episode", "episode_id", "episode_idx", "episode_index", "trajectory_id", "traj_id", "traj_uid"),
    *("task_id", "run_id", "session_id", "rollout_id", "game_id"),
)
_COUNT_KEYS = ("step", "step_id", "step_idx", "t", "timestep")
_END_KEYS = ("done", "terminated", "truncated", "terminal", "is_last")


def read_json_episodes(file: Path) -> Iterator[Episode]:
    numbers, draft, place = itertools.count(1), Draft(), ""
    identity: dict[str, Any] = {}
    count = 0

    def finished(draft: Draft, place: str) -> Episode:
        if not draft.steps:
            raise UserError(f"{place}: that episode has no `action`.")
        return draft.episode(f"{file.name}/{next(numbers)}")

    for place, record in _records(file):
        listed = next((key for key in _LIST_KEYS if key in record and (key == "steps" or "action" not in record)), None)
        names = {key: record[key] for key in (*_NAME_KEYS, *_GOAL_KEYS) if key in record}
        count, last_count = next((record[key] for key in _COUNT_KEYS if type(record.get(key)) is int), count + 1), count
        another = count <= last_count or any(identity.get(key, value) != value for key, value in names.items())
        if draft.steps and (listed or another or "action" not in record):
            yield finished(draft, place)
            draft = Draft()
        identity |= names
        if "format" in record and listed == "steps":
            yield _exported(record, place)
            continue
        if listed:
            _take_whole(draft, record, listed, place)
        else:
            _take(draft, record, place)
        if listed or any(record.get(key) for key in _END_KEYS):
            yield finished(draft, place)
            draft = Draft()
    if draft != Draft():
        yield finished(draft, place)


def _records(file: Path) -> list[tuple[str, dict[str, Any]]]:
    """A bare list is an episode's steps or messages. So is a whole file of messages."""
    items = read_json_items(file)
    if items and all(is_message(item) and "action" not in item for _, item in items):
        items = [(str(file), [item for _, item in items])]
    records = [(place, _lowered({"steps": item} if isinstance(item, list) else item, place)) for place, item in items]
    # Environments that run side by side write their steps in turn.
    names = [repr([record[key] for key in _NAME_KEYS if key in record]) for _, record in records]
    order = {name: index for index, name in enumerate(dict.fromkeys(names))} if "[]" not in names else {}
    return [each for _, each in sorted(zip(names, records, strict=True), key=lambda pair: order.get(pair[0], 0))]


def _exported(record: dict[str, Any], place: str) -> Episode:
    check_format(record.pop("format"), EPISODE_FORMAT, place)
    try:
        return parse(Episode, {key: value for key, value in record.items() if key not in _OF_A_ROLLOUT})
    except UserError as error:
        raise UserError(f"{place} is not an exported episode: {error}") from error


def _lowered(record: object, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UserError(f"{place} should be a JSON object.")
    return {plain_name(key): value for key, value in record.items() if value is not None}


def _take_whole(draft: Draft, record: dict[str, Any], key: str, place: str) -> None:
    if not isinstance(items := record[key], list):
        raise UserError(f"{place}: `{key}` must be a list.")
    _take(draft, record | {"steps": items}, place)
    if items and is_message(items[0]) and "action" not in items[0]:
        take_messages(draft, items, place)
    else:
        for number, step in enumerate(items, 1):
            _take(draft, _lowered(step, where := f"{place}, step {number}"), where)
    if draft.steps and "reward" in record:  # The episode's total.
        draft.steps[-1].reward += record["reward"] - sum(step.reward for step in draft.steps)


def _take(draft: Draft, record: dict[str, Any], place: str) -> None:
    def text(*names: str) -> str:
        name = next((name for name in names if name in record), "")
        if not isinstance(value := record.get(name, ""), str):
            raise UserError(f"{place}: `{name}` must be text, not {value!r}.")
        return value.encode(errors="replace").decode()  # Half of an emoji could be neither stored nor shown.

    reward, won = record.get("reward", 0), record.get("won", record.get("success"))
    if not (isinstance(reward, int | float) and abs(reward) < 1e12):
        raise UserError(f"{place}: `reward` must be a number, not {reward!r}.")
    for name in ("won", "success", *_END_KEYS):
        if record.get(name) not in (None, True, False):
            raise UserError(f"{place}: `{name}` must be true or false, not {record[name]!r}.")
    draft.goal, draft.rewarded = draft.goal or text(*_GOAL_KEYS), draft.rewarded or "reward" in record
    draft.won = draft.won if won is None else bool(won)
    draft.think(text("thought"))
    if "action" in record:
        if not {"observation", "obs"} & record.keys():
            raise UserError(f"{place} has no `observation`. It has: {', '.join(record)}.")
        if {"next_observation", "next_obs"} & record.keys() and not (draft.steps or draft.opening):
            draft.opening = text("observation", "obs")
        draft.add(text("action").strip(), text("next_observation", "next_obs", "observation", "obs"), float(reward))
    elif draft.steps or not {"observation", "obs", "steps", *_GOAL_KEYS} & record.keys():
        raise UserError(f"{place} has no `action`. It has: {', '.join(record) or 'nothing'}.")
    else:
        draft.opening += text("observation", "obs")
