"""Fits the weights by which a remembered answer's chance is estimated: `python -m benchmarks.matching FOLDER`.

It uses the seen kinds of BANKING77's training split, in streams of 1,000 in which the nearest-neighbour rule decides
what is stored.
"""

import sys

import numpy as np
from scipy.optimize import minimize

from agents.agile.scripts import NEAREST_SIMILARITY
from agents.memory.bank import NEIGHBOURS
from agents.memory.entry import advice_entry
from agents.memory.matching import best_candidate
from agents.models.embedder import SentenceEmbedder, unit_vectors
from agents.worlds import task_source
from agents.worlds.questions.source import as_questions


def main(folder: str) -> None:
    questions = as_questions(task_source("banking77", folder, {"kinds": "seen"}), "This").stream("train").questions
    embedder, features, right = SentenceEmbedder(), [], []
    for start in range(0, 3000, 1000):
        entries = [advice_entry("all", each.text, str(each.short), "expert") for each in questions[start:][:1000]]
        vectors, stored = unit_vectors(embedder, [entry.key for entry in entries]), [0]
        for index, entry in enumerate(entries[1:], 1):
            similarities = vectors[stored] @ vectors[index]
            near = [(entries[stored[at]], float(similarities[at])) for at in np.argsort(-similarities)[:NEIGHBOURS]]
            found = best_candidate(entry.key, near, embedder)
            assert found
            features.append(found.features)
            right.append(found.entry.answer == entry.answer)
            stored += [index] * (near[0][1] < NEAREST_SIMILARITY)
    inputs, signs = np.array(features), np.where(right, 1, -1)
    fitted = minimize(lambda weights: np.logaddexp(0, -signs * (inputs @ weights)).mean(), np.zeros(inputs.shape[1]))
    print(f"n = {len(right)}, weights: {fitted.x.round(1).tolist()}")


if __name__ == "__main__":
    main(sys.argv[1])
