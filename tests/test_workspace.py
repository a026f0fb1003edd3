"""Tabs, jobs and the HTML, without a browser."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from agents.agile.executor import Executor
from agents.credit.efca import Efca, overlay
from agents.episode import AgentSettings, ModelSpec
from agents.errors import UserError
from agents.models import loading
from agents.models.loading import load_for_play
from agents.models.request import CacheSlot, NeedTokens
from agents.models.sampler import sample
from agents.models.scoring import context_ids
from agents.models.spec import ADAPTER_CONFIG, ADAPTER_WEIGHTS, resolve
from agents.training.own_play import read_demonstrations
from agents.training.presets import load_settings
from agents.training.run import Run
from agents.worlds import task_source
from playground.api import Helpdesk
from playground.ui import figures, transcript
from playground.ui.train import run_view
from playground.workspace import Workspace
from playground.workspace.models import Models, shared_models
from playground.workspace.session import Sessions
from playground.workspace.tabs import Tabs
from tests.helpers import WordEmbedder, app_setup, start, write
from tests.test_policy import logprobs

EXPERT = app_setup(policy="expert")


def open_app(home):
    return Tabs(Sessions(Workspace(home, WordEmbedder()), Models(training=lambda: False)))


def test_a_waiting_question_survives_a_restart(tmp_path):
    tab = open_app(tmp_path).get("one")
    tab.start(EXPERT)
    tab.session.advance()
    again = open_app(tmp_path).get("one")
    again.restore()
    assert again.session.executor.unanswered == tab.session.executor.unanswered is not None
    again.session.answer("the fridge")
    assert Workspace(tmp_path).bank().entries.newest()[0].answer == "the fridge"


def test_a_failed_start_keeps_the_episode(tmp_path):
    tab = open_app(tmp_path).get("one")
    tab.start(EXPERT)
    tab.session.act("look")
    with pytest.raises(UserError, match="not an adapter"):
        tab.start(app_setup(adapter=str(tmp_path)))
    assert len(tab.session.executor.episode.steps) == 1


def test_a_tab_keeps_its_model_while_others_load_theirs(tmp_path, tiny, taught):
    tabs = open_app(tmp_path)
    setup = app_setup(model=tiny, adapter="none", advice_limit=0, seed=1)
    tabs.get("alone").start(setup)
    tabs.get("disturbed").start(setup)
    for _ in range(3):
        tabs.get("alone").session.advance()
    tabs.get("disturbed").session.advance()
    tabs.get("other").start(replace(setup, number=5).with_agent(adapter=str(taught.adapter())))
    for name in ("other", "disturbed", "other", "disturbed"):
        tabs.get(name).session.advance()
    disturbed, alone = (tabs.get(name).session.executor.episode.samples for name in ("disturbed", "alone"))
    assert [turn.ids for turn in disturbed] == [turn.ids for turn in alone] and len(alone) == 3
    # A model that is loaded again has lost its cache, which changes the rounding.
    logprobs = [[choice.logprob for turn in turns for choice in turn.choices] for turns in (disturbed, alone)]
    assert logprobs[0] == pytest.approx(logprobs[1], abs=1e-5)


def test_a_second_start_makes_no_second_run(tmp_path, tiny):
    jobs, settings = Workspace(tmp_path).jobs, load_settings("cpu-quick", None, [f"model={tiny}"])
    jobs.create(settings)
    with pytest.raises(UserError, match="still going"):
        jobs.create(settings)
    assert len(jobs.runs()) == 1


def test_loading_an_adapter_moves_play_into_its_home():
    settings = load_settings("cpu-quick", None, ["seed=7"])
    setup = app_setup("alfworld").after_training("folder", settings)
    assert setup.open_world().task.id == "small-kitchen-place-home7-test0"
    assert (setup.agent.adapter, setup.agent.quantization) == ("folder", "nf4")


def test_a_command_in_the_other_grammar_gets_a_hint():
    executor = start()
    for action in ("go to countertop 1", "go to diningtable 1", "go to sinkbasin 1"):
        executor.act(action, "person")
        for take in [command for command in executor.world.admissible() if command.startswith("take")][:1]:
            executor.act(take, "person")
    executor.act(f"put {executor.world.held} in/on sinkbasin 1", "person")
    page = transcript.transcript(executor.episode, overlay(executor.episode, executor.world.patterns, Efca()))
    assert f"The nearest is <code>move {executor.world.held} to sinkbasin 1</code>" in page
    assert '<mark class="down">Nothing happens</mark>' in page


def test_a_go_to_that_does_nothing_shows_the_words_and_the_pattern():
    source = task_source("household", None, {"size": "large"})

    def twice(world):
        """The second receptacle shares the first one's place."""
        shared = (each for each in world.scene.receptacles if each.location != each.name)
        return [(world.task.id, f"go to {each.location}", f"go to {each.name}") for each in shared]

    task, *actions = next(each for id in source.task_ids("train") for each in twice(source.open(id)))
    executor = Executor.start(source.open(task), AgentSettings())
    for action in actions:
        executor.act(action, "person")
    page = transcript.transcript(executor.episode, overlay(executor.episode, executor.world.patterns, Efca()))
    assert '<mark class="down">Nothing happens</mark>' in page
    assert re.search('title="pattern: [^"]*Nothing happens', page)


