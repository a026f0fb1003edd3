"""The records that play, credit, storage and training all share."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import model_validator

from agents.errors import require

MAX_STEPS = 10_000
EPISODE_FORMAT = 3
"""The version of an episode that is exported as JSON."""
ANSWER = "answer:"
"""The command that ends a question. A valid command that ends in ":", as this does, or "[" is followed by free text."""
CUT_OFF = "(cut off)"
"""What is played in place of an unfinished command, since half of one could be taken for another."""
CALLS_WORKED, CALLS_FAILED = "Worked:", "Error:"
"""In a world with tools, a step's feedback begins with one of these if its calls count for it or against it."""
STAYS_OFF = "This lesson is in memory already. It was switched off there, and stays off."
Actor = Literal["model", "person", "expert", "random", "nearest", "checks", "endpoint", "other"]
"""`endpoint` is a model that advises. A model that plays is `model`, wherever it runs. `other` played an
imported transcript."""
Ending = Literal["won", "lost", "ungraded", "step limit", "context full"]
StopReason = Literal["complete", "end_token", "length"]
"""Why a turn ended: its line or block was whole, the model ended it, or a limit or a server's filter cut it off."""
Quantization = Literal["nf4", "int8", "none"]
Device = Literal["auto", "cpu", "cuda", "mps"]
Mode = Literal["choose", "write"]
CitationKind = Literal["advice", "lesson", "passage", "row", "search"]
Style = Literal["agile", "react", "reflexion"]


@dataclass(frozen=True)
class Task:
    world: str
    id: str
    goal: str
    kind: str
    scope: str
    """Names the task's stream, such as its home or its list of questions. The tasks of a stream share a memory."""
    progress: float | None = None
    """How far through its stream the task comes, from 0 to 1, if that stream's length is known."""


@dataclass(frozen=True)
class ModelSpec:
    """Exactly which weights act. An episode pins one, and loaded models are cached by it."""

    model: str
    revision: str | None = None
    adapter: str | None = None
    quantization: Quantization = "none"
    endpoint: str | None = None
    """The URL of an OpenAI-compatible server that runs `model`. Its key is never part of a record."""


@dataclass(frozen=True, kw_only=True)
class AgentSettings:
    mode: Mode = "choose"
    """`choose` samples among the valid commands; `write` samples free text."""
    temperature: float = 1.0
    """0 takes the likeliest token."""
    max_steps: int = 50
    advice_limit: int = 0
    """Requests for advice that one episode may make."""
    advice_cost: float = 0.3
    """What the world's expert charges. For an agent that reads the cost, it is what its first adviser charges."""
    reflection: bool = True
    ask_below: float = 0.0
    """An action or answer to which the model gave less probability than this becomes a request for advice."""
    briefing: bool = False
    """Give instructions and whole observations, in the model's chat template, as an untuned model needs."""
    window: int = 0
    """If above 0, each step has a new context with this many earlier steps and the valid commands, as in the papers."""
    pointing: bool = False
    """In a world with sources, show the best of them, and let the model name one in place of writing its words."""
    stays: bool = False
    """Read the cost of advice and the steps left, and end each task with notes on all that was seen."""
    tool_calls: bool = False
    """In a world with tools, act by the model's native tool calls in place of code. It needs the briefing."""
    max_context: int = 0
    """A growing context is cleared once it has more tokens than this. 0 is the model's own limit."""
    max_tokens: int = 0
    """The most that the model may write in a turn. 0 is 96 for a local model's line, 512 for its block, and 1,024
    for an endpoint."""
    style: Style = "agile"

    def __post_init__(self) -> None:
        require(self.temperature >= 0, "temperature cannot be negative.")
        require(1 <= self.max_steps <= MAX_STEPS, f"max_steps must be from 1 to {MAX_STEPS:,}.")
        require(self.advice_limit >= 0, "advice_limit cannot be negative.")
        require(self.window >= 0 and self.max_context >= 0, "window and max_context cannot be negative.")
        require(self.max_tokens >= 0, "max_tokens cannot be negative.")
        require(self.briefing or not self.tool_calls, "Native tool calls need the briefing, which lists the tools.")
        require(self.advice_cost >= 0, "advice_cost cannot be negative.")
        require(0 <= self.ask_below <= 1, "ask_below must be between 0 and 1.")
        require(self.style == "agile" or not self.advice_limit, "ReAct and Reflexion take no advice. Switch it off.")

    @property
    def can_learn(self) -> bool:
        """Whether a memory is of use to the agent: it may ask, or it takes notes."""
        return bool(self.advice_limit) or (self.stays and self.reflection and self.style == "agile")


