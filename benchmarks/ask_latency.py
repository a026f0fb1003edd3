"""The time of one typed question, with BANKING77's 10,003 training questions as advice, and 1,000 documents.

python -m benchmarks.ask_latency BANKING77 DATA

DATA holds boolq/questions.jsonl.xz. Each document is two of its passages.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from agents.memory.entry import Source, advice_entry
from agents.worlds import task_source
from agents.worlds.questions.own import ADVICE_SCOPES, GENERAL
from agents.worlds.questions.source import as_questions
from benchmarks.checks import sets
from playground import api
from playground.workspace import Workspace
from playground.workspace.setup import DEFAULT_BANK

QUESTIONS, DOCUMENTS = 50, 1000
_CHINESE = "我上周订购的台灯还没有送到，请问可以取消订单并且退款吗？"  # noqa: RUF001


def _time(label: str, desk: api.Helpdesk, questions: Sequence[str]) -> None:
    seconds = []
    for question in questions:
        start = time.perf_counter()
        desk.ask(question, conversation="")
        seconds.append(time.perf_counter() - start)
    quartiles = [round(each, 2) for each in statistics.quantiles(seconds, method="inclusive")]
    print(f"{label}, n = {len(seconds)}: quartiles {quartiles}, most {max(seconds):.2f} s", flush=True)


def main(banking: str, data: str) -> None:
    source = as_questions(task_source("banking77", banking), "This")
    rows = sets.boolq(Path(data), "train")
    with tempfile.TemporaryDirectory() as home:
        with Workspace(Path(home)).bank(DEFAULT_BANK).entries.writing() as writer:
            for each in (*source.stream("train").questions, *source.stream("valid").questions):
                writer.add(advice_entry(ADVICE_SCOPES + GENERAL, each.text, str(each.short), "person"), [Source("")])
        folder = Path(home, "documents")
        folder.mkdir()
        for number in range(DOCUMENTS):
            sections = [f"# {row['title']}\n\n{row['passage']}\n" for row in rows[2 * number : 2 * number + 2]]
            (folder / f"{number}.md").write_text("\n".join(sections), encoding="utf-8")

        start = time.perf_counter()
        desk = api.Helpdesk(home=home, documents=folder)
        desk.ask("Who built the Panama Canal?")
        print(f"Loading the models, and indexing the bank and the documents: {time.perf_counter() - start:.0f} s")
        _time("For the advice", desk, [each.text for each in source.stream("test").questions[:QUESTIONS]])
        _time("For the documents", desk, [f"{row['question']}?" for row in rows[:QUESTIONS]])
        _time("4,000 Chinese characters", desk, [(f"{number}{_CHINESE}" * 200)[:4000] for number in range(5)])


if __name__ == "__main__":
    main(*sys.argv[1:])
