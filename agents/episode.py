"""The records that play, credit, storage and training all share."""

from dataclasses import dataclass, field
from typing import Literal

from agents.records import require

Actor = Literal["model", "person", "expert", "random"]
Ending = Literal["won", "step limit", "context full"]
Quantization = Literal["nf4", "none"]


@dataclass(frozen=True)
class Task:
    world: str
    id: str
    goal: str
    kind: str
    scope: str
    """The home. Lessons are shared among the tasks of one scope."""


@dataclass(frozen=True)
class ModelSpec:
    """Exactly which weights act. An episode pins one, and loaded models are cached by it."""

    model: str
    revision: str | None = None
    adapter: str | None = None
    quantization: Quantization = "none"


@dataclass(frozen=True)
class AgentSettings:
    mode: Literal["choose", "write"] = "choose"
    """`choose` samples among the valid commands; `write` samples free text."""
    temperature: float = 1.0
    """0 takes the likeliest token."""
    max_steps: int = 50
    advice_limit: int = 0
    """Requests for advice that one episode may make."""
    advice_cost: float = 0.3

    def __post_init__(self) -> None:
        require(self.temperature >= 0, "temperature cannot be negative.")
        require(self.max_steps >= 1, "max_steps must be at least 1.")
        require(self.advice_limit >= 0, "advice_limit cannot be negative.")
        require(self.advice_cost >= 0, "advice_cost cannot be negative.")


@dataclass(frozen=True)
class Choice:
    """A token that the model chose. Forced tokens have no Choice, and so no gradient."""

    index: int
    """Its position in `Sample.ids`."""
    logprob: float
    allowed: tuple[int, ...] | None = None
    """The tokens that the probability was renormalised over; None is the whole vocabulary."""


@dataclass(frozen=True)
class Sample:
    """One turn of a policy: what was added to its context, then what it wrote. Scripted policies leave no ids."""

    prompt: str
    text: str
    prompt_ids: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    choices: tuple[Choice, ...] = ()


@dataclass(frozen=True)
class Recalled:
    """A memory entry that was put into the context."""

    id: int
    text: str
    similarity: float


@dataclass
class Advice:
    """A SeekAdvice request, filled in as it is answered and reflected on."""

    question: str
    answer: str | None = None
    """Verbatim. None while the request waits; empty when it was declined."""
    adviser: Actor | None = None
    entry: int | None = None
    """Where the memory bank keeps it."""
    reflection: Sample | None = None
    lesson: str | None = None
    """The reflection's text, if it kept the advice's fact."""


@dataclass
class Step:
    """A command sent to the world or, when `advice` is set, a request for advice."""

    actor: Actor
    action: str
    observation: str = ""
    admissible: tuple[str, ...] = ()
    """The valid commands after this step."""
    reward: float = 0.0
    sample: Sample | None = None
    advice: Advice | None = None


@dataclass
class Episode:
    task: Task
    observation: str
    admissible: tuple[str, ...]
    settings: AgentSettings = field(default_factory=AgentSettings)
    seed: int = 0
    model: ModelSpec | None = None
    recalled: tuple[Recalled, ...] = ()
    steps: list[Step] = field(default_factory=list)
    ending: Ending | None = None

    @property
    def moves(self) -> list[Step]:
        """The steps that reached the world. Only these count towards the step limit and EFCA's window."""
        return [step for step in self.steps if step.advice is None]

    @property
    def requests(self) -> list[Advice]:
        return [step.advice for step in self.steps if step.advice is not None]

    @property
    def samples(self) -> list[Sample]:
        """Every turn of the policy in order. End to end, they are its context."""
        pairs = ((step.sample, step.advice.reflection if step.advice else None) for step in self.steps)
        return [turn for pair in pairs for turn in pair if turn is not None]

    @property
    def success(self) -> bool:
        return self.ending == "won"

    @property
    def score(self) -> float:
        return sum((step.reward for step in self.steps), 0.0)

    @property
    def advice_paid(self) -> float:
        return self.settings.advice_cost * len(self.requests)

    @property
    def total_score(self) -> float:
        return self.score - self.advice_paid
