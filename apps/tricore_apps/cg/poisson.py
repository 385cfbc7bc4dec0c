"""The 27-point operator on a cube, as a general sparse matrix."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from tricore.linalg import SparseMatrix

_OFFSETS = np.array(list(product((-1, 0, 1), repeat=3)))


def poisson(size: int, dtype: str) -> SparseMatrix:
    """26 on the diagonal, and −1 for each neighbour inside the cube. Each rank makes only its own rows."""
    return SparseMatrix(partial(_rows, size), size**3, dtype)


def _rows(size: int, start: int, stop: int) -> Any:
    rows = np.arange(start, stop).astype(np.int32 if 27 * size**3 < 2**31 else np.int64)
    inside = np.ones((len(rows), len(_OFFSETS)), bool)
    for index, offsets in zip(np.unravel_index(np.arange(start, stop), (size,) * 3), _OFFSETS.T, strict=True):
        neighbours = np.arange(size)[:, None] + offsets
        inside &= ((neighbours >= 0) & (neighbours < size))[index]
    columns = (rows[:, None] + (_OFFSETS @ [size * size, size, 1]).astype(rows.dtype))[inside]
    values = np.broadcast_to(np.where(_OFFSETS.any(axis=1), -1.0, 26.0), inside.shape)[inside]
    starts = np.append(0, inside.sum(axis=1).cumsum()).astype(rows.dtype)
    return sparse.csr_array((values, columns, starts), (len(rows), size**3))
