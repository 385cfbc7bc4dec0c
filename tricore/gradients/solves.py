"""A `Solver`'s solve on the tape. Its derivative is one more solve, and not a replay of its iterations.

The answer u makes the residual r = rhs − operator(u, others) zero. So if u's tangent is first taken as zero, and that
of r comes out as ṙ, then A u̇ = ṙ. In reverse, Aᵀ r̄ = ū, and the residual's kernel passes r̄ on to all the rest.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tricore.gradients.kernel_call import KernelCall
from tricore.gradients.operations import Active, Operation
from tricore.gradients.passes import Pass, Variable, cached
from tricore.gradients.undifferentiated import Undifferentiated
from tricore.gradients.values import refusal
from tricore.grid.field import Field
from tricore.grid.kernel import kernel
from tricore.language import functions as tc
from tricore.language.numbers import TracedNumber
from tricore.language.walls import homogeneous
from tricore.runtime.loop_trace import Deferred, StepTrace, noting_in, taping, tracing
from tricore.solvers.diagonals import Pattern
from tricore.solvers.kernel_system import KernelSystem, solver_set
from tricore.solvers.operator import solver_residual
from tricore.solvers.solver import Solver
from tricore.solvers.stopping import Convergence


@kernel
def transposed_operator(out: Any, x: Any, diagonals: Any, *, pattern: Pattern) -> None:
    """A point that a wall holds is no unknown, and gets a row of the identity. Its row in `diagonals` is zero."""
    for column in range(pattern.type.components or 1):
        entries = [
            (k, entry.row, entry.mirrored.offset) for k, entry in enumerate(pattern.entries) if entry.column == column
        ]
        total = sum(np.conj(diagonals[k][offset]) * pattern.of(x, row)[offset] for k, row, offset in entries)
        pattern.of(out, column)[...] = tc.where(pattern.is_held(column), pattern.of(x, column), total)


@kernel
def without_held(out: Any, x: Any, *, pattern: Pattern) -> None:
    for component in range(pattern.type.components or 1):
        pattern.of(out, component)[...] = tc.where(pattern.is_held(component), 0, pattern.of(x, component))


@dataclass(frozen=True)
class _Problem:
    """A solve's arguments, with a variable for each field."""

    solver: Solver
    system: KernelSystem
    u: Variable
    rhs: Any
    others: Sequence[Any]
    tol: Any
    iterations: int | None

    def given(self, run: Pass, operand: Any) -> Any:
        return run.value(operand) if isinstance(operand, Variable) else run.number(operand)

    def like_the_first(self, run: Pass, u: Field) -> Solver:
        """A solver of the same operator, for an unknown and for coefficients of this pass."""
        others, operator = [self.given(run, other) for other in self.others], self.system.operator
        made = partial(Solver, operator.function, u, *others, **vars(self.solver.options), **operator.constants)
        names = [id(x) if isinstance(x, Field) else x for x in others]
        solver, used = run.helper((self.solver, u.type_key, "solver"), lambda: (made(), names))
        if used != names:
            solver.refresh(*others)
            used[:] = names
        return solver  # type: ignore[no-any-return]

    def correction(self) -> Field:
        """A field like the unknown, with zero for its walls' values."""
        make = partial(self.u.new_field, " correction", homogeneous(self.u.type))
        return cached(self.solver, "correction", make)  # type: ignore[no-any-return]


@dataclass(eq=False)
class _Solve(Operation):
    problem: _Problem = field(kw_only=True)
    is_refreshed: bool = field(kw_only=True)
    """Whether its arguments are a step's, which the user's solver must not keep."""
    found: Any = field(default=None, init=False)

    def outputs_of(self, is_source: Callable[[Any], bool]) -> Iterator[Any]:
        return iter(())

    def run(self, run: Pass, address: Any = None) -> None:
        problem, u = self.problem, run.value(self.problem.u)
        solver = problem.solver if run.is_first and not self.is_refreshed else problem.like_the_first(run, u)
        rhs, tol = problem.given(run, problem.rhs), run.number(problem.tol)
        self.found = solver.solve(u, rhs, tol=tol, iterations=problem.iterations)
        if self.results:
            run.define(self.results, map(float, astuple(self.found)))


