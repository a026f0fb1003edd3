"""A conversation in tau-bench's style: tools given as JSON schemas, and a user who must be asked for details.

Name it with `--world examples/library_desk.py:LibraryDesk`. A model or a person can play the user instead of `_user`.
"""

import random
from typing import Any, ClassVar

CARD = {"type": "integer", "description": "The number of the reader's card."}
READER = {"properties": {"card": CARD}, "required": ["card"]}
LOAN = {"properties": {"card": CARD, "title": {"type": "string"}}, "required": ["card", "title"]}


class LibraryDesk:
    _system_message = "You work at a library's desk. Ask for the reader's card number before you renew a loan."
    _tools: ClassVar[list[dict[str, Any]]] = [
        {"name": "loans", "description": "List a reader's loans.", "parameters": READER},
        {"name": "renew", "description": "Renew a loan.", "parameters": LOAN},
    ]

    def reset(self) -> None:
        self.card, self.titles = random.randint(100, 999), random.sample(["Emma", "Dracula", "Ulysses", "Walden"], 2)
        self.renewed: list[str] = []
        self.user_instruction = f"Have your loan of {self.titles[0]} renewed. Your card is number {self.card}."

    def _call(self, name: str, arguments: dict[str, Any]) -> object:
        if arguments["card"] != self.card:
            return "Error: there is no such card."
        if name == "renew":
            self.renewed.append(arguments["title"])
        return {"loans": sorted(self.titles), "renewed": self.renewed}

    def _user(self, message: str) -> str | None:
        """Optional: a script for the user. None ends the conversation."""
        if self.renewed:
            return None
        return f"It is {self.card}." if "card" in message.lower() else f"I would like to renew {self.titles[0]}."

    def get_reward(self) -> float:
        return float(self.renewed == self.titles[:1])
