import zlib

from agents.agile.executor import Executor
from agents.episode import AgentSettings, Sample
from agents.worlds import task_source

TASK = "small-kitchen-place-home0-test0"


def open_world(task=TASK):
    return task_source("household").open(task)


def start(task=TASK, memory=None, seed=0, **settings):
    return Executor.start(open_world(task), AgentSettings(**settings), seed, memory=memory)


def write(executor, text):
    """Take the policy's turn with a given line."""
    executor.accept(Sample(executor.need().prompt, f" {text}\n"), "expert")


def hiding_place(world):
    """The receptacle that holds the goal's thing."""
    return next(min(thing.inside) for thing in world.scene.things if thing.type == world.scene.goal.thing)


class WordEmbedder:
    """Counts words, so that tests of the bank's logic need no model."""

    def __init__(self, name="words"):
        self.name = name
        self.embedded = []

    def load(self, progress=None):
        pass

    def embed(self, texts):
        self.embedded += texts
        vectors = [[0.0] * 256 for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in set(text.strip("?.").split()) - {"where", "is", "the", "a", "put", "in", "some", "on"}:
                vector[zlib.crc32(f"{self.name}{word}".encode()) % 256] += 1
        return vectors
