"""Agents that are written with LangGraph and smolagents, unchanged, as worlds."""

import pytest

from agents.agile.executor import Executor
from agents.agile.players import play_out
from agents.credit.efca import Efca, Patterns, overlay
from agents.episode import AgentSettings
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from tests.helpers import Lines
from tests.tiny import save_tiny_model

pytestmark = pytest.mark.outside
TOOL = '''
@tool
def stock(item: str) -> int:
    """Count an item.

    Args:
        item: Its name.
    """
    return {"nuts": 7}[item]
'''
LANGGRAPH = f"""
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
{TOOL}
def solve(task, base_url):
    agent = create_agent(ChatOpenAI(base_url=base_url, model="m", streaming=STREAM), [stock], system_prompt="Be brief.")
    return agent.invoke({{"messages": [("user", "How many nuts?")]}})["messages"][-1].content == "7"
"""
SMOLAGENTS = f"""
from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool
{TOOL}
def solve(task, base_url):
    model = OpenAIModel("m", api_base=base_url)
    return str(KIND([stock], model, max_steps=3, verbosity_level=-1).run("How many nuts?")) == "7"
"""


def call(name, argument, value):
    return f'<tool_call>{{"name": "{name}", "arguments": {{"{argument}": "{value}"}}}}</tool_call>'


COUNTING = [call("stok", "item", "nuts"), call("stock", "item", "nuts")]
CODE = ["<code>stock('nut')</code>", "<code>print(stock('nuts'))</code>", "<code>final_answer(7)</code>"]
AGENTS = {
    "langgraph": (LANGGRAPH.replace("STREAM", "False"), [*COUNTING, "7"]),
    "langgraph, streaming": (LANGGRAPH.replace("STREAM", "True"), [*COUNTING, "7"]),
    "smolagents": (SMOLAGENTS.replace("KIND", "ToolCallingAgent"), [*COUNTING, call("final_answer", "answer", "7")]),
    "smolagents, code": (SMOLAGENTS.replace("KIND", "CodeAgent"), CODE),
}


@pytest.mark.parametrize("name", AGENTS)
def test_it_plays_with_credit_replays_and_trains(name, tmp_path):
    code, replies = AGENTS[name]
    (tmp_path / "mine.py").write_text(code)
    world = task_source(f"{tmp_path}/mine.py:solve").open("test0")
    executor = Executor.start(world.copy(), AgentSettings())
    play_out([executor], Lines(*replies))
    episode = executor.episode
    assert episode.success and "How many nuts?" in episode.observation and "7" in episode.steps[1].observation
    feedback = [each.feedback for each in overlay(episode, Patterns(), Efca()).credits]
    assert feedback[0] == -1 and feedback[1] >= 0
    Executor(world.copy(), episode)

    model = save_tiny_model(tmp_path / "model", "llama", max_position_embeddings=16384)  # Their prompts are long.
    changes = [f"world={tmp_path}/mine.py:solve", f"model={model}", "iterations=1", "tasks=1", "loop.rollouts=2"]
    changes += ["eval.episodes=1", "agent.max_tokens=4", "loop.min_advantage=0"]
    run_training(run := Run.create(tmp_path / "run", load_settings("own-agent", None, changes)))
    assert run.metrics()[0]["failures"] == {} and run.metrics()[0]["first_ratio_error"] < 1e-3
