"""PETSc's side of the Poisson benchmark. It runs in PETSc's own environment, and prints one JSON object.

    mpiexec -n 2 python petsc_poisson.py RHS.npy -pc_mg_levels 9 [more of PETSc's options]

The system is that of `tricore laplace --rhs RHS.npy`. Each level's matrix is discretised afresh, which is quicker
than Galerkin products, and is filled from whole arrays. `seconds` leaves out `assembly`, the making of those matrices.
"""

import json
import sys
from itertools import pairwise
from time import perf_counter

import numpy as np
import petsc4py

petsc4py.init(sys.argv[1:])
from petsc4py import PETSc  # noqa: E402 (it must follow init)


def interior(grid, margin=0):
    """Which of this rank's points, and of some around them, are unknowns."""
    n, (_, (lo, hi)) = grid.getSizes()[0], grid.getRanges()
    rows, columns = np.ogrid[lo - margin : hi + margin, -margin : n + margin]
    return (rows > 0) & (rows < n - 1) & (columns > 0) & (columns < n - 1)


def laplacian(grid):
    """Five points, times h². A boundary point has its diagonal alone."""
    n, (_, (lo, hi)), inside = grid.getSizes()[0], grid.getRanges(), interior(grid, 1)
    here = inside[1:-1, 1:-1]
    kept = [here & inside[:-2, 1:-1], here & inside[1:-1, :-2], np.ones_like(here)]
    kept = np.stack([*kept, here & inside[1:-1, 2:], here & inside[2:, 1:-1]], axis=-1).reshape(-1, 5)
    columns = np.arange(lo * n, hi * n, dtype=PETSc.IntType)[:, None] + np.array([-n, -1, 0, 1, n], PETSc.IntType)
    starts = np.concatenate([[0], kept.sum(axis=1).cumsum()]).astype(PETSc.IntType)
    values = np.broadcast_to([-1.0, -1, 4, -1, -1], kept.shape)[kept]
    return PETSc.Mat().createAIJ([(here.size, n * n)] * 2, csr=(starts, columns[kept], values))


def vector(grid, values):
    return PETSc.Vec().createWithArray(np.ravel(values).astype(float), (values.size, np.prod(grid.getSizes())))


def clock():
    PETSc.COMM_WORLD.barrier()
    return perf_counter()


def main() -> None:
    rhs, world = np.load(sys.argv[1]), PETSc.COMM_WORLD
    n, levels = len(rhs), PETSc.Options().getInt("pc_mg_levels")

    start = clock()
    grids = [PETSc.DMDA().create([n, n], stencil_width=1, stencil_type="star", proc_sizes=[1, world.size])]
    while len(grids) < levels:
        grids.insert(0, grids[0].coarsen())
    before = clock()
    matrices = [laplacian(grid) for grid in grids]
    assembly = clock() - before

    b = vector(grids[-1], rhs[slice(*grids[-1].getRanges()[1])] * interior(grids[-1]) / (n - 1) ** 2)
    u, solver = b.duplicate(), PETSc.KSP().create()
    solver.setOperators(matrices[-1])
    solver.setType("cg")
    solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    solver.setTolerances(rtol=1e-8)
    multigrid = solver.getPC()
    multigrid.setType("mg")
    multigrid.setMGLevels(levels)
    for level, (coarse, fine) in enumerate(pairwise(grids), start=1):
        interpolation, _ = coarse.createInterpolation(fine)
        interpolation.diagonalScale(R=vector(coarse, interior(coarse)))  # Corrections are zero on the boundary.
        multigrid.setMGInterpolation(level, interpolation)
    for level, matrix in enumerate(matrices):
        multigrid.getMGSmoother(level).setOperators(matrix)
    solver.setFromOptions()
    solver.solve(b, u)
    seconds = clock() - start - assembly

    residual, largest = (b - matrices[-1] @ u).norm() / b.norm(), u.max()[1]
    if world.rank == 0:
        figures = {"iterations": solver.getIterationNumber(), "residual": residual, "largest": largest}
        print(json.dumps({"seconds": seconds, "assembly": assembly, **figures}))


if __name__ == "__main__":
    main()
