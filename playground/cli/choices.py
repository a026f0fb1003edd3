"""The options that choose tasks, an agent and its advisers, which `play` and `eval` share."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from agents.agile.advisers import ENDPOINT_COST, adviser_chain, seen_so_far, usual_cost
from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, load
from agents.agile.trace import why
from agents.episode import AgentSettings, ModelSpec, Quantization, Style
from agents.errors import UserError
from agents.evaluation.harness import Agent
from agents.memory.embedder import SentenceEmbedder
from agents.models.endpoint import MAX_TOKENS
from agents.models.spec import resolve, usual_settings
from agents.worlds import WORLDS, task_source
from agents.worlds.filters import parse_filters
from agents.worlds.protocol import TaskSource
from agents.worlds.questions.source import QuestionSource
from playground.cli.options import PlayDevice, progress
from playground.workspace.datasets import Datasets

_REQUESTS_IN_A_GAME = 2
_WORLD_HELP = f"{', '.join(WORLDS)}, an installed plug-in, module:Class or file.py:Class. Default: household."


@dataclass(frozen=True)
class TaskOptions:
    world: Annotated[str | None, Option(metavar="W", help=_WORLD_HELP)] = None
    data: Annotated[Path | None, Option(metavar="PATH", help="An official world's folder, or one of its files.")] = None
    questions: Annotated[Path | None, Option(metavar="FILE", help="Your own list of questions.")] = None
    products: Annotated[Path | None, Option(metavar="FILE", help="Your own table of products.")] = None
    where: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Narrow the tasks, as in kind=heat.")] = None
    split: Annotated[str | None, Option(help="train, valid or test, or a benchmark's own name for one.")] = None
    seed: Annotated[int, Option(min=0, help="Fixes the tasks, their order and the sampling.")] = 0
    tools: Annotated[bool, Option(help="Whether the agent may search before it answers a question.")] = True

    @property
    def name(self) -> str:
        return self.world or ("own" if self.questions or self.products else "household")

    def source(self, datasets: Datasets) -> TaskSource:
        if (self.questions or self.products) and (self.name != "own" or (self.questions and self.data)):
            raise UserError("--questions and --products make a world of their own. Leave out --world and --data.")
        where = parse_filters(self.where or ())
        where |= ({"products": str(self.products)} if self.products else {}) | ({} if self.tools else {"tools": "off"})
        return task_source(self.name, self.questions or self.data or datasets.folder(self.name), where)


@dataclass(frozen=True)
class AgentOptions:
    policy: Annotated[Literal["model", "expert", "random"], Option(help="Who plays. The expert is a script.")] = "model"
    agent: Annotated[Style, Option(help="ReAct and Reflexion are baselines for the household worlds.")] = "agile"
    model: Annotated[str | None, Option(metavar="M", help="A Hub id, a folder, or a name on --endpoint.")] = None
    adapter: Annotated[str | None, Option(metavar="A", help="A folder, starter or none.")] = None
    quantization: Annotated[Quantization | None, Option(help="Default: what the adapter was trained on.")] = None
    device: PlayDevice = "auto"
    endpoint: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible server that runs --model.")] = None
    mode: Annotated[Literal["choose", "write"] | None, Option(help="Default: choose; write on an endpoint.")] = None
    temperature: Annotated[float, Option(min=0, help="0 takes the likeliest token.")] = 0.0
    briefing: Annotated[bool | None, Option(help="Give instructions. Default: to a model with no adapter.")] = None
    window: Annotated[int | None, Option(min=0, help="Earlier steps in a fresh prompt; 0 lets the context grow.")] = (
        None
    )
    memory: Annotated[bool | None, Option(help="A new memory for each stream. Default: for a model.")] = None
    reflection: Annotated[bool, Option(help="Whether it draws lessons from advice.")] = True
    max_steps: Annotated[int | None, Option(min=1, help="Default: 50, or every line of --actions.")] = None
    max_tokens: Annotated[int, Option(min=0, help="Of one reply. 0 is 96, 512 for a block, 1,024 on an endpoint.")] = 0
    max_context: Annotated[int, Option(min=0, help="Begin a new context beyond this many tokens. 0: when full.")] = 0


@dataclass(frozen=True)
class AdviceOptions:
    advice: Annotated[
        str | None,
        Option(
            metavar="WHO",
            help="off, or advisers in turn from expert, endpoint and person, as in endpoint,person. "
            "Default: expert for questions, else off.",
        ),
    ] = None
    advice_cost: Annotated[float | None, Option(min=0, help="The expert's. Default: 0.3; for medmcqa 0.4.")] = None
    person_cost: Annotated[float | None, Option(min=0, help="Default: as the expert's.")] = None
    endpoint_cost: Annotated[float, Option(min=0, help="The advising model's.")] = ENDPOINT_COST
    adviser_url: Annotated[str, Option(metavar="URL", help="The advising model's endpoint.")] = ""
    adviser_model: Annotated[str, Option(metavar="M", help="The advising model's name there.")] = ""
    adviser_max_tokens: Annotated[int, Option(min=1, help="Of one reply of the advising model.")] = MAX_TOKENS
    ask_below: Annotated[float, Option(min=0, max=1, help="Ask whenever the model is less sure than this.")] = 0.0


def build_agent(tasks: TaskOptions, source: TaskSource, options: AgentOptions, advice: AdviceOptions) -> Agent:
    """Every option is checked before a model is loaded."""
    spec, questions = _spec(options), isinstance(source, QuestionSource)
    if questions and options.agent != "agile":
        raise UserError("ReAct and Reflexion play the household worlds. Questions are answered by the AGILE agent.")
    names = advice.advice or ("expert" if questions else "off")
    if advice.ask_below and names == "off":
        raise UserError("--ask-below needs someone to ask. Add --advice expert.")
    cost = advice.advice_cost if advice.advice_cost is not None else usual_cost(tasks.name)
    costs = {"expert": cost, "person": cost if advice.person_cost is None else advice.person_cost}
    costs["endpoint"] = advice.endpoint_cost
    endpoint = (advice.adviser_url, advice.adviser_model)
    advisers = (
        [] if names == "off" else adviser_chain(names, costs, endpoint, _ask_at_the_terminal, advice.adviser_max_tokens)
    )
    usual = usual_settings(spec)
    settings = AgentSettings(
        mode=options.mode or ("write" if options.endpoint else "choose"),
        temperature=options.temperature,
        max_steps=options.max_steps or AgentSettings.max_steps,
        advice_limit=0 if names == "off" else 1 if questions else _REQUESTS_IN_A_GAME,
        advice_cost=cost,
        reflection=options.reflection,
        ask_below=advice.ask_below,
        briefing=usual.briefing if options.briefing is None else options.briefing,
        window=usual.window if options.window is None else options.window,
        max_context=options.max_context,
        max_tokens=options.max_tokens,
        style=options.agent,
    )
    remembers = advisers and (spec is not None if options.memory is None else options.memory)
    player = load(spec, progress, options.device) if spec else SCRIPTED[options.policy]
    return Agent(player, settings, advisers, SentenceEmbedder() if remembers else None, tasks.seed)


def _spec(options: AgentOptions) -> ModelSpec | None:
    if options.policy in SCRIPTED:
        if options.model or options.adapter or options.endpoint:
            raise UserError(
                f"--policy {options.policy} is a script and uses no model. Leave out --model and --adapter."
            )
        return None
    if options.endpoint and options.mode == "choose":
        raise UserError("An endpoint cannot be held to the valid commands, so its mode is write.")
    return resolve(options.model, options.adapter, options.quantization, options.endpoint)


def _ask_at_the_terminal(executor: Executor) -> str:
    advice = executor.episode.advice[-1]
    progress(
        f"\n{seen_so_far(executor)}\nThe agent asks: {advice.question} {why(advice)}\nYour advice (none declines):"
    )
    if not (line := sys.stdin.readline()):
        raise UserError("Standard input ended while the agent was waiting for your advice.")
    return line.rstrip("\r\n")
