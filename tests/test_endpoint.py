"""The endpoint client: against a server that misbehaves on cue, and against a real one."""

import time
from dataclasses import replace

import pytest
from pytest import approx

from agents.agile.advisers import adviser_chain, consult
from agents.agile.endpoint_player import EndpointPlayer
from agents.agile.executor import Executor
from agents.agile.replies import parse_action
from agents.agile.scripts import ExpertPlayer
from agents.episode import CUT_OFF, AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.models.endpoint import ADVISER_KEY_VARIABLE, KEY_VARIABLE, RATE_LIMIT_RETRIES, RETRIES, Endpoint
from agents.models.spec import DEFAULT_MODEL, DEFAULT_REVISION, resolve
from agents.waiting import Cancelled, watched
from agents.worlds import task_source
from playground.workspace import Workspace
from playground.workspace.models import Models
from playground.workspace.predictions import judged
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams
from tests.chat_server import refuses, says
from tests.helpers import WordEmbedder, app_setup, free_port, server, start, until, write

SOURCE = task_source("support")
REASONING = next(id for id in SOURCE.task_ids("valid") if SOURCE.open(id).task.kind == "reasoning")
COSTS = {"endpoint": 0.1, "person": 0.5, "expert": 0.3}
HELLO = [("user", "Hello")]


@pytest.mark.parametrize("fault", [refuses(429), refuses(503), says(None), refuses(400, "logprobs unsupported")])
def test_a_passing_fault_is_tried_again(mock, fault):
    mock.replies += [fault, says("Hi")]
    assert Endpoint(mock.url, "m").chat(HELLO, 0, "").text == "Hi"
    assert ("logprobs" in mock.requests[1]) == (fault[0] != 400)


@pytest.mark.parametrize(
    ("reply", "tries", "message"),
    [
        (refuses(429, "slow down"), RETRIES + RATE_LIMIT_RETRIES + 2, "429.*slow down"),
        (None, RETRIES + 1, "no reply within 0.2 s"),
        (refuses(404), 1, "Check the model's name"),
        ((200, {"hello": 1}), 1, "did not answer with a chat completion"),
    ],
)
def test_a_lasting_fault_is_named_after_a_bounded_number_of_tries(mock, reply, tries, message):
    mock.replies += [reply] * 99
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
        app_setup(adviser_url=f"{mock.url}?key=sk-secret")
    setup = app_setup(endpoint=mock.url, model="m", advice="endpoint,person", adviser_url=mock.url, adviser_model="big")
    session = Sessions(Workspace(tmp_path, WordEmbedder()), Models(training=lambda: False)).start(setup)
    session.advance()
    assert [request["key"] for request in mock.requests] == ["Bearer none", "Bearer sk-secret-1", "Bearer sk-secret-2"]
    assert "for-another-service" not in str(mock.requests)
    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"Bad key [key]" in stored
    assert b"sk-secret" not in stored


def test_a_request_changes_only_in_what_the_server_refused(mock):
    endpoint = Endpoint(mock.url, "m")
    mock.replies += [refuses(400, "filtered")] * 4 + [(400, {"error": {"param": "max_tokens"}}), says("Hi")]
    with pytest.raises(UserError, match="filtered"):
        endpoint.chat(HELLO, 0, "")
    endpoint.chat(HELLO, 0, "")
    assert {"logprobs", "seed", "temperature", "max_tokens", "max_completion_tokens"} - mock.requests[-1].keys() == {
        "max_tokens"
    }


def test_one_failure_does_not_take_away_what_the_server_has_accepted(mock):
    endpoint = Endpoint(mock.url, "m")
    mock.replies += [says("Hi"), refuses(400, "The temperature sensor failed"), says("Hi"), says("Hi")]
    for _ in range(3):
        endpoint.chat(HELLO, 0, "")
    assert ["temperature" in request for request in mock.requests] == [True, True, False, True]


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
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert (
        executor.world.opening in messages[0]["content"] and executor.world.wording.briefing in messages[0]["content"]
    )
    assert "open fridge 1" in messages[3]["content"]


def play_question(mock, **settings):
    agent = Agent(EndpointPlayer(resolve("m", endpoint=mock.url)), AgentSettings(mode="write", **settings))
    return play_tasks(SOURCE, [REASONING], agent)[0]


