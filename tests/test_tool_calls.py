"""Native tool calls: in a reply, through a chat template, and on an endpoint."""

import json
from random import Random

import pytest

from agents.agile.blocks import has_closed_fence, is_whole_block
from agents.agile.executor import Executor
from agents.agile.native_calls import parse_reply
from agents.episode import AgentSettings, ModelSpec, Sample
from agents.models.loading import load_for_play
from agents.models.tool_calls import ToolCall, read_calls, split_results, write_calls, write_results
from agents.training.demonstrations import demonstrate
from agents.training.imitation import encode
from agents.training.own_play import own_play
from agents.worlds import task_source
from benchmarks.random_models import TINY, save_random_model
from tests.chat_server import calls, refuses, says
from tests.test_tool_classes import WAREHOUSE

NUTS, ORDER = ToolCall("count", {"item": "nuts"}), ToolCall("order", {"item": "7", "amount": 7})
COUNT = '{"name": "count", "arguments": {"item": "nuts"}}'
BOTH = f'{COUNT}, {{"name": "order", "arguments": {{"item": "7", "amount": 7}}}}'
TEMPLATE = (
    "{% if tools %}<|start|>system\n{% for t in tools %}{{ t.function.name }};{% endfor %}<|end|>{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}{% for c in m.tool_calls or [] %}"
    "CALL{{ c.function | tojson }}{% endfor %}<|end|>{% endfor %}<|start|>assistant\n"
)


@pytest.fixture
def world():
    return task_source(WAREHOUSE).open("test0")


@pytest.mark.parametrize(
    "text",
    [
        f"Let me see.\n<tool_call>\n{COUNT}\n</tool_call>\n{ORDER}",
        f"<tool_call>[{BOTH}]</tool_call>",
        f"[TOOL_CALLS] [{BOTH}]",
        '[TOOL_CALLS]count[ARGS]{"item": "nuts"}[TOOL_CALLS]order[ARGS]{"item": "7", "amount": 7}',
        BOTH.replace("arguments", "parameters").replace("}}, ", "}}; "),
        f"```json\n[{BOTH}]\n```",
        f"<think>{ToolCall('order', {})}</think>{NUTS}{ORDER}",
        "<tool_call>\n<function=count>\n<parameter=item>\nnuts\n</parameter>\n</function>\n</tool_call>\n"
        "<tool_call><function=order><parameter=item>7</parameter><parameter=amount>7</parameter></function></tool_call>",
        f"<tool_call>count<arg_key>item</arg_key><arg_value>nuts</arg_value></tool_call>{ORDER}",
    ],
)
def test_each_familys_calls_are_read(world, text):
    assert parse_reply(world, text, native=True) == write_calls([NUTS, ORDER])


def test_words_end_the_task_and_code_among_them_is_not_run_again(world):
    report = "I ran:\n```python\norder('nuts', 1)\n```"
    assert read_calls(parse_reply(world, report, native=True))[1] == [ToolCall("done", {"answer": report})]
    assert parse_reply(world, report, native=False) == parse_reply(world, report[7:], True) == "order('nuts', 1)"


@pytest.mark.parametrize("quoted", ["```\nbolts: unknown\n```", "```text\nKeyError\n```", '```json\n{"a": 1}\n```'])
@pytest.mark.parametrize("action", ["So:\n```python\ncount('nuts')\n```", "Code:\n```\ncount('nuts')\n```"])
def test_a_fence_that_a_thought_quotes_is_not_run(world, quoted, action):
    reply = f"Thought: the last output was\n{quoted}\n{action}\nThen:\n```python\ndone()\n```"
    assert parse_reply(world, reply, native=False) == "count('nuts')"


def test_a_chat_model_writes_on_after_a_quoted_fence():
    quoted = "Thought: it said\n```\nbolts: unknown\n```\n"
    assert not is_whole_block(quoted, in_chat=True) and not has_closed_fence(quoted)
    assert is_whole_block(f"{quoted}```python\ncount('nuts')\n```\n", in_chat=True)


def test_tags_inside_arguments_and_results_stay_text():
    call = ToolCall("say", {"text": f"</tool_call>{NUTS}"})
    assert read_calls(str(call))[1] == [call]
    assert len(split_results(write_results([write_results(["a", "b"])]))[0]) == 1


def test_each_call_is_answered_even_after_a_bad_one(world):
    outcome = world.step(f'<tool_call>{{"name": </tool_call>{ToolCall("cuont", {})}{ToolCall("count", {})}{NUTS}')
    broken, unknown, short, counted = split_results(outcome.observation)[0]
    assert "JSON object" in broken and "Did you mean count?" in unknown and "'item'" in short and counted.isdecimal()
    assert outcome.feedback.startswith("Error")


