from itertools import product

import numpy as np
import pytest
from scipy import sparse

import tricore as tc
from tests.linalg.cases import STRATEGIES, awkward_matrices, check_sparse, communicators, laplacian
from tricore.cluster.communicator import communicator
from tricore.cpu.bands import banded
from tricore.linalg import SparseMatrix
from tricore.machine import Limit


@pytest.mark.ranks(4)
def test_products_are_scipys_and_have_the_same_bits_under_every_strategy():
    for comm, (number, given) in product(communicators(), enumerate(awkward_matrices())):
        dtype = ("float64", "float32")[number % 2]
        products = [check_sparse(given, dtype, comm=comm, strategy=strategy) for strategy in STRATEGIES]
        assert len({product.tobytes() for product in products}) == 1


def test_threads_share_a_large_matrix_whose_band_needs_wide_offsets():
    size = 90_000
    far = sparse.diags_array([0.5, 0.25], offsets=[-32_769, 32_768], shape=(size, size))
    check_sparse(laplacian(300) + far, threads=2)


@pytest.mark.ranks(3)
def test_ranks_get_equal_entries_and_send_only_what_is_needed():
    triangle = sparse.csr_array(np.tri(300))
    matrix = SparseMatrix(lambda start, stop: triangle[start:stop], 300)
    assert abs(triangle[matrix.grid.block].nnz - triangle.nnz / 3) <= 300
    assert matrix.entries == triangle.nnz
    SparseMatrix(laplacian(30)) @ 1
    assert tc.summary().message_bytes == 4 * 30 * 8


@pytest.mark.ranks(2)
def test_vectors_are_fields_that_stencils_can_read_across_uneven_blocks():
    matrix = SparseMatrix(np.tri(50))
    x, y = matrix.vector(1), matrix.vector()
    after = tc.kernel(lambda u: tc.sum(u[1]))
    assert after(y) == 0
    matrix.multiply(x, y)
    assert after(y) == sum(range(2, 51))


def test_bands_cover_the_inside_of_a_mesh_and_spread_no_nan():
    assert (banded(laplacian(11)).lengths < 0).sum() == 11
    x = np.ones(121)
    x[60] = np.nan
    assert np.flatnonzero(np.isnan((SparseMatrix(laplacian(11)) @ x).gather())).tolist() == [49, 59, 60, 61, 71]


def _on_a_mesh(values, width=40, lines=30):
    """The nine-point pattern, with the entries `values(rows, columns)`."""
    chains = (sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)) for n in (lines, width))
    pattern = sparse.kron(*chains, "coo")
    return sparse.csr_array((values(*pattern.coords), pattern.coords))


def test_repeated_and_mirrored_values_are_stored_once():
    def stored(values):
        form = banded(matrix := _on_a_mesh(values))
        return (form.values.size + form.strips.size) / matrix.nnz

    assert stored(lambda i, j: np.where(i == j, 8.0, -1)) < 0.07
    assert stored(lambda i, j: np.where(i == j, np.sin(i), -1)) < 0.07 + 1 / 9
    assert stored(lambda i, j: np.sin(i * j + i + j)) < 0.05 + 5 / 9
    assert stored(lambda i, j: np.sin(i + 2 * j)) == 1


def test_a_narrow_mesh_has_bands_but_no_table_of_their_diagonals():
    form = banded(matrix := _on_a_mesh(lambda i, j: np.sin(i * j + i + j), width=8))
    assert form.pairs.tolist() == [[6, 0]] * 30
    assert (form.values.size, form.strips.size) == (matrix.nnz, 0)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_bands_of_every_height_give_exact_products_however_much_of_the_matrix_is_symmetric(dtype):
    """The entries are small integers, so that no order of summation rounds."""
    rng, blocks = np.random.default_rng(0), []
    for width in (*range(5, 45), 60, 130, 131, 300):
        upper = sparse.triu(_on_a_mesh(lambda i, j: rng.integers(1, 4, len(i)) + 0.0, width, 4))
        block = (upper + upper.T).tocsr()
        block.data[rng.integers(block.nnz, size=width % 4 * 3)] += 1
        block.setdiag(-1, 1 - 2 * (width % 2))
        blocks.append(block)
    given = sparse.block_diag(blocks, "csr")
    matrix, values = SparseMatrix(given, dtype=dtype, threads=2), rng.integers(-9, 9, given.shape[0])
    x, out = matrix.vector(values), matrix.vector()
    assert matrix.multiply_and_dot(x, out) == values @ given @ values
    np.testing.assert_array_equal(out.gather(), given @ values)


