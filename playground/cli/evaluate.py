"""`eval`: a policy's scores on a world, or the whole ablation."""

import functools
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from agents.agile.advisers import always_ask_score
from agents.episode import Episode
from agents.errors import require
from agents.evaluation.ablation import ablate
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.resuming import resumable
from agents.evaluation.scores import Summary, pass_k, summarise
from agents.files import writing
from agents.microscope.transcripts import as_line
from agents.models.endpoint import JUDGE_KEY_VARIABLE, MAX_TOKENS, Endpoint
from agents.registry import absolute_name
from agents.specs import AgentSpec, TaskSpec
from agents.worlds.questions.source import QuestionSource, as_questions
from playground.cli.choices import AdvisedAgent, Tasks, load_agent
from playground.cli.options import Place, PlayDevice, finish, grouped, progress
from playground.workspace.episodes import Origin
from playground.workspace.predictions import judged, prediction_files, write_predictions
from playground.workspace.setup import Setup


@grouped
def evaluate(
    place: Place,
    tasks: Tasks,
    spec: AdvisedAgent,
    device: PlayDevice = "auto",
    limit: Annotated[int | None, typer.Option(min=1, help="Default: the split, 50 tasks or 3 streams.")] = None,
    side_by_side: Annotated[
        int, typer.Option(min=1, help="The most episodes that are played at once.")
    ] = Agent.side_by_side,
    tries: Annotated[int, typer.Option(min=1, help="Play each task this many times, and report pass^k.")] = 1,
    bank: Annotated[
        str | None, typer.Option(metavar="NAME", help="Start from this memory bank, and add to it.")
    ] = None,
    ablation: Annotated[bool, typer.Option("--ablation", help="Also play with each part of the agent off.")] = False,
    predictions: Annotated[Path | None, typer.Option(metavar="DIR", help="Write answers as ProductQA wants.")] = None,
    judge_url: Annotated[str, typer.Option(metavar="URL", help="An endpoint that judges long answers.")] = "",
    judge_model: Annotated[str, typer.Option(metavar="M", help="The judge's name there.")] = "",
    judge_max_tokens: Annotated[int, typer.Option(min=1, help="Of one reply of the judge.")] = MAX_TOKENS,
    save: Annotated[bool, typer.Option("--save", help="Keep the episodes, for the Episodes page.")] = False,
    save_to: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the episodes as JSON lines.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with this same, interrupted evaluation.")] = False,
) -> None:
    """Score a policy. Without --bank, the workspace's memory is neither read nor written."""
    source = place.datasets().with_data(tasks).source()
    split = tasks.split or source.default_split
    task_ids = tasks.pick(source, limit)
    judge = Endpoint(judge_url, judge_model, JUDGE_KEY_VARIABLE) if judge_url or judge_model else None
    questions = as_questions(source, "--predictions or --judge-url") if predictions or judge else None
    require(not (questions and ablation), "--predictions and --judge-url are for one run, without --ablation.")
    if predictions:
        prediction_files(task_ids, predictions)  # A mistake in it should show before the run.
    require(not (bank and (ablation or spec.memory is False)), "--bank goes with neither --ablation nor --no-memory.")
    require(tries == 1 or not (ablation or bank or judge), "--tries goes with none of --ablation, --bank and a judge.")
    require(not (ablation and (save or save_to)), "--save and --save-to are for one run, without --ablation.")
    require(resume or not (save_to and save_to.exists()), f"{save_to} exists already. Name a new file.")
    keep = _keeper(place, tasks, spec, save, save_to)
    memory = place.workspace().bank(bank) if bank else None
    agent = replace(load_agent(spec, tasks, device), bank=memory, side_by_side=side_by_side)
    same_every_time = not agent.settings.temperature and agent.player.spec and not agent.player.spec.endpoint
    require(tries == 1 or not same_every_time, "At temperature 0 all tries are the same. Add --temperature 1.")
    about: dict[str, Any] = {"world": tasks.world, "split": split, "policy": spec.policy, "agent": spec.style}
    about["model"] = agent.player.spec and asdict(agent.player.spec)
    title = f"{spec.policy} on {tasks.world}, {split}, {agent.settings.mode} mode"
    about |= source.conditions()
    title += "".join(f", {name} by {value}" for name, value in source.conditions().items())

    @functools.lru_cache(maxsize=1)  # Each count once.
    def report(name: str, finished: int) -> None:
        progress(f"{name}{': ' if name else ''}{finished} of {len(task_ids)} episodes played")

    identity = [asdict(tasks), asdict(spec), limit, memory and memory.file, ablation, judge_url, judge_model]
    if side_by_side != Agent.side_by_side:  # The episodes that were under way depend on it.
        identity.append(side_by_side)
    if agent.settings.stays:  # It must not go on from results that another default adapter gave.
        identity.append(about["model"])
    if ablation:
        with resumable(identity, resume, "--resume") as kept:
            summaries = dict(ablate(source, task_ids, agent, report, kept))
        about["ablation"] = {name: asdict(summary) for name, summary in summaries.items()}
        rows = [f"{name:14} {_scores(summary)}; right {summary}" for name, summary in summaries.items()]
        always = always_ask_score(agent.advisers, summaries["all on"].score_when_asking)
        rows.append(f"{'always ask':14} total score {always:.3f}")
        finish(place.as_json, about | asdict(summaries["all on"]), "\n".join([title, *rows]))
        return
    with resumable(identity, resume, "--resume") as kept:
        results = play_tasks(source, task_ids, agent, functools.partial(report, ""), keep, kept.part())
        if predictions and questions:
            about["predictions"] = write_predictions(questions, results, predictions)
        if judge and questions:
            progress(f"Before judging the long answers: right {summarise(results, agent.settings)}")
            verdicts = kept.part("judged").results
            for result in judged(questions, results[len(verdicts) :], judge, judge_max_tokens):
                verdicts.append(result)  # One at a time, so that an interruption keeps those so far.
            results = verdicts
        played = [results]
        for number in range(1, tries):
            name = f"Try {number + 1}"
            again = functools.partial(report, name)
            played.append(play_tasks(source, task_ids, agent.for_try(number), again, keep, kept.part(name)))
    summary = replace(summarise(results, agent.settings), pass_k=pass_k(played))
    finish(place.as_json, about | asdict(summary), _describe(title, summary, isinstance(source, QuestionSource)))


