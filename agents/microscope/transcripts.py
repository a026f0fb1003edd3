"""Episodes as JSON lines, and transcripts that were made elsewhere."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from agents.credit.efca import Patterns
from agents.episode import EPISODE_FORMAT, AgentSettings, Episode, Sample, Step, Task
from agents.errors import UserError
from agents.files import check_format, read_text, write_atomically, writing
from agents.records import build
from agents.tables import read_records
from agents.worlds.household.world import PATTERNS as HOUSEHOLD
from agents.worlds.questions.world import PATTERNS as QUESTIONS
from agents.worlds.shop.world import PATTERNS as SHOP

IMPORTED = "imported"
PATTERNS = Patterns(
    positive=(*HOUSEHOLD.positive, *SHOP.positive, *QUESTIONS.positive, "You have clicked"),
    negative=(*HOUSEHOLD.negative, *SHOP.negative, *QUESTIONS.negative, "^Could not find"),
)
"""For a transcript of an unknown world."""
_LABEL = re.compile(r"(?:(action input|action|act|observation|obs|thought)(?: \d+)?:|(>))\s*(.*)", re.IGNORECASE)
_THINK = re.compile(r"think(?::\s*(.*)|\[(.*)\])", re.IGNORECASE | re.DOTALL)
_FINISH = re.compile(r"finish\[", re.IGNORECASE)
_RULE = re.compile(r"[-=#*]{4,}")
_OPENING = re.compile(r"-= Welcome|You are in the middle of a room|Question:|Your task is to:|WebShop$", re.IGNORECASE)
_OF_A_ROLLOUT = ("iteration", "group", "advantages")
_GOAL_KEYS = ("goal", "task", "instruction")
_GOAL = re.compile(
    r"(?:Your task is to|Question|Instruction|Task):\s*+(?:\[SEP\]\s*+)?(\S.*?)(?:\[SEP\]|$)", re.MULTILINE
)


def write_transcripts(episodes: Iterable[Episode], file: Path | str) -> None:
    lines = (json.dumps({"format": EPISODE_FORMAT, **asdict(episode)}) + "\n" for episode in episodes)
    with writing(file):
        write_atomically(Path(file), "".join(lines))


def read_transcripts(file: Path | str) -> list[Episode]:
    """JSON lines, with an episode or a step on each, or a ReAct-style log."""
    file = Path(file)
    text = read_text(file, legacy=True)
    if file.suffix.lower() in (".json", ".jsonl") or re.match(r"\s*(\[\s*)?\{", text):
        episodes = list(_from_records(file))
    else:
        episodes = [draft.episode(f"{file.name}/{number}") for number, draft in enumerate(_from_log(text), 1)]
    if not episodes:
        raise UserError(f'{file} has no action in it. A log marks each with "> " or "Action:".')
    return episodes


@dataclass
class _Draft:
    opening: str = ""
    goal: str = ""
    steps: list[Step] = field(default_factory=list)
    thought: str = ""
    won: bool | None = None
    rewarded: bool = False
    """Whether any reward was given, so that a total of 0 is a loss."""

    def add(self, action: str, observation: str = "", reward: float = 0.0) -> bool:
        """Returns whether it was an action, and not ReAct's "think"."""
        if found := _THINK.fullmatch(action):
            self.think(found[1] or found[2] or "")
            return False
        self.steps.append(Step("other", action, observation, reward=reward, thought=self._take_thought()))
        return True

    def think(self, text: str) -> None:
        self.thought = f"{self.thought} {text}".strip()

    def _take_thought(self) -> Sample | None:
        text, self.thought = self.thought, ""
        return Sample("", text) if text else None

    def episode(self, id: str) -> Episode:
        for step in self.steps:
            step.observation = step.observation.strip()
        named = _GOAL.search(self.opening)
        goal = self.goal or (named[1].strip() if named else id)
        settings = AgentSettings(mode="write", max_steps=len(self.steps))
        episode = Episode(Task(IMPORTED, id, goal, IMPORTED, IMPORTED), self.opening.strip(), (), settings)
        episode.steps, episode.thought = self.steps, self._take_thought()
        if self.won and not episode.score:
            self.steps[-1].reward = 1.0
        won = episode.score >= 1 if self.won is None and self.rewarded else self.won
        episode.ending = "ungraded" if won is None else "won" if won else "lost"
        return episode


