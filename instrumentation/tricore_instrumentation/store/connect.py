"""Open the right kind of store for a path or a URL."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from tricore_instrumentation import extras
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store import user_files
from tricore_instrumentation.store.database.sqlite import SqliteStore
from tricore_instrumentation.store.interface import Store


def _open_file(path: Path, create: bool) -> Store:
    if path.is_dir():
        raise TricoreError(f"{path} is a folder. A store is one file, such as {path / 'store.sqlite'}.")
    if not path.parent.is_dir():
        raise TricoreError(f"Cannot use the store {path}: there is no folder {path.parent}.")
    if not (create or path.exists()):
        raise TricoreError(f"There is no store {path}. `tricore store add` makes one.")
    return SqliteStore(path)


def _open_server(url: str, place: str, token: str | None) -> Store:
    from tricore_instrumentation.store.server.client import RemoteStore

    address, _, fragment = url.partition("#")
    in_url = re.fullmatch(r"token=(.+)", fragment)
    try:
        parts = urlsplit(address)
        is_address = bool(parts.hostname) and parts.port != 0 and address == place and bool(in_url or not fragment)
    except ValueError:
        is_address = False
    if not is_address:
        raise TricoreError(
            f"{place} must be a portal's address alone, as `tricore serve` prints it. A token goes in TRICORE_TOKEN."
        )
    if given := token or (in_url and in_url[1]) or os.environ.get("TRICORE_TOKEN"):
        return RemoteStore(address, given.strip())
    # localhost may resolve to ::1, where another user could listen, so a saved token is sent only to 127.0.0.1.
    numeric = re.sub(r"(?<=://)localhost(?=:)", "127.0.0.1", address.rstrip("/"))
    return RemoteStore(numeric, saved) if (saved := user_files.saved_token(numeric)) else RemoteStore(address, None)


def open_store(place: str | os.PathLike[str] | None = None, *, token: str | None = None, create: bool = True) -> Store:
    """Open a store, and return it. Raises a `TricoreError` if `place` is not a usable store.

    Parameters
    ----------
    place
        A SQLite file, a `mongodb://` URL, or a server's `http://` or `https://` address. The default is TRICORE_STORE,
        or else a private file in the user's home folder.
    token
        A server's token. The default is the one in its address, then TRICORE_TOKEN, and then the one that the user's
        own `tricore serve` saved for that address.
    create
        Whether to create a SQLite file that does not exist.

    Examples
    --------
    >>> with open_store("team.sqlite") as store:  # doctest: +SKIP
    ...     entry, is_new = store.add({"gflops": 41.5})
    """
    if not (text := os.fspath(place or os.environ.get("TRICORE_STORE", ""))):
        return SqliteStore(user_files.default_store())
    if not (scheme := re.match(r"([a-z][a-z0-9+]*)://", text)):
        return _open_file(Path(text).expanduser(), create)
    shown = re.split(r"[?#]", re.sub(r"(?<=://).*@", "", text, flags=re.S))[0]
    if scheme[1] in ("http", "https"):
        return _open_server(text, shown, token)
    if scheme[1] not in ("mongodb", "mongodb+srv"):
        raise TricoreError(
            f"The store is {shown}, but must be a file's path, or a mongodb://, http:// or https:// URL."
        )
    extras.require("mongodb", "A store in MongoDB")
    from tricore_instrumentation.store.database.mongo import MongoStore

    return MongoStore(text, shown)
