"""Plain-text logs, as ReAct's notebooks and LangChain print them."""

import itertools
import re

from agents.microscope.transcripts.draft import Draft

_LABEL = re.compile(
    r"(?:(action input|action|act|observation|obs|thought|final answer)(?: \d+)?:|(>))\s*(.*)", re.IGNORECASE
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Newer versions of LangChain tell a tool's output by its colour alone.
_AFTER_TOOL = re.compile(r"(?<=\x1b\[0m)\x1b\[3[^2][\d;]*m([^\x1b]*(?:\x1b\[1;3m[^\x1b]*)?)\x1b\[0m")
_BANNER = re.compile(r"> (Entering new .*chain\.\.\.|Finished (?:\w+ )?chain\.)")
_FINISH = re.compile(r"finish\[|Final Answer", re.IGNORECASE)
_RULE = re.compile(r"[-=#*]{4,}")
_OPENING = re.compile(
    r"-= Welcome|You are in the middle of a room|Question:|Your task is to:|Task:|WebShop(?:$| \[SEP\])|Instruction:",
    re.IGNORECASE,
)


def read_log(text: str) -> list[Draft]:
    text = _AFTER_TOOL.sub(r"\nObservation: \1\nThought: ", text)
    lines = [line.strip() for line in _COLOUR.sub("", text).replace("\xa0", " ").splitlines()]
    reader = _Reader(lines)
    for number in range(len(lines)):
        reader.take(number)
    return [draft for draft in reader.drafts if draft.steps]


class _Reader:
    def __init__(self, lines: list[str]) -> None:
        self.drafts = [Draft()]
        self._lines = lines
        self._labels = [None if _BANNER.fullmatch(line) else _LABEL.fullmatch(line) for line in lines]
        self._part = "observation"
        """What a line with no label goes on with: the observation, a thought, an action or its input."""
        self._action_number = self._nested = 0

    def take(self, number: int) -> None:
        line, label = self._lines[number], self._labels[number]
        if _BANNER.fullmatch(line):
            if "Entering" in line and "Agent" not in line and self.drafts[-1].steps:
                self._nested += 1
            elif self._nested:
                self._nested -= 1
            else:
                self._begin("thought" if "Entering" in line else "observation")
            return
        if self._nested:  # A tool's own chain. Its result follows as the observation.
            return
        if self._begins_episode(number):
            self._begin("observation")
        draft = self.drafts[-1]
        kind, words = ((label[1] or ">").lower(), label[3]) if label else ("", line)
        if kind == "thought":
            draft.think(words)
            self._part = "thought"
        elif kind == "final answer":
            draft.add(f"Final Answer[{words}]")
            self._part = "input"
        elif kind == "action input" and draft.steps:
            draft.steps[-1].action += f"[{words}]"
            self._part = "input"
        elif kind in (">", "act", "action"):
            self._act(number, words)
        elif self._part == "action" and not kind:
            if not words.startswith("```"):
                draft.steps[-1].action = f"{draft.steps[-1].action} {words}".strip()
        elif self._part == "input" and not kind:
            draft.steps[-1].action = draft.steps[-1].action[:-1] + (f" {words}]" if words else "]")
        elif self._part == "thought":
            draft.think("" if words == "OK." else words)
        elif draft.steps:
            self._part = "observation"
            draft.steps[-1].observation += f"{words}\n"
        elif not _RULE.fullmatch(line):
            draft.opening += f"{words}\n"

    def _begin(self, part: str) -> None:
        if self.drafts[-1].steps:
            self.drafts.append(Draft())
        self._part, self._action_number = part, 0

    def _act(self, number: int, words: str) -> None:
        """An empty action counts if the world answered it. A bare prompt at the end of a log is none."""
        following = self._next_written(number)
        answered = following is not None and self._kind(following) in ("", "obs", "observation")
        if words == "reset":
            self._begin("observation")
        elif words or (answered and not self._opens(following)):
            self._part = "observation" if self.drafts[-1].add(words) else "thought"
            self._action_number = self._number(number)
            next_label = next((self._kind(at) for at in range(number + 1, len(self._lines)) if self._labels[at]), "")
            if not words and next_label.startswith("obs"):  # The action is on the lines below its label.
                self._part = "action"

    def _begins_episode(self, number: int) -> bool:
        """A ruled line or an opening may also be part of a page. What comes before and after it decides."""
        line, steps = self._lines[number], self.drafts[-1].steps
        if not steps:
            return False
        if self._labels[number]:
            return self._number(number) == 1 < self._action_number and self._kind(number) in (
                "act",
                "action",
                "thought",
            )
        if not (_RULE.fullmatch(line) or self._opens(number)):
            return False
        later = (self._number(at) for at in range(number, len(self._lines)) if self._kind(at) in ("act", "action"))
        if self._action_number and next(later, 0) > self._action_number:
            return False
        if self._opens(number):
            ended = bool(steps[-1].observation.strip() or _FINISH.match(steps[-1].action))
            return ended and not (self._is_quoted_task(number) or self._repeats_instruction(number))
        following = self._next_written(number)
        if following is None or self._kind(following) or self._opens(following) or not self._lines[number - 1]:
            return True
        # Text under the rule goes on with the page, if that has an "Observation:" label or begins with the rule.
        labelled = next((self._kind(at) for at in range(number, -1, -1) if self._labels[at]), "").startswith("obs")
        if labelled or self._labels[number - 1]:
            return False
        # Else it does if the episode had a recognisable opening, and none comes before the next action.
        upcoming = itertools.takewhile(lambda at: not self._labels[at], range(number, len(self._lines)))
        return not _OPENING.search(self.drafts[-1].opening) or any(map(self._opens, upcoming))

    def _is_quoted_task(self, number: int) -> bool:
        """Return whether a line "Task: ..." is part of the observation above it, as on a note that the agent reads.

        With no blank line before it, it begins an episode only if the last began so too, and no colon introduces it.
        """
        previous = self._lines[number - 1]
        if not (self._lines[number].lower().startswith("task:") and previous):
            return False
        return previous.endswith(":") or not re.search(r"^task:", self.drafts[-1].opening, re.IGNORECASE | re.MULTILINE)

    def _repeats_instruction(self, number: int) -> bool:
        """WebShop puts the episode's instruction at the top of each page, right after the label."""
        line = self._lines[number]
        if not line.lower().startswith(("instruction:", "webshop")):
            return False
        following = self._next_written(number)
        words = line.partition(":")[2].strip() or ("" if following is None else self._lines[following])
        return words in self.drafts[-1].opening and bool(self._lines[number - 1])

    def _opens(self, number: int | None) -> bool:
        return number is not None and bool(_OPENING.match(self._lines[number]))

    def _kind(self, number: int) -> str:
        return (label[1] or ">").lower() if (label := self._labels[number]) else ""

    def _number(self, number: int) -> int:
        """The 2 of "Action 2:", or 0."""
        found = re.match(r"[A-Za-z]+ (\d{1,9}):", self._lines[number])
        return int(found[1]) if found else 0

    def _next_written(self, number: int) -> int | None:
        return next((at for at in range(number + 1, len(self._lines)) if self._lines[at]), None)
