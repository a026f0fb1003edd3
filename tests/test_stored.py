"""A workspace of each released format opens, whole."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict

import pytest
from safetensors.torch import load_file

from agents.credit.efca import Efca, overlay
from agents.errors import UserError
from agents.sweeps.results import summarise
from agents.training.process import run_training
from agents.training.run import Run
from playground.ui.teach import ask_view, stream_view
from playground.workspace import Workspace
from playground.workspace.comparisons import Compared
from playground.workspace.library import Filter
from playground.workspace.microscope_jobs import CreditCheck, Payoff
from playground.workspace.models import Models
from playground.workspace.session import Sessions
from playground.workspace.streams import Streams
from tests.helpers import WordEmbedder
from tests.stored.make import FOLDER, unpack
from tests.tiny import save_tiny_model


@pytest.fixture(params=sorted(FOLDER.glob("*.zip")), ids=lambda archive: archive.stem)
def home(request, tmp_path):
    unpack(request.param, tmp_path)
    return tmp_path


def rows(file, query):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        return connection.execute(query).fetchall()


def assert_holds(loaded, stored):
    """Fields may have been added since, but none that was stored is gone or changed."""
    if hasattr(loaded, "__dataclass_fields__"):
        loaded = json.loads(json.dumps(asdict(loaded)))
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(loaded[key], value)
    elif isinstance(stored, list):
        for pair in zip(loaded, stored, strict=True):
            assert_holds(*pair)
    else:
        assert loaded == stored


def assert_setup_holds(setup, old):
    """In the first release, a setup had every choice as a field of its own."""
    if "agent" in old:
        assert_holds(setup, old)
        return
    now = vars(setup.agent) | vars(setup.stream) | {"bank": setup.bank, "number": setup.number, "world": setup.world}
    now |= {"player": now["policy"], "advisers": now["advice"], "expert_cost": now["advice_cost"]}
    now |= {"stream": now["name"], "quantization": now["quantization"] or "auto", "data": setup.tasks.data}
    now |= {"seed": "" if setup.seed is None else str(setup.seed), "products": setup.tasks.where.get("products")}
    of_the_task = {"size", "room", "kind", "home", "game", "task", "where", "length", "tools"}
    for name in old.keys() - of_the_task:
        assert ("" if now[name] is None else now[name]) == old[name], name


def test_episodes_and_findings_are_whole_and_play_goes_on(home):
    episodes = rows(home / "episodes.sqlite", "SELECT id, setup, episode, coalesce(origin, 'null') FROM episodes")
    findings = dict(rows(home / "episodes.sqlite", "SELECT key, value FROM findings"))
    workspace = Workspace(home, WordEmbedder())
    sessions = Sessions(workspace, Models(lambda: False))
    for id, setup, *texts in episodes:
        stored = workspace.episodes.get(id)
        assert_holds([stored.episode, stored.origin], list(map(json.loads, texts)))
        assert_setup_holds(stored.setup, json.loads(setup))
        if stored.setup.world != "imported":
            assert sessions.get(id).executor.episode == stored.episode  # Its world has replayed it.
            assert stored.setup.open_world().task == stored.episode.task
    sources = {each.source for each in workspace.library.find(Filter())}
    assert sources == {"play", "stream", "branch", "rollout", "comparison", "import"}
    for key, kind in {"credit/1": CreditCheck, "advice/1/0": Payoff, "comparison/tab": Compared}.items():
        figures = json.loads(findings[key])
        found = workspace.experiments.finding(key, kind)
        assert_holds(found, {name: each for name, each in figures.items() if name not in ("who", "plan", "split")})
        if kind is Compared:
            assert (found.tasks.world, found.tasks.split, found.limit) == ("household", "test", 2)
            assert [(agent.policy, agent.max_steps) for agent in found.agents] == [("expert", 12), ("random", 12)]
        else:
            assert found.player == "noisy-expert"
    assert Streams(sessions).get(1).length() == 6
    assert workspace.patterns.edited("household").positive == ("^You pick up",)
    assert len(workspace.episodes.ablation(1)) == 5

    (request,) = workspace.episodes.requests()
    sessions.get(request.episode).answer("yes", request.step)
    stream = Streams(sessions).get(2)
    while workspace.episodes.begun(2) < 2:
        stream.step()
    assert workspace.episodes.points(2)[0].state == "ended"


def test_every_stream_is_drawn_as_a_chat(home):
    sessions = Sessions(Workspace(home, WordEmbedder()), Models(training=lambda: False))
    episodes = sessions.workspace.episodes
    for id, state in ((1, "Finished"), (2, "Waiting for you")):
        stream, points = Streams(sessions).get(id), episodes.points(id)
        chat = ask_view.chat([episodes.get(point.episode) for point in points], "latest", stream)
        assert chat.count('class="reply"') + chat.count("Answer this") == len(points) > 0
        assert "GetQuestion" in chat
        assert state in stream_view.heading(stream, points)


def test_memory_is_whole_and_is_searched(home):
    stored = {file.parent.name: rows(file, "SELECT id, text, state FROM entries") for file in home.glob("memory/*/e*")}
    workspace = Workspace(home, WordEmbedder())
    assert workspace.bank_names() == ["default", "stream 1", "stream 2"]
    for name, entries in stored.items():
        assert {(each.id, each.text, each.state) for each in workspace.bank(name).entries.newest()} == set(entries)
    assert any(text.startswith("Thé thing") for _, text, _ in stored["default"])
    assert workspace.bank().search("Look for the thing")


def run_of(home, method):
    runs = Workspace(home, WordEmbedder()).jobs.runs()
    (run,) = (run for run in runs if run.settings.method == method and run.settings.seed == 0)
    return run


def test_a_stopped_run_is_whole_and_resumes(home):
    save_tiny_model(home / "tiny", "llama")
    run = run_of(home, "loop")
    stored = json.loads((run.folder / "settings.json").read_text())["settings"]
    assert_holds(run.settings, stored | {"patterns": str(run.folder / stored["patterns"])})
    for kind, loaded in (
        ("groups", run.groups(2)),
        ("rollouts", [each for group in run.rollouts(2) for each in group]),
    ):
        assert_holds(loaded, list(map(json.loads, run.file(kind, 2).read_text().splitlines())))
    assert (run.status().state, run.evaluation("before").episodes, run.adapter().name) == ("stopped", 2, "00002")
    earlier = run.metrics()
    run.reopen()
    run_training(run)
    assert (run.status().state, run.metrics()[:-1]) == ("finished", earlier)


def test_a_moved_warm_start_resumes_with_its_own_files_and_its_optimisers_state(home):
    save_tiny_model(home / "tiny", "llama")
    run = Run(run_of(home, "imitation").folder.rename(home / "moved"))
    before = load_file(run.checkpoints / "00001" / "optimizer.safetensors")
    run_training(run)
    after = load_file(run.checkpoints / "00002" / "optimizer.safetensors")
    squares = [name for name in before if name.endswith("/exp_avg_sq") and before[name].any()]
    assert squares and all((after[name] >= 0.99 * before[name]).all() for name in squares)
    assert {after[name].item() / before[name].item() for name in before if name.endswith("/step")} == {2}


def test_a_later_releases_run_is_listed_as_such_and_gets_no_new_file(home, cli):
    run = run_of(home, "loop")
    (run.folder / "settings.json").write_text('{"format": 99}')
    (run.folder / "lock-readers").unlink()
    assert "has format 99" in run.status().detail and not (run.folder / "lock-readers").exists()
    assert "has format 99" in cli("export", "metrics", run.folder, home / "metrics.csv", code=2).stderr


@pytest.mark.parametrize("part", ["episodes.sqlite", "memory/default/entries.sqlite", "runs/*/settings.json"])
def test_a_newer_format_is_refused_and_left_alone(home, part):
    file = min(home.glob(part))
    if file.suffix == ".json":
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    else:
        rows(file, "PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(UserError, match="has format 99"):
        workspace = Workspace(home, WordEmbedder())
        workspace.bank()
        workspace.jobs.reopen(Run(file.parent))
    assert file.read_bytes() == before


@pytest.fixture
def second(tmp_path):
    unpack(FOLDER / "second.zip", tmp_path)
    return Workspace(tmp_path, WordEmbedder())


def unfinished_episodes(workspace):
    stored = map(
        workspace.episodes.get, (id for (id,) in rows(workspace.home / "episodes.sqlite", "SELECT id FROM episodes"))
    )
    return [each for each in stored if not each.episode.ending]


def test_a_sweep_keeps_its_results(second):
    (sweep,) = second.sweeps.all()
    assert sweep.state() == "finished"
    assert [variant.name for variant in summarise(sweep, None, "success", "rollouts").variants] == ["loop", "gigpo"]


def test_a_game_of_a_tool_class_goes_on_with_its_variables_and_its_credit(second):
    (stored,) = (each for each in unfinished_episodes(second) if each.setup.world.endswith(":Stock"))
    session = Sessions(second, Models(lambda: False)).get(stored.id)
    session.act("x")
    episode = session.executor.episode
    assert episode.steps[-1].observation == episode.steps[1].observation
    credits = overlay(episode, session.executor.world.patterns, Efca()).credits
    assert [credit.feedback for credit in credits] == [-1, 1, 0, 0]


@pytest.mark.model
def test_games_and_a_run_that_began_with_a_starter_go_on(second):
    sessions = Sessions(second, Models(lambda: False))
    begun = [each for each in unfinished_episodes(second) if each.episode.model]
    assert [each.episode.model.adapter for each in begun] == ["starter", "starter", "starter-apps"]
    for stored in begun:
        sessions.get(stored.id).advance()
        assert [step.actor for step in second.episodes.get(stored.id).episode.steps] == ["model", "model"]
    (run,) = (run for run in second.jobs.runs() if run.settings.seed == 7)
    run.reopen()
    run_training(run)
    assert (run.status().state, len(run.metrics())) == ("finished", 1)
