"""Turns of more than a line, and why a turn ends."""

from random import Random

import pytest

from agents.agile.blocks import fenced, parse_block
from agents.agile.endpoint_player import EndpointPlayer
from agents.agile.executor import Executor
from agents.agile.players import SCRIPTED, play_out
from agents.episode import CUT_OFF, AgentSettings, ModelSpec
from agents.models.loading import load_for_play
from agents.models.replies import Reply
from agents.models.request import Draw
from agents.models.sampler import sample
from agents.training.demonstrations import demonstrate
from agents.training.own_play import own_play
from agents.worlds import BaseWorld, Outcome, task_source
from tests.helpers import start

CODE = "def f(x):\n    y = x | 1\n\n    return y"


class Editor(BaseWorld):
    action_format = "block"

    def reset(self, seed):
        return "Write f."

    def hint(self):
        return CODE

    def step(self, action):
        return Outcome("Right.", 1, "won") if action == CODE else Outcome("Wrong.")


def editor():
    return task_source("tests.test_blocks:Editor").open("test0")


@pytest.fixture(scope="module")
def model(tiny):
    return load_for_play(ModelSpec(tiny))


@pytest.fixture
def dictate(model, monkeypatch):
    """Takes a turn through the real sampler, with a backend that draws the tokens of a given text and then ends."""

    def dictate(executor, text):
        tokens = iter([*model.encode(text), min(model.end_ids)])
        monkeypatch.setattr(model, "decoding", lambda interrupt: lambda queries: {0: [Draw(next(tokens), -0.1, 0)]})
        (turn,) = sample(model, [executor.need()])
        executor.accept(turn, "model")
        return turn

    return dictate


@pytest.mark.parametrize(
    "text",
    [
        f" {CODE}\n",
        f"Let me see.\n\n```python\n{CODE}\n```\nThen:\n```\nf(1)\n```",
        f'```python title="f.py"\n{CODE}\n```\nDone.',
        f"Here it is: ``` python\n{CODE}\n``` This defines f.",
        f"Thought: One function.\n\n{CODE}",
        f"The template opened this thought.\n</think>\n\n{CODE}",
        f"> ```\n{CODE}```",
        f"```py\n{CODE}\n".replace("\n", "\r\n"),
        f"<think>\nPerhaps\n```\npass\n```\n</think>\n{CODE}",
        f"Thought: First this,\nthen that.\nAction:\n{CODE}",
        f"<action>\n{CODE}\n</action>",
        "1. Write it:\n   ```python\n" + "".join(f"   {line}\n" for line in CODE.split("\n")) + "   ```",
    ],
)
def test_the_block_is_found_as_models_write_it(text):
    assert parse_block(text) == CODE


@pytest.mark.parametrize("block", [CODE, 'text = """\n```\nx\n```\n"""', "print('</think>')", "Action: int = 1", "a"])
def test_any_block_survives_its_fences(block):
    assert parse_block(f" {fenced(block)}\n") == block


@pytest.mark.parametrize(
    ("briefing", "text", "action", "stop"),
    [
        (False, f" ```python\n{CODE}\n```\nand more", CODE, "complete"),
        (False, " x = 1\ny = 2\n\nz = 3", "x = 1\ny = 2", "complete"),
        (False, f" Thought: Hm.\n\nYes.\n```\n{CODE}\n```\nmore", CODE, "complete"),
        (True, CODE, CODE, "end_token"),
        (True, f"Sure.\n\n```\n{CODE}\n```", CODE, "end_token"),
        (True, "```\n" + "x = 1\n" * 200, CUT_OFF, "length"),
    ],
)
def test_a_local_model_writes_a_block(dictate, briefing, text, action, stop):
    executor = Executor.start(editor(), AgentSettings(briefing=briefing))
    assert (dictate(executor, text).stop_reason, executor.episode.steps[0].action) == (stop, action)


@pytest.mark.parametrize(
    "block",
    ['print("a")  # ```\nprint(2)', 'def f():\n    """\n    ```\n    f()\n    ```\n    """', "ask: int = 1\nask"],
)
def test_what_is_inside_a_fence_is_played_whole(dictate, block):
    dictate(executor := Executor.start(editor(), AgentSettings(advice_limit=1)), f" ```python\n{block}\n```\nmore")
    assert executor.episode.moves[0].action == block


def test_a_bare_block_may_mention_tags_and_fences():
    assert parse_block(block := 's = "</think>"\nt = "```"\nprint(s)') == block


def test_a_request_is_still_one_line(dictate):
    executor = Executor.start(editor(), AgentSettings(advice_limit=1))
    dictate(executor, " ask: which name?\nx = 1")
    assert executor.unanswered.question == "which name?"


def test_a_thought_before_a_command_may_have_several_lines(dictate):
    turn = dictate(executor := start(mode="write"), " Thought: A mug.\nMugs are in cabinets.\nAction: inventory\nlook")
    assert (turn.text[-10:], executor.episode.steps[0].action) == ("inventory\n", "inventory")


def test_a_react_thought_runs_on_until_the_model_turns_to_its_action(dictate):
    executor = start(style="react", max_tokens=90)
    turn = dictate(executor, " I need a mug.\nTry the shelf.\n> go to shelf 1\n")
    assert (executor.episode.thought.text, len(turn.choices)) == (" I need a mug.\nTry the shelf.\n", len(turn.ids))


@pytest.mark.parametrize(
    ("text", "cut_off", "action", "stop"),
    [
        (f"Here:\n```python\n{CODE}\n```", False, CODE, "end_token"),
        (f"```\n{CODE}\n```\nThis works bec", True, CODE, "complete"),
        (f"```\n{CODE}\n", True, CUT_OFF, "length"),
    ],
)
def test_an_endpoint_writes_a_block(monkeypatch, text, cut_off, action, stop):
    reply, sent = Reply(text, (), cut_off, message=""), []
    monkeypatch.setattr(
        "agents.models.endpoint.Endpoint.chat", lambda _, messages, *rest: sent.append(messages) or reply
    )
    executor = Executor.start(editor(), AgentSettings(briefing=True, mode="write", max_steps=1))
    play_out([executor], EndpointPlayer(ModelSpec("m", endpoint="http://127.0.0.1:1/v1")))
    (step,) = executor.episode.steps
    assert (step.action, step.sample.stop_reason, "backticks" in sent[0][0][1]) == (action, stop, True)


def test_scripts_teachers_and_people_keep_a_blocks_lines():
    line = f" {fenced(CODE)}\n"
    play_out([expert := Executor.start(editor(), AgentSettings())], SCRIPTED["expert"])
    assert expert.episode.success
    assert demonstrate(editor(), AgentSettings(), Random(1)).labels[0] == {line: 1.0}
    person = Executor.start(editor(), AgentSettings())
    person.act("x = 1\ny = 2", "person")
    assert "> ```\nx = 1\ny = 2\n```\nWrong.\n" in person.need().prompt
    person.act(CODE, "person")
    assert own_play(editor(), person.episode, AgentSettings()).labels[1] == {line: 1.0}
