"""What a person has chosen in the Play tab."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from agents.episode import AgentSettings, ModelSpec, Quantization
from agents.errors import UserError
from agents.policy.spec import STARTER, resolve
from agents.records import require
from agents.training.settings import Settings
from agents.worlds import task_source
from agents.worlds.household import generator
from agents.worlds.household.official import OfficialGames
from agents.worlds.protocol import World


@dataclass(frozen=True)
class Setup:
    world: str = "household"
    size: str = "small"
    room: str = "kitchen"
    kind: str = "place"
    home: int = 0
    number: int = 0
    data: str = ""
    game: str | None = None

    player: Literal["model", "expert", "random"] = "model"
    model: str = ""
    """Empty for the adapter's own base model."""
    adapter: str = STARTER
    quantization: Quantization = "none"
    mode: Literal["choose", "write"] = "choose"
    temperature: float = 1.0
    max_steps: int = 50
    advice_limit: int = 2
    memory: bool = True
    seed: str = ""
    """Empty for a new one in each episode."""

    def __post_init__(self) -> None:
        require(self.home >= 0 and self.number >= 0, "The home and the task number cannot be negative.")
        require(self.seed == "" or self.seed.isdecimal(), f"The seed must be a whole number, not {self.seed!r}.")

    def open_world(self) -> World:
        if self.world == "household":
            task = generator.task_id(self.size, self.room, self.kind, self.home, "test", self.number)
            return task_source(self.world).open(task)
        if not self.game:
            raise UserError("Name the folder that holds ALFWorld's games, press Find games, and pick one.")
        return task_source(self.world, self.data).open(self.game)

    def games(self) -> list[str]:
        """The playable games in `data`."""
        source = task_source("alfworld", self.data)
        assert isinstance(source, OfficialGames)
        return source.games("all")

    def next_task(self) -> Self:
        if self.world == "household":
            return replace(self, number=self.number + 1)
        games = self.games()
        return replace(self, game=games[(games.index(self.game) + 1) % len(games) if self.game in games else 0])

    def agent_settings(self) -> AgentSettings:
        return AgentSettings(self.mode, self.temperature, self.max_steps, self.advice_limit)

    def model_spec(self) -> ModelSpec | None:
        if self.player != "model":
            return None
        return resolve(self.model.strip() or None, self.adapter, self.quantization)

    def after_training(self, adapter: str, settings: Settings) -> Self:
        """Play with a run's adapter where it was trained. Memory is off, so that what shows is what it learnt."""
        where = settings.filters(held_out=True) if settings.world == "household" else {}
        fixed = {key: value for key, value in where.items() if value != "any" and "," not in value}
        room, kind = fixed.get("room", self.room), fixed.get("kind", self.kind)
        if room not in generator.rooms_for(kind):
            room, kind = (room, "place") if "room" in fixed else (generator.rooms_for(kind)[0], kind)
        return replace(
            self,
            world="household" if where else self.world,
            size=fixed.get("size", self.size),
            room=room,
            kind=kind,
            home=int(fixed.get("home", self.home)),
            player="model",
            model="",
            adapter=adapter,
            quantization="nf4" if settings.quantization == "nf4" else "none",
            mode=settings.agent.mode,
            advice_limit=settings.agent.advice_limit,
            memory=False,
        )
