"""Which agent plays which tasks. The command line, the forms, a run and the Python API all fill in these two records.

A field that is None gets its value here, from the adapter and the world.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from agents.agile.advisers import ENDPOINT_COST, Adviser, adviser_chain
from agents.agile.asking import usual_threshold
from agents.agile.executor import Executor
from agents.agile.players import CHECKS, NEAREST, Player, PlayerName, Script, load
from agents.episode import AgentSettings, Mode, ModelSpec, Quantization, Style
from agents.errors import require
from agents.evaluation.harness import Agent
from agents.knowledge.network import threshold_for
from agents.models.embedder import Embedder, SentenceEmbedder
from agents.models.endpoint import MAX_TOKENS, check_url
from agents.models.spec import resolve, usual_settings
from agents.worlds import DEFAULT_WORLD, listing_of, task_source
from agents.worlds.listing import FEW_STEPS
from agents.worlds.protocol import TaskSource

NO_ADVICE = "off"


@dataclass(frozen=True)
class TaskSpec:
    world: str = DEFAULT_WORLD
    data: str | None = None
    """The folder or file that the world reads."""
    where: dict[str, str] = field(default_factory=dict)
    """Filters, such as {"kind": "heat,cool"}."""
    split: str | None = None
    """None is the world's own held-out split."""
    seed: int = 0
    """Fixes the tasks, their order and the sampling."""

    def __post_init__(self) -> None:
        require(self.seed >= 0, "seed cannot be negative.")

    def source(self) -> TaskSource:
        return task_source(self.world, self.data, self.where)

    def pick(self, source: TaskSource, limit: int | None = None) -> list[str]:
        """Return the ids of the first `limit` tasks of `source`, which `self.source()` gave."""
        return source.pick(self.split or source.default_split, self.seed, limit)


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """A field that does not apply is ignored, as the adapter of a script is. `refuse_unused` objects to it."""

    policy: Literal["model", Script] = "model"
    style: Style = AgentSettings.style

    model: str | None = None
    """A Hub id, a folder, or a name on the endpoint. None is the adapter's base model."""
    revision: str | None = None
    adapter: str | None = None
    """A folder, a starter or "none". None is the world's starter, or no adapter if `model` is another."""
    quantization: Quantization | None = None
    endpoint: str | None = None

    mode: Mode | None = None
    temperature: float = 0.0
    briefing: bool | None = None
    tool_calls: bool | None = None
    """None is native calls for an endpoint, except in a world that is made for code."""
    window: int | None = None
    max_steps: int | None = None
    max_tokens: int = AgentSettings.max_tokens
    max_context: int = AgentSettings.max_context

    memory: bool | None = None
    """None gives a model a memory, and a script none."""
    reflection: bool = AgentSettings.reflection

    advice: str | None = None
    """Who is asked in turn, as in "endpoint,person", or "off". None is the expert for questions, and off in a game."""
    advice_limit: int | None = None
    ask_below: float | None = None
    """None is 1 less the cost of asking for an adapter that points, and 0 for any other model."""
    wrong_in_100: float | None = None
    """How many questions in a hundred may get a wrong answer. It sets the threshold, unless `ask_below` does."""
    advice_cost: float | None = None
    person_cost: float | None = None
    endpoint_cost: float = ENDPOINT_COST
    adviser_url: str | None = None
    adviser_model: str | None = None
    adviser_max_tokens: int = MAX_TOKENS

    def __post_init__(self) -> None:
        require(self.adviser_max_tokens >= 1, "The advising model's reply limit must be at least 1 token.")
        require(0 <= (self.wrong_in_100 or 0) <= 100, "Wrong answers in a hundred must be from 0 to 100.")
        for url in filter(None, (self.endpoint, self.adviser_url)):
            check_url(url)  # A spec may be stored, whether or not they are in use.

    def player(self, world: str) -> PlayerName:
        """Return the script's name, or exactly which weights play."""
        return self._model(world) if self.policy == "model" else self.policy

    def weights(self, world: str) -> ModelSpec | None:
        return self._model(world) if self.policy == "model" else None

    def _model(self, world: str) -> ModelSpec:
        if self.endpoint:
            return resolve(self.model, endpoint=self.endpoint)
        listing = listing_of(world)
        may_ask = self.style == "agile" and self.advice_limit != 0 and self._adviser_names(world) != NO_ADVICE
        starter = listing.starter()
        if listing.advised_starter and may_ask and (self.max_steps or AgentSettings.max_steps) <= FEW_STEPS:
            starter = listing.advised_starter
        weights = resolve(self.model, self.adapter, self.quantization, starter=starter)
        return replace(weights, revision=self.revision or weights.revision)

    def settings(self, world: str) -> AgentSettings:
        """Return the settings that the executor goes by in that world."""
        weights, listing = self.weights(world), listing_of(world)
        trained, questions = usual_settings(weights), listing.streaming is not None
        require(self.style == "agile" or not questions, "ReAct and Reflexion play games. AGILE answers questions.")
        require(self.policy != NEAREST or questions, "The nearest-neighbour rule answers questions, and plays no game.")
        require(self.policy != CHECKS or questions, "The checks answer questions, and play no game.")
        if self.policy == CHECKS:
            trained = replace(trained, pointing=True)
        limit = listing.advice_limit if self.advice_limit is None else self.advice_limit
        tool_calls = self._calls_natively(world, trained)
        experts_cost = self.costs(world)["expert"]
        return AgentSettings(
            mode="write" if weights and weights.endpoint else self.mode or AgentSettings.mode,
            temperature=self.temperature,
            max_steps=AgentSettings.max_steps if self.max_steps is None else self.max_steps,
            advice_limit=limit if self.style == "agile" and self._adviser_names(world) != NO_ADVICE else 0,
            advice_cost=self._first_cost(world, otherwise=experts_cost) if trained.stays else experts_cost,
            reflection=self.reflection,
            ask_below=self._threshold(world, trained) if self.ask_below is None else self.ask_below,
            pointing=trained.pointing,
            stays=trained.stays,
            briefing=trained.briefing or tool_calls if self.briefing is None else self.briefing,
            tool_calls=tool_calls,
            window=trained.window if self.window is None else self.window,
            max_context=self.max_context,
            max_tokens=self.max_tokens,
            style=self.style,
        )

    def _calls_natively(self, world: str, trained: AgentSettings) -> bool:
        if self.tool_calls is not None:
            return self.tool_calls
        served = bool(self.endpoint) and self.policy == "model" and not listing_of(world).prefers_code
        return (served or trained.tool_calls) and self.briefing is not False

    def _threshold(self, world: str, trained: AgentSettings) -> float:
        if self.wrong_in_100 is not None and trained.pointing and listing_of(world).has_sources:
            return threshold_for(self.wrong_in_100)
        return usual_threshold(listing_of(world), trained, self._first_cost(world, otherwise=1.0))

    def _first_cost(self, world: str, otherwise: float) -> float:
        """Return what the first adviser charges, or `otherwise` if nobody is asked."""
        first = self._adviser_names(world).partition(",")[0].strip()
        return self.costs(world).get(first, otherwise)

    def costs(self, world: str) -> dict[str, float]:
        """Return what each kind of adviser charges."""
        expert = listing_of(world).advice_cost if self.advice_cost is None else self.advice_cost
        person = expert if self.person_cost is None else self.person_cost
        return {"expert": expert, "person": person, "endpoint": self.endpoint_cost}

    def advisers(self, world: str, ask: Callable[[Executor], str] | None = None) -> list[Adviser]:
        """Return the chain of advisers. `ask` reaches the person at once; without it, a request to them waits."""
        if (names := self._adviser_names(world)) == NO_ADVICE:
            return []
        endpoint = self.adviser_url or "", self.adviser_model or ""
        return adviser_chain(names, self.costs(world), endpoint, ask, self.adviser_max_tokens)

    def _adviser_names(self, world: str) -> str:
        return self.advice or listing_of(world).usual_adviser

    def load(
        self,
        tasks: TaskSpec,
        load_player: Callable[[PlayerName], Player] = load,
        embedder: Embedder | None = None,
        ask: Callable[[Executor], str] | None = None,
    ) -> Agent:
        """Return the agent, ready to play. Every field is checked before a model is loaded."""
        settings, advisers = self.settings(tasks.world), self.advisers(tasks.world, ask)
        wants_memory = self.policy in ("model", NEAREST, CHECKS) if self.memory is None else self.memory
        embedder = (embedder or SentenceEmbedder()) if wants_memory and settings.can_learn else None
        return Agent(load_player(self.player(tasks.world)), settings, advisers, embedder, tasks.seed)

    def refuse_unused(self, world: str) -> None:
        """Refuse fields that would be ignored. This is for typed options, since a form's controls all have values."""
        require(
            self.policy == "model" or not (self.model or self.adapter or self.endpoint),
            f"--policy {self.policy} is a script and uses no model. Leave out --model and --adapter.",
        )
        if self.endpoint:
            require(self.mode != "choose", "An endpoint cannot be held to the valid commands, so its mode is write.")
            resolve(self.model, self.adapter, self.quantization, self.endpoint)
        self.settings(world)
        if self._adviser_names(world) == NO_ADVICE:
            require(not (self.ask_below or self.advice_limit), "It needs someone to ask. Add --advice expert.")
        else:
            require(self.style == "agile", "ReAct and Reflexion take no advice. Switch it off.")
