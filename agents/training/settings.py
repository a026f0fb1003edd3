"""The one record that describes a run. The form, the flags and the TOML files all fill it in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, Literal, Self, cast

from agents.agile.asking import usual_threshold
from agents.credit.advantages import ESTIMATORS, MEASURED, AdvantageSettings
from agents.credit.efca import Efca
from agents.episode import MAX_STEPS, AgentSettings, Device, ModelSpec, Quantization
from agents.errors import require
from agents.models.endpoint import check_url
from agents.registry import Kind
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import DEFAULT_WORLD, listing_of

MAX_K = 256
MAX_TASKS = 10_000
OWN_FILES = ("patterns", "demonstrations", "memories")
"""The settings that name a file of which a run keeps its own copy."""


@dataclass(frozen=True)
class LoopSettings:
    rollouts: int = 6
    """LOOP's K: rollouts of each task."""
    epochs: int = 2
    clip: float = 0.1
    min_advantage: float = 0.01
    """A rollout is dropped when every one of its advantages is smaller than this."""
    min_relative_advantage: float = 0.0
    """A second such limit, as a share of the iteration's largest advantage, which suits rewards of any scale."""
    sure_above: float = 1.0
    """A rollout's last turns are not trained on if each of their tokens had a probability above this. They have next
    to no gradient, and may be most of its tokens."""
    ratio: Literal["token", "turn", "trajectory"] = "token"
    max_ratio: float = 20.0
    """An iteration ends early when a token has become this many times likelier than it was when sampled."""
    cut_slow: bool = False
    """Drop the longest rollouts once 90% of those being played, and 4 of each task, have ended."""
    kl: float = 0.0
    """The weight of a penalty for leaving the base model, which is this one with the adapter switched off."""
    entropy: float = 0.0
    """The weight of a bonus for the entropy at each chosen token, which keeps the policy exploring."""
    value_weight: float = 0.5
    """The weight of the value head's squared error, in PPO."""

    def __post_init__(self) -> None:
        require(self.rollouts >= 2, "loop.rollouts must be at least 2: each rollout is compared with the others.")
        require(self.rollouts <= MAX_K, f"loop.rollouts can be at most {MAX_K}.")
        require(self.epochs >= 1, "loop.epochs must be at least 1.")
        require(0 < self.clip < 1, "loop.clip must be between 0 and 1.")
        require(self.min_advantage >= 0, "loop.min_advantage cannot be negative.")
        require(0 <= self.min_relative_advantage <= 1, "loop.min_relative_advantage must be between 0 and 1.")
        require(0 < self.sure_above <= 1, "loop.sure_above must be above 0 and at most 1.")
        require(self.max_ratio > 1 + self.clip, "loop.max_ratio must be above 1 + loop.clip.")
        require(self.kl >= 0 and self.value_weight >= 0, "loop.kl and loop.value_weight cannot be negative.")
        require(self.entropy >= 0, "loop.entropy cannot be negative.")

    def least_advantage(self, advantages: Iterable[float]) -> float:
        """Return the size of advantage that a rollout needs at some step to pass the filter, given all of them."""
        return max(self.min_advantage, self.min_relative_advantage * max(map(abs, advantages), default=0.0))


@dataclass(frozen=True)
class EvalSettings:
    """The held-out evaluations. The best adapter is picked on a split of its own, so `split` stays untouched."""

    split: str = "test"
    """Played before and after training."""
    episodes: int = 64
    tries: int = 1
    """How many times each of those tasks is played. More than one gives pass^k."""
    where: dict[str, str] = field(default_factory=dict)
    """Filters that replace those of training."""
    every: int = 0
    """Iterations between evaluations during training. 0 is none."""
    during_split: str = "valid"
    during_episodes: int = 32

    def __post_init__(self) -> None:
        require(min(self.episodes, self.during_episodes) >= 1, "An evaluation needs at least 1 episode.")
        require(self.tries >= 1, "eval.tries must be at least 1.")
        require(self.every >= 0, "eval.every cannot be negative.")
        require(not {self.split, self.during_split} & {"train", "all"}, "An evaluation's split must be held out.")


@dataclass(frozen=True)
class WarmStart:
    """Imitation before LOOP. A run that begins with an adapter skips it, unless it sets `always` or `ask_at_random`."""

    iterations: int = 0
    tasks: int = 36
    minibatch: int = 3
    learning_rate: float = 3e-4
    always: bool = False

    def __post_init__(self) -> None:
        require(self.iterations >= 0, "warm_start.iterations cannot be negative.")
        require(min(self.tasks, self.minibatch, self.learning_rate) > 0, "warm_start's other settings must be above 0.")


