"""Play an episode, measure each step, fork the worst one, and compare two agents.

.venv/bin/python examples/microscope.py          # a noisy script plays, in seconds
.venv/bin/python examples/microscope.py model    # the starter plays
"""

import sys
from itertools import islice

from agents.microscope import Agent, check_credit, compare, fork, load_player, play, settings_for
from agents.worlds import task_source

tasks = task_source("household")
world = tasks.open("small-kitchen-heat-home3-test17")
player, expert = load_player(sys.argv[1] if sys.argv[1:] else "noisy-expert"), load_player("expert")
settings = settings_for(player, max_steps=10)

episode = play(world, player, settings, seed=1)
checked = check_credit(world, episode, player, rollouts=32)
for step in checked:
    print(f"{step.action:36} {step.change:+4.0%} {step.verdict:12} GiGPO {step.methods['gigpo']:+.2f}")

worst = min(checked, key=lambda step: step.change)
branch = fork(world, episode, worst.step, expert)
print(f"The episode: {episode.ending}. With the expert in place of “{worst.action}”: {branch.ending}.")

found = compare(tasks, list(islice(tasks.task_ids("test"), 20)), Agent(player, settings), Agent(expert, settings))
print(f"The expert wins {found.success.mean:+.0%} more ({found.success.low:+.0%} to {found.success.high:+.0%}).")
