"""Plain-text logs, as ReAct's notebooks and LangChain print them."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from agents.microscope.transcripts.draft import Draft

_LABEL = re.compile(r"(?:(action input|action|act|observation|obs|thought|final answer)(?: (\d{1,9}))?:|>)(.*)", re.I)
_SHORT_LABELS = {"act": "action", "obs": "observation"}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Newer versions of LangChain tell a tool's output by its colour alone.
_TOOL_OUTPUT = re.compile(r"(?<=\x1b\[0m)\x1b\[3[^2][\d;]*m([^\x1b]*(?:\x1b\[1;3m[^\x1b]*)?)\x1b\[0m")
_RULE = re.compile(r"[-=#*]{4,}")
_OPENING = re.compile(
    r"-= Welcome|You are in the middle of a room|Question:|Your task is to:|Task:|WebShop(?:$| \[SEP\])|Instruction:",
    re.IGNORECASE,
)


@dataclass
class _Entry:
    """A labelled line, such as "Action 2: look", and the lines below it up to the next label."""

    label: str
    number: int = 0
    words: str = ""
    below: list[str] = field(default_factory=list)
    mid_episode: bool = False
    """Whether the actions' numbers show that the episode goes on after this entry."""


def read_log(text: str) -> list[Draft]:
    """Return the episodes of a log that have at least one action."""
    drafts = [Draft()]
    for entry, following in itertools.pairwise([*_entries(text), _Entry("end")]):
        end = _end_of_episode(entry, drafts[-1])
        if entry.label != "reset":
            _take(drafts[-1], entry, entry.below[:end], following)
        if end is not None:
            if drafts[-1].steps:
                drafts.append(Draft())
            drafts[-1].opening += "".join(f"{line}\n" for line in entry.below[end:] if not _RULE.fullmatch(line))
    return [draft for draft in drafts if draft.steps]


def _lines(text: str) -> Iterator[str]:
    """Yield the lines in ReAct's form, in which the action `reset` stands for LangChain's banners."""
    text = _COLOUR.sub("", _TOOL_OUTPUT.sub(r"\nObservation: \1\nThought: ", text))
    in_episode = False
    chains_of_tools = 0  # A tool's own chain is left out. Its result follows as the observation.
    for line in map(str.strip, text.replace("\xa0", " ").splitlines()):
        if re.fullmatch(r"> Entering new .*chain\.\.\.", line):
            if chains_of_tools or (in_episode and "Agent" not in line):
                chains_of_tools += 1
            else:
                yield from ("> reset", "Thought:")
        elif re.fullmatch(r"> Finished (?:\w+ )?chain\.", line):
            if chains_of_tools:
                chains_of_tools -= 1
            else:
                in_episode = False
                yield "> reset"
        elif not chains_of_tools:
            in_episode = in_episode or line.lower().startswith("action")
            yield line


def _entries(text: str) -> list[_Entry]:
    """Group the lines under their labels. An entry labelled "reset" stands wherever an episode is sure to begin."""
    entries = [_Entry("reset")]
    last_action = 0  # Its index in `entries`.
    for line in _lines(text):
        found = _LABEL.fullmatch(line)
        if not found:
            entries[-1].below.append(line)
            continue
        label = (found[1] or "action").lower()
        entry = _Entry(_SHORT_LABELS.get(label, label), int(found[2] or 0), found[3].strip())
        if entry.label in ("action", "thought") and entry.number == 1 and entries[last_action].number > 1:
            last_action = len(entries)
            entries.append(_Entry("reset"))
        if entry.label == "action":
            for earlier in entries[last_action:]:
                earlier.mid_episode = 0 < entries[last_action].number < entry.number
            last_action = len(entries)
            if entry.words == "reset":
                entry = _Entry("reset")
        entries.append(entry)
    return entries


def _take(draft: Draft, entry: _Entry, below: list[str], following: _Entry) -> None:
    """Add an entry to an episode. `below` has those of its lines that are not the next episode's."""
    one_line = " ".join(line for line in (entry.words, *below) if line and not line.startswith("```"))
    if entry.label == "thought":
        draft.think(one_line)
    elif entry.label == "final answer":
        draft.add(f"Final Answer[{one_line}]")
    elif entry.label == "action input" and draft.steps:
        draft.steps[-1].action += f"[{one_line}]"
    elif entry.label != "action":
        _observe(draft, [entry.words, *below])
    elif not entry.words and following.label == "observation":
        draft.add(one_line)  # The action is on the lines below its label.
    elif entry.words or any(below):  # A bare prompt that the world did not answer is no action.
        draft.add(entry.words)
        _observe(draft, below)


def _observe(draft: Draft, lines: list[str]) -> None:
    """Add lines to the latest observation. After a thought they continue it, and ReAct's "OK." is dropped."""
    for line in lines:
        if not draft.thought:
            draft.observe(line)
        elif line != "OK.":
            draft.think(line)


def _end_of_episode(entry: _Entry, draft: Draft) -> int | None:
    """Return the index of the line below an entry with which the next episode begins, or None."""
    if entry.label == "reset":
        return 0
    if entry.mid_episode or not (draft.steps or entry.label in ("action", "final answer")):
        return None
    for index, line in enumerate(entry.below):
        if _RULE.fullmatch(line) and _is_separator(entry, index, draft):
            return index
        if _OPENING.match(line) and _is_new_task(entry, index, draft):
            return index
    return None


def _is_separator(entry: _Entry, index: int, draft: Draft) -> bool:
    """Return whether a line of dashes separates two episodes, and is not part of a page that the agent read."""
    after = [line for line in entry.below[index + 1 :] if line]
    if not after or _OPENING.match(after[0]) or (index > 0 and not entry.below[index - 1]):
        return True
    if entry.label == "observation" or index == 0:
        return False
    # In a log whose openings can be recognised, the next episode has one too.
    return not _OPENING.search(draft.opening) or any(map(_OPENING.match, after))


def _is_new_task(entry: _Entry, index: int, draft: Draft) -> bool:
    """Return whether a line that looks like an opening is one, and is not part of a page that the agent read."""
    if entry.label == "action input":
        return False
    unanswered_action = ""
    if entry.label == "action":
        unanswered_action = entry.words
    elif entry.label == "observation" and not entry.words:
        unanswered_action = draft.steps[-1].action
    if unanswered_action and not any(entry.below[:index]):  # The line is its observation, unless it was the last.
        return unanswered_action.lower().startswith("finish[")
    line = entry.below[index]
    previous = entry.below[index - 1] if index else entry.words
    if not previous:
        return True
    if line.lower().startswith("task:"):  # It may be quoted, as on a note.
        return not previous.endswith(":") and bool(re.search(r"(?im)^task:", draft.opening))
    if line.lower().startswith(("instruction:", "webshop")):  # WebShop repeats the instruction on each page.
        instruction = line.partition(":")[2].strip() or next(filter(None, entry.below[index + 1 :]), "")
        return instruction not in draft.opening
    return True