def turn(mock, executor):
    executor.accept(EndpointPlayer(resolve("m", endpoint=mock.url)).respond([(executor, executor.need())])[0], "model")


def test_a_cut_off_or_empty_reply_is_no_answer_and_a_full_context_is_cleared(mock):
    mock.replies += [
        says("answer: It is not | ye", "length"),
        says(""),
        says(""),
        refuses(400, "maximum context length"),
    ]
    mock.replies += [says("answer: no")]
    assert (play_question(mock).steps, [len(each["messages"]) for each in mock.requests]) == (3, [2, 4, 4, 6, 2])


def test_a_context_that_is_too_long_at_once_is_an_error_in_the_servers_words_and_no_score(mock):
    mock.replies += [refuses(400, "This model's maximum context length is 64 tokens")] * 2
    with pytest.raises(UserError, match="maximum context length is 64 tokens"):
        play_question(mock)
    mock.refuse = lambda body: "max_tokens" in body and refuses(400, "maximum context length: 1024 for the reply")
    mock.replies.append(says("answer: no"))
    assert play_question(mock).steps == 1


def test_an_adviser_or_a_judge_with_too_small_a_context_is_an_error_too(mock):
    mock.refuse = lambda body: refuses(400, "exceeds the context window")
    chain = adviser_chain("endpoint", COSTS, (mock.url, "m"))
    with pytest.raises(UserError, match="context window"):
        play_tasks(SOURCE, [REASONING], Agent(ExpertPlayer(), AgentSettings(advice_limit=1), chain))
    with pytest.raises(UserError, match="context window"):
        list(judged(SOURCE, play_tasks(SOURCE, [REASONING], Agent(ExpertPlayer(), AgentSettings())), chain[0].endpoint))


@pytest.mark.parametrize(
    "reply",
    [
        (400, {"detail": "no such adapter"}),
        (400, {"error": "no such adapter"}),
        (422, {"detail": [{"loc": ["body", "model"], "msg": "no such adapter"}]}),
        (400, [{"error": {"message": "no such adapter"}}]),
        (400, {"object": "error", "message": "no such adapter"}),
        (200, {"error": {"message": "no such adapter"}}),
        (200, {"message": "no such adapter", "choices": None}),
    ],
)
def test_the_servers_own_words_are_shown(mock, reply):
    mock.refuse = lambda body: reply
    with pytest.raises(UserError, match=f"answered {reply[0]}: no such adapter"):
        Endpoint(mock.url, "m").chat(HELLO, 0, "")


@pytest.mark.parametrize(
    ("field", "refusal", "lost"),
    [
        ("seed", (422, {"detail": [{"loc": ["body", "seed"], "msg": "Not permitted"}]}), {"seed"}),
        ("temperature", (400, {"error": {"message": "Only 1.", "param": "temperature"}}), {"temperature"}),
        ("seed", refuses(400, "Bad request"), {"logprobs", "seed"}),
    ],
)
def test_it_goes_on_without_a_field_that_is_refused(mock, field, refusal, lost):
    mock.refuse, mock.replies = lambda body: field in body and refusal, [says("Hi")] * 2
    endpoint = Endpoint(mock.url, "m")
    assert [endpoint.chat(HELLO, 0, "").text for _ in range(2)] == ["Hi"] * 2
    assert (mock.requests[0].keys() - mock.requests[-1].keys(), len(mock.requests)) == (lost, len(lost) + 2)


def test_a_reply_that_the_server_broke_off_is_not_scored(mock):
    mock.replies.append(says("answer: It is", "abort"))
    with pytest.raises(UserError, match="broke off"):
        play_question(mock)


