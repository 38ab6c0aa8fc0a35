"""Who may ask: the API key, and the rules that keep other sites in the user's browser out."""

import ipaddress
import secrets
from collections.abc import Collection

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.http.addresses import path_fault
from service.http.limits import BODY_TOO_LARGE, MAX_BODY_BYTES
from service.http.replies import error_reply

_PUBLIC = ("/", "/healthz", "/readyz", "/docs", "/openapi.json")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-frame-options", b"DENY"),
]


class Guard:
    """ASGI middleware that refuses a request before its body is read."""

    def __init__(self, app: ASGIApp, key: str | None, hosts: Collection[str]) -> None:
        self._app, self._key, self._hosts = app, key and key.encode(), {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app, headers = self._app, dict(scope["headers"])
        if refusal := self._refusal(scope["path"], scope["raw_path"], headers):
            app = error_reply(*refusal, {"WWW-Authenticate": "Bearer"} if refusal[0] == 401 else None)
        return await app(scope, receive, send_with_headers)

    def _refusal(self, path: str, raw_path: bytes, headers: dict[bytes, bytes]) -> tuple[int, str] | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        public = path in _PUBLIC or path.startswith("/static/")
        if not self._key and not self._is_ours(host):
            return 403, "without an API key the service does not answer to this host name; use --allow-host"
        if not public and _is_cross_site(headers, host):
            return 403, "requests from other sites are refused"
        if self._key and not public:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            offered = token.strip() if scheme.lower() == b"bearer" else headers.get(b"x-api-key", b"")
            if not secrets.compare_digest(offered, self._key):
                return 401, "send the API key as `Authorization: Bearer KEY`"
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return 413, BODY_TOO_LARGE
        if fault := path_fault(raw_path):
            return 422, fault
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own domain at this machine, but not an address or an undotted name."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if "." not in name or name in self._hosts or name == "127.0.0.1":
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _is_cross_site(headers: dict[bytes, bytes], host: str) -> bool:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host
