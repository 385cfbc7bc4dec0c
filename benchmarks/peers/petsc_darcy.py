"""PETSc's side of the Darcy benchmark: CG with hypre's BoomerAMG. It prints one JSON object.

    mpiexec -n 2 python petsc_darcy.py SIZE NDIM BLOCK [PETSc's options]

`seconds` has the set-up and the solve, but not the assembly of the matrix.
"""

import json
import sys
from time import perf_counter

import numpy as np
import petsc4py
from darcy_model import TOLERANCE, permeability
from peak_memory import peak_megabytes

petsc4py.init(sys.argv[3:])
from petsc4py import PETSc  # noqa: E402 (it must follow init)


def matrix(size, ndim, block, world):
    """Each rank has a slab of axis 0."""
    lo, hi = (size * rank // world.size for rank in (world.rank, world.rank + 1))
    padded = np.pad(permeability(size, ndim, block), 1)[lo : hi + 2]
    inner = (slice(1, -1),) * ndim
    k, steps = padded[inner], [(axis, -1) for axis in range(ndim)] + [(axis, 1) for axis in reversed(range(ndim))]
    values = np.zeros((k.size, 2 * ndim + 1))
    for place, (axis, step) in enumerate(steps):
        other = np.roll(padded, -step, axis)[inner]
        link = 2 * size**2 * k * other / (k + other)
        values[:, place + (step > 0)] = -link.ravel()
        values[:, ndim] += (link + 2 * size**2 * k * (other == 0) * (axis == 0)).ravel()
    offsets = np.insert([step * size ** (ndim - 1 - axis) for axis, step in steps], ndim, 0).astype(PETSc.IntType)
    rows, kept = np.arange(lo * k[0].size, hi * k[0].size, dtype=PETSc.IntType), values != 0
    starts = np.append(0, kept.sum(axis=1).cumsum()).astype(PETSc.IntType)
    return PETSc.Mat().createAIJ(
        [(k.size, size**ndim)] * 2, csr=(starts, (rows[:, None] + offsets)[kept], values[kept])
    )


def main():
    world = PETSc.COMM_WORLD
    a = matrix(*map(int, sys.argv[1:4]), world)
    u, b = a.createVecs()
    b.set(1)
    world.barrier()
    start, solver = perf_counter(), PETSc.KSP().create()
    solver.setOperators(a)
    solver.setType("cg")
    solver.getPC().setType("hypre")
    solver.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
    solver.setTolerances(rtol=TOLERANCE, max_it=300)
    solver.setFromOptions()
    solver.solve(b, u)
    world.barrier()
    seconds, peak = perf_counter() - start, PETSc.Vec().createWithArray([peak_megabytes()]).sum()
    figures = {
        "iterations": solver.getIterationNumber(),
        "residual": (b - a @ u).norm() / b.norm(),
        "largest": u.max()[1],
    }
    if world.rank == 0:
        print(json.dumps({"seconds": seconds, "megabytes": peak, **figures}))


if __name__ == "__main__":
    main()
