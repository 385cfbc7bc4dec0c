"""The REST API, which mirrors the `Store` interface. `client.py` calls it."""

import json
from collections.abc import Callable
from io import StringIO
from tempfile import TemporaryFile
from typing import IO, Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer

from tricore_instrumentation.store.entries import Entry, sanitized
from tricore_instrumentation.store.errors import Unavailable
from tricore_instrumentation.store.export import listing
from tricore_instrumentation.store.export.backups import Backup
from tricore_instrumentation.store.ingest import sources
from tricore_instrumentation.store.queries import Facets, Page, Query
from tricore_instrumentation.store.server import schemas
from tricore_instrumentation.store.server.schemas import LabelParameters, QueryParameters, StoreParameter

T = TypeVar("T")
_BINARY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_UPLOAD = {"requestBody": {"required": True, "content": _BINARY}}

unguarded = APIRouter(prefix="/api", tags=["server"])
# The guard checks the token. This only tells the OpenAPI page to offer a place for one.
guarded = APIRouter(prefix="/api", tags=["store"], dependencies=[Depends(HTTPBearer(auto_error=False))])


def _json(found: object, status: int = 200) -> Response:
    """Encode with json.dumps, which is many times faster than FastAPI's encoder on a long list."""
    return Response(json.dumps(found, separators=(",", ":")), status, media_type="application/json")


def _attachment(content: bytes, name: str, form: str) -> Response:
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=form)


async def _run_heavy(request: Request, work: Callable[[], T]) -> T:
    """Run work that needs much memory on one of a few threads, so that it does not hold up other requests."""
    return await to_thread.run_sync(work, limiter=request.app.state.limiter)


async def _with_body(request: Request, work: Callable[[IO[bytes]], T]) -> T:
    """Run `work` on the request's body. The body is kept in an unnamed file, so a killed server leaves nothing."""
    try:
        with TemporaryFile() as file:
            async for piece in request.stream():
                file.write(piece)
            file.seek(0)
            return await _run_heavy(request, lambda: work(file))
    except OSError as error:
        raise Unavailable(f"The server cannot hold the upload: {error.strerror}.") from None


@unguarded.get("/health")
def health(request: Request, store: StoreParameter) -> schemas.Health:
    """Answers 200 if the database does, and otherwise 503. It needs no token."""
    try:
        store.find(Query(ids=["0"]))
    except Unavailable:
        raise Unavailable("The database does not answer.") from None
    return schemas.Health(status="ok", version=request.app.version)


@guarded.get("/access")
def access(request: Request) -> schemas.Access:
    """What this caller may do."""
    state = request.app.state
    return schemas.Access(may=request.state.may, tokens=state.has_tokens, most_bytes=state.most_bytes)


@guarded.get("/entries", response_model=Page)
def list_entries(store: StoreParameter, query: QueryParameters) -> Response:
    """The entries that meet all the conditions, the latest first.

    `text` holds words that must all occur in the id, labels or tags. `kind` is run, profile, probe or result. `metric`
    names one that the entry must have. `since` and `until` are inclusive ISO dates. A `limit` of 0 means no limit.
    """
    return _json(store.find(query).as_json())


@guarded.get("/entries.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def list_as_csv(store: StoreParameter, query: QueryParameters) -> Response:
    """The same list, with a column for each metric."""
    listing.write_csv(store.find(query).entries, text := StringIO(newline=""))
    return _attachment(text.getvalue().encode(), "entries.csv", "text/csv")


@guarded.get("/facets")
def facets(store: StoreParameter) -> Facets:
    """How many entries have each kind, app, version, experiment, host, tag and metric."""
    return store.facets()


@guarded.post("/entries", response_model=schemas.Added, status_code=201, openapi_extra=_UPLOAD)
async def upload(request: Request, store: StoreParameter, labels: LabelParameters, file: str = "upload") -> Response:
    """The body is a zip, tar or tar.gz archive of a run, or JSON; or any other file, if it is given a metric.

    If the store has it already, under this app and version, the status is 200, and that entry takes the labels.
    """
    subject, limit = sanitized(file) or "upload", request.app.state.most_bytes
    entry, is_new = await _with_body(
        request, lambda body: store.add(sources.of_bytes(body.read(), subject, limit), labels)
    )
    return _json({"entry": entry.as_json(), "new": is_new}, 201 if is_new else 200)


@guarded.post("/restore", openapi_extra=_UPLOAD)
async def restore(request: Request, store: StoreParameter) -> schemas.Restored:
    """The body is a backup. Entries that the store has already are left alone."""

    def work(body: IO[bytes]) -> schemas.Restored:
        backup = Backup(body, "The upload", request.app.state.max_restored)
        return schemas.Restored(entries=len(backup.ids), new=backup.restore(store))

    return await _with_body(request, work)


@guarded.get("/entries/{id}")
def entry(store: StoreParameter, id: str) -> Entry:
    """An entry's labels and metrics. The id may be shortened to four digits or more."""
    return store.entry(id)


@guarded.patch("/entries/{id}")
def change(store: StoreParameter, id: str, given: schemas.Change) -> Entry:
    return store.update(id, given, given.untag)


@guarded.delete("/entries/{id}", status_code=204)
def remove(store: StoreParameter, id: str) -> None:
    store.remove(id)


@guarded.get("/entries/{id}/document", response_model=dict[str, Any])
def document(store: StoreParameter, id: str) -> Response:
    """A run's analysis, as `tricore analyze --json` gives it; or the JSON that was added."""
    return _json(store.document(id))


@guarded.get("/entries/{id}/content", response_class=Response, responses={200: {"content": _BINARY}})
def download(store: StoreParameter, id: str) -> Response:
    """A run's files as a zip archive; or the file that was added."""
    found = store.entry(id)
    return _attachment(store.content(found.id), found.file, "application/octet-stream")


@guarded.get("/entries/{id}/report", response_class=HTMLResponse)
async def report(request: Request, store: StoreParameter, id: str) -> Response:
    """A run's report. It is made from uploaded data, so browsers are told to isolate it from the portal's pages."""
    page = await _run_heavy(request, lambda: store.report(id))
    return HTMLResponse(page.encode(errors="replace"), headers={"Content-Security-Policy": "sandbox allow-scripts"})
