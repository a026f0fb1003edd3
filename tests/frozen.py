"""What must not change unnoticed: the prompts, the starter's tokens and each method's advantages.

After a change that is meant, `python -m tests.frozen` records them anew in frozen.json.
"""

import json
import os
from dataclasses import replace
from pathlib import Path
from unittest import mock

from agents.agile.executor import Executor
from agents.agile.players import NOISY, SCRIPTED, load, play_out
from agents.credit.advantages import ESTIMATORS, Group
from agents.credit.efca import Efca
from agents.credit.rollout import Rollout, make_rollout
from agents.episode import AgentSettings, Recalled
from agents.models.spec import resolve
from agents.worlds import task_source
from agents.worlds.protocol import state_keys

FILE = Path(__file__).with_suffix(".json")
WORLDS = ("household", "shop", "support")
FORMS = {"growing": {}, "window": {"window": 2}, "cleared": {"max_context": 120}}


def opened(world):
    source = task_source(world)
    return source.open(next(source.task_ids("valid", 3)))


def played(world, player, seeds, remembering=False, **settings):
    agent = AgentSettings(**{"max_steps": 8, "advice_limit": 1} | settings)
    executors = [Executor.start(opened(world), agent, seed, player.spec) for seed in seeds]
    for executor in executors if remembering else ():
        executor.episode.recalled, executor.episode.similar = (Recalled(1, "Look twice.", 0.9),), 1
    play_out(executors, player)
    return [executor.episode for executor in executors]


def prompts():
    return {
        f"{world}, {name}": [
            f"{turn.prompt}{turn.text}" for turn in played(world, SCRIPTED["expert"], [0], True, **form)[0].samples
        ]
        for world in WORLDS
        for name, form in FORMS.items()
    }


def starter_ids():
    with mock.patch.dict(os.environ, AGILE_PRECISION="fp32"):
        starter = load(resolve(), device="cpu")
    return {
        f"{world}, {mode}": [
            " ".join(str(token) for turn in episode.samples for token in turn.ids)
            for episode in played(world, starter, range(2), mode=mode, max_steps=4)
        ]
        for world in WORLDS
        for mode in ("choose", "write")
    }


def method_advantages():
    found = {}
    for world in WORLDS:
        episodes = played(world, SCRIPTED[NOISY], range(3), max_steps=10) + played(world, SCRIPTED["expert"], [0])
        episodes = [*episodes, replace(played(world, SCRIPTED["random"], [0])[0], bonus=0.05)]
        patterns, efca = opened(world).patterns, Efca(gamma=0.95, window=2)
        group = Group(
            make_rollout(each, patterns, efca, state_keys(opened(world), each).copy, [0.1 * t for t in range(20)])
            for each in episodes
        )
        for method, estimate in ESTIMATORS.items():
            table = map(Rollout.for_episode_steps, group, estimate(group).steps)
            found[f"{world}, {method}"] = [" ".join(f"{value:z.5f}" for value in row) for row in table]
    return found


if __name__ == "__main__":
    recorded = {each.__name__: each() for each in (prompts, starter_ids, method_advantages)}
    FILE.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")
