"""Whole runs of both methods on a tiny model."""

import json
import subprocess
import sys
import tarfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import torch
from pytest import approx

from agents.agile.players import ModelPlayer, play_out
from agents.agile.scripts import ExpertPlayer
from agents.credit.efca import Efca
from agents.episode import AgentSettings
from agents.errors import UserError
from agents.evaluation.harness import Agent, play_tasks
from agents.models.loading import load_for_play
from agents.models.scoring import context_ids
from agents.models.spec import resolve, usual_settings
from agents.training.demonstrations import demonstrate
from agents.training.imitation import token_targets
from agents.training.names import method_name
from agents.training.new_run import validate
from agents.training.presets import about_preset, load_settings, preset_files, quick_preset
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from playground.ui.train import behaviour, run_view
from playground.workspace import Workspace
from tests.conftest import ROOT, data_folder
from tests.helpers import WordEmbedder, open_world, start
from tests.training import cpu_only, weights


def test_imitation_targets_follow_the_experts_distribution():
    lines = {(1, 2, 0): 0.5, (1, 3, 0): 0.25, (4, 0): 0.25}
    assert token_targets((1, 3, 0), lines) == [{1: 0.75, 4: 0.25}, approx({2: 2 / 3, 3: 1 / 3}), {0: 1}]
    assert token_targets((9, 0), lines) == [{1: 0.75, 4: 0.25}]  # A slip is not imitated.


def test_demonstrations_show_advice_reflection_and_memory():
    shown = [demonstrate(open_world(), AgentSettings(max_steps=30), Random(seed)) for seed in range(40)]
    text = "".join(turn.prompt + turn.text for each in shown for turn in each.turns)
    assert all(words in text for words in ("> ask: where is", "Advice: ", "Lesson: Look for", "Memory: "))
    labels = [label for each in shown for label in each.labels]
    assert [sum(label.values()) for label in labels] == approx([1] * len(labels))
    assert {p for label in labels for line, p in label.items() if "ask:" in line} == {0.25}


def test_a_warm_start_teaches_a_random_model_to_win(taught):
    assert taught.status().state == "finished"
    assert taught.evaluation("before").success < 0.1
    assert taught.evaluation("after").success > 0.5


def test_loop_improves_held_out_success(quick, tmp_path):
    changes = ["iterations=12", "tasks=12", "eval.episodes=128", "spare_steps=0", "loop.epochs=1"]
    run = Run.create(tmp_path / "run", quick(*changes))
    run_training(run)
    assert run.evaluation("after").interval[0] > run.evaluation("before").interval[1]
    assert run.metrics()[0]["first_ratio_error"] < (0.3 if torch.cuda.is_available() else 1e-3)


@cpu_only
def test_a_killed_run_resumes_to_the_same_weights(quick, tmp_path):
    whole, killed = (Run.create(tmp_path / name, quick("iterations=6")) for name in ("whole", "killed"))
    run_training(whole)
    with subprocess.Popen([sys.executable, "-m", "agents.training", killed.folder]) as process:
        while len(killed.metrics()) < 3 and process.poll() is None:
            time.sleep(0.005)
        assert killed.status().state == "running"
        process.kill()
    assert killed.status().state == "crashed"
    killed.reopen()
    run_training(killed)
    assert [row["iteration"] for row in killed.metrics()] == [1, 2, 3, 4, 5, 6]
    assert torch.equal(weights(killed), weights(whole))


@cpu_only
def test_a_stopped_warm_start_leaves_an_adapter_and_resumes_exactly(tiny, tmp_path, monkeypatch):
    settings = load_settings("starter", None, [f"model={tiny}", "iterations=3", "tasks=4", "eval.episodes=1"])
    whole, stopped = (Run.create(tmp_path / name, settings) for name in ("whole", "stopped"))
    run_training(whole)
    with monkeypatch.context() as patch:
        patch.setattr(stopped, "stop_requested", lambda: len(stopped.metrics()) == 2)
        run_training(stopped)
    assert (stopped.status().state, stopped.adapter().name) == ("stopped", "00002")
    stopped.reopen()
    run_training(stopped)
    assert torch.equal(weights(stopped), weights(whole))


