"""The model against a script that searches for the instruction and buys the first result, on the same tasks."""

import argparse
import json
from statistics import fmean

from agents.agile.players import ModelPlayer
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.intervals import margin
from agents.models.loading import load_for_play
from agents.models.spec import resolve
from agents.worlds import task_source
from agents.worlds.protocol import World
from agents.worlds.shop import pages


def buy_the_first(shop: World) -> float:
    results = pages.listed(pages.read(shop.step(f"search[{shop.task.goal}]").observation))
    if not results:
        return 0.0
    shop.step(f"click[{results[0][0]}]")
    return shop.step("click[buy now]").reward


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="WebShop's files. Without them, the generated shop.")
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--adapter")
    arguments = parser.parse_args()
    source = task_source("webshop" if arguments.data else "shop", arguments.data)
    tasks = source.pick(arguments.split, 0, arguments.limit)
    scores = {"buy the first": [buy_the_first(source.open(task)) for task in tasks]}
    model = ModelPlayer(load_for_play(resolve(adapter=arguments.adapter)))
    for player in (ExpertPlayer(), model):
        results = play_tasks(source, tasks, Agent(player, AgentSettings(temperature=0, max_steps=15)))
        scores[player.actor] = [result.score for result in results]
    players = {}
    for name, values in scores.items():
        gains = [ours - theirs for ours, theirs in zip(values, scores["buy the first"], strict=True)]
        players[name] = {"score": fmean(values), "score_margin": margin(values) or 0, "wins": values.count(1)}
        players[name] |= {"gain": fmean(gains), "gain_margin": margin(gains) or 0}
    print(json.dumps({"tasks": len(tasks), "players": players}, indent=2))


if __name__ == "__main__":
    main()