def _keeper(place: Place, tasks: TaskSpec, spec: AgentSpec, save: bool, file: Path | None) -> Callable[[Episode], None]:
    """Return what saves each episode as it ends: in the workspace, in a file, in both or in neither."""
    store = place.workspace().episodes if save else None
    tasks = place.datasets().with_data(tasks)
    data = str(Path(tasks.data).expanduser().resolve()) if tasks.data else None
    tasks = replace(tasks, world=absolute_name(tasks.world), data=data)
    origin = Origin("evaluation", f"evaluation of {time.strftime('%Y-%m-%d %H:%M')}")
    if file:
        require(file.parent.is_dir(), f"There is no folder {file.parent}.")

    def keep(episode: Episode) -> None:
        if store:
            store.add_all([(Setup(tasks, replace(spec, memory=False), episode.task.id), episode, origin)])
        if file:
            with writing(file), file.open("a", encoding="utf-8") as lines:
                lines.write(as_line(episode))

    return keep


def _scores(summary: Summary) -> str:
    if summary.ungraded == summary.episodes:
        return f"asked in {summary.advice_rate:.0%}"
    margin = f" ± {summary.total_margin:.3f}" if summary.total_margin else ""
    asked = f"{summary.advice_rate:.0%}"
    if summary.ungraded:
        asked = f"{summary.graded_advice_rate:.0%} of the graded, and {asked} of all"
    return f"total score {summary.total_score:.3f}{margin}; asked in {asked}"


def _describe(title: str, summary: Summary, are_questions: bool) -> str:
    lines = [f"{title}: {'right' if are_questions else 'won'} {summary}"]
    lines += [f"  {kind}: {counts['wins']} of {counts['episodes']}" for kind, counts in summary.by_kind.items()]
    lines += [f"  {count} lost: {cause}" for cause, count in summary.failures.items()]
    if summary.exact_repeats:
        lines.append(f"  {summary.exact_repeats} exact repeats were answered from memory, without the model")
    if summary.made_to_ask:
        lines.append(f"  {summary.made_to_ask} asked because the ask rule overruled the model")
    if summary.pass_k:
        chances = ", ".join(f"pass^{k} {chance:.0%}" for k, chance in enumerate(summary.pass_k, 1))
        lines.append(f"  over {len(summary.pass_k)} tries, of which the other figures are the first: {chances}")
    for name, stream in summary.by_stream.items():
        thirds = " → ".join(f"{rate:.0%}" for rate in stream.advice_by_third)
        asked = f"; asked, by thirds, {thirds}" if thirds else ""
        lines.append(f"  {name}: total score {stream.total_score:.3f}{asked}")
    if summary.tokens_written:
        lines.append(f"  {summary.tokens_read:,} tokens read, and {summary.tokens_written:,} written")
    measures = "".join(f"; {name} {value:.3f}" for name, value in summary.measures.items())
    return "\n".join([*lines, f"{summary.steps:.1f} steps; {_scores(summary)}{measures}"])
