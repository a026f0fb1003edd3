"""Asking and teaching over HTTP, as JSON. It is behind the same checks and the same login as the page."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agents.errors import UserError
from agents.validation import parse
from playground.ui.access import Access
from playground.workspace import Workspace
from playground.workspace.assistant import Assistant
from playground.workspace.inbox import items, summary
from playground.workspace.setup import DEFAULT_BANK

_MAX_BODY_BYTES = 1_000_000


@dataclass(frozen=True)
class _Question:
    question: str
    bank: str = DEFAULT_BANK
    product: str | None = None
    conversation: str | None = None
    follows_latest: bool = False
    """Whether, without a `conversation`, the bank's latest question is the turn before, as on the command line."""


@dataclass(frozen=True)
class _Id:
    id: int


@dataclass(frozen=True)
class _Answer:
    id: int
    text: str


def routes(access: Access, workspace: Workspace, assistant: Assistant, answered: Callable[[int], None]) -> list[Route]:
    """`answered` is told of each episode whose request has had its answer."""

    def ask(body: Any) -> object:
        asked = parse(_Question, body, "The body")
        workspace.bank(asked.bank, create=False)
        conversation = asked.conversation or (None if asked.follows_latest else "")
        return asdict(assistant.ask(asked.question, asked.bank, asked.product, conversation=conversation))

    def reply(body: Any) -> object:
        return asdict(assistant.reply(parse(_Id, body, "The body").id))

    def inbox(body: Any) -> object:
        return [summary(item) for item in items(workspace.episodes.requests())]

    def answer(body: Any) -> object:
        given = parse(_Answer, body, "The body")
        reply = assistant.answer(given.id, given.text)
        answered(given.id)
        return asdict(reply)

    def correct(body: Any) -> object:
        given = parse(_Answer, body, "The body")
        return asdict(assistant.correct(given.id, given.text))

    def route(name: str, method: str, work: Callable[[Any], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            if not access.admits_header(request.headers.get("authorization", "")):
                return JSONResponse({"error": "Log in."}, 401, {"WWW-Authenticate": 'Basic realm="AGILE Playground"'})
            try:
                body = await _read_body(request) if method == "POST" else None
                return JSONResponse(await run_in_threadpool(work, body))
            except UserError as error:
                return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 400)

        return Route(f"/api/{name}", endpoint, methods=[method])

    posts = {"ask": ask, "reply": reply, "answer": answer, "correct": correct}
    return [route("inbox", "GET", inbox), *(route(name, "POST", work) for name, work in posts.items())]


async def _read_body(request: Request) -> Any:
    if not 0 < int(request.headers.get("content-length", "0")) <= _MAX_BODY_BYTES:
        raise UserError(f"The body must be JSON of up to {_MAX_BODY_BYTES:,} bytes, with its Content-Length.")
    try:
        return await request.json()
    except (ValueError, RecursionError) as error:
        raise UserError("The body is not valid JSON.") from error
