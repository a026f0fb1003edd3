import copy
import math
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import pytest

from agents.agile.executor import Executor
from agents.agile.players import NOISY, SCRIPTED, ModelPlayer, play_out
from agents.evaluation.intervals import Estimate, difference_of_shares, paired_shares
from agents.microscope import (
    Agent,
    AgentSettings,
    UserError,
    advice_gain,
    agreement,
    check_credit,
    compare,
    fork,
    inside,
    lesson_gain,
    load_player,
    play,
    settings_for,
)
from agents.microscope.credit_check import CheckedStep
from agents.microscope.payoff import in_all, verdict
from agents.models.loading import load_for_play
from agents.models.spec import resolve
from agents.worlds import task_source
from tests.conftest import ROOT
from tests.helpers import Lines, hiding_place, open_world, start, write

EXPERT, RANDOM = SCRIPTED["expert"], SCRIPTED["random"]


@pytest.fixture(scope="module")
def model(taught):
    return load_for_play(resolve(adapter=str(taught.adapter())))


def advised(memory=None, **settings):
    executor = start(memory=memory, advice_limit=1, **settings)
    write(executor, f"ask: {executor.world.advising.usual_question}")
    executor.answer(f"Try {hiding_place(executor.world)}.", "person")
    play_out([executor], EXPERT)
    return executor.episode


def detour():
    """The shortest way, but for a first move that is wasted, and no step to spare after it."""
    shortest = [move.action for move in advised().moves]
    return play(open_world(), Lines("inventory", *shortest), AgentSettings(max_steps=len(shortest) + 1))


@pytest.mark.parametrize("world", ["household", "shop", "support"])
@pytest.mark.parametrize("form", [{}, {"window": 2}, {"advice_limit": 1}])
def test_a_fork_with_no_change_is_the_episode_again(model, world, form):
    source, player = task_source(world), ModelPlayer(model)
    game = source.open(next(source.task_ids("test")))
    episode = play(game, player, AgentSettings(max_steps=4, **form), seed=3)
    kept = copy.deepcopy(episode)
    for step in range(len(episode.steps)):
        branch = fork(game, episode, step, player)
        assert [(turn.prompt_ids, turn.ids) for turn in branch.samples] == [
            (turn.prompt_ids, turn.ids) for turn in episode.samples
        ]
        assert (branch.ending, branch.total_score) == (episode.ending, episode.total_score)
    assert episode == kept


def test_a_fork_before_an_answer_sees_neither_it_nor_its_lesson(bank):
    episode = advised(bank)
    stored, place = bank.entries.newest(), hiding_place(open_world())
    assert place in episode.advice[0].lesson
    other = "fridge 1" if place != "fridge 1" else "microwave 1"
    branch = fork(open_world(), episode, 0, EXPERT, advice=f"Try {other}.")
    assert (branch.advice[0].question, branch.moves[0].action) == (
        open_world().advising.usual_question,
        f"go to {other}",
    )
    assert place not in "".join(turn.prompt + turn.text for turn in branch.samples[:3])
    assert branch.advice_paid == episode.advice_paid
    assert bank.entries.newest() == stored


def test_other_memory_or_another_player_reads_the_whole_past(model):
    episode = play(open_world(), RANDOM, AgentSettings(max_steps=5))
    branch = fork(open_world(), episode, 2, ModelPlayer(model), memory=["It is in the attic."])
    assert [step.actor for step in branch.steps[:3]] == ["random", "random", "model"]
    parts = inside.context_parts(open_world(), branch, 2)
    assert [part for part, _ in parts] == ["task", "memory", "history"]
    assert parts[1][1] == "Memory: It is in the attic.\n"
    first = branch.steps[2].sample
    chance = inside.alternatives(open_world(), branch, 2, model)[first.text.strip()]
    assert chance == pytest.approx(math.exp(sum(choice.logprob for choice in first.choices)), rel=1e-3)
    assert chance != pytest.approx(inside.alternatives(open_world(), branch, 0, model).get(first.text.strip()))


@pytest.mark.parametrize(("step", "changes"), [(99, {}), (-1, {}), (0, {"action": "look", "advice": "x"})])
def test_a_fork_that_makes_no_sense_is_refused(step, changes):
    with pytest.raises(UserError):
        fork(open_world(), advised(), step, EXPERT, **changes)


