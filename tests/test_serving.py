"""`serve`, and what `eval` keeps and counts."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import openai
import pytest

from agents.agile.executor import Executor
from agents.agile.players import LoadedPlayer
from agents.agile.serving import ServedModel
from agents.episode import AgentSettings
from agents.microscope import read_transcripts
from agents.models.spec import resolve
from agents.worlds import task_source
from playground.workspace import Workspace
from playground.workspace.library import Filter
from tests.chat_server import says
from tests.conftest import ROOT
from tests.helpers import free_port, server


def test_a_model_is_served_to_the_real_client_under_the_apps_rules(tiny, monkeypatch, cli):
    assert "need a login" in cli("serve", "--model", tiny, "--host", "0.0.0.0", code=2).stderr
    monkeypatch.setenv("AGILE_LOGIN", "me:long-secret")
    port = free_port()
    url = f"http://127.0.0.1:{port}/v1"
    client = openai.OpenAI(base_url=url, api_key="me:long-secret")

    def ask(text="Hello", **options):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.create(model="any", messages=messages, **{"max_tokens": 5} | options)

    with server(port, "python", "-m", "playground", "serve", "--model", tiny, "--port", port):
        with ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda seed: ask(seed=seed), (1, 1, 2, 3)))
        texts = [reply.choices[0].message.content for reply in replies]
        assert texts[0] == texts[1] != texts[2] and len(client.models.list().data) == 1
        assert (replies[0].choices[0].finish_reason, replies[0].usage.completion_tokens) == ("length", 5)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in ask(seed=1, stream=True)) == texts[0]
        with pytest.raises(openai.BadRequestError, match="maximum context length"):
            ask("word " * 5000)
        with pytest.raises(openai.BadRequestError, match="only text"):
            ask([{"type": "image_url", "image_url": {"url": "x"}}])
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").models.list()
        for headers in ({"Origin": "http://other.example"}, {"Host": "other.example"}):
            assert httpx.get(f"{url}/models", headers=headers, trust_env=False).status_code == 403


def test_an_endpoints_tasks_are_played_at_once_and_saved_with_their_tokens(cli, mock, tmp_path):
    all_have_called = threading.Barrier(8, timeout=20)

    def reply(body):
        all_have_called.wait()
        status, document = says("look")
        return status, document | {"usage": {"prompt_tokens": 100, "completion_tokens": 2}}

    mock.refuse, file = reply, tmp_path / "kept.jsonl"
    options = ["--endpoint", mock.url, "--model", "m", "--limit", 8, "--max-steps", 2, "--save", "--save-to", file]
    found = cli("eval", *options, "--json")
    assert (found["tokens_read"], found["tokens_written"]) == (1600, 32)
    assert [len(episode.steps) for episode in read_transcripts(file)] == [2] * 8
    workspace = Workspace(tmp_path / "home")
    (latest, *others) = workspace.library.find(Filter(source="evaluation"))
    assert len(others) == 7 and workspace.episodes.get(latest.id).setup.open_world().task == latest.result.task
    assert "exists already" in cli("eval", *options, code=2).stderr


def test_a_served_model_reads_what_it_read_in_training(tiny):
    player = LoadedPlayer(resolve(tiny), "cpu", print)
    world = task_source(f"{ROOT}/examples/agent.py:solve").open("test0")
    call, executor = world.wording.call, Executor.start(world, AgentSettings(temperature=0))
    (turn,) = player.respond([(executor, executor.need())])
    served = ServedModel(player, chat=True, max_tokens=0).submit(replace(call, temperature=0)).result(timeout=60)
    assert (served.said, served.tokens_read) == (turn.text.strip(), len(turn.prompt_ids))
    assert served.said.startswith('<tool_call>{"name":')
