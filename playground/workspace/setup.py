"""What a person has chosen in the Play tab or the Stream tab."""

import functools
import itertools
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from agents.agile.advisers import ENDPOINT_COST, Adviser, adviser_chain
from agents.episode import AgentSettings, ModelSpec, Quantization, Style
from agents.errors import UserError, require
from agents.microscope.transcripts.draft import IMPORTED
from agents.models.endpoint import MAX_TOKENS, check_url
from agents.models.spec import STARTER, resolve, usual_settings
from agents.training.settings import Settings
from agents.worlds import task_source
from agents.worlds.household import generator
from agents.worlds.household.official import OfficialGames
from agents.worlds.protocol import TaskSource, World
from agents.worlds.questions.source import QuestionSource

DEFAULT_BANK = "default"
SHOPS = ("shop", "webshop")
Weights = Literal["auto", Quantization]
"""`auto` is the form of weights that the adapter was trained on."""


def chosen_weights(weights: Weights) -> Quantization | None:
    return None if weights == "auto" else weights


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
    """The id of an official game, or of a question."""
    task: str = ""
    """The id of a task that came from a run or a comparison. With `where`, it takes the place of the fields above."""
    where: dict[str, str] = field(default_factory=dict)

    stream: str = ""
    length: int = 200
    """The most questions to play."""
    products: str = ""
    tools: bool = True
    may_wait: int = 1
    """A stream goes on until this many of its requests are waiting for the person."""
    never_ask: bool = True
    """Whether each question is also played without advice, for the never-ask line."""

    style: Style = "agile"
    player: Literal["model", "expert", "random"] = "model"
    model: str = ""
    """Empty for the adapter's own base model."""
    adapter: str = STARTER
    quantization: Weights = "auto"
    endpoint: str = ""
    mode: Literal["choose", "write"] = "choose"
    temperature: float = 1.0
    max_steps: int = 50
    max_tokens: int = 0
    max_context: int = 0
    seed: str = ""
    """Empty for a new one in each episode."""
    memory: bool = True
    bank: str = DEFAULT_BANK
    reflection: bool = True

    advice_limit: int = 2
    ask_below: float = 0.0
    advisers: str = "person"
    person_cost: float = AgentSettings.advice_cost
    expert_cost: float = AgentSettings.advice_cost
    endpoint_cost: float = ENDPOINT_COST
    adviser_url: str = ""
    adviser_model: str = ""
    adviser_max_tokens: int = MAX_TOKENS

    def __post_init__(self) -> None:
        require(self.home >= 0 and self.number >= 0, "The home and the task number cannot be negative.")
        require(self.number < 10**6, "The task number must be under a million.")
        require(self.seed == "" or self.seed.isdecimal(), f"The seed must be a whole number, not {self.seed!r}.")
        require(self.length >= 1 and self.may_wait >= 1, "The numbers of questions and of requests must be 1 or more.")
        require(self.adviser_max_tokens >= 1, "The advising model's reply limit must be at least 1 token.")
        for url in filter(None, (self.endpoint, self.adviser_url)):
            check_url(url)  # A Setup is stored, whether or not they are in use.

    def questions(self) -> QuestionSource:
        return _questions(self.world, self.data, self.products, self.length, self.tools, _version(self.data))

    def open_world(self) -> World:
        require(self.world != IMPORTED, "An imported transcript has no world behind it, so it cannot be played again.")
        if self.task:
            return task_source(self.world, self.data, self.where).open(self.task)
        if self.stream:
            return self.questions().open(self.game or "")
        if self.world == "household":
            task = generator.task_id(self.size, self.room, self.kind, self.home, "test", self.number)
            return task_source(self.world).open(task)
        if self.world in SHOPS:
            if self.world == "webshop" and not self.data:
                raise UserError(
                    "Name the folder that holds WebShop's files and press Enter, or add them in the Data tab."
                )
            task = f"test{self.number}" if self.world == "shop" else str(self.number)
            data = self.data if self.world == "webshop" else ""
            return _shop(self.world, data, _version(data)).open(task)
        if self.world != "alfworld":
            source = task_source(self.world, self.data)
            for task in itertools.islice(source.task_ids(source.default_split), self.number, None):
                return source.open(task)
            raise UserError(f"This world has no task number {self.number}.")
        if not self.game:
            raise UserError(
                "Name the folder that holds ALFWorld's games and press Find games, or get them in the Data tab."
            )
        return task_source(self.world, self.data).open(self.game)

    def games(self) -> list[str]:
        """The playable games in `data`."""
        source = task_source("alfworld", self.data)
        assert isinstance(source, OfficialGames)
        return source.games("all")

    def next_task(self) -> Self:
        if self.world != "alfworld":
            return replace(self, number=self.number + 1)
        games = self.games()
        return replace(self, game=games[(games.index(self.game) + 1) % len(games) if self.game in games else 0])

    def agent_settings(self) -> AgentSettings:
        spec = self.model_spec()
        return replace(
            usual_settings(spec),
            mode="write" if spec and spec.endpoint else self.mode,
            temperature=self.temperature,
            max_steps=self.max_steps,
            max_tokens=self.max_tokens,
            max_context=self.max_context,
            advice_limit=self.advice_limit if self.style == "agile" else 0,
            advice_cost=self.expert_cost,
            reflection=self.reflection,
            ask_below=self.ask_below,
            style=self.style,
        )

    def chain(self) -> list[Adviser]:
        costs = {"person": self.person_cost, "expert": self.expert_cost, "endpoint": self.endpoint_cost}
        return adviser_chain(
            self.advisers, costs, (self.adviser_url, self.adviser_model), None, self.adviser_max_tokens
        )

    def model_spec(self) -> ModelSpec | None:
        if self.player != "model":
            return None
        if self.endpoint:
            return resolve(self.model, endpoint=self.endpoint)
        return resolve(self.model.strip() or None, self.adapter, chosen_weights(self.quantization))

    def after_training(self, adapter: str, settings: Settings) -> Self:
        """Play with a run's adapter where it was trained. Memory is off, so that what shows is what it learnt."""
        where = settings.filters(held_out=True) if settings.world == "household" else {}
        playable = not isinstance(task_source(settings.world, settings.data), QuestionSource)
        fixed = {key: value for key, value in where.items() if value != "any" and "," not in value}
        room, kind = fixed.get("room", self.room), fixed.get("kind", self.kind)
        if room not in generator.rooms_for(kind):
            room, kind = (room, "place") if "room" in fixed else (generator.rooms_for(kind)[0], kind)
        return replace(
            self,
            world=settings.world if playable else self.world,
            data=settings.data or "" if playable else self.data,
            game=self.game if settings.world == self.world else None,
            size=fixed.get("size", self.size),
            room=room,
            kind=kind,
            home=int(fixed.get("home", self.home)),
            player="model",
            model="",
            endpoint="",
            style="agile",
            adapter=adapter,
            quantization="none" if settings.quantization == "both" else settings.quantization,
            mode=settings.agent.mode,
            advice_limit=settings.agent.advice_limit,
            memory=False,
        )


def _version(data: str) -> int:
    """It changes when a benchmark's folder is replaced, so that what was read from the old one is not used."""
    return Path(data).stat().st_mtime_ns if data and Path(data).exists() else 0


@functools.lru_cache(maxsize=4)
def _questions(world: str, data: str, products: str, length: int, tools: bool, version: int) -> QuestionSource:
    where = {"length" if world == "support" else "first": str(length), "tools": "on" if tools else "off"}
    source = task_source(world, data, where | ({"products": products} if products else {}))
    assert isinstance(source, QuestionSource)
    return source


@functools.lru_cache(maxsize=2)
def _shop(world: str, data: str, version: int) -> TaskSource:
    return task_source(world, data)
