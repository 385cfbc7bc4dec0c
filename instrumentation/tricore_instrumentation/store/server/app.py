"""Assemble the web application from the routes, the guard and the portal's pages."""

from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import plain
from tricore_instrumentation.store.errors import HTTP_STATUS
from tricore_instrumentation.store.ingest.sources import MAX_BYTES
from tricore_instrumentation.store.interface import Store
from tricore_instrumentation.store.portal import pages
from tricore_instrumentation.store.server import compare_routes, routes
from tricore_instrumentation.store.server.guard import Guard
from tricore_instrumentation.store.server.tokens import Tokens

_HEAVY_THREADS = 4
#: A backup holds an entry's document and labels beside its content.
_BACKUP_OVERHEAD = MAX_BYTES + 2_000_000


def _error_response(_: Request, error: Exception) -> Response:
    detail = str(error)
    if isinstance(error, RequestValidationError):
        detail = " ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors()[:5])
    status = next((status for kind, status in HTTP_STATUS.items() if isinstance(error, kind)), 400)
    return JSONResponse({"detail": plain(detail)}, status)


def make_app(store: Store, tokens: Tokens | None = None, most_bytes: int = MAX_BYTES) -> FastAPI:
    """Make the application for a store. Without `tokens`, it answers only requests that are addressed to loopback."""
    app = FastAPIOffline(
        title="tricore",
        version=version("tricore"),
        summary='A store of runs, profiles, probes and results. A refusal is {"detail": "a sentence"}.',
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.store, app.state.has_tokens = store, tokens is not None
    app.state.limiter = CapacityLimiter(_HEAVY_THREADS)
    app.state.most_bytes, app.state.max_restored = most_bytes, most_bytes + _BACKUP_OVERHEAD
    uploads = {"/api/entries": most_bytes, "/api/restore": app.state.max_restored}
    app.add_middleware(Guard, tokens=tokens, max_bytes=uploads)
    for kind in (TricoreError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _error_response)
    app.include_router(routes.unguarded)
    app.include_router(routes.guarded)
    app.include_router(compare_routes.router, prefix=routes.guarded.prefix, dependencies=routes.guarded.dependencies)
    app.include_router(pages.router)
    return app
