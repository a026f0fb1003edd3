"""`play` and `eval`."""

import functools
import itertools
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, ModelPlayer, Player, play_out
from agents.credit.efca import Efca, overlay
from agents.episode import AgentSettings, Quantization
from agents.errors import UserError
from agents.evaluation.harness import play_tasks
from agents.evaluation.scores import summarise
from agents.files import read_text
from agents.policy.spec import resolve
from agents.worlds import task_source
from agents.worlds.protocol import TaskSource
from playground.cli.options import Home, Json, finish, progress

WorldName = Annotated[str, typer.Option("--world", metavar="W", help="household (generated) or alfworld (official).")]
Data = Annotated[Path | None, typer.Option(metavar="PATH", help="For alfworld: a folder of games, or one game file.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Narrow the tasks: kind, and for household also size, room and home."),
]
Split = Annotated[str | None, typer.Option(help="train, valid or test; for alfworld also the official names, or all.")]
Seed = Annotated[int, typer.Option(help="Fixes the order of the tasks and the sampling.")]
Policy = Annotated[Literal["model", "expert", "random"], typer.Option(help="Who plays. The expert is a script.")]
Model = Annotated[str | None, typer.Option(metavar="M", help="A Hub id or a folder. Default: the adapter's base.")]
Adapter = Annotated[str | None, typer.Option(metavar="A", help="A folder, starter (the default model's own) or none.")]
Weights = Annotated[Quantization | None, typer.Option(help="Default: what the adapter was trained on.")]
Mode = Annotated[Literal["choose", "write"], typer.Option(help="Choose among the valid commands, or write freely.")]
Temperature = Annotated[float, typer.Option(min=0, help="0 takes the likeliest token.")]
Advice = Annotated[Literal["off", "expert"], typer.Option(help="Whether the agent may ask the world's expert.")]

_ADVICE_LIMITS = {"off": 0, "expert": 2}
_GENERATED_LIMIT = 50


def play(
    world: WorldName = "household",
    data: Data = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Default: the split's first task.")] = None,
    actions: Annotated[Path | None, typer.Option(metavar="FILE", help="Play these lines, with no model.")] = None,
    where: Where = None,
    split: Split = None,
    seed: Seed = 0,
    policy: Policy = "model",
    model: Model = None,
    adapter: Adapter = None,
    quantization: Weights = None,
    mode: Mode = "choose",
    temperature: Temperature = 0.0,
    advice: Advice = "off",
    max_steps: Annotated[int | None, typer.Option(min=1, help="Default: 50, or every line of --actions.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Play one episode and show EFCA's credit for each step."""
    source = _source(world, data, where)
    game = source.open(task or next(source.task_ids(split or source.default_split, seed)))
    if actions is None:
        settings = AgentSettings(mode, temperature, max_steps or 50, _ADVICE_LIMITS[advice])
        player = _player(policy, model, adapter, quantization)
        executor = Executor.start(game, settings, seed, player.spec)
        play_out([executor], player)
    else:
        lines = [line for line in read_text(actions).replace("\N{NO-BREAK SPACE}", " ").splitlines() if line.strip()]
        executor = Executor.start(game, AgentSettings(max_steps=max_steps or len(lines) + 1), seed)
        for played, line in enumerate(lines):
            if executor.episode.ending:
                progress(f"The episode is over, so {len(lines) - played} more lines of {actions} were not played.")
                break
            executor.act(line, "person")
    document = _episode_document(executor)
    finish(as_json, document, _episode_text(document))


def evaluate(
    world: WorldName = "household",
    data: Data = None,
    where: Where = None,
    split: Split = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Default: all official games, or 50 generated.")] = None,
    seed: Seed = 0,
    policy: Policy = "model",
    model: Model = None,
    adapter: Adapter = None,
    quantization: Weights = None,
    mode: Mode = "choose",
    temperature: Temperature = 0.0,
    advice: Advice = "off",
    max_steps: Annotated[int, typer.Option(min=1)] = 50,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Score a policy. The workspace's memory is neither read nor written."""
    source = _source(world, data, where)
    split = split or source.default_split
    tasks = list(itertools.islice(source.task_ids(split, seed), limit or source.size(split) or _GENERATED_LIMIT))
    settings = AgentSettings(mode, temperature, max_steps, _ADVICE_LIMITS[advice])
    player = _player(policy, model, adapter, quantization)
    report = functools.cache(lambda finished: progress(f"{finished} of {len(tasks)} episodes played"))  # Each once.
    summary = summarise(play_tasks(source, tasks, player, settings, seed=seed, progress=report))
    about = {"world": world, "split": split, "policy": policy, "model": player.spec and asdict(player.spec)}
    lines = [f"{policy} on {world}, {split}, {mode} mode: won {summary}"]
    lines += [f"  {kind}: {counts['wins']} of {counts['episodes']}" for kind, counts in summary.by_kind.items()]
    lines += [f"{summary.steps:.1f} steps; asked in {summary.advice_rate:.0%}; total score {summary.total_score:.3f}"]
    finish(as_json, about | asdict(summary), "\n".join(lines))


def _source(world: str, data: Path | None, where: list[str] | None) -> TaskSource:
    for item in where or ():
        if "=" not in item:
            raise UserError(f"A filter is written KEY=VALUE, as in size=large, not {item!r}.")
    return task_source(world, data, dict(item.split("=", 1) for item in where or ()))


def _player(policy: str, model: str | None, adapter: str | None, quantization: Quantization | None) -> Player:
    if policy in SCRIPTED:
        if model or adapter:
            raise UserError(f"--policy {policy} is a script and uses no model. Leave out --model and --adapter.")
        return SCRIPTED[policy]
    spec = resolve(model, adapter, quantization)
    from agents.policy.loading import load_for_play

    return ModelPlayer(load_for_play(spec, progress))


def _episode_document(executor: Executor) -> dict[str, Any]:
    episode = executor.episode
    credit = overlay(episode, executor.world.patterns, Efca())
    steps = [
        {
            "actor": move.actor,
            "action": move.action,
            "observation": move.observation,
            "admissible": move.admissible,
            "reward": move.reward,
            "credit": {name: getattr(each, name) for name in ("feedback", "history", "score", "weight")},
            "return": plain,
            "reweighted_return": reweighted,
        }
        for move, each, plain, reweighted in zip(
            episode.moves, credit.credits, credit.returns, credit.reweighted, strict=True
        )
    ]
    advice = [
        {"before_step": sum(earlier.advice is None for earlier in episode.steps[:index]) + 1}
        | {name: getattr(step.advice, name) for name in ("question", "answer", "lesson")}
        for index, step in enumerate(episode.steps)
        if step.advice
    ]
    return {
        "task": episode.task.id,
        "observation": episode.observation,
        "admissible": episode.admissible,
        "success": episode.success,
        "score": episode.score,
        "ending": episode.ending,
        "steps": steps,
        "advice": advice,
    }


def _episode_text(document: dict[str, Any]) -> str:
    lines = [document["task"], "", document["observation"], ""]
    for number, step in enumerate(document["steps"], 1):
        for advice in document["advice"]:
            if advice["before_step"] == number:
                lines += ["Asked: {question}\nAdvice: {answer}\nLesson: {lesson}".format(**advice)]
        lines += [f"{number}. ({step['actor']}) {step['action']}", f"   {step['observation']}"]
        lines += ["   feedback {feedback:+d}, history {history:g}, weight {weight:g}".format(**step["credit"])]
    return "\n".join([*lines, "", f"Outcome: {document['ending'] or 'not finished'}. Score: {document['score']:g}"])
