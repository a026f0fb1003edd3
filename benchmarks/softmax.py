"""Fits a softmax over options that are described by named features."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_matrix

Choice = tuple[Sequence[Mapping[str, float]], Sequence[bool]]
"""The features of each option, and whether each is right. Several may be."""


def yes_or_no(features: Mapping[str, float], is_yes: bool) -> Choice:
    return [features, {}], [is_yes, not is_yes]


def fit(choices: Sequence[Choice], penalty: float = 0.5, rarest: int = 3) -> dict[str, float]:
    """Return the weights that make the right options likeliest, less `penalty` times half their squares.

    A feature that is in fewer than `rarest` choices gets no weight.
    """
    options = [option for each, _ in choices for option in each]
    counts = Counter(name for each, _ in choices for name in set().union(*each))
    names = {name: at for at, name in enumerate(sorted(name for name, count in counts.items() if count >= rarest))}
    columns = [[names[name] for name in option if name in names] for option in options]
    values = [float(value) for option in options for name, value in option.items() if name in names]
    rows = np.cumsum([0, *map(len, columns)])
    matrix = csr_matrix((values, [at for row in columns for at in row], rows), shape=(len(options), len(names)))
    sizes = [len(each) for each, _ in choices]
    starts, right = np.cumsum([0, *sizes[:-1]]), np.array([each for _, marks in choices for each in marks])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = matrix @ weights
        odds = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes)) + 1e-30
        total, of_right = np.add.reduceat(odds, starts), np.add.reduceat(odds * right, starts)
        slope = odds / np.repeat(total, sizes) - odds * right / np.repeat(of_right, sizes)
        return np.log(total / of_right).sum() + penalty * weights @ weights / 2, matrix.T @ slope + penalty * weights

    fitted = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    return {name: round(float(weight), 2) for name, weight in zip(names, fitted.x, strict=True) if abs(weight) >= 0.03}