@dataclass(frozen=True)
class Variety:
    """Each training task draws one value from each list that is not empty, in place of the `agent` setting."""

    advice_cost: tuple[float, ...] = ()
    max_steps: tuple[int, ...] = ()
    contrasts: int = 0
    """In imitation, a first turn at which asking is an option is also shown at this many of the costs."""

    def __post_init__(self) -> None:
        require(min(self.advice_cost, default=0) >= 0, "vary.advice_cost cannot be negative.")
        require(0 <= self.contrasts <= len(self.advice_cost), "vary.contrasts must be from 0 to the number of costs.")
        in_range = all(1 <= steps <= MAX_STEPS for steps in self.max_steps)
        require(in_range, f"vary.max_steps must be from 1 to {MAX_STEPS:,}.")

    def draw(self, agent: AgentSettings, task: str) -> AgentSettings:
        """Return the settings for the task with this id."""
        rng = Random(f"vary/{task}")
        cost = rng.choice(self.advice_cost or [agent.advice_cost])
        steps = rng.choice(self.max_steps or [agent.max_steps])
        return replace(agent, advice_cost=cost, max_steps=steps)


@dataclass(frozen=True)
class Rehearsal:
    """Another world whose demonstrations join each iteration of imitation, so that the adapter keeps playing it."""

    world: str = DEFAULT_WORLD
    data: str | None = None
    where: dict[str, str] = field(default_factory=dict)
    tasks: int = 8

    def __post_init__(self) -> None:
        require(self.tasks >= 1, "rehearse.tasks must be at least 1.")

    def task_spec(self) -> TaskSpec:
        return TaskSpec(self.world, self.data, self.where | dict(listing_of(self.world).training_filters), "train")