@pytest.mark.parametrize(("marker", "native"), [("<tool_call>", True), ("<unknown form>", False)])
def test_a_template_shows_tools_and_results_if_its_calls_can_be_read(world, tmp_path, marker, native):
    model = load_for_play(ModelSpec(save_random_model(tmp_path, "llama", TINY, TEMPLATE.replace("CALL", marker))))
    executor = Executor.start(world, AgentSettings(briefing=True, tool_calls=True))
    executor.accept(Sample(executor.need().prompt, f"{NUTS}{NUTS}"), "model")
    turns = model.with_ids([*executor.episode.samples, Sample(executor.need().prompt, "Done.")], chat=True)
    first, second = (model._tokenizer.decode(turn.prompt_ids) for turn in turns)
    count = split_results(executor.episode.steps[0].observation)[0][0]
    assert first.startswith("<|start|>system\ncount;order;<|end|><|start|>user\nDo the task") == native
    assert ("<tools>" in first, "<tool_response>" in second) == (not native, not native)
    assert (second == "<|end|>" + f"<|start|>tool\n{count}<|end|>" * 2 + "<|start|>assistant") == native


def play(cli, mock, *options):
    return cli("play", "--world", WAREHOUSE, "--endpoint", mock.url, "--model", "m", *options, "--json")


def test_an_endpoint_is_sent_tools_and_their_results(cli, mock, world):
    hint = world.advising.advise("", None).split('"')[1], int(world.task.goal.split()[-1][:-1])
    amount = hint[1] - int(world.step(f"count({hint[0]!r})").observation)
    order = json.dumps({"item": hint[0], "amount": amount})
    mock.replies += [calls(("count", '{"item": "nuts"}'), ("order", order), text="On it."), says("Ordered.")]
    played = play(cli, mock)
    assert played["success"] and [step["credit"]["feedback"] for step in played["steps"]] == [1, 1]
    first, second = mock.requests
    assert [tool["function"]["name"] for tool in first["tools"]] == ["count", "order"]
    assert "<tools>" not in first["messages"][0]["content"] and first["messages"][1]["content"].strip() == world.opening
    turn, *results = second["messages"][2:]
    assert turn["content"] == "On it." and turn["tool_calls"][1]["function"] == {"name": "order", "arguments": order}
    assert [(each["role"], each["tool_call_id"]) for each in results] == [("tool", c["id"]) for c in turn["tool_calls"]]
    assert results[1]["content"] == f"Ordered {amount} {hint[0]}."


def test_broken_or_unfinished_arguments_are_errors_and_never_played(cli, mock):
    mock.replies += [calls(("count", "{'item'")), calls(("count", '{"item": "nuts"}'), finish="length"), says("No.")]
    steps = play(cli, mock)["steps"]
    assert [step["credit"]["feedback"] for step in steps] == [-1, -1, 0] and "cut off" in steps[1]["observation"]


@pytest.mark.parametrize(
    "refusal",
    [
        refuses(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        refuses(404, 'No endpoints found that support tool use. Try disabling "count".'),
        refuses(400, "gemma3:1b does not support tools"),
        refuses(400, "`tool calling` is not supported with this model"),
        refuses(400, "Unrecognized request argument supplied: tools"),
        (422, {"detail": [{"loc": ["body", "tools"], "msg": "Extra inputs are not permitted"}]}),
    ],
)
def test_a_server_without_tools_gets_them_as_text(cli, mock, refusal):
    mock.refuse = lambda body: "tools" in body and refusal
    mock.replies += [says(str(NUTS)), says("Done.")]
    assert play(cli, mock)["steps"][0]["credit"]["feedback"] == 1
    assert mock.requests[-1]["messages"][0]["content"].startswith("<tools>") and len(mock.requests) == 3


@pytest.mark.parametrize(
    "failures",
    [
        [(400, {"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}})],
        [refuses(500, """error parsing tool call: raw='{"temperature": system', err=invalid character""")] * 4,
    ],
    ids=["Groq", "Ollama"],
)
def test_one_malformed_call_is_one_bad_step_and_native_calls_go_on(cli, mock, failures):
    mock.replies += [*failures, calls(("count", '{"item": "nuts"}')), says("Done.")]
    steps = play(cli, mock)["steps"]
    assert [step["credit"]["feedback"] for step in steps] == [-1, 1, 0] and "valid JSON" in steps[0]["observation"]
    assert all({"tools", "temperature"} <= request.keys() for request in mock.requests)


def test_another_failure_that_mentions_tools_is_an_error_and_switches_nothing_off(cli, mock):
    mock.refuse = lambda body: "tools" in body and refuses(500, "the tool runner has crashed")
    error = cli("play", "--world", WAREHOUSE, "--endpoint", mock.url, "--model", "m", code=2).stderr
    assert "tool runner has crashed" in error and all("tools" in request for request in mock.requests)


def test_the_assistants_message_goes_back_as_it_came(cli, mock):
    status, reply = calls(("count", '{"item":"nuts"}'), ("count", '{"item":"bolts"}'))
    message = reply["choices"][0]["message"]
    message |= {"role": "assistant", "reasoning_content": "Count them first."}
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "c2lnbmVk"}}
    as_it_came = json.loads(json.dumps(message))
    message |= {"refusal": None, "annotations": []}
    mock.replies += [(status, reply), calls(("count", '{"item": "nails"}')), says("Done.")]
    play(cli, mock)
    turn, *results = mock.requests[-1]["messages"][2:5]
    assert turn == as_it_came and [each["tool_call_id"] for each in results] == ["call_0", "call_1"]


@pytest.fixture
def with_system_message(tmp_path):
    prompt = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Hello."}]
    (tmp_path / "rows.jsonl").write_text(json.dumps({"prompt": prompt}))
    return tmp_path / "rows.jsonl"


@pytest.mark.parametrize("way", ["--tool-calls", "--no-tool-calls"])
def test_an_endpoint_gets_a_rows_system_message_in_that_role(cli, mock, with_system_message, way):
    mock.replies.append(says("done()"))
    play(cli, mock, "--data", with_system_message, way)
    system, user = (each["content"] for each in mock.requests[0]["messages"])
    assert system.startswith("Be exact.\n\nDo the task") and user.startswith("Hello.\nOrder")


def local_model(folder, template):
    return load_for_play(ModelSpec(save_random_model(folder / "model", "llama", TINY, template)))


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        ("", "<|start|>system\nBe exact.<|end|><|start|>user\nDo the task"),
        (
            "{% if messages[0].role == 'system' %}{{ raise_exception('No.') }}{% endif %}",
            "<|start|>user\nBe exact.\n\nDo the task",
        ),
    ],
)
def test_a_local_model_gets_it_in_that_role_if_its_template_has_one(tmp_path, with_system_message, guard, expected):
    model, world = local_model(tmp_path, guard + TEMPLATE), task_source(WAREHOUSE, with_system_message).open("row1")
    prompt = Executor.start(world, AgentSettings(briefing=True)).need().prompt
    assert model._tokenizer.decode(model.encode_prompt(prompt, None, chat=True)).startswith(expected)


