"""Plays the official ALFWorld engine and ours side by side, and reports every difference.

It needs the `alfworld` package, which is slow to build, so run it in a throw-away environment:

    python -m venv parity
    parity/bin/pip install alfworld==0.4.2 bm25s filelock ijson pystemmer rapidfuzz regex
    parity/bin/python -m benchmarks.alfworld_parity GAMES_FOLDER --games 5

Games are drawn from each split and task type. Every second one is first rewritten with the rules and grammar that
the package ships, so that both grammars are covered. Play mixes random commands, slips and the expert's moves.
"""

import argparse
import json
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from random import Random

import alfworld
import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler

from agents.worlds.household.official import GAME_FILE, OfficialGames
from agents.worlds.household.scene import KINDS


def in_current_grammar(game: dict[str, str], instruction: str) -> dict[str, str]:
    data = Path(alfworld.__file__).parent / "data"
    grammar = (data / "alfred.twl2").read_text().replace("UNKNOWN GOAL.", instruction)
    return game | {"pddl_domain": (data / "alfred.pddl").read_text(), "grammar": grammar}


def random_command(admissible: Sequence[str], earlier: Sequence[str], rng: Random) -> str:
    """Draw the verb first, or nearly every command would be a "go to"."""
    verb = rng.choice(sorted({command.split()[0] for command in admissible}))
    command = rng.choice([command for command in admissible if command.split()[0] == verb])
    slips = (command.upper(), f" {command} ", command[:-1], re.sub(r"\d+", "1", command), rng.choice(earlier))
    return rng.choice(slips) if rng.random() < 0.1 else command


def compare(file: Path, steps: int, rng: Random, tally: Counter[str]) -> str | None:
    """The first difference in one game, if there is any."""
    ours = OfficialGames(file, {}).open(file.name)
    expert = ours.teaching.expert()
    infos = textworld.EnvInfos(won=True, admissible_commands=True)
    official = textworld.start(str(file), infos, wrappers=[AlfredDemangler(shuffle=False)])
    state, observation = official.reset(), ours.opening
    played = ["look"]
    expert_share = rng.choice((0.0, 0.3, 0.6))
    for _ in range(steps + 1):
        expected = (state.feedback, tuple(state["admissible_commands"]), bool(state["won"]))
        found = (observation, ours.admissible(), ours.won())
        if found != expected:
            return f"after {played[1:]}\n  official: {expected}\n  ours:     {found}"
        if ours.won() or len(played) > steps:
            break
        if rng.random() < expert_share:
            command = next(iter(expert.options(ours.admissible())))
        else:
            command = random_command(ours.admissible(), played, rng)
        played.append(command)
        tally.update(["steps", command.split()[0] if command.strip() in ours.admissible() else "invalid"])
        state, observation = official.step(command)[0], ours.apply(command)
        expert.observe(command, observation)
    tally["wins"] += ours.won()
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--games", type=int, default=5, help="for each split and task type")
    parser.add_argument("--steps", type=int, default=80)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tally: Counter[str] = Counter(differences=0)
    sources = [OfficialGames(arguments.folder, {"kind": kind}) for kind in KINDS]
    for index in range(arguments.games):
        for source in sources:
            for split in ("train", "valid_seen", "valid_unseen"):
                games = list(source.task_ids(split, arguments.seed))
                task = games[index % len(games)]
                game = json.loads(next(arguments.folder.glob(f"**/{task}/{GAME_FILE}")).read_text())
                if index % 2:
                    game = in_current_grammar(game, source.open(task).task.goal)
                with tempfile.TemporaryDirectory() as scratch:
                    file = Path(scratch) / GAME_FILE
                    file.write_text(json.dumps(game))
                    difference = compare(file, arguments.steps, Random(f"{arguments.seed}/{task}"), tally)
                tally["games"] += 1
                if difference:
                    tally["differences"] += 1
                    print(f"{task} differs {difference}", flush=True)
        print(dict(tally), flush=True)
    return 1 if tally["differences"] else 0


if __name__ == "__main__":
    sys.exit(main())
