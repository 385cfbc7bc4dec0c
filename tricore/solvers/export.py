"""A kernel's operator in SciPy's forms, on the values of a field in the order of `np.ravel`."""

from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from tricore.axes import USED
from tricore.language.walls import held
from tricore.solvers.kernel_system import KernelSystem
from tricore.solvers.operator import solver_product


def _is_held(system: KernelSystem) -> Any:
    """For each value of the field, whether it lies on a Dirichlet wall."""
    r = system.r
    found = np.zeros((r.components or 1, *r.shape[-r.grid.ndim :]), bool)
    for component, part in enumerate(found):
        for axis, image in held(r.type, component * r.type.parts, r.grid.runtime.points):
            np.moveaxis(part, USED[r.grid.ndim].index(axis), 0)[image.index] = True
    return found.ravel()


def sparse_matrix(system: KernelSystem) -> Any:
    table, is_held = system.find_diagonals()[0].gather(), _is_held(system)
    shape, size = table.shape[1:], prod(table.shape[1:])
    entries = system.pattern.entries
    rows = np.concatenate([entry.row * size + np.arange(size) for entry in entries])
    columns = np.concatenate([entry.column * size + _neighbours(shape, entry.offset) for entry in entries])
    values = np.where(is_held[columns], rows == columns, table[: len(entries)].ravel())
    is_kept = (values != 0) & ~(is_held[rows] & (rows != columns))
    matrix = sparse.csr_array((values[is_kept], (rows[is_kept], columns[is_kept])), (len(is_held),) * 2)
    matrix.data[np.repeat(is_held, np.diff(matrix.indptr))] = 1  # On a short periodic axis, diagonals coincide.
    return matrix


def linear_operator(system: KernelSystem) -> Any:
    x, out, is_held = system.vector("x"), system.vector("out"), _is_held(system)

    def multiply(values: Any) -> Any:
        if np.iscomplexobj(values) and x.dtype.kind != "c":
            return multiply(values.real) + 1j * multiply(values.imag)
        x.set(np.reshape(values, x.shape))
        solver_product(out, x, 1.0, *system.others, operator=system.operator, sums=False)
        return np.where(is_held, np.ravel(values), out.gather().ravel())

    return LinearOperator((len(is_held),) * 2, multiply, dtype=x.dtype)


def _neighbours(shape: tuple[int, ...], offset: tuple[int, ...]) -> Any:
    """For each point in C's order, the number of the point at an offset. All axes wrap round."""
    return np.roll(np.arange(prod(shape)).reshape(shape), np.negative(offset), range(len(shape))).ravel()
