"""What the server knows of each browser tab: the episode on its stage, and how that is shown."""

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Iterator

from agents.credit.efca import Efca
from agents.evaluation.harness import notes_after
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import Setup

_KEPT_TABS = 32


class Tab:
    def __init__(self, name: str, sessions: Sessions) -> None:
        self.efca = Efca()
        self.session: Session | None = None
        self.looking_at: int | None = None
        """While the person has gone back along the timeline, how many of the episode's steps are on show."""
        self.playing = 0
        """How many of the tab's events are taking turns in its episode."""
        self.goes_on = False
        """Whether Run goes on to the next task when an episode ends."""
        self._name = name
        self._sessions = sessions
        self._lock = threading.Lock()

    def restore(self) -> None:
        """Take up the episode that this tab was playing before the app was restarted."""
        with self._lock:
            if self.session is None and (id := self._sessions.workspace.episodes.latest(self._name)):
                self.session = self._sessions.get(id)
                self.session.loading()

    def start(self, setup: Setup) -> None:
        """Begin a new episode. If that fails, the old one goes on."""
        with self._lock:
            old, self.session = self.session, self._sessions.start(setup, self._name, notes=self._notes(setup))
            self.session.loading()
            self._leave(old)

    def take_up(self, id: int) -> None:
        """Go on with a stored episode, wherever it was begun."""
        with self._lock:
            old, self.session = self.session, self._sessions.get(id)
            self._sessions.workspace.episodes.set_latest(self._name, id)
            self.session.running = False  # Run may have been left on in a tab that is closed.
            self.session.loading()
            if old is not self.session:
                self._leave(old)

    @contextlib.contextmanager
    def taking_turns(self) -> Iterator[None]:
        self.playing += 1
        try:
            yield
        finally:
            self.playing -= 1

    @property
    def is_fresh(self) -> bool:
        """Whether the tab has no episode worth keeping: none, or one of its own in which nothing has happened."""
        return self.session is None or _is_unplayed(self.session)

    def _leave(self, old: Session | None) -> None:
        self.looking_at = None
        if old:
            old.pause()
            if _is_unplayed(old):
                self._sessions.workspace.episodes.remove(old.id)

    def _notes(self, setup: Setup) -> tuple[str, ...]:
        """For Reflexion, a Reset is the next attempt at the task."""
        episode = self.session.executor.episode if self.session else None
        if (
            not episode
            or setup.agent.style != "reflexion"
            or episode.success
            or episode.task != setup.open_world().task
        ):
            return ()
        return notes_after(episode) if episode.debrief and episode.settings.style == "reflexion" else episode.notes


def _is_unplayed(session: Session) -> bool:
    return not (session.executor.episode.steps or session.origin or session.stream)


class Tabs:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._tabs: OrderedDict[str, Tab] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, name: str) -> Tab:
        """A tab that has been forgotten comes back empty, and `restore` brings its episode back."""
        with self._lock:
            tab = self._tabs.setdefault(name, Tab(name, self._sessions))
            self._tabs.move_to_end(name)
            while len(self._tabs) > _KEPT_TABS:
                self._tabs.popitem(last=False)
            return tab
