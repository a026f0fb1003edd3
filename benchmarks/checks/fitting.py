"""Fits a check's network to examples, and predicts each example by a network that has not seen its group."""

from collections.abc import Sequence

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

from agents.knowledge.network import Network
from benchmarks.checks.examples import Example

_FOLDS = 5
_PROBE_STRENGTH = 0.01
"""scikit-learn's C, on standardised states."""
_HIDDEN, _STEPS, _DECAY = 16, 600, 1e-3


def fit(examples: Sequence[Example]) -> tuple[Network, np.ndarray]:
    """Return the network for all the examples, and each example's held-out probabilities."""
    labels = np.array([each.label for each in examples])
    states = np.array([each.signals.state for each in examples], dtype=np.float64)
    folds = list(GroupKFold(_FOLDS).split(states, labels, [each.group for each in examples]))

    mean, scale = states.mean(0), states.std(0) + 1e-6
    probe, standard = LogisticRegression(C=_PROBE_STRENGTH, max_iter=500), (states - mean) / scale
    # The hidden layer learns from the probe's outputs on examples that the probe has not seen, as it will meet them.
    probed = cross_val_predict(probe, standard, labels, cv=folds, method="decision_function").reshape(len(labels), -1)
    probe.fit(standard, labels)
    weights = probe.coef_.T / scale[:, None]
    first = weights, probe.intercept_ - mean @ weights

    inputs = np.hstack([[each.signals.scores for each in examples], probed])
    held_out = np.zeros((len(labels), labels.max() + 1))
    for train, valid in folds:
        hidden, hidden_bias, output, output_bias = _layers(inputs[train], labels[train])
        logits = np.tanh(inputs[valid] @ hidden + hidden_bias) @ output + output_bias
        held_out[valid] = torch.from_numpy(logits).softmax(1).numpy()
    arrays = [np.ascontiguousarray(array, np.float32) for array in (*first, *_layers(inputs, labels))]
    return Network(*arrays), held_out


def _layers(inputs: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the weights and biases of the hidden and the output layer, for inputs that are not standardised."""
    torch.manual_seed(0)
    mean, scale = inputs.mean(0), inputs.std(0) + 1e-6
    hidden, output = torch.nn.Linear(inputs.shape[1], _HIDDEN), torch.nn.Linear(_HIDDEN, int(labels.max()) + 1)
    standard, wanted = torch.tensor((inputs - mean) / scale, dtype=torch.float32), torch.from_numpy(labels)
    optimiser = torch.optim.Adam([*hidden.parameters(), *output.parameters()], lr=0.02)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(output(hidden(standard).tanh()), wanted)
        (loss + _DECAY * (hidden.weight.square().sum() + output.weight.square().sum())).backward()
        optimiser.step()
    weights = hidden.weight.detach().numpy().T / scale[:, None]
    bias = hidden.bias.detach().numpy() - mean @ weights
    return weights, bias, output.weight.detach().numpy().T, output.bias.detach().numpy()
