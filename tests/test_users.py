"""Conversations, in which a reply in words goes to a script, a model or a person, and the episode goes on."""

import re

import pytest

from agents.agile.executor import Executor
from agents.agile.players import load, play_out
from agents.credit.efca import Efca, Patterns, overlay
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.microscope import fork
from agents.models.tool_calls import ToolCall
from agents.training.own_play import own_play
from agents.worlds import check_world, task_source
from tests.chat_server import refuses, says
from tests.conftest import ROOT
from tests.helpers import Lines

DESK = f"{ROOT}/examples/library_desk.py:LibraryDesk"
NATIVE = AgentSettings(briefing=True, tool_calls=True, mode="write")


def renewal(world):
    title, card = re.findall(r"loan of (\w+) .* number (\d+)", world.user_instruction)[0]
    return str(ToolCall("renew", {"card": int(card), "title": title}))


def test_a_scripted_user_answers_words_and_listed_tools_are_called():
    source = task_source(DESK)
    world = source.open("test0")
    executor = Executor.start(world.copy(), NATIVE)
    player = Lines("Your card, please?", str(ToolCall("loans", {"number": 1})), renewal(world), "It is renewed.")
    play_out([executor], player)
    episode = executor.episode
    assert episode.observation.startswith("I would like to renew") and "library" in episode.system_message
    assert re.fullmatch(r"It is \d+\.\n", player.prompts[1]) and "takes the arguments: card" in player.prompts[2]
    assert (episode.ending, episode.steps[-1].observation) == ("won", "The user has left.")
    assert [each.feedback for each in overlay(episode, Patterns(), Efca()).credits][:3] == [0, -1, 1]
    assert check_world(source) == []


def test_a_model_as_the_user_opens_once_and_is_never_asked_again_for_a_replay(mock):
    mock.replies += [says("Renew my book."), says("Card 1."), refuses(400), says("Thanks. ###STOP###")]
    mock.refuse = lambda body: None if "logprobs" in body else refuses(400)
    source = task_source(DESK, None, {"user_url": mock.url, "user_model": "m"})
    world = source.open("test0")
    executor = Executor.start(source.open("test0"), NATIVE)
    with pytest.raises(UserError, match="400"):
        play_out([executor], Lines("Which card?", renewal(world), "Done."))
    play_out([executor], Lines())  # The words were waiting, so nothing is lost.
    episode, asked = executor.episode, len(mock.requests)
    assert (episode.observation, episode.ending, episode.requests) == ("Renew my book.", "won", [])
    assert [step.observation for step in episode.steps[::2]] == ["Card 1.", "Thanks."]
    spoken = [each["content"] for each in mock.requests[-1]["messages"]]
    assert world.user_instruction in spoken[0] and spoken[2:] == ["Renew my book.", "Which card?", "Card 1.", "Done."]

    Executor(source.open("test0"), episode)
    assert fork(world, episode, 1, load("random"), action="done()").steps[0].observation == "Card 1."
    assert sum(map(bool, own_play(world.copy(), episode, NATIVE, "expert").labels)) == 3
    assert len(mock.requests) == asked


def test_without_a_script_or_a_model_the_user_is_the_person(tmp_path, cli, mock):
    (tmp_path / "desk.py").write_text((ROOT / "examples/library_desk.py").read_text().replace("def _user", "def _gone"))
    options = ["--world", f"{tmp_path}/desk.py:LibraryDesk", "--endpoint", mock.url, "--model", "m"]
    mock.refuse = lambda body: says("How can I help?")
    assert "nobody plays that part" in cli("play", *options, code=2).stderr
    played = cli("play", *options, "--advice", "person", "--json", typed="Renew Emma.\n\n")
    assert [step["observation"] for step in played["steps"]] == ["Renew Emma.", "The user has left."]
    assert (played["ending"], played["advice"]) == ("lost", [])


def test_a_reset_that_asks_a_model_for_its_opening_is_run_once_for_the_group(tmp_path, mock):
    mock.refuse = lambda body: says(f"Reply {len(mock.requests)}")
    (tmp_path / "shop.py").write_text(f"""
from openai import OpenAI

class Shop:
    def __init__(self): self.client = OpenAI(base_url={mock.url!r}, api_key="unused")
    def reset(self): return self.ask()
    def ask(self):
        return self.client.chat.completions.create(model="m", messages=[]).choices[0].message.content
    def get_reward(self): return 1
""")
    mock.RequestHandlerClass.protocol_version = "HTTP/1.1"  # Its connections are kept open, as a real server's are.
    source = task_source(f"{tmp_path}/shop.py:Shop")
    rollouts = [source.open("test0"), source.open("test0")]
    assert [each.opening for each in rollouts] == ["Reply 1", "Reply 1"]
    assert [each.step("ask()").observation for each in rollouts] == ["Reply 2", "Reply 3"]


def test_a_scripted_user_draws_new_numbers_in_each_turn(tmp_path):
    code = (
        (ROOT / "examples/library_desk.py")
        .read_text()
        .replace("if self.renewed:", "return str(random.random())\n        if 0:")
    )
    (tmp_path / "desk.py").write_text(code)
    world = task_source(f"{tmp_path}/desk.py:LibraryDesk").open("test0")
    assert len({world.opening, world.step("done('a')").observation, world.step("done('a')").observation}) == 3
