"""Calls to `appworld serve environment`. It holds one game, so whoever wants it for another must set that up anew."""

import contextlib
import hashlib
import json
import os
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from agents.errors import UserError
from agents.files import cache_folder
from agents.models.endpoint import check_url

URL_VARIABLE = "AGILE_APPWORLD_URL"
_SECONDS = 150  # The server stops a block after 100.


class Server:
    def __init__(self) -> None:
        if not (url := os.environ.get(URL_VARIABLE)):
            raise UserError(f"Start `appworld serve environment`, and set {URL_VARIABLE} to its address.")
        self.url = check_url(url)

    @contextlib.contextmanager
    def turn(self, state: str) -> Iterator[tuple[bool, Path]]:
        """Hold the server against this computer's other games. Gives whether it is in `state`, and the file that says.

        The file is emptied, so a turn that fails leaves the server in no known state.
        """
        cache_folder().mkdir(parents=True, exist_ok=True)
        note = cache_folder() / f"appworld-{hashlib.sha256(self.url.encode()).hexdigest()[:16]}"
        with FileLock(note.with_suffix(".lock")):
            current = note.is_file() and note.read_text() == state
            note.write_text("")
            yield current, note

    def post(self, route: str, **fields: Any) -> Any:
        request = urllib.request.Request(
            f"{self.url}/{route}", json.dumps(fields).encode(), {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=_SECONDS) as reply:
                return json.load(reply)["output"]
        except urllib.error.HTTPError as error:
            problem = f"answered {error.code} to /{route}. Its own log says why."
        except OSError as error:
            problem = f"cannot be reached ({getattr(error, 'reason', error)}). Is it running?"
        except (ValueError, KeyError, TypeError):
            problem = "is not `appworld serve environment`."
        raise UserError(f"The AppWorld server {self.url} {problem}")
