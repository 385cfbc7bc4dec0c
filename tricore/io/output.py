"""Output files appear whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tricore.cluster.communicator import Communicator, communicator
from tricore.errors import TricoreError
from tricore.io.stored import split_dataset

T = TypeVar("T")


def _draft(path: Path) -> Path:
    """A new name beside a file, with the suffix that writers choose their format by."""
    return path.with_name(f".tricore-{os.urandom(6).hex()}{path.suffix}")


def unwritable(path: object, error: OSError) -> TricoreError:
    return TricoreError(f"Cannot write {path}: {os.strerror(error.errno) if error.errno else error}.")


def check_writable(path: str | os.PathLike[str]) -> None:
    """Find out before a run, and not after it, that its output could not be written."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise TricoreError(f"Cannot write {path}: it is a folder or a device. Give the name of a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise TricoreError(f"Cannot write {path}: it is read-only.")
        if not target.parent.is_dir():
            raise TricoreError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
        draft = _draft(target)
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise unwritable(path, error) from None


def check_output(path: str | os.PathLike[str], called: str, suffixes: Sequence[str], inputs: Iterable[Any]) -> None:
    """`check_writable`, for a file that must end in one of `suffixes`, and be none of `inputs`, which may be None."""
    if Path(path).suffix.lower() not in suffixes:
        raise TricoreError(f"{called} is {path}, but must end in {' or '.join(suffixes)}.")
    if any(other and os.path.realpath(split_dataset(Path(other))[0]) == os.path.realpath(path) for other in inputs):
        raise TricoreError(f"{called} would overwrite the input {path}. Choose another name.")
    check_writable(path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path to write to. It takes the place of `path` only when the block ends without an exception."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    draft = _draft(target)
    try:
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise unwritable(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()


def once(function: Callable[[], T], comm: Any = None) -> T:
    """Call a function on the first rank alone. Every rank of `comm` gets its result, or its `TricoreError`."""
    return on_first(communicator(comm), function)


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
