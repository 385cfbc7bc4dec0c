"""From a path or a URL to a store."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from tricore_instrumentation import extras
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store import home
from tricore_instrumentation.store.database.sqlite import SqliteStore
from tricore_instrumentation.store.interface import Store


def _file(path: Path, create: bool) -> Store:
    if path.is_dir():
        raise TricoreError(f"{path} is a folder. A store is one file, such as {path / 'store.sqlite'}.")
    if not path.parent.is_dir():
        raise TricoreError(f"Cannot use the store {path}: there is no folder {path.parent}.")
    if not (create or path.exists()):
        raise TricoreError(f"There is no store {path}. `tricore store add` makes one.")
    return SqliteStore(path)


def _portal(url: str, place: str, token: str | None) -> Store:
    from tricore_instrumentation.store.server.client import RemoteStore

    address, _, fragment = url.partition("#")
    carried = re.fullmatch(r"token=(.+)", fragment)
    try:
        parts = urlsplit(address)
        is_address = bool(parts.hostname) and parts.port != 0 and address == place and bool(carried or not fragment)
    except ValueError:
        is_address = False
    if not is_address:
        raise TricoreError(
            f"{place} must be a portal's address alone, as `tricore serve` prints it. A token goes in TRICORE_TOKEN."
        )
    if given := token or (carried and carried[1]) or os.environ.get("TRICORE_TOKEN"):
        return RemoteStore(address, given.strip())
    # The name localhost may also lead to ::1, where another user could listen, so the token goes by number alone.
    own = re.sub(r"(?<=://)localhost(?=:)", "127.0.0.1", address.rstrip("/"))
    return RemoteStore(own, left) if (left := home.token_left_for(own)) else RemoteStore(address, None)


def open_store(place: str | os.PathLike[str] | None = None, *, token: str | None = None, create: bool = True) -> Store:
    """Open a SQLite file, a `mongodb://` URL, or a portal's `http://` or `https://` address.

    The place is by default TRICORE_STORE, or else a file of the user's own. A portal's `token` is by default the one
    that its address carries, or TRICORE_TOKEN, or the one that the user's own `tricore serve` made for that address.
    Without `create`, a file that is named must exist.
    """
    if not (text := os.fspath(place or os.environ.get("TRICORE_STORE", ""))):
        return SqliteStore(home.default_store())
    if not (scheme := re.match(r"([a-z][a-z0-9+]*)://", text)):
        return _file(Path(text).expanduser(), create)
    shown = re.split(r"[?#]", re.sub(r"(?<=://).*@", "", text, flags=re.S))[0]
    if scheme[1] in ("http", "https"):
        return _portal(text, shown, token)
    if scheme[1] not in ("mongodb", "mongodb+srv"):
        raise TricoreError(
            f"The store is {shown}, but must be a file's path, or a mongodb://, http:// or https:// URL."
        )
    extras.require("mongodb", "A store in MongoDB")
    from tricore_instrumentation.store.database.mongo import MongoStore

    return MongoStore(text, shown)
