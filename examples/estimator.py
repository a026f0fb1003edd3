"""An estimator of your own: leave-one-out, with more of the credit at the steps where the model was unsure.

python launch.py train --set advantage.method=examples/estimator.py:unsure_steps
"""

from statistics import fmean

from agents.credit import Group


def unsure_steps(group: Group) -> list[list[float]]:
    table = []
    for rollout in group:
        baseline = fmean(other.outcome for other in group if other is not rollout)
        usual = fmean([step.entropy for step in rollout.steps] or [0.0])
        table.append([(rollout.outcome - baseline) * (1 + step.entropy) / (1 + usual) for step in rollout.steps])
    return table
