"""Transcripts as other tools write them."""

import json
from pathlib import Path

import pytest

from agents.agile.executor import Executor
from agents.credit.efca import Efca, overlay
from agents.errors import UserError
from agents.microscope import read_transcripts
from agents.microscope.transcripts import PATTERNS
from agents.specs import AgentSpec
from agents.training.own_play import read_demonstrations
from agents.worlds import task_source
from tests.conftest import ROOT


@pytest.fixture
def read(tmp_path):
    def read(content):
        (file := tmp_path / "log").write_text(content if isinstance(content, str) else json.dumps(content))
        return read_transcripts(file)

    return read


def actions(episodes):
    return [[step.action for step in episode.steps] for episode in episodes]


def test_a_new_instruction_begins_an_episode_and_one_that_heads_a_page_does_not(read):
    first = "Instruction:\ni need tea\n[Search]\n\nAction: search[tea]\n"
    first += "Observation:\nInstruction:\ni need tea\n[T1] Tea\n\n"
    found = read(f"{first}Action: click[T1]\nObservation: Bought.\n\nInstruction:\ni need jam\n\nAction: search[jam]\n")
    assert actions(found) == [["search[tea]", "click[T1]"], ["search[jam]"]]
    assert [each.task.goal for each in found] == ["i need tea", "i need jam"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"episode_id": "a"}, {"episode_id": "b"}),
        ({"task_id": 1}, {"task_id": 2}),
        ({"terminated": True}, {}),
        ({"truncated": True, "terminated": False}, {}),
        ({"step": 3}, {"step": 0}),
    ],
)
def test_steps_are_split_into_episodes_by_whatever_marks_them(read, first, second):
    rows = [{"action": action, "observation": "o"} | more for action, more in (("x", first), ("y", second))]
    assert actions(read("\n".join(map(json.dumps, rows)))) == [["x"], ["y"]]


@pytest.mark.parametrize("label", [">", "Action:"])
def test_an_empty_action_is_a_step_of_its_own_and_a_last_prompt_is_none(read, label):
    (episode,) = read(
        f"{label} take cup 1\nYou pick up the cup 1.\n{label}\nNothing happens.\n{label} look\nOK\n{label} "
    )
    assert [credit.feedback for credit in overlay(episode, PATTERNS, Efca()).credits] == [1, -1, 0]


def test_a_thought_that_was_cut_short_is_still_a_thought(read):
    (episode,) = read("Action: think[it comes in red, and\nObservation: OK.\nAction: click[A]\nObservation: Page")
    assert (actions([episode]), episode.steps[0].thought.text) == ([["click[A]"]], "it comes in red, and")


@pytest.mark.parametrize("number", [" 1", ""])
@pytest.mark.parametrize("rule", ["------", "======"])
def test_a_rule_inside_an_observation_is_kept_and_one_between_episodes_splits(read, number, rule):
    log = f"Question: Q\nAction{number}: Search[a]\nObservation{number}: Top\n{rule}\nBody\n"
    log += f"Action{number and ' 2'}: Finish[b]\n"
    found = read(f"{log}{rule}\n{log}")
    assert actions(found) == [["Search[a]", "Finish[b]"]] * 2
    assert found[0].steps[0].observation == f"Top\n{rule}\nBody"


def test_langchains_coloured_log(read):
    log = (
        "\x1b[1m> Entering new AgentExecutor chain...\x1b[0m\n\x1b[32;1mLook it up.\nAction: Lookup\nAction Input: {\n"
        '"a": 1}\x1b[0m\nObservation: \x1b[36;1mSeven.\x1b[0m\nThought: Done.\nFinal Answer: 7\n\n> Finished chain.\n\n'
    )
    found = read(log * 2)
    assert actions(found) == [['Lookup[{ "a": 1}]', "Final Answer[7]"]] * 2
    assert [(step.thought.text, step.observation) for step in found[0].steps] == [
        ("Look it up.", "Seven."),
        ("Done.", ""),
    ]


