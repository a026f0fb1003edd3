"""Reads what an OpenAI-compatible server sends back: a reply, or the reason why there is none."""

import json
from dataclasses import dataclass
from typing import Any

from agents.episode import Choice
from agents.models.tool_calls import make_call, write_calls


@dataclass(frozen=True)
class Reply:
    text: str
    choices: tuple[Choice, ...]
    """The tokens' log-probabilities, if the server gave them."""
    cut_off: bool
    message: str
    """The whole message as JSON, with fields that only its server knows, such as its reasoning or a signature."""
    usage: tuple[int, ...] = ()
    """The tokens that were read and written, if the server said."""


def read_reply(choice: Any, usage: Any = None) -> Reply:
    """A token may be part of a character, and the tokens may begin before the text, with a space or a thought."""
    text, tokens = _text(choice.message.content), getattr(choice.logprobs, "content", None) or []
    if made := getattr(choice.message, "tool_calls", None):
        calls = [make_call(each.function.name, each.function.arguments) for each in made]
        text, tokens = f"{text}\n{write_calls(calls)}".lstrip(), []
    tokens = [] if any(token.logprob is None for token in tokens) else tokens
    data = text.encode(errors="replace")
    pieces = [bytes(token.bytes) if token.bytes else token.token.encode(errors="replace") for token in tokens]
    offset, choices = -b"".join(pieces).rfind(data), list[Choice]()
    for token, piece in zip(tokens if offset <= 0 else (), pieces, strict=False):
        if offset + len(piece) > 0:
            before = data[: max(offset, 0)].decode(errors="ignore")
            choices.append(Choice(len(choices), float(token.logprob), None, len(before)))
        offset += len(piece)
    cut_off = choice.finish_reason in ("length", "model_length", "content_filter")
    counts = getattr(usage, "prompt_tokens", None), getattr(usage, "completion_tokens", None)
    known = tuple(count for count in counts if isinstance(count, int))
    return Reply(text, tuple(choices), cut_off, _as_json(choice.message), known if len(known) == 2 else ())


def _as_json(message: Any) -> str:
    """Empty fields are left out, since servers refuse some, such as `refusal`, that they send themselves."""
    fields = message.model_dump(exclude_unset=True, warnings=False)
    filled = {name: value for name, value in fields.items() if value not in (None, [])}
    return json.dumps({"role": "assistant", "content": None} | filled)


def failure_in(response: Any) -> str:
    """The server's words, if a response with the status 200 reports a failure."""
    first = next(iter(getattr(response, "choices", None) or ()), None)
    if error := getattr(response, "error", None) or getattr(first, "error", None):
        return server_words(error)
    if first is None:
        return server_words(getattr(response, "message", None) or getattr(response, "detail", None))
    failed = first.finish_reason in ("error", "abort", "aborted", "cancelled", "insufficient_system_resource")
    return f"it broke off its reply ({first.finish_reason})" if failed else ""


def _text(content: Any) -> str:
    """The content may be a list of chunks, of which the model's thinking is no part of its reply."""
    if isinstance(content, list):
        return "".join(map(_text, content))
    if isinstance(content, dict):
        return _text(content.get("text")) if content.get("type", "text") in ("text", "output_text") else ""
    return str(content or "")


def server_words(body: object) -> str:
    """The message in an error's body, with the field that it names. Each server nests it in its own way."""
    if isinstance(body, list):
        return "; ".join(filter(None, map(server_words, body)))
    if not isinstance(body, dict):
        return str(body or "")
    inner = (server_words(body.get(key)) for key in ("message", "msg", "detail", "error"))
    if not (words := next(filter(None, inner), "")):
        return json.dumps(body, ensure_ascii=False) if body else ""
    location = body.get("loc")
    notes = [body.get("param") or (location[-1] if isinstance(location, list) and location else None), body.get("code")]
    unsaid = [note for note in notes if isinstance(note, str) and note not in words]
    return f"{words} ({', '.join(unsaid)})" if unsaid else words
