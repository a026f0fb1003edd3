"""Classes in TRL's convention as worlds."""

import gc
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agents.agile.executor import Executor
from agents.agile.native_calls import parse_reply
from agents.agile.scripts import ExpertPlayer
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.microscope.forks import fork
from agents.models.tool_calls import ToolCall
from agents.specs import AgentSpec
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import Outcome, check_world, task_source
from playground.workspace.allowed_paths import AllowedPaths
from tests.conftest import ROOT

WAREHOUSE = f"{ROOT}/examples/warehouse.py:Warehouse"
COUNTER = '''
from typing import Literal

class Tools:
    def reset(self, target: int, label: str = "plain", **row):
        self.count, self.target, self.row = 0, target, row | {"label": label}
        return f"Reach {target}."

    def add(self, step: int = 1, unit: Literal["one", "ten"] = "one") -> int:
        """Add to the count.

        Args:
            step: How much,
                at most 9.
            unit (str): What it is counted in.

        Returns:
            The count.
        """
        if step > 9:
            raise ValueError("too large")
        self.count += step
        return self.count

    def show(self):
        return self.row

    def get_reward(self):
        return self.count / self.target
'''


def test_each_line_is_code_and_feedback_needs_no_patterns(cli, written, rows):
    actions = rows("x = add(2)\nadd(10)\ny = x + 1\nprint(y, add(x))\nget_reward()\ndone()\nadd(1)", "moves.txt")
    played = cli("play", "--world", written(COUNTER), "--data", rows('{"target": 4}'), "--actions", actions, "--json")
    assert [step["credit"]["feedback"] for step in played["steps"]] == [1, -1, 0, 1, -1, 1]
    assert [step["observation"] for step in played["steps"][1:4]] == ["ValueError: too large", "ok", "3 4"]
    assert (played["ending"], played["score"]) == ("won", 1)


def test_hints_and_docstrings_become_schemas_and_signatures(written, rows):
    world = task_source(written(COUNTER), rows('{"target": 4}')).open("row1")
    assert world.wording.tool_schemas[0]["parameters"]["properties"]["step"] == {
        "type": "integer",
        "description": "How much, at most 9.",
        "default": 1,
    }
    assert world.wording.tool_docs.splitlines() == [
        "add(step: int = 1, unit: 'one' | 'ten' = 'one'): Add to the count. Returns: The count. "
        "step: How much, at most 9. unit: What it is counted in.",
        "show()",
    ]


@pytest.mark.parametrize(("step", "ending", "score"), [(1, "step limit", 0.5), (2, "won", 1)])
def test_a_game_that_runs_out_of_steps_is_still_scored(written, rows, step, ending, score):
    executor = Executor.start(
        task_source(written(COUNTER), rows('{"target": 4}')).open("row1"), AgentSettings(max_steps=2)
    )
    for _ in range(2):
        executor.act(f"add({step})", "person")
    assert (executor.episode.ending, executor.episode.score) == (ending, score)


@pytest.mark.parametrize(
    ("made", "drawn", "seedable"),
    [
        ("None", "random.random()", True),
        ("None", "np.random.rand()", True),
        ("random.Random()", "self.rng.random()", True),
        ("random.Random(42)", "self.rng.random()", True),
        ("np.random.default_rng()", "self.rng.random()", True),
        ("random.seed(42)", "random.random()", True),
        ("[{'deep': random.Random(42)}]", "self.rng[0]['deep'].random()", True),
        ("None", "SHARED.random()", True),
        ("random.SystemRandom()", "self.rng.random()", False),
        ("None", "random.Random().random()", False),
        ("None", "uuid.uuid4().hex", False),
    ],
)
def test_rollouts_of_a_task_start_alike_and_tasks_differ(written, made, drawn, seedable):
    code = f"""
    import random, uuid
    import numpy as np
    SHARED = random.Random()

    class Tools:
        def __init__(self): self.rng = {made}
        def reset(self, **row):
            self.secret = {drawn}
            return "Guess."
        def peek(self): return self.secret, random.random()
        def get_reward(self): return 0
    """
    source, state = task_source(written(code)), random.getstate()
    first = source.open("train0")
    seen = {world.step("peek()").observation for world in (first.copy(), first.copy(), source.open("train0"), first)}
    assert len(seen) == 1 and source.open("train1").step("peek()[0]") != source.open("train0").step("peek()[0]")
    assert (task_source(written(code)).open("train0").step("peek()").observation in seen) == seedable
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("made", "used"),
    [
        ("lambda x: self.items.append(x)", "self.held(1)"),
        ("self.items.append", "self.held(1)"),
        ("EMPTY", "self.held is EMPTY and self.items.append(1)"),
    ],
)
def test_what_a_deep_copy_would_share_or_break_is_replayed(written, made, used):
    source = task_source(
        written(f"""
        EMPTY = object()

        class Tools:
            def reset(self):
                self.items = []
                self.held = {made}
                return "Go."
            def use(self):
                {used}
                return len(self.items)
            def get_reward(self): return 0
        """)
    )
    assert [source.open("test0").step("use()").observation for _ in range(2)] == ["1", "1"]