@cpu_only
def test_plain_peft_gives_an_exported_adapter_the_same_logprobs(quick, tiny, tmp_path):
    run = Run.create(tmp_path / "run", quick())
    run_training(run)
    spec = resolve(adapter=str(run.adapter()))
    assert (spec.model, spec.quantization) == (tiny, "nf4")
    executor = start(mode="write", max_steps=1)
    play_out([executor], ModelPlayer(load_for_play(spec)))
    (turn,) = executor.episode.samples

    from peft import PeftModel
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    config = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.float32)
    base = AutoModelForCausalLM.from_pretrained(tiny, quantization_config=config, device_map="cpu")
    logits = PeftModel.from_pretrained(base, run.adapter()).train()(torch.tensor([context_ids([turn])[0]])).logits[0]
    table = logits[len(turn.prompt_ids) - 1 :].log_softmax(-1)
    expected = [table[choice.index, turn.ids[choice.index]].item() for choice in turn.choices]
    assert [choice.logprob for choice in turn.choices] == approx(expected, abs=1e-3)


def test_a_run_that_fails_says_why(quick, tmp_path):
    run = Run.create(tmp_path / "run", replace(quick(), model=str(tmp_path), adapter="none"))
    with pytest.raises(UserError):
        run_training(run)
    assert run.status().state == "crashed"
    assert "Cannot load the model" in run.status().detail


def test_the_commands_report_a_run(cli, tiny, tmp_path):
    (tmp_path / "mine.toml").write_text("iterations = 1\ntasks = 2\n[eval]\nepisodes = 2\n[agent]\nmax_steps = 3\n")
    first = cli("warm-start", tmp_path / "mine.toml", "--set", f"model={tiny}", "--json")
    second = cli(
        "train",
        tmp_path / "mine.toml",
        "--preset",
        "cpu-quick",
        "--set",
        "eval.every=0",
        "--set",
        f"adapter={first['adapter']}",
        "--json",
    )
    assert json.loads((Path(second["adapter"]) / "playground.json").read_text())["quantization"] == "nf4"
    for moment in ("before", "after"):
        assert second[moment].keys() >= {"episodes", "success", "score", "advice_rate", "total_score", "interval"}


def test_training_needs_no_package_of_the_app(quick, tmp_path):
    run = Run.create(tmp_path / "run", quick("iterations=1"))
    blocked = ["gradio", "chromadb", "sentence_transformers", "plotly", "platformdirs", "playground"]
    blocked += ["rapidfuzz", "bm25s", "Stemmer", "ijson", "openai", "openpyxl", "pooch"]
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked}));"
    script += "runpy.run_module('agents.training', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script, run.folder], check=True)
    assert run.status().state == "finished"


def test_loop_runs_on_official_games(quick, games, tmp_path):
    changes = ["world=alfworld", f"data={games['put_in_on']}", "where={}", "eval.split=valid_seen", "iterations=1"]
    run = Run.create(tmp_path / "run", quick(*changes))
    run_training(run)
    lines = (run.folder / "rollouts" / "00001.jsonl").read_text().splitlines()
    assert {json.loads(line)["task"]["id"].split("/")[0] for line in lines} == {"train"}
    assert run.evaluation("after").episodes == 4