@dataclass(eq=False)
class _Answer(Operation):
    """Follows a solve, and gives its answer a derivative. Its three calls are only differentiated, and never run.

    `residual` computes r; `clearing` sets the answer to zero, but for the points that walls hold; and `correcting`
    sets it to r, but for those.
    """

    problem: _Problem = field(kw_only=True)
    residual: KernelCall = field(kw_only=True)
    clearing: KernelCall = field(kw_only=True)
    correcting: KernelCall = field(kw_only=True)

    def settle(self, active: Active, is_reverse: bool, changing: Collection[Variable] = ()) -> None:
        super().settle(active, is_reverse, changing)
        r = self.residual.written[0]
        r.is_active = self.has_derivative
        for call in (self.residual, self.clearing, *[self.correcting] * (not is_reverse)):
            call.settle(active, is_reverse)
        r.is_active = False
        others = [other for other in self.problem.others if isinstance(other, Variable)]
        needs = (*self.residual.needs, *others, *(g for other in others for g in other.walls))
        self.needs = [variable for variable in dict.fromkeys(needs) if self.has_derivative and not variable.type.fixed]

    def push(self, run: Pass) -> None:
        problem, correction = self.problem, self.problem.correction()
        self.clearing.push(run)
        self.residual.push(run)
        correction.set(0)
        solver = problem.like_the_first(run, correction)
        solver.solve(correction, r := run.derivative(self.residual.written[0]), tol=run.number(problem.tol))
        r.set(correction)
        self.correcting.push(run)

    def pull(self, run: Pass, address: Any) -> None:
        problem, adjoint = self.problem, run.derivative(self.problem.u)
        others, operator = [problem.given(run, other) for other in problem.others], problem.system.operator
        make = partial(KernelSystem, operator.function, problem.correction(), others, operator.constants, False)
        system = cached(problem.solver, "system", make)
        system.others = others
        system.refresh()
        assert system.table
        (found, _), pattern, multiplier = system.table, system.pattern, run.derivative(self.residual.written[0])
        diagonals, rhs = cached(problem.solver, pattern, lambda: (found, adjoint.copy()))
        diagonals.set(found)
        without_held(rhs, adjoint, pattern=pattern)
        if system.properties.is_singular:  # The answer's weighted mean was taken out of it.
            rhs.set(rhs - system.weight * (rhs.sum() / system.weight_sums[0]))
        transposed = partial(Solver, transposed_operator, multiplier, diagonals, pattern=pattern)
        multiplier.set(0)
        cached(problem.solver, (pattern, "transpose"), transposed).solve(multiplier, rhs, tol=run.number(problem.tol))
        self.residual.pull(run, None)
        self.clearing.pull(run, None)


@dataclass(eq=False)
class _MatrixSolve(Undifferentiated):
    """A solve with a `SparseMatrix` in a loop's step. Its numbers are the tolerance, and any right-hand side."""

    solver: Solver = field(kw_only=True)
    iterations: int | None = field(kw_only=True)

    def run(self, run: Pass, address: Any = None) -> None:
        tol, rhs = *map(run.number, self.numbers), *map(run.value, self.read)
        found = self.solver.solve(run.value(self.written[0]), rhs, tol=tol, iterations=self.iterations)
        run.define(self.results, map(float, astuple(found)))


def _defer(operands: Sequence[Any], operations: Callable[..., Sequence[Operation]], u: Any = None) -> Sequence[Any]:
    """Note a solver's work in a loop's step. With an unknown, it has a solve's results.

    `operations(operands, results, solvers)` gives it as operations. `solvers` has the step's refreshed arguments.
    """
    assert tracing.step
    places = [k for k, operand in enumerate(operands) if isinstance(operand, TracedNumber)]

    def with_numbers(numbers: Sequence[Any]) -> list[Any]:
        given = dict(zip(places, numbers, strict=True))
        return [given.get(k, operand) for k, operand in enumerate(operands)]

    item = Deferred(
        tuple(operands[k] for k in places),
        () if u is None else (TracedNumber("result", (), "real"), TracedNumber("result", (), "real")),
        lambda item, solvers: operations(with_numbers(item.numbers), item.results, solvers),
        () if u is None else (u,),
    )
    tracing.step.items.append(item)
    return item.results


