"""Lets a command use the models that the workspace's running app has loaded, through that app's HTTP API."""

import contextlib
import http.client
import json
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from agents.errors import UserError
from playground.workspace import Workspace

LOGIN_VARIABLE = "AGILE_LOGIN"


def post_to_app(workspace: Workspace, name: str, body: Mapping[str, object]) -> Any:
    """Return the app's reply to a call of `/api/NAME`, or None if no app takes the call. Nothing was done then."""
    address = workspace.app_address()
    if not address:
        return None
    login = os.environ.get(LOGIN_VARIABLE, "")
    with contextlib.closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        try:
            connection.connect()
        except OSError:
            return None
        try:
            connection.request("POST", f"/api/{name}", json.dumps(body), {"Authorization": f"Bearer {login}".encode()})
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
