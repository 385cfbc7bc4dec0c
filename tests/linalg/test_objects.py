"""Matrices as Python objects."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.linalg.cases import laplacian
from tricore import TricoreError
from tricore.linalg import DenseMatrix, SparseMatrix, matmul

VALUES = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_numpy_sees_a_dense_matrixs_entries_and_a_copy_has_its_own(duplicate):
    a = DenseMatrix(VALUES)
    twin = duplicate(a)
    assert_array_equal(matmul(a, twin, out=duplicate(a)).gather(), VALUES @ VALUES)
    twin.field.set(0)
    assert_array_equal(np.asarray(a), VALUES)
    assert not np.asarray(twin).any()


@pytest.mark.parametrize("kind", [DenseMatrix, SparseMatrix])
def test_what_would_not_be_about_the_entries_is_refused(kind):
    a = kind(VALUES)
    for misuse in (pickle.dumps, lambda a: a == kind(VALUES), lambda a: a != 0, lambda a: a == VALUES):
        with pytest.raises(TricoreError, match="shared among the ranks"):
            misuse(a)
    assert {a: 1}[a] == 1


def test_a_sparse_matrix_is_no_array_of_objects():
    with pytest.raises(TricoreError, match="NumPy array"):
        np.asarray(SparseMatrix(VALUES))


def test_threads_may_multiply_with_one_sparse_matrix():
    given = laplacian(60)
    matrix = SparseMatrix(given, threads=1)

    def multiply(seed):
        values = np.random.default_rng(seed).random(3600)
        x, y = matrix.vector(values), matrix.vector()
        dots = [matrix.multiply_and_dot(x, y) for _ in range(300)]
        assert_allclose(dots, values @ given @ values)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(multiply, range(2)))