@pytest.mark.parametrize("mode", ["choose", "write"])
def test_alternatives_and_tokens_are_the_samplers_own(model, mode):
    for number in range(10):  # Whether the tiny model writes a valid command varies with the processor.
        world = open_world(f"small-bedroom-light-home0-train{number}")
        episode = play(world, ModelPlayer(model), AgentSettings(mode=mode, temperature=0, max_steps=2))
        turn, chances = episode.steps[1].sample, inside.alternatives(world, episode, 1, model)
        if turn.text.strip() in chances:
            break
    tokens = inside.tokens(turn, model)
    assert "".join(token.text for token in tokens) == turn.text
    chosen = [token.logprob for token in tokens if token.logprob is not None]
    assert chances[turn.text.strip()] == pytest.approx(math.exp(sum(chosen)), rel=1e-3)
    assert (len(chosen) < len(tokens), sum(chances.values()) > 0.9999) == (mode == "choose",) * 2
    read = "".join(text for _, text in inside.context_parts(world, episode, 1))
    assert read == episode.samples[0].prompt + episode.samples[0].text + turn.prompt


def test_the_check_finds_the_step_that_mattered():
    episode = detour()
    checked = check_credit(open_world(), episode, SCRIPTED[NOISY], rollouts=200)
    assert [step.after for step in checked[:-1]] == [step.before for step in checked[1:]]
    assert sum(step.change for step in checked) == pytest.approx(1 - checked[0].before)
    assert (checked[0].verdict, checked[1].verdict) == ("hurt", "helped")
    assert max(checked, key=lambda step: step.change) is checked[1]  # Going to the right place, which EFCA cannot see.
    assert (checked[1].methods["efca_weight"], checked[-1].methods["efca_weight"]) == (0, 0.5)
    assert check_credit(open_world(), episode, SCRIPTED[NOISY], rollouts=200, steps=[1])[0].change == checked[1].change


def test_a_check_with_steps_to_spare_is_inconclusive_and_reports_its_progress():
    shares, episode = [], replace(detour(), settings=AgentSettings())
    checked = check_credit(open_world(), episode, SCRIPTED[NOISY], rollouts=8, progress=shares.append)
    assert {step.verdict for step in checked} == {"inconclusive"}
    assert shares == sorted(shares) and shares[0] == 0 and 0.8 < shares[-1] <= 1
    with pytest.raises(UserError, match="won or lost"):
        check_credit(open_world(), start().episode, EXPERT)


def test_intervals_against_published_examples():
    assert difference_of_shares((56, 70), (48, 80)) == pytest.approx((0.0524, 0.3339), abs=1e-4)  # Newcombe, 1998.
    assert difference_of_shares((1, None), (0, 10)) == pytest.approx((0.7225, 1), abs=1e-4)
    # With n = 8 and one added to each kind of discord: 0.2 ± 1.96 * sqrt((0.6 - 0.04) / 10).
    found = paired_shares([(True, False)] * 3 + [(False, True)] + [(True, True)] * 4)
    assert (found.mean, found.low, found.high) == pytest.approx((0.25, -0.2638, 0.6638), abs=1e-4)


def test_agreement_tells_a_good_method_from_a_bad_and_a_silent_one():
    def step(change):
        methods = {"good": 2 * change, "bad": -change, "silent": 0.0}
        return CheckedStep(0, "", 0.5, 0.5 + change, (change - 0.15, change + 0.15), methods)

    found = agreement([[step(0.4), step(0.1)], [step(-0.3), step(0.2)]])
    assert (found["good"].correlation, found["bad"].correlation) == pytest.approx((1, -1))
    assert [(each.right_sign, each.wrong_sign, each.conclusive) for each in found.values()] == [
        (3, 0, 3),
        (0, 3, 3),
        (0, 0, 3),
    ]
    assert (found["silent"].correlation, found["silent"].interval) == (None, None)


