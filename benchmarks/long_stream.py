"""Time and resident memory along one long `support` stream, with memory and the expert's advice.

python -m benchmarks.long_stream [--questions 2000] [--policy model|expert]
"""

import argparse
import json
import statistics
import time

import psutil

from agents.agile.players import SCRIPTED, ModelPlayer
from agents.episode import AgentSettings
from agents.evaluation.harness import Agent, play_tasks
from agents.models.embedder import SentenceEmbedder
from agents.models.loading import load_for_play
from agents.models.spec import resolve
from agents.worlds import task_source

PARTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--policy", choices=["model", "expert"], default="model")
    options = parser.parse_args()
    source = task_source("support", None, {"length": str(options.questions), "streams": "1"})
    player = ModelPlayer(load_for_play(resolve())) if options.policy == "model" else SCRIPTED["expert"]
    agent = Agent(player, AgentSettings(temperature=0, advice_limit=1), embedder=SentenceEmbedder())
    starts: list[float] = []
    size = options.questions // PARTS

    def progress(finished: int) -> None:
        if finished == len(starts):
            starts.append(time.perf_counter())
            if (finished + 1) % size == 0:
                seconds = [end - start for start, end in zip(starts[-size:], starts[1 - size :], strict=False)]
                row = {
                    "questions": finished + 1,
                    "quartiles in s": [round(q, 3) for q in statistics.quantiles(seconds)],
                }
                print(json.dumps(row | {"resident MB": psutil.Process().memory_info().rss // 10**6}), flush=True)

    play_tasks(source, source.pick("valid", 0, None), agent, progress)


if __name__ == "__main__":
    main()
