"""Runs one episode as a state machine that says what it needs next: tokens, advice or nothing.

All of its state follows from the Episode record, so an episode can be stored at any point and taken up again, many
can be batched, and a wait for a person holds no thread.
"""

from dataclasses import dataclass
from typing import Protocol, Self

from agents.agile import prompts
from agents.episode import Actor, Advice, AgentSettings, Episode, ModelSpec, Recalled, Sample, Step, Task
from agents.errors import UserError
from agents.policy.request import CacheSlot, NeedTokens
from agents.worlds.protocol import World

_SHORT_LINE_TOKENS = 32


@dataclass(frozen=True)
class NeedAdvice:
    question: str


class Memory(Protocol):
    def recall(self, task: Task) -> tuple[Recalled, ...]: ...

    def store(self, task: Task, question: str, answer: str, adviser: Actor) -> int:
        """Keep a piece of advice verbatim, and return its id."""

    def add_lesson(self, entry: int, lesson: str) -> None: ...


class Executor:
    def __init__(self, world: World, episode: Episode, memory: Memory | None = None) -> None:
        """Take up an episode. `world` is a new game of its task; the episode's moves are replayed in it."""
        for move in episode.moves:
            if world.step(move.action).observation != move.observation:
                raise UserError(f"The task {episode.task.id} has changed since this episode was played.")
        self.world = world
        self.episode = episode
        self.memory = memory
        self._cache = CacheSlot()

    @classmethod
    def start(
        cls,
        world: World,
        settings: AgentSettings,
        seed: int = 0,
        model: ModelSpec | None = None,
        memory: Memory | None = None,
    ) -> Self:
        recalled = memory.recall(world.task) if memory else ()
        return cls(
            world, Episode(world.task, world.opening, world.admissible(), settings, seed, model, recalled), memory
        )

    @property
    def unanswered(self) -> Advice | None:
        advice = self._last_advice()
        return advice if advice and advice.answer is None else None

    @property
    def unreflected(self) -> Advice | None:
        advice = self._last_advice()
        return advice if advice and advice.answer and advice.reflection is None else None

    @property
    def may_ask(self) -> bool:
        return len(self.episode.requests) < self.episode.settings.advice_limit

    def need(self, must_ask: bool = False) -> NeedTokens | NeedAdvice | None:
        """What must happen next. With `must_ask`, the policy's next turn can only be a question."""
        episode, settings = self.episode, self.episode.settings
        if episode.ending:
            return None
        if self.unanswered:
            return NeedAdvice(self.unanswered.question)
        history, text = episode.samples, prompts.unread_text(self.world, episode)
        if self.unreflected:
            return NeedTokens(history, text + prompts.LESSON_CUE, self._cache, None, 0, max_tokens=_SHORT_LINE_TOKENS)
        prompt, seed = text + prompts.ACTION_CUE, f"{episode.task.id}/{episode.seed}/{len(episode.steps)}"
        options: tuple[str, ...] = (f" {prompts.ASK}",) if self.may_ask else ()
        if not (must_ask and self.may_ask):
            if settings.mode == "write":
                return NeedTokens(history, prompt, self._cache, None, settings.temperature, seed)
            options += tuple(map(prompts.line, self.world.admissible()))
        return NeedTokens(history, prompt, self._cache, options, settings.temperature, seed, _SHORT_LINE_TOKENS)

    def accept(self, sample: Sample | None, actor: Actor) -> None:
        """Take the policy's answer to NeedTokens. None says that its context is full."""
        if sample is None:
            self.episode.ending = "context full"
        elif self.unreflected:
            self._reflect(self.unreflected, sample)
        else:
            action = prompts.parse_action(sample.text)
            if action.startswith(prompts.ASK) and self.may_ask:
                advice = Advice(action.removeprefix(prompts.ASK).strip())
                self.episode.steps.append(Step(actor, action, "", self.world.admissible(), 0.0, sample, advice))
            else:
                self.act(action, actor, sample)

    def act(self, action: str, actor: Actor, sample: Sample | None = None) -> None:
        """Send a command to the world."""
        episode = self.episode
        if episode.ending:
            raise UserError(f"This episode is over ({episode.ending}).")
        if self.unanswered:
            raise UserError("The agent is waiting for advice. Answer or decline first.")
        if self.unreflected:
            raise UserError("The agent has yet to reflect on the advice. Let it take that turn first.")
        outcome = self.world.step(action)
        episode.steps.append(Step(actor, action, outcome.observation, self.world.admissible(), outcome.reward, sample))
        if outcome.won or len(episode.moves) >= episode.settings.max_steps:
            episode.ending = "won" if outcome.won else "step limit"
            self._cache.prefix = None

    def answer(self, text: str, adviser: Actor) -> None:
        """Take the answer to NeedAdvice; an empty one declines. It is stored before any model has touched it."""
        advice = self.unanswered
        if advice is None:
            raise UserError("The agent is not waiting for advice.")
        if text.strip() and self.memory:
            advice.entry = self.memory.store(self.episode.task, advice.question, text, adviser)
        advice.answer, advice.adviser = text if text.strip() else "", adviser

    def _reflect(self, advice: Advice, sample: Sample) -> None:
        lesson = sample.text.strip()
        if self.world.supports(lesson, advice.question, advice.answer or ""):
            if self.memory and advice.entry is not None:
                self.memory.add_lesson(advice.entry, lesson)
            advice.lesson = lesson
        advice.reflection = sample

    def _last_advice(self) -> Advice | None:
        return self.episode.steps[-1].advice if self.episode.steps else None
