"""A chat model behind an OpenAI-compatible endpoint, such as vLLM, llama.cpp or Ollama.

The key is read from the environment at each start and goes nowhere but the request's header.
"""

import logging
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from agents.errors import UserError
from agents.models.replies import Reply, failure_in, read_reply, server_words
from agents.models.tool_calls import split_tools
from agents.models.tool_messages import Message, request_fields
from agents.waiting import stop_if_abandoned, wait_for

KEY_VARIABLE = "AGILE_API_KEY"
# Each role has its own, so that the key for one server is never sent to another.
ADVISER_KEY_VARIABLE = "AGILE_ADVISER_KEY"
JUDGE_KEY_VARIABLE = "AGILE_JUDGE_KEY"
USER_KEY_VARIABLE = "AGILE_USER_KEY"
TIMEOUT_SECONDS = 120.0
RETRIES = 3
RATE_LIMIT_RETRIES = 30
"""More of them after a 429. The waits grow to 8 s, so these outlast a limit on requests per minute twice over."""
MAX_TOKENS = 1024
_TOO_LONG = re.compile(
    r"context.{0,20}(?:length|size|window)|maximum (?:context|model length)|(?:prompt|input) is too long"
    r"|input token count|`inputs`.{0,60}tokens",
    re.IGNORECASE,
)
_MALFORMED_CALL = re.compile(
    r"tool_use_failed|failed to call a function|pars\w+ (?:a |the )?tool.?call|tool.?call (?:parsing|validation) failed"
    r"|xml syntax error",
    re.IGNORECASE,
)
_NO_TOOLS = re.compile(
    r"(?:not support|unsupported|unrecognized|unknown (?:field|param)|not permitted|no endpoints).{0,60}"
    r"\b(?:tool|function.call)"
    r"|\b(?:tool|function.call).{0,60}(?:not (?:supported|enabled|allowed|permitted)|unsupported|requires)",
    re.IGNORECASE,
)
_REFUSALS = (400, 403, 422)
# What a request can do without, in the order in which each is given up when the server does not say which it refused.
_OPTIONAL = ("logprobs", "seed", "temperature")
_HINTS = {401: " Check {key}.", 404: " Check the model's name, and that the URL ends in /v1."}


class EndpointError(UserError):
    """The server could not be reached, or refused."""


class ContextTooLong(EndpointError):
    """The messages do not fit the context of the server's model."""


class MalformedCall(EndpointError):
    """The server could not read the tool call that its model wrote. That is the model's fault, and passes."""


@dataclass(frozen=True)
class _Failure:
    status: int
    words: str