def refresh(solver: Solver, others: Sequence[Any]) -> None:
    def operations(others: Sequence[Any], _: object, solvers: dict[Solver, Any]) -> Sequence[Operation]:
        solvers[solver] = others or solvers.get(solver)
        return ()

    if tracing.step:
        _defer(others, operations)
        return
    with taping(None):
        solver.refresh(*others)


def solve(tape: Any, solver: Solver, u: Field, rhs: Any, tol: Any, iterations: int | None) -> Convergence:
    has_derivative = isinstance(solver.system, KernelSystem)

    def operations(operands: Sequence[Any], results: Sequence[Any], solvers: dict[Solver, Any]) -> Sequence[Operation]:
        rhs, tol = operands
        if has_derivative:
            return _operations(tape, solver, u, rhs, solvers.get(solver), tol, iterations, results)
        unknown, *read = (tape.variable(x.storage) for x in (u, rhs) if isinstance(x, Field))
        common = [unknown, *read], [unknown], [tol] if read else [tol, rhs], results
        return [_MatrixSolve(*common, name="a matrix's solve", read=read, solver=solver, iterations=iterations)]

    if tracing.step:
        return Convergence(*_defer([rhs, tol], operations, u))

    u.runtime.queue.hierarchy.dependents.preserve([u.storage])
    tape.note_overwrite(u.storage)
    if not has_derivative:
        if isinstance(rhs, Field):
            tape.check_escape(rhs.storage, "solves with a SparseMatrix, which has no derivative, for")
        tape.note_edit(u.storage)
        with taping(None):
            return solver.solve(u, rhs if isinstance(rhs, Field) else float(rhs), tol=tol, iterations=iterations)
    solved, answer = _operations(tape, solver, u, rhs, None, tol, iterations, ())
    tape.add(solved)
    tape.add(answer)
    return solved.found  # type: ignore[no-any-return]


def _operations(
    tape: Any, solver: Solver, u: Field, rhs: Any, refreshed: Any, tol: Any, iterations: int | None, results: Any
) -> tuple[_Solve, _Answer]:
    """`refreshed` are the arguments that a loop's step has given the solver, if it has."""
    system = solver.system
    assert isinstance(system, KernelSystem)
    arguments = refreshed or system.others
    for other in (x for x in arguments if any(x is argument for argument in tape.arguments)):
        raise refusal(
            f"solves with a Solver that was made for '{other.name}' itself, but the function works on a copy of that "
            "field. Give the solver the function's own arguments first, with its refresh."
        )
    with noting_in(step := StepTrace(TracedNumber("k", (), "int"), ())):
        solver_residual(system.r, u, rhs, *arguments, operator=system.operator)
        solver_set(u, 0.0)
        solver_set(u, system.r)
    residual, clearing, correcting = map(tape.translate, step.items)
    residual.written[0].is_given = residual.written[0].needs_saving = False

    unknown, given, *others = (tape.variable(x.storage) if isinstance(x, Field) else x for x in (u, rhs, *arguments))
    problem = _Problem(solver, system, unknown, given, others, tol, iterations)
    variables = tape.with_walls(dict.fromkeys(x for x in (unknown, given, *others) if isinstance(x, Variable)))
    numbers = [x for x in (given, *others, *residual.numbers) if isinstance(x, TracedNumber)]
    solved = _Solve(variables, [unknown], [*numbers, tol], results, problem=problem, is_refreshed=bool(refreshed))
    variables = list(dict.fromkeys([*variables, *residual.variables]))
    calls = {"residual": residual, "clearing": clearing, "correcting": correcting}
    return solved, _Answer(variables, [unknown], numbers, problem=problem, **calls)
