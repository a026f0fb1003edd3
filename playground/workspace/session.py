"""An episode being played in one browser tab."""

import contextlib
import secrets
import threading
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, expert_answer
from agents.credit.efca import Efca
from agents.errors import UserError
from agents.policy.request import NeedTokens
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.setup import Setup

if TYPE_CHECKING:
    from agents.policy.model import LanguageModel

_KEPT_TABS = 32


class Session:
    def __init__(self, workspace: Workspace, models: Models, id: int, setup: Setup, executor: Executor) -> None:
        self.id = id
        self.setup = setup
        self.executor = executor
        self.running = False
        """Whether Run is on. It stays on while a question waits, so that play goes on after the answer."""
        self._workspace = workspace
        self._models = models
        self._lock = threading.Lock()
        self._model: Future[LanguageModel] | None = None
        self.loading()

    def loading(self) -> "Future[LanguageModel] | None":
        """The episode's model, which may still be on its way. A load that failed is tried again."""
        spec = self.executor.episode.model
        if spec and (self._model is None or (self._model.done() and self._model.exception())):
            self._model = self._models.load(spec)
        return self._model

    def advance(self, must_ask: bool = False) -> None:
        """One turn of the player, if it is the player's turn."""
        model = self._model and self._model.result()
        with self._changing() as executor:
            need = executor.need(must_ask)
            if isinstance(need, NeedTokens):
                turn = (executor, need)
                (sample,) = self._models.respond(model, turn) if model else SCRIPTED[self.setup.player].respond([turn])
                executor.accept(sample, self.setup.player)

    def act(self, action: str) -> None:
        if not action.strip():
            raise UserError("Type a command first, or click one of the valid commands.")
        self.running = False
        with self._changing() as executor:
            executor.act(action, "person")

    def answer(self, text: str) -> None:
        with self._changing() as executor:
            executor.answer(text, "person")

    def let_expert_answer(self) -> None:
        with self._changing() as executor:
            executor.answer(expert_answer(executor), "expert")

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Executor]:
        with self._lock:
            yield self.executor
            self._workspace.episodes.update(self.id, self.executor.episode)


class Tab:
    """What the server knows of one browser tab."""

    def __init__(self, name: str, workspace: Workspace, models: Models) -> None:
        self.efca = Efca()
        self.session: Session | None = None
        self._name = name
        self._workspace = workspace
        self._models = models
        self._lock = threading.Lock()

    def restore(self) -> None:
        """Take up the episode that this tab was playing before the app was restarted."""
        with self._lock:
            if self.session is None and (stored := self._workspace.episodes.latest(self._name)):
                id, setup, episode = stored
                executor = Executor(setup.open_world(), episode, self._workspace.memory if setup.memory else None)
                self.session = Session(self._workspace, self._models, id, setup, executor)

    def start(self, setup: Setup) -> None:
        """Begin a new episode. If that fails, the old one goes on."""
        workspace = self._workspace
        with self._lock:
            seed = int(setup.seed) if setup.seed else secrets.randbelow(10**6)
            memory = workspace.memory if setup.memory else None
            executor = Executor.start(setup.open_world(), setup.agent_settings(), seed, setup.model_spec(), memory)
            id = workspace.episodes.add(self._name, setup, executor.episode)
            old, self.session = self.session, Session(workspace, self._models, id, setup, executor)
            if old:
                old.running = False
                if not old.executor.episode.steps:
                    workspace.episodes.remove(old.id)


class Tabs:
    def __init__(self, workspace: Workspace, models: Models) -> None:
        self._workspace = workspace
        self._models = models
        self._tabs: OrderedDict[str, Tab] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: str) -> Tab:
        """A tab that has been forgotten comes back empty, and `restore` brings its episode back."""
        with self._lock:
            tab = self._tabs.setdefault(name, Tab(name, self._workspace, self._models))
            self._tabs.move_to_end(name)
            while len(self._tabs) > _KEPT_TABS:
                self._tabs.popitem(last=False)
            return tab
