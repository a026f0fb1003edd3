"""The time to start an ALFWorld game and to take a step, in the official engine and in ours.

Run it in the environment that `alfworld_parity` describes. A step includes the list of valid commands.
"""

import argparse
import time
from pathlib import Path
from random import Random

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

from agents.worlds.household.official import GAME_FILE, OfficialGames
from benchmarks.alfworld_parity import random_command
from benchmarks.speed.measuring import against, timed

_GAMES, _STEPS = 12, 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    source, infos = OfficialGames(folder, {}), textworld.EnvInfos(won=True, admissible_commands=True)
    rows = []
    for _, task in zip(range(_GAMES), source.task_ids("valid_seen"), strict=False):
        file, rng = next(folder.glob(f"**/{task}/{GAME_FILE}")), Random(task)
        started = time.perf_counter()
        commands = (ours := source.open(task)).admissible()
        our_start, played, our_steps = time.perf_counter() - started, ["look"], 0.0
        while len(played) <= _STEPS and not ours.won():
            played.append(random_command(commands, played, rng))
            started = time.perf_counter()
            ours.step(played[-1])
            commands = ours.admissible()
            our_steps += time.perf_counter() - started
        started = time.perf_counter()
        (official := textworld.start(str(file), infos, wrappers=[AlfredDemangler(shuffle=False)])).reset()
        their_start = time.perf_counter() - started
        their_steps = sum(timed(official.step, command) for command in played[1:])
        rows.append((our_start, their_start, our_steps / len(played[1:]), their_steps / len(played[1:])))
    columns = list(zip(*rows, strict=True))
    for name, at in (("start", 0), ("step", 2)):
        print(f"{name}: {against(columns[at], {'official': columns[at + 1]})}")


if __name__ == "__main__":
    main()
