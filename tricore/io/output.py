"""Check the names of outputs before a run, and have one rank act for all."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tricore.cluster.communicator import Communicator, communicator
from tricore.errors import TricoreError
from tricore.io.stored_array import split_dataset
from tricore_instrumentation import extras
from tricore_instrumentation.drafts import check_writable

T = TypeVar("T")
_PICTURES = (".png", ".pdf", ".svg")


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether two names, which need not exist yet, lead to one file. Either may be FILE.h5:DATASET."""
    one, other = (Path(os.path.realpath(split_dataset(Path(name))[0])) for name in (first, second))
    with suppress(OSError):  # Hard links, second mounts and file systems that ignore case give a file several names.
        return one.samefile(other)
    return one == other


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