def test_a_server_with_no_system_role_gets_the_task_from_the_user(mock):
    mock.refuse = lambda body: body["messages"][0]["role"] == "system" and refuses(400, "System role not supported")
    mock.replies.append(
        says([{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "look"}])
    )
    turn(mock, executor := start(mode="write", briefing=True))
    assert executor.episode.steps[0].action == "look"
    assert executor.world.opening in mock.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("text", "action"),
    [
        ("<think>Back.</think><action>click[< prev]</action>", "click[< prev]"),
        ("<action>search: SELECT 1 WHERE price <5</action>", "search: SELECT 1 WHERE price <5"),
        ("Thought: I should look.\nIt is dark.\nAction: look\nObservation: A room.", "look"),
        ("**Thought:** Hm.\n\n**Action:** `look`", "look"),
        ("Thought: I should look. Action: look", "look"),
        ("Thought: Hm.\n> look", "look"),
        ("Thought: It is steel.\nanswer: Steel. | no", "answer: Steel. | no"),
        ("click[Air rifle. Action: bolt]", "click[Air rifle. Action: bolt]"),
        ("search: SELECT 1 FROM t\nWHERE a < 2\nThat is all.", "search: SELECT 1 FROM t WHERE a < 2"),
        ("Let me see.\n**Answer:**\nIt is. | yes", "Answer: It is. | yes"),
        ("<thinking>Hm.</thinking>\nlook", "look"),
        ("```\nlook\n```", "look"),
        ("answer: It is a pump. Action: lever | yes", "answer: It is a pump. Action: lever | yes"),
    ],
)
def test_the_command_is_found_in_a_reply(text, action):
    assert parse_action(text, SOURCE.open(REASONING).wording) == action


@pytest.mark.parametrize(
    ("text", "action"),
    [("Thought: Hm.\nAction: go to fri", CUT_OFF), ("Thought: Hm.\nMore", CUT_OFF), ("Action: look\nThen I", "look")],
)
def test_a_reply_that_is_cut_off_is_played_only_if_its_command_is_whole(mock, text, action):
    mock.replies.append(says(text, "length"))
    turn(mock, executor := start(mode="write"))
    assert executor.episode.steps[0].action == action


def test_the_limits_on_a_reply_and_on_the_context_are_settings(mock, cli):
    mock.replies += [says("look")] * 12
    cli("play", "--endpoint", mock.url, "--model", "m", "--max-steps", 12, "--max-tokens", 77, "--max-context", 400)
    lengths = [len(each["messages"]) for each in mock.requests]
    assert ({each["max_tokens"] for each in mock.requests}, lengths[:2], 2 in lengths[2:]) == ({77}, [2, 4], True)


def test_a_cancelled_request_is_not_tried_again(mock):
    def cancel(what, seconds):
        if mock.requests:
            raise Cancelled

    mock.replies += [None] * 4
    with pytest.raises(Cancelled), watched(cancel):
        Endpoint(mock.url, "m", timeout=1).chat(HELLO, 0, "")
    time.sleep(2.5)
    assert len(mock.requests) == 1


def test_a_stream_shows_a_hanging_server_pauses_on_a_failure_and_scores_neither(mock, tmp_path):
    workspace = Workspace(tmp_path, WordEmbedder())
    setup = app_setup("support", where={"length": "1"}, endpoint=mock.url, model="m", never_ask=False, memory=False)
    stream = Streams(Sessions(workspace, Models(training=lambda: False))).create(setup)
    mock.replies += [None, *[refuses(400, "context length is 9")] * 2, says("answer: no")]
    stream.run()
    until(lambda: mock.requests and f"Waiting for {mock.url}" in stream.server.note)
    stream.pause()
    until(lambda: not stream.server.note)
    stream.run()
    until(lambda: "context length is 9" in stream.problem)
    assert (stream.running, workspace.episodes.points(stream.id)[0].state) == (False, "open")
    stream.run()
    until(lambda: workspace.episodes.points(stream.id)[0].state == "ended")


def test_setting_up_the_client_is_not_a_wait_for_the_server(mock, monkeypatch):
    import openai

    def slow_client(real=openai.OpenAI, **options):
        time.sleep(0.5)
        events.append("set up")
        return real(**options)

    monkeypatch.setattr(openai, "OpenAI", slow_client)
    mock.replies.append(says("Hi"))
    events = []
    with watched(lambda what, seconds: events.append("waiting")):
        assert Endpoint(mock.url, "m").chat(HELLO, 0, "").text == "Hi"
    assert events[0] == "set up"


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
    setup = app_setup(world="own", data=str(tmp_path / "q.csv"), policy="expert", advice="endpoint")
    stream = streams.create(setup.with_agent(adviser_url=mock.url, adviser_model="m"))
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
    from agents.models.hub import fetch

    monkeypatch.setattr("agents.models.endpoint.MAX_TOKENS", 24)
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
