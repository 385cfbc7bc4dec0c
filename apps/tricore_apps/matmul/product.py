"""Read or make the factors, multiply them, and check the product."""

import re
from collections.abc import Callable
from math import inf, isfinite
from pathlib import Path
from typing import Any

import numpy as np

import tricore as tc
from tricore.cli import Report, Stopwatch
from tricore.io import StoredArray, check_output, open_array
from tricore.linalg import DenseMatrix, matmul

_DEFAULT_SIZE = "2048"


def run(first: str | None, second: str | None, size: str | None, dtype: str, output: Path | None) -> Report:
    if (first is None) != (second is None):
        raise tc.TricoreError(f"A product needs two files, but only {first} was given. To square it, give it twice.")
    if first is not None and size is not None:
        raise tc.TricoreError("--size is for the built-in matrices. Leave out either it or the files.")
    files = [open_array(path, called="a shape: save it as .npy") for path in (first, second) if path is not None]
    if output:
        check_output(output, "--output", (".npy", ".h5", ".hdf5"), [path for file in files for path in file.files])
    if files and files[0].ndim == files[1].ndim == 2 and files[0].shape[1] != files[1].shape[0]:
        raise tc.TricoreError(
            f"{first} is {_shape(files[0])} and {second} is {_shape(files[1])}, but the first must have as many "
            "columns as the second has rows. Swap or transpose them."
        )
    for file in files:
        if file.ndim != 2 or not all(file.shape):
            DenseMatrix(file.name)  # This raises the library's error for a file that holds no matrix.
    # All three are made before any is filled, so that a lack of memory is found first.
    a, b = (DenseMatrix(shape, dtype) for shape in [file.shape for file in files] or _shapes(size or _DEFAULT_SIZE))
    c = DenseMatrix((a.shape[0], b.shape[1]), dtype)
    sources: list[object] = [*files] or [_pattern(137), _pattern(569)]
    for matrix, values in zip((a, b), sources, strict=True):
        matrix.field.set(values)
    largest = [_largest_entry(matrix, file) for matrix, file in zip((a, b), files, strict=False)]
    c.field.set(0)  # Touch its pages now, so that page faults are not timed.

    with Stopwatch() as watch:
        matmul(a, b, out=c)

    if files and not watch.is_partial:
        _check_range(c, *largest)
    error = _error(a, b, c)
    if output:
        c.save(output, "product")
    (m, k), n, topology = a.shape, b.shape[1], c.grid.topology
    lines = [
        f"product: {_shape(a)} by {_shape(b)} in {c.dtype}, on a grid of {topology[0]} × {topology[1]} rank(s)",
        *([] if error is None else [f"check: (A B) x differs from A (B x) by {error:.2g}, relatively"]),
        f"wrote {output}" if output else "wrote nothing: add --output product.npy to keep the product",
    ]
    result = {"shape": c.shape, "inner": k, "topology": topology, "error": error}
    return Report(c.grid, watch.seconds, 2 * m * k * n / watch.seconds / 1e9, "GFLOP/s", result, lines)


def _shape(matrix: Any) -> str:
    return " × ".join(f"{n:,}" for n in matrix.shape)


def _pattern(seed: int) -> Callable[[Any, Any], Any]:
    """A built-in factor. Its entries, from −1 to 1, depend only on their indices, and so not on the ranks."""

    def entries(row: Any, column: Any) -> Any:
        i, j = row.astype(np.int64), column.astype(np.int64)
        return (i + seed) * (j + 2 * seed) % 2003 / 1001 - 1

    return entries


def _shapes(size: str) -> list[tuple[int, ...]]:
    sizes = [int(n) if re.fullmatch(r"\s*[1-9][0-9]{0,14}\s*", n) else 0 for n in re.split("[,x×]", size)]
    if len(sizes) not in (1, 3) or not all(sizes):
        raise tc.TricoreError(f"--size is {size!r}, but must be a positive whole number N, or three as M,K,N.")
    m, k, n = sizes * (3 // len(sizes))
    return [(m, k), (k, n)]


@tc.kernel
def find_largest(matrix: Any) -> Any:
    return tc.max(abs(matrix))


@tc.region("check")
def _largest_entry(factor: DenseMatrix, file: StoredArray) -> float:
    """The factor's largest magnitude. It raises if the file's values are not finite, or do not fit the dtype."""
    largest: float = find_largest(factor.field)
    if not float(np.finfo(factor.dtype).tiny) <= largest < inf and factor.dtype != "float64":
        in_full = find_largest(DenseMatrix(file).field)
        if 0 < in_full < inf:
            raise tc.TricoreError(
                f"The entries of {file.name} reach {in_full:.3g}, which float32 cannot hold. Use --dtype float64."
            )
    if not isfinite(largest):
        raise tc.TricoreError(f"{file.name} holds NaN or infinity. Replace them.")
    return largest


@tc.region("check")
def _check_range(product: DenseMatrix, largest_in_a: float, largest_in_b: float) -> None:
    limits, largest = np.finfo(product.dtype), find_largest(product.field)
    has_vanished = min(largest_in_a, largest_in_b) > 0 and largest_in_a * largest_in_b < float(limits.tiny)
    if has_vanished or not isfinite(largest):
        raise tc.NumericalError(
            f"The product {'underflows' if has_vanished else 'overflows'} {product.dtype}: its factors' entries reach "
            f"{largest_in_a:.3g} and {largest_in_b:.3g}. "
            f"{'Use --dtype float64, or scale' if product.dtype != 'float64' else 'Scale'} them."
        )


@tc.region("check")
def _error(a: DenseMatrix, b: DenseMatrix, c: DenseMatrix) -> float | None:
    """Freivalds's check: max |C x − A (B x)| over max |A (B x)|, for one x. None if that is not finite."""
    x = DenseMatrix((b.shape[1], 1), c.dtype)
    x.field.set(lambda row, _: np.cos(row * 2.4))
    found, expected = (c @ x).gather(), (a @ (b @ x)).gather()
    with np.errstate(all="ignore"):
        error = float(abs(found - expected).max() / (abs(expected).max() or 1))
    return error if isfinite(error) else None
