"""A user's whole agent, written with the real openai client, as a world."""

import json
import subprocess
import sys
import textwrap
import time
from dataclasses import replace

import httpx
import psutil
import pytest

from agents.agile.executor import Executor
from agents.agile.players import load, play_out
from agents.credit.efca import Efca, Patterns, overlay
from agents.episode import AgentSettings, ModelSpec, Sample
from agents.errors import UserError
from agents.microscope import fork
from agents.microscope.inside import context_parts
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from playground.workspace.transcripts import from_transcript
from tests.chat_server import calls, refuses, says
from tests.conftest import ROOT
from tests.helpers import until

HEADER = """
import asyncio, json, os, time, uuid
from openai import AsyncOpenAI, OpenAI

ADD = {"type": "function", "function": {"name": "add", "parameters": {"properties": {"a": {}, "b": {}}}}}

def ask(url, *messages, **options):
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    return OpenAI(base_url=url).chat.completions.create(model="m", messages=messages, **options)
"""
WITH_TOOLS = """
def solve(task, base_url):
    messages = [{"role": "system", "content": "Be exact."}, task["question"]]
    while (message := ask(base_url, *messages, tools=[ADD]).choices[0].message).tool_calls:
        messages.append(message)
        for call in message.tool_calls:
            given = json.loads(call.function.arguments)
            result = str(sum(given.values())) if set(given) == {"a", "b"} else "Error: give a and b."
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content == str(task["sum"])
"""
ADD = '<tool_call>{"name": "add", "arguments": {"a": 2, "b": 3}}</tool_call>'
BAD_ADD = '<tool_call>{"name":"add","arguments":{"a":2}}</tool_call>'


@pytest.fixture
def agent(tmp_path):
    def write(code):
        file = tmp_path / f"agent{len(list(tmp_path.glob('*.py')))}.py"
        file.write_text(HEADER + textwrap.dedent(code))
        return f"{file}:solve"

    return write


