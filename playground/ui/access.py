"""Who may reach the app: its address, its login, and the Host and Origin of each request."""

import base64
import hmac
import ipaddress
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agents.errors import UserError
from agents.proxies import bypass_proxy
from playground.workspace.running_app import LOGIN_VARIABLE

MAX_UPLOAD_BYTES = 200 * 10**6
_SHORTEST_PASSWORD = 8


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _address(name)) and address.is_loopback)


@dataclass
class Access:
    host: str = "127.0.0.1"
    port: int = 7860
    share: bool = False
    share_url: str | None = None

    def __post_init__(self) -> None:
        self.host = self.host.strip("[]").lower()
        self._login = os.environ.get(LOGIN_VARIABLE, "")
        user, _, password = self._login.partition(":")
        if (self.remote or self._login) and not (user and len(password) >= _SHORTEST_PASSWORD):
            need = "--share, and any --host but loopback, need a login. " * self.remote
            raise UserError(
                f"{need}Set {LOGIN_VARIABLE} to USER:PASSWORD, the password of {_SHORTEST_PASSWORD} characters or more."
            )

    @property
    def remote(self) -> bool:
        return self.share or not _is_loopback(self.host)

    @property
    def _bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def url(self) -> str:
        return f"http://{self._bracketed}:{self.port}"

    def launch_options(self, routes: Sequence[Route] = ()) -> dict[str, Any]:
        return {
            "server_name": self._bracketed,
            "server_port": self.port,
            "share": self.share,
            "auth": self._admits if self._login else None,
            "max_file_size": MAX_UPLOAD_BYTES,
            "enable_monitoring": False,
            "mcp_server": False,
            "app_kwargs": {"middleware": self.middleware(), "routes": list(routes)},
        }

    def middleware(self) -> list[Middleware]:
        """Return what checks the Host and the Origin of each request."""
        return [Middleware(_Guard, self)]

    def bypass_proxy(self) -> None:
        """Gradio asks for its own page as it starts, and would do so through a proxy that the environment names."""
        bypass_proxy("localhost", self.host)

    def _admits(self, user: str, password: str) -> bool:
        return hmac.compare_digest(f"{user}:{password}".encode(), self._login.encode())

    def admits_header(self, authorization: str) -> bool:
        """The same login, as HTTP's basic authentication or as an API key."""
        login, given = self._login.encode(), authorization.encode("latin-1")
        forms = (b"Basic " + base64.b64encode(login), b"Bearer " + login)
        return not login or any(hmac.compare_digest(given, form) for form in forms)

    def refusal(self, headers: Headers) -> str | None:
        """Another site's page can send requests here. That shows in Origin or, under DNS rebinding, in Host."""
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        own = {self.host, socket.gethostname().lower(), urlsplit(self.share_url or "").hostname}
        if not (_is_loopback(name) or (self.remote and (name in own or _address(name)))):
            return "This app does not answer to that Host. Use its address, or start it with --host and that name."
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", self.share_url):
            return "This app takes no requests from other sites."
        return None


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_unframed(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", "frame-ancestors 'self'")
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._access.refusal(Headers(scope=scope))):
            await self._app(scope, receive, send_unframed)
        elif scope["type"] == "http":
            await PlainTextResponse(refusal, 403)(scope, receive, send)
        else:
            await send({"type": "websocket.close"})