@dataclass(frozen=True)
class Choice:
    """A token that the model chose. Forced tokens have no Choice, and so no gradient."""

    index: int
    """The token's position in `Sample.ids`."""
    logprob: float
    allowed: tuple[int, ...] | None = None
    """The tokens that the probability was renormalised over; None is the whole vocabulary."""
    offset: int = 0
    """Where it begins in `Sample.text`."""
    entropy: float = 0.0


@dataclass(frozen=True)
class Alternative:
    """Something else that the model might have written in a turn."""

    text: str
    """A whole line with its newline, or else a beginning, which stands for all that may follow it."""
    probability: float


@dataclass(frozen=True)
class Sample:
    """One turn of a policy: what was added to its context, then what it wrote. Only a local model leaves ids."""

    prompt: str
    text: str
    prompt_ids: tuple[int, ...] = ()
    ids: tuple[int, ...] = ()
    choices: tuple[Choice, ...] = ()
    fresh: bool = False
    """Whether the context was cleared before it, so that `prompt` is all that the policy saw."""
    stop_reason: StopReason = "complete"
    alternatives: tuple[Alternative, ...] | None = None
    """Likeliest first. None if they were not recorded, as they are only in Play."""
    message: str = ""
    """For an endpoint's turn with native tool calls, its message as JSON, which is sent back to it as it came."""
    preamble: tuple[tuple[str, str], ...] = ()
    """Prompts and replies that a user's agent put before `prompt`, in a new context. `prompt_ids` begins with them."""
    usage: tuple[int, ...] = ()
    """For an endpoint's turn, the tokens that it read and wrote, if it said."""

    @model_validator(mode="before")
    @classmethod
    def _read_stored(cls, stored: object) -> object:
        """A stored turn may have the flag `cut_off` in place of a stop reason."""
        if not (isinstance(stored, dict) and "cut_off" in stored):
            return stored
        rest = {name: value for name, value in stored.items() if name != "cut_off"}
        return rest | {"stop_reason": "length"} if stored["cut_off"] else rest

    @property
    def cut_off(self) -> bool:
        """An unfinished command is never played, nor such a lesson stored."""
        return self.stop_reason == "length"


def with_preamble(turn: Sample) -> str:
    """Return all the text that was added to the policy's context before a turn."""
    return "".join(f"{prompt}\n{reply}\n" for prompt, reply in turn.preamble) + turn.prompt


def segments(turns: Iterable[Sample]) -> list[list[Sample]]:
    """Return the turns, split wherever the context was cleared, so that each part is one context."""
    parts: list[list[Sample]] = []
    for turn in turns:
        if turn.fresh or not parts:
            parts.append([])
        parts[-1].append(turn)
    return parts


@dataclass(frozen=True)
class Recalled:
    """A memory entry that was put into the context."""

    id: int
    text: str
    similarity: float
    newer: bool = False
    """Whether it was recalled as a later word that may correct another of the entries."""
    question: str = ""
    answer: str = ""
    """If the entry is advice, this is its answer, and `question` is what was asked."""
    given: float = field(default=0.0, compare=False)
    """When the entry was stored or last edited, in seconds since the epoch."""
    match: float | None = None
    """For the remembered answer that fits best, the estimated chance that it is right. 1 for this very question."""
    adviser: str = field(default="", compare=False)
    """If the entry is advice, who gave it."""

    @property
    def as_read(self) -> str:
        return f"(newer; it holds where they disagree) {self.text}" if self.newer else self.text


