"""An episode being played in the app. Play, a stream and the inbox all reach it through the one Session."""

import contextlib
import logging
import secrets
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

from agents.agile.advisers import consult, expert_answer
from agents.agile.executor import Executor
from agents.agile.players import Player, next_need
from agents.episode import Episode
from agents.errors import UserError, require_whole_characters
from agents.models.request import NeedTokens
from agents.waiting import Cancelled
from agents.worlds import WORLDS
from agents.worlds.protocol import World
from playground.workspace import Workspace, marking
from playground.workspace.episodes import Stored
from playground.workspace.models import Models
from playground.workspace.server_wait import ServerWait
from playground.workspace.setup import Setup

LEAST_ALTERNATIVE = 0.005
"""A step records what else the model might have done with at least this probability."""


class Session:
    def __init__(self, workspace: Workspace, models: Models, stored: Stored, executor: Executor) -> None:
        self.id = stored.id
        self.stream = stored.stream
        self.setup = stored.setup
        self.origin = stored.origin
        self.executor = executor
        self.running = False
        """Whether Run is on. It stays on while a question waits, so that play goes on after the answer."""
        self.server = ServerWait()
        self.problem = ""
        """Why the last turn could not be taken."""
        self.lock = threading.RLock()
        """Every change takes it. Hold it to make several changes, or to read the result of one, undisturbed."""
        self._workspace = workspace
        self._models = models
        self._changes = 0
        self._player: Future[Player] | None = None

    def loading(self) -> "Future[Player]":
        """Return the episode's player, which may still be loading. A load that failed is tried again."""
        if self._player is None or (self._player.done() and self._player.exception()):
            self._player = self._models.player(self.executor.episode.model or self.setup.script)
        return self._player

    def snapshot(self) -> Episode:
        """Return a copy of the episode that can be drawn while another thread adds a step."""
        return replace(self.executor.episode, steps=list(self.executor.episode.steps))

    def after_steps(self, episode: Episode, steps: int) -> tuple[World, Episode] | None:
        """Return the game and a snapshot as they were after so many steps.

        A user's own world is not played again just to be looked at, so its earlier states give None.
        """
        if steps >= len(episode.steps):
            return self.executor.world, episode
        if self.setup.world not in WORLDS or self.setup.listing.leaves_sandbox:
            return None
        earlier = replace(episode, steps=episode.steps[:steps], ending=None, measures={})
        return Executor(self.setup.open_world(), earlier).world, earlier

    @property
    def version(self) -> str:
        """It changes whenever the page would show this episode differently."""
        return repr((self.id, self._changes, self.running, self.server.note, self.problem))

    def pause(self) -> None:
        """Switch Run off, and give up any wait for a server."""
        self.running = False
        self.server.cancel()

    def advance(self, must_ask: bool = False, only_reflect: bool = False) -> None:
        """Let the player take its turn, if one is due. A request goes down the chain of advisers at once.

        If that fails or is cancelled, the episode is paused where it was.
        """
        self.problem = ""
        try:
            player = self.loading().result()
            with self._changing() as executor, self.server.watching():
                if executor.phase == "reflect" or not only_reflect:
                    self._take_turn(player, must_ask)
                if executor.unanswered and not only_reflect:
                    consult(executor, self.setup.advisers())
        except Cancelled:
            raise  # Pause has switched Run off, and the person may have switched it on again since.
        except Exception as error:
            self.running, self.problem = False, str(error) if isinstance(error, UserError) else ""
            raise

    def _take_turn(self, player: Player, must_ask: bool) -> None:
        executor = self.executor
        need = next_need(executor, player, must_ask)
        if not isinstance(need, NeedTokens):
            return
        if executor.phase == "act" and not (must_ask or self.setup.listing.streaming):  # Only games show alternatives.
            need = replace(need, least_alternative=LEAST_ALTERNATIVE)
        (sample,) = player.respond([(executor, need)])
        executor.accept(sample, player.actor)
        if must_ask and executor.unanswered:
            executor.unanswered.probability = None  # It had no choice.

    def reflect(self) -> None:
        """Take the reflection that is due, if one is.

        Nobody plays on in a typed question, so that one ends without a lesson if the model fails.
        """
        try:
            while self.executor.phase == "reflect":
                self.advance(only_reflect=True)
        except UserError as error:
            if not self.setup.is_typed_question:
                raise
            logging.getLogger(__name__).warning("The answer is remembered, but no lesson was drawn. %s", error)
            with self._changing() as executor:
                if executor.phase == "reflect":
                    executor.accept(None, "model")
            self.problem = ""

    def act(self, action: str) -> None:
        if not action.strip():
            raise UserError("Type a command first, or click one of the valid commands.")
        require_whole_characters(action, "The command")
        self.running = False
        with self._changing() as executor:
            executor.act(action if executor.world.wording.takes_blocks else " ".join(action.splitlines()), "person")

    def answer(self, text: str, step: int | None = None, reflect: bool = True) -> None:
        """Give the person's answer, or decline with none. With `step`, that must still be the waiting request."""
        require_whole_characters(text, "The answer")
        with self._changing(step) as executor:
            if not reflect:
                executor.episode.settings = replace(executor.episode.settings, reflection=False)
            executor.answer(text, "person", self.setup.agent.costs(self.setup.world)["person"])

    def let_expert_answer(self, step: int | None = None) -> None:
        with self._changing(step) as executor:
            if executor.unanswered and executor.unanswered.for_user:
                raise UserError("The agent is talking to the user, and that is you. Answer, or decline to leave.")
            if not (text := expert_answer(executor)):
                raise UserError("This question has no gold answer, so you are its only expert.")
            executor.answer(text, "expert", self.setup.agent.costs(self.setup.world)["expert"])

    def volunteer(self, text: str) -> None:
        require_whole_characters(text, "The advice")
        with self._changing() as executor:
            executor.volunteer(text)

    def mark(self, right: bool) -> None:
        with self._changing() as executor:
            marking.mark(executor, right)

    def correct(self, text: str) -> None:
        require_whole_characters(text, "The correction")
        with self._changing() as executor:
            marking.correct(executor, text)

    @contextlib.contextmanager
    def _changing(self, step: int | None = None) -> Iterator[Executor]:
        with self.lock:
            try:  # A refusal saves too, in case the answer's own save had failed.
                if step is not None and not (self.executor.unanswered and step == len(self.executor.episode.steps)):
                    raise UserError("That request has been answered already.")
                yield self.executor
            finally:
                self._changes += 1
                self._workspace.episodes.update(self.id, self.executor.episode)