def test_tasks_that_are_all_alike_are_pointed_out(written, caplog):
    code = 'class Tools:\n  def reset(self): return "Go."\n  def go(self): pass\n  def get_reward(self): return 1'
    for world, warned in ((WAREHOUSE, False), (written(code), True)):
        source = task_source(world)
        list(map(source.open, source.pick("test", 0, 8)))
        assert ("all the same" in caplog.text) == warned


def test_own_tools_named_done_and_close_and_arguments_of_rich_types(written):
    world = task_source(
        written('''
        from __future__ import annotations
        import datetime

        class Tools:
            def reset(self): return "Go."
            def done(self, day: datetime.date, other: OnlyForMypy = None) -> AlsoUnknown: return {day.weekday(), 9}
            def close(self):
                """Close the door."""
                return "Closed."
            def get_reward(self): return 1
        ''')
    ).open("test0")
    assert world.wording.tool_docs.startswith("done(day: str, other = None)")
    assert world.step("x = done('2025-01-01'), close()\ndone = False\nx") == Outcome(
        "([2, 9], 'Closed.')", feedback="Worked: done('2025-01-01'), close()"
    )
    assert "ValueError" in world.step("close(10**5000)").observation
    assert world.copy().step("done()").ending == world.step(parse_reply(world, "Finished.", True)).ending == "won"


def test_slow_tools_run_side_by_side(written):
    world = task_source(
        written("""
        import pathlib, time
        HERE = pathlib.Path(__file__).parent

        class Tools:
            def reset(self): return "Go."
            def meet(self, own, other):
                (HERE / own).touch()
                return any((HERE / other).exists() or time.sleep(0.05) for _ in range(200))
            def get_reward(self): return 1
        """)
    ).open("test0")
    with ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(lambda game, code: game.step(code), (world.copy(), world), ("meet(*'ab')", "meet(*'ba')"))
    assert world.pace == "slow" and [each.observation for each in outcomes] == ["True", "True"]