def test_advice_and_its_lesson_are_weighed_against_the_cost(bank):
    shortest = len(advised().moves)
    episode = advised(bank, max_steps=shortest)
    later = Executor.start(open_world(), AgentSettings(max_steps=shortest), memory=bank)
    play_out([later], EXPERT)
    lessons = [entry.id for entry in later.episode.recalled]
    own = advice_gain(open_world(), episode, 0, SCRIPTED[NOISY], rollouts=100)
    recalled = lesson_gain(open_world(), later.episode, SCRIPTED[NOISY], lessons, rollouts=100)
    for gain in (own, recalled):
        assert gain.score.low > 0.1
        assert gain.score.mean == pytest.approx((gain.wins_with - gain.wins_without) / 100)
    total = in_all([own.score, recalled.score])
    assert [verdict(total, cost) for cost in (0.3, total.mean, 2)] == ["paid", "inconclusive", "has not paid"]
    assert in_all([Estimate(1, -2, 4), Estimate(1, -3, 5)]) == Estimate(2, -3, 7)
    with pytest.raises(UserError, match="recalled none"):
        lesson_gain(open_world(), episode, EXPERT, lessons)


def test_a_comparison_pairs_its_tasks():
    source, settings = task_source("household"), AgentSettings(max_steps=25)
    tasks = list(islice(source.task_ids("test"), 12))
    found = compare(source, tasks, Agent(RANDOM, settings), Agent(EXPERT, settings))
    assert found.success.conclusive
    assert found.success.mean == pytest.approx(found.second.summary.success - found.first.summary.success)
    assert len(found.differing) == round(12 * found.success.mean)
    assert all(a.task == b.task and b.success and not a.success for a, b in found.differing)
    assert found.first.repeats > found.second.repeats == 0
    stuck = compare(source, tasks[:2], Agent(Lines(*["dance"] * 50), settings), Agent(RANDOM, settings))
    assert (stuck.first.invalid, stuck.first.repeats, stuck.success.conclusive) == (25, 23, False)


def test_the_command_reports_agreement(cli):
    found = cli("check-credit", "--noisy-expert", "--limit", 6, "--rollouts", 16, "--json")
    assert (found["policy"], found["episodes"]) == ("noisy-expert", 6)
    low, high = found["methods"]["gigpo"]["interval"]
    assert low < found["methods"]["gigpo"]["correlation"] < high


def test_the_example_runs():
    done = subprocess.run([sys.executable, "examples/microscope.py"], capture_output=True, text=True, cwd=ROOT)
    assert "The expert wins +" in done.stdout, done.stderr
    untuned = SimpleNamespace(spec=resolve(adapter="none"))
    assert settings_for(untuned, max_steps=3) == AgentSettings(briefing=True, pointing=True, max_steps=3)
    with pytest.raises(UserError, match="max_steps"):
        settings_for(untuned, max_step=3)
    with pytest.raises(UserError, match="noisy-expert"):
        load_player("noisy")


def test_advice_that_changes_nothing_gains_exactly_nothing():
    episode = fork(open_world(), play(open_world(), SCRIPTED[NOISY]), 1, SCRIPTED[NOISY], advice="Good luck.")
    gain = advice_gain(open_world(), episode, 1, SCRIPTED[NOISY])
    assert (gain.steps.mean, gain.score.mean) == (0, 0)
    assert (gain.steps.low, gain.steps.high) == pytest.approx((-0.1706, 0.1706), abs=1e-4)
    assert gain.score.high == pytest.approx(0.17, abs=0.01)  # Sixteen agreeing pairs prove no more than that.


def test_a_forked_answer_is_graded_and_one_with_no_gold_answer_is_not_measured(tmp_path):
    (file := tmp_path / "q.csv").write_text("question,answer\nIs it red?,no\nIs it heavy?,\n")
    source = task_source("own", file)
    graded, ungraded = map(source.open, source.task_ids("test"))
    asked = play(graded, Lines("ask:"), AgentSettings(advice_limit=1))
    assert [fork(graded, asked, 0, EXPERT, advice=text).ending for text in ("no", "bananas")] == ["won", "lost"]
    with pytest.raises(UserError, match="Fork at the request"):
        fork(graded, asked, 1, EXPERT, action="answer: yes")
    marked = replace(play(ungraded, EXPERT), ending="won")
    with pytest.raises(UserError, match="no gold answer"):
        check_credit(ungraded, marked, EXPERT)


def test_another_try_of_a_greedy_agent_differs(model):
    episode = play(open_world(), player := ModelPlayer(model), AgentSettings(temperature=0, max_steps=4))
    tries = [fork(open_world(), episode, 0, player, seed=seed) for seed in range(8)]
    assert len({tuple(move.action for move in each.moves) for each in tries}) > 1
