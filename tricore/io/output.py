"""Check the names of outputs before a run, and do file operations on rank 0 on behalf of all ranks."""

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
    """Before a run, raise a `TricoreError` unless `path` can be written, ends in one of `suffixes`, and is no input.

    `called` names the option, as in `check_output(output, "--output", [".h5"])`. `inputs` may hold None.
    """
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
    """`check_output` for a picture. It also raises if Matplotlib is not installed."""
    check_output(path, called, suffixes, inputs)
    extras.require("plot", called)


def once(function: Callable[[], T], comm: Any = None) -> T:
    """Call `function` on rank 0 of `comm`, collectively. Every rank gets its result, or its `TricoreError`."""
    return on_first(communicator(comm), function)


def raise_on_all(ranks: Communicator, message: str | None, kind: type[TricoreError] = TricoreError) -> None:
    """If any rank has an error message, raise the lowest such rank's on all of them. It is collective."""
    if ranks.reduce(["maximum"], [message is not None])[0]:
        raise kind(next(filter(None, list(ranks.collect(message)))))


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
