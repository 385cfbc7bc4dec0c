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
#: The files that are being written. A run that is stopped by a signal removes them.
unfinished: set[Path] = set()


def hidden_beside(path: str | os.PathLike[str], ending: str) -> Path:
    """A hidden name that belongs to a file, in the file's own folder. Its length does not grow with the file's name."""
    target = Path(os.path.realpath(path))
    return target.parent / f".tricore-{crc32(os.fsencode(target.name)):08x}{ending}"


def new_draft(path: str | os.PathLike[str]) -> Path:
    """A new name beside a file, with the suffix that writers choose their format by."""
    draft = hidden_beside(path, f"-{os.urandom(6).hex()}{Path(os.path.realpath(path)).suffix}")
    unfinished.add(draft)
    return draft


@cache
def _drafts_found_in(folder: Path) -> list[Path]:
    """Only those from before this run matter, so a folder, which may be large, is listed once."""
    return [*folder.glob(".tricore-*")]


def remove_old_drafts(path: str | os.PathLike[str]) -> None:
    """Those that killed runs have left of one file. One that has changed since this run began has a living writer."""
    target = Path(os.path.realpath(path))
    for draft in _drafts_found_in(target.parent):
        with suppress(OSError):
            if draft.name.startswith(hidden_beside(target, "-").name) and draft.stat().st_mtime < _BEGUN:
                draft.unlink()


def publish(draft: Path, path: str | os.PathLike[str]) -> None:
    """Give a draft its real name. If the power fails, the name has the old content or, after the return, the new."""
    target = Path(os.path.realpath(path))
    _sync(draft)
    with suppress(OSError):  # A private file stays private.
        shutil.copymode(target, draft)
    draft.replace(target)
    unfinished.discard(draft)
    with suppress(OSError):  # Some file systems cannot do it for a folder.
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
    """Find out before a run, and not after it, that its output could not be written. Nothing is changed."""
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
