"""The credit study's model and settings."""

from agents.training.names import method_name
from agents.training.new_run import validate
from agents.training.presets import load_settings
from benchmarks import test_bed


def test_the_start_is_made_once_and_the_studys_settings_take_its_model(tmp_path, monkeypatch):
    lesson = test_bed._LESSON.read_text().replace("iterations = 32", "iterations = 1").replace("= 300", "= 4")
    (tmp_path / "short.toml").write_text(lesson.replace("episodes = 8", "episodes = 1"))
    monkeypatch.setattr(test_bed, "_LESSON", tmp_path / "short.toml")
    adapter = test_bed.make_start(tmp_path / "bed")
    monkeypatch.delattr(test_bed, "run_training")
    assert test_bed.make_start(tmp_path / "bed") == adapter
    settings = validate(load_settings(None, test_bed.SETTINGS, [f"adapter={adapter}"]))
    assert (settings.model, method_name(settings)) == (str((tmp_path / "bed" / "model").resolve()), "loop")
