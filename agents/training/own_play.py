"""Demonstrations that a person played, and the file in which a run keeps them."""

from dataclasses import replace
from pathlib import Path

from agents.agile import native_calls, prompts
from agents.agile.executor import Executor
from agents.credit.efca import move_feedback
from agents.episode import Actor, AgentSettings, Episode, Sample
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
    settings = replace(episode.settings, style="agile", ask_below=0.0, **context_form(replace(form, pointing=False)))
    Executor(world.copy(), episode)  # It refuses a task that has changed.
    executor = Executor.start(world, settings)
    executor.episode.recalled = episode.recalled
    wording = world.wording
    labels: list[dict[str, float]] = []

    def take(text: str, taught: bool = False, is_block: bool = False) -> None:
        need, line = executor.need(), prompts.line(text if is_block else " ".join(text.split()))
        assert isinstance(need, NeedTokens)
        labels.append({line: 1.0} if taught else {})
        executor.accept(Sample(need.prompt, line), "person")

    for step in episode.steps:
        if executor.episode.ending or step.failure:  # It ends early if the world has carried out an answer.
            break
        if step.advice is None and step.action.strip().startswith(prompts.ASK):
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
    return Demonstration(executor.episode.samples, labels)


def read_demonstrations(file: Path) -> list[Demonstration]:
    found = [parse(Demonstration, record) for _, record in read_records(file)]
    if not any(label for each in found for label in each.labels):
        raise UserError(f"{file} has no move to learn from.")
    return found
