"""A model that plays the user in a conversation, as in tau-bench."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from agents.errors import require
from agents.files import cache_folder, write_atomically, writing
from agents.models.endpoint import USER_KEY_VARIABLE, Endpoint, check_url
from agents.models.tool_messages import Message

USER_URL, USER_MODEL = USER_FILTERS = ("user_url", "user_model")
GOODBYE = "###STOP###"
"""A user who writes this has ended the conversation."""
GREETING = "Hello! How can I help you?"
_ROLE = (
    "You are a customer who is talking to an agent. Write only your own next message, and keep it short. Give no more "
    "than you are asked for, and make up nothing that your instructions do not say. When you have what you came for, "
    f"or cannot get it, write {GOODBYE} and nothing else.\n\nYour instructions: "
)


@dataclass(frozen=True)
class ModelUser:
    url: str
    model: str

    @cached_property
    def _endpoint(self) -> Endpoint:
        return Endpoint(self.url, self.model, USER_KEY_VARIABLE)

    def reply(self, instruction: str, conversation: Sequence[str]) -> str:
        """Return the user's next words. `conversation` has those of the agent and the user in turn, the agent first."""
        messages: list[Message] = [("system", _ROLE + instruction)]
        for number, words in enumerate(conversation):  # To this model, the agent is the one who prompts.
            messages.append(("assistant" if number % 2 else "user", words or "(silence)"))
        return self._endpoint.chat(messages, 0.0, instruction).text.rpartition("</think>")[2].strip()

    def opening(self, instruction: str) -> str:
        """Return the user's first words. They are kept, so that all rollouts and replays of a task begin alike."""
        key = hashlib.sha256(repr((self.url, self.model, instruction)).encode()).hexdigest()[:32]
        file = cache_folder() / "openings" / f"{key}.txt"
        if not file.exists():
            words = self.reply(instruction, [GREETING])
            require(bool(words), f"{self.model}, which plays the user, has given an empty first message.")
            with writing(file):
                file.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(file, words)
        return file.read_text(encoding="utf-8")


def model_user(where: Mapping[str, str]) -> ModelUser | None:
    """Return the model that the filters name as the user, if they name one."""
    url, model = where.get(USER_URL), where.get(USER_MODEL)
    if not (url or model):
        return None
    require(bool(url and model), f"A model that plays the user needs both {USER_URL} and {USER_MODEL}.")
    return ModelUser(check_url(str(url)), str(model))
