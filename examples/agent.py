"""A whole agent, written with the openai client alone. Train it with `train --world examples/agent.py:solve`.

It runs a shop's order desk. With `--data FILE`, a task is a row with a `request`, its `order` and the right `tool`.
"""

import json
import random
from typing import Any

from openai import OpenAI

TOOLS = {
    "track": "Say where a parcel is.",
    "cancel": "Stop an order.",
    "refund": "Give money back.",
}
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
EXAMPLE = {"id": "example", "type": "function", "function": {"name": "track", "arguments": '{"order": 12}'}}
BEGINNING: list[Any] = [
    {"role": "system", "content": "You run an order desk. Call the one tool that the customer needs."},
    {"role": "user", "content": "Where is order 12?"},
    {"role": "assistant", "tool_calls": [EXAMPLE]},
    {"role": "tool", "tool_call_id": "example", "content": "Done."},
    {"role": "assistant", "content": "It is on its way."},
]
REQUESTS = {
    "track": [
        "Has order {} been sent yet?",
        "When will order {} arrive?",
        "I am still waiting for order {}. Any news?",
        "Can you tell me how far order {} has got?",
        "Is order {} on its way?",
        "What day should I expect order {}?",
        "Where is my parcel from order {}?",
        "Has order {} left the warehouse?",
    ],
    "cancel": [
        "Please cancel order {}.",
        "I placed order {} by mistake. Do not send it.",
        "Stop order {}, I have changed my mind.",
        "I no longer need order {}, so call it off.",
        "Do not ship order {} after all.",
        "I want to cancel order {} before it leaves.",
        "Could you cancel order {} for me?",
        "I have changed my mind about order {}. Do not send it.",
    ],
    "refund": [
        "Order {} came broken. I want my money back.",
        "Please refund order {}.",
        "I sent order {} back. Repay me, please.",
        "Order {} does not work, so return what I paid.",
        "I was charged for order {} and it is faulty. Money back, please.",
        "Can I have a refund for order {}? It is damaged.",
        "Order {} is the wrong size. Please give me my money back.",
        "I would like a refund on order {}.",
    ],
}
WORDINGS = {"train": slice(0, 4), "valid": slice(4, 6), "test": slice(6, 8)}


def made_up_task(seed: int, split: str) -> dict[str, Any]:
    """Each split has wordings of its own."""
    rng = random.Random(seed)
    tool, order = rng.choice(list(REQUESTS)), rng.randint(100, 999)
    wordings = REQUESTS[tool][WORDINGS[split]]
    return {"request": rng.choice(wordings).format(order), "order": order, "tool": tool}


def run_tool(name: str, arguments: dict[str, Any], task: dict[str, Any]) -> str:
    if name not in TOOLS:
        return f"Error: there is no tool {name}."
    if arguments.get("order") != task["order"]:
        return "Error: that is not this customer's order."
    return "Done."


def solve(task: dict[str, Any], base_url: str) -> float:
    """Serve one customer, and return 1 if the right tool was used. After an error the model gets a second try."""
    if "request" not in task:
        task = made_up_task(task["seed"], task["split"])
    client = OpenAI(base_url=base_url, api_key="unused")
    tools: Any = [
        {"type": "function", "function": {"name": name, "description": about, "parameters": ORDER}}
        for name, about in TOOLS.items()
    ]
    messages: list[Any] = [*BEGINNING, {"role": "user", "content": task["request"]}]
    for _ in range(2):
        response = client.chat.completions.create(
            model="any", messages=messages, tools=tools, tool_choice="required", max_tokens=24
        )
        message: Any = response.choices[0].message
        if not message.tool_calls:
            return 0.0
        call = message.tool_calls[0]
        result = run_tool(call.function.name, json.loads(call.function.arguments), task)
        if result == "Done.":
            return float(call.function.name == task["tool"])
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return 0.0
