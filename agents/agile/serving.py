"""Answers calls to the chat API with a local model. Calls that wait at the same time are sampled together."""

import queue
import secrets
import threading
from concurrent.futures import Future
from dataclasses import replace

from agents.agile.turns import request_reply
from agents.episode import Sample
from agents.errors import UserError
from agents.models.chat_calls import ChatCall
from agents.models.chat_replies import ChatReply, reply_to
from agents.models.loaded import LoadedModel
from agents.models.request import CacheSlot, NeedTokens

_AT_ONCE = 32
_TOO_LONG = "The messages and the room for a reply exceed the model's maximum context length."


class ServedModel:
    """A thread of its own does the sampling, and ends with the program.

    Args:
        model: The weights that answer.
        chat: Whether to put messages into the chat template. An adapter that was trained without it reads plain text.
        max_tokens: The limit on a reply, besides a call's own. 0 is the usual one.
    """

    def __init__(self, model: LoadedModel, chat: bool, max_tokens: int) -> None:
        self._model, self._chat, self._max_tokens = model, chat, max_tokens
        self._waiting = queue.SimpleQueue[tuple[ChatCall, Future[ChatReply]]]()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, call: ChatCall) -> Future[ChatReply]:
        reply = Future[ChatReply]()
        self._waiting.put((call, reply))
        return reply

    def _work(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while len(batch) < _AT_ONCE and not self._waiting.empty():
                batch.append(self._waiting.get())
            try:
                samples = self._sample([call for call, _ in batch])
            except Exception as error:  # Later calls may still be served.
                for _, reply in batch:
                    reply.set_exception(UserError(f"The model failed: {error}"))
                continue
            for (call, reply), sample in zip(batch, samples, strict=True):
                if sample is None:
                    reply.set_exception(UserError(_TOO_LONG))
                else:
                    written = reply_to(call, sample.text, sample.cut_off)
                    reply.set_result(
                        replace(written, tokens_read=len(sample.prompt_ids), tokens_written=len(sample.ids))
                    )

    def _sample(self, calls: list[ChatCall]) -> list[Sample | None]:
        from agents.models.sampler import sample

        return self._model.using(lambda model: sample(model, list(map(self._request, calls))))

    def _request(self, call: ChatCall) -> NeedTokens:
        temperature = 1.0 if call.temperature is None else call.temperature
        seed = secrets.token_hex() if call.seed is None else str(call.seed)
        return replace(request_reply(call, None, CacheSlot(), temperature, seed, self._max_tokens), chat=self._chat)
