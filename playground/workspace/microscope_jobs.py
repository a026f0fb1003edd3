"""The microscope's experiments on stored episodes. Each runs behind the page, and what it finds is kept."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from agents.agile.players import NOISY, SCRIPTED, Player, PlayerName, Script
from agents.credit.efca import Efca
from agents.episode import Advice, Episode
from agents.errors import UserError, require
from agents.memory.entry import Entry
from agents.microscope.credit_check import CheckedStep, check_credit, expected_turns
from agents.microscope.forks import fork
from agents.microscope.payoff import Gain, advice_gain, lesson_gain
from agents.microscope.reruns import Progress, part_of
from agents.models.spec import resolve
from playground.workspace import Workspace
from playground.workspace.episodes import Origin, Stored
from playground.workspace.experiments import wait_for_player
from playground.workspace.models import Models
from playground.workspace.peers import Peers, recorded_efca

MOST_USES = 12


@dataclass(frozen=True)
class Conditions:
    player: PlayerName
    rollouts: int
    within: int


@dataclass(frozen=True)
class CreditCheck(Conditions):
    steps: list[CheckedStep]
    exceptions: dict[str, Conditions] = field(default_factory=dict)
    """For the steps that were checked again under other conditions, by their index."""

    def updated(self, newer: "CreditCheck") -> "CreditCheck":
        """With the steps of a later check in place of its own. The others stay."""
        again = {each.step: each for each in newer.steps}
        if all(each.step in again for each in self.steps):
            return newer
        steps = sorted(({each.step: each for each in self.steps} | again).values(), key=lambda each: each.step)
        conditions = Conditions(newer.player, newer.rollouts, newer.within)
        exceptions = self.exceptions | dict.fromkeys(map(str, again), conditions)
        usual = Conditions(self.player, self.rollouts, self.within)
        return replace(self, steps=steps, exceptions={at: each for at, each in exceptions.items() if each != usual})


@dataclass(frozen=True)
class Trail:
    """What came of a piece of advice."""

    advice: Advice
    lessons: list[Entry] = field(default_factory=list)
    uses: list[int] = field(default_factory=list)
    """The episodes that recalled it or its lessons, newest first."""


@dataclass(frozen=True)
class Payoff:
    player: PlayerName
    gains: dict[str, Gain]
    """By the episode's id."""


def fork_key(stored: Stored) -> str:
    return f"fork/{stored.id}"


def credit_key(stored: Stored) -> str:
    return f"credit/{stored.id}"


def advice_key(stored: Stored, step: int) -> str:
    return f"advice/{stored.id}/{step}"


def _peers_key(stored: Stored) -> str:
    return f"peers/{stored.id}"


def last_check(workspace: Workspace, stored: Stored, sliders: Efca) -> CreditCheck | None:
    """Return the episode's credit check, with each method's credit under the weights that the episode is shown with."""
    found = workspace.experiments.finding(credit_key(stored), CreditCheck)
    if found is None:
        return None
    peers = workspace.experiments.finding(_peers_key(stored), Peers) or Peers()
    efca = workspace.library.scored_with(stored.origin) or sliders
    try:
        steps = peers.reweigh(stored, found.steps, workspace.patterns.of(stored), efca)
    except UserError:  # Edited patterns that fail give way to the world's own, as they do in the transcript.
        steps = peers.reweigh(stored, found.steps, workspace.patterns.unedited(stored), efca)
    return replace(found, steps=steps)


