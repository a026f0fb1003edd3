"""Tells the agent where a thing is, in wordings that it was not trained on, and sees what it makes of that.

python -m benchmarks.following_advice [--split valid] [--episodes 120] [--adapter A]
"""

import argparse
import itertools
import json
from random import Random

from agents.agile.executor import Executor
from agents.agile.players import ModelPlayer
from agents.episode import AgentSettings
from agents.evaluation.intervals import wilson
from agents.models.loading import load_for_play
from agents.models.request import NeedTokens
from agents.models.spec import resolve
from agents.worlds import task_source
from agents.worlds.household.scene import type_of
from agents.worlds.household.world import Household

# Written by a model for this check. None is among the wordings that the expert, and so the warm start, uses.
WORDINGS = {
    "valid": (
        "Dad shoved it somewhere around {place} yesterday",
        "odds are it's hiding by {place}",
        "{place}, unless the cat got to it",
        "I'd peek at {place} first if I were you",
    ),
    "test": (
        "The cleaner told me she put the {thing} away at {place}.",
        "walk over to {place} and it'll be staring at you",
        "Ugh, again? {place}. Same as every time.",
        "If memory serves, {place} has what you're after.",
        "i spotted one near {place} about an hour ago",
        "Your {thing} awaits you at {place}, my friend!",
        "Anything like that normally winds up around {place}.",
        "Skip {other}; what you need is at {place}.",
        "Honestly I would bet money on {place}",
        "Someone tidied up earlier, so it should be back at {place} by now.",
    ),
}


def told(world: Household, wording: str, rng: Random) -> tuple[str, str]:
    """The receptacle that holds the goal's thing, and advice that names it: by its type alone, if that is enough."""
    names, thing = [receptacle.name for receptacle in world.scene.receptacles], world.scene.goal.thing
    place = next(min(each.inside) for each in world.scene.things if each.type == thing)
    others = [type_of(name) for name in names if type_of(name) != type_of(place)]
    called = f"the {type_of(place)}" if len(others) == len(names) - 1 else place
    return place, wording.format(thing=thing, place=called, other=f"the {rng.choice(others)}")


def take_turn(executors: list[Executor], player: ModelPlayer, must_ask: bool = False) -> None:
    turns = [(executor, need) for executor in executors if isinstance(need := executor.need(must_ask), NeedTokens)]
    for (executor, _), sample in zip(turns, player.respond(turns), strict=True):
        executor.accept(sample, player.actor)


def share(hits: list[bool]) -> dict[str, object]:
    return {"hits": sum(hits), "of": len(hits), "interval": [round(end, 3) for end in wilson(sum(hits), len(hits))]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=list(WORDINGS), default="test")
    parser.add_argument("--episodes", type=int, default=120)
    parser.add_argument("--adapter")
    options = parser.parse_args()
    player, rng = ModelPlayer(load_for_play(resolve(adapter=options.adapter))), Random(0)
    source = task_source("household", None, {"size": "small,medium,large"})
    tasks = list(itertools.islice(source.task_ids(options.split), options.episodes))
    went, kept = [], []
    for start in range(0, len(tasks), 20):
        settings = AgentSettings(temperature=0, advice_limit=1)
        executors = [Executor.start(source.open(task), settings) for task in tasks[start : start + 20]]
        take_turn(executors, player, must_ask=True)
        places = []
        for executor, wording in zip(executors, itertools.cycle(WORDINGS[options.split])):
            assert isinstance(executor.world, Household)
            place, advice = told(executor.world, wording, rng)
            places.append((executor.world.scene.goal.thing, place))
            executor.answer(advice, "expert")
        take_turn(executors, player)  # The reflection.
        take_turn(executors, player)
        for executor, (thing, place) in zip(executors, places, strict=True):
            went.append(executor.episode.steps[-1].action == f"go to {place}")
            if lesson := executor.episode.requests[0].lesson:
                kept.append(f" {thing} " in lesson and lesson.rstrip(".").endswith(f" {place}"))
    stored = [index < len(kept) for index in range(len(went))]
    print(json.dumps({"went there next": share(went), "stored a lesson": share(stored), "lesson right": share(kept)}))


if __name__ == "__main__":
    main()
