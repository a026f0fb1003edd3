"""The time of one typed question, with BANKING77's 10,003 training questions as advice in the bank.

python -m benchmarks.ask_latency FOLDER
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from agents.memory.entry import Source, advice_entry
from agents.worlds import task_source
from agents.worlds.questions.own import ADVICE_SCOPES, GENERAL
from agents.worlds.questions.source import as_questions
from playground import api
from playground.workspace import Workspace
from playground.workspace.setup import DEFAULT_BANK

QUESTIONS = 100


def main(folder: str) -> None:
    source = as_questions(task_source("banking77", folder), "This")
    with tempfile.TemporaryDirectory() as home:
        with Workspace(Path(home)).bank(DEFAULT_BANK).entries.writing() as writer:
            for each in (*source.stream("train").questions, *source.stream("valid").questions):
                writer.add(advice_entry(ADVICE_SCOPES + GENERAL, each.text, str(each.short), "person"), [Source("")])
        desk, seconds = api.Helpdesk(home=home), []
        for question in source.stream("test").questions[: QUESTIONS + 1]:
            start = time.perf_counter()
            desk.ask(question.text)
            seconds.append(time.perf_counter() - start)
    first, *rest = seconds
    print(f"The first loads the models and builds the index: {first:.0f} s")
    print(
        f"The next {len(rest)}: quartiles {[round(q, 2) for q in statistics.quantiles(rest)]}, most {max(rest):.2f} s"
    )


if __name__ == "__main__":
    main(sys.argv[1])