@dataclass(frozen=True)
class Settings:
    method: Literal["loop", "imitation"] = "loop"
    seed: int = 0

    model: str | None = None
    revision: str | None = None
    """The base model's commit on the Hub. A run keeps to the one that it first loaded."""
    adapter: str | None = None
    """The adapter to start from: a folder, "starter" or "none"."""
    rank: int = 16
    """The rank of a new adapter."""
    quantization: Literal["nf4", "int8", "none", "both"] = "nf4"
    """`both`, for imitation, alternates between NF4 and plain weights, so that the adapter suits either."""
    unpack: bool = True
    """Expand a small model's quantised weights once instead of in every pass."""
    device: Device = "auto"
    processes: int = 1
    """With more than one, each has a GPU of its own, if there are any."""
    gradient_checkpointing: bool = False

    world: str = DEFAULT_WORLD
    data: str | None = None
    where: dict[str, str] = field(default_factory=dict)
    """Task filters. The value "seed" stands for the run's seed."""
    spare_steps: int | None = None
    """Limit each episode to the steps of an expert who is told where things are, plus this many."""
    rehearse: tuple[Rehearsal, ...] = ()
    demonstrations: str | None = None
    """For imitation, a file of episodes that a person played, which join each iteration."""
    teacher: Literal["expert", "memory"] = "expert"
    """Who is imitated: the world's script, or the model itself with `memories` in its context."""
    memories: str | None = None
    """For that teacher, an exported memory bank."""
    teacher_url: str | None = None
    teacher_model: str | None = None
    """With these two, the wins of this model on that endpoint are imitated, and not the world's script."""
    self_play: float = 0.0
    """The share of imitation's games that the model plays, with the expert saying what it should have done (DAgger)."""
    ask_at_random: float | None = None
    """Imitation teaches it to ask at this share of first turns, whatever it knows, as AGILE's start for RL does."""
    memory: bool = True
    """Whether the rollouts of an agent that may ask share a memory. It is the run's own."""
    patterns: str | None = None
    """A file of EFCA patterns, in place of the world's."""
    reward: str | None = None
    """A function of your own that gives LOOP's rewards, named as `advantage.method` is. Evaluations do not use it."""

    iterations: int = 20
    tasks: int = 8
    """Tasks in each iteration."""
    minibatch: int = 2
    """Tasks in each step of the optimiser."""
    micro_batch_tokens: int = 1024
    """Roughly the most tokens in one forward pass. It changes the memory needed, not the gradient."""
    side_by_side: int = 96
    """The most episodes that a process plays at once."""
    learning_rate: float = 1e-4
    max_gradient_norm: float = 1.0

    agent: AgentSettings = field(default_factory=AgentSettings)
    vary: Variety = field(default_factory=Variety)
    efca: Efca = field(default_factory=Efca)
    advantage: AdvantageSettings = field(default_factory=AdvantageSettings)
    loop: LoopSettings = field(default_factory=LoopSettings)
    warm_start: WarmStart = field(default_factory=WarmStart)
    eval: EvalSettings = field(default_factory=EvalSettings)

    def __post_init__(self) -> None:
        for name in ("rank", "iterations", "minibatch", "micro_batch_tokens", "side_by_side", "processes"):
            require(getattr(self, name) >= 1, f"{name} must be at least 1.")
        require(self.tasks >= (self.method == "loop"), "tasks must be at least 1, or 0 to imitate your play alone.")
        require(self.tasks <= MAX_TASKS, f"tasks can be at most {MAX_TASKS:,} in an iteration.")
        for name in ("learning_rate", "max_gradient_norm"):
            require(getattr(self, name) > 0, f"{name} must be above 0.")
        require(0 <= self.seed < 10**9, "seed must be between 0 and 999999999.")
        require(self.spare_steps is None or self.spare_steps >= 0, "spare_steps cannot be negative.")
        require(0 <= self.self_play <= 1, "self_play must be between 0 and 1.")
        require(self.ask_at_random is None or 0 < self.ask_at_random < 1, "ask_at_random must be between 0 and 1.")
        if self.teacher_url or self.teacher_model:
            self._check_teacher()
        require(self.agent.style == "agile", "Only the AGILE agent can be trained.")
        if self.method == "loop":
            require(not (self.rehearse or self.demonstrations), "rehearse and demonstrations are for imitation.")
            require(self.teacher == "expert", "teacher is for imitation.")
            branching = self.advantage.method == MEASURED and self.loop.cut_slow
            require(not branching, "Measured credit branches off whole rollouts, so loop.cut_slow must be off.")
            require(self.agent.temperature > 0, "agent.temperature must be above 0, or all rollouts are the same.")
            require(
                self.quantization != "both", "quantization 'both' is for imitation; LOOP needs one form of weights."
            )
        else:
            require(not self.warm_start.iterations, "warm_start is for LOOP. This run is all imitation.")
            require(not self.reward, "reward is for LOOP. Imitation has no rewards.")

    def _check_teacher(self) -> None:
        require(bool(self.teacher_url and self.teacher_model), "Give both teacher_url and teacher_model.")
        check_url(str(self.teacher_url))
        require(self.teacher == "expert", "A run has one teacher: an endpoint's model, or its memory.")
        require(self.processes == 1, "A run that learns from an endpoint has one process.")
        imitates = self.method == "imitation" or self.warm_start.iterations > 0
        require(imitates, "A teacher is for imitation. Use `warm-start`, or set warm_start.iterations.")

    @property
    def total_iterations(self) -> int:
        return self.warm_start.iterations + self.iterations

    @property
    def evaluates_in_its_home(self) -> bool:
        """Whether evaluation is in the one home of training, so that its goals repeat training goals."""
        home = self.where.get("home", "any")
        return self.world == DEFAULT_WORLD and home != "any" and self.eval.where.get("home", home) == home

    def with_usual_threshold(self) -> Self:
        """Return the settings with the ask threshold that play and evaluation would give this agent."""
        threshold = usual_threshold(listing_of(self.world), self.agent, self.agent.advice_cost)
        return replace(self, agent=replace(self.agent, ask_below=threshold))

    def with_each(self, names: Iterable[str], change: Callable[[str], object]) -> Self:
        """Return the settings with `change` applied to each of the named text settings that has a value."""
        changed: dict[str, Any] = {name: str(change(text)) for name in names if (text := getattr(self, name))}
        return replace(self, **changed)

    @property
    def functions(self) -> dict[Kind, str]:
        """The names of the user's own estimator and reward function, as far as the run has them."""
        named: dict[Kind, str] = {}
        if self.advantage.method not in ESTIMATORS:
            named["estimators"] = self.advantage.method
        if self.reward is not None:
            named["rewards"] = self.reward
        return named

    def with_function_names(self, change: Callable[[str], str]) -> Self:
        advantage = replace(self.advantage, method=change(self.advantage.method))
        return replace(self, advantage=advantage, reward=self.reward and change(self.reward))

    def imitation(self) -> Self:
        """Return the settings by which this run's iterations of imitation go."""
        if self.method == "imitation":
            return self
        taught = {name: value for name, value in vars(self.warm_start).items() if name != "always"}
        return replace(self, method="imitation", warm_start=WarmStart(), reward=None, **taught)

    def task_spec(self, held_out: bool = False) -> TaskSpec:
        """Return the tasks that the run trains on or, with `held_out`, those on which it is evaluated."""
        where = self.where | (self.eval.where if held_out else {}) | dict(listing_of(self.world).training_filters)
        where = {key: str(self.seed) if value == "seed" else value for key, value in where.items()}
        return TaskSpec(self.world, self.data, where, self.eval.split if held_out else "train", self.seed)

    def weights(self, quantization: Quantization | None = None) -> ModelSpec:
        """Return the weights that the run starts from, by default quantised as their adapter was trained."""
        spec = AgentSpec(model=self.model, revision=self.revision, adapter=self.adapter, quantization=quantization)
        return cast(ModelSpec, spec.weights(self.world))
