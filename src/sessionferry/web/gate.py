"""Who gets in. Every request passes through here first.

The token is never a cookie, which a browser would also send to every other port of 127.0.0.1. The page keeps it in
its origin's storage and sends it as a header, which no other site can make a browser do.
"""

from __future__ import annotations

import secrets
from collections.abc import Awaitable, Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sessionferry.web.assets import LOCKED_SCRIPT, LOCKED_STYLE, policy_hash
from sessionferry.web.context import locked_page

TOKEN_HEADER = "x-sessions-token"

_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src 'self' {policy_hash(LOCKED_SCRIPT)}; "
        f"style-src 'self' {policy_hash(LOCKED_STYLE)}; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
}


class Keys:
    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)
        self.assets_path = f"/-/static/{secrets.token_urlsafe(32)}/"
        """A browser sends no header for a script or a style, so their address is their token. It opens nothing else."""
        self._tickets: set[str] = set()

    def new_ticket(self) -> str:
        """Stands in for the token, once."""
        ticket = secrets.token_urlsafe(32)
        self._tickets.add(ticket)
        return ticket

    def accept(self, key: str) -> bool:
        if key in self._tickets:
            self._tickets.remove(key)
            return True
        return secrets.compare_digest(key.encode(errors="replace"), self.token.encode())


class Gate:
    def __init__(self, app: ASGIApp, keys: Keys, port: int) -> None:
        self._app, self._keys = app, keys
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        answer = self._refusal(request) or self._app
        await answer(scope, receive, _with_headers(send))

    def _refusal(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        only_reads = request.method in ("GET", "HEAD")
        if host not in self._hosts:  # A site can point a name of its own at 127.0.0.1.
            return PlainTextResponse("This host name is not the desktop's.", 403)
        if origin != f"http://{host}" and (origin is not None or not only_reads):
            return PlainTextResponse("This request does not come from the desktop's page.", 403)
        request.state.assets_path = assets = self._keys.assets_path
        folder = request.scope["path"].rpartition("/")[0] + "/"
        if only_reads and secrets.compare_digest(folder.encode(errors="replace"), assets.encode()):
            return None
        if self._keys.accept(request.headers.get(TOKEN_HEADER, "")):
            return None
        if only_reads and self._keys.accept(request.query_params.get("token", "")):
            request.state.token_to_keep = self._keys.token
            return None
        return locked_page(request)


def _with_headers(send: Send) -> Callable[[Message], Awaitable[None]]:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS)
        await send(message)

    return send_with_headers
