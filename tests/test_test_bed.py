"""The tiny model on which methods are compared, and its preset."""

from agents.training.new_run import validate
from agents.training.presets import load_settings
from benchmarks import test_bed


def test_the_model_is_made_once_and_the_preset_takes_it(tmp_path, monkeypatch):
    model = test_bed.make_model(tmp_path / "bed", "iterations=1", "tasks=4", "eval.episodes=1")
    monkeypatch.delattr(test_bed, "run_training")
    assert test_bed.make_model(tmp_path / "bed") == model
    settings = validate(load_settings("test-bed", None, [f"model={model}"]))
    assert (settings.model, settings.adapter, settings.agent.briefing) == (str(model), "none", False)


def test_the_shipped_model_is_half_taught_and_what_is_trained_on_it_plays(cli):
    run = cli("train", "--preset", "test-bed", "--set", "iterations=1", "--set", "eval.episodes=48", "--json")
    assert 0.1 < run["before"]["success"] < 0.7
    tasks = [f"--where={each}" for each in ("size=medium", "room=kitchen", "kind=cool")]
    for player in (("--model", "test-bed"), ("--adapter", run["adapter"])):
        found = cli("eval", *tasks, *player, "--mode=write", "--temperature=1", "--limit=16", "--json")
        assert found["model"]["model"] == "test-bed" and found["success"] > 0.1
