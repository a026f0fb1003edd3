"""The ask rule is the same in play, evaluation and training, and says when it has overruled the model."""

import json
import math

import pytest

from agents.episode import AgentSettings, Choice, Sample
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import summarise
from agents.specs import AgentSpec
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.training.segments import training_segments
from agents.worlds import task_source


class Writes:
    """A model that always writes one line, with one probability."""

    actor, spec, turns = "model", None, 0

    def __init__(self, line, probability):
        self.line, self.choices = f" {line}\n", (Choice(0, math.log(probability)),)

    def respond(self, turns):
        self.turns += len(turns)
        return [Sample(need.prompt, self.line, (1,), (2,), self.choices) for _, need in turns]


def play(player, source, **settings):
    episodes, settings = [], AgentSettings(mode="write", advice_limit=1, **settings)
    results = play_tasks(source, source.pick("test", 0, 1), Agent(player, settings), keep=episodes.append)
    return episodes[0], summarise(results, settings)


@pytest.mark.parametrize(("world", "threshold"), [("support", 0.7), ("medmcqa", 0.6), ("household", 0)])
def test_a_run_has_the_threshold_that_play_and_evaluation_have(world, threshold):
    run = load_settings(None, changes={"world": world, "adapter": "starter-questions"})
    played = AgentSpec(adapter="starter-questions").settings(world)
    assert run.agent.ask_below == played.ask_below == pytest.approx(threshold)


def test_a_runs_threshold_follows_its_cost_unless_it_is_set():
    dear = {"world": "support", "agent.advice_cost": 0.5}
    assert load_settings(None, changes=dear).agent.ask_below == 0.5
    assert load_settings(None, changes=dear | {"agent.ask_below": 0}).agent.ask_below == 0


def test_a_run_of_the_second_release_keeps_the_threshold_with_which_it_was_evaluated(tmp_path):
    settings = {"world": "support", "agent": {"pointing": True, "advice_limit": 1, "ask_below": 0.0}}
    thresholds = []
    for format in (2, 3):
        (tmp_path / "settings.json").write_text(json.dumps({"format": format, "settings": settings}))
        thresholds.append(Run(tmp_path).settings.agent.ask_below)
    assert thresholds == [0.7, 0]


def test_an_overruled_command_is_counted_as_the_rules_and_is_not_trained_on():
    source = task_source("support")
    forced, forced_summary = play(Writes("answer: yes", 0.6), source, ask_below=0.7)
    chosen, chosen_summary = play(Writes("ask:", 0.6), source, ask_below=0.7)
    assert (forced_summary.advice_rate, forced_summary.made_to_ask) == (1, 1)
    assert (chosen_summary.advice_rate, chosen_summary.made_to_ask) == (1, 0)
    assert forced.requests[0].reason == "Probability of “answer: yes”: 60%, which is under the threshold."
    assert [len(training_segments(episode, (0, 0))) for episode in (forced, chosen)] == [0, 1]


def test_a_customer_is_handed_on_after_three_moves_in_an_evaluation_too(tmp_path):
    (tmp_path / "questions.csv").write_text("question,answer\nIs there a lift?,yes\n")
    episode, summary = play(player := Writes("hello", 1.0), task_source("own", tmp_path))
    assert player.turns == 3
    assert [step.action for step in episode.steps[:4]] == ["hello", "hello", "hello", "ask:"]
    assert (summary.success, summary.made_to_ask) == (1, 1)
    assert "a rule made it ask" in episode.requests[0].reason


def test_loops_rollouts_are_played_under_the_threshold(tiny, tmp_path):
    small = {"model": tiny, "adapter": "none", "quantization": "none", "iterations": 1, "tasks": 2, "memory": False}
    agent = {"agent.advice_limit": 1, "agent.ask_below": 1.0, "agent.max_steps": 2, "eval.episodes": 2}
    run = Run.create(tmp_path / "run", load_settings(None, changes=small | agent))
    run_training(run)
    first_steps = [episode.steps[0] for group in run.rollouts(1) for episode in group]
    assert all(step.advice for step in first_steps) and any(step.advice.draft for step in first_steps)
    assert run.evaluation("before").advice_rate == 1
