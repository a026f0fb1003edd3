"""The estimator `feedback`, on episodes that are played in the real household."""

from dataclasses import replace

from pytest import approx

from agents.credit.advantages import ESTIMATORS, Group
from agents.credit.efca import Efca, Patterns, overlay
from agents.credit.feedback import signals
from agents.credit.rollout import make_rollout
from agents.episode import Episode, Step, Task
from agents.worlds.household.world import PATTERNS
from playground.ui.transcript import transcript
from tests.helpers import hiding_place, open_world, start

PLAIN = Efca(strength=0, gamma=1)


def lost(*beginnings):
    """An episode that goes to where the goal's thing is, then plays a command that begins each way, and is cut off."""
    executor = start(max_steps=50)
    executor.act(f"go to {hiding_place(open_world())}", "person")
    if opening := [each for each in executor.world.admissible() if each.startswith("open")]:
        executor.act(opening[0], "person")
    approach = len(executor.episode.steps)
    for beginning in beginnings:
        valid = [each for each in executor.world.admissible() if each.startswith(beginning)]
        executor.act(valid[0] if valid else beginning, "person")
    executor.episode.ending = "step limit"
    return executor.episode, approach


def advantages(*episodes, method="feedback"):
    return ESTIMATORS[method](Group(make_rollout(episode, PATTERNS, PLAIN) for episode, _ in episodes)).steps


def test_a_group_in_which_all_lose_still_tells_progress_from_failure():
    takes, fumbles, looks = lost("take"), lost("take the moon"), lost("look")
    assert not any(map(any, advantages(takes, fumbles, looks, method="loo")))
    took, fumbled, looked = (row[-1] for row in advantages(takes, fumbles, looks))
    assert took > 0 > looked and (took - looked, looked - fumbled) == approx((0.3, 0.1))


def test_a_detour_in_a_win_is_found_without_state_keys():
    def walk(*rooms):
        steps = [Step("model", f"go {room}", observation="ok", admissible=(f"leave {room}",)) for room in rooms]
        steps[-1] = replace(steps[-1], reward=1.0)
        return Episode(Task("w", "1", "goal", "kind", "scope"), "", ("leave hall",), steps=steps, ending="won"), 0

    direct, detour = advantages(walk("study", "exit"), walk("attic", "hall", "study", "exit"))
    # Three steps leave the hall. They earn 0.1, 0.001 and 0.1, which standardise to 0.577, -1.155 and 0.577.
    assert direct == approx([0.289, 0], abs=1e-3) and detour == approx([-0.577, 0, 0.289, 0], abs=1e-3)


def test_a_needed_move_that_changes_no_command_is_not_blamed():
    actions = ("pick red", "pick large", "buy")
    steps = [
        Step("model", each, observation="page", admissible=actions, reward=float(each == "buy")) for each in actions
    ]
    win = Episode(Task("w", "1", "goal", "kind", "scope"), "page", actions, steps=steps, ending="won"), 0
    assert advantages(win, win, win) == [[0, 0, 0]] * 3


def test_picking_up_and_putting_down_earns_less_than_doing_nothing():
    for cycles in (1, 2, 10):
        farms, idles = lost(*["take", "move"] * cycles), lost(*["look"] * 2 * cycles)
        assert sum(credit.feedback for credit in overlay(farms[0], PATTERNS, PLAIN).credits) >= 2 * cycles
        farming, idling = advantages(farms, idles)
        assert sum(farming) < sum(idling) and farming[farms[1]] <= idling[farms[1]]


def test_carrying_things_about_is_paid_once():
    episode, approach = lost(*["take", "go to", "move", "take", "go to", "move"] * 2)
    found = signals(episode, overlay(episode, PATTERNS, PLAIN).credits)[approach:]
    assert len([each.progress for each in found if each.progress]) <= 2


def test_in_a_world_with_tools_each_tool_is_paid_once():
    steps = [Step("model", "", feedback=each) for each in ("Worked: a(1)", "Worked: a(2)", "Error: no", "Worked: b()")]
    episode = Episode(Task("w", "1", "goal", "kind", "scope"), "", (), steps=steps, notebook=True)
    found = signals(episode, overlay(episode, Patterns(), PLAIN).credits)
    assert [each.reward(0.3, 0.1) for each in found] == approx([0.3, 0, -0.1, 0.3])


def test_play_shows_what_each_step_of_a_loss_would_earn():
    episode, _ = lost("take", "take the moon")
    shown = transcript(episode, overlay(episode, PATTERNS, Efca()))
    assert "credit=feedback</code> <b>+0.3</b>" in shown and "credit=feedback</code> <b>−0.1</b>" in shown