def check_url(url: str) -> str:
    """The URL is stored with episodes, so it must hold no secret."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url or "?" in url:
        raise UserError("A server's URL cannot hold a password or a query. Keys go in the environment.")
    if not valid:
        raise UserError("A server's URL begins with http:// or https://, as in http://127.0.0.1:8000/v1.")
    return url.strip().rstrip("/")


class Endpoint:
    def __init__(
        self, url: str, model: str, key_variable: str = KEY_VARIABLE, timeout: float = TIMEOUT_SECONDS
    ) -> None:
        if not model.strip():
            raise UserError("Name the model that the endpoint serves.")
        self.url = check_url(url)
        self.model = model.strip()
        self._timeout = timeout
        self._key_variable = key_variable
        self._key = os.environ.get(key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{key_variable} holds a character that cannot be part of a key.")
        self._refused: frozenset[str] = frozenset()
        """The parts of a request that are no longer sent."""
        self._accepted: set[str] = set()
        """The parts that the server has taken before. One later failure does not take them out for good."""
        self._warnings: set[str] = set()

    @cached_property
    def _client(self) -> Any:
        """It retries a time-out, a 429 or a 5xx itself, with growing waits or as Retry-After says."""
        import openai

        # Left to itself, it would send the key, the account and the headers of OPENAI_* to whatever server was named.
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        names = ("OpenAI-Organization", "OpenAI-Project", *(name for name in custom if name.lower() != "authorization"))
        key = self._key or "none"
        headers: dict[str, Any] = dict.fromkeys(filter(None, names), openai.Omit()) | {"Authorization": f"Bearer {key}"}
        return openai.OpenAI(
            base_url=self.url,
            api_key=key,
            default_headers=headers,
            timeout=self._timeout,
            max_retries=RETRIES,
            http_client=openai.DefaultHttpxClient(event_hooks={"request": [lambda _: stop_if_abandoned()]}),
        )

    def chat(self, messages: Sequence[Message], temperature: float, seed: str, max_tokens: int = 0) -> Reply:
        """The model's reply. An empty one is asked for once more. `max_tokens` of 0 is the usual limit.

        Raises EndpointError, with the server's own words, whenever there is no reply.
        """
        limit = max_tokens or MAX_TOKENS
        reply = self._negotiate(messages, temperature, seed, limit)
        if not reply.text.strip() and not reply.cut_off:
            reply = self._negotiate(messages, temperature, f"{seed}/again", limit)
        if reply.cut_off:
            self._warn(f"was cut off, by a filter or at {limit:,} tokens. An unfinished command or answer is invalid.")
        return reply

    def _negotiate(self, messages: Sequence[Message], temperature: float, seed: str, limit: int | None) -> Reply:
        """Send a request, and again without each part of it that the server refuses."""
        refused = self._refused
        while isinstance(result := self._send(_request(messages, temperature, seed, limit, refused)), _Failure):
            if _MALFORMED_CALL.search(result.words):  # First, since its words may quote anything that the model wrote.
                raise MalformedCall(self._describe(result))
            if result.status in (*_REFUSALS, 413, 500) and _TOO_LONG.search(result.words):
                if limit is None or len(messages) > 2:
                    raise ContextTooLong(self._describe(result))
                limit = None  # Some servers count the room for the reply, and without a limit use what is left.
            elif part := _next_to_drop(result, refused, messages):
                refused |= {part}
            else:
                raise EndpointError(self._describe(result))
        self._refused |= refused - self._accepted  # Only now is it known that these were at fault.
        self._accepted |= set(_parts(messages)) - refused
        if "tool" in refused:
            self._warn("takes no `tools` on this server, so it reads them in its prompt.")
        if "temperature" in refused:
            self._warn("takes no temperature, so it samples at its own.")
        return result

    def _send(self, request: dict[str, Any]) -> Reply | _Failure:
        import openai

        completions = self._client.chat.completions  # Setting this up can take seconds, which are not the server's.
        try:
            response = wait_for(lambda: self._create(completions, request), self.url)
            if words := failure_in(response):
                return _Failure(200, words)
            return read_reply(response.choices[0], response.usage)
        except openai.APITimeoutError:
            problem = f"gave no reply within {self._timeout:g} s, {RETRIES + 1} times."
        except openai.APIConnectionError:
            problem = "cannot be reached. Is the server running?"
        except openai.APIStatusError as error:
            return _Failure(error.status_code, server_words(error.body) or error.response.text)
        except (AttributeError, TypeError, IndexError, ValueError):
            problem = "did not answer with a chat completion. Check that the URL ends in /v1."
        # Raised outside the handlers, so that no traceback carries the server's own words, which may quote the key.
        raise EndpointError(f"The endpoint {self.url} {problem}")

    def _create(self, completions: Any, request: dict[str, Any]) -> Any:
        import openai

        try:
            return completions.create(model=self.model, **request)
        except openai.RateLimitError as error:
            if error.code == "insufficient_quota":  # Waiting does not pay a bill.
                raise
        self._warn("is rate-limited. Waiting for the limit to lift.")
        patient = self._client.with_options(max_retries=RATE_LIMIT_RETRIES)
        return patient.chat.completions.create(model=self.model, **request)

    def _describe(self, failure: _Failure) -> str:
        words = failure.words.replace(self._key, "[key]") if self._key else failure.words
        words = " ".join(words.split())[:500].rstrip(".") or "it gave no reason"
        hint = _HINTS.get(failure.status, "").format(key=self._key_variable)
        return f"The endpoint {self.url} answered {failure.status}: {words}.{hint}"

    def _warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            logging.getLogger(__name__).warning("%s %s", self.model, text)


def _request(
    messages: Sequence[Message], temperature: float, seed: str, limit: int | None, refused: frozenset[str]
) -> dict[str, Any]:
    if "system" in refused and messages[0][0] == "system":
        messages = [("user", f"{messages[0][1]}\n{messages[1][1]}"), *messages[2:]]
    fields: dict[str, Any] = {"logprobs": True, "seed": zlib.crc32(seed.encode()) >> 1, "temperature": temperature}
    if limit:  # More servers know the older name.
        fields["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] = limit
    sent = {name: value for name, value in fields.items() if name not in refused}
    return sent | request_fields(messages, native="tool" not in refused)


def _parts(messages: Sequence[Message]) -> list[str]:
    """Return the parts of a request with these messages that it could do without."""
    parts = [*_OPTIONAL, "max_tokens"]
    if messages[0][0] == "system":
        parts.append("system")
    if split_tools(messages[0][1])[0]:
        parts.append("tool")
    return parts


def _next_to_drop(failure: _Failure, refused: frozenset[str], messages: Sequence[Message]) -> str | None:
    """Return the part of the request that the server's words name, or else the next optional one."""
    left = [part for part in _parts(messages) if part not in refused]
    if "tool" in left and failure.status in (*_REFUSALS, 404, 500) and _NO_TOOLS.search(failure.words):
        return "tool"
    words = re.sub("roles must alternate|developer instruction", "system", failure.words.lower())
    named = [part for part in left if part != "tool" and part in words] if failure.status in (*_REFUSALS, 500) else []
    unnamed = [part for part in left if part in _OPTIONAL] if failure.status in _REFUSALS else []
    return next(iter(named + unnamed), None)
