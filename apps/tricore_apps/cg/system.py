"""Solve one system A x = b."""

from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import tricore as tc
from tricore.cli import Report, Stopwatch, warn
from tricore.linalg import SingularError, SparseMatrix, cg, check_definite
from tricore_apps.cg import files
from tricore_apps.cg.poisson import poisson

_DEFAULT_SIZE = 64


@dataclass(frozen=True)
class Solver:
    tol: float | None
    iterations: int | None
    preconditioner: str
    checks: bool


def gflops(matrix: SparseMatrix, iterations: int, seconds: float) -> float:
    """An iteration counts as one product, two dot products and three updates."""
    return iterations * (2 * matrix.entries + 10 * matrix.shape[0]) / seconds / 1e9


def known(value: float) -> float | None:
    """JSON has no NaN."""
    return value if isfinite(value) else None


@tc.kernel
def distance_from_one(x: Any) -> Any:
    return tc.max(abs(x - 1))


def run(
    path: Path | None, size: int | None, rhs: Path | None, solver: Solver, dtype: str, output: Path | None
) -> Report:
    size = size or _DEFAULT_SIZE
    matrix = SparseMatrix(path, dtype=dtype) if path else poisson(size, dtype)
    b = files.read_rhs(rhs, matrix) if rhs else matrix @ 1
    is_fixed = solver.tol is None and solver.iterations is not None
    if path and solver.checks and not is_fixed:
        _check(matrix, may_be_singular=rhs is not None)

    with Stopwatch() as watch:
        solution = cg(matrix, b, tol=solver.tol, iterations=solver.iterations, preconditioner=solver.preconditioner)

    count, residual = solution.iterations, solution.residual
    error = None if rhs else known(distance_from_one(solution.x))
    if error == 1 and residual == 0:  # Only a run that skips the check comes here.
        warn(f"{path} is singular: its rows sum to zero. So b = A·1 is zero, and so is x. Give another b with --rhs.")
    name = path or f"27-point Poisson on {size}³ points"
    lines = [
        f"matrix: {name}, {matrix.shape[0]:,} rows, {matrix.entries:,} entries, {matrix.dtype}",
        f"solved: {count:,} iteration(s) with preconditioner {solver.preconditioner}, true residual {residual:.3g}"
        + ("" if error is None else f", x within {error:.3g} of 1"),
        files.write(output, solution.x, iterations=count, residual=residual),
    ]
    result = {"iterations": count, "residual": known(residual), "zeta": None, "error": error}
    result |= {"rows": matrix.shape[0], "entries": matrix.entries}
    return Report(matrix.grid, watch.seconds, gflops(matrix, count, watch.seconds), "GFLOP/s", result, lines)


@tc.region("check")
def _check(matrix: SparseMatrix, may_be_singular: bool) -> None:
    """A singular system can be solved if b allows it, as in a Neumann problem. CG fails by itself if b does not."""
    try:
        if not check_definite(matrix):
            warn("The matrix is too ill-conditioned to prove that it is definite. x may be far from the solution.")
    except SingularError as error:
        if not may_be_singular:
            raise
        warn(f"{error} Going on with your b: if there is a solution, x will be one of many.")