@pytest.fixture
def sums(tmp_path):
    splits = ["test", "train", "train"]
    rows = [{"question": f"2 + 3, number {at}?", "sum": 5, "split": split} for at, split in enumerate(splits)]
    (tmp_path / "sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "sums.jsonl"


def played(world, *replies, **settings):
    """The episode in which the model writes these replies. One that is a Sample is taken as it is."""
    executor = Executor.start(world.copy(), AgentSettings(**settings))
    for reply in replies:
        executor.accept(reply if isinstance(reply, Sample) else Sample(executor.need().prompt, reply), "model")
    return executor.episode


def test_each_call_is_a_step_with_feedback_from_its_results_and_the_episode_forks(agent, sums):
    world = task_source(agent(WITH_TOOLS), sums).open("row1")
    episode = played(world, BAD_ADD, ADD, "5", advice_limit=2)
    assert (episode.system_message, episode.observation) == ("Be exact.", "2 + 3, number 0?")
    assert episode.task.goal == episode.observation
    assert (episode.ending, episode.score, episode.settings.advice_limit) == ("won", 1, 0)
    assert [each.feedback for each in overlay(episode, Patterns(), Efca()).credits] == [-1, 1, 1]
    assert [turn.fresh for turn in episode.samples] == [True, False, False]
    assert episode.samples[0].prompt.startswith('<tools>\n{"name": "add"')
    assert episode.samples[2].prompt == "<tool_response>\n5\n</tool_response>"
    branch = fork(world, episode, 2, load("random"), action="6")
    assert (branch.ending, len(branch.steps)) == ("lost", 3)


def test_a_history_that_is_rewritten_or_cut_at_a_stop_begins_a_new_context(agent):
    code = """
    def solve(task, url):
        first = ask(url, "One?", stop=["END"]).choices[0]
        said = {"role": "assistant", "content": first.message.content}
        second = ask(url, "One?", said, "Two?").choices[0]
        ask(url, "One?", {"role": "assistant", "content": "Changed."}, second.finish_reason)
        return first.message.content == "1"
    """
    episode = played(task_source(agent(code)).open("test0"), "1 END 2", Sample("Two?", "tw", stop_reason="length"), "3")
    assert episode.success and all(turn.fresh for turn in episode.samples)
    assert [turn.preamble for turn in episode.samples] == [(), (("One?", "1"),), (("One?", "Changed."),)]
    assert "".join(text for _, text in context_parts(None, episode, 2)) == "One?\nChanged.\nlength"


def test_streams_and_calls_at_the_same_time_are_served(agent):
    code = """
    async def solve(task, url):
        client = AsyncOpenAI(base_url=url)
        async def streamed(**options):
            messages = [{"role": "user", "content": [{"type": "text", "text": "Go."}]}]
            async with client.chat.completions.stream(model="m", messages=messages, **options) as stream:
                return (await stream.get_final_completion()).choices[0]
        both = await asyncio.gather(streamed(), streamed())
        last = await streamed(tools=[ADD], stream_options={"include_usage": True})
        arguments = json.loads(last.message.tool_calls[0].function.arguments)
        got = sorted(each.message.content for each in both), last.finish_reason, arguments
        return got == (["a", "b"], "tool_calls", {"a": 2, "b": 3})
    """
    assert played(task_source(agent(code)).open("test0"), "a", "b", ADD).success


def test_a_slow_reply_does_not_time_the_client_out(agent):
    code = "def solve(task, url): return ask(url, 'Hi', timeout=3).choices[0].message.content == 'late'"
    executor = Executor.start(task_source(agent(code)).open("test0"), AgentSettings())
    time.sleep(4)
    executor.act("late", "person")
    assert executor.episode.success


def test_a_crash_or_a_hang_costs_one_rollout(agent, monkeypatch):
    code = """
    def solve(task, url):
        if task["seed"] == 5:
            raise KeyError("early")
        return eval(ask(url, "What now?").choices[0].message.content)
    """
    source = task_source(agent(code))
    assert played(source.open("test0"), "1").success
    monkeypatch.setenv("AGILE_WORLD_TIMEOUT", "3")
    for reply, cause in (
        ("1 / 0", "ZeroDivisionError"),
        ("os._exit(1)", "ended its process"),
        ("time.sleep(99)", "3 s"),
    ):
        episode = played(source.open("test0"), reply)
        assert episode.ending == "lost" and cause in episode.failure
    assert "KeyError('early')" in played(source.open("test1")).failure
    assert played(source.open("test0"), "0.5").score == 0.5
    with pytest.raises(UserError, match="must return its reward as a number, not None"):
        played(source.open("test0"), "None")


def test_at_the_step_limit_the_agent_is_refused_and_may_still_give_a_reward(agent):
    code = """
    def solve(task, url):
        try:
            while True:
                ask(url, "More?")
        except Exception as error:
            if task["seed"] == 5:
                raise
            return 0.25 * ("limit on steps" in str(error))
    """
    source = task_source(agent(code))
    episodes = [played(source.open(task), "a", "b", max_steps=2) for task in ("test0", "test1")]
    assert [(each.ending, each.score, each.failure) for each in episodes] == [
        ("step limit", 0.25, ""),
        ("step limit", 0, ""),
    ]


def test_a_refusal_that_comes_late_is_still_one(agent):
    code = """
    def solve(task, url):
        ask(url, "One")
        try:
            ask(url, "Two")
        except Exception as error:
            return error.status_code == 400
    """
    executor = Executor.start(task_source(agent(code)).open("test0"), AgentSettings())
    executor.act("a", "person")
    time.sleep(2.5)
    executor.accept(None, "model")
    assert executor.episode.success


def test_an_old_error_in_a_scratchpad_is_not_blamed_on_later_steps(agent):
    code = """
    def solve(task, url):
        for pad in ("Task\\nGo.", "Task\\nGo.\\nError: bad", "Task\\nGo.\\nError: bad\\nFine now."):
            ask(url, pad)
        return 0
    """
    episode = played(task_source(agent(code)).open("test0"), "a", "b", "c")
    assert [each.feedback for each in overlay(episode, Patterns(), Efca()).credits] == [-1, 0, 0]


def test_a_rollout_ends_when_the_app_is_killed(agent):
    world = agent("def solve(task, url):\n    try: ask(url, str(os.getpid()))\n    finally: time.sleep(99)")
    script = f"import os; from agents.worlds import task_source; w = task_source({world!r}).open('test0')\n"
    script += "print(w.opening, flush=True); os._exit(0)"
    printed = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    until(lambda: not psutil.pid_exists(int(printed)) or psutil.Process(int(printed)).status() == psutil.STATUS_ZOMBIE)


def test_only_transcripts_that_have_the_agents_prompts_are_imitated(agent, sums):
    source = task_source(agent(WITH_TOOLS), sums)
    episode = played(source.open("row2"), ADD, "5")
    shown = from_transcript(episode, AgentSettings(), source.open("row1"))
    assert "number 1?" in shown.turns[0].prompt and shown.labels == [{ADD: 1.0}, {"5": 1.0}]
    with pytest.raises(UserError, match="eval --save-to"):
        from_transcript(replace(episode, notebook=False), AgentSettings(), source.open("row1"))


def test_an_agent_whose_prompts_differ_each_time_plays_but_is_not_replayed(agent):
    world = task_source(agent("def solve(task, url): return bool(ask(url, str(uuid.uuid4())))")).open("test0")
    episode = played(world, "Hello")
    assert episode.success and played(world, "Hello").observation != episode.observation
    with pytest.raises(UserError, match="has changed"):
        Executor(world.copy(), episode)


def test_only_a_running_rollouts_address_answers_and_bad_calls_are_refused_with_a_reason(agent):
    code = """
    def solve(task, url):
        reasons = [url]
        for options in ({"n": 2}, {"max_tokens": 0}):
            try:
                ask(url, "Hi", **options)
            except Exception as error:
                reasons.append(error.body["message"])
        return bool(ask(url, "|".join(reasons)))
    """
    url, *reasons = played(task_source(agent(code)).open("test0"), "ok").observation.split("|")
    assert [reason.partition(":")[0] for reason in reasons] == ["n", "max_tokens"]
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    assert url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{url}/chat/completions", json=body, trust_env=False).status_code == 404
    with pytest.raises(UserError, match=r"needs the arguments \(task, base_url\)"):
        task_source(agent("def solve(task): return 1"))


def test_an_endpoint_gets_the_agents_own_messages(agent, sums, mock):
    mock.replies += [calls(("add", '{"a": 2, "b": 3}')), says("5")]
    executor = Executor.start(task_source(agent(WITH_TOOLS), sums).open("row1"), AgentSettings())
    play_out([executor], load(ModelSpec("m", endpoint=mock.url)))
    sent = mock.requests[1]
    assert executor.episode.success and sent["tools"][0]["function"]["name"] == "add"
    assert [(each["role"], each["content"]) for each in sent["messages"]] == [
        ("system", "Be exact."),
        ("user", "2 + 3, number 0?"),
        ("assistant", None),
        ("tool", "5"),
    ]
    mock.replies += [calls(("add", '{"a": 2, "b": 3}'))]
    mock.refuse = lambda body: None if mock.replies else refuses(400, "maximum context length")
    executor = Executor.start(task_source(agent(WITH_TOOLS), sums).open("row1"), AgentSettings())
    play_out([executor], load(ModelSpec("m", endpoint=mock.url)))
    assert executor.episode.ending == "context full"


def test_a_run_trains_on_the_tokens_that_were_sampled_in_new_and_continued_contexts(agent, tiny, tmp_path):
    code = """
    def solve(task, url):
        example = ["Say a.", {"role": "assistant", "content": "a"}, "Say b."]
        said = ask(url, *example, max_tokens=4).choices[0].message
        ask(url, *example, said, "Again.", max_tokens=4)
        return len(ask(url, "Something else.", max_tokens=4).choices[0].message.content) / 100
    """
    changes = [f"world={agent(code)}", f"model={tiny}", "iterations=1", "tasks=2", "loop.rollouts=3", "eval.episodes=1"]
    settings = load_settings("own-agent", None, [*changes, "loop.min_advantage=0", "credit=graphgpo+efca"])
    run_training(run := Run.create(tmp_path / "run", settings))
    (metrics,), turns = run.metrics(), run.rollouts(1)[0][0].samples
    assert metrics["first_ratio_error"] < 1e-3 and metrics["trained_rollouts"] == 6
    assert [(turn.fresh, len(turn.preamble)) for turn in turns] == [(True, 1), (False, 0), (True, 0)]
    assert len(turns[0].prompt_ids) > len(turns[2].prompt_ids) and "world" in run.versions()[0]


def test_a_small_model_learns_from_an_endpoints_wins_in_one_command(agent, sums, mock, tiny, cli):
    mock.refuse = lambda body: says("5" if "number 1" in body["messages"][0]["content"] else "It loses this one.")
    code = "def solve(task, url): return ask(url, task['question']).choices[0].message.content == '5'"
    world = ["--world", agent(code), "--data", sums]
    small = [f"model={tiny}", "iterations=4", "tasks=12", "minibatch=1", "learning_rate=0.003"]
    small += ["agent.temperature=0.1", "agent.max_tokens=8"]
    options = ["--teacher-url", mock.url, "--teacher-model", "big", *(f"--set={each}" for each in small)]
    run = cli("warm-start", *world, *options, "--json")
    assert (run["before"]["success"], run["after"]["success"]) == (0, 1)
    assert len(mock.requests) == 2 and Run(ROOT / run["run"]).metrics()[-1]["teacher_success"] == 0.5
    mock.refuse = lambda body: says("No.")
    assert "big has won none of 2 tasks" in cli("warm-start", *world, *options, code=2).stderr
