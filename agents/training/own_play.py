"""Demonstrations that a person played, and the file in which a run keeps them."""

from dataclasses import replace
from pathlib import Path

from agents.agile import native_calls, prompts
from agents.agile.executor import Executor
from agents.credit.efca import move_feedback
from agents.episode import CUT_OFF, Actor, AgentSettings, Episode, Sample, Step
from agents.errors import UserError
from agents.models.request import NeedTokens
from agents.models.spec import context_form
from agents.tables.records import read_records
from agents.training.demonstrations import Demonstration
from agents.validation import parse
from agents.worlds.protocol import World


def own_play(world: World, episode: Episode, form: AgentSettings, teacher: Actor = "person") -> Demonstration:
    """Return an episode as if the policy had made every move, with the teacher's successful moves as the labels.

    Args:
        world: A new game of the episode's task.
        episode: What was played.
        form: The settings by which the adapter will read.
        teacher: Whose moves are taught.
    """
    if all(step.sample for step in episode.steps) and world.wording.own_prompts:
        return _as_recorded(world, episode, teacher)
    settings = replace(episode.settings, style="agile", ask_below=0.0, **context_form(replace(form, pointing=False)))
    Executor(world.copy(), episode)  # It refuses a task that has changed.
    executor = Executor.start(world, settings)
    executor.episode.recalled = episode.recalled
    executor.simulates_user = False
    wording = world.wording
    labels: list[dict[str, float]] = []

    def take(text: str, taught: bool = False, is_block: bool = False) -> None:
        need, line = executor.need(), prompts.line(text if is_block else " ".join(text.split()))
        if wording.own_prompts:
            line = text
        assert isinstance(need, NeedTokens)
        labels.append({line: 1.0} if taught else {})
        executor.accept(Sample(need.prompt, line), "person")

    for step in episode.steps:
        if executor.episode.ending or step.failure:  # It ends early if the world has carried out an answer.
            break
        if wording.own_prompts:
            take(step.action, is_a_good_reply(world, step, teacher))
        elif step.advice is None and step.action.strip().startswith(prompts.ASK):
            executor.act(step.action, step.actor)  # From the policy, it would be a request.
        elif step.advice is None and executor.calls_natively and not native_calls.as_reply(wording, step.action):
            executor.act(step.action, step.actor)  # From the policy, it would be its last words.
        elif step.advice is None:
            failed = move_feedback(step, world.patterns, episode.notebook)[0] < 0
            text = prompts.written(wording, step.action, executor.calls_natively)
            take(text, step.actor == teacher and not failed, wording.takes_blocks)
        elif step.advice.answer is not None:
            if step.advice.question:
                take(step.action)
                executor.answer(step.advice.answer, step.advice.adviser if step.advice.consulted else "person")
            else:
                executor.volunteer(step.advice.answer)
            if executor.unreflected:
                take(step.advice.reflection.text if step.advice.reflection else prompts.NO_LESSON)
        if step.user_words is not None and executor.unanswered:
            executor.answer(step.user_words, "person")
    return Demonstration(executor.episode.samples, labels, whole_replies=wording.own_prompts)


def _as_recorded(world: World, episode: Episode, teacher: Actor) -> Demonstration:
    """A user's agent gives every model the same prompts, so it need not be run again."""
    turns, labels = [], []
    for step, turn in zip(episode.steps, episode.samples, strict=True):
        turns.append(Sample(turn.prompt, step.action, fresh=turn.fresh, preamble=turn.preamble))
        labels.append({step.action: 1.0} if is_a_good_reply(world, step, teacher) else {})
    return Demonstration(turns, labels, whole_replies=True)


def is_a_good_reply(world: World, step: Step, teacher: Actor) -> bool:
    """Return whether a reply to a user's agent is the teacher's, is whole, and did not fail."""
    failed = move_feedback(step, world.patterns, has_tools=True)[0] < 0
    return step.actor == teacher and not (failed or step.action.endswith(CUT_OFF))


def read_demonstrations(file: Path) -> list[Demonstration]:
    found = [parse(Demonstration, record) for _, record in read_records(file)]
    if not any(label for each in found for label in each.labels):
        raise UserError(f"{file} has no move to learn from.")
    return found
