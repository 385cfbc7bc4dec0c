"""Solve A x = b by conjugate gradients, to a true residual."""

from dataclasses import dataclass
from itertools import islice
from math import inf, isfinite, nan, sqrt
from numbers import Integral, Real
from typing import Any

import numpy as np

import tricore as tc
from tricore.errors import NumericalError, TricoreError
from tricore.grid.field import Field
from tricore.grid.kernel import kernel
from tricore.linalg.recurrence import Recurrence, scaled_norm
from tricore.linalg.sparse import SparseMatrix
from tricore.schedule.partial_plans import is_partial
from tricore_instrumentation.record import current

_DEFAULT_TOLERANCES = {"float64": 1e-8, "float32": 1e-5}
#: About the chance that a random vector has too little of a bad eigenvector for `check_definite` to find it.
_MISS = 1e-5
#: With rows scaled to a unit diagonal, the residual may be this many times `tol`. Stiffness matrices reach 100.
_SCALED_SLACK = 200
#: A scaled residual of so many roundings of x cannot be reduced further.
_FLOOR = 4


@dataclass(frozen=True)
class Solution:
    x: Field
    iterations: int
    residual: float
    """The true ‖b − A x‖ / ‖b‖, computed afresh from x. It is NaN in the partial runs of `tricore overlap`."""
    scaled_iterations: int = 0
    """Of the iterations, those that were run on scaled rows after `residual` had reached the tolerance."""


def _most_iterations(matrix: SparseMatrix) -> int:
    return max(1000, 10 * matrix.shape[0])


def cg(
    matrix: SparseMatrix,
    b: Any,
    x: Field | None = None,
    *,
    tol: float | None = None,
    iterations: int | None = None,
    preconditioner: str = "jacobi",
) -> Solution:
    """Solve A x = b for a symmetric, positive or negative definite matrix, and return a `Solution`. It is collective.

    Parameters
    ----------
    b
        A vector of the matrix, or anything that `matrix.vector` takes.
    x
        A vector to start from, which is overwritten. By default, a new one of zeros.
    tol
        The true residual to reach, relative to ‖b‖. By default 1e-8, or 1e-5 in float32. If a few huge rows, such as
        penalties, meet it alone, CG goes on until the rows also meet it when each is divided by its diagonal.
    iterations
        Alone, exactly how many to run, whatever the residual. With `tol`, the most that may be run.
    preconditioner
        "jacobi" or "none".

    Raises
    ------
    TricoreError
        If the matrix shows itself to be unsymmetric, indefinite or singular.
    NumericalError
        If `tol` is not reached. A given `x` then holds the last iterate.

    Examples
    --------
    >>> cg(SparseMatrix("stiffness.mtx"), 1.0, tol=1e-10).x.gather()
    """
    tol, limit = _settings(matrix, tol, iterations, preconditioner)
    b = b if isinstance(b, Field) else matrix.vector(b, "b")
    matrix._check_vector(b, "b")
    if x is b:
        raise TricoreError("b is still read while x is written, so they must be two vectors.")
    recurrence = Recurrence(matrix, preconditioner == "jacobi")
    guess, x = x, matrix.grid.field("x") if x is None else x
    matrix._check_vector(x, "x")
    if is_partial(current()):  # Partial plans compute meaningless numbers, which the iteration must not branch on.
        if tol is not None:
            raise TricoreError("To time its messages or its computing alone, CG needs iterations, and no tolerance.")
        recurrence.rehearse(b, x, limit)
        return Solution(x, limit, nan)

    size = residual = recurrence.start(b, None)
    if guess is not None and size:
        residual = recurrence.start(b, x)
    elif guess is not None:
        x.set(0)
    if not isfinite(size + residual):
        raise TricoreError(f"{'x' if isfinite(size) else 'b'} holds a value that is not a finite {matrix.dtype}.")

    # The recurrence's residual drifts from the true one. So that is computed at the end, and the work resumes from it.
    done, before = 0, inf
    while done < limit and (tol is None or tol * size < residual < before / 2):
        goal = -1.0 if tol is None else min(tol * size, residual / 4 if done else inf)
        before = residual if done else inf
        for estimate, _ in islice(recurrence.iterate(x), limit - done):
            done += 1
            if estimate <= goal:
                break
        residual = recurrence.start(b, x)
        if not isfinite(residual):
            raise NumericalError(f"CG diverged: after {done:,} iterations, x has left the range of {matrix.dtype}.")
    scaled = 0
    if tol is not None and size and residual <= tol * size and _has_uneven_rows(matrix):
        scaled = _converge_scaled(matrix, recurrence, b, x, tol, done, limit)
        done, residual = done + scaled, recurrence.start(b, x) if scaled else residual
    relative = size and residual / size
    if tol is not None and not relative <= tol:
        raise _unconverged(matrix, done, limit, f"the true residual is {relative:.3e}, above the tolerance {tol:g}")
    return Solution(x, done, relative, scaled)


