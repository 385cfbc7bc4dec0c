"""Output files appear whole or not at all."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

from tricore.cluster import termination
from tricore.cluster.communicator import Communicator, communicator
from tricore.errors import TricoreError
from tricore.io.stored import split_dataset
from tricore_instrumentation import extras

T = TypeVar("T")
_BEGUN = time.time()
_PICTURES = (".png", ".pdf", ".svg")


def hidden_beside(path: str | os.PathLike[str], ending: str) -> Path:
    """A hidden name that belongs to a file, in the file's own folder. Its length does not grow with the file's name."""
    target = Path(os.path.realpath(path))
    return target.parent / f".tricore-{crc32(os.fsencode(target.name)):08x}{ending}"


def new_draft(path: str | os.PathLike[str]) -> Path:
    """A new name beside a file, with the suffix that writers choose their format by."""
    draft = hidden_beside(path, f"-{os.urandom(6).hex()}{Path(os.path.realpath(path)).suffix}")
    termination.drafts.add(draft)
    return draft


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether two names, which need not exist yet, lead to one file. Either may be FILE.h5:DATASET."""
    one, other = (Path(os.path.realpath(split_dataset(Path(name))[0])) for name in (first, second))
    with suppress(OSError):  # Hard links, second mounts and file systems that ignore case give a file several names.
        return one.samefile(other)
    return one == other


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
    """Whenever the power fails, the name has the old content or the new; and after the return, the new."""
    target = Path(os.path.realpath(path))
    _sync(draft)
    with suppress(OSError):  # A private file stays private.
        shutil.copymode(target, draft)
    draft.replace(target)
    termination.drafts.discard(draft)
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
        termination.drafts.discard(draft)
    except OSError as error:
        raise unwritable(path, error) from None


def check_output(
    path: str | os.PathLike[str], called: str, suffixes: Sequence[str], inputs: Iterable[Any] = ()
) -> None:
    """`check_writable`, for a file that must end in one of `suffixes`, and be none of `inputs`, which may be None."""
    if Path(path).suffix.lower() not in suffixes:
        raise TricoreError(f"{called} is {path}, but must end in {' or '.join(suffixes)}.")
    if any(other and is_same_file(other, path) for other in inputs):
        raise TricoreError(f"{called} would overwrite the input {path}. Choose another name.")
    check_writable(path)


def check_plot(
    path: str | os.PathLike[str],
    called: str = "--plot",
    suffixes: Sequence[str] = _PICTURES,
    inputs: Iterable[Any] = (),
) -> None:
    """`check_output`, for a picture that Matplotlib is to draw."""
    check_output(path, called, suffixes, inputs)
    extras.require("plot", called)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only when the block ends without an exception."""
    check_writable(path)
    remove_old_drafts(path)
    draft = new_draft(path)
    try:
        yield draft
        publish(draft, path)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def once(function: Callable[[], T], comm: Any = None) -> T:
    """Call a function on the first rank alone. Every rank of `comm` gets its result, or its `TricoreError`."""
    return on_first(communicator(comm), function)


def raise_on_all(ranks: Communicator, trouble: str | None, kind: type[TricoreError] = TricoreError) -> None:
    """Collective. If any rank has trouble, all raise that of the lowest."""
    if ranks.reduce(["maximum"], [trouble is not None])[0]:
        raise kind(next(filter(None, list(ranks.collect(trouble)))))


def on_first(ranks: Communicator, function: Callable[[], T]) -> T:
    outcome: Any = None
    if ranks.rank == 0:
        try:
            outcome = function()
        except TricoreError as error:
            outcome = error
    result: T | TricoreError = ranks.broadcast(outcome)
    if isinstance(result, TricoreError):
        raise result
    return result