class Sessions:
    """Keeps a Session for as long as anything holds it, and otherwise takes its episode up from the workspace."""

    def __init__(self, workspace: Workspace, models: Models) -> None:
        self.workspace = workspace
        self.models = models
        self._live: weakref.WeakValueDictionary[int, Session] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def start(
        self, setup: Setup, tab: str | None = None, stream: int | None = None, notes: tuple[str, ...] = ()
    ) -> Session:
        setup.advisers()  # A mistake in it should show now, not at the first request.
        seed = secrets.randbelow(10**6) if setup.seed is None else setup.seed
        memory = self.workspace.bank(setup.bank) if setup.agent.memory else None
        executor = Executor.start(setup.open_world(), setup.settings(), seed, setup.agent.weights(setup.world), memory)
        executor.episode.notes = notes
        with self._lock:
            id = self.workspace.episodes.add(setup, executor.episode, tab, stream)
            stored = Stored(id, stream, setup, executor.episode)
            session = self._live[id] = Session(self.workspace, self.models, stored, executor)
        return session

    def get(self, id: int) -> Session:
        with self._lock:
            if (session := self._live.get(id)) is None:
                stored = self.workspace.episodes.get(id)
                remembers = stored.setup.agent.memory and not stored.origin  # A fork writes to no bank.
                memory = self.workspace.bank(stored.setup.bank) if remembers else None
                executor = Executor(stored.setup.open_world(), stored.episode, memory)
                session = self._live[id] = Session(self.workspace, self.models, stored, executor)
            return session

    def delete_bank(self, name: str) -> None:
        """Delete a bank. The episodes that are open go on without it."""
        with self._lock:
            self.workspace.delete_bank(name)
            for session in (each for each in list(self._live.values()) if each.setup.bank == name):
                session.setup, session.executor.memory = session.setup.without_its_bank(), None

    def decline(self, id: int, step: int) -> Session | None:
        """Decline a request, even if the episode's files have gone. It would otherwise wait for ever."""
        try:
            session = self.get(id)
        except UserError:
            episode = self.workspace.episodes.get(id).episode
            episode.requests[-1].answer = episode.requests[-1].answer or ""
            self.workspace.episodes.update(id, episode)
            return None
        session.answer("", step)
        return session
