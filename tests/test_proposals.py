"""EFCA patterns that are proposed from played episodes."""

from agents.agile.executor import Executor
from agents.credit.efca import Patterns, feedback_credit
from agents.episode import AgentSettings
from agents.microscope import load_player, play
from agents.microscope.proposals import propose_patterns
from agents.worlds import task_source
from agents.worlds.household.world import PATTERNS
from agents.worlds.protocol import state_keys


def played():
    """Forty wins by the expert, and forty losses by a player who mixes nonsense with going about."""
    source = task_source("household", None, {"size": "small", "kind": "place"})
    worlds = list(map(source.open, source.pick("train", 0, 80)))
    episodes = [play(world, load_player("expert")) for world in worlds[:40]]
    for world in worlds[40:]:
        executor = Executor.start(world.copy(), AgentSettings(max_steps=2))
        executor.act(next(each for each in world.admissible() if each.startswith("go to")), "person")
        executor.act("take the moon", "person")
        episodes.append(executor.episode)
    return episodes, [state_keys(world, episode) for world, episode in zip(worlds, episodes, strict=True)]


def test_the_households_patterns_are_found_from_its_episodes_with_or_without_state_keys():
    episodes, states = played()
    for known_states in (states, ()):
        found = propose_patterns(episodes, None, known_states)
        patterns = Patterns(*(tuple(each.pattern for each in found if each.credit == sign) for sign in (1, -1)))
        lines = ["Nothing happens.", "You pick up the mug 1 from the desk 1.", "You arrive at desk 1. It is closed."]
        assert [feedback_credit(line, patterns)[0] for line in lines] == [-1, 1, 0]
        assert found[0].evidence == "40 of the 40 steps that it answered changed nothing"


def test_what_is_matched_already_or_seen_too_seldom_is_not_proposed():
    episodes, states = played()
    assert not any(feedback_credit(each.example, PATTERNS)[0] for each in propose_patterns(episodes, PATTERNS, states))
    assert propose_patterns(episodes[38:42]) == propose_patterns([]) == []