def test_odd_text_stays_text_in_the_transcript_and_the_chart():
    odd, executor = '<script>click["Buy Now"] $20 to $30', start(mode="write", advice_limit=1)
    write(executor, f"ask: {odd}")
    executor.answer(odd, "person")
    write(executor, odd)
    write(executor, f"<think>{odd}</think>{odd}")
    executor.episode.steps[-1].observation = f"{odd} Nothing happens. {odd}"
    credit = overlay(executor.episode, executor.world.patterns, Efca())
    page = transcript.transcript(executor.episode, credit)
    (label,) = figures.credit(executor.episode, credit).data[0].hovertext
    assert html.unescape(page).count(odd) >= 6 and html.unescape(label).startswith(odd)
    assert not re.search(r"<script>|\$2|&quot;", page + label)


@pytest.mark.parametrize(("success", "words"), [(0, "easier tasks"), (1, "harder tasks"), (0.5, "temperature")])
def test_a_run_without_a_signal_says_what_to_change(tmp_path, success, words):
    run = Workspace(tmp_path).jobs.create(load_settings("cpu-quick"))
    page = run_view.describe(run, run.status(), [{"signal": 0, "success": success}])
    assert "did not differ" in page and words in page
    assert run_view.warnings([{"signal": 0.25, "success": success}], 1) == []


def test_a_damaged_run_does_not_block_the_next(tmp_path, tiny):
    jobs, settings = Workspace(tmp_path).jobs, load_settings("cpu-quick", None, [f"model={tiny}"])
    damaged = jobs.create(settings)
    (damaged.folder / "status.json").unlink()
    assert jobs.create(settings).name != damaged.name
    assert damaged.status().state == "crashed"


def test_reset_is_reflexions_next_attempt(tmp_path):
    tab, setup = open_app(tmp_path).get("one"), app_setup(policy="random", style="reflexion", max_steps=1)
    tab.start(setup)
    while tab.session.executor.need():
        tab.session.advance()
    note = tab.session.executor.episode.debrief.text
    tab.start(setup)
    assert tab.session.executor.episode.notes == (note,)
    tab.start(setup.next_task())
    assert tab.session.executor.episode.notes == ()