def _has_uneven_rows(matrix: SparseMatrix) -> bool:
    """Whether the diagonal varies so much that scaling the rows could raise the residual by more than the slack."""
    least, most = sorted(map(abs, matrix._traits.diagonal))
    return most > _SCALED_SLACK * least


def _converge_scaled(
    matrix: SparseMatrix, finished: Recurrence, b: Field, x: Field, tol: float, done: int, limit: int
) -> int:
    """Go on from a recurrence that has met `tol`, if its small rows are still unsolved. Returns the iterations.

    A row with a penalty of 10¹² makes up all of ‖b‖, so one iteration meets any usual tolerance. Divided by its
    diagonal it weighs as much as the others. CG on rows that are scaled so is CG with Jacobi's preconditioner.
    """
    size, scaled_size = scaled_norm(b, 1.0), scaled_norm(b, matrix.diagonal)

    def allowed(share: float) -> float:
        return max(share * scaled_size, _FLOOR * float(np.finfo(matrix.dtype).eps) * scaled_norm(x, 1.0))

    if finished.scaled_residual() <= allowed(_SCALED_SLACK * tol):
        return 0
    recurrence, more, before = Recurrence(matrix, jacobi=True), 0, inf
    while True:
        residual, scaled = recurrence.start(b, x, drop_rounding=True), recurrence.scaled_residual()
        excess = max(residual / (tol * size), scaled / allowed(tol))
        if done + more == limit or not 1 < excess < before / 2:
            break
        before = excess
        for estimate, _ in islice(recurrence.iterate(x), limit - done - more):
            more += 1
            if estimate <= tol * size / 2 and recurrence.scaled_residual() <= tol * scaled_size / 2:
                break
    if not scaled <= allowed(_SCALED_SLACK * tol):
        found = f"the residual is {scaled / scaled_size:.3e} with each row divided by its diagonal"
        raise _unconverged(matrix, done + more, limit, f"{found}, far above the tolerance {tol:g}")
    return more


def _unconverged(matrix: SparseMatrix, done: int, limit: int, found: str) -> NumericalError:
    advice = "Allow more iterations, or a looser tolerance."
    if done < limit:
        advice = f"Rounding in {matrix.dtype} keeps it from falling further: loosen the tolerance."
    return NumericalError(f"CG did not converge: after {done:,} iterations {found}. {advice}")


def _settings(matrix: SparseMatrix, tol: Any, iterations: Any, preconditioner: str) -> tuple[float | None, int]:
    if not isinstance(matrix, SparseMatrix):
        raise TricoreError(f"cg takes a SparseMatrix, not {type(matrix).__name__}. Use SparseMatrix(matrix).")
    if tol is not None and not (isinstance(tol, Real) and 0 < float(tol) < inf):
        raise TricoreError(f"tol is {tol!r}, but must be a positive number, such as 1e-8.")
    if iterations is not None and not (isinstance(iterations, Integral) and int(iterations) >= 0):
        raise TricoreError(f"iterations is {iterations!r}, but must be a whole number, and not negative.")
    if preconditioner not in ("jacobi", "none"):
        raise TricoreError(f"preconditioner is {preconditioner!r}, but must be 'jacobi' or 'none'.")
    if iterations is None:
        return float(tol or _DEFAULT_TOLERANCES[matrix.dtype.name]), _most_iterations(matrix)
    return None if tol is None else float(tol), int(iterations)


@kernel
def cg_weigh(b: Any, d: Any) -> None:
    b[...] = b * tc.sqrt(abs(d))


def _noise(rows: Any) -> Any:
    """Numbers from −½ to ½ that depend on the row alone, and so not on the ranks."""
    bits = rows.astype(np.uint64) + np.uint64(1)
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return bits / 2.0**64 - 0.5


def check_definite(matrix: SparseMatrix) -> bool:
    """Raise `TricoreError` if a matrix is unsymmetric, indefinite or singular. It costs about one solve.

    `cg` sees only the eigenvectors that b has a component along. So this solves for a pseudo-random b, which has them
    all. Returns True if the matrix is definite, and False if it is too ill-conditioned for that to be settled in the
    iterations that `cg` allows.
    """
    _settings(matrix, None, None, "jacobi")
    recurrence, b = Recurrence(matrix, jacobi=True), matrix.vector(_noise, "noise")
    cg_weigh(b, matrix.diagonal)
    recurrence.start(b, None)
    iterates = islice(recurrence.iterate(matrix.grid.field("x")), _most_iterations(matrix))
    return any(left < _MISS / sqrt(matrix.shape[0]) for _, left in iterates)