@dataclass(frozen=True)
class Reflection:
    sample: Sample
    text: str
    kept: bool
    """Whether it holds the fact that it was drawn from. Only then is it a lesson."""
    switched_off: bool = False
    """Whether the memory bank had this lesson already, switched off, so that it is still not recalled."""
    parts: tuple[str, ...] = ()
    """If the text is notes on several things, the lessons that were drawn from them."""

    @property
    def lessons(self) -> tuple[str, ...]:
        """What memory is given."""
        if not self.kept:
            return ()
        return self.parts or (self.text,)


@dataclass(frozen=True)
class Consultation:
    """One adviser's turn at a request."""

    adviser: Actor
    cost: float
    note: str = ""
    """Why it passed the request on, if it did."""


@dataclass
class Advice:
    """A SeekAdvice request, filled in as it is answered and reflected on."""

    question: str
    """What was asked. It is empty if the advice was volunteered."""
    probability: float | None = None
    """The model's probability of asking, or its confidence in its `draft`. None if that is not known."""
    draft: str | None = None
    """For a request that the ask rule forced, what the model would have done, if known. Otherwise it is None."""
    consulted: list[Consultation] = field(default_factory=list)
    answer: str | None = None
    """The last adviser's own words. It is None while the request waits, and empty if it was declined."""
    entry: int | None = None
    """The id under which the memory bank keeps the answer."""
    reflection: Reflection | None = None
    for_user: bool = False
    """Whether this is no request for advice, but words that wait for a user's answer. That then joins the last move."""

    @property
    def adviser(self) -> Actor:
        return self.consulted[-1].adviser

    @property
    def cost(self) -> float:
        return sum((turn.cost for turn in self.consulted), 0.0)

    @property
    def reason(self) -> str:
        """Why the agent asked, in words. Empty if its probabilities are not known."""
        if self.probability is None and self.draft is not None:
            return "It had used its moves without answering, so a rule made it ask."
        if self.probability is None:
            return ""
        if self.draft is not None:
            return f"Probability of “{self.draft}”: {self.probability:.0%}, which is under the threshold."
        return f"Probability of asking: {self.probability:.0%}."

    @property
    def as_answer(self) -> str:
        """The command that submits it as the answer to a question."""
        return f"{ANSWER} {' '.join((self.answer or '').split())}"

    @property
    def lesson(self) -> str | None:
        return self.reflection.text if self.reflection and self.reflection.kept else None


@dataclass(frozen=True)
class Citation:
    """Where an answer came from."""

    kind: CitationKind
    text: str
    place: str = ""
    """The question that was advised on, the file and heading, the product's id, or the query."""
    entry: int | None = None
    given: float | None = None
    """If the source is in memory, this is when it was stored, and `entry` is its id."""


@dataclass
class Step:
    """A command sent to the world or, when `advice` is set, a piece of advice."""

    actor: Actor
    action: str
    observation: str = ""
    admissible: tuple[str, ...] = ()
    """The valid commands after this step."""
    reward: float = 0.0
    sample: Sample | None = None
    advice: Advice | None = None
    thought: Sample | None = None
    feedback: str | None = None
    """What EFCA reads in place of the observation, in a world that gives it. With tools, it says how the calls went."""
    failure: str = ""
    """How a user's world hung or crashed at this step, which lost the episode. Such a step is never replayed."""
    reply: str = ""
    """For an answer that was pointed at, the text for the customer."""
    sources: tuple[Citation, ...] = ()
    user_words: str | None = None
    """What a person or a model answered as the user. It is part of the observation, and a replay repeats it."""

    def is_among(self, commands: Iterable[str]) -> bool:
        """Return whether it was one of these valid commands. One that ends in ":" or "[" takes any text after it."""
        if self.reply:  # The step has the answer in full, and not the command that pointed at it.
            return True
        action = self.action.strip().lower()
        for command in map(str.lower, commands):
            if action == command or (command.endswith((":", "[")) and action.startswith(command)):
                return True
        return False


