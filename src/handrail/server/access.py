"""Keeps out other machines without the key, and other sites' pages in the user's own browser."""

import ipaddress
import secrets
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from handrail.server.failures import ApiError
from handrail.server.settings import Settings

# The playground's files hold no secret, and a browser cannot send a key when it loads them.
_OPEN_PATHS = ("/", "/health")
_OPEN_PREFIX = "/static/"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class AccessControl:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._api_key = settings.api_key
        self._names = {name.lower() for name in (settings.host, *settings.allowed_hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (self._app if refusal is None else refusal.to_response())(scope, receive, send)

    def _refusal(self, scope: Scope) -> ApiError | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # A site can point its own name at this machine, but the browser still sends that name.
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (is_loopback(name) or name in self._names or name == scope["server"][0]):
            return ApiError(403, "this Host is not allowed; see --allow-host", code="foreign_host")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return ApiError(403, "requests from other web origins are refused", code="foreign_origin")
        if self._api_key is None or scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_PREFIX):
            return None
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(
            key.encode("latin-1"), self._api_key.encode()
        ):
            return None
        return ApiError(401, "the API key is missing or wrong", code="invalid_api_key")
