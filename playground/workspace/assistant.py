"""Answers typed questions from a memory bank, a product table and documents, and learns from the person's advice.

Each question is an episode, so one that waits is in the Inbox, and all can be looked at later.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agents.episode import ANSWER, Citation, Episode
from agents.errors import require, require_whole_characters
from agents.specs import AgentSpec, TaskSpec
from agents.worlds import OWN_QUESTIONS
from agents.worlds.filters import paths
from agents.worlds.questions.answers import reply_in
from agents.worlds.questions.own import documents_of, products_of
from playground.workspace.episodes import Stored
from playground.workspace.predictions import long_form
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK, Setup

MAX_QUESTION = 4000


@dataclass(frozen=True)
class Knowledge:
    """The workspace's copies of the files that answers may come from."""

    products: str = ""
    documents: str = ""
    """Files and folders, separated as in PATH."""

    def document_paths(self) -> list[str]:
        return paths(self.filters(), "documents")

    def filters(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}


@dataclass(frozen=True)
class Reply:
    """A question, and what has come of it so far."""

    id: int
    question: str
    product: str | None
    answer: str | None
    """For the customer. None while it waits for you, and if you declined."""
    request: int | None
    """`id`, while it waits for your answer."""
    sources: tuple[Citation, ...]
    advised: bool
    """Whether the answer is yours."""
    lesson: str | None
    """What it has learnt from your answer, beside that answer itself."""
    mark: bool | None
    """Whether you called its own answer right."""
    correction: str | None


class Assistant:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions, self._workspace = sessions, sessions.workspace

    def knowledge(self, bank: str) -> Knowledge:
        return self._workspace.experiments.finding(f"knowledge/{bank}", Knowledge) or Knowledge()

    def with_files(self, known: Knowledge, products: Path | None, documents: Sequence[Path]) -> Knowledge:
        """Return the knowledge with copies of these files added, once they have been read without fault.

        A document replaces an earlier one of the same name.
        """
        for name, count in Counter(
            Path(os.path.normpath(each.absolute())).name for each in dict.fromkeys(documents)
        ).items():
            require(count == 1, f"Two documents are called {name}. Rename one, or give the folder that holds both.")
        named = Knowledge(str(products or ""), os.pathsep.join(map(str, documents))).filters()
        products_of(named), documents_of(named)
        kept = [
            *map(Path, known.document_paths()),
            *map(self._workspace.keep_upload, documents),
        ]
        by_name = {path.name: str(path) for path in kept}
        table = str(self._workspace.keep_upload(products)) if products else known.products
        return Knowledge(table, os.pathsep.join(by_name.values()))

    def keep_knowledge(self, bank: str, knowledge: Knowledge) -> None:
        """Have the bank's questions answered with these files from now on."""
        self._workspace.bank(bank)
        self._workspace.experiments.keep(f"knowledge/{bank}", knowledge)

    def ask(
        self,
        question: str,
        bank: str = DEFAULT_BANK,
        product: str | None = None,
        knowledge: Knowledge | None = None,
        agent: AgentSpec = APP_AGENT,
    ) -> Reply:
        """Put a question to the agent, which answers or asks. By default it uses the files kept with the bank."""
        require(bool(question.strip()), "Type a question first.")
        require(len(question) <= MAX_QUESTION, f"A question can have up to {MAX_QUESTION:,} characters.")
        require_whole_characters(question, "The question")
        require_whole_characters(product or "", "The product")
        where = (knowledge or self.knowledge(bank)).filters() | {"question": question.strip()}
        where |= {"product": product.strip()} if product and product.strip() else {}
        agent = replace(agent, memory=True, advice=agent.advice or "person", advice_limit=1)
        setup = Setup(TaskSpec(OWN_QUESTIONS, None, where), agent, seed=0, bank=bank)
        self._sessions.models.loaded(agent.player(setup.world))
        session = self._sessions.start(setup)
        executor = session.executor
        try:
            while executor.phase == "act":
                session.advance()
                session.reflect()
        finally:
            if executor.phase == "act":  # The model failed, and nothing would ever take this question up again.
                self._workspace.episodes.remove(session.id)
        return _reply_so_far(session)

    def answer(self, id: int, text: str) -> Reply:
        """Give the person's answer to a waiting request, after which the agent reflects. An empty one declines.

        The same answer may be sent again, as after a lost connection. It is stored once.
        """
        session = self._sessions.get(id)
        with session.lock:
            if not _has_had_answer(session.executor.episode, text):
                session.answer(text)
            session.reflect()
            return _reply_so_far(session)

    def correct(self, id: int, text: str) -> Reply:
        """Store the right answer to a question, and switch off any advice that it replaces."""
        session = self._answered(id)
        with session.lock:
            session.correct(text)
            return _reply_so_far(session)

    def _answered(self, id: int) -> Session:
        session = self._sessions.get(id)
        session.reflect()  # The app may have been stopped between the person's answer and the reflection.
        require(bool(session.executor.episode.ending), f"Question {id} has no answer yet.")
        return session

    def reply(self, id: int) -> Reply:
        return reply_of(self._workspace.episodes.get(id))

    def history(self, bank: str, limit: int) -> list[Stored]:
        """Return the latest questions that were put to a bank, oldest first."""
        return self._workspace.episodes.asked_of(bank, limit)[::-1]


def _has_had_answer(episode: Episode, text: str) -> bool:
    """Return whether the person has already resolved the episode's latest request with this text."""
    if not episode.requests:
        return False
    advice = episode.requests[-1]
    if advice.answer is None or not advice.consulted or advice.adviser != "person":
        return False
    said = advice.answer or advice.consulted[-1].note  # "I don't know" declines, and is kept as a note.
    return said.strip() == text.strip()


def _reply_so_far(session: Session) -> Reply:
    """The session's own episode is read, since another process may have changed the stored one by now."""
    return reply_of(Stored(session.id, session.stream, session.setup, session.executor.episode))


def reply_of(stored: Stored) -> Reply:
    episode = stored.episode
    advice = episode.requests[-1] if episode.requests else None
    answer, sources = _answer(episode)
    return Reply(
        stored.id,
        advice.question if advice else episode.task.goal,
        stored.setup.tasks.where.get("product"),
        episode.correction or answer,
        stored.id if advice and advice.answer is None else None,
        (Citation("advice", episode.correction, episode.task.goal),) if episode.correction else sources,
        bool(advice and advice.answer),
        advice.lesson if advice else None,
        None if advice or episode.ending not in ("won", "lost") else episode.success,
        episode.correction,
    )


def _answer(episode: Episode) -> tuple[str | None, tuple[Citation, ...]]:
    advice = episode.requests[-1] if episode.requests else None
    if advice and advice.answer:
        said = advice.answer if advice.adviser == "person" else long_form(advice.answer)
        return said, (Citation("advice", said, advice.question, advice.entry),)
    if not (episode.ending and episode.steps and episode.steps[-1].action.strip().lower().startswith(ANSWER)):
        return None, ()
    last = episode.steps[-1]
    return episode.reply or reply_in(last.action.partition(":")[2].strip()), last.sources
