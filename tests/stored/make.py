"""Writes a small workspace of today's format. One that has been released is never replaced."""

import json
import shutil
import sqlite3
import sys
import tempfile
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from agents.credit.efca import Patterns
from agents.microscope import write_transcripts
from agents.models.spec import ADAPTER_WEIGHTS, STARTER, adapter_folder
from agents.specs import AgentSpec, TaskSpec
from agents.sweeps.plan import plan_variants
from agents.sweeps.runner import run_sweep
from agents.training.presets import load_settings
from agents.training.process import run_training
from benchmarks.random_models import TINY_HOME
from playground.workspace import Workspace
from playground.workspace.comparisons import start_comparison
from playground.workspace.microscope_jobs import MicroscopeJobs, advice_key, credit_key, fork_key
from playground.workspace.models import Models
from playground.workspace.own_play import run_on_episodes
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams
from tests.helpers import WordEmbedder, app_setup, hiding_place, until
from tests.tiny import save_tiny_model

FOLDER = Path(__file__).parent
_MARK = "<home>"
_STARTER_MARK = b"<the starter's weights>"
"""Stands for a run's copy of them, which is too large to commit again."""
_TOOLS = """
import random


class Stock:
    def reset(self, **row):
        self.bolts = random.randint(1, 99)

    def order(self, amount: float):
        if amount < 0:
            raise LookupError("too few")
        self.bolts += amount
        return self.bolts, random.random()

    def get_reward(self):
        return 1
"""
_PROMPT = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Order 2 bolts."}]


def unpack(archive, home):
    with zipfile.ZipFile(archive) as opened:
        opened.extractall(home)
    _rename(home, _MARK, str(home))
    _replace_weights(home, _STARTER_MARK, _starter_weights())


def _starter_weights():
    return (adapter_folder(STARTER) / ADAPTER_WEIGHTS).read_bytes()


def _replace_weights(home, old, new):
    for file in home.rglob(ADAPTER_WEIGHTS):
        if file.read_bytes() == old:
            file.write_bytes(new)


def _rename(home, old, new):
    """A workspace names some of its own files by their full paths."""
    for file in (*home.rglob("*.json*"), *home.rglob("*.md")):
        file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with closing(sqlite3.connect(home / "episodes.sqlite", isolation_level=None)) as connection:
        for column in ("episodes.setup", "episodes.episode", "episodes.origin", "streams.setup", "findings.value"):
            connection.execute("UPDATE {0} SET {1} = replace({1}, ?, ?)".format(*column.split(".")), (old, new))
        connection.execute("VACUUM")


def _finish(session):
    while not session.executor.episode.ending or session.executor.phase == "reflect":
        session.advance()
    return session


def _play(sessions):
    setup = app_setup(policy="expert", seed=1, advice="expert")
    advised = sessions.start(setup, "tab")
    advised.volunteer(f"Thé thing is at {hiding_place(advised.executor.world)} 🙂")
    advised.reflect()
    advised.act("dance")
    advised.act("look")
    for session in (advised, sessions.start(setup), sessions.start(replace(setup, tasks=TaskSpec("shop")))):
        _finish(session)
    sessions.start(
        replace(setup, tasks=TaskSpec(where={"size": "large", "kind": "heat"})).with_agent(memory=False)
    ).advance()
    return sessions.workspace.episodes.get(advised.id)


def _stream(sessions, scratch):
    (scratch / "products.csv").write_text("sku;name;price\n007;Kettle;9,50\n008;Fan;1.200,00\n")
    (scratch / "questions.csv").write_text("question,sku,answer\nIs it quiet?,007,\nIs it for camping?,008,no\n")
    questions, products = (sessions.workspace.keep_upload(scratch / name) for name in ("questions.csv", "products.csv"))
    own = app_setup("own", data=str(questions), where={"products": str(products)}, policy="expert", bank="", seed=1)
    streams = Streams(sessions)
    generated = streams.create(
        replace(own, tasks=TaskSpec("support", where={"length": "6"})).with_agent(advice="expert")
    )
    for stream in (generated, streams.create(own)):
        stream.run()
        until(lambda stream=stream: stream.waiting() or not stream.running)
    generated.start_ablation()
    until(lambda: not generated.ablating)


