"""What the page may name. On loopback it is the user's own; served to others, it stays inside the workspace."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agents.credit.plugins import load_estimator, load_reward
from agents.errors import UserError
from agents.models.spec import STARTERS
from agents.registry import absolute_name
from agents.training.settings import OWN_FILES, Settings
from agents.worlds import listing_of
from agents.worlds.filters import named_files
from agents.worlds.plugins.loading import plugin_class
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

    @classmethod
    def offering(cls, worlds: Sequence[str], estimators: Sequence[str], rewards: Sequence[str]) -> Self:
        """Each is loaded now, so that a mistake in its name shows at once."""
        for load, names in ((plugin_class, worlds), (load_estimator, estimators), (load_reward, rewards)):
            for name in names:
                load(name)
        return cls(None, *(tuple(map(absolute_name, names)) for names in (worlds, estimators, rewards)))

    def paths(self, *names: str | None) -> None:
        for name in filter(None, names if self.confined_to else ()):
            if not self._inside(name):
                raise UserError(f"{_WHY} cannot name {name}, outside the workspace. Use the command line for that.")

    def model(self, model: str | None, adapter: str | None) -> None:
        on_the_hub = model and _HUB_ID.fullmatch(model) and not Path(model).exists()
        self.paths(None if on_the_hub else model, None if adapter in (*STARTERS, "none") else adapter)

    def worlds(self, names: Iterable[str]) -> None:
        for name in names:
            _check_named_at_start(name, self.plugins, "--world")
            if self.confined_to and listing_of(name).leaves_sandbox:
                raise UserError(f"{_WHY} cannot play {listing_of(name).title}, whose code runs outside the sandbox.")

    def setup(self, setup: Setup) -> Setup:
        self.paths(setup.tasks.data, *named_files(setup.tasks.where))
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
        self.paths(*(path for where in filters for path in named_files(where)))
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
