"""`check-credit`: how well each method of credit agrees with the measured change in the chance of success."""

from dataclasses import asdict, replace
from typing import Annotated

import typer

from agents.agile.players import NOISY
from agents.errors import require
from agents.evaluation.harness import with_spare_steps
from agents.microscope import agreement, check_credit, play
from agents.microscope.agreement import Agreement
from agents.microscope.credit_check import METHOD_LABELS, own_estimators
from agents.microscope.reruns import MAX_ROLLOUTS
from agents.training.presets import load_settings
from playground.cli.choices import Tasks, UnadvisedAgent, load_agent
from playground.cli.options import Place, PlayDevice, finish, grouped, progress


@grouped
def check(
    place: Place,
    tasks: Tasks,
    spec: UnadvisedAgent,
    device: PlayDevice = "auto",
    limit: Annotated[int, typer.Option(min=1, help="Episodes to check.")] = 20,
    rollouts: Annotated[int, typer.Option(min=2, max=MAX_ROLLOUTS, help="From before each step.")] = 32,
    spare_steps: Annotated[int, typer.Option(min=0, help="Steps allowed beyond the shortest way.")] = 3,
    noisy_expert: Annotated[bool, typer.Option("--noisy-expert", help="A quick script plays instead.")] = False,
    method: Annotated[list[str] | None, typer.Option(metavar="FILE.py:FUNCTION", help="Your own estimator.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=NUMBER", help="For your own estimator.")] = None,
) -> None:
    """Measure each step's effect on the chance of success, and compare each method's credit with it."""
    own_estimators(methods := method or [])  # A mistake in a name should show before a model is loaded.
    numbers = load_settings(None, None, [f"advantage.options.{each}" for each in option or ()]).advantage.options
    source = place.datasets().with_data(tasks).source()
    split, task_ids = tasks.split or source.default_split, tasks.pick(source, limit)
    spec = replace(spec, temperature=spec.temperature or 1.0, policy=NOISY if noisy_expert else spec.policy)
    agent = load_agent(spec, tasks, device)
    player, policy, checked, wins = agent.player, spec.policy, [], 0
    for number, world in enumerate(map(source.open, task_ids), 1):
        episode = play(world, player, with_spare_steps(agent.settings, world, spare_steps), seed=tasks.seed)
        require(bool(episode.steps), f"The context is too small for {world.task.id}.")
        checked.append(
            check_credit(world, episode, player, rollouts=rollouts, methods=methods, options=numbers, seed=number)
        )
        wins += episode.success
        progress(f"{number} of {len(task_ids)} episodes checked")
    found, steps = agreement(checked), sum(map(len, checked))
    document = {
        "world": tasks.world,
        "split": split,
        "policy": policy,
        "mode": agent.settings.mode,
        "rollouts": rollouts,
    }
    document |= {"episodes": len(checked), "wins": wins, "steps": steps}
    document["methods"] = {name: asdict(each) for name, each in found.items()}
    title = (
        f"{policy} on {tasks.world}, {agent.settings.mode} mode: {steps} steps of {len(checked)} episodes, {wins} won"
    )
    lines = [f"{METHOD_LABELS.get(name, name):24} {_describe(each)}" for name, each in found.items()]
    finish(place.as_json, document, "\n".join([title, *lines]))


def _describe(found: Agreement) -> str:
    correlation = "undefined" if found.correlation is None else f"{found.correlation:+.2f}"
    correlation += f" ({found.interval[0]:+.2f} to {found.interval[1]:+.2f})" if found.interval else ""
    signs = f"sign right on {found.right_sign} and wrong on {found.wrong_sign} of {found.conclusive} conclusive steps"
    return f"correlation {correlation}; {signs}"
