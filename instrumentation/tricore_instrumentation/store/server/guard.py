"""Middleware that checks each request's token, origin and size before it is routed or its body is read.

With tokens, a request must carry one. Browsers never add one by themselves, so no other site can borrow it.
With --no-token the server is on loopback, where the danger is a page in the user's own browser:

- it may send a request here, which browsers mark with `Origin` or `Sec-Fetch-Site`;
- or it may point its own name at 127.0.0.1, which then shows in `Host`.
"""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tricore_instrumentation.formatting import size
from tricore_instrumentation.store.server.tokens import API_HEADER, API_VERSION, Tokens, is_loopback, right_of

_SMALL_BODY = 1_000_000
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "SAMEORIGIN",
    "Referrer-Policy": "same-origin",
    API_HEADER: str(API_VERSION),
}


def _is_addressed_here(headers: Headers) -> bool:
    with suppress(ValueError):
        host = urlsplit(f"//{headers.get('host', '')}").hostname
        return is_loopback(host or "") and not any(name in headers for name in _FORWARDING)
    return False


def _is_from_another_site(headers: Headers) -> bool:
    origins = [f"{scheme}://{headers.get('host')}" for scheme in ("http", "https")]
    is_same_origin = headers.get("origin", origins[0]) in origins
    return not (is_same_origin and headers.get("sec-fetch-site", "none") in ("none", "same-origin"))


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The upload is too large: the limit is {size(limit)}.")


class Guard:
    def __init__(self, app: ASGIApp, tokens: Tokens | None, max_bytes: Mapping[str, int]) -> None:
        """`max_bytes` gives the limit for each path that accepts more than a small body."""
        self._app, self._tokens, self._max_bytes = app, tokens, max_bytes

    def _right(self, scope: Scope, headers: Headers) -> str | None:
        if self._tokens is None and not _is_addressed_here(headers):
            raise HTTPException(403, "With --no-token, this server answers only to localhost, and through no proxy.")
        if not scope["path"].startswith("/api/") or scope["path"] == "/api/health":
            return None
        if self._tokens is None:
            if _is_from_another_site(headers):
                raise HTTPException(403, "Pages of other sites may not use this server.")
            return "write"
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if not (right := right_of(token.strip(), self._tokens) if scheme.lower() == "bearer" else None):
            why = "The portal does not know this token." if token else "The portal needs a token."
            raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
        if right == "read" and scope["method"] not in ("GET", "HEAD"):
            raise HTTPException(403, "This token may only read.")
        return right

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        headers, limit, count = Headers(scope=scope), self._max_bytes.get(scope["path"], _SMALL_BODY), 0

        async def receive_counted() -> Message:
            nonlocal count
            message = await receive()
            count += len(message.get("body", b""))
            if count > limit:
                raise _too_large(limit)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        try:
            scope.setdefault("state", {})["may"] = self._right(scope, headers)
            if int(headers.get("content-length", 0)) > limit:
                raise _too_large(limit)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            await response(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive_counted, send_with_headers)
