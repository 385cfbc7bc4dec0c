"""The private files in a user's home folder: the default store, and the tokens of the user's running servers."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from tricore_instrumentation.errors import explaining_os_errors

_PRIVATE = stat.S_IRUSR | stat.S_IWUSR


def _folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "tricore")


def default_store() -> Path:
    """The default store's file. It is created if need be, and other users' permissions are taken off it."""
    path = _folder() / "store.sqlite"
    with explaining_os_errors(f"Cannot make {path}", "Name a store with --store."):
        path.parent.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            path.touch(_PRIVATE, exist_ok=False)
    with suppress(OSError):  # The file system may be read-only.
        path.chmod(path.stat().st_mode & stat.S_IRWXU)
    return path


def _token_file(url: str) -> Path:
    """The name includes the host, because nodes may share a home folder while each has its own 127.0.0.1."""
    return _folder() / "servers" / quote(f"{socket.gethostname()} {url}", safe="")


@contextmanager
def saving_token(url: str, token: str) -> Iterator[None]:
    """Save a server's token while it runs, for its user's commands. If that fails, they need TRICORE_TOKEN."""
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


def saved_token(url: str) -> str | None:
    """The token of the user's own server at exactly this URL. A killed server leaves one that is no longer valid."""
    try:
        return _token_file(url).read_text("ascii")
    except (OSError, ValueError):
        return None