@cpu_only
def test_loop_on_a_stream_has_a_memory_that_a_resumed_run_rebuilds(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("agents.training.trainer.SentenceEmbedder", WordEmbedder)
    (tmp_path / "train.json").write_text(
        "\n".join(json.dumps({"question": "red?", "cop": 1} | {f"op{x}": x for x in "abcd"}) for _ in range(12))
    )
    (tmp_path / "dev.json").write_text((tmp_path / "train.json").read_text())
    changes = [f"model={tiny}", "world=medmcqa", f"data={tmp_path}", "where={}", "iterations=3", "tasks=3"]
    settings = load_settings("support-quick", None, [*changes, "eval.episodes=2", "agent.temperature=8"])
    whole, parts = Run.create(tmp_path / "whole", settings), Run.create(tmp_path / "parts", settings)
    run_training(whole)
    with monkeypatch.context() as patch:
        patch.setattr(parts, "stop_requested", lambda: len(parts.metrics()) == 2)
        run_training(parts)
    parts.reopen()
    run_training(parts)
    early, late = (sum(whole.rollouts(number), []) for number in (1, 3))  # noqa: RUF017
    assert {(episode.recalled, episode.bonus, bool(episode.requests)) for episode in early} == {
        ((), 0, False),
        ((), 0.1, True),
    }
    assert all(episode.recalled and episode.bonus < 0.1 for episode in late)
    assert parts.rollouts(3) == whole.rollouts(3)
    assert torch.equal(weights(whole), weights(parts))


SMALL = ["iterations=1", "tasks=2", "loop.rollouts=2", "eval.episodes=1", "agent.max_steps=2", "loop.min_advantage=0"]


@pytest.mark.parametrize(("mode", "window"), [("choose", 0), ("write", 0), ("choose", 1), ("write", 1)])
@pytest.mark.parametrize("world", ["household", "shop", "support"])
def test_each_engine_trains_in_both_modes_and_both_forms(tiny, tmp_path, monkeypatch, world, mode, window):
    monkeypatch.setattr("agents.training.trainer.SentenceEmbedder", WordEmbedder)
    changes = [
        f"model={tiny}",
        f"world={world}",
        f"agent.mode={mode}",
        f"agent.window={window}",
        "agent.advice_limit=1",
        "agent.temperature=0.6",
        f"gradient_checkpointing={'true' if window else 'false'}",
    ]
    run = Run.create(tmp_path / "run", load_settings(None, None, [*changes, *SMALL, "loop.epochs=1"]))
    run_training(run)
    (row,) = run.metrics()
    assert row["trained_rollouts"] == 4
    assert row["first_ratio_error"] < (0.3 if torch.cuda.is_available() else 1e-3)
    assert usual_settings(resolve(adapter=str(run.adapter()))).window == window


def test_a_games_lessons_reach_later_iterations_and_advice_is_charged(quick, tmp_path, monkeypatch):
    monkeypatch.setattr("agents.training.trainer.SentenceEmbedder", WordEmbedder)
    workspace = Workspace(tmp_path, WordEmbedder())
    run = workspace.jobs.create(quick("agent.advice_limit=1", "tasks=12", "iterations=2"))
    source = task_source("household", None, run.settings.task_spec().where)
    world = source.open(next(source.task_ids("train")))

    def teach_meanwhile():
        workspace.bank().store_lesson(
            world.advising.memory_plan.lesson_scope, "task", world.task.goal, "The user's own", None
        )

    monkeypatch.setattr(run, "save_evaluation", lambda *_: teach_meanwhile())
    run_training(run)
    first, last = ([episode for group in run.rollouts(number) for episode in group] for number in (1, 2))
    assert "The user's own" not in str([episode.recalled for episode in last])
    assert [each.text for each in workspace.bank().recall(world.task.goal, world.advising.memory_plan)[0]] == [
        "The user's own"
    ]
    assert len(workspace.bank().entries.newest()) == 1
    assert [any(episode.recalled for episode in each) for each in (first, last)] == [False, True]
    paid = [episode.score - 0.3 * len(episode.requests) for episode in first]
    assert [score for group in run.groups(1) for score in group.scores] == approx(paid)
    assert any(episode.requests for episode in first)


@cpu_only
def test_a_warm_start_comes_first_only_without_an_adapter_and_resumes_across_the_change(
    quick, tiny, tmp_path, monkeypatch
):
    changes = ["warm_start.iterations=2", "warm_start.tasks=4", "iterations=2", "advantage.method=ppo"]
    changes += ["loop.min_advantage=0"]
    assert Run.create(tmp_path / "adapted", quick(*changes)).settings.total_iterations == 2
    whole, parts = (Run.create(tmp_path / name, quick(*changes, "adapter=none", f"model={tiny}")) for name in "ab")
    run_training(whole)
    for stop in (2, 3, 9):
        monkeypatch.setattr(parts, "stop_requested", lambda stop=stop: len(parts.metrics()) == stop)
        run_training(parts)
    assert [("loss" in row, "value_loss" in row) for row in whole.metrics()] == [(True, False)] * 2 + [
        (False, True)
    ] * 2
    assert torch.equal(weights(whole), weights(parts))
    assert parts.groups(4) == whole.groups(4)


def test_the_best_adapter_is_picked_on_a_split_of_its_own(quick, tmp_path):
    with pytest.raises(UserError, match="same tasks"):
        Run.create(tmp_path / "same", quick("eval.every=1", "eval.split=valid"))
    # At this rate it soon forgets how to play, so the last is not the best.
    run = Run.create(
        tmp_path / "run", quick("eval.every=2", "iterations=5", "learning_rate=0.02", "loop.max_ratio=1e9")
    )
    run_training(run)
    scores = {row["iteration"]: row["held_out"]["total_score"] for row in run.metrics() if "held_out" in row}
    assert list(scores) == [2, 4, 5]
    assert scores[int(run.best_adapter().name)] == max(scores.values())
    assert run.best_adapter() != run.adapter()


@pytest.mark.parametrize("name", preset_files())
def test_every_preset_is_in_the_manual_and_makes_a_run_whose_tasks_the_expert_can_win(name, tmp_path, request):
    settings = load_settings(name)
    if settings.world == "alfworld":
        settings = replace(settings, data=str(request.getfixturevalue("games")["put_in_on"]))
    if settings.world == "webshop":
        with tarfile.open(data_folder("webshop") / "catalogue.tar.xz") as opened:
            opened.extractall(tmp_path, filter="data")
        settings = replace(settings, data=str(tmp_path))
    if settings.world == "productqa":
        (tmp_path / "train.csv").write_text("text,category\n" + "".join(f"Q{n}?,kind_{n % 8}\n" for n in range(1020)))
        others = [
            replace(each, data=str(tmp_path)) if each.world == "banking77" else each for each in settings.rehearse
        ]
        folder = str(request.getfixturevalue("question_files")["productqa"])
        others = [replace(each, data=folder) if each.world == "productqa" else each for each in others]
        settings = replace(settings, data=folder, rehearse=tuple(others))
    if settings.world == "own":
        (tmp_path / "mine.csv").write_text("question,answer\n" + "".join(f"Is {n} odd?,no\n" for n in range(0, 80, 2)))
        settings = replace(settings, data=str(tmp_path / "mine.csv"))
    if settings.teacher == "memory":
        (tmp_path / "lessons.csv").write_text("scope,lesson\nhousehold/home0/small-kitchen,Mugs are on shelf 1.\n")
        settings = replace(settings, memories=str(tmp_path / "lessons.csv"))
    assert f"`{name}`" in (ROOT / "docs" / "training.md").read_text(encoding="utf-8") and about_preset(name)
    if not settings.tasks:  # It imitates a person's episodes alone.
        with pytest.raises(UserError, match="nothing to imitate"):
            Run.create(tmp_path / "run", settings)
        return
    own_copy = settings.memories and str((tmp_path / "run" / "files" / "lessons.csv").resolve())
    assert Run.create(tmp_path / "run", settings).settings == replace(validate(settings), memories=own_copy)
    agent = Agent(ExpertPlayer(), replace(settings.agent, advice_limit=4), spare_steps=settings.spare_steps)
    for split, held_out in (("train", False), (settings.eval.split, True)):
        source = settings.task_spec(held_out).source()
        assert any(result.right for result in play_tasks(source, source.pick(split, 0, 4), agent))


@pytest.mark.parametrize("preset", ["long-episodes", "gpu-8gb", "gpu-24gb"])
def test_long_presets_use_graphgpo_and_one_setting_brings_efca_back(preset):
    assert method_name(load_settings(preset)) == "graphgpo"
    earlier = load_settings(preset, None, ["credit=loop+efca"])
    assert (earlier.advantage.method, earlier.efca) == ("loo", Efca(novel_only=True))


def test_the_quick_preset_follows_the_device_and_gamma_the_method(monkeypatch):
    for driver, build, preset in (
        ("nvidia-smi", "2.13.0+cu130", "gpu"),
        ("nvidia-smi", "2.13.0+cpu", "cpu"),
        (None, "2", "cpu"),
    ):
        monkeypatch.setattr("shutil.which", lambda name, driver=driver: driver)
        monkeypatch.setattr("importlib.metadata.version", lambda name, build=build: build)
        assert quick_preset() == f"{preset}-quick"
    changes = ([], ["advantage.method=hgpo"], ["advantage.method=hgpo", "efca.gamma=1"])
    assert [load_settings("cpu-quick", None, each).efca.gamma for each in changes] == [1, 0.95, 1]


def test_a_run_keeps_the_same_tasks_played_before_and_after_and_says_what_they_show(quick, tmp_path):
    run_training(run := Run.create(tmp_path / "run", quick("iterations=1", "eval.episodes=10")))
    before, after = ([episode.task.id for episode in run.examples(moment)] for moment in ("before", "after"))
    assert before == after == run.settings.task_spec(True).source().pick("test", 0, 8)
    assert "Of the first 8 evaluation tasks" in behaviour.changes(run)
    for wins, words in ((10, "It learnt."), (4, "No clear change."), (0, "No clear change.")):
        for moment, share in (("before", 0.2), ("after", wins / 10)):
            run.save_evaluation(moment, replace(run.evaluation(moment), success=share, total_score=share), ())
        assert f"{words} Success went from 20% to {wins * 10}%" in run_view.describe(run, run.status(), [])
    for moment, success, total in (("before", 0.9, 0.9), ("after", 1.0, 0.7)):  # It has come to ask every time.
        summary = replace(run.evaluation(moment), success=success, total_score=total, total_margin=0.05)
        run.save_evaluation(moment, summary, ())
    assert "It got worse. The total score went from 0.90 to 0.70" in run_view.describe(run, run.status(), [])
    assert "where goals repeat" in run_view.describe(run, run.status(), [])


def test_a_run_from_an_adapter_has_a_warm_start_only_if_it_asks_for_one(quick):
    for changes, iterations in (((), 0), (("warm_start.always=true",), 2)):
        assert validate(quick("warm_start.iterations=2", *changes)).warm_start.iterations == iterations
