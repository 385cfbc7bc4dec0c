"""Checks of the matrices against NumPy and SciPy, which the CPU's tests and the GPU's share."""

from unittest import mock

import numpy as np
from scipy import sparse

from tricore.linalg import DenseMatrix, SparseMatrix, matmul, plans

STRATEGIES = ("plain", "edges-first", "streams")


def communicators():
    """The whole job, and then its two parts for each way to cut it: every count of ranks, for one start-up."""
    from mpi4py.MPI import COMM_WORLD

    return [COMM_WORLD.Split(COMM_WORLD.rank < cut) for cut in range(COMM_WORLD.size // 2 + 1)]


def check_dense(shape, dtype="float64", width=5, **settings):
    """With narrow panels, so that small matrices use each buffer many times."""
    m, k, n = shape
    random = np.random.default_rng(shape)
    left, right = (random.integers(-9, 10, size).astype(dtype) for size in ((m, k), (k, n)))
    a, b, c = (DenseMatrix(source, dtype, **settings) for source in (left, right, (m, n)))
    c.field.set(np.nan)
    with mock.patch.multiple(plans, _WIDTH=width, _FEWEST_VALUES=0):
        np.testing.assert_array_equal(matmul(a, b, out=c).gather(), left @ right)
        b.field.set(right + 1)
        np.testing.assert_array_equal(matmul(a, b, out=c).gather(), left @ (right + 1))


def awkward_matrices():
    random = np.random.default_rng(1)
    arrow = sparse.lil_array(sparse.eye_array(150))
    arrow[0, :], arrow[:, 0] = 2, 3
    yield arrow
    stencil = laplacian(11)
    stencil.data = random.random(stencil.nnz)
    yield stencil
    yield sparse.random_array((301, 301), density=0.2, rng=random)
    yield sparse.random_array((97, 97), density=0.01, rng=random)
    yield sparse.tril(sparse.random_array((40, 40), density=0.3, rng=random))
    yield sparse.coo_matrix(([1, 2, 4], ([1, 0, 1], [0, 1, 0])))
    yield sparse.csr_array((5, 5))
    yield np.array([[3]])


def check_sparse(given, dtype="float64", **settings):
    """Returns the product."""
    matrix, values = SparseMatrix(given, dtype=dtype, **settings), np.cos(np.arange(given.shape[0]))
    x, y, close = matrix.vector(values + 1), matrix.vector(np.nan), 200 * np.finfo(dtype).eps
    matrix.multiply(x, y)
    x.set(values)
    dot = matrix.multiply_and_dot(x, y)
    np.testing.assert_allclose(y.gather(), given @ values, rtol=close, atol=close)
    np.testing.assert_allclose(dot, values @ (given @ values), rtol=close, atol=close)
    return y.gather()


def penalised(penalty):
    """On 20 × 20 points, with the sides i = 0 and i = 19 held at 0 and 1 by a penalty. Returns A, b and x = i / 19."""
    i = np.repeat(np.arange(20), 20)
    return laplacian(20, rim=1) + sparse.diags_array(float(penalty) * (i % 19 == 0)), float(penalty) * (i == 19), i / 19


def laplacian(size, rim=2.0):
    """In 2-D. With a rim of 1 its rows sum to zero."""
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)).tolil()
    line[0, 0] = line[-1, -1] = rim
    return sparse.kronsum(line, line, format="csr")
