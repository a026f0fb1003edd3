"""What the page may name. On loopback it is the user's own; served to others, it stays inside the workspace."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from agents.credit.plugins import load_estimator, load_reward
from agents.errors import UserError
from agents.models.spec import STARTERS, TEST_BED
from agents.registry import absolute_name
from agents.training.settings import OWN_FILES, Settings
from agents.worlds import listing_of
from agents.worlds.filters import named_files
from agents.worlds.plugins.loading import plugin_class
from agents.worlds.tools.scoring import score_names
from agents.worlds.tools.users import USER_URL
from playground.workspace.setup import Setup

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_WHY = "This app is open to other computers, so the page"


@dataclass(frozen=True)
class AllowedPaths:
    confined_to: Path | None = None
    plugins: tuple[str, ...] = ()
    estimators: tuple[str, ...] = ()
    rewards: tuple[str, ...] = ()
    """The worlds and functions that were named when the app was started."""
    plugin_data: str | None = None
    plugin_filters: dict[str, str] = field(default_factory=dict)
    """With the file of tasks, these were named then too. Play gives them to those worlds."""

    @classmethod
    def offering(cls, worlds: Sequence[str], estimators: Sequence[str], rewards: Sequence[str]) -> Self:
        """Each is loaded now, so that a mistake in its name shows at once."""
        for load, names in ((plugin_class, worlds), (load_estimator, estimators), (load_reward, rewards)):
            for name in names:
                load(name)
        return cls(
            plugins=tuple(map(absolute_name, worlds)),
            estimators=tuple(map(absolute_name, estimators)),
            rewards=tuple(map(absolute_name, rewards)),
        )

    def paths(self, *names: str | None) -> None:
        for name in filter(None, names if self.confined_to else ()):
            if not self._inside(name):
                raise UserError(f"{_WHY} cannot name {name}, outside the workspace. Use the command line for that.")

    def model(self, model: str | None, adapter: str | None) -> None:
        on_the_hub = model and _HUB_ID.fullmatch(model) and not Path(model).exists()
        if not (on_the_hub or model == TEST_BED):
            self.paths(model)
        if adapter not in (*STARTERS, "none"):
            self.paths(adapter)

    def worlds(self, names: Iterable[str]) -> None:
        for name in names:
            _check_named_at_start(name, self.plugins, "--world")
            if self.confined_to and listing_of(name).leaves_sandbox:
                raise UserError(f"{_WHY} cannot play {listing_of(name).title}, whose code runs outside the sandbox.")

    def filters(self, where: Mapping[str, str]) -> None:
        self.paths(*named_files(where))
        for name in score_names(where):
            _check_named_at_start(name, score_names(self.plugin_filters), "--score")
        if self.confined_to and where.get(USER_URL) not in (None, self.plugin_filters.get(USER_URL)):
            raise UserError(f"{_WHY} cannot name an endpoint.")

    def setup(self, setup: Setup) -> Setup:
        if setup.tasks.data != self.plugin_data or setup.world not in self.plugins:
            self.paths(setup.tasks.data)
        self.filters(setup.tasks.where)
        self.model(setup.agent.model, setup.agent.adapter)
        if self.confined_to:
            self.worlds([setup.world])
            if setup.agent.endpoint or setup.agent.adviser_url:
                raise UserError(f"{_WHY} cannot name an endpoint.")
        return setup

    def settings(self, settings: Settings) -> Settings:
        filters = [settings.where, settings.eval.where, *(other.where for other in settings.rehearse)]
        self.worlds([settings.world, *(other.world for other in settings.rehearse)])
        _check_named_at_start(settings.advantage.method, self.estimators, "--method")
        _check_named_at_start(settings.reward or "", self.rewards, "--reward")
        self.paths(
            settings.data,
            *(other.data for other in settings.rehearse),
            *(getattr(settings, name) for name in OWN_FILES),
        )
        for where in filters:
            self.filters(where)
        if self.confined_to and settings.teacher_url:
            raise UserError(f"{_WHY} cannot name an endpoint.")
        self.model(settings.model, settings.adapter)
        if self.confined_to and settings.processes > 1:
            raise UserError(f"{_WHY} cannot start several processes. Use the command line for that.")
        return settings

    def _inside(self, name: str) -> bool:
        try:
            return Path(name).expanduser().resolve().is_relative_to(self.confined_to or "")
        except (OSError, ValueError, RuntimeError):
            return False


def _check_named_at_start(name: str, allowed: Iterable[str], option: str) -> None:
    """Importing a module runs it, so this holds on loopback too. Built-in names and entry points have no colon."""
    if ":" in name and absolute_name(name) not in allowed:
        raise UserError(f"To use the plug-in {name} here, start the app with {option} {name}.")
