"""Asks and teaches an agent, as the commands `ask` and `inbox` do."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from agents.memory.entry import Entry
from agents.specs import AgentSpec
from agents.validation import parse
from agents.worlds import OWN_QUESTIONS
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant, Reply, reply_of
from playground.workspace.inbox import items
from playground.workspace.models import shared_models
from playground.workspace.session import Sessions
from playground.workspace.setup import APP_AGENT, DEFAULT_BANK


class Helpdesk:
    """An agent with a memory bank that lasts. Its model loads at the first question."""

    def __init__(
        self,
        bank: str = DEFAULT_BANK,
        *,
        products: Path | str | None = None,
        documents: Sequence[Path | str] | Path | str = (),
        home: Path | str | None = None,
        **options: Any,
    ) -> None:
        """
        Args:
            bank: The memory bank's name. It is made if need be.
            products: A table of products, in place of any that is kept with the bank.
            documents: Files or folders, beside those that are kept with the bank. A table is an FAQ.
            home: The workspace. Default: the app's.
            options: Those of `ask`, with underscores: `model`, `endpoint`, `ask_below` and so on.
        """
        self._workspace, self._bank = Workspace(Path(home) if home else None), bank
        self._agent = parse(AgentSpec, asdict(APP_AGENT) | {"mode": None} | options)
        self._agent.refuse_unused(OWN_QUESTIONS)
        self._assistant = Assistant(Sessions(self._workspace, shared_models()))
        files = [Path(each) for each in ([documents] if isinstance(documents, str | Path) else documents)]
        known = self._assistant.knowledge(bank)
        self._knowledge = self._assistant.with_files(known, Path(products) if products else None, files)

    def ask(self, question: str, product: str | None = None, conversation: str | None = None) -> Reply:
        """The reply has either an `answer` with its `sources`, or the id of a `request` that waits for you.

        A follow-up is read after the bank's latest question. To keep customers apart, give each a `conversation`.
        """
        return self._assistant.ask(question, self._bank, product, self._knowledge, self._agent, conversation)

    def reply(self, id: int) -> Reply:
        """Return what has come of a question by now."""
        return self._assistant.reply(id)

    def inbox(self) -> list[Reply]:
        """This bank's requests that wait, oldest first. Like requests are one, with the others' words in `alike`."""
        episodes = self._workspace.episodes
        return [
            replace(reply_of(episodes.get(first.episode)), alike=tuple(request.question for request in rest))
            for first, *rest in items(episodes.requests())
            if first.bank == self._bank
        ]

    def answer(self, request: int, text: str) -> Reply:
        """Answer a request, or decline it with empty text. The reply has the `lesson` that was drawn, if any."""
        self._workspace.check_not_in_use(request)
        return self._assistant.answer(request, text)

    def correct(self, id: int, text: str) -> Reply:
        """Give the right answer to the question of the reply `id`. It holds from now on."""
        self._workspace.check_not_in_use(id)
        return self._assistant.correct(id, text)

    def entries(self) -> list[Entry]:
        """Return the bank's advice and lessons, newest first."""
        return self._workspace.bank(self._bank).entries.newest()

    def edit(self, entry: int, *, question: str | None = None, answer: str | None = None) -> Entry:
        """Reword a memory entry, and return it. The lessons that rest on edited advice alone go out of use.

        Args:
            entry: The `id` of one of `entries()`, or the `entry` of a reply's source.
            question: The new question of advice, by which it is found.
            answer: The new answer of advice, or the new text of a lesson.
        """
        entries = self._workspace.bank(self._bank).entries
        with entries.writing() as writer:
            writer.edit(entry, answer, question)
        return entries.get(entry)[entry]
