"""Serve the portal's files, and the report's scripts and styles that they build on. They hold no data."""

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from pathlib import PurePath
from string import Template

from fastapi import APIRouter, HTTPException, Response

from tricore_instrumentation.store.compare.units import UNITS

router = APIRouter(include_in_schema=False)

_WEB = files(__package__) / "web"
_REPORT_WEB = files("tricore_instrumentation.report") / "web"
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_HEADERS = {"Cache-Control": "no-cache"}
_PORTAL_POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{}'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
#: A report runs scripts, so it is sandboxed in an origin of its own, where it cannot read the portal's token.
_VIEWER_POLICY = (
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'self'"
)


@cache
def _static() -> dict[str, bytes]:
    found = (file for folder in (_REPORT_WEB, _WEB) for file in folder.iterdir())
    made = {"units.js": f"export const UNITS = {json.dumps(UNITS)};\n".encode()}
    return made | {file.name: file.read_bytes() for file in found if PurePath(file.name).suffix in _TYPES}


def _page(text: str, policy: str) -> Response:
    return Response(text, media_type="text/html", headers=_HEADERS | {"Content-Security-Policy": policy})


@router.get("/")
def portal() -> Response:
    """The portal's page. Its URLs are relative, so that a reverse proxy may put it under any path."""
    modules = json.dumps({"imports": {name: f"./static/{name}" for name in sorted(_static()) if name.endswith(".js")}})
    digest = base64.b64encode(hashlib.sha256(modules.encode()).digest()).decode()
    text = Template((_WEB / "portal.html").read_text("utf-8")).substitute(modules=modules)
    return _page(text, _PORTAL_POLICY.format(digest))


@router.get("/viewer")
def viewer() -> Response:
    return _page((_WEB / "viewer.html").read_text("utf-8"), _VIEWER_POLICY)


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _static():
        raise HTTPException(404, f"The portal has no file {name!r}.")
    return Response(_static()[name], media_type=_TYPES[PurePath(name).suffix], headers=_HEADERS)
