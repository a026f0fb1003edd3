"""The chat API that a user's agents call. It is one server on loopback, with a secret address for each rollout."""

import functools
import secrets
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agents.models.chat_calls import ChatCall
from agents.models.chat_replies import ChatReply, answer, refusal

Submit = Callable[[ChatCall], Future[ChatReply]]
_KEEP_ALIVE_SECONDS = 3600
_starting = threading.Lock()
_rollouts: dict[str, Submit] = {}


def open_address(submit: Submit) -> str:
    """Return a new base URL, whose calls go to `submit`."""
    with _starting:
        port = _port()
    secret = secrets.token_urlsafe(16)
    _rollouts[secret] = submit
    return f"http://127.0.0.1:{port}/{secret}/v1"


def close_address(url: str) -> None:
    _rollouts.pop(url.split("/")[-2], None)


@functools.cache
def _port() -> int:
    """Start the server, in a thread that ends with the program."""
    listening = socket.create_server(("127.0.0.1", 0), backlog=1024)
    routes = [Route("/{secret}/v1/chat/completions", _complete, methods=["POST"])]
    routes.append(Route("/{path:path}", _unknown, methods=["GET", "POST"]))
    config = uvicorn.Config(
        Starlette(routes=routes),
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    threading.Thread(target=uvicorn.Server(config).run, args=([listening],), daemon=True).start()
    return int(listening.getsockname()[1])


async def _complete(request: Request) -> Response:
    submit = _rollouts.get(request.path_params["secret"])
    if submit is None:
        return refusal("That rollout is over. Make a new client from the base_url of each task.", 404)
    return await answer(request, submit)


async def _unknown(request: Request) -> Response:
    return refusal("Only chat completions are served here, at base_url + /chat/completions.", 404)