CHAT = [
    {"role": "user", "content": "Your task is to: warm a bun."},
    {"role": "assistant", "content": "Thought: The oven.\nAction: go to oven 1"},
    {"role": "user", "content": "Observation: It is closed."},
    {"role": "assistant", "content": [{"type": "text", "text": "<action>open oven 1</action>"}]},
    {"role": "user", "content": "You open it."},
]
STEPS = [
    {"action": "go to oven 1", "observation": "It is closed."},
    {"action": "open oven 1", "observation": "You open it."},
]


@pytest.mark.parametrize(
    "content",
    [CHAT, [CHAT], {"messages": CHAT}, {"trajectory": CHAT}, {"task": "warm a bun.", "trajectory": STEPS}],
    ids=["bare", "nested", "messages", "trajectory of messages", "trajectory of steps"],
)
def test_a_chat_or_a_trajectory_is_one_episode(read, content):
    (episode,) = read(content)
    assert [{"action": step.action, "observation": step.observation} for step in episode.steps] == STEPS
    assert episode.task.goal == "warm a bun."


def test_each_tool_call_gets_its_own_result(read):
    calls = [{"id": id, "function": {"name": "price", "arguments": f'{{"of": "{id}"}}'}} for id in "ab"]
    results = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in (("b", "2"), ("a", "1"))]
    asking = [{"role": "user", "content": "Prices?"}, {"role": "assistant", "content": None, "tool_calls": calls}]
    (episode,) = read({"messages": [*asking, *results], "reward": 1})
    assert [(step.action, step.observation) for step in episode.steps] == [
        ('price({"of": "a"})', "1"),
        ('price({"of": "b"})', "2"),
    ]
    assert (episode.task.goal, episode.ending) == ("Prices?", "won")


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ("Task: x\n> read\nIt says:\nTask: buy milk\n> go\nok", ["read", "go"]),
        ("Task: x\n> read\nTitle\n-----\nBody\n> go\nok", ["read", "go"]),
        ('Action:\n```\n{"tool": 1}\n```\nObservation: ok', ['{"tool": 1}']),
        (
            "Action: A\nAction Input: b\x1b[0m\x1b[36;1m\x1b[1;3mSeen\x1b[0m\x1b[32;1mI know\nFinal Answer: c",
            ["A[b]", "Final Answer[c]"],
        ),
        (
            "Action: Sum\n> Entering new LLMMathChain chain...\n2\n> Finished chain.\nObservation: 2\nAction: B",
            ["Sum", "B"],
        ),
    ],
)
def test_a_log_that_is_one_episode(read, log, expected):
    assert actions(read(log)) == [expected]


def test_interleaved_transitions_are_sorted_into_their_episodes(read):
    rows = [
        {"episodeId": n % 2, "observation": "before", "action": str(n), "next_observation": "after"} for n in range(4)
    ]
    found = read({"episodes": rows})
    assert (actions(found), found[0].observation, found[0].steps[0].observation) == (
        [["0", "2"], ["1", "3"]],
        "before",
        "after",
    )


def call(name, id=None, **arguments):
    return {"function": {"name": name, "arguments": arguments}} | ({"id": id} if id else {})


def chat_with(calls, *results):
    results = [{"role": "tool"} | each for each in results]
    return [{"role": "user", "content": "Stock?"}, {"role": "assistant", "tool_calls": calls}, *results]


@pytest.mark.parametrize(
    ("second", "results"),
    [
        ("count", [{"content": "12"}, {"content": "0"}]),
        ("price", [{"tool_name": "price", "content": "0"}, {"tool_name": "count", "content": "12"}]),
    ],
)
def test_results_without_ids_go_to_their_calls_by_name_and_order(read, second, results):
    (episode,) = read(chat_with([call("count", item="bolts"), call(second, item="nuts")], *results))
    assert [step.observation for step in episode.steps] == ["12", "0"]