def test_the_app_gives_up_its_model_when_a_run_needs_the_room(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr("playground.workspace.models._IDLE_SECONDS", 0)
    models = Models(training=lambda: False)
    tabs, setup = (
        Tabs(Sessions(Workspace(tmp_path), models)),
        app_setup(model=tiny, adapter="none", memory=False, seed=1),
    )
    for name in ("kept", "dropped"):
        tabs.get(name).start(setup.with_agent(advice_limit=0))
        tabs.get(name).session.advance()
    tabs.get("kept").session.advance()
    weights = weakref.ref(tabs.get("dropped").session.loading().result().model.network)
    for training, spare, kept in ((False, 10**15, True), (True, 0, True), (True, 10**15, False)):
        monkeypatch.setattr("playground.workspace.models._SPARE_BYTES", spare)
        models.training = lambda training=training: training
        models.make_room()
        assert (weights() is not None) == kept
    tabs.get("dropped").session.advance()
    reloaded, cached = (tabs.get(name).session.executor.episode for name in ("dropped", "kept"))
    assert context_ids(reloaded.samples) == context_ids(cached.samples) and len(cached.samples) == 2
    assert logprobs(reloaded) == pytest.approx(logprobs(cached), abs=1e-4)  # One pass over the context, against two.
    for step in (*reloaded.steps, *cached.steps):
        choices = tuple(replace(choice, logprob=0, entropy=0) for choice in step.sample.choices)
        step.sample = replace(step.sample, choices=choices, alternatives=None)
    assert reloaded == cached


def test_switching_models_frees_the_last_at_once_unless_two_episodes_take_turns(tmp_path, tiny):
    sessions = Sessions(Workspace(tmp_path), Models(training=lambda: False))
    setup = app_setup(model=tiny, adapter="none", memory=False, seed=1, advice_limit=0)
    first, second, third = (sessions.start(setup.with_agent(quantization=each)) for each in ("none", "nf4", "int8"))

    def loaded(*begun):
        return [each.loading().result().model is not None for each in begun]

    first.advance()
    weights = weakref.ref(first.loading().result().model)
    second.advance()
    assert weights() is None and loaded(first, second) == [False, True]
    first.advance()
    assert loaded(first, second) == [True, True]
    third.advance()
    assert loaded(first, second, third) == [False, False, True]


def test_a_model_is_freed_without_waiting_for_a_collection(tiny):
    model = load_for_play(ModelSpec(tiny))
    model.encode("Hello")
    alive = weakref.ref(model)
    del model
    assert alive() is None


def test_helpdesks_share_one_model(tmp_path, tiny, monkeypatch):
    loads = []
    monkeypatch.setattr(loading, "load_for_play", lambda *given: loads.append(given) or load_for_play(*given))
    shared_models.cache_clear()
    for bank in ("one", "two"):
        assert Helpdesk(bank, home=tmp_path, model=tiny).ask("Is there parking?").id
    assert len(loads) == 1


def test_runs_of_the_same_second_are_listed_newest_first(tmp_path):
    for age, name in enumerate(["20270101-120000-seed1", "20270101-120000-seed0", "20261231-120000-copied"]):
        run = Run.create(tmp_path / "runs" / name, load_settings("cpu-quick"))
        os.utime(run.folder / "settings.json", (age, age))
    assert [run.name.rpartition("-")[2] for run in Workspace(tmp_path).jobs.runs()] == ["seed0", "seed1", "copied"]


@pytest.mark.soak
@pytest.mark.parametrize(("way", "gigabytes"), [("app", 2.5), ("api", 2.7)])
def test_three_starters_and_four_banks_fit_in_a_small_memory(way, gigabytes):
    """The checking models take 0.75 GB of it. A second language model in memory would add 0.4."""
    printed = subprocess.check_output([sys.executable, "-m", "benchmarks.switching_memory", way])
    assert json.loads(printed)["peak"] < gigabytes


def test_only_a_persons_moves_that_worked_are_learnt(tmp_path, tiny, cli):
    workspace = Workspace(tmp_path / "home", WordEmbedder())
    tab = Tabs(Sessions(workspace, Models(training=lambda: False))).get("one")
    tab.start(EXPERT.with_agent(memory=False))
    tab.session.advance()
    tab.session.let_expert_answer()
    tab.session.reflect()
    tab.session.advance()
    assert cli("runs", "episodes", "--json") == []
    for action in ("dance", "ask: anyone?", "inventory"):
        tab.session.act(action)
    (listed,) = cli("runs", "episodes", "--json")
    assert listed["id"] == tab.session.id and "1 of 4 moves" in listed["summary"]
    changes = [
        f"model={tiny}",
        "tasks=0",
        "eval.episodes=1",
        "agent.max_steps=1",
        "learning_rate=0.003",
        "iterations=20",
    ]
    done = cli("warm-start", "--episodes", "all", *(word for each in changes for word in ("--set", each)), "--json")
    run = workspace.jobs.get(done["name"])
    (shown,) = read_demonstrations(Path(run.settings.demonstrations))
    assert [label for label in shown.labels if label] == [{" inventory\n": 1.0}]
    assert "Lesson: Look for" in "".join(turn.prompt + turn.text for turn in shown.turns)
    assert run.metrics()[-1]["loss"] < run.metrics()[0]["loss"] / 2


def test_adapters_of_one_form_share_the_base_weights_and_each_gives_its_own_probabilities(taught, tmp_path):
    other, narrower = (shutil.copytree(taught.adapter(), tmp_path / name) for name in ("other", "narrower"))
    weights = load_file(other / ADAPTER_WEIGHTS)
    save_file({name: weight / 2 for name, weight in weights.items()}, other / ADAPTER_WEIGHTS)
    config = json.loads((narrower / ADAPTER_CONFIG).read_text())
    (narrower / ADAPTER_CONFIG).write_text(json.dumps(config | {"lora_alpha": 1}))

    def first_token(model):
        (turn,) = sample(model, [NeedTokens([], "go to", CacheSlot(), max_tokens=1, temperature=0)])
        return model, turn.choices[0].logprob

    models, seen = Models(training=lambda: False), []
    for folder in (taught.adapter(), other, taught.adapter(), narrower):
        spec = resolve(adapter=str(folder))
        model, logprob = models.using(spec, first_token)
        assert logprob == pytest.approx(first_token(load_for_play(spec))[1], abs=1e-6)
        seen.append((model, logprob))
    assert seen[0][0] is seen[1][0] is seen[2][0] is not seen[3][0]
    assert abs(seen[0][1] - seen[1][1]) > 1e-3
