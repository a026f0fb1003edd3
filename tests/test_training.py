"""The losses, and whole runs of both methods on a tiny model."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import torch
from pytest import approx
from safetensors.torch import load_file

from agents.agile.players import ModelPlayer, play_out
from agents.episode import Advice, Choice, Reflection, Sample, Step
from agents.errors import UserError
from agents.policy.loading import load_for_play
from agents.policy.scoring import context_ids
from agents.policy.spec import resolve
from agents.training import loop
from agents.training.demonstrations import demonstrate
from agents.training.imitation import token_targets
from agents.training.learner import Learner
from agents.training.loss import rollout_loss, training_row
from agents.training.process import carry_out
from agents.training.run import Run
from agents.training.settings import load_settings
from tests.helpers import WordEmbedder, open_world, start

cpu_only = pytest.mark.skipif(torch.cuda.is_available(), reason="Exact only in fp32 on a CPU.")
HOME = ["where.size=small", "where.room=bedroom", "where.kind=light", "where.home=0"]


@pytest.fixture(scope="module")
def taught(tiny, tmp_path_factory):
    """A finished warm start of the tiny model in one home."""
    changes = [
        f"model={tiny}",
        *HOME,
        "iterations=15",
        "tasks=90",
        "rank=48",
        "learning_rate=0.002",
        "eval.episodes=40",
    ]
    run = Run.create(
        tmp_path_factory.mktemp("runs") / "taught", load_settings("starter", None, [*changes, "agent.max_steps=12"])
    )
    carry_out(run)
    return run


@pytest.fixture
def quick(taught):
    def settings(*changes):
        small = [
            "iterations=3",
            "tasks=4",
            "eval.episodes=4",
            "spare_steps=3",
            "loop.epochs=2",
            "learning_rate=0.00015",
        ]
        return load_settings("cpu-quick", None, [f"adapter={taught.adapter()}", *HOME, *small, *changes])

    return settings


def weights(run):
    return torch.cat([w.flatten() for _, w in sorted(load_file(run.adapter() / "adapter_model.safetensors").items())])


def test_the_clipped_loss_by_hand():
    ratio = torch.tensor([1.5, 0.5, 1.5, 0.5, 1.05], requires_grad=True)
    loss = rollout_loss(ratio, torch.tensor([2.0, 2.0, -1.0, -1.0, 1.0]), clip=0.1)
    loss.backward()
    assert loss.item() == approx(-(2.2 + 1.0 - 1.5 - 0.9 + 1.05) / 5)
    assert ratio.grad.tolist() == approx([0, -0.4, 0.2, 0, -0.2])


def test_only_chosen_tokens_of_moves_and_questions_get_an_advantage():
    def turn(*logprobs):
        return Sample("", "", (1,), (2, 3, 4), tuple(Choice(i, value) for i, value in enumerate(logprobs)))

    episode = start().episode
    episode.steps = [
        Step(
            "model",
            "ask",
            sample=turn(-1, -2),
            advice=Advice("?", answer="!", reflection=Reflection(turn(-9), "", False)),
        ),
        Step("person", "look"),
        Step("model", "look", sample=turn(-3)),
    ]
    row = training_row(episode, [0.5, 7.0, -0.25])
    assert (row.advantages, row.old_logprobs, len(row.turns)) == ([0.5, 0.5, -0.25], [-1, -2, -3], 3)


def test_imitation_targets_follow_the_experts_distribution():
    lines = {(1, 2, 0): 0.5, (1, 3, 0): 0.25, (4, 0): 0.25}
    assert token_targets((1, 3, 0), lines) == [{1: 0.75, 4: 0.25}, approx({2: 2 / 3, 3: 1 / 3}), {0: 1}]
    assert token_targets((9, 0), lines) == [{1: 0.75, 4: 0.25}]  # A slip is not imitated.


def test_demonstrations_show_advice_reflection_and_memory():
    shown = [demonstrate(open_world(), 30, Random(seed)) for seed in range(40)]
    text = "".join(turn.prompt + turn.text for each in shown for turn in each.turns)
    assert all(words in text for words in ("> ask: where is", "Advice: ", "Lesson: Look for", "Memory: "))
    labels = [label for each in shown for label in each.labels]
    assert [sum(label.values()) for label in labels] == approx([1] * len(labels))
    assert {p for label in labels for line, p in label.items() if "ask:" in line} == {0.25}


def test_a_warm_start_teaches_a_random_model_to_win(taught):
    assert taught.status().state == "finished"
    assert taught.evaluation("before").success < 0.1
    assert taught.evaluation("after").success > 0.5


@pytest.mark.parametrize("device", ["any", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_loop_improves_held_out_success(quick, tmp_path, device):
    assert device == "any" or torch.cuda.is_available()
    changes = ["iterations=12", "tasks=12", "eval.episodes=128", "spare_steps=0", "loop.epochs=1"]
    run = Run.create(tmp_path / "run", quick(*changes))
    carry_out(run)
    assert run.evaluation("after").interval[0] > run.evaluation("before").interval[1]
    assert run.metrics()[0]["first_ratio_error"] < (0.3 if torch.cuda.is_available() else 1e-3)


@cpu_only
def test_micro_batch_size_does_not_change_the_gradient(quick):
    gradients = []
    for tokens in (1, 10_000):
        learner = Learner(quick(f"micro_batch_tokens={tokens}", "agent.advice_limit=1"), lambda: None)
        groups = loop.roll_out(learner, 1)
        loop.accumulate_gradient(learner, [list(map(training_row, g.episodes, g.advantages)) for g in groups])
        gradients.append(torch.cat([parameter.grad.flatten() for parameter in learner.parameters]))
    assert gradients[0].norm() > 0.01
    assert torch.allclose(*gradients, atol=1e-5)


@cpu_only
def test_a_killed_run_resumes_to_the_same_weights(quick, tmp_path):
    whole, killed = (Run.create(tmp_path / name, quick("iterations=6")) for name in ("whole", "killed"))
    carry_out(whole)
    with subprocess.Popen([sys.executable, "-m", "agents.training", killed.folder]) as process:
        while len(killed.metrics()) < 3 and process.poll() is None:
            time.sleep(0.005)
        assert killed.status().state == "running"
        process.kill()
    assert killed.status().state == "crashed"
    killed.reopen()
    carry_out(killed)
    assert [row["iteration"] for row in killed.metrics()] == [1, 2, 3, 4, 5, 6]
    assert torch.equal(weights(killed), weights(whole))


@cpu_only
def test_a_stopped_warm_start_leaves_an_adapter_and_resumes_exactly(tiny, tmp_path, monkeypatch):
    settings = load_settings("starter", None, [f"model={tiny}", "iterations=3", "tasks=4", "eval.episodes=1"])
    whole, stopped = (Run.create(tmp_path / name, settings) for name in ("whole", "stopped"))
    carry_out(whole)
    with monkeypatch.context() as patch:
        patch.setattr(stopped, "stop_requested", lambda: len(stopped.metrics()) == 2)
        carry_out(stopped)
    assert (stopped.status().state, stopped.adapter().name) == ("stopped", "00002")
    stopped.reopen()
    carry_out(stopped)
    assert torch.equal(weights(stopped), weights(whole))


@cpu_only
def test_plain_peft_gives_an_exported_adapter_the_same_logprobs(quick, tiny, tmp_path):
    run = Run.create(tmp_path / "run", quick())
    carry_out(run)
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
        carry_out(run)
    assert run.status().state == "crashed"
    assert "Cannot load the model" in run.status().detail


def test_the_commands_report_a_run(cli, tiny, tmp_path):
    (tmp_path / "mine.toml").write_text("iterations = 1\ntasks = 2\n[eval]\nepisodes = 2\n[agent]\nmax_steps = 3\n")
    first = cli("warm-start", tmp_path / "mine.toml", "--set", f"model={tiny}", "--json")
    second = cli(
        "train", tmp_path / "mine.toml", "--preset", "cpu-quick", "--set", f"adapter={first['adapter']}", "--json"
    )
    assert json.loads((Path(second["adapter"]) / "playground.json").read_text())["quantization"] == "nf4"
    for moment in ("before", "after"):
        assert second[moment].keys() >= {"episodes", "success", "score", "advice_rate", "total_score", "interval"}


def test_training_needs_no_package_of_the_app(quick, tmp_path):
    run = Run.create(tmp_path / "run", quick("iterations=1"))
    blocked = ["pydantic", "gradio", "chromadb", "sentence_transformers", "plotly", "platformdirs", "playground"]
    script = f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked}));"
    script += "runpy.run_module('agents.training', run_name='__main__')"
    subprocess.run([sys.executable, "-c", script, run.folder], check=True)
    assert run.status().state == "finished"


def test_loop_runs_on_official_games(quick, games, tmp_path):
    changes = ["world=alfworld", f"data={games['put_in_on']}", "where={}", "eval.split=valid_seen", "iterations=1"]
    run = Run.create(tmp_path / "run", quick(*changes))
    carry_out(run)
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
    carry_out(whole)
    with monkeypatch.context() as patch:
        patch.setattr(parts, "stop_requested", lambda: len(parts.metrics()) == 2)
        carry_out(parts)
    parts.reopen()
    carry_out(parts)
    early, late = whole.rollouts(1), whole.rollouts(3)
    assert {(episode.recalled, episode.bonus, bool(episode.requests)) for episode in early} == {
        ((), 0, False),
        ((), 0.1, True),
    }
    assert all(episode.recalled and episode.bonus < 0.1 for episode in late)
    assert parts.rollouts(3) == late
    assert torch.equal(weights(whole), weights(parts))