@pytest.mark.parametrize(
    ("messages", "named"),
    [
        ([{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}], "OpenTelemetry"),
        ([{"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]}], "Gemini"),
        (chat_with([{"id": "a", "function": "bash", "arguments": {}}]), "Inspect"),
        ([{"role": "assistant", "content": [{"toolUse": {"name": "f"}}]}], "unknown kind 'toolUse'"),
        ([{"role": "assistant", "content": [{"type": "tool-call", "toolName": "f"}]}], "unknown kind 'tool-call'"),
        ([{"role": "chatbot", "content": "Hi"}], "unknown role 'chatbot'"),
    ],
)
def test_a_chat_that_would_be_misread_is_refused_by_name(read, messages, named):
    with pytest.raises(UserError, match=f"message \\d, has .*{named}.*OpenAI's, Anthropic's or ShareGPT's"):
        read(messages)


def test_a_result_of_a_call_that_was_not_made_is_refused(read):
    with pytest.raises(UserError, match="result of the call 'b'"):
        read(chat_with([call("count", "a")], {"tool_call_id": "b", "content": "3"}))


def test_a_second_task_begins_an_episode_without_a_blank_line(read):
    found = read("Task: wash.\nAction: fill sink\nObservation: Full.\nTask: dry.\nAction: take towel\nObservation: Ok.")
    assert [(each.task.goal, each.steps[0].observation) for each in found] == [("wash.", "Full."), ("dry.", "Ok.")]


def test_a_question_after_an_unanswered_finish_begins_an_episode(read):
    found = read("Question: a?\nAction: Finish[x]\nObservation:\nQuestion: b?\nAction: Finish[y]")
    assert [(each.task.goal, each.steps[0].observation) for each in found] == [("a?", ""), ("b?", "")]


def test_anthropics_calls_get_their_results(read):
    use = {"type": "tool_use", "id": "a", "name": "count", "input": {"item": "nuts"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "12"}]}
    turn = {"role": "assistant", "content": [{"type": "text", "text": "I will count."}, use]}
    (episode,) = read([{"role": "user", "content": "Stock?"}, turn, {"role": "user", "content": [result]}])
    assert [(step.thought.text, step.action, step.observation) for step in episode.steps] == [
        ("I will count.", 'count({"item": "nuts"})', "12")
    ]


def test_a_system_message_stays_apart_from_the_users_text(read):
    (episode,) = read([{"role": "system", "content": "Be brief."}, *CHAT])
    assert (episode.system_message, episode.observation) == ("Be brief.", CHAT[0]["content"])


@pytest.mark.parametrize("native", [False, True])
def test_transcripts_are_taught_under_the_prompt_that_the_world_is_played_with(cli, tiny, tmp_path, native):
    """The world has no expert, and no setting but its name is needed."""
    code = (ROOT / "examples" / "warehouse.py").read_text().replace("_hint", "_unused")
    (tmp_path / "mine.py").write_text(code)
    world = task_source(name := f"{tmp_path / 'mine.py'}:Warehouse").open("train0")
    counted = world.copy().step("count('nuts')").observation
    chat = [{"role": "system", "content": "You are helpful."}, {"role": "user", "content": world.opening}]
    for item, result in (("nuts", counted), ("tacks", "Error: no such item")):
        chat += chat_with([call("count", item=item)], {"content": result})[1:]
    (tmp_path / "chat.json").write_text(json.dumps([*chat, {"role": "assistant", "content": "Counted."}]))
    changes = [f"world={name}", f"model={tiny}", "iterations=1", "eval.episodes=1", "agent.max_steps=1"]
    changes += ["agent.max_tokens=4", f"agent.tool_calls={str(native).lower()}"]
    run = cli("warm-start", "--transcripts", tmp_path / "chat.json", *(f"--set={each}" for each in changes), "--json")

    (taught,) = read_demonstrations(Path(run["run"]) / "files" / "shown.jsonl")
    executor = Executor.start(world, AgentSpec(adapter=run["adapter"]).settings(name))
    for turn in taught.turns[:2]:
        assert executor.need().prompt == turn.prompt
        executor.accept(turn, "model")
    assert counted in executor.episode.steps[0].observation
    assert [bool(label) for label in taught.labels] == [True, False, True]
    assert taught.turns[2].text.strip() == ("Counted." if native else "```\ndone(answer='Counted.')\n```")


def test_transcripts_of_other_tools_are_refused(cli, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps(chat_with([call("price", item="nuts")], {"content": "3"})))
    world = f"--set=world={ROOT / 'examples' / 'warehouse.py'}:Warehouse"
    error = cli("warm-start", "--transcripts", tmp_path / "chat.json", world, code=2).stderr
    assert "calls price, but Warehouse's tools are count, order" in error
