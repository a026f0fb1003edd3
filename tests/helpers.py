import contextlib
import re
import socket
import subprocess
import sys
import time
import zlib
from pathlib import Path

from agents.agile.executor import Executor
from agents.episode import AgentSettings, Sample
from agents.specs import TaskSpec
from agents.worlds import task_source
from playground.workspace.setup import Setup, StreamOptions

_COMMON = {"where", "is", "the", "a", "put", "in", "some", "on", "for", "it", "this", "i"}
TASK = "small-kitchen-place-home0-test0"


def app_setup(world="household", data=None, where=None, **fields):
    """As the app's forms would read it. Each of `fields` is the Setup's, its stream's or its agent's."""
    own = {name: fields.pop(name) for name in ("task", "number", "seed", "bank") if name in fields}
    stream = StreamOptions(**{name: fields.pop(name) for name in ("name", "may_wait", "never_ask") if name in fields})
    return Setup(TaskSpec(world, data, where or {}), stream=stream, **own).with_agent(**fields)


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

    def __init__(self, name="words", width=256):
        self.name = name
        self.width = width
        self.embedded = []

    def load(self, progress=None):
        pass

    def embed(self, texts):
        self.embedded += texts
        vectors = [[0.0] * self.width for _ in texts]
        for vector, text in zip(vectors, texts, strict=True):
            for word in set(re.findall(r"\w+", text.lower())) - _COMMON:
                vector[zlib.crc32(f"{self.name}{word}".encode()) % self.width] += 1
        return vectors


class Lines:
    """A player that writes the given lines, and keeps the prompts that it was shown."""

    actor = "expert"
    spec = None

    def __init__(self, *lines):
        self.lines = iter(lines)
        self.prompts = []

    def respond(self, turns):
        self.prompts += [need.prompt for _, need in turns]
        return [Sample(need.prompt, f" {next(self.lines)}\n") for _, need in turns]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def server(port, *command):
    """Runs one of the environment's commands until the block ends, once it listens on the port."""
    process = subprocess.Popen([Path(sys.executable).with_name(command[0]), *map(str, command[1:])])
    try:
        deadline = time.monotonic() + 180
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                break
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.2)
        yield process
    finally:
        process.kill()
        process.wait()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
