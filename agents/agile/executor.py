"""Runs one episode as a state machine that says what it needs next: tokens, advice or nothing.

The executor keeps all its state in the Episode. To resume one, it replays the actions in a fresh world. Many can be
batched, and a wait for a person holds no thread.
"""

import copy
import logging
from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self

from agents.agile import native_calls, prompts
from agents.episode import (
    CALLS_FAILED,
    CUT_OFF,
    Actor,
    Advice,
    AgentSettings,
    Consultation,
    Ending,
    Episode,
    ModelSpec,
    Recalled,
    Reflection,
    Sample,
    Step,
    segments,
)
from agents.errors import GameFailed, UserError
from agents.models.request import BLOCK_TOKENS, LINE_TOKENS, CacheSlot, NeedTokens
from agents.models.system_message import as_plain_text
from agents.words import answers, is_non_answer
from agents.worlds.abilities import MemoryPlan, Pointer
from agents.worlds.protocol import Outcome, World

Phase = Literal["think", "act", "wait for advice", "reflect", "done"]
"""What comes next. Only ReAct and Reflexion think. A reflection is on advice, or on an episode that has ended."""
MAX_CHARACTERS = 100_000
_SENTENCE_TOKENS = 48
_CHARACTERS_PER_TOKEN = 3  # Low for English, so that an estimate errs towards clearing early.


@dataclass(frozen=True)
class NeedAdvice:
    question: str


class Memory(Protocol):
    def recall(self, text: str, plan: MemoryPlan) -> tuple[tuple[Recalled, ...], int]:
        """The nearest entries, and how many are similar."""

    def store_advice(self, scope: str, task: str, question: str, answer: str, adviser: Actor) -> int | None:
        """Keep a piece of advice verbatim, and return its id."""

    def store_lesson(self, scope: str, task: str, key: str, lesson: str, advice: int | None) -> int | None: ...

    def is_off(self, entry: int) -> bool: ...

    def mark_advice(self, entry: int, right: bool) -> None:
        """Switch a piece of advice and its lessons off, or on again."""

    def retire_if_outdated(self, entry: int, correction: str) -> None:
        """Switch off what an answer was taken from, if the correction is a newer form of it."""


class ReplayDiffers(UserError):
    """A new game of an episode's task does not go as the episode did."""


def check_opening(world: World, episode: Episode) -> None:
    """Refuse a new game that is not the episode's task.

    A question is known by its words alone. How its table is shown may differ, as no later step depends on that.
    """
    if world.relays:
        same = world.task.goal == episode.task.goal
    else:  # An episode of an earlier format has its system message in its first observation.
        played = as_plain_text(episode.system_message) + episode.observation
        same = as_plain_text(world.system_message) + world.opening == played
    if not same:
        raise _changed(episode)


def check_replayed(world: World, episode: Episode, move: Step, observation: str) -> None:
    """Refuse a game that answers one of the episode's moves differently."""
    if observation != move.observation and not world.relays:
        raise _changed(episode)


def _changed(episode: Episode) -> UserError:
    other = ", or its tools answer differently each time, as with a clock or a uuid" * episode.notebook
    return ReplayDiffers(f"The task {episode.task.id} has changed since this episode was played{other}.")