def test_a_result_is_escaped_as_the_template_would(tmp_path):
    content = "{{ m.content | tojson if m.role == 'tool' else m.content }}"
    model = local_model(tmp_path, TEMPLATE.replace("CALL", "<tool_call>").replace("{{ m.content }}", content))
    results = ['{"name": "café"}', "a\nb \\ c"]
    shown = model._tokenizer.decode(model.encode_prompt(write_results(results), (5,), chat=True))
    messages = [{"role": "tool", "content": each} for each in results]
    assert shown.strip() == "<|end|>" + model._tokenizer.apply_chat_template(messages, tokenize=False).strip()
    assert '\\"name\\"' in shown


def test_a_thought_that_the_template_always_opens_is_closed(tmp_path):
    model = local_model(tmp_path, TEMPLATE.replace("CALL", "<tool_call>") + "<think>\n\n")
    for text, reply in (("Go.", None), ("Again.", (5,)), (write_results(["3"]), (5,))):
        shown = model._tokenizer.decode(model.encode_prompt(text, reply, chat=True))
        assert shown.count("<think>") == 1 and shown.endswith("</think>\n\n")


def test_an_endpoint_may_write_code_and_its_calls_still_count(cli, mock):
    mock.replies += [says("```python\nx = count('nuts')\n```"), calls(("count", '{"item": "nuts"}')), says("done()")]
    assert [step["credit"]["feedback"] for step in play(cli, mock, "--no-tool-calls")["steps"]] == [1, 1, 0]
    assert "tools" not in mock.requests[0] and "count(item: str)" in mock.requests[0]["messages"][0]["content"]


def test_the_turn_after_a_lesson_is_still_a_native_call(cli, mock):
    mock.replies += [says("ask: how?"), says("Order them."), calls(("count", '{"item": "nuts"}')), says("Done.")]
    play(cli, mock, "--advice", "expert")
    messages = mock.requests[-1]["messages"]
    assert [each["role"] for each in messages[-3:]] == ["user", "assistant", "tool"] and messages[-3]["content"]


def test_a_persons_code_is_taught_as_native_calls_where_it_can_be(world):
    executor = Executor.start(world.copy(), AgentSettings())
    for action in ("x = 5", "count('nuts')", "order('nuts', x)", "done()"):
        executor.act(action, "person")
    taught = own_play(world, executor.episode, AgentSettings(briefing=True, tool_calls=True))
    assert [turn.text.strip() for turn in taught.turns] == [str(NUTS), "```\norder('nuts', x)\n```", "Done."]


def test_an_answer_in_json_is_no_call(world):
    assert read_calls(parse_reply(world, '{"name": "Nuts", "left": 3}', native=True))[1][0].name == "done"


def test_imitation_teaches_a_native_turn_to_end(world, tiny):
    model = load_for_play(ModelSpec(tiny))
    shown = demonstrate(world, AgentSettings(briefing=True, tool_calls=True), Random(3))
    (example,) = encode(model, shown, chat=True, ends_turn=True)
    ends = [target for target in example.targets.values() if set(target) <= model.end_ids]
    assert len(ends) == len(shown.turns) > 1
