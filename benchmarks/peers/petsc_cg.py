"""CG on a 27-point operator by PETSc or tricore, under mpiexec. Prints each variant's figures as JSON."""

import argparse
import json
from time import perf_counter

import numpy as np
from scipy import sparse


def operator(size, varies):
    """The matrix of `tricore cg --poisson`, or else one with a random conductivity at each point."""
    line = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(size, size), format="csr")
    cube = sparse.kron(line, sparse.kron(line, line, "csr"), "csr")
    if not varies:
        return sparse.csr_array(27 * sparse.eye_array(size**3, format="csr") - cube)
    conductivity, lengths = np.random.default_rng(0).uniform(1, 2, size**3), np.diff(cube.indptr)
    cube.data = (np.repeat(conductivity, lengths) + conductivity[cube.indices]) / 2
    return sparse.csr_array(sparse.diags_array(cube.sum(axis=1) + (27 - lengths) * conductivity, format="csr") - cube)


def by_tricore(matrix, iterations):
    """Timed as `tricore cg` is. Returns None but on the first rank."""
    from tricore.cli import Stopwatch
    from tricore.linalg import SparseMatrix, cg

    a = SparseMatrix(matrix)
    b = a @ 1
    with Stopwatch() as watch:
        residual = cg(a, b, iterations=iterations).residual
    return {"seconds": watch.seconds, "residual": residual} if a.grid.block[0].start == 0 else None


def by_petsc(matrix, iterations, storage):
    """With Jacobi, and with no norm computed on the way, which is its quickest. Returns None but on the first rank."""
    from petsc4py import PETSc

    comm, size = PETSc.COMM_WORLD, matrix.shape[0]
    rows = matrix[size * comm.rank // comm.size : size * (comm.rank + 1) // comm.size]
    arrays = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    a = PETSc.Mat().createAIJ([(rows.shape[0], size)] * 2, csr=arrays)
    a.setOption(PETSc.Mat.Option.SPD, True)
    a = a if storage == "aij" else a.convert(storage)
    x, b = a.createVecs()
    x.set(1)
    a.mult(x, b)
    solver = PETSc.KSP().create()
    solver.setOperators(a)
    solver.setType("cg")
    solver.getPC().setType("jacobi")
    solver.setNormType(PETSc.KSP.NormType.NONE)
    for count in (2, iterations):  # The first solve sets it up.
        solver.setTolerances(max_it=count)
        comm.barrier()
        start = perf_counter()
        solver.solve(b, x)
        seconds = perf_counter() - start
    product = b.duplicate()
    a.mult(x, product)
    figures = {"seconds": seconds, "residual": (b - product).norm() / b.norm()}
    return figures if comm.rank == 0 else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--varying", action="store_true")
    parser.add_argument("variants", nargs="+", choices=["tricore", "aij", "sbaij", "sell"])
    options = parser.parse_args()
    problem = operator(options.size, options.varying), options.iterations
    found = {name: by_tricore(*problem) if name == "tricore" else by_petsc(*problem, name) for name in options.variants}
    if all(found.values()):
        print(json.dumps(found))