class Executor:
    def __init__(self, world: World, episode: Episode, memory: Memory | None = None) -> None:
        """Take up an episode. `world` is a new game of its task; the episode's moves are replayed in it."""
        check_opening(world, episode)
        for move in episode.moves:
            if not move.failure:
                check_replayed(world, episode, move, world.step(move.action).observation)
        self.world = world
        self.episode = episode
        self.memory = memory if episode.similar is not None else None
        self.debriefs = True
        """Whether the policy reflects when the episode ends. That cannot change its outcome."""
        self.trusts_person = True
        """Whether a person's answer to a question is right, whatever its gold answer says."""
        self.skipped_draws = 0
        """Added to the step number in the sampler's seed, so that both sides of a paired test get the same numbers."""
        self._cache = CacheSlot()
        self._full = False

    @classmethod
    def start(
        cls,
        world: World,
        settings: AgentSettings,
        seed: int = 0,
        model: ModelSpec | None = None,
        memory: Memory | None = None,
    ) -> Self:
        """GetQuestion and RetrieveMemory, in an empty context."""
        episode = Episode(world.task, world.opening, world.admissible(), settings, seed, model)
        episode.notebook, episode.system_message = world.shown_as_notebook, world.system_message
        if memory and world.memory_plan and settings.style == "agile":
            plan = replace(world.memory_plan, best_answer=prompts.evidence_of(world, episode) is not None)
            episode.recalled, episode.similar = memory.recall(world.task.goal, plan)
        return cls(world, episode, memory)

    def copy(self) -> Self:
        twin, steps = copy.copy(self), self.episode.steps
        twin.world, twin._cache = self.world.copy(), CacheSlot()
        twin.episode = replace(self.episode, steps=steps[:-1] + copy.deepcopy(steps[-1:]))
        twin.episode.measures = dict(self.episode.measures)
        return twin

    @property
    def unanswered(self) -> Advice | None:
        advice = self._last_advice()
        return advice if advice and advice.answer is None else None

    @property
    def unreflected(self) -> Advice | None:
        advice, episode = self._last_advice(), self.episode
        # After a relayed answer a lesson could only serve later questions, so it takes a memory to be worth writing.
        wanted = episode.settings.reflection and (episode.similar is not None or not self.world.relays)
        return advice if wanted and advice and advice.answer and not (advice.reflection or episode.ending) else None

    @property
    def phase(self) -> Phase:
        episode = self.episode
        if episode.ending:
            return "reflect" if self._debrief_is_due() else "done"
        if self.unanswered:
            return "wait for advice"
        if self.unreflected:
            return "reflect"
        return "think" if episode.settings.style != "agile" and not episode.thought else "act"

    def _debrief_is_due(self) -> bool:
        episode, plan = self.episode, self.world.memory_plan
        if episode.ending == "context full" or episode.failure or episode.debrief or not self.debriefs:
            return False
        if episode.settings.style == "reflexion":
            return not episode.success
        return bool(plan and plan.debrief and episode.settings.reflection and episode.similar is not None)

    @property
    def may_ask(self) -> bool:
        return len(self.episode.requests) < self.episode.settings.advice_limit

    @property
    def calls_natively(self) -> bool:
        return native_calls.in_use(self.world, self.episode.settings)

    @property
    def commands(self) -> list[str]:
        """The valid commands, as the policy writes them."""
        if evidence := prompts.evidence_of(self.world, self.episode):
            return evidence.commands()
        return [self.world.compact_command(command) for command in self.world.admissible()]

    @property
    def _clearing(self) -> bool:
        """Whether the policy's next turn begins a new context. A reflection, and the action after a thought, go on."""
        settings = self.episode.settings
        if self.phase == "reflect" or self.episode.thought:
            return False
        used = sum(map(_tokens, self._context()))
        return bool(settings.window or self._full or 0 < settings.max_context < used)

    def _context(self) -> list[Sample]:
        return (segments(self.episode.samples) or [[]])[-1]

    def need(self, must_ask: bool = False) -> NeedTokens | NeedAdvice | None:
        """What must happen next. With `must_ask`, the policy's next turn can only be a question."""
        episode, settings = self.episode, self.episode.settings
        if self.phase == "done":
            return None
        if self.unanswered:
            return NeedAdvice(self.unanswered.question)
        if self._clearing:
            history, text = [], prompts.recap(self.world, episode)
        else:
            history, text = self._context(), prompts.unread_text(self.world, episode)
        seed = f"{episode.task.id}/{episode.seed}/{len(episode.steps) + self.skipped_draws}"
        need = NeedTokens(history, text, self._cache, None, settings.temperature, seed, chat=settings.briefing)
        sentence = settings.max_tokens or _SENTENCE_TOKENS
        if self.phase == "reflect":
            closing = prompts.NOTE_CUE if settings.style == "reflexion" else prompts.DEBRIEF_CUE
            cue = closing if episode.ending else prompts.LESSON_CUE
            return replace(need, prompt=text + cue, temperature=0, max_tokens=sentence)
        if self.phase == "think":
            need = replace(need, is_complete=prompts.ends_thought, stop_before=prompts.AFTER_THOUGHT)
            return replace(need, prompt=text + prompts.THOUGHT_CUE, seed=f"{seed}/t", max_tokens=sentence)
        options, limit = self._options(must_ask), LINE_TOKENS
        if options is None and self.calls_natively:
            need = replace(need, is_complete=prompts.ends_calls, stop_before=native_calls.AFTER_CALLS)
            limit = BLOCK_TOKENS
        elif options is None and self.world.takes_blocks:
            need, limit = replace(need, is_complete=prompts.ends_block), BLOCK_TOKENS
        elif options is None:
            need = replace(need, is_complete=prompts.ends_command)
        text = prompts.with_action_cue(text, self.calls_natively)
        return replace(need, prompt=text, options=options, max_tokens=settings.max_tokens or limit)

    def _options(self, must_ask: bool) -> tuple[str, ...] | None:
        if must_ask and self.may_ask:
            return self.lines()[:1]
        return None if self.episode.settings.mode == "write" or not self.commands else self.lines()

    def lines(self) -> tuple[str, ...]:
        """All that the policy may validly write now. A request comes first."""
        ask = prompts.line(prompts.ASK) if self.world.relays else prompts.option(prompts.ASK)
        return (*([ask] if self.may_ask else []), *map(prompts.option, self.commands))

    def request_line(self, question: str) -> str:
        """A request for advice as the policy writes it. One that hands over the whole task needs no words."""
        return prompts.ASK if self.world.relays else f"{prompts.ASK} {question}"

    def accept(self, sample: Sample | None, actor: Actor) -> None:
        """Take the policy's answer to NeedTokens. None says that its context is full, which clears it."""
        episode, clearing = self.episode, self._clearing
        sample, self._full = sample and replace(sample, fresh=clearing), False
        if self.phase == "reflect":
            self._reflect(sample or Sample("", ""))
        elif sample is None and (clearing or not episode.steps):
            self._stop("context full")
        elif sample is None:
            episode.thought, self._full = None, True
        elif self.phase == "think":
            episode.thought = sample
        else:
            self._take_turn(sample, actor)

    def _take_turn(self, sample: Sample, actor: Actor) -> None:
        world = self.world
        action, asks = prompts.parse_turn(world, sample.text, self.may_ask, self.calls_natively)
        evidence = prompts.evidence_of(world, self.episode)
        sure = prompts.confidence(world, sample, asks, evidence)
        pointer = evidence.pointers.get(action) if evidence else None
        if asks:
            words = "" if world.relays or sample.cut_off else action.removeprefix(prompts.ASK).strip()
            self._add_advice(actor, action, Advice(words or world.usual_question, sure), sample)
        elif sample.cut_off:
            self.act(CUT_OFF, actor, sample)
        elif self.may_ask and sure is not None and sure < self.episode.settings.ask_below:
            asking = self.request_line(world.usual_question)
            self._add_advice(
                actor, asking, Advice(world.usual_question, sure, draft=pointer.reply if pointer else action)
            )
        elif pointer:
            self._point(pointer, actor, sample)
        else:
            self.act(evidence.respelt(action) if evidence else world.expand_command(action), actor, sample)

    def answer_exact_repeat(self) -> None:
        """Give the adviser's earlier answer, if it is the policy's turn and this very question has had one.

        Call it before a model's turn. The step is the nearest-neighbour rule's, and has no tokens to train on.
        """
        if self.phase != "act":
            return
        evidence = prompts.evidence_of(self.world, self.episode)
        if evidence and evidence.settled:
            self._point(evidence.settled, "nearest")

    def _point(self, pointer: Pointer, actor: Actor, sample: Sample | None = None) -> None:
        self.act(pointer.command, actor, sample)
        self.episode.steps[-1].reply, self.episode.steps[-1].sources = pointer.reply, pointer.sources

    def act(self, action: str, actor: Actor, sample: Sample | None = None) -> None:
        """Send a command to the world."""
        self._check_free()
        _check_length(action, actor)
        episode = self.episode
        try:
            outcome = self.world.step(action)
            step = Step(actor, action, outcome.observation, self.world.admissible(), outcome.reward, sample)
        except GameFailed as failure:
            outcome = Outcome(str(failure), ending="lost", feedback=f"{CALLS_FAILED} {failure}")
            step = Step(actor, action, outcome.observation, sample=sample, failure=self._reported(failure))
        step.feedback, step.thought, episode.thought = outcome.feedback, episode.thought, None
        episode.steps.append(step)
        episode.measures |= outcome.measures
        episode.ending = outcome.ending
        if not episode.ending and len(episode.moves) >= episode.settings.max_steps:
            self._stop("step limit")
        if self.phase == "done":
            self._cache.prefix = None  # ClearContext

    def _stop(self, limit: Ending) -> None:
        """End the game at a limit. Its last move gets whatever the world's state has earned."""
        episode = self.episode
        episode.ending = limit
        if not episode.moves:
            return
        last = max(index for index, step in enumerate(episode.steps) if step.advice is None)
        try:
            outcome = self.world.out_of_turns()
        except GameFailed as failure:
            episode.steps[last] = replace(episode.steps[last], failure=self._reported(failure))
            episode.ending = "lost"
            return
        if outcome:
            episode.steps[last] = replace(episode.steps[last], reward=episode.steps[last].reward + outcome.reward)
            episode.measures |= outcome.measures
            episode.ending = "won" if outcome.ending == "won" else limit

    def _reported(self, failure: GameFailed) -> str:
        logging.getLogger(__name__).warning("An episode of the task %s is lost: %s", self.episode.task.id, failure)
        return str(failure)

    def answer(self, text: str, adviser: Actor, cost: float | None = None) -> None:
        """Take the answer to NeedAdvice. It is stored before any model has touched it.

        An empty one declines. So does "I don't know" where it would otherwise be sent on as a question's answer.
        """
        advice = self._waiting()
        _check_length(text, adviser)
        advice.entry = self._store(advice.question, text, adviser)
        unsure = self.world.relays and adviser != "expert" and is_non_answer(text)
        cost = self.episode.settings.advice_cost if cost is None else cost
        advice.consulted.append(Consultation(adviser, cost, text.strip() if unsure else ""))
        advice.answer = text if text.strip() and not unsure else ""
        self.relay()

    def pass_on(self, adviser: Actor, cost: float, note: str) -> None:
        """Record that an adviser had no answer. The request goes on waiting."""
        self._waiting().consulted.append(Consultation(adviser, cost, note))

    def give_up(self) -> None:
        """Decline a request that every adviser has passed on."""
        self._waiting().answer = ""

    def volunteer(self, text: str, adviser: Actor = "person") -> None:
        """Give advice that was not asked for. It is free."""
        self._check_free()
        if not text.strip():
            raise UserError("Type your advice first.")
        if self.episode.settings.style != "agile":
            raise UserError("ReAct and Reflexion take no advice. Choose the AGILE agent.")
        _check_length(text, adviser)
        question = self.world.usual_question
        entry = self._store(question if self.world.relays and answers(text, question) else "", text, adviser)
        self._add_advice(adviser, "", Advice("", consulted=[Consultation(adviser, 0.0)], answer=text, entry=entry))

    def mark(self, right: bool) -> None:
        """Grade the submitted answer by a person's word, where there is no gold answer or they overrule it."""
        if not (self.world.relays and self.episode.ending in ("won", "lost", "ungraded")):
            raise UserError("There is no answer to mark yet.")
        advice, unchanged = self.episode.relayed, right and self.episode.success
        if self.memory and advice and advice.entry is not None and not unchanged:
            self.memory.mark_advice(advice.entry, right)
        self._grade(right)

    def correct(self, text: str) -> None:
        """Mark a question's answer wrong, and store the right one for the questions to come."""
        if not text.strip() or is_non_answer(text):
            raise UserError("Type the right answer first, or just mark this one wrong.")
        if not self.memory:
            raise UserError("Memory is off, so a correction could not reach the agent. Mark the answer wrong instead.")
        _check_length(text, "person")
        self.mark(False)
        for entry in (source.entry for source in self.episode.steps[-1].sources):
            if entry is not None:
                self.memory.retire_if_outdated(entry, text)
        self._store(self.world.usual_question, text, "person")
        self.episode.correction = text

    def _grade(self, right: bool) -> None:
        self.episode.steps[-1].reward, self.episode.ending = float(right), "won" if right else "lost"

    def _reflect(self, sample: Sample) -> None:
        episode, world, lesson = self.episode, self.world, prompts.parse_sentence(sample.text)
        advice = self.unreflected
        if advice:
            kept = world.supports(lesson, advice.question or world.usual_question, advice.answer or "")
        elif episode.settings.style == "reflexion":
            kept = bool(lesson)
        else:
            kept = world.supports(lesson, world.usual_question, self._witnessed())
        kept &= not (sample.cut_off or (advice and is_non_answer(advice.answer or "")))
        reflection = Reflection(sample, lesson, kept)
        if kept and self.memory and world.memory_plan:
            scope, source = world.memory_plan.lesson_scope, advice.entry if advice else None
            entry = self.memory.store_lesson(scope, episode.task.id, world.lesson_key(lesson), lesson, source)
            reflection = replace(reflection, switched_off=entry is not None and self.memory.is_off(entry))
        if advice:
            advice.reflection = reflection
            self.relay()
        else:
            episode.debrief, self._cache.prefix = reflection, None

    def _witnessed(self) -> str:
        """The fact that the episode's own observations show, against which its closing lesson is checked."""
        try:
            witness = self.world.expert()
        except UserError:  # A game whose instruction the script cannot read.
            return ""
        for move in self.episode.moves:
            witness.observe(move.action, move.observation)
        return witness.debrief() or ""

    def relay(self) -> None:
        """SubmitAnswer with the adviser's answer, if that is due. A person is the authority, so theirs is right."""
        advice = self._last_advice()
        if self.world.relays and advice and advice.question and advice.answer and not self.unreflected:
            self.act(advice.as_answer, advice.adviser)
            if advice.adviser == "person" and (self.trusts_person or self.episode.ending == "ungraded"):
                self._grade(True)

    def _store(self, question: str, answer: str, adviser: Actor) -> int | None:
        plan = self.world.memory_plan
        if not (answer.strip() and self.memory and plan):
            return None
        return self.memory.store_advice(plan.advice_scope, self.episode.task.id, question, answer, adviser)

    def _add_advice(self, actor: Actor, action: str, advice: Advice, sample: Sample | None = None) -> None:
        self.episode.steps.append(Step(actor, action, "", self.world.admissible(), 0.0, sample, advice))

    def _check_free(self) -> None:
        if self.episode.ending:
            raise UserError(f"This episode is over ({self.episode.ending}).")
        if self.unanswered:
            raise UserError("The agent is waiting for advice. Answer or decline first.")
        if self.unreflected:
            raise UserError("The agent has yet to reflect on the advice. Let it take that turn first.")

    def _waiting(self) -> Advice:
        if self.unanswered is None:
            raise UserError("The agent is not waiting for advice.")
        return self.unanswered

    def _last_advice(self) -> Advice | None:
        return self.episode.steps[-1].advice if self.episode.steps else None


def _tokens(turn: Sample) -> int:
    """Estimated for a turn that has no token ids, as an endpoint's has not."""
    return len(turn.prompt_ids) + len(turn.ids) or len(turn.prompt + turn.text) // _CHARACTERS_PER_TOKEN


def _check_length(text: str, author: Actor) -> None:
    if author == "person" and len(text) > MAX_CHARACTERS:
        raise UserError(f"That has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
