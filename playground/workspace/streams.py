"""Streams of questions in the app. One plays in a thread, which ends whenever there is nothing to do but wait."""

import contextlib
import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from agents.agile.players import NEAREST
from agents.agile.streams import in_rounds
from agents.episode import Task
from agents.errors import UserError, require
from agents.evaluation.ablation import ablate, never_asking
from agents.evaluation.harness import Agent, play_tasks
from agents.evaluation.scores import Result
from agents.waiting import Cancelled
from agents.worlds.questions.source import QuestionSource, as_questions
from agents.worlds.questions.stream import Question
from playground.workspace.server_wait import ServerWait
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import Setup


def questions_of(setup: Setup) -> QuestionSource:
    return as_questions(setup.source(), "A stream")


class Stream:
    def __init__(self, sessions: Sessions, id: int, setup: Setup) -> None:
        self.id = id
        self.setup = setup
        self.server = ServerWait()
        self.running = False
        """Whether Run is on. It stays on while the stream waits for answers."""
        self.ablating = ""
        """The ablation's progress in words, while one is going."""
        self.problem = ""
        self.nearest: list[Result] = []
        """How the nearest-neighbour rule does on these questions, once that has been played."""
        self._baseline_begun = False
        self._sessions = sessions
        self._episodes = sessions.workspace.episodes
        self._open: Session | None = None
        self._playing = threading.Lock()
        self._cancel = threading.Event()

    @cached_property
    def source(self) -> QuestionSource:
        return questions_of(self.setup)

    @cached_property
    def task_ids(self) -> list[str]:
        return self.source.stream_ids(self.setup.stream.name)

    def length(self) -> int:
        """Return the number of questions. If their files can no longer be read, it is the number that were begun."""
        try:
            return len(self.task_ids)
        except UserError as error:
            self.problem = str(error)
            return self._episodes.begun(self.id)

    def question(self, task: Task) -> Question | None:
        """Return a task's question, with its gold answer and its product, if the files still have it."""
        with contextlib.suppress(UserError):
            if (question := self.source.open(task.id).question).text == task.goal:
                return question
        return None

    def run(self) -> None:
        self.running = True
        self._in_background(self._play)

    def pause(self) -> None:
        self.running = False
        self._cancel.set()
        self.server.cancel()

    def answered(self, session: Session) -> None:
        """Reflect on an answer, and go on if Run is on."""

        def work() -> None:
            session.reflect()
            self._play()

        self._in_background(work)

    def step(self) -> None:
        """Take one turn at the open question, or else begin the next one."""
        self.running, self.problem = False, ""
        try:
            with self._playing, self.server.watching():
                idle = not self._step()
        except Cancelled:
            return
        except UserError as error:
            self.problem = str(error)
            raise
        if idle:
            raise UserError("Answer a waiting request first." if self.waiting() else "The stream is finished.")

    def play_baseline(self) -> None:
        """Play the nearest-neighbour rule once, in the background, if every question has a gold answer."""
        if self._baseline_begun:
            return
        self._baseline_begun = True

        def work() -> None:
            with contextlib.suppress(UserError):
                questions = self.source.stream(self.setup.stream.name).questions[: len(self.task_ids)]
                if all(question.short is not None for question in questions):
                    rule = self.setup.with_agent(policy=NEAREST, endpoint=None, advice_limit=1, reflection=False)
                    self.nearest = play_tasks(self.source, self.task_ids, self._agent(rule))

        threading.Thread(target=work, daemon=True).start()

    def waiting(self) -> int:
        return len(self._episodes.requests(self.id))

    def start_ablation(self) -> None:
        if self.ablating:
            raise UserError("The ablation is still going.")
        if any(question.short is None for question in self.source.stream(self.setup.stream.name).questions):
            raise UserError("The ablation needs a gold answer for every question, since the world's expert advises.")
        self.ablating = "starting"
        self._cancel.clear()
        self._in_background(self._ablate)

    def _play(self) -> None:
        with self._playing:
            while self.running and self._step():
                pass
            self.running = self.running and self.waiting() > 0

    def _step(self) -> bool:
        if (id := self._episodes.first_open(self.id)) is not None:
            self._open = self._sessions.get(id)  # Held, so that it keeps its key-value cache from turn to turn.
            self._open.advance()
            return True
        if not (self.setup.agent.advice or "").endswith("person") and (stalled := self._episodes.requests(self.id)):
            self._sessions.get(stalled[0].episode).advance()  # Its adviser's server failed. Try that again.
            return True
        points = self._episodes.points(self.id)
        unfinished = [point.result.task for point in points if point.state != "ended"]
        rounds = in_rounds(self.source, self.task_ids[len(points) :], 1, self.setup.stream.may_wait, unfinished)
        if not (games := next(rounds, [])):
            return False
        task = games[0].task.id
        measured = self.setup.stream.never_ask and self.source.open(task).question.short is not None
        alone = play_tasks(self.source, [task], never_asking(self._agent(self.setup))) if measured else []
        session = self._sessions.start(replace(self.setup, task=task), stream=self.id)
        for result in alone:
            self._episodes.set_never_ask(session.id, result.right)
        return True

    def _ablate(self) -> None:
        def progress(name: str, finished: int) -> None:
            if self._cancel.is_set():
                raise Cancelled
            self.ablating = f"{name}, {finished} of {len(self.task_ids)}"

        tasks, summaries = replace(self.setup.tasks, where=self.setup.tasks.where | {"tools": "on"}), {}
        whole = replace(self.setup, tasks=tasks).with_agent(reflection=True, advice_limit=1)
        try:
            for name, summary in ablate(questions_of(whole), self.task_ids, self._agent(whole), progress):
                summaries[name] = summary
                self._episodes.set_ablation(self.id, summaries)
        finally:
            self.ablating = ""

    def _agent(self, setup: Setup) -> Agent:
        """Return the setup's agent with the world's expert as its adviser, and a memory of its own."""
        spec, tasks = replace(setup.agent, advice="expert", memory=True), replace(setup.tasks, seed=setup.seed or 0)
        return spec.load(tasks, self._sessions.models.loaded, self._sessions.workspace.embedder)

    def _in_background(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                with self.server.watching():
                    work()
            except Cancelled:
                pass
            except Exception as error:
                if not isinstance(error, UserError):
                    logging.getLogger(__name__).exception("Stream %s failed", self.id)
                self.running, self.problem = False, str(error) if isinstance(error, UserError) else repr(error)

        self.problem = ""
        threading.Thread(target=guarded, daemon=True).start()


class Streams:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._streams: dict[int, Stream] = {}
        self._lock = threading.Lock()

    def create(self, setup: Setup) -> Stream:
        """Make a stream. By default it is the first of the default split, with a new and empty bank."""
        workspace, source = self._sessions.workspace, questions_of(setup)
        name = setup.stream.name or next(source.stream_names(source.default_split))
        setup = replace(setup, stream=replace(setup.stream, name=name))
        source.stream(name), setup.advisers(), setup.settings()  # Mistakes show now.
        with self._lock:
            if setup.agent.memory:
                taken, number = workspace.bank_names(), max(workspace.episodes.streams(), default=0) + 1
                while f"stream {number}" in taken:
                    number += 1
                setup = replace(setup, bank=setup.bank or f"stream {number}")
                workspace.bank(setup.bank)
            id = workspace.episodes.add_stream(setup)
        return self.get(id)

    def get(self, id: int) -> Stream:
        with self._lock:
            if id not in self._streams:
                if (setup := self._sessions.workspace.episodes.streams().get(id)) is None:
                    raise UserError("Start a new stream first.")
                self._streams[id] = Stream(self._sessions, id, setup)
            return self._streams[id]

    def delete_bank(self, name: str) -> None:
        """Delete a bank. Its streams can go on without memory."""
        with self._lock:
            users = [each for each in self._streams.values() if each.setup.agent.memory and each.setup.bank == name]
            require(not any(each.running for each in users), f"A stream is using the bank “{name}”. Pause it first.")
            self._sessions.delete_bank(name)
            for stream in users:
                stream.setup = stream.setup.without_its_bank()

    def answered(self, session: Session) -> None:
        """In the background, let the agent reflect on an answer from the inbox, and its stream go on."""
        if session.stream is None:
            threading.Thread(target=_reflect, args=(session,), daemon=True).start()
        else:
            self.get(session.stream).answered(session)


def _reflect(session: Session) -> None:
    with contextlib.suppress(UserError, Cancelled):  # The advice is stored, and Play tries again and says why.
        session.reflect()
