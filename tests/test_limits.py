"""Past a limit the refusal is clear, and no text makes a parser of ours crash or hang."""

import contextlib
import json
import time

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.agile import replies
from agents.credit.efca import Patterns, read_patterns
from agents.errors import UserError
from agents.files import read_json
from agents.microscope import check_credit, load_player, play, read_transcripts
from agents.specs import AgentSpec, TaskSpec
from agents.tables import read_table
from agents.training.presets import load_settings
from agents.worlds import task_source
from agents.worlds.household.gamefile import read_game
from agents.worlds.household.world import Household
from agents.worlds.questions.answers import read_answer, write_short
from playground.workspace.comparisons import start_comparison
from tests.helpers import open_world, start, write

seeded = settings(derandomize=True, max_examples=120, deadline=5000, database=None)
_PIECES = [
    *("go to ", "take ", " from ", "fridge 1", "search[", "click[", "]", "buy now", "search: ", "SELECT ", "answer: "),
    *("ask:", "|", "[", "'", "\0", "\n", "<think>", "</think>", "<action>", "</action>", "> ", "yes", "9" * 30),
]
TEXT = st.lists(st.sampled_from(_PIECES) | st.text(max_size=4), max_size=6).map("".join)


@pytest.mark.parametrize("value", ["[" * 100_000, "9" * 5000], ids=["nesting", "digits"])
@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("a.json", '{"a": %s}', read_json),
        ("a.jsonl", '{"question": %s}', lambda file: read_table(file, ("question",))),
        ("a.jsonl", '{"action": %s}', read_transcripts),
        ("a.toml", "positive = %s", read_patterns),
        ("a.toml", "seed = %s", lambda file: load_settings(None, file)),
    ],
)
def test_deep_nesting_and_endless_numbers_are_refused(tmp_path, value, name, text, read):
    (file := tmp_path / name).write_text(text % value)
    with pytest.raises(UserError, match=rf"{name} (is nested too deeply|has a number)"):
        read(file)


@pytest.mark.parametrize("change", ["loop.rollouts=257", "agent.max_steps=10001", "tasks=10001"])
def test_a_setting_past_its_limit_is_refused(change):
    with pytest.raises(UserError, match=r"256|10,000"):
        load_settings("cpu-quick", None, [change])


def test_a_pattern_that_would_fill_the_memory_is_refused():
    assert Patterns((r"\d{3}-\d{4,}",)).positive
    with pytest.raises(UserError, match="multiply to over 100,000"):
        Patterns(("(?:a{1000}){300}",))


def test_too_long_a_text_is_refused_and_changes_nothing():
    executor = start()
    for send in (executor.volunteer, lambda text: executor.act(text, "person")):
        with pytest.raises(UserError, match="limit is 100,000"):
            send("x" * 100_001)
    assert not executor.episode.steps
    write(executor := start(advice_limit=1), "ask: where?")
    with pytest.raises(UserError, match="limit is 100,000"):
        executor.answer("x" * 100_001, "person")
    assert executor.unanswered


def test_an_experiment_past_its_limit_is_refused():
    episode = play(open_world(), expert := load_player("expert"))
    with pytest.raises(UserError, match="2 to 1000"):
        check_credit(open_world(), episode, expert, rollouts=1001)
    with pytest.raises(UserError, match="2 to 2000"):
        start_comparison(None, "key", TaskSpec(), 2001, [AgentSpec()] * 2)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("q.csv", "question\n" + "x" * 100_001, "line 2, has a value of over 100,000"),
        ("q.csv", "question,answer\n" + "x" * 200_000, "line 2, has a value of over 100,000"),
        ("q.jsonl", '{"question": "a", "Question": "b"}', "line 1 has two columns named 'question'"),
        ("q.jsonl", r'{"question": "\ud83d"}', "line 1 has half of a character"),
    ],
    ids=["long", "longer", "twice", "surrogate"],
)
def test_a_value_that_cannot_be_kept_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        read_table(tmp_path / name, ("question",))


def test_a_formula_that_was_never_computed_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["A3"] = "question", "Why?", "=A2"
    book.save(file := tmp_path / "q.xlsx")
    with pytest.raises(UserError, match="no value in A3"):
        read_table(file, ("question",))


def test_a_long_run_of_spaces_in_a_transcript_is_read_at_once(tmp_path):
    (file := tmp_path / "log").write_text(f"Task: a{' ' * 90_000}b\n> look\nOK")
    started = time.process_time()
    assert read_transcripts(file)[0].task.goal.endswith("b")
    assert time.process_time() - started < 5


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "question", "stray"
    book.save(file := tmp_path / "q.xlsx")
    with pytest.raises(UserError, match="spans A1:XFD1048576"):
        read_table(file, ("question",))
    monkeypatch.setattr("agents.tables.workbook.MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        read_table(file, ("question",))


@pytest.mark.parametrize("name", ["household", "shop", "support"])
@seeded
@given(actions=st.lists(TEXT, min_size=1, max_size=4))
def test_a_world_answers_any_action(name, actions):
    source = task_source(name)
    world = source.open(next(source.task_ids("test")))
    for action in actions:
        outcome = world.step(action)
        assert outcome.observation and 0 <= outcome.reward <= 1
        if outcome.ending:
            break


@seeded
@given(TEXT)
def test_what_a_model_writes_gives_one_line_and_an_answer(text):
    action = replies.parse_action(text, task_source("support").open("valid/rugs-0/1").wording)
    assert "\n" not in action and "</think>" not in action and all(word in text for word in action.split())
    assert "\n" not in replies.parse_sentence(text)
    assert write_short(read_answer(f"{text} | [A1, B2]").short) == "[A1, B2]"
    assert read_answer(text).long in text


@seeded
@given(data=st.data())
def test_a_damaged_game_is_refused_or_playable(games, tmp_path_factory, data):
    game = json.loads(min(games["move_to"].rglob("game.tw-pddl")).read_text())
    key = data.draw(st.sampled_from(["pddl_problem"] * 4 + ["grammar", "pddl_domain"]))
    at, cut = data.draw(st.integers(0, len(game[key]))), data.draw(st.integers(0, 300))
    game[key] = game[key][:at] + data.draw(st.sampled_from(["", "(", ")", " x ", "\n"])) + game[key][at + cut :]
    (file := tmp_path_factory.getbasetemp() / "game.tw-pddl").write_text(json.dumps(game))
    try:
        read_game(file)
    except UserError as error:
        assert str(file) in str(error)
        return
    with contextlib.suppress(UserError):  # The damage may have made it one that the benchmark leaves out.
        source = task_source("alfworld", file)
        world = source.open(next(source.task_ids("all")))
        assert isinstance(world, Household)
        for command in world.admissible():
            assert world.copy().step(command).observation