def _examine(microscope_jobs, stored, scratch):
    microscope_jobs.fork(stored, 1, "", "look", "", [], go_on=True)
    microscope_jobs.check(stored, "noisy-expert", 4, 12, None)
    microscope_jobs.weigh(stored, 0, "noisy-expert", 4)
    start_comparison(
        microscope_jobs,
        "comparison/tab",
        TaskSpec(),
        2,
        [AgentSpec(policy=name, max_steps=12) for name in ("expert", "random")],
    )
    keys = (fork_key(stored), credit_key(stored), advice_key(stored, 0), "comparison/tab")
    until(lambda: not any(microscope_jobs.workspace.experiments.job(key).running for key in keys))
    write_transcripts([stored.episode], scratch / "export.jsonl")
    microscope_jobs.workspace.library.import_file(scratch / "export.jsonl")


def _play_starters(sessions):
    """A whole game and an unfinished one with each starter for games, and a question that the third answers."""
    for world in ("household", "shop", "apps"):
        setup = app_setup(world, seed=1, memory=False, advice="off", max_steps=8)
        _finish(sessions.start(setup))
        sessions.start(replace(setup, number=1)).advance()
    _finish(sessions.start(app_setup("support", seed=1, memory=False, advice="expert")))


def _play_tools(sessions):
    home = sessions.workspace.home
    (home / "stock.py").write_text(_TOOLS)
    (home / "stock.jsonl").write_text(json.dumps({"prompt": _PROMPT}))
    setup = app_setup(f"{home / 'stock.py'}:Stock", str(home / "stock.jsonl"), policy="random", memory=False)
    session = sessions.start(setup)
    for action in ("order(-1)", "x = order(2)\nx", "sum(n for n in range(3))"):
        session.act(action)


def _stop_a_run_from_the_starter(workspace):
    small = ["iterations=1", "tasks=1", "loop.rollouts=2", "eval.episodes=1", "agent.max_steps=2", "seed=7"]
    run = workspace.jobs.create(load_settings("cpu-quick", None, small))
    run.stop_requested = lambda: run.evaluation("before") is not None
    run_training(run)


def _sweep(workspace, model):
    small = [*TINY_HOME, f"model={model}", "rank=2", "iterations=1", "tasks=1", "loop.rollouts=2", "eval.episodes=2"]
    small += ["eval.during_episodes=2", "quantization=none", "seed=3"]
    vary = {"credit": ["loop", "gigpo"]}
    variants = plan_variants(lambda more: load_settings("cpu-quick", None, small, changes=more), vary, 1)
    run_sweep(workspace.sweeps.create(variants, at_once=1), print)


def _train(workspace):
    model = save_tiny_model(workspace.home / "tiny", "llama")
    small = ["rank=2", "iterations=3", "tasks=2", "loop.rollouts=2", "eval.episodes=2", "eval.during_episodes=2"]
    own = [f"model={model}", "adapter=none", f"patterns={workspace.patterns.file('household')}", "eval.every=1"]
    run = workspace.jobs.create(load_settings("cpu-quick", None, [*TINY_HOME, *small, *own, "advantage.method=ppo"]))
    run.stop_requested = lambda: len(run.metrics()) == 2
    run_training(run)
    workspace.library.keep_rollout(run, 1, 0, 0)
    start = [f"adapter={run.adapter()}", "iterations=2", "tasks=0", "eval.episodes=1", "agent.max_steps=3"]
    taught = run_on_episodes(workspace, load_settings("own-play", None, start), [1])
    taught.stop_requested = lambda: len(taught.metrics()) == 1
    run_training(taught)
    _sweep(workspace, model)
    shutil.rmtree(model)


def main(name):
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(Path(scratch) / "home", WordEmbedder())
        sessions = Sessions(workspace, Models(lambda: False))
        workspace.patterns.save("household", Patterns(("^You pick up",), ("^Nothing happens",)))
        _examine(MicroscopeJobs(workspace, sessions.models), _play(sessions), Path(scratch))
        _stream(sessions, Path(scratch))
        _play_starters(sessions)
        _play_tools(sessions)
        _train(workspace)
        _stop_a_run_from_the_starter(workspace)
        _rename(home := workspace.home, str(home), _MARK)
        _replace_weights(home, _starter_weights(), _STARTER_MARK)
        with zipfile.ZipFile(FOLDER / f"{name}.zip", "x", zipfile.ZIP_LZMA) as archive:
            for file in sorted(home.rglob("*")):
                if file.is_file() and "index" not in file.parts and file.name != "log.txt":
                    assert scratch.encode() not in file.read_bytes(), file
                    archive.write(file, file.relative_to(home))


if __name__ == "__main__":
    main(sys.argv[1])
