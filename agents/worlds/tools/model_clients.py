"""What a game's process does about the clients with which a user's code calls a model."""

import importlib
import os
import sys
import traceback
from typing import Any

from agents.proxies import bypass_proxy


def prepare_for_agents() -> None:
    """Let an agent reach our endpoint with no key and no proxy, and do once what every rollout would repeat."""
    os.environ.setdefault("OPENAI_API_KEY", "unused")
    bypass_proxy("127.0.0.1")
    importlib.import_module("openai.resources.chat")  # The client imports this at its first call, which takes a second.


def calling_client() -> Any:
    """Return the `openai` client whose request has led to this call, or None."""
    client_class = getattr(sys.modules.get("openai"), "OpenAI", ())
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__") == "openai._base_client":
            owner = frame.f_locals.get("self")
            if isinstance(owner, client_class):
                return owner
    return None


def close_idle_connections(client: Any) -> None:
    """Close the connections that an `openai` client keeps between calls. It opens another when it needs one."""
    http = client._client
    for transport in filter(None, (http._transport, *http._mounts.values())):
        transport.close()
