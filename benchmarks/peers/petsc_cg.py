"""CG on the 27-point operator by PETSc, under mpiexec, or by SciPy. Prints the figures of each variant as JSON."""

import argparse
import json
from time import perf_counter

import numpy as np
from scipy import sparse
from scipy.sparse import linalg


def operator(size):
    line = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(size, size), format="csr")
    cube = sparse.kron(line, sparse.kron(line, line, "csr"), "csr")
    return sparse.csr_array(27 * sparse.eye_array(size**3, format="csr") - cube)


def by_scipy(matrix, iterations):
    b, weights = matrix @ np.ones(matrix.shape[0]), 1 / matrix.diagonal()
    jacobi = linalg.LinearOperator(matrix.shape, lambda r: weights * r, dtype=float)
    start = perf_counter()
    x, _ = linalg.cg(matrix, b, rtol=0, maxiter=iterations, M=jacobi)
    return {"seconds": perf_counter() - start, "residual": np.linalg.norm(b - matrix @ x) / np.linalg.norm(b)}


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
    parser.add_argument("variants", nargs="+", choices=["scipy", "aij", "sbaij", "sell"])
    options = parser.parse_args()
    problem = operator(options.size), options.iterations
    found = {name: by_scipy(*problem) if name == "scipy" else by_petsc(*problem, name) for name in options.variants}
    if all(found.values()):
        print(json.dumps(found))
