"""An evaluation that a server interrupts goes on where it was."""

import pytest

from agents.agile.scripts import NearestPlayer
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.resuming import resumable
from agents.worlds import task_source
from playground import api
from tests.chat_server import refuses, says
from tests.helpers import WordEmbedder

NO_CREDIT = 429, {"error": {"message": "Out of credit", "code": "insufficient_quota"}}


def serve(mock, limit, text="look"):
    """Answers so many requests, and then has run out of credit. Returns the list of those that it has answered."""
    answered = []

    def reply(body):
        if len(answered) >= limit:
            return NO_CREDIT
        answered.append(body)
        return says(text)

    mock.refuse = reply
    return answered


@pytest.mark.parametrize(("agent", "turns"), [("agile", 12), ("reflexion", 90)])
def test_no_turn_is_paid_for_twice(cli, mock, agent, turns):
    command = ["eval", "--endpoint", mock.url, "--model", "m", "--limit", 6, "--max-steps", 2, "--agent", agent]
    answered = serve(mock, 1000)
    whole = cli(*command, "--json")
    assert len(answered) == turns
    before = serve(mock, turns * 2 // 3)
    error = cli(*command, code=2).stderr
    assert "Out of credit" in error and "--resume" in error
    after = serve(mock, 1000)
    assert cli(*command, "--resume", "--json") == whole
    assert turns <= len(before) + len(after) <= turns + 3  # Up to three other calls may be under way at the failure.
    assert "No interrupted evaluation" in cli(*command, "--resume", code=2).stderr


def test_a_try_that_plays_nothing_keeps_what_the_last_one_played(mock):
    options = {"endpoint": mock.url, "model": "m", "limit": 1, "max_steps": 4}
    for limit, message in ((3, "resume=True"), (0, "Out of credit")):
        serve(mock, limit)
        with pytest.raises(UserError, match=message):
            api.evaluate(**options)
    with pytest.raises(UserError, match="No interrupted evaluation"):
        api.evaluate(**options | {"max_steps": 5}, resume=True)
    answered = serve(mock, 9)
    assert api.evaluate(**options, resume=True).steps == 4 and len(answered) == 1


def test_a_stream_goes_on_with_its_memory():
    source = task_source("helpdesk")
    tasks = source.pick("valid", 0, 60)
    agent = Agent(NearestPlayer(), AgentSettings(advice_limit=1), embedder=WordEmbedder())
    whole = play_tasks(source, tasks, agent)

    def interrupt(finished):
        if finished >= 30:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), resumable("stream", False, "--resume") as kept:
        play_tasks(source, tasks, agent, interrupt, played=kept.part())
    with resumable("stream", True, "--resume") as kept:
        done = len(kept.part().results)
        assert play_tasks(source, tasks, agent, played=kept.part()) == whole
    assert 0 < done < 60 and play_tasks(source, tasks[done:], agent) != whole[done:]


def test_a_judge_that_fails_loses_neither_the_answers_nor_its_verdicts(cli, mock):
    command = ["eval", "--world", "support", "--policy", "expert", "--limit", 12]
    command += ["--judge-url", mock.url, "--judge-model", "m"]
    whole = serve(mock, 1000, "YES")
    expected = cli(*command, "--json")
    serve(mock, 2, "YES")
    cli(*command, code=2)
    after = serve(mock, 1000, "YES")
    assert cli(*command, "--resume", "--json") == expected and len(after) == len(whole) - 2 > 0


def test_a_rate_limit_is_waited_out(cli, mock):
    mock.replies += [refuses(429, "Rate limit reached")] * 20 + [says("look")]
    assert cli("eval", "--endpoint", mock.url, "--model", "m", "--limit", 1, "--max-steps", 1, "--json")["steps"] == 1
