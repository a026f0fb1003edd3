"""The small fitted networks that turn the checking models' scores into calibrated probabilities."""

import functools
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import load_file

from agents.files import ASSETS, read_json

FOLDER = ASSETS / "checks"
ERROR_RATES = FOLDER / "error-rates.json"
USUAL_WRONG_IN_100 = 5.0


@dataclass(frozen=True)
class Signals:
    """What is known of one question and one source."""

    scores: tuple[float, ...]
    state: np.ndarray
    """The entailment model's vector. It was not trained on questions, so its own three outputs miss much."""


@dataclass(frozen=True)
class Network:
    """A linear probe reads the state. Its outputs join the scores as the input of one hidden layer."""

    probe: np.ndarray
    probe_bias: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    output: np.ndarray
    output_bias: np.ndarray

    def probabilities(self, signals: Signals) -> list[float]:
        """Return the probability of each class."""
        inputs = np.concatenate([signals.scores, signals.state @ self.probe + self.probe_bias])
        logits = np.tanh(inputs @ self.hidden + self.hidden_bias) @ self.output + self.output_bias
        weights = np.exp(logits - logits.max())
        return [float(weight) for weight in weights / weights.sum()]


@functools.cache
def fitted(name: str) -> Network:
    """Return a network that `python -m benchmarks.checks.fit` has made."""
    return Network(**load_file(FOLDER / f"{name}.safetensors"))


def threshold_for(wrong_in_100: float) -> float:
    """Return the lowest threshold at which no more than this many questions in a hundred got a wrong answer.

    That is on the hardest of the sets that the checks were fitted on, with one standard error to spare. Each
    question was judged by a network that had not seen it. At 1, only an exact repeat of a question is answered.
    """
    rates = read_json(ERROR_RATES)
    return min((float(threshold) for threshold, rate in rates.items() if rate <= wrong_in_100), default=1.0)
