"""The one app that may run on a workspace: its claim, its address, and calls of its HTTP API."""

import contextlib
import http.client
import json
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
from filelock import FileLock, Timeout

from agents.errors import UserError
from agents.files import write_atomically

LOGIN_VARIABLE = "AGILE_LOGIN"


class RunningApp:
    """The app claims a workspace through this, and commands use the models that it has loaded."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._lock_file = home / "app.lock"
        self._address_file = home / "app.address"

    def claim(self) -> None:
        """Take the workspace for this process. Two apps could save over each other's episodes."""
        try:
            self._claim = FileLock(self._lock_file).acquire(timeout=0)
            self._address_file.unlink(missing_ok=True)  # Another program may have that port by now.
        except Timeout as error:
            raise UserError(
                f"Another app is using the workspace {self._home}. Open its page, stop it, or name another --home."
            ) from error
        except OSError as error:
            raise UserError(
                f"The app cannot write to the workspace {self._home}: {error.strerror}. Copy it to a folder that you "
                "can write to, and name that with --home."
            ) from error

    def is_running(self) -> bool:
        try:
            FileLock(self._lock_file).acquire(timeout=0).lock.release()
        except Timeout:
            return True
        return False

    def note_address(self, url: str) -> None:
        """Tell commands where the app that has claimed the workspace listens."""
        write_atomically(self._address_file, json.dumps([url, socket.gethostname(), os.getpid()]))

    def address(self) -> str | None:
        """Return the address of the app, if one is running on this workspace and on this computer."""
        try:
            url, computer, process = json.loads(self._address_file.read_bytes())
        except (OSError, ValueError):
            return None
        if computer == socket.gethostname() and psutil.pid_exists(process) and self.is_running():
            return str(url)
        return None

    def post(self, name: str, body: Mapping[str, object]) -> Any:
        """Return the app's reply to a call of `/api/NAME`, or None if no app takes the call. Nothing was done then."""
        address = self.address()
        if not address:
            return None
        headers = {"Authorization": f"Bearer {os.environ.get(LOGIN_VARIABLE, '')}".encode()}
        with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
            try:
                connection.connect()
            except OSError:
                return None
            try:
                connection.request("POST", f"/api/{name}", json.dumps(body), headers)
                response = connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException) as error:
                raise UserError(f"The app at {address} stopped before it replied. See `inbox list`.") from error
        if response.status == http.HTTPStatus.UNAUTHORIZED:
            return None
        if response.status == http.HTTPStatus.BAD_REQUEST:
            raise UserError(json.loads(content)["error"])
        if response.status != http.HTTPStatus.OK:
            raise UserError(f"The app at {address} failed: {response.reason}. Its terminal has the cause.")
        return json.loads(content)
