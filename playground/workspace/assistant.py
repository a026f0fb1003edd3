"""Answers typed questions from a memory bank, a product table and documents, and learns from the person's advice.

Each question of a message is an episode, so one that waits is in the Inbox, and all can be looked at later.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agents.episode import ANSWER, Citation, Episode
from agents.errors import require, require_whole_characters
from agents.knowledge import messages
from agents.knowledge.network import USUAL_WRONG_IN_100
from agents.models.checkers import CHECKERS
from agents.specs import AgentSpec, TaskSpec
from agents.waiting import stop_if_abandoned, wait_for
from agents.worlds import OWN_QUESTIONS
from agents.worlds.filters import paths
from agents.worlds.questions.answers import reply_in
from agents.worlds.questions.own import documents_of, products_of
from playground.workspace import inbox
from playground.workspace.conversation import WHOLE_QUESTION_PLEASE, Question, understand
from playground.workspace.episodes import Message, Stored
from playground.workspace.predictions import long_form
from playground.workspace.session import Session, Sessions
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK, Setup

MAX_QUESTION = 4000
_MAX_CONVERSATION = 200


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

    id: int | None
    """None if the message had no question for the agent, as a greeting has none. Nothing is stored of that."""
    question: str
    """As it was understood."""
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
    message: str
    """What the customer typed."""
    parts: tuple["Reply", ...] = ()
    """If the message had several questions, this has the reply to each."""
    alike: tuple[str, ...] = ()
    """In a list of requests, this has the other questions that wait as one with it."""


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
        conversation: str | None = None,
    ) -> Reply:
        """Put a customer's message to the agent, which answers or asks.

        A watcher (`agents.waiting.watched`) may cancel it. If it is cancelled or fails, nothing of it is kept.

        Args:
            question: The message. It may be a greeting, a follow-up or several questions.
            bank: The memory bank's name.
            product: The product that the message is about.
            knowledge: The files to answer from. By default they are those kept with the bank.
            agent: Who answers.
            conversation: Names the customer whose latest question is the turn before. With None that is the bank's
                latest question, and with an empty name there is no turn before.
        """
        require(bool(question.strip()), "Type a question first.")
        require(len(question) <= MAX_QUESTION, f"A question can have up to {MAX_QUESTION:,} characters.")
        require(
            len(conversation or "") <= _MAX_CONVERSATION,
            f"A conversation's name can have up to {_MAX_CONVERSATION} characters.",
        )
        require_whole_characters(question, "The question")
        require_whole_characters(product or "", "The product")
        require_whole_characters(conversation or "", "The conversation's name")
        message, product = question.strip(), (product or "").strip() or None
        files = (knowledge or self.knowledge(bank)).filters()
        before = self._turn_before(bank, conversation)

        def read() -> list[Question] | str:
            self._sessions.models.load_aids(messages.EMBEDDER)
            return understand(message, product, before, products_of(files))

        questions = wait_for(read, "the embedder")
        if isinstance(questions, str):
            return _unstored_reply(message, product, questions)
        if any(len(each.text) > 2 * MAX_QUESTION for each in questions):  # Each follow-up quotes the one before.
            return _unstored_reply(message, product, WHOLE_QUESTION_PLEASE)
        agent = replace(agent, memory=True, advice=agent.advice or "person", advice_limit=1)
        if agent.wrong_in_100 is None:
            agent = replace(agent, wrong_in_100=USUAL_WRONG_IN_100)
        sessions = self._play([_setup(each, files, agent, bank) for each in questions])

        episodes = self._workspace.episodes
        if [each.text for each in questions] != [message]:
            episodes.keep_message(Message(message, tuple(session.id for session in sessions)))
        if conversation:
            episodes.set_latest_turn(bank, conversation, sessions[-1].id)
        return self._reply_so_far(sessions[0])

    def _turn_before(self, bank: str, conversation: str | None) -> list[Question]:
        latest = self._workspace.episodes.latest_turn(bank, conversation)
        filters = [stored.setup.tasks.where for stored in self._parts(latest)] if latest else []
        return [Question(where["question"], where.get("product"), "exact" in where) for where in filters]

    def _play(self, setups: Sequence[Setup]) -> list[Session]:
        """Play each question until it is answered or waits. All of them are kept, or none is."""
        models, episodes = self._sessions.models, self._workspace.episodes
        started: list[Session] = []

        def forget() -> None:
            for session in started:
                session.pause()
                session.executor.memory = None  # A turn that is under way may yet get a model's advice.
                episodes.remove(session.id)

        def play() -> None:
            models.loaded(setups[0].agent.player(OWN_QUESTIONS))
            models.load_aids(*CHECKERS)
            try:
                for setup in setups:
                    stop_if_abandoned()
                    started.append(self._sessions.start(setup))
                    self._play_one(started[-1])
            except BaseException:
                forget()  # After a cancel, this thread may have started an episode that the other never saw.
                raise

        try:
            wait_for(play, "the agent")
        except BaseException:
            forget()
            raise
        return started

    def _play_one(self, session: Session) -> None:
        if "exact" in session.setup.tasks.where:
            session.executor.repeat_or_ask()
        while True:
            stop_if_abandoned()
            session.advance()  # After a turn taken by rule, this only consults the advisers and saves.
            session.reflect()
            if session.executor.phase != "act":
                break
        item = inbox.like_item(self._workspace, session)
        stop_if_abandoned()
        if item is not None:
            self._workspace.episodes.set_item(session.id, item)

    def answer(self, id: int, text: str) -> Reply:
        """Give the person's answer to a waiting request, after which the agent reflects. An empty one declines.

        It also resolves the requests that wait as one with this one.
        The same answer may be sent again, as after a lost connection. It is stored once.
        """
        session = self._sessions.get(id)
        with session.lock:
            if not _has_had_answer(session.executor.episode, text):
                session.answer(text)
        inbox.resolve_alike(self._sessions, id)
        with session.lock:
            session.reflect()
            return self._reply_so_far(session)

    def correct(self, id: int, text: str) -> Reply:
        """Store the right answer to a question, in place of the advice on it and on its other wordings."""
        session = self._answered(id)
        with session.lock:
            session.correct(text)
            return self._reply_so_far(session)

    def _answered(self, id: int) -> Session:
        session = self._sessions.get(id)
        session.reflect()  # The app may have been stopped between the person's answer and the reflection.
        require(bool(session.executor.episode.ending), f"Question {id} has no answer yet.")
        return session

    def reply(self, id: int) -> Reply:
        """Return what has come of the message that a question was in."""
        return self._whole_reply(self._workspace.episodes.get(id))

    def _reply_so_far(self, session: Session) -> Reply:
        """The session's own episode is read, since another process may have changed the stored one by now."""
        return self._whole_reply(replace(self._workspace.episodes.get(session.id), episode=session.executor.episode))

    def _whole_reply(self, stored: Stored) -> Reply:
        parts = [reply_of(part) for part in self._parts(stored)]
        return _joined(reply_of(stored), parts) if len(parts) > 1 else parts[0]

    def _parts(self, stored: Stored) -> list[Stored]:
        """Return the episodes of all the questions that came in one message with this one."""
        ids = stored.message.episodes if stored.message else [stored.id]
        return [stored if id == stored.id else self._workspace.episodes.get(id) for id in ids]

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


