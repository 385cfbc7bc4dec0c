"""A distributed sparse matrix as a linear system."""

from typing import Any, Protocol, runtime_checkable

from tricore.grid.field import Field
from tricore.solvers.fixed_kernel import FixedKernel
from tricore.solvers.system import Properties, System


@runtime_checkable
class Matrix(Protocol):
    """What is used of `linalg.SparseMatrix`. That package is built on this one."""

    name: str
    diagonal: Field
    traits: Any

    def check_vector(self, vector: object, called: str) -> None: ...

    def multiply(self, x: Field, out: Field) -> None: ...

    def multiply_and_dot(self, x: Field, out: Field) -> Any: ...


@FixedKernel
def solver_invert(inverse: Any, diagonal: Any) -> None:
    inverse[...] = 1 / diagonal


@FixedKernel
def solver_difference(r: Any, rhs: Any, product: Any) -> None:
    r[...] = rhs - product


class MatrixSystem(System):
    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self.name, traits = matrix, matrix.name, matrix.traits
        self.r, (lowest, highest) = matrix.diagonal.grid.field("r"), traits.diagonal
        asymmetry = indefiniteness = ""
        if found := traits.asymmetry:
            i, j = found.row + 1, found.column + 1
            asymmetry = f"counting from 1, entry ({i}, {j}) is {found.value:.10g}, but ({j}, {i}) is "
            asymmetry += f"{found.mirrored:.10g}"
        if traits.zero_on_diagonal is not None:
            indefiniteness = f"row {traits.zero_on_diagonal + 1}, counting from 1, has a zero on the diagonal"
            self.inverse = 1 / (max(-lowest, highest) or 1)
        else:
            indefiniteness = f"its diagonal holds both {lowest:.6g} and {highest:.6g}" * (lowest < 0 < highest)
            # A constant diagonal needs no vector, which CG would read twice in each iteration.
            self.inverse = 1 / lowest if lowest == highest else self.vector("inverse diagonal")
            if isinstance(self.inverse, Field):
                solver_invert(self.inverse, matrix.diagonal)
        self.properties = Properties(asymmetry, indefiniteness, 1 if highest > 0 else -1)
        self.diagonal_range = min(abs(lowest), abs(highest)), max(abs(lowest), abs(highest))

    def multiply(self, x: Field, out: Field) -> None:
        self._matrix.multiply(x, out)

    def multiply_and_dot(self, x: Field, out: Field) -> Any:
        return self._matrix.multiply_and_dot(x, out)

    def find_residual(self, u: Field | None, rhs: Any) -> None:
        if u is not None:
            self._matrix.multiply(u, self.r)
        solver_difference(self.r, rhs, 0.0 if u is None else self.r)