class MicroscopeJobs:
    def __init__(self, workspace: Workspace, models: Models) -> None:
        self.workspace = workspace
        self.models = models
        self._experiments = workspace.experiments
        self._turn_seconds = {True: 0.001, False: 0.04}
        """Of a script, and of a model: a guess, until a check has measured it."""

    def player(self, stored: Stored, choice: str) -> PlayerName:
        """`choice` is a script, an adapter, or empty for the episode's own player."""
        self.workspace.allowed.model(None, None if choice in SCRIPTED else choice)
        choice, model = choice or (stored.origin.player if stored.origin else ""), stored.episode.model
        if choice in SCRIPTED:
            return cast(Script, choice)
        if choice == "none" and model and not model.endpoint:
            return replace(model, adapter=None)
        return resolve(adapter=choice) if choice else model or stored.setup.script

    def loaded(self, name: PlayerName) -> Player:
        return wait_for_player(self.models, name)

    def fork(
        self, stored: Stored, step: int, choice: str, action: str, advice: str, memory: Sequence[str], go_on: bool
    ) -> None:
        episode, name = stored.episode, self.player(stored, choice)
        recalled = _changed_memory(episode, memory)
        changes = [f"“{first_line(action)}”"] * bool(action) + [f"advice “{advice}”"] * bool(advice)
        changes += ["other memory"] * (recalled is not None) + [f"played on by {_name(choice)}"] * bool(choice)
        # With nothing changed, the same seed would only repeat the episode.
        seed = None if changes else episode.seed + 1 + len(self.workspace.library.branches(stored.id))
        inherited = stored.origin or Origin("branch", "")
        number = 1 + sum(each.advice is None for each in episode.steps[:step])
        label = f"branch of #{stored.id} at step {number}: {', '.join(changes) or 'another try'}"
        origin = Origin(
            "branch", label, stored.id, step, choice or inherited.player, (), inherited.efca, inherited.patterns
        )
        setup = stored.setup.with_agent(policy=name if isinstance(name, str) else "model")

        def work(progress: Progress) -> None:
            branch = fork(
                stored.setup.open_world(),
                episode,
                step,
                self.loaded(name),
                action=action or None,
                advice=advice or None,
                memory=recalled,
                seed=seed,
                go_on=go_on,
                between_turns=lambda: progress(0),
            )
            self.workspace.episodes.add_all([(setup, branch, origin)])

        self._experiments.start(fork_key(stored), work)

    def seconds_to_check(self, stored: Stored, choice: str, rollouts: int, steps: Sequence[int] | None) -> float:
        turn = self._turn_seconds[isinstance(self.player(stored, choice), str)]
        return expected_turns(stored.episode, rollouts, steps) * turn

    def check(self, stored: Stored, choice: str, rollouts: int, within: int, steps: Sequence[int] | None) -> None:
        name, patterns = self.player(stored, choice), self.workspace.patterns.of(stored)
        efca = recorded_efca(stored)

        def work(progress: Progress) -> CreditCheck:
            world, episode, player = stored.setup.open_world(), stored.episode, self.loaded(name)
            started, seed = time.monotonic(), time.time_ns()
            peers: list[Episode] = []
            options: dict[str, Any] = {"rollouts": rollouts, "within": within, "seed": seed, "keep_peers": peers.extend}
            found = check_credit(
                world, episode, player, steps=steps, efca=efca, patterns=patterns, progress=progress, **options
            )
            self._turn_seconds[isinstance(name, str)] = (time.monotonic() - started) / expected_turns(
                episode, rollouts, steps
            )
            earlier_peers = self._experiments.finding(_peers_key(stored), Peers) or Peers()
            self._experiments.keep(_peers_key(stored), earlier_peers.updated([each.step for each in found], peers))
            check = CreditCheck(name, rollouts, within, found)
            earlier = self._experiments.finding(credit_key(stored), CreditCheck)
            return earlier.updated(check) if earlier else check

        self._experiments.start(credit_key(stored), work)

    def trail(self, stored: Stored, step: int) -> Trail | None:
        advice = stored.episode.steps[step].advice if step < len(stored.episode.steps) else None
        if not (advice and advice.answer):
            return None
        # A run's memory is not here, nor an imported episode's, nor a bank that was deleted.
        if advice.entry is None or stored.origin or not stored.setup.agent.memory:
            return Trail(advice)
        bank = stored.setup.bank
        lessons = self.workspace.bank(bank).entries.lessons_from(advice.entry)
        entries = [advice.entry, *(lesson.id for lesson in lessons)]
        recalls = (each for entry in entries for each in self.workspace.episodes.that_recalled(bank, entry))
        uses = {id for id, result in recalls if id > stored.id and (result.steps or result.asked)}
        return Trail(advice, lessons, sorted(uses, reverse=True))

    def weigh(self, stored: Stored, step: int, choice: str, rollouts: int) -> None:
        trail, name = self.trail(stored, step), self.player(stored, choice)
        require(trail is not None, "Choose a step at which the agent got advice.")
        assert trail
        entries, uses = [trail.advice.entry or -1, *(lesson.id for lesson in trail.lessons)], trail.uses[:MOST_USES]

        def work(progress: Progress) -> Payoff:
            parts = [part_of(progress, [1] * (len(uses) + 1), index) for index in range(len(uses) + 1)]
            world, player = stored.setup.open_world(), self.loaded(name)
            gains = {
                str(stored.id): advice_gain(world, stored.episode, step, player, rollouts=rollouts, progress=parts[0])
            }
            for later, part in zip(map(self.workspace.episodes.get, uses), parts[1:], strict=True):
                world, player = later.setup.open_world(), self.loaded(self.player(later, choice))
                gains[str(later.id)] = lesson_gain(
                    world, later.episode, player, entries, rollouts=rollouts, progress=part
                )
            return Payoff(name, gains)

        self._experiments.start(advice_key(stored, step), work)


def first_line(action: str) -> str:
    """Return an action as a label shows it. An ellipsis stands for the later lines of a block."""
    first, _, rest = action.strip().partition("\n")
    if rest:
        return f"{first} …"
    return first


def _changed_memory(episode: Episode, lines: Sequence[str]) -> list[str] | None:
    """Return the entries that the lines stand for, or None if they are the ones that the episode recalled.

    The form shows each entry on one line. An entry that was not edited gets its own line breaks back.
    """
    shown = [" ".join(entry.text.split()) for entry in episode.recalled]
    if list(lines) == shown:
        return None
    originals = {line: entry.text for line, entry in zip(shown, episode.recalled, strict=True)}
    return [originals.get(line, line) for line in lines]


def _name(choice: str) -> str:
    names = {NOISY: "the noisy expert", "expert": "the expert", "random": "the random script", "none": "no adapter"}
    return names.get(choice) or "/".join(part for part in Path(choice).parts[-3:] if part != "adapters")