def _setup(question: Question, files: dict[str, str], agent: AgentSpec, bank: str) -> Setup:
    where = files | {"question": question.text}
    if question.product:
        where["product"] = question.product
    if question.exact:
        where["exact"] = "on"
        agent = replace(agent, reflection=False)  # Its memory is read only for an exact repeat.
    return Setup(TaskSpec(OWN_QUESTIONS, None, where), agent, seed=0, bank=bank)


def _unstored_reply(message: str, product: str | None, answer: str) -> Reply:
    return Reply(None, message, product, answer, None, (), False, None, None, None, message)


def _joined(reply: Reply, parts: Sequence[Reply]) -> Reply:
    """Return the reply to several questions, of which `reply` is one. It has no answer while any of them waits."""
    waiting = next((part for part in parts if part.request), None)
    whole = replace(waiting or reply, question=" ".join(part.question for part in parts), parts=tuple(parts))
    if waiting or all(part.answer is None for part in parts):
        return whole
    answers = [f"{part.question}\n{part.answer or 'Sorry, we have no answer to this.'}" for part in parts]
    return replace(
        whole,
        answer="\n\n".join(answers),
        sources=tuple(source for part in parts for source in part.sources),
        advised=all(part.advised for part in parts),
    )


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
        stored.message.text if stored.message else episode.task.goal,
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
