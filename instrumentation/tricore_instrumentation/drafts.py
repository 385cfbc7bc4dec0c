"""Write a file so that it appears whole or not at all: as a hidden draft beside it, which is then renamed."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

from tricore_instrumentation.errors import TricoreError

_BEGUN = time.time()
#: The drafts that are being written. A run that is stopped by a signal removes them.
unfinished: set[Path] = set()


def hidden_beside(path: str | os.PathLike[str], ending: str) -> Path:
    """A hidden path in the same folder as `path`. It holds a hash of the name, so it is never too long."""
    target = Path(os.path.realpath(path))
    return target.parent / f".tricore-{crc32(os.fsencode(target.name)):08x}{ending}"


def new_draft(path: str | os.PathLike[str]) -> Path:
    """A unique path for a draft of `path`. It keeps the suffix, since some writers choose their format by it."""
    draft = hidden_beside(path, f"-{os.urandom(6).hex()}{Path(os.path.realpath(path)).suffix}")
    unfinished.add(draft)
    return draft


@cache
def _drafts_found_in(folder: Path) -> list[Path]:
    """List a folder's drafts once: the folder may be large, and only drafts from before this run matter."""
    return [*folder.glob(".tricore-*")]


def remove_old_drafts(path: str | os.PathLike[str]) -> None:
    """Delete the drafts of `path` that killed runs left. A draft changed since this run began is still in use."""
    target = Path(os.path.realpath(path))
    prefix = hidden_beside(target, "-").name
    for draft in _drafts_found_in(target.parent):
        with suppress(OSError):
            if draft.name.startswith(prefix) and draft.stat().st_mtime < _BEGUN:
                draft.unlink()


def publish(draft: Path, path: str | os.PathLike[str]) -> None:
    """Rename a draft to `path` and sync it, so that a power failure leaves either the old or the new content."""
    target = Path(os.path.realpath(path))
    _sync(draft)
    with suppress(OSError):  # A private file stays private.
        shutil.copymode(target, draft)
    draft.replace(target)
    unfinished.discard(draft)
    with suppress(OSError):  # Some file systems cannot sync a folder.
        _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def unwritable(path: object, error: OSError) -> TricoreError:
    return TricoreError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise a `TricoreError` if `path` cannot be written, so that a run can fail early. Nothing is changed."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise TricoreError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise TricoreError(f"Cannot write {path}: it is read-only.")
        if not target.parent.is_dir():
            raise TricoreError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
        draft = new_draft(target)
        draft.touch(exist_ok=False)
        draft.unlink(missing_ok=True)
        unfinished.discard(draft)
    except OSError as error:
        raise unwritable(path, error) from None


@contextmanager
def replacing(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only when the block ends without an exception.

    It raises a `TricoreError` if the file cannot be written. A file that need not outlast a power failure, such as an
    entry of a cache, is written faster with `durable=False`.

    >>> with replacing("notes.txt") as draft:  # doctest: +SKIP
    ...     draft.write_text("whole, or not at all")
    """
    if durable:
        check_writable(path)
        remove_old_drafts(path)
    draft = new_draft(path)
    try:
        yield draft
        if durable:
            publish(draft, path)
        else:
            draft.replace(path)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()
        unfinished.discard(draft)


@contextmanager
def draft_folder(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, for drafts that are folders or come in sets. The caller must `publish` them."""
    try:
        with TemporaryDirectory(prefix=".tricore-", dir=path.parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise unwritable(path, error) from None
