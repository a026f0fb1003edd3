"""The endpoint client: against a server that misbehaves on cue, and against a real one."""

import json
import math
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pytest import approx

from agents.agile.advisers import adviser_chain, consult
from agents.agile.executor import Executor
from agents.agile.players import EndpointPlayer, ExpertPlayer
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.predictions import judged
from agents.policy.endpoint import ADVISER_KEY_VARIABLE, KEY_VARIABLE, RETRIES, Endpoint
from agents.policy.spec import DEFAULT_MODEL, DEFAULT_REVISION, resolve
from agents.worlds import task_source
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.setup import Setup
from playground.workspace.streams import Streams
from tests.helpers import WordEmbedder, free_port, server, start, write

SOURCE = task_source("support")
REASONING = next(id for id in SOURCE.task_ids("valid") if SOURCE.open(id).task.kind == "reasoning")
COSTS = {"endpoint": 0.1, "person": 0.5, "expert": 0.3}
HELLO = [("user", "Hello")]


def says(text, finish="stop", tokens=None):
    logprobs = tokens and {"content": [{"token": token, "logprob": math.log(p)} for token, p in tokens]}
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": finish, "logprobs": logprobs}]}


def refuses(status, message="no"):
    return status, {"error": {"message": message}}


@pytest.fixture
def mock():
    """Gives its `replies` in turn, and keeps the `requests`. A reply of None comes too late."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.requests.append(body | {"key": self.headers["Authorization"], "headers": str(self.headers)})
            if (reply := mock.replies.pop(0)) is None:
                return time.sleep(1)
            self.send_response(reply[0])
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            return self.wfile.write(json.dumps(reply[1]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url, mock.replies, mock.requests = f"http://127.0.0.1:{mock.server_port}/v1", [], []
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.mark.parametrize("fault", [refuses(429), refuses(503), says(None), refuses(400, "logprobs unsupported")])
def test_a_passing_fault_is_tried_again(mock, fault):
    mock.replies += [fault, says("Hi")]
    assert Endpoint(mock.url, "m").chat(HELLO, 0, "").text == "Hi"
    assert ("logprobs" in mock.requests[1]) == (fault[0] != 400)


@pytest.mark.parametrize(
    ("reply", "tries", "message"),
    [
        (refuses(429, "slow down"), RETRIES + 1, "429.*slow down"),
        (None, RETRIES + 1, "no reply within 0.2 s"),
        (refuses(404), 1, "Check the model's name"),
        ((200, {"hello": 1}), 1, "did not answer with a chat completion"),
    ],
)
def test_a_lasting_fault_is_named_after_a_bounded_number_of_tries(mock, reply, tries, message):
    mock.replies += [reply] * 9
    with pytest.raises(UserError, match=message):
        Endpoint(mock.url, "m", timeout=5 if reply else 0.2).chat(HELLO, 0, "")
    assert len(mock.requests) == tries


def test_the_key_reaches_the_server_and_nothing_else(mock, tmp_path, monkeypatch):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-service")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: for-another-service\nX-Team: for-another-service")
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    mock.replies += [says("Hi"), says("ask: where?"), refuses(401, "Bad key sk-secret-2")]
    Endpoint(mock.url, "m").chat(HELLO, 0, "")
    monkeypatch.setenv(KEY_VARIABLE, "sk-secret-1")
    monkeypatch.setenv(ADVISER_KEY_VARIABLE, "sk-secret-2")
    with pytest.raises(UserError, match="cannot hold a password"):
        Setup(adviser_url=f"{mock.url}?key=sk-secret")
    setup = Setup(endpoint=mock.url, model="m", advisers="endpoint,person", adviser_url=mock.url, adviser_model="big")
    session = Sessions(Workspace(tmp_path, WordEmbedder()), Models(training=lambda: False)).start(setup)
    session.advance()
    assert [request["key"] for request in mock.requests] == ["Bearer none", "Bearer sk-secret-1", "Bearer sk-secret-2"]
    assert "for-another-service" not in str(mock.requests)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"Bad key [key]" in stored
    assert b"sk-secret" not in stored


def test_a_request_changes_only_in_what_the_server_refused(mock):
    endpoint = Endpoint(mock.url, "m")
    mock.replies += [refuses(400, "filtered")] * 2 + [(400, {"error": {"param": "max_tokens"}}), says("Hi")]
    with pytest.raises(UserError, match="filtered"):
        endpoint.chat(HELLO, 0, "")
    endpoint.chat(HELLO, 0, "")
    assert {"logprobs", "max_tokens", "max_completion_tokens"} - mock.requests[-1].keys() == {"max_tokens"}


def test_tokens_are_found_in_the_text_by_their_bytes(mock):
    status, reply = says("café au", "content_filter", [("?", 0.5)] * 5)
    for token, piece in zip(
        reply["choices"][0]["logprobs"]["content"], (b"hm", b" caf", b"\xc3", b"\xa9", b" au"), strict=True
    ):
        token["bytes"] = list(piece)
    mock.replies += [(status, reply), says("tea", tokens=[("coffee", 0.5)])]
    endpoint = Endpoint(mock.url, "m")
    found, unrelated = (endpoint.chat(HELLO, 0, "") for _ in range(2))
    assert ([choice.offset for choice in found.choices], found.cut_off, unrelated.choices) == ([0, 3, 3, 4], True, ())


def test_an_endpoint_plays_with_or_without_log_probabilities(mock):
    executor = start(mode="write", briefing=True, advice_limit=1, ask_below=0.5)
    player = EndpointPlayer(resolve("m", endpoint=mock.url))
    mock.replies += [
        says("<think>hm</think>\n> go to fridge 1\nThen I"),
        says("look", tokens=[("lo", 0.5), ("ok", 0.5)]),
    ]
    for _ in range(2):
        executor.accept(player.respond([(executor, executor.need())])[0], "model")
    assert [move.action for move in executor.episode.moves] == ["go to fridge 1"]
    assert (executor.unanswered.draft, executor.unanswered.probability) == ("look", approx(0.25))
    messages = mock.requests[1]["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert "open fridge 1" in messages[2]["content"]


def test_a_cut_off_or_empty_reply_is_no_answer_and_a_full_context_ends_the_episode(mock):
    mock.replies += [
        says("answer: It is not | ye", "length"),
        says(""),
        says(""),
        refuses(400, "maximum context length"),
        refuses(400, "maximum context length"),  # The cleared context is too long as well.
    ]
    agent = Agent(EndpointPlayer(resolve("m", endpoint=mock.url)), AgentSettings(mode="write"))
    (result,) = play_tasks(SOURCE, [REASONING], agent)
    assert (result.right, result.steps, mock.replies) == (False, 2, [])


@pytest.mark.parametrize(
    ("reply", "costs"),
    [(says("UNSURE"), [0.1, 0.5]), (says("It is | y", "length"), [0.1, 0.5]), (refuses(404), [0, 0.5])],
)
def test_a_cheap_model_passes_a_request_on_to_the_person(mock, reply, costs):
    executor = Executor.start(SOURCE.open(REASONING), AgentSettings(advice_limit=1))
    chain = adviser_chain("endpoint,person", COSTS, (mock.url, "big"))
    mock.replies.append(reply)
    write(executor, "ask:")
    for _ in range(2):  # Taking a waiting request up again asks nobody twice.
        consult(executor, chain)
    executor.answer("Yes", "person", chain[1].cost)
    assert [turn.cost for turn in executor.episode.requests[0].consulted] == costs
    assert executor.episode.total_score == approx(1 - sum(costs))


def test_a_models_advice_is_graded_and_its_failure_is_not_hidden(mock):
    agent = Agent(
        ExpertPlayer(), AgentSettings(advice_limit=1), adviser_chain("endpoint,expert", COSTS, (mock.url, "m"))
    )
    mock.replies += [says("It is. | yes"), says("It is not. | no"), refuses(404)]
    results = play_tasks(SOURCE, [REASONING] * 2, agent)
    assert sorted((result.right, result.paid) for result in results) == [(False, 0.1), (True, 0.1)]
    with pytest.raises(UserError, match="404"):
        play_tasks(SOURCE, [REASONING], agent)


def test_a_stream_tries_a_failed_adviser_again(mock, tmp_path):
    streams = Streams(Sessions(Workspace(tmp_path, WordEmbedder()), Models(training=lambda: False)))
    (tmp_path / "q.csv").write_text("question\nIs it red?\n")
    setup = Setup(world="own", data=str(tmp_path / "q.csv"), player="expert", advisers="endpoint")
    stream = streams.create(replace(setup, adviser_url=mock.url, adviser_model="m"))
    mock.replies += [refuses(404), says("It is. | yes")]
    stream.step()
    with pytest.raises(UserError, match="404"):
        stream.step()
    stream.step()
    assert (stream.waiting(), mock.replies) == (0, [])


def test_the_judges_last_word_is_its_verdict(mock):
    (result,) = play_tasks(SOURCE, [REASONING], Agent(ExpertPlayer(), AgentSettings()))
    mock.replies += [says("One says no, and so does the other. YES"), says("Yes and no. NO."), says("Hm")]
    measures = [each.measures for each in judged(SOURCE, [result] * 3, Endpoint(mock.url, "m"))]
    assert [(each["long_answer"], each["no_verdict"]) for each in measures] == [(1, 0), (0, 0), (0, 1)]
    assert SOURCE.open(REASONING).question.long in mock.requests[0]["messages"][0]["content"]


@pytest.mark.model
def test_a_real_server_plays_and_advises(monkeypatch):
    from agents.policy.hub import fetch

    monkeypatch.setattr("agents.policy.endpoint.MAX_TOKENS", 24)
    port, folder = free_port(), str(fetch(DEFAULT_MODEL, DEFAULT_REVISION))
    url = f"http://127.0.0.1:{port}/v1"
    with server(port, "transformers", "serve", folder, "--host", "127.0.0.1", "--port", port, "--dtype", "float32"):
        assert "Paris" in Endpoint(url, folder).chat([("user", "What is the capital of France?")], 0, "").text
        assert Endpoint(url, folder).chat([("user", "Tell me a long story.")], 0, "").cut_off
        settings = AgentSettings(mode="write", temperature=0, max_steps=1, briefing=True)
        (played,) = play_tasks(SOURCE, [REASONING], Agent(EndpointPlayer(resolve(folder, endpoint=url)), settings))
        chain = adviser_chain("endpoint,expert", COSTS, (url, folder))
        (advised,) = play_tasks(SOURCE, [REASONING], Agent(ExpertPlayer(), replace(settings, advice_limit=1), chain))
    assert played.steps == 1
    assert advised.paid in (0.1, approx(0.4))
    with pytest.raises(UserError, match="cannot be reached"):
        Endpoint(url, folder).chat(HELLO, 0, "")