@pytest.fixture
def sessions():
    """A server that keeps a count for each session, as an OpenEnv server keeps a game."""
    counts = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/new":
                counts.append(0)
            else:
                counts[int(self.path[1:])] += 1
            self.send_response(200)
            self.end_headers()
            self.wfile.write(str(len(counts) - 1 if self.path == "/new" else counts[int(self.path[1:])]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


CLIENT = """
from urllib.request import urlopen

class Tools:
    def reset(self, **row):
        self.session = urlopen("URL/new").read().decode()
        return OPENING
    def bump(self): return int(urlopen("URL/" + self.session).read())
    def get_reward(self): return 1
"""


def test_a_client_of_a_server_has_a_session_for_each_rollout(written, sessions):
    world = task_source(written(CLIENT.replace("URL", sessions).replace("OPENING", "'Bump.'"))).open("test0")
    world.step("x = bump()")
    assert [each.step("x, bump()").observation for each in (world.copy(), world.copy(), world)] == ["(1, 2)"] * 3


def test_a_server_that_starts_each_rollout_differently_is_refused(written, sessions):
    world = task_source(written(CLIENT.replace("URL", sessions).replace("OPENING", "self.session"))).open("test0")
    with pytest.raises(UserError, match="argument `seed`"):
        world.step("try:\n    bump()\nexcept Exception:\n    pass")


def test_coroutines_share_a_loop_and_close_is_no_tool(written, tmp_path):
    world = task_source(
        written(f"""
        import asyncio, sqlite3

        class Tools:
            async def reset(self, seed):
                self.loop, self.db = asyncio.get_running_loop(), sqlite3.connect(":memory:")
                return f"Seed {{seed}}."
            async def query(self, sql: str): return self.loop is asyncio.get_running_loop(), *self.db.execute(sql)
            async def get_reward(self): return 1
            async def close(self): open({str(tmp_path / "closed")!r}, "w").close()
        """)
    ).open("test1")
    assert (world.opening, [tool["name"] for tool in world.wording.tool_schemas]) == ("Seed 5.", ["query"])
    assert world.copy().step("query('select 2')").observation == "(True, (2,))"
    assert world.step("done()").ending == "won"
    gc.collect()
    assert any((tmp_path / "closed").exists() or threading.Event().wait(0.05) for _ in range(100))


def test_what_a_tool_raises_reaches_the_agent_under_its_own_name(written):
    world = task_source(
        written("""
        class Missing(KeyError):
            def __init__(self, what, where): super().__init__(f"no {what}")

        class Tools:
            def reset(self): return "Go."
            def find(self): raise Missing("nuts", "here")
            def leave(self): raise SystemExit(3)
            def get_reward(self): return 1
        """)
    ).open("test0")
    assert "Missing: 'no nuts'" in world.step(str(ToolCall("find", {}))).observation
    assert world.step("try:\n    find()\nexcept KeyError:\n    print('caught')").observation == "caught"
    assert world.step("leave()").feedback.startswith("Error") and world.step("done()").ending == "won"


@pytest.mark.parametrize(
    ("decorator", "first"),
    [
        ("functools.lru_cache(maxsize=None)", "self, "),
        ("functools.cache", "self, "),
        ("classmethod", "cls, "),
        ("staticmethod", ""),
        ("lambda f: staticmethod(functools.cache(f))", ""),
    ],
)
def test_a_decorated_method_is_a_tool(written, decorator, first):
    world = task_source(
        written(f"""
        import functools

        class Tools:
            Error, limit = KeyError, 3
            def reset(self): return "Go."
            @({decorator})
            def double({first}x: int): return 2 * x
            @property
            def size(self): return 1
            @functools.cached_property
            def weight(self): return 1
            def get_reward(self): return 1
        """)
    ).open("test0")
    assert (world.wording.tool_docs, world.step("double('2')").observation) == ("double(x: int)", "4")


def test_arguments_are_converted_by_their_hints_or_refused(written):
    world = task_source(
        written("""
        class Tools:
            def reset(self): return "Go."
            def echo(self, on: bool = None, n: int = 0, x: float = 0, id: str = "", ids: list[int] = (), free=None):
                return repr([on, n, x, id, ids, free])
            def get_reward(self): return 1
        """)
    ).open("test0")
    converted = world.step("echo('false', 7.0, '2.5', 41, ['1', 2], '3')").observation
    assert converted == "[False, 7, 2.5, '41', [1, 2], '3']"
    assert world.step("echo(None, 1, 2)").observation == "[None, 1, 2, '', (), None]"
    for code in ("echo('perhaps')", "echo(n=1.5)", "echo(id=None)", "echo(ids='1')"):
        assert world.step(code).observation.startswith("TypeError: ")
    assert "on cannot be 'perhaps'" in world.step(str(ToolCall("echo", {"on": "perhaps"}))).observation


ORDERS = """
class Tools:
    def reset(self): return "Go."
    def say(self, reply): return reply
    def get_reward(self): return 0
"""


def feedback(cli, world, rows, lines, *more):
    played = cli("play", "--world", world, "--actions", rows("\n".join(lines), "moves.txt"), *more, "--json")
    return [step["credit"]["feedback"] for step in played["steps"]]


def test_a_returned_error_counts_against_a_step_and_a_losing_finish_not_for_it(cli, written, rows):
    lines = ["say('Error: no such order')", "x = say({'error': 'gone'})", "say('Errors: 0')", "say({'error': None})"]
    assert feedback(cli, written(ORDERS), rows, [*lines, "done()"]) == [-1, -1, 1, 1, 0]


def test_patterns_read_the_output_that_the_agent_saw(cli, written, rows):
    patterns = rows("negative = ['^sold out']\npositive = ['found', 'Worked']", "patterns.toml")
    lines = ["say('sold' + ' out')", "x = say('sold out')", "'found'", "1 + 1", "say('Error: not found')"]
    assert feedback(cli, written(ORDERS), rows, lines, "--patterns", patterns) == [-1, 1, 1, 0, -1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def get_reward", "def score", "Give it a method `get_reward`"),
        ("return 1", "return None", "get_reward must give its reward"),
        ("return 1", "return 1 / 0", "get_reward raised ZeroDivisionError"),
        ("def go", "def _go", "has no tools"),
        ('return "Go."', "pass", "no row gives a `prompt`"),
        ("reset(self)", "reset(self, level)", "reset needs level"),
    ],
)
def test_a_mistake_in_the_class_is_named(written, old, new, message):
    code = 'class Tools:\n  def reset(self): return "Go."\n  def go(self): pass\n  def get_reward(self): return 1'
    with pytest.raises(UserError, match=message):
        task_source(written(code.replace(old, new))).open("test0").step("done()")


def test_the_example_passes_the_checker_and_is_forked_advised_and_checked(cli):
    source = task_source(WAREHOUSE)
    assert check_world(source) == []
    assert cli("eval", "--world", WAREHOUSE, "--policy", "expert", "--limit", 5, "--json")["success"] == 1
    executor = Executor.start(source.open("test0"), AgentSettings())
    for action in ("x = 5", "order('nuts', 50)", "done()"):
        executor.act(action, "person")
    branch = fork(source.open("test0"), executor.episode, 1, ExpertPlayer(), action="x")
    assert not executor.episode.success and branch.success and branch.steps[1].observation == "5"
    assert source.open("test0").advising.advise("", random.Random(0)).startswith("Try: order(")
    checked = cli("check-credit", "--world", WAREHOUSE, "--noisy-expert", "--limit", 3, "--rollouts", 4, "--json")
    assert checked["episodes"] == 3 and checked["steps"] >= 3


def test_the_default_agent_is_briefed_and_has_no_starter():
    assert AgentSpec().weights(WAREHOUSE).adapter is None and AgentSpec().settings(WAREHOUSE).briefing
    assert load_settings("tools", None, [f"world={WAREHOUSE}"]).agent.briefing


def test_the_page_cannot_import_a_class_by_naming_it_in_a_run(written, tmp_path):
    world = written(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    with pytest.raises(UserError, match="start the app with --world"):
        load_settings("tools", None, [f"world={world}"], check=AllowedPaths().settings)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("native", ["true", "false"])
def test_a_run_imitates_and_then_loops_on_it(tiny, tmp_path, native):
    changes = [f"world={WAREHOUSE}", f"model={tiny}", f"agent.tool_calls={native}", "iterations=1", "tasks=1"]
    changes += ["warm_start={iterations = 1, tasks = 2}", "agent.max_steps=2", "agent.max_tokens=8", "eval.episodes=1"]
    changes += ["loop.rollouts=2", "loop.min_advantage=0", "quantization=none"]
    run_training(run := Run.create(tmp_path / "run", load_settings("tools", None, changes)))
    assert run.status().state == "finished" and run.metrics()[1]["first_ratio_error"] < 1e-3
    first, second = run.rollouts(2)[0]
    assert first.samples[0].prompt_ids == second.samples[0].prompt_ids
    assert AgentSpec(adapter=str(run.adapter())).settings(WAREHOUSE).tool_calls == (native == "true")


def test_credit_is_checked_in_a_world_that_has_no_hint(cli, written):
    found = cli(
        "check-credit", "--world", written(ORDERS), "--policy", "random", "--limit", 2, "--rollouts", 2, "--json"
    )
    assert found["episodes"] == 2 and found["steps"] >= 2
