"""Imitation on the model's own play, asking at random, and the harder styles of task."""

from collections import Counter
from itertools import islice
from random import Random

import pytest
from pytest import approx

from agents.agile.players import SCRIPTED
from agents.episode import AgentSettings
from agents.evaluation.harness import Agent, play_tasks
from agents.training.demonstrations import corrected, demonstrate
from agents.training.new_run import validate
from agents.training.presets import load_settings
from agents.training.process import run_training
from agents.training.run import Run
from agents.worlds import task_source
from tests.helpers import open_world


def test_a_bad_players_turns_are_labelled_with_the_experts_moves():
    (shown,) = corrected([open_world()], lambda world: AgentSettings(max_steps=12), SCRIPTED["random"], "seed")
    assert len(shown.turns) == len(shown.labels) >= 12
    assert any(turn.text not in label for turn, label in zip(shown.turns, shown.labels, strict=True))
    assert all(line.startswith((" go to", " ask:")) for line in shown.labels[0])
    assert [sum(label.values()) for label in shown.labels] == approx([1] * len(shown.labels))


def test_self_play_changes_what_is_trained_on(quick, tmp_path):
    tokens = []
    for share in (0, 1):
        changes = ["method=imitation", "iterations=1", "spare_steps=null", "agent.max_steps=8", f"self_play={share}"]
        run_training(run := Run.create(tmp_path / str(share), quick(*changes)))
        tokens.append(run.metrics()[0]["tokens"])
    assert tokens[0] != tokens[1]


def test_asking_at_random_ignores_what_the_agent_knows():
    source, shares = task_source("support", None, {"first": "1", "style": "chatty"}), {None: set(), 0.25: set()}
    for number, id in enumerate(islice(source.task_ids("train"), 40)):
        for rate, seen in shares.items():
            shown = demonstrate(source.open(id), AgentSettings(max_steps=8), Random(number), rate)
            if "You may ask" in shown.turns[0].prompt:
                seen.add(shown.labels[0].get(" ask:\n", 0))
    assert shares == {None: {0, 0.9}, 0.25: {0.25}}


def test_the_starter_is_warmed_up_again_only_to_ask_at_random():
    assert validate(load_settings("advice-cost")).warm_start.iterations > 0
    assert validate(load_settings("advice-cost", None, ["ask_at_random=null"])).warm_start.iterations == 0


@pytest.mark.parametrize(("world", "style", "least"), [("shop", "market", 0.7), ("support", "chatty", 0.95)])
def test_the_expert_can_do_the_harder_styles(world, style, least):
    source = task_source(world, None, {"style": style})
    results = play_tasks(source, source.pick("valid", 0, 60), Agent(SCRIPTED["expert"], AgentSettings(advice_limit=1)))
    assert Counter(result.right for result in results)[True] >= least * 60
