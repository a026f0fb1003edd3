"""BANKING77: customers' questions of 77 kinds. All questions of a kind have one answer, made from the kind's name."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

from agents.errors import UserError, unknown
from agents.tables import read_table
from agents.worlds.filters import selected
from agents.worlds.questions.source import QuestionSource
from agents.worlds.questions.stream import Question, Stream

_VALID_QUESTIONS = 1000
_HELD_OUT = 4
"""Every fourth kind, in alphabetical order, is left out of the starter's training."""


class Banking77(QuestionSource):
    """`valid` is the end of train.csv. The filter `kinds` takes `seen` or `unseen`."""

    def __init__(self, data: Path | None, where: Mapping[str, str]) -> None:
        super().__init__(where, ("kinds",))
        if data is None or not data.exists():
            raise UserError(f"{data} does not exist." if data else "Name BANKING77's folder, or use `data download`.")
        self._folder = data if data.is_dir() else data.parent
        self._kinds = selected(where, "kinds", ("seen", "unseen"))
        self._streams: dict[str, Stream] = {}

    def stream_names(self, split: str, seed: int = 0) -> Iterator[str]:
        if split not in ("train", "valid", "test"):
            raise unknown("split", split, ("train", "valid", "test"))
        yield split

    def stream(self, name: str) -> Stream:
        if name not in self._streams:
            pairs = _read(self._folder, "test.csv" if next(self.stream_names(name)) == "test" else "train.csv")
            unseen = set(sorted({answer for _, answer in pairs}, key=str.lower)[_HELD_OUT - 1 :: _HELD_OUT])
            pairs = {"train": pairs[:-_VALID_QUESTIONS], "valid": pairs[-_VALID_QUESTIONS:]}.get(name, pairs)
            kept = [pair for pair in pairs if ("unseen" if pair[1] in unseen else "seen") in self._kinds]
            if not kept:
                raise UserError(f"{self._folder} has no such questions in the split {name}.")
            questions = [
                Question(str(number), text, "question", answer) for number, (text, answer) in enumerate(kept, 1)
            ]
            self._streams[name] = Stream("banking77", name, questions, answers_need_a_source=True)
        return self._streams[name]


def _read(folder: Path, name: str) -> list[tuple[str, str]]:
    """The official file is sorted by kind, so it is shuffled. One with questions and answers keeps its order."""
    if not (files := sorted(folder.glob(name)) or sorted(folder.glob(f"**/banking_data/{name}"))):
        raise UserError(f"{folder} has no {name}, so it is not BANKING77's data.")
    rows = read_table(files[0], ("question", "text"))
    if rows[0].get("answer"):
        return [(row.need("question"), row.need("answer")) for row in rows]
    pairs = [(row.need("text"), row.need("category").replace("_", " ").lower().rstrip("?")) for row in rows]
    return [(text, f"Please see our help page on {kind}.") for text, kind in Random(0).sample(pairs, len(pairs))]