@pytest.mark.ranks(1, 3)
def test_products_in_a_loop_follow_the_power_method():
    @tc.kernel
    def rescale(x, y, factor):
        x[...] = factor * y

    def step(k, x, y, quotient):
        quotient = matrix.multiply_and_dot(x, y)
        rescale(x, y, 1 / quotient)
        matrix.multiply(x, y)
        return y, x, quotient

    matrix, expected = SparseMatrix(laplacian(7)), np.arange(49.0)
    x, _, quotient = tc.loop(step, (matrix.vector(expected), matrix.vector(), 0.0), 5)
    for _ in range(5):
        last = expected @ laplacian(7) @ expected
        expected = laplacian(7) @ (laplacian(7) @ expected / last)
    np.testing.assert_allclose(x.gather(), expected, rtol=1e-10)
    assert quotient == pytest.approx(last, rel=1e-10)


def test_a_function_with_too_many_entries_is_refused_before_its_rows_are_made(monkeypatch):
    def rows(start, stop):
        assert stop - start < 100
        return np.ones((stop - start, 100_000))

    monkeypatch.setattr("tricore.cluster.memory_budget.memory_limits", lambda: [Limit(2**30, "the node has", "node")])
    with pytest.raises(tc.TricoreError, match=r"at least 223\.\d GiB"):
        SparseMatrix(rows, 100_000)


def test_the_users_matrix_is_left_unsorted():
    given = sparse.csr_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3, 3]), (2, 2))
    assert (SparseMatrix(given) @ [1, 10]).gather().tolist() == [52, 0]
    assert given.indices.tolist() == [1, 0, 1]


@pytest.mark.ranks(1, 2)
def test_every_rank_gets_the_error_of_a_bad_matrix_or_vector():
    matrix, other = SparseMatrix(np.eye(2)), SparseMatrix(np.eye(2))
    x = matrix.vector()
    for attempt, cause in [
        (lambda: SparseMatrix(np.ones((2, 3))), "2 × 3, but must be square"),
        (lambda: SparseMatrix(np.eye(2) * 1j), "real numbers"),
        (lambda: SparseMatrix(np.diag([1, 1, np.nan])), "row 3 and column 3"),
        (lambda: SparseMatrix(np.diag([1, 1e300]), dtype="float32"), "not a finite float32"),
        (lambda: SparseMatrix("absent.mtx"), "Cannot read absent.mtx"),
        (lambda: SparseMatrix(lambda start, stop: np.eye(3)), "size is None"),
        (lambda: SparseMatrix(lambda start, stop: np.eye(3), 4), r"gave the shape \(3, 3\)"),
        (lambda: SparseMatrix(sparse.coo_array((10**13, 10**13))), "GiB of memory"),
        (lambda: matrix.multiply(x, matrix.grid.field("part", over=np.s_[:1])), "a vector of this matrix"),
        (lambda: matrix.multiply(x, x), "two vectors"),
        (lambda: other.multiply(x, other.vector()), "a vector of this matrix"),
        (lambda: matrix @ np.ones(3), r"shape \(2,\)"),
    ]:
        with pytest.raises(tc.TricoreError, match=cause):
            attempt()
    if communicator().size > 1:
        with pytest.raises(tc.TricoreError, match="different sizes"):
            SparseMatrix(np.eye(2 + communicator().rank))
