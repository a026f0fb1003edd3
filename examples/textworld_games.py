"""TextWorld's games as a world. `--data` is a folder with train/, valid/ and test/, of games made by `tw-make`."""

import re
import threading
from collections.abc import Mapping
from typing import Any

import textworld.gym

from agents.worlds import GymWorld, Outcome, Patterns

_WANTED = textworld.EnvInfos(admissible_commands=True, policy_commands=True, won=True, max_score=True, objective=True)
_parsing = threading.Lock()  # TextWorld's parser is shared by all of its games.


class TextWorldGames(GymWorld):
    needs_data = True
    running_score = True
    patterns = Patterns(
        positive=("score has just gone up", "You (take|pick up|open|unlock|put)"),
        negative=("You can't", "not a verb I recognise", "I beg your pardon"),
    )

    def make(self, seed: int) -> Any:
        assert self.data
        games = sorted((self.data / self.split).glob("*.z8"))
        if not games:
            raise FileNotFoundError(f"no .z8 game in {self.data / self.split}")
        name = textworld.gym.register_game(str(games[seed // 3 % len(games)]), _WANTED, max_episode_steps=0)
        return textworld.gym.make(name)

    def reset(self, seed: int) -> str:
        with _parsing:
            return super().reset(seed)

    def step(self, action: str) -> Outcome:
        with _parsing:
            return super().step(action)

    def text(self, observation: Any, info: Mapping[str, Any]) -> str:
        """Without the banner and the status line."""
        self.goal = info["objective"]
        return re.sub(r"\s+", " ", observation.rpartition("$$")[2].rpartition(">")[0] or observation).strip()
