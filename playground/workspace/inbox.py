"""Lets typed questions that ask the same thing wait as one item, which one answer resolves."""

import contextlib
from collections.abc import Sequence

from agents.errors import UserError
from agents.knowledge.matching import same_question
from agents.models.embedder import unit_vectors
from agents.words import gist
from playground.workspace import Workspace
from playground.workspace.episodes import Request
from playground.workspace.session import Session, Sessions

_SAME = 0.8
_CHECKED = 2
_LEAST_SIMILARITY = 0.6
"""A waiting question that is further away than this cosine is not worth the time of a check."""
_LATEST_COMPARED = 300
_LONGEST_COMPARED = 400
"""The models read only the start of a long text, so two of those must be equal to wait as one."""


def items(requests: Sequence[Request]) -> list[list[Request]]:
    """Return the requests that wait as one, item by item. Items and their requests are oldest first."""
    grouped: dict[int, list[Request]] = {}
    for request in requests:
        grouped.setdefault(request.item, []).append(request)
    return list(grouped.values())


def summary(item: Sequence[Request]) -> dict[str, object]:
    """Return an item as the command line and HTTP give it."""
    first, *rest = item
    alike = [{"id": request.episode, "question": request.question} for request in rest]
    return {"id": first.episode, "question": first.question, "bank": first.bank, "alike": alike}


def like_item(workspace: Workspace, session: Session) -> int | None:
    """Return the item that a typed question's request should join, if there is one.

    It is compared with each item's first request only, so that an item cannot drift from one matter to another.
    """
    if not session.executor.unanswered:
        return None
    question = session.executor.unanswered.question
    firsts = [item[0] for item in items(workspace.episodes.requests_beside(session.id))]
    for first in firsts:
        if gist(first.question).strip(" ?") == gist(question).strip(" ?"):
            return first.item
    firsts = [first for first in firsts[-_LATEST_COMPARED:] if len(first.question) <= _LONGEST_COMPARED]
    if not firsts or "exact" in session.setup.tasks.where or len(question) > _LONGEST_COMPARED:
        return None
    vectors = unit_vectors(workspace.embedder, [question, *(first.question for first in firsts)])
    similarities = vectors[1:] @ vectors[0]
    for index in (-similarities).argsort()[:_CHECKED].tolist():
        if similarities[index] >= _LEAST_SIMILARITY and same_question(question, firsts[index].question) >= _SAME:
            return int(firsts[index].item)
    return None


def resolve_alike(sessions: Sessions, id: int) -> None:
    """Answer or decline the requests that waited with an episode's, as that one was."""
    episodes = sessions.workspace.episodes
    alike = episodes.waiting_with(id)
    answer = episodes.get(id).episode.requests[-1].answer if alike else None
    if answer is None:
        return
    for request in alike:
        with contextlib.suppress(UserError):  # It has been answered meanwhile, or its files have gone and it waits on.
            if answer:
                sessions.get(request.episode).answer(answer, request.step, reflect=False)
            else:
                sessions.decline(request.episode, request.step)


def separate(workspace: Workspace, id: int) -> None:
    """Make a request an item of its own, so that it gets an answer of its own."""
    episodes = workspace.episodes
    if not any(request.episode == id for request in episodes.requests()):
        raise UserError(f"Request {id} is not waiting.")
    others = episodes.waiting_with(id)
    for request in others:
        episodes.set_item(request.episode, others[0].episode)
    episodes.set_item(id, id)
