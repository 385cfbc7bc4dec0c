"""A kernel as a linear system: how it is applied, and what its coefficients show of it."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from tricore.axes import USED, along, lower
from tricore.errors import KernelError, NumericalError, TricoreError
from tricore.grid.field import Field
from tricore.grid.held_points import hold
from tricore.grid.kernel import Kernel
from tricore.grid.loop import require
from tricore.language import functions as tc
from tricore.language.numbers import kind_of
from tricore.language.walls import homogeneous
from tricore.runtime.loop_trace import is_tracing_loop
from tricore.solvers import diagonals, operator
from tricore.solvers.coarsening import uniform_levels
from tricore.solvers.diagonals import Pattern, Survey
from tricore.solvers.fixed_kernel import FixedKernel
from tricore.solvers.operator import Operator
from tricore.solvers.system import Properties, System

_CHANGED = (
    "{name} has changed its kind inside a loop: it has lost its symmetry or its sign, gained a mask, or become or "
    "ceased to be singular. Refresh the solver from a function in every=, where it can choose its method again."
)


@FixedKernel
def solver_set(field: Any, value: Any) -> None:
    field[...] = value


@FixedKernel
def solver_uncoupled(u: Any, r: Any, inverse: Any, weight: Any) -> Any:
    u[...] = u + tc.where(weight == 0, inverse * r, 0)
    return tc.max(tc.where(inverse == 0, abs(r), 0))


class KernelSystem(System):
    """With `may_be_uniform`, a star of constant coefficients is described by a few numbers, and by no field."""

    def __init__(
        self, function: Kernel, u: Field, others: Sequence[Any], constants: Mapping[str, Any], may_be_uniform: bool
    ) -> None:
        self.operator, self._unknown, self._may_be_uniform = Operator(function, constants), u, may_be_uniform
        self.name, self.grid = f"The operator '{self.operator.name}'", u.grid
        self.r = Field(u.grid, "r", homogeneous(u.type))
        # The first two fields of a kernel that only looks at the operator's graph. It touches neither of them.
        box = {} if u.faces else {"over": (slice(1),) * u.grid.ndim}
        self._stand_ins = u.grid.field("out", u.components, dtype=u.dtype, faces=u.faces, **box), u
        self._fields: dict[str, Field] = {}
        self._fingerprint: object = None
        self._examined: object = None
        self._weighting: tuple[list[Field], bool] = [], False
        #: The diagonals and the rows' weights, from a refresh until the preconditioner has read them.
        self.table: tuple[Field, Field] | None = None
        #: A uniform operator's row sum, and its coupling along each axis; or else nothing.
        self.couplings: Sequence[Any] = ()
        self.others, self._has_uncoupled_rows = others, False

    # Floats travel in a loop's state, so that a new time step needs no new trace. Other numbers are constants of it.

    @property
    def variables(self) -> Sequence[Any]:
        return *(other for other in self.others if _is_variable(other)), *self.couplings

    @variables.setter
    def variables(self, values: Sequence[Any]) -> None:
        given = iter(values)
        self.others = [next(given) if _is_variable(other) else other for other in self.others]
        self.couplings = tuple(given)

    @property
    def signature(self) -> object:
        """All that a traced loop depends on, other than `variables`."""
        constants = [None if _is_variable(other) else other for other in self.others]
        return (
            self.operator,
            constants,
            self.properties,
            self._has_uncoupled_rows,
            id(self.weight),
            bool(self.couplings),
        )

    @property
    def inverse(self) -> Any:
        if not self.couplings:
            return self._field("inverse diagonal", self._unknown.dtype)
        total, *along_axes = self.couplings
        return 1 / (total + 2 * sum(along_axes))

    def multiply(self, x: Field, out: Field) -> None:
        operator.solver_product(out, x, self.weight, *self.others, operator=self.operator, sums=False)

    def multiply_and_dot(self, x: Field, out: Field) -> Any:
        return operator.solver_product(out, x, self.weight, *self.others, operator=self.operator, sums=True)

    def find_residual(self, u: Field | None, rhs: Any) -> None:
        if u is None and self._unknown.type == self.r.type:
            solver_set(self.r, rhs)
            return
        if u is None:
            if "zero" not in self._fields:
                self._fields["zero"] = self.like_unknown("zero")
            solver_set(u := self._fields["zero"], 0.0)
        operator.solver_residual(self.r, u, rhs, *self.others, operator=self.operator)

    def like_unknown(self, name: str) -> Field:
        return Field(self.grid, name, self._unknown.type, self._unknown.wall_fields)

    def solve_uncoupled_rows(self, u: Field, rhs: Any) -> Any:
        if not self._has_uncoupled_rows:
            if u.wall_fields:  # Their values may have changed since u was last written.
                hold(u)
            return 0.0
        self.find_residual(u, rhs)
        return solver_uncoupled(u, self.r, self.inverse, self.weight)

    def has_changed(self) -> bool:
        """Whether any coefficient differs from what it was at the last refresh."""
        has_its_graph = self.operator == self.operator.as_it_is(*self._stand_ins, self.others)
        return not has_its_graph or self._fingerprint != self._take_fingerprint()

    def _take_fingerprint(self) -> object:
        """Coefficients that come from numbers alone change only in a refresh."""
        if self._structure.is_uniform:
            return ()
        constants = {"operator": self.operator, "ndim": self.grid.ndim, "epsilon": self.pattern.epsilon}
        return operator.solver_fingerprint(*self._stand_ins, *self.others, **constants)

    def _field(self, name: str, dtype: Any) -> Field:
        if name not in self._fields:
            self._fields[name] = self._new_field(name, self._unknown.components, dtype)
        return self._fields[name]

    def _new_field(self, name: str, components: int | None, dtype: Any) -> Field:
        order = "planar" if components and np.dtype(dtype).kind != "c" else None
        field: Field = self.grid.field(name, components, storage_order=order, dtype=dtype, faces=self._unknown.faces)
        return field

    def refresh(self) -> None:
        """Read the coefficients. Inside a loop their numbers may change, but not what kind of operator they make."""
        self._fingerprint = None
        if not is_tracing_loop():
            self._examine(self.operator.as_it_is(*self._stand_ins, self.others))
        if not (self._refresh_uniform() if self._is_uniform_star else False):
            self._refresh_general()

    def finish_refresh(self) -> None:
        self.table = None
        self._fingerprint = None if is_tracing_loop() else self._take_fingerprint()

    def _examine(self, current: Operator) -> None:
        kinds = [other.type_key if isinstance(other, Field) else kind_of(other) for other in self.others]
        if self._examined == (current, kinds):
            return
        type, runtime = self.r.type, self.grid.runtime
        structure = current.structure(*self._stand_ins, self.others)
        if len(structure.columns) < type.arrays:
            raise KernelError(f"{self.name} does not write all the components of its result.")
        columns, epsilon = tuple(sorted(structure.columns.items())), float(np.finfo(self.grid.dtype).eps)
        self._structure, self.pattern = structure, Pattern(type, runtime.points, self.grid.ndim, columns, epsilon)
        is_star = type.arrays == 1 and not any(type.faces) and operator.is_star(structure.columns[0])
        is_regular = self._may_be_uniform and structure.is_uniform and is_star
        self._is_uniform_star = is_regular and all(self._reflects(axis) for axis in USED[self.grid.ndim])
        self.operator, self._examined = current, (current, kinds)

    def _reflects(self, axis: int) -> bool:
        """Whether an axis is even, and has walls that mean the same on a coarser grid."""
        points = self.grid.runtime.points[axis]
        kinds = [points.cells if w.is_edge else w.a * w.b == 0 for w in self.r.type.walls if w.axis == axis]
        return not points.widths and points.length > 2 and (points.periodic or kinds == [True, True])

    def _refresh_uniform(self) -> bool:
        """Returns False, and changes nothing, unless the operator is a symmetric and definite second difference."""
        if is_tracing_loop() and not self.couplings:
            return False
        offsets = tuple(along(axis, step) for axis in USED[self.grid.ndim] for step in (1, -1))
        constants = {"operator": self.operator, "offsets": offsets, "epsilon": self.pattern.epsilon}
        total, *pairs = operator.solver_couplings(
            *self._stand_ins, *self.others, over=(0,) * self.grid.ndim, **constants
        )
        sign = self.properties.sign if is_tracing_loop() else -1 if pairs[0] > 0 else 1
        is_fit = (sign * total >= 0) & tc.isfinite(total + sum(pairs))
        for ahead, behind in zip(pairs[::2], pairs[1::2], strict=True):
            is_fit &= (sign * ahead < 0) & (abs(ahead - behind) <= 4 * self.pattern.epsilon * abs(ahead))
        is_singular = (total == 0) & all(wall.a == 0 for wall in self.r.type.walls)
        if is_tracing_loop():
            require(is_fit & (is_singular == self.properties.is_singular), _CHANGED.format(name=self.name))
        elif not (is_fit and uniform_levels(lower(self.grid.runtime.points, self.grid.ndim), pairs[::2])):
            return False
        else:
            self.properties, self._has_uncoupled_rows = Properties("", "", sign, bool(is_singular)), False
            self._weigh_walls()
        self.couplings = total, *(-ahead for ahead in pairs[::2])
        return True

    def _weigh_walls(self) -> None:
        lines = [self._volumes(axis, is_stretched=False) for axis in range(self.grid.ndim)]
        self.weight_sums = prod(line.sum() for line in lines), prod((line * line).sum() for line in lines)
        self.weight = self._field("weight", self.grid.dtype) if (profiles := self._profiles(False)) else 1.0
        if profiles:
            solver_set(self.weight, 1.0)
            diagonals.solver_weights(*self._stand_ins, self.weight, *profiles, operator=None, profiles=len(profiles))

    def _volumes(self, axis: int, is_stretched: bool) -> Any:
        return diagonals.volumes(self.r.type, self.grid.runtime.points, USED[self.grid.ndim][axis], is_stretched)

    def _profiles(self, is_stretched: bool) -> list[Field]:
        found = []
        for axis in range(self.grid.ndim):
            if ((line := self._volumes(axis, is_stretched)) != 1).any():
                faces = [axis] if axis in self._unknown.faces else ()
                # A loop's step must use the same fields each time that it is traced, so they are made once.
                if (name := f"{'stretched ' * is_stretched}volumes {axis}") not in self._fields:
                    self._fields[name] = self.grid.field(name, self._unknown.components, axes=[axis], faces=faces)
                    self._fields[name].set(line)
                found.append(self._fields[name])
        return found

    def find_diagonals(self) -> tuple[Field, Field, Any]:
        """The diagonals; a weight of 1 for each row that is coupled to others; and the count of the other rows."""
        pattern, dtype = self.pattern, self._unknown.dtype
        table = self._new_field("diagonals", len(pattern.entries) + pattern.is_real_scalar, dtype)
        weight = self._new_field("weight", self._unknown.components, self.grid.dtype)
        fields = *self._stand_ins, table, self._field("inverse diagonal", dtype), weight
        largest, uncoupled, defect = diagonals.solver_diagonals(
            *fields, *self.others, operator=self.operator, pattern=pattern
        )
        message = f"{self.name} has a coefficient that is NaN or infinite. Look for 0/0, also beyond the walls, where a"
        require(largest < np.inf, lambda: NumericalError(f"{message} field is zero unless it has outside='edge'."))
        message_of_parts = f"{self.name} is not linear, since it takes a conjugate, a real part or an imaginary part."
        require(defect <= 0, lambda: TricoreError(f"{message_of_parts} Use a real field of two components."))
        return table, weight, uncoupled

    def _weightings(self) -> Iterator[tuple[list[Field], bool]]:
        """The weights to try, until one makes the operator symmetric: some profiles, and whether the rows' factor."""
        stretchings = [False, True] if any(points.widths for points in self.grid.runtime.points) else [False]
        for divides in [False, True] if self._structure.has_row_factor else [False]:
            yield from ((self._profiles(is_stretched), divides) for is_stretched in stretchings)

    def _refresh_general(self) -> None:
        self.couplings = ()
        table, weight, uncoupled = self.find_diagonals()
        for profiles, divides in [self._weighting] if is_tracing_loop() else self._weightings():
            self._weighting, others = (profiles, divides), self.others if divides else ()
            if profiles or divides:
                constants = {"operator": self.operator if divides else None, "profiles": len(profiles)}
                diagonals.solver_weights(*self._stand_ins, weight, *profiles, *others, **constants)
            survey = Survey(*diagonals.solver_survey(table, weight, pattern=self.pattern))
            if is_tracing_loop() or survey.asymmetry <= 0:
                break
        if is_tracing_loop():
            self._require_the_same_kind(survey, uncoupled)
        else:
            self.properties, self._has_uncoupled_rows = _properties(survey), uncoupled > 0
            self.weight = self._field("weight", self.grid.dtype) if uncoupled or profiles or divides else 1.0
        if isinstance(self.weight, Field):
            solver_set(self.weight, weight)
        self.weight_sums, self.table = (survey.weights, survey.squared_weights), (table, weight)

    def _require_the_same_kind(self, survey: Survey, uncoupled: Any) -> None:
        known = self.properties
        has_sign = survey.lowest > 0 if known.sign > 0 else survey.highest < 0
        is_same = ((survey.asymmetry <= 0) | bool(known.asymmetry)) & (has_sign | bool(known.indefiniteness))
        is_same &= ((uncoupled == 0) | self._has_uncoupled_rows) & ((survey.largest_excess == 0) == known.is_singular)
        require(is_same, _CHANGED.format(name=self.name))


def _is_variable(value: Any) -> bool:
    return isinstance(value, Field) or kind_of(value) == "real"


def _properties(survey: Survey) -> Properties:
    asymmetry = "some point depends on a neighbour otherwise than that neighbour does on it" * (survey.asymmetry > 0)
    is_mixed = survey.lowest <= 0 <= survey.highest
    indefiniteness = f"its diagonal runs from {survey.lowest:.6g} to {survey.highest:.6g}" * is_mixed
    is_singular = survey.largest_excess == 0 < survey.weights
    return Properties(asymmetry, indefiniteness, -1 if survey.highest < 0 else 1, is_singular)
