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
from typing import Any, Literal
from urllib.parse import urlsplit

from agents.episode import Choice
from agents.errors import UserError

KEY_VARIABLE = "AGILE_API_KEY"
# Each role has its own, so that the key for one server is never sent to another.
ADVISER_KEY_VARIABLE = "AGILE_ADVISER_KEY"
JUDGE_KEY_VARIABLE = "AGILE_JUDGE_KEY"
TIMEOUT_SECONDS = 120.0
RETRIES = 3
MAX_TOKENS = 1024
Message = tuple[Literal["user", "assistant"], str]
_TOO_LONG = re.compile(r"context.{0,20}(?:length|size|window)|maximum context", re.IGNORECASE)


class EndpointError(UserError):
    """The server could not be reached, or refused."""


@dataclass(frozen=True)
class Reply:
    text: str
    choices: tuple[Choice, ...]
    """The tokens' log-probabilities, if the server gave them."""
    cut_off: bool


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
        self._logprobs = True
        self._limit = "max_tokens"
        self._warned = False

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
            base_url=self.url, api_key=key, default_headers=headers, timeout=self._timeout, max_retries=RETRIES
        )

    def chat(self, messages: Sequence[Message], temperature: float, seed: str) -> Reply | None:
        """None if the messages do not fit the model's context. An empty reply is asked for once more."""
        reply = self._request(messages, temperature, seed)
        if reply and not reply.text.strip() and not reply.cut_off:
            reply = self._request(messages, temperature, f"{seed}/again")
        return reply

    def _request(self, messages: Sequence[Message], temperature: float, seed: str, plain: bool = False) -> Reply | None:
        import openai

        with_logprobs, limit = self._logprobs and not plain, self._limit
        try:
            response = self._client.chat.completions.create(
                model=self.model,
                messages=[{"role": role, "content": text} for role, text in messages],
                temperature=temperature,
                seed=zlib.crc32(seed.encode()) >> 1,
                **{limit: MAX_TOKENS} | ({"logprobs": True} if with_logprobs else {}),
            )
            self._logprobs &= not plain  # Only now is it known that they were what the server refused.
            return self._noted(_read(response.choices[0]))
        except openai.APITimeoutError:
            problem = f"gave no reply within {self._timeout:g} s, {RETRIES + 1} times"
        except openai.APIConnectionError:
            problem = "cannot be reached. Is the server running?"
        except openai.APIStatusError as error:
            if error.status_code in (400, 413, 500) and _TOO_LONG.search(error.message):
                return None
            if error.param == limit == "max_tokens":  # The older name, which more servers know.
                self._limit = "max_completion_tokens"
                return self._request(messages, temperature, seed, plain)
            if error.status_code in (400, 403, 422) and with_logprobs:
                return self._request(messages, temperature, seed, plain=True)
            hints = {
                401: f" Check {self._key_variable}.",
                404: " Check the model's name, and that the URL ends in /v1.",
            }
            said = error.message.replace(self._key, "[key]") if self._key else error.message
            said = " ".join(said.split()).removeprefix(f"Error code: {error.status_code} - ")[:300].rstrip(".")
            problem = f"answered {error.status_code}: {said}.{hints.get(error.status_code, '')}"
        except (AttributeError, TypeError, IndexError, ValueError):
            problem = "did not answer with a chat completion. Check that the URL ends in /v1."
        # Raised outside the handlers, so that no traceback carries the server's own words, which may quote the key.
        raise EndpointError(f"The endpoint {self.url} {problem}")

    def _noted(self, reply: Reply) -> Reply:
        if reply.cut_off and not self._warned:
            self._warned = True
            logging.getLogger(__name__).warning(
                "%s was cut off, by a filter or at %s tokens. An unfinished command or answer counts as invalid.",
                self.model,
                MAX_TOKENS,
            )
        return reply


def _read(choice: Any) -> Reply:
    """A token may be part of a character, and the tokens may begin before the text, with a space or a thought."""
    text, tokens = choice.message.content or "", getattr(choice.logprobs, "content", None) or []
    data = text.encode(errors="replace")
    pieces = [bytes(token.bytes) if token.bytes else token.token.encode(errors="replace") for token in tokens]
    offset, choices = -b"".join(pieces).rfind(data), list[Choice]()
    for token, piece in zip(tokens if offset <= 0 else (), pieces, strict=False):
        if offset + len(piece) > 0:
            before = data[: max(offset, 0)].decode(errors="ignore")
            choices.append(Choice(len(choices), float(token.logprob), None, len(before)))
        offset += len(piece)
    return Reply(text, tuple(choices), choice.finish_reason in ("length", "content_filter"))
