"""Read the right-hand side, and write the solution."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tricore as tc
from tricore.io import is_array_file, open_array, read_matrix_market, read_vector, write_arrays
from tricore.linalg import SparseMatrix

FORMAT_VERSION = 1


def _values(path: Path, size: int) -> Any:
    """The file's values, as something with a shape. A Matrix Market file of the wrong shape is left sparse."""
    name = path.name.lower()
    if ".mtx" in name or name.endswith(".mm"):
        column = read_matrix_market(path)
        return column.toarray() if min(column.shape) == 1 and max(column.shape) == size else column
    return open_array(path, dataset="b") if is_array_file(path) else read_vector(path)


def read_rhs(path: Path, matrix: SparseMatrix) -> tc.Field:
    """Read b, which the file may hold as a vector, a column or a row."""
    size = matrix.shape[0]
    values = _values(path, size)
    if values.shape not in ((size,), (size, 1), (1, size)):
        raise tc.TricoreError(
            f"--rhs {path} has the shape {values.shape}, but must hold one value for each of the {size:,} rows."
        )
    column: NDArray[Any] = values if len(values.shape) == 1 else np.ravel(values)
    with np.errstate(over="ignore"):
        return matrix.vector(column, "b")


def write(output: Path | None, x: tc.Field, **attrs: object) -> str:
    """Write x if there is an output. Returns the report's line about it."""
    if not output:
        return "wrote nothing: add --output x.npy to keep x"
    write_arrays(output, {"x": x}, {"format": "tricore solution", "version": FORMAT_VERSION, **attrs})
    return f"wrote {output}"
