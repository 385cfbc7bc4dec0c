"""From a path or a URL to a store."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from tricore_instrumentation import extras
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.interface import Store
from tricore_instrumentation.store.sqlite import SqliteStore


def _default() -> Path:
    path = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "tricore", "store.sqlite")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TricoreError(f"Cannot make {path.parent}: {error.strerror}. Name a store with --store.") from None
    return path


def _file(path: Path, create: bool) -> Store:
    if path.is_dir():
        raise TricoreError(f"{path} is a folder. A store is one file, such as {path / 'store.sqlite'}.")
    if not path.parent.is_dir():
        raise TricoreError(f"Cannot use the store {path}: there is no folder {path.parent}.")
    if not (create or path.exists()):
        raise TricoreError(f"There is no store {path}. `tricore store add` makes one.")
    return SqliteStore(path)


def _portal(url: str, place: str, token: str | None) -> Store:
    from tricore_instrumentation.store.remote import RemoteStore

    try:
        parts = urlsplit(url)
        is_address = bool(parts.hostname) and parts.port != 0 and url == place and not parts.fragment
    except ValueError:
        is_address = False
    if not is_address:
        raise TricoreError(
            f"{place} must be a portal's address alone, as `tricore serve` prints it. A token goes in TRICORE_TOKEN."
        )
    return RemoteStore(url, (token or os.environ.get("TRICORE_TOKEN", "")).strip())


def open_store(place: str | os.PathLike[str] | None = None, *, token: str | None = None, create: bool = True) -> Store:
    """Open a SQLite file, a `mongodb://` URL, or a portal's `http://` or `https://` address.

    The place is by default TRICORE_STORE, or else a file of the user's own. A portal's `token` is by default
    TRICORE_TOKEN. Without `create`, a file that is named must exist.
    """
    if not (text := os.fspath(place or os.environ.get("TRICORE_STORE", ""))):
        return SqliteStore(_default())
    if not (scheme := re.match(r"([a-z][a-z0-9+]*)://", text)):
        return _file(Path(text).expanduser(), create)
    shown = re.sub(r"(?<=://).*@", "", text, flags=re.S).partition("?")[0]
    if scheme[1] in ("http", "https"):
        return _portal(text, shown, token)
    if scheme[1] not in ("mongodb", "mongodb+srv"):
        raise TricoreError(
            f"The store is {shown}, but must be a file's path, or a mongodb://, http:// or https:// URL."
        )
    extras.require("mongodb", "A store in MongoDB")
    from tricore_instrumentation.store.mongo import MongoStore

    return MongoStore(text, shown)
