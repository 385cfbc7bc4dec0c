"""The user's own files, which nobody else may read: the default store, and the tokens of servers that are running."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from tricore_instrumentation.errors import TricoreError

_PRIVATE = stat.S_IRUSR | stat.S_IWUSR


def _folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "tricore")


def default_store() -> Path:
    """Its file, which is made if need be, and is closed to other users even if it was made open to them."""
    path = _folder() / "store.sqlite"
    try:
        path.parent.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(_PRIVATE, exist_ok=False)
    except OSError as error:
        raise TricoreError(f"Cannot make {path}: {error.strerror}. Name a store with --store.") from None
    with suppress(OSError):  # The file system may be read-only.
        path.chmod(path.stat().st_mode & stat.S_IRWXU)
    return path


def _token_file(url: str) -> Path:
    """Nodes may share a home folder, and each has its own 127.0.0.1."""
    return _folder() / "servers" / quote(f"{socket.gethostname()} {url}", safe="")


@contextmanager
def leaving_token(url: str, token: str) -> Iterator[None]:
    """While a server runs, let its user's commands find its token. If that cannot be written, they ask for it."""
    path = _token_file(url)
    with suppress(OSError):
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(_PRIVATE, exist_ok=False)
        path.write_text(token, "ascii")
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def token_left_for(url: str) -> str | None:
    """That of the user's own server at this very address. One that a killed server has left opens nothing."""
    try:
        return _token_file(url).read_text("ascii")
    except (OSError, ValueError):
        return None
