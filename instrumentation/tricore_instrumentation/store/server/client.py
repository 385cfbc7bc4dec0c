"""The client of `tricore serve`. It uses urllib, so that it needs no extra on a cluster's nodes."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cached_property
from http.client import HTTPException
from io import BytesIO
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import plain
from tricore_instrumentation.store.entries import Entry, Labels, checked_id, sanitized
from tricore_instrumentation.store.errors import HTTP_STATUS, Unavailable, check_size, check_version
from tricore_instrumentation.store.export import backups
from tricore_instrumentation.store.ingest import sources
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.interface import LATEST, NO_LABELS, Store
from tricore_instrumentation.store.queries import Facets, Page, Query
from tricore_instrumentation.store.server.tokens import API_HEADER, API_VERSION, is_loopback

_TIMEOUT_SECONDS = 600
_ERRORS = {status: error for error, status in HTTP_STATUS.items()}


class _NoRedirects(HTTPRedirectHandler):
    """Redirects are refused, because following one would send the token to another address."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class RemoteStore(Store):
    def __init__(self, url: str, token: str | None) -> None:
        self.place = url.rstrip("/")
        if token and not (token.isascii() and token.isprintable()):
            raise TricoreError("The token holds characters that no token has. Copy it again.")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        is_local = is_loopback(urlsplit(url).hostname or "")
        self._opener = build_opener(_NoRedirects, ProxyHandler({} if is_local else None))

    def _send(self, request: Request) -> tuple[int, str | None, bytes]:
        """Return the response's status, its version of the API, and its body."""
        try:
            try:
                response = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            except HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.headers[API_HEADER], response.read()
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            reason = plain(getattr(cause, "strerror", None) or cause)
            raise Unavailable(f"No answer from the portal {self.place}: {reason:.200}.") from None

    def _request(self, method: str, path: str, body: bytes | Document | None = None, **parameters: object) -> bytes:
        form = "application/json" if isinstance(body, dict) else "application/octet-stream"
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        url = f"{self.place}/api/{path}?{urlencode(parameters, doseq=True)}"
        request = Request(url, data, self._headers | {"Content-Type": form}, method=method)
        status, version, answer = self._send(request)
        if status >= 500 and not (status == 503 and version):
            raise Unavailable(f"The portal {self.place} failed, with status {status}. Its log may say why.")
        if not (version and version.isdecimal()):
            raise TricoreError(
                f"{self.place} is not a portal (status {status}). Give the address that `tricore serve` prints."
            )
        check_version(self.place, int(version), API_VERSION, "portal's")
        if status >= 300:
            hint = " Set TRICORE_TOKEN." if status == 401 else ""
            raise _ERRORS.get(status, TricoreError)(plain(json.loads(answer)["detail"]) + hint)
        return answer

    def _json(self, method: str, path: str, body: bytes | Document | None = None, **parameters: Any) -> Any:
        return json.loads(self._request(method, path, body, **parameters))

    @cached_property
    def _max_upload(self) -> int:
        """The server's limit is fetched beforehand, because urllib cannot read a refusal while it sends an upload."""
        access = self._json("GET", "access")
        if access["may"] != "write":
            raise TricoreError(f"This token may only read {self.place}. Set TRICORE_TOKEN to one that may write.")
        return int(access["most_bytes"])

    def add(self, source: sources.Addable | sources.Source, labels: Labels = NO_LABELS) -> tuple[Entry, bool]:
        found = sources.read(source)
        check_size(f"For this portal, {found.subject}", len(found.content), self._max_upload)
        metrics = [f"{name}={float(value)!r}" for name, value in labels.metrics.items()]
        file = sanitized(found.subject.rpartition("/")[2])
        answer = self._json(
            "POST", "entries", found.content, file=file, tag=list(labels.tags), metric=metrics, **labels.texts()
        )
        return Entry.from_json(answer["entry"]), answer["new"]

    def put(self, packages: Sequence[sources.Package]) -> int:
        for package in packages:
            check_size(f"For this portal, {package.entry.id}", len(package.content), self._max_upload)
        backups.write(packages, buffer := BytesIO())
        return int(self._json("POST", "restore", buffer.getvalue())["new"])

    def find(self, query: Query = LATEST) -> Page:
        given = {name: value for name, value in asdict(query).items() if value != ""}
        answer = self._json("GET", "entries", tag=list(given.pop("tags")), id=list(given.pop("ids")), **given)
        return Page(list(map(Entry.from_json, answer["entries"])), answer["total"])

    def facets(self) -> Facets:
        return dict(self._json("GET", "facets"))

    def entry(self, id: str) -> Entry:
        return Entry.from_json(self._json("GET", f"entries/{checked_id(id)}"))

    def document(self, id: str) -> Document:
        return dict(self._json("GET", f"entries/{checked_id(id)}/document"))

    def content(self, id: str) -> bytes:
        return self._request("GET", f"entries/{checked_id(id)}/content")

    def report(self, id: str) -> str:
        return self._request("GET", f"entries/{checked_id(id)}/report").decode()

    def update(self, id: str, labels: Labels = NO_LABELS, untag: Collection[str] = ()) -> Entry:
        lists = {"tags": list(labels.tags), "untag": list(untag), "metrics": dict(labels.metrics)}
        return Entry.from_json(self._json("PATCH", f"entries/{checked_id(id)}", labels.texts() | lists))

    def remove(self, id: str) -> None:
        self._request("DELETE", f"entries/{checked_id(id)}")