def _from_log(text: str) -> list[_Draft]:
    drafts, thinking = [_Draft()], False
    for line in map(str.strip, text.replace("\xa0", " ").splitlines()):
        draft, label = drafts[-1], _LABEL.fullmatch(line)
        kind, words = ((label[1] or "act").lower(), label[3]) if label else ("obs", line)
        observed = bool(draft.steps and (draft.steps[-1].observation.strip() or _FINISH.match(draft.steps[-1].action)))
        if draft.steps and (_RULE.fullmatch(line) or (observed and not label and _OPENING.match(line))):
            drafts.append(_Draft("" if _RULE.fullmatch(line) else f"{line}\n"))
            thinking = False
        elif kind == "thought":
            draft.think(words)
            thinking = True
        elif kind == "action input" and draft.steps:
            draft.steps[-1].action += f"[{words}]"
        elif kind.startswith("act") and words not in ("", "reset"):
            thinking = not draft.add(words)
        elif thinking:
            draft.think("" if words == "OK." else words)
        elif draft.steps:
            draft.steps[-1].observation += f"{words}\n"
        elif not (kind.startswith("act") or _RULE.fullmatch(line)):
            draft.opening += f"{words}\n"
    return [draft for draft in drafts if draft.steps]


def _from_records(file: Path) -> Iterator[Episode]:
    numbers, draft, name, last_goal = itertools.count(1), _Draft(), None, None

    def finished(draft: _Draft, place: str) -> Episode:
        if not draft.steps:
            raise UserError(f"{place}: that episode has no `action`.")
        return draft.episode(f"{file.name}/{next(numbers)}")

    place = ""
    for place, given in read_records(file):
        record = _lowered(given, place)
        whole = "steps" in record
        goal = next((record[key] for key in _GOAL_KEYS if key in record), last_goal)
        another = record.get("episode", name) != name or last_goal not in (None, goal)
        if draft.steps and (whole or another or "action" not in record):
            yield finished(draft, place)
            draft = _Draft()
        name, last_goal = record.get("episode", name), goal
        if "format" in record and whole:
            check_format(record.pop("format"), EPISODE_FORMAT, place)
            try:
                yield build(Episode, {key: value for key, value in record.items() if key not in _OF_A_ROLLOUT})
            except (UserError, TypeError) as error:
                raise UserError(f"{place} is not an exported episode: {error}") from error
            continue
        if whole and not isinstance(record["steps"], list):
            raise UserError(f"{place}: `steps` must be a list.")
        _take(draft, record, place)
        for number, step in enumerate(record.get("steps", ()), 1):
            _take(draft, _lowered(step, where := f"{place}, step {number}"), where)
        if whole and draft.steps and "reward" in record:  # The episode's total.
            draft.steps[-1].reward += record["reward"] - sum(step.reward for step in draft.steps)
        if whole or record.get("done"):
            yield finished(draft, place)
            draft = _Draft()
    if draft != _Draft():
        yield finished(draft, place)


def _lowered(record: object, place: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UserError(f"{place} should be a JSON object.")
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _take(draft: _Draft, record: dict[str, Any], place: str) -> None:
    def text(*names: str) -> str:
        name = next((name for name in names if name in record), "")
        if not isinstance(value := record.get(name, ""), str):
            raise UserError(f"{place}: `{name}` must be text, not {value!r}.")
        return value.encode(errors="replace").decode()  # Half of an emoji could be neither stored nor shown.

    reward, won = record.get("reward", 0), record.get("won", record.get("success"))
    if not (isinstance(reward, int | float) and abs(reward) < 1e12):
        raise UserError(f"{place}: `reward` must be a number, not {reward!r}.")
    for name in ("won", "success", "done"):
        if record.get(name) not in (None, True, False):
            raise UserError(f"{place}: `{name}` must be true or false, not {record[name]!r}.")
    draft.goal, draft.rewarded = draft.goal or text(*_GOAL_KEYS), draft.rewarded or "reward" in record
    draft.won = draft.won if won is None else bool(won)
    draft.think(text("thought"))
    if "action" in record:
        if not {"observation", "obs"} & record.keys():
            raise UserError(f"{place} has no `observation`. It has: {', '.join(record)}.")
        draft.add(text("action").strip(), text("observation", "obs"), float(reward))
    elif draft.steps or not {"observation", "obs", "steps", *_GOAL_KEYS} & record.keys():
        raise UserError(f"{place} has no `action`. It has: {', '.join(record) or 'nothing'}.")
    else:
        draft.opening += text("observation", "obs")
