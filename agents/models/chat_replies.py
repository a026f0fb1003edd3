"""Answers a call to the chat API: from what a model wrote to an HTTP response, whole or streamed."""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from agents.errors import UserError
from agents.models.chat_calls import ChatCall, read_call
from agents.models.tool_calls import ToolCall, read_calls, write_calls

_HEARTBEAT_SECONDS = 2.0
_UNLIMITED_SECONDS = 300.0
_MAX_BODY_BYTES = 20_000_000


@dataclass(frozen=True)
class ChatReply:
    said: str
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    tokens_read: int = 0
    tokens_written: int = 0

    @property
    def text(self) -> str:
        """The reply as `read_call` reads it when a later request repeats it."""
        return f"{self.said}\n{write_calls(self.calls)}".strip()


def reply_to(call: ChatCall, written: str, cut_off: bool) -> ChatReply:
    """Return what the caller gets of a model's text. A tool call that cannot be read is left as words."""
    for stop in call.stop:
        written, found, _ = written.partition(stop)
        cut_off = cut_off and not found
    if call.tools:
        said, calls = read_calls(written, call.tools)
        if calls and all(each.name and isinstance(each.arguments, dict) for each in calls):
            return ChatReply(said, tuple(calls))
    return ChatReply(written.strip(), cut_off=cut_off)


async def answer(request: Request, submit: Callable[[ChatCall], "Future[ChatReply]"]) -> Response:
    """Handle a request for a chat completion.

    Args:
        request: The HTTP request.
        submit: Passes the call to whoever answers it. The future may end with a UserError, which refuses the call.
    """
    try:
        call = read_call(await _json_body(request))
        reply = asyncio.wrap_future(submit(call))
        await asyncio.wait([reply], timeout=_patience(request))
        if reply.done():
            reply.result()
    except UserError as error:
        return refusal(str(error), 400)
    return StreamingResponse(_body(call, reply), media_type="text/event-stream" if call.stream else "application/json")


def _patience(request: Request) -> float:
    """Return how long the status can be held back, in case the call is refused. The openai client says its limit."""
    limit = re.fullmatch(r"\d{1,9}(\.\d*)?", request.headers.get("x-stainless-read-timeout", ""))
    if limit:
        return float(limit[0]) / 2
    return _UNLIMITED_SECONDS if "x-stainless-lang" in request.headers else _HEARTBEAT_SECONDS


def refusal(message: str, status: int) -> Response:
    return JSONResponse(_error(message), status)


def _error(message: str) -> dict[str, Any]:
    return {"error": {"message": message.encode(errors="replace").decode(), "type": "invalid_request_error"}}


async def _json_body(request: Request) -> object:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > _MAX_BODY_BYTES:
            raise UserError(f"The request has more than {_MAX_BODY_BYTES:,} bytes.")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError("The request's body is not valid JSON.") from error


async def _body(call: ChatCall, pending: "asyncio.Future[ChatReply]") -> AsyncIterator[str]:
    """Yield blank lines until the reply has come. Both forms allow those, and they keep the client from timing out."""
    while not pending.done():
        yield "\n"
        await asyncio.wait([pending], timeout=_HEARTBEAT_SECONDS)
    try:
        reply = pending.result()
        documents = list(_chunks(call, reply)) if call.stream else [_completion(call, reply)]
    except UserError as error:
        documents = [json.dumps(_error(str(error)))]
    if call.stream:
        yield "".join(f"data: {each}\n\n" for each in (*documents, "[DONE]"))
    else:
        yield documents[0]


def _completion(call: ChatCall, reply: ChatReply) -> str:
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "message": _message(call, reply), "finish_reason": _finish_reason(reply)}
    fields = _header(call, reply) | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}
    return ChatCompletion.model_validate(fields).model_dump_json(exclude_unset=True)


def _chunks(call: ChatCall, reply: ChatReply) -> Iterator[str]:
    """Yield a stream's chunks. The whole message comes in the first."""
    from openai.types.chat import ChatCompletionChunk

    message = _message(call, reply)
    for index, made in enumerate(message.get("tool_calls", ())):
        made["index"] = index
    parts: list[dict[str, Any]] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(reply)}]},
    ]
    if call.streams_usage:
        parts.append({"choices": [], "usage": _usage(reply)})
    header = _header(call, reply) | {"object": "chat.completion.chunk"}
    for part in parts:
        yield ChatCompletionChunk.model_validate(header | part).model_dump_json(exclude_unset=True)


def _header(call: ChatCall, reply: ChatReply) -> dict[str, Any]:
    return {"id": f"chatcmpl-{_fingerprint(call, reply)}", "created": int(time.time()), "model": call.model}


def _fingerprint(call: ChatCall, reply: ChatReply) -> str:
    """Ids depend on the conversation alone, since an agent may quote them in its next prompt, and must replay alike."""
    return hashlib.sha256(repr((call.earlier, call.prompt, reply.text)).encode()).hexdigest()[:8]


def _message(call: ChatCall, reply: ChatReply) -> dict[str, Any]:
    if not reply.calls:
        return {"role": "assistant", "content": reply.said}
    calls = []
    for number, each in enumerate(reply.calls):
        function = {"name": each.name, "arguments": json.dumps(each.arguments)}
        calls.append({"id": f"call_{_fingerprint(call, reply)}{number}", "type": "function", "function": function})
    return {"role": "assistant", "content": reply.said or None, "tool_calls": calls}


def _finish_reason(reply: ChatReply) -> str:
    if reply.calls:
        return "tool_calls"
    return "length" if reply.cut_off else "stop"


def _usage(reply: ChatReply) -> dict[str, int]:
    read, written = reply.tokens_read, reply.tokens_written
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
