"""The options that fill in a TaskSpec and an AgentSpec, which `play`, `eval` and the checks share."""

import functools
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from agents.agile.advisers import seen_so_far
from agents.agile.executor import Executor
from agents.agile.players import load
from agents.episode import Device
from agents.errors import UserError
from agents.evaluation.harness import Agent
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import DEFAULT_WORLD, OWN_QUESTIONS, WORLDS
from agents.worlds.filters import parse_filters
from agents.worlds.tools.scoring import SCORE, with_absolute_scores
from playground.cli.options import Group, progress

_WORLD_HELP = (
    f"{', '.join(WORLDS)}, an installed plug-in, or your class or agent as file.py:NAME. Default: {DEFAULT_WORLD}."
)

DocumentPaths = Annotated[
    list[Path] | None,
    Option(
        "--documents",
        "--faq",
        metavar="PATH",
        help="A document, a table of questions and answers, or a folder of them.",
    ),
]
ScoreFunctions = Annotated[
    list[str] | None,
    Option(metavar="FILE.py:FUNCTION", help="A reward function for a class of tools, as in TRL. Several are added up."),
]


def plugin_filters(where: list[str] | None, score: list[str] | None) -> dict[str, str]:
    """Return the filters of --where, with the functions of --score among them."""
    filters = parse_filters(where or ())
    if score:
        filters[SCORE] = ";".join(score)
    return with_absolute_scores(filters)


def task_spec(
    world: Annotated[str | None, Option(metavar="W", help=_WORLD_HELP)] = None,
    data: Annotated[
        Path | None, Option(metavar="PATH", help="An official world's folder, or the rows of your own tasks.")
    ] = None,
    questions: Annotated[Path | None, Option(metavar="FILE", help="Your own list of questions.")] = None,
    products: Annotated[Path | None, Option(metavar="FILE", help="Your own table of products.")] = None,
    documents: DocumentPaths = None,
    where: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Narrow the tasks, as in kind=heat.")] = None,
    score: ScoreFunctions = None,
    split: Annotated[str | None, Option(help="train, valid or test, or a benchmark's own name for one.")] = None,
    seed: Annotated[int, Option(min=0, help="Fixes the tasks, their order and the sampling.")] = TaskSpec.seed,
    tools: Annotated[bool, Option(help="Whether the agent may search before it answers a question.")] = True,
) -> TaskSpec:
    world = world or (OWN_QUESTIONS if questions or products else DEFAULT_WORLD)
    if (questions or products) and (world != OWN_QUESTIONS or (questions and data)):
        raise UserError("--questions and --products make a world of their own. Leave out --world and --data.")
    filters = plugin_filters(where, score)
    filters |= ({"products": str(products)} if products else {}) | ({} if tools else {"tools": "off"})
    filters |= {"documents": os.pathsep.join(map(str, documents))} if documents else {}
    return TaskSpec(world, str(path) if (path := questions or data) else None, filters, split, seed)


_PLAYER = {
    "policy": Option(help="Who plays. All but the model are scripts."),
    "style": Option("--agent", help="ReAct and Reflexion are baselines for the games."),
    "model": Option(metavar="M", help="A Hub id, a folder, or a name on --endpoint."),
    "adapter": Option(metavar="A", help="A folder, starter or none."),
    "quantization": Option(help="Default: what the adapter was trained on."),
    "endpoint": Option(metavar="URL", help="An OpenAI-compatible server that runs --model."),
    "mode": Option(help="Default: choose; write on an endpoint."),
    "temperature": Option(min=0, help="0 takes the likeliest token."),
    "briefing": Option(help="Give instructions. Default: to a model with no adapter."),
    "tool_calls": Option(help="Native tool calls in place of code. Default: on an endpoint."),
    "window": Option(min=0, help="Earlier steps in a fresh prompt; 0 lets the context grow."),
    "memory": Option(help="A new memory for each stream. Default: for a model."),
    "reflection": Option(help="Whether it draws lessons from advice."),
    "max_steps": Option(min=1, help="Default: 50, or every line of --actions."),
    "max_tokens": Option(min=0, help="Of one reply. 0 is 96, 512 for a block, 1,024 on an endpoint."),
    "max_context": Option(min=0, help="Begin a new context beyond this many tokens. 0: when full."),
}
_ADVICE = {
    "advice": Option(
        metavar="WHO",
        help="off, or advisers in turn from expert, endpoint and person, as in endpoint,person. "
        "Default: expert for questions, else off.",
    ),
    "advice_limit": Option(min=0, help="Requests in an episode. Default: 2 in a game, 1 for a question."),
    "advice_cost": Option(min=0, help="The expert's. Default: the world's, which is mostly 0.3."),
    "person_cost": Option(min=0, help="Default: as the expert's."),
    "endpoint_cost": Option(min=0, help="The advising model's."),
    "adviser_url": Option(metavar="URL", help="The advising model's endpoint."),
    "adviser_model": Option(metavar="M", help="The advising model's name there."),
    "adviser_max_tokens": Option(min=1, help="Of one reply of the advising model."),
    "wrong_in_100": Option(
        min=0,
        max=100,
        help="How many questions in a hundred may get a wrong answer. It sets --ask-below. Default: 5 for `ask`.",
    ),
    "ask_below": Option(
        min=0,
        max=1,
        help="Ask when less sure than this. Default: 1 less the cost for the starter for questions, else 0.",
    ),
}
Tasks = Annotated[TaskSpec, Group(task_spec)]
AdvisedAgent = Annotated[AgentSpec, Group(AgentSpec, _PLAYER | _ADVICE)]
_FOR_A_QUESTION = (
    "policy",
    "model",
    "adapter",
    "quantization",
    "endpoint",
    "mode",
    "max_tokens",
    "reflection",
    "wrong_in_100",
    "ask_below",
)
AskingAgent = Annotated[
    AgentSpec,
    Group(
        AgentSpec,
        {name: (_PLAYER | _ADVICE)[name] for name in (*_FOR_A_QUESTION, "person_cost", "adviser_url", "adviser_model")}
        | {"advice": Option(metavar="WHO", help="person, or endpoint,person.")},
    ),
]
UnadvisedAgent = Annotated[AgentSpec, Group(functools.partial(AgentSpec, advice="off"), _PLAYER)]


def load_agent(spec: AgentSpec, tasks: TaskSpec, device: Device) -> Agent:
    """It reports to the terminal, and asks the person there."""
    spec.refuse_unused(tasks.world)
    return spec.load(tasks, functools.partial(load, progress=progress, device=device), ask=_ask_at_the_terminal)


def _ask_at_the_terminal(executor: Executor) -> str:
    advice = executor.episode.advice[-1]
    progress(f"\n{seen_so_far(executor)}")
    if advice.for_user:
        progress(f"You are the user. {executor.world.advising.user_instruction}\nYour answer (none leaves):")
    else:
        progress(f"The agent asks: {advice.question} {advice.reason}\nYour advice (none declines):")
    if not (line := sys.stdin.readline()):
        raise UserError("Standard input ended while the agent was waiting for your advice.")
    return line.rstrip("\r\n")
