"""The bytes that an mpi4py buffer or a pickle puts in a message."""

import pickle
import threading
from typing import Any

from mpi4py import MPI

from tricore_instrumentation.intercept.patches import replace


def _length(buffer: Any) -> int:
    return 0 if buffer is None or buffer is MPI.BOTTOM else len(MPI.buffer(buffer))


def _is_type(value: Any) -> bool:
    many = isinstance(value, list | tuple) and any(isinstance(item, MPI.Datatype) for item in value)
    return many or isinstance(value, MPI.Datatype | str)


def nbytes(spec: Any, blocks: int = 1, is_vector: bool = False) -> int:
    """The bytes of a buffer, or of mpi4py's `[buffer, count, displacement, type]` in any of its shorter forms.

    A single count applies to each of the `blocks`. A vector collective may give a count for each block.
    """
    if spec is MPI.IN_PLACE or not isinstance(spec, list | tuple):
        return 0 if spec is MPI.IN_PLACE else _length(spec)
    buffer, *rest = spec
    kind: Any = rest.pop() if rest and (_is_type(rest[-1]) or len(rest) > 1) else None
    if len(rest) == 1 and isinstance(rest[0], tuple if is_vector else (tuple, list)):
        rest = list(rest[0])
    counts, skipped = [*rest, None, None][:2]
    if hasattr(kind, "__len__") and not isinstance(kind, str):
        counts = [1] * len(kind) if counts is None else counts
        return sum(int(count) * datatype.size for count, datatype in zip(counts, kind, strict=True))
    kind = MPI.Datatype.fromcode(kind) if isinstance(kind, str) else kind
    size = kind.size if kind else getattr(getattr(buffer, "dtype", None), "itemsize", 0) or MPI.buffer(buffer).itemsize
    if counts is None:
        extent = kind.extent if kind else size
        return int(size * (_length(buffer) // max(extent, 1) - (0 if is_vector else skipped or 0)))
    is_scalar = getattr(counts, "ndim", int(hasattr(counts, "__len__"))) == 0
    return int(size * (int(counts) * blocks if is_scalar else sum(map(int, counts))))


class _Pickled(threading.local):
    """The bytes of the pickles that mpi4py has made and read on this thread."""

    made = read = 0


pickled = _Pickled()


def count_pickles() -> None:
    """Make mpi4py count its pickles' bytes in `pickled`, even if the program later sets another serialiser."""
    initialise = MPI.Pickle.__init__

    def counting(self: Any, dumps: Any = None, loads: Any = None, *others: Any, **named: Any) -> None:
        def dump(*arguments: Any, **options: Any) -> Any:
            data = (dumps or pickle.dumps)(*arguments, **options)
            pickled.made += len(data)
            return data

        def load(data: Any, **options: Any) -> Any:
            pickled.read += len(data)
            return (loads or pickle.loads)(data, **options)

        initialise(self, dump, load, *others, **named)

    counting(MPI.pickle, None, None, MPI.pickle.PROTOCOL, MPI.pickle.THRESHOLD)
    replace(MPI.Pickle, "__init__", counting)
