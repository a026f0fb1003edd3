"""`play`: one episode."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.credit.efca import Efca, Patterns, overlay, read_patterns
from agents.episode import AgentSettings, Episode
from agents.errors import require
from agents.files import read_text
from agents.models.system_message import as_plain_text
from agents.worlds.questions.trace import question_trace
from agents.worlds.questions.world import QuestionWorld
from playground.cli.choices import AdvisedAgent, Tasks, load_agent
from playground.cli.options import Place, PlayDevice, finish, grouped, progress


@grouped
def play(
    place: Place,
    tasks: Tasks,
    spec: AdvisedAgent,
    device: PlayDevice = "auto",
    task: Annotated[str | None, typer.Option(metavar="ID", help="Default: the split's first task.")] = None,
    actions: Annotated[Path | None, typer.Option(metavar="FILE", help="Play these lines, with no model.")] = None,
    patterns: Annotated[Path | None, typer.Option(metavar="FILE", help="EFCA's patterns, in TOML.")] = None,
) -> None:
    """Play one episode and show EFCA's credit for each step."""
    source = place.datasets().with_data(tasks).source()
    game = source.open(task or next(source.task_ids(tasks.split or source.default_split, tasks.seed)))
    marks = read_patterns(patterns) if patterns else game.patterns
    if actions is None:
        agent = load_agent(replace(spec, memory=False), tasks, device)
        executor = Executor.start(game, agent.settings, tasks.seed, agent.player.spec)
        play_out([executor], agent.player, agent.advisers)
    else:
        text = read_text(actions).replace("\N{NO-BREAK SPACE}", " ")
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        require(bool(lines), f"{actions} has no actions. Write one on each line.")
        executor = Executor.start(game, AgentSettings(max_steps=spec.max_steps or len(lines) + 1), tasks.seed)
        for played, line in enumerate(lines):
            if executor.episode.ending:
                progress(f"The episode is over, so only {played} of the {len(lines)} lines of {actions} were played.")
                break
            executor.act(line, "person")
    document = _episode_document(executor.episode, marks)
    if isinstance(game, QuestionWorld):
        document["trace"] = list(map(asdict, question_trace(executor.episode)))
    finish(place.as_json, document, _episode_text(document))


def _episode_document(episode: Episode, patterns: Patterns) -> dict[str, Any]:
    credit = overlay(episode, patterns, Efca())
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
        "system_message": episode.system_message,
        "observation": episode.observation,
        "admissible": episode.admissible,
        "success": episode.success,
        "score": episode.score,
        "ending": episode.ending,
        "failure": episode.failure,
        "steps": steps,
        "advice": advice,
    }


def _episode_text(document: dict[str, Any]) -> str:
    lines = [document["task"], ""]
    if "trace" in document:
        lines += [f"{call['function']:15}" + call["text"].replace("\n", "\n" + " " * 15) for call in document["trace"]]
    else:
        lines += [as_plain_text(document["system_message"]) + document["observation"], ""]
    for number, step in enumerate([] if "trace" in document else document["steps"], 1):
        for advice in document["advice"]:
            if advice["before_step"] == number:
                lines += ["Asked: {question}\nAdvice: {answer}\nLesson: {lesson}".format(**advice)]
        lines += [f"{number}. ({step['actor']}) {step['action']}", f"   {step['observation']}"]
        lines += ["   feedback {feedback:+d}, history {history:g}, weight {weight:g}".format(**step["credit"])]
    return "\n".join([*lines, "", f"Outcome: {document['ending'] or 'not finished'}. Score: {document['score']:g}"])
