"""Runs one episode as a state machine that says what it needs next: tokens, advice or nothing.

The executor keeps all its state in the Episode. To resume one, it replays the actions in a fresh world. Many can be
batched, and a wait for a person holds no thread.
"""

import copy
import logging
from dataclasses import dataclass, replace
from typing import Self

from agents.agile import asking, native_calls, remembering, replies
from agents.agile.remembering import Memory
from agents.agile.replay import replay
from agents.agile.turns import Phase, current_context, is_context_too_long, request_turn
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
    Sample,
    Step,
)
from agents.errors import GameFailed, UserError, require
from agents.models.request import CacheSlot, NeedTokens
from agents.worlds.protocol import Outcome, World, with_users_words

MAX_CHARACTERS = 100_000


@dataclass(frozen=True)
class NeedAdvice:
    question: str


class Executor:
    def __init__(self, world: World, episode: Episode, memory: Memory | None = None) -> None:
        """Take up an episode. `world` is a new game of its task, in which the episode's moves are replayed."""
        replay(world, episode)
        self.world = world
        self.episode = episode
        self.memory = memory if episode.similar is not None else None
        self.debriefs = True
        """Whether the policy reflects when the episode ends. That cannot change its outcome."""
        self.trusts_person = True
        """Whether a person's advice counts as right where the world carries it out."""
        self.simulates_user = True
        """Whether a model that plays the user is asked. Otherwise words for the user wait for `answer`."""
        self.skipped_draws = 0
        """Added to the step number in the sampler's seed, so that both sides of a paired test get the same numbers."""
        self._cache = CacheSlot()
        self._context_was_full = False

    @classmethod
    def start(
        cls,
        world: World,
        settings: AgentSettings,
        seed: int = 0,
        model: ModelSpec | None = None,
        memory: Memory | None = None,
    ) -> Self:
        """Begin an episode in a new game, with what memory has for its task."""
        if world.wording.own_prompts:  # Nothing of ours may be added to them.
            settings = replace(settings, style="agile", mode="write", briefing=True, advice_limit=0, reflection=False)
        episode = Episode(world.task, world.opening, (), settings, seed, model)
        episode.notebook, episode.system_message = world.wording.notebook, world.wording.system_message
        world.prepare(settings, ())  # What is worth recalling depends on how the agent reads.
        plan = world.advising.memory_plan
        if memory and plan and settings.style == "agile":
            episode.recalled, episode.similar = memory.recall(plan.query or world.task.goal, plan)
        executor = cls(world, episode, memory)
        episode.admissible = world.admissible()
        if world.wording.own_prompts and not world.wording.call:  # It has returned or crashed without a call.
            executor.act("", "model")
        return executor

    def copy(self) -> Self:
        """Return an executor that goes on independently. Only the last step can still change, so the rest is shared."""
        twin, steps = copy.copy(self), self.episode.steps
        twin.world, twin._cache = self.world.copy(), CacheSlot()
        twin.episode = replace(self.episode, steps=steps[:-1] + copy.deepcopy(steps[-1:]))
        twin.episode.measures = dict(self.episode.measures)
        return twin

    @property
    def phase(self) -> Phase:
        episode = self.episode
        if episode.ending:
            return "reflect" if self.debriefs and remembering.debrief_is_due(self.world, episode) else "done"
        if self.unanswered:
            return "wait for advice"
        if self.unreflected:
            return "reflect"
        return "think" if episode.settings.style != "agile" and not episode.thought else "act"

    @property
    def unanswered(self) -> Advice | None:
        """The request that is waiting for an adviser, if there is one."""
        advice = self._last_advice()
        return advice if advice and advice.answer is None else None

    @property
    def unreflected(self) -> Advice | None:
        """The advice on which the policy is to reflect next, if there is any."""
        advice = self._last_advice()
        if not (advice and advice.answer) or advice.reflection or self.episode.ending:
            return None
        return advice if remembering.reflects_on_advice(self.world, self.episode) else None

    @property
    def may_ask(self) -> bool:
        return asking.may_ask(self.episode)

    @property
    def calls_natively(self) -> bool:
        return native_calls.in_use(self.world.wording, self.episode.settings)

    def need(self, must_ask: bool = False) -> NeedTokens | NeedAdvice | None:
        """Return what must happen next, or None at the end. With `must_ask`, the policy can only write a request."""
        episode, phase = self.episode, self.phase
        if phase == "done":
            return None
        if self.unanswered:
            return NeedAdvice(self.unanswered.question)
        history = None if self._clears_context() else current_context(episode)
        seed = f"{episode.task.id}/{episode.seed}/{len(episode.steps) + self.skipped_draws}"
        return request_turn(self.world, episode, phase, history, self._cache, seed, must_ask)

    def _clears_context(self) -> bool:
        """Return whether the policy's next turn begins a new context. A reflection or a thought's action never does."""
        episode = self.episode
        if self.phase == "reflect" or episode.thought:
            return False
        wording = self.world.wording if episode.notebook else None
        if wording and wording.own_prompts:  # A reply that a person wrote is not in the model's context.
            return not (wording.call_continues and episode.steps[-1].sample) or self._context_was_full
        return bool(episode.settings.window) or self._context_was_full or is_context_too_long(episode)

    def accept(self, sample: Sample | None, actor: Actor) -> None:
        """Take the policy's answer to NeedTokens. None says that its context is full, which clears it."""
        episode, phase, fresh = self.episode, self.phase, self._clears_context()
        self._context_was_full = False
        if sample:
            sample = replace(sample, fresh=fresh)
        if phase == "reflect":
            self._reflect(sample or Sample("", ""))
        elif sample is None and (fresh or not episode.steps):
            self._stop("context full")
        elif sample is None:
            episode.thought, self._context_was_full = None, True
        elif phase == "think":
            episode.thought = sample
        else:
            self._take_turn(sample, actor)

    def _take_turn(self, sample: Sample, actor: Actor) -> None:
        world, wording = self.world, self.world.wording
        if wording.call:
            preamble = wording.call.earlier if sample.fresh else ()
            mark = CUT_OFF if sample.cut_off else ""
            self.act(sample.text.strip() + mark, actor, replace(sample, preamble=preamble))
            return
        turn = replies.read_turn(wording, sample, self.may_ask, self.calls_natively)
        if turn.asks:
            self._add_advice(actor, turn.command, asking.own_request(world, turn), sample)
        elif actor == "model" and (forced := asking.overrule(world, self.episode, turn)):
            self._force(forced)
        elif turn.cut_off:
            self.act(CUT_OFF, actor, sample)
        else:
            self.act(wording.expand_command(turn.command), actor, sample)

    def settle_without_model(self) -> None:
        """Take a model's next turn by rule, where that applies: repeat earlier advice on this very task, or ask."""
        if self.phase != "act":
            return
        if command := self.world.advising.repeat_command():
            self.act(command, "nearest")
        elif forced := asking.overrule(self.world, self.episode):
            self._force(forced)

    def repeat_or_ask(self) -> None:
        """Take the next turn without the policy: repeat earlier advice on this very task, or else ask."""
        self.settle_without_model()
        if self.phase == "act":
            self._force(Advice(self.world.advising.usual_question))

    def _force(self, request: Advice) -> None:
        self._add_advice("model", asking.request_line(self.world, request.question), request)

    def _reflect(self, sample: Sample) -> None:
        advice = self.unreflected
        reflection = remembering.reflect(self.memory, self.world, self.episode, advice, sample)
        if advice:
            advice.reflection = reflection
            self.carry_out_advice()
        else:
            self.episode.debrief, self._cache.prefix = reflection, None

    def act(self, action: str, actor: Actor, sample: Sample | None = None) -> None:
        """Send a command to the world. `sample` is the policy's turn in which it was written."""
        self._check_free()
        check_length(action, actor)
        try:
            outcome = self.world.step(action)
            step = Step(actor, action, admissible=self.world.admissible(), sample=sample)
        except GameFailed as failure:
            outcome = Outcome(str(failure), ending="lost", feedback=f"{CALLS_FAILED} {failure}")
            step = Step(actor, action, sample=sample, failure=self._reported(failure))
        self._add_move(step, outcome)
        if outcome.for_user is not None and not self.episode.ending:
            self._add_advice(actor, "", Advice(outcome.for_user, for_user=True))
            self.ask_simulated_user()

    def ask_simulated_user(self) -> None:
        """Have the words that wait for the user answered by a model, if the world has one for that."""
        words = self.world.simulated_user() if self.simulates_user else None
        if words is not None:
            self._hear_user(words)

    def _hear_user(self, words: str) -> None:
        """The user's answer becomes part of the last move's observation, and nothing is left of the wait for it."""
        steps = self.episode.steps
        try:
            heard, failure = self.world.hear_user(words), ""
        except GameFailed as error:
            heard, failure = Outcome(str(error), ending="lost"), self._reported(error)
        move = replace(steps[-2], user_words=words, failure=failure)
        move.observation = with_users_words(move.observation, heard)
        move.reward += heard.reward
        steps[-2:] = [move]
        self.episode.ending = heard.ending

    def _add_move(self, step: Step, outcome: Outcome) -> None:
        episode = self.episode
        step.action = outcome.command or step.action
        step.observation, step.reward, step.feedback = outcome.observation, outcome.reward, outcome.feedback
        step.reply, step.sources = outcome.reply, outcome.sources
        step.thought, episode.thought = episode.thought, None
        episode.steps.append(step)
        episode.measures |= outcome.measures
        episode.ending = outcome.ending
        if not episode.ending and len(episode.moves) >= episode.settings.max_steps:
            self._stop("step limit")
        if self.phase == "done":
            self._cache.prefix = None  # AGILE's ClearContext.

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

        Args:
            text: The adviser's words. Empty text declines the request.
            adviser: Who has answered.
            cost: What they charge. None is the cost of the world's expert.
        """
        advice = self._waiting()
        check_length(text, adviser)
        if advice.for_user:
            self._hear_user(text)
            return
        if cost is None:
            cost = self.episode.settings.advice_cost
        advice.entry = remembering.store_advice(self.memory, self.world, advice.question, text, adviser)
        if not text.strip() or self.world.advising.declines(text, adviser):
            advice.consulted.append(Consultation(adviser, cost, note=text.strip()))
            advice.answer = ""
        else:
            advice.consulted.append(Consultation(adviser, cost))
            advice.answer = text
        self.carry_out_advice()

    def carry_out_advice(self) -> None:
        """Offer an answered request to the world, which may play it as a move. Any reflection on it comes first."""
        advice = self._last_advice()
        if not (advice and advice.question and advice.answer) or self.unreflected:
            return
        if outcome := self.world.advising.carry_out(advice, self.trusts_person):
            self._add_move(Step(advice.adviser, "", admissible=self.world.admissible()), outcome)

    def pass_on(self, adviser: Actor, cost: float, note: str) -> None:
        """Record that an adviser had no answer. The request goes on waiting."""
        self._waiting().consulted.append(Consultation(adviser, cost, note))

    def give_up(self) -> None:
        """Decline a request that every adviser has passed on."""
        self._waiting().answer = ""

    def volunteer(self, text: str, adviser: Actor = "person") -> None:
        """Give advice that was not asked for. It is free."""
        self._check_free()
        require(bool(text.strip()), "Type your advice first.")
        require(self.episode.settings.style == "agile", "ReAct and Reflexion take no advice. Choose the AGILE agent.")
        require(not self.world.wording.own_prompts, "Your agent writes its own prompts, so advice cannot reach it.")
        check_length(text, adviser)
        question = self.world.advising.question_answered_by(text)
        entry = remembering.store_advice(self.memory, self.world, question, text, adviser)
        self._add_advice(adviser, "", Advice("", consulted=[Consultation(adviser, 0.0)], answer=text, entry=entry))

    def _add_advice(self, actor: Actor, action: str, advice: Advice, sample: Sample | None = None) -> None:
        self.episode.steps.append(Step(actor, action, admissible=self.world.admissible(), sample=sample, advice=advice))

    def _check_free(self) -> None:
        require(not self.episode.ending, f"This episode is over ({self.episode.ending}).")
        require(not self.unanswered, "The agent is waiting for advice. Answer or decline first.")
        require(not self.unreflected, "The agent has yet to reflect on the advice. Let it take that turn first.")

    def _waiting(self) -> Advice:
        if self.unanswered is None:
            raise UserError("The agent is not waiting for advice.")
        return self.unanswered

    def _last_advice(self) -> Advice | None:
        return self.episode.steps[-1].advice if self.episode.steps else None


def check_length(text: str, author: Actor) -> None:
    """Refuse a person's text that is too long to keep."""
    if author == "person" and len(text) > MAX_CHARACTERS:
        raise UserError(f"That has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