@dataclass
class Episode:
    task: Task
    observation: str
    admissible: tuple[str, ...]
    settings: AgentSettings = field(default_factory=AgentSettings)
    seed: int = 0
    model: ModelSpec | None = None
    recalled: tuple[Recalled, ...] = ()
    similar: int | None = None
    """How many stored entries are similar to the task. None when the episode has no memory."""
    notes: tuple[str, ...] = ()
    """Reflexion's notes on earlier attempts at the task."""
    steps: list[Step] = field(default_factory=list)
    thought: Sample | None = None
    """A thought whose action is still to come."""
    ending: Ending | None = None
    debrief: Reflection | None = None
    """The reflection on the whole episode."""
    measures: dict[str, float] = field(default_factory=dict)
    """Scores other than the reward, such as HotpotQA's F1."""
    correction: str | None = None
    """The answer that a person gave in place of the submitted one."""
    bonus: float = 0.0
    """In training, the proxy reward for what the episode leaves in memory. It is no part of any score."""
    inherited_steps: int = 0
    """For a rollout of measured credit, how many of its first steps are those of the rollout that it branched from."""
    notebook: bool = False
    """Whether its actions are code or tool calls, and its observations their output."""
    system_message: str = ""
    """The instructions that came with the task in the system's role."""

    @property
    def moves(self) -> list[Step]:
        """The steps that reached the world. Only these count towards the step limit and EFCA's window."""
        return [step for step in self.steps if step.advice is None]

    @property
    def advice(self) -> list[Advice]:
        return [step.advice for step in self.steps if step.advice is not None]

    @property
    def requests(self) -> list[Advice]:
        """The advice that the agent asked for."""
        return [advice for advice in self.advice if advice.question]

    @property
    def relayed(self) -> Advice | None:
        """The advice that the last step handed on as the answer to a question. That step was no choice of anyone's."""
        advice = self.steps[-2].advice if len(self.steps) > 1 and not self.steps[-1].sample else None
        return advice if advice and advice.question and self.steps[-1].action == advice.as_answer else None

    @property
    def reply(self) -> str:
        """For a question, the answer if it is a person's words or a source's. It is plain text, and never parsed."""
        if self.relayed:
            return (self.relayed.answer or "") if self.relayed.adviser == "person" else ""
        if not (self.ending and self.steps):
            return ""
        last = self.steps[-1]
        command, _, text = last.action.strip().partition(":")
        if last.actor == "person" and not last.reply and f"{command.lower()}:" == ANSWER:
            return text.strip()
        return last.reply

    @property
    def samples(self) -> list[Sample]:
        """Every turn of the policy in order."""
        turns: list[Sample | None] = []
        for step in self.steps:
            reflection = step.advice.reflection if step.advice else None
            turns += [step.thought, step.sample, reflection.sample if reflection else None]
        return [turn for turn in (*turns, self.thought, self.debrief.sample if self.debrief else None) if turn]

    @property
    def success(self) -> bool:
        return self.ending == "won"

    @property
    def failure(self) -> str:
        """How the world hung or crashed, if that is what ended the episode."""
        return next((step.failure for step in self.steps if step.failure), "")

    @property
    def score(self) -> float:
        return sum((step.reward for step in self.steps), 0.0)

    @property
    def advice_paid(self) -> float:
        return sum((turn.cost for advice in self.advice for turn in advice.consulted), 0.0)

    @property
    def total_score(self) -> float:
        return self.score - self.advice_paid
