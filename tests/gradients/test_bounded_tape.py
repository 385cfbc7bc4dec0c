"""Whatever a loop's step does, the tape does not grow with the steps, and the gradient is that of differences."""

import numpy as np
import pytest
from scipy import sparse

import tricore as tc
from tricore.gradients.adjoint_tape import AdjointTape
from tricore.gradients.kept_values import KeptValues
from tricore.linalg import SparseMatrix

POINTS = 24


@tc.kernel
def relax(new, u, k, source, dt):
    new[...] = u + dt * (k * tc.laplacian(u) - u * u * u + source)


def start(grid):
    u, k = grid.field("u", outside=tc.Neumann(0.1)), grid.field("k")
    u.set(np.sin), k.set(lambda x: 1 + 0.3 * np.cos(x))
    return u, k


def with_moving_points(grid):
    wind, source = grid.field("wind"), grid.field("source")
    wind.set(lambda x: 1 + 0.5 * np.sin(x))
    tracers, ship = grid.points([1.0, 4.5], interpolation="linear", moving=True), grid.points([3.0], moving=True)
    amounts = tc.table(np.sin(np.arange(200.0)).reshape(-1, 2))

    def total(u, k, dt, steps):
        def step(n, u, new):
            source.set(0)
            tracers.advect(wind, 0.3), ship.move([3 + 0.1 * n])
            tracers.inject(source, amounts[n], scale=wind), ship.inject(source, 0.5), ship.record(wind)
            relax(new, u, k, source, dt)
            return new, u

        tracers.move([1.0, 4.5])
        return (tc.loop(step, (u, u.copy()), steps, every={2: lambda *_: tracers.coordinates})[0] ** 2).sum()

    return total


def with_a_matrix(matrix):
    solver = tc.Solver(matrix, matrix.vector())

    def total(u, k, dt, steps):
        x, y, source = matrix.vector(np.cos), matrix.vector(), matrix.vector()

        def step(n, u, new):
            solver.solve(y, x, tol=1e-12)
            x.set(y / tc.sqrt(matrix.multiply_and_dot(y, source)) + 0.1)
            source.set(source * k)
            relax(new, u, k, source, dt)
            return new, u

        return (tc.loop(step, (u, u.copy()), steps)[0] ** 2).sum()

    return total


def with_inner_loops(grid):
    """The innermost loop's length follows the outermost's k, and the middle one's follows the field."""
    sensor, source = grid.points([7.3]), grid.field("source")

    def total(u, k, dt, steps):
        new = u.copy()

        def step(n, total):
            def middle(m, t):
                def innermost(_, mass):
                    relax(new, u, k, source, dt * rate)
                    relax(u, new, k, source, dt / (1 + m))
                    sensor.record(u)
                    return (mass + u.sum() / (1 + n),)

                [mass] = tc.loop(innermost, (t,), n % 3 * 4)
                return (t + 0.4 + 0.01 * tc.sin(mass),)

            rate = 1 / (1 + (u * u).max())
            source.set(0.1 * np.cos(u))
            return (total + tc.loop(middle, (0.0,), until=lambda _, t: t > 0.7)[0],)

        sensor.clear()
        return tc.loop(step, (0.0,), steps)[0] * (u * u).sum()

    return total


def with_output(grid):
    source, scratch, observed = grid.field("source"), grid.field("scratch"), grid.field("observed")

    def total(u, k, dt, steps):
        frames, times = [], []

        def step(n, u, new, t):
            relax(new, u, k, source, dt)
            return new, u, t + dt

        def look(n, u, new, t):
            observed.set(np.full(POINTS, n))
            scratch.set(2 * tc.stop_gradient(u))
            frames.append((tc.stop_gradient(u * u), scratch.gather(), f"{2 * t} {np.sqrt(abs(u - observed).max())}"))
            times.append(t)

        u, _, t = tc.loop(step, (u, u.copy(), 0.0), steps, every={1: look})
        return (u * u).sum() * t + times[2] ** 2

    return total


def program(name):
    if name == "a matrix":
        matrix = SparseMatrix(sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(POINTS, POINTS)))
        return with_a_matrix(matrix), *start(matrix.grid)
    grid = tc.Grid(POINTS, dtype="float64")
    make = {"moving points": with_moving_points, "inner loops": with_inner_loops, "output": with_output}[name]
    return make(grid), *start(grid)


@pytest.mark.ranks(1, campaign=[2])
@pytest.mark.parametrize("name", ["moving points", "a matrix", "inner loops", "output"])
def test_the_tape_does_not_grow_and_the_gradient_has_the_same_bits_in_any_memory(name, monkeypatch):
    def counting(tape, run):
        lengths.append(len(tape._entries))
        reverse(tape, run)

    def measuring(stack, *arguments):
        found = allocate(stack, *arguments)
        heights.append(stack.top.used)
        return found

    total, u, k = program(name)
    assert tc.check_gradient(total, u, k, 0.1, 3, argnums=(0, 1, 2)) < 1e-7
    lengths, heights, reverse, allocate = [], [], AdjointTape.reverse, KeptValues.allocate
    monkeypatch.setattr(AdjointTape, "reverse", counting)
    monkeypatch.setattr(KeptValues, "allocate", measuring)
    tc.value_and_grad(total, (1, 2))(u, k, 0.1, 3)
    value, (dk, by_dt) = tc.value_and_grad(total, (1, 2))(u, k, 0.1, 18)
    memory = max(heights) / 3
    heights.clear()
    again, (tight_dk, tight_by_dt) = tc.value_and_grad(total, (1, 2), memory=memory)(u, k, 0.1, 18)
    assert len(set(lengths)) == 1
    assert max(heights) <= memory
    assert (again, tight_dk.checksum(), tight_by_dt) == (value, dk.checksum(), by_dt)
    assert value == pytest.approx(total(u.copy(), k, 0.1, 18), rel=1e-12)
    along = tc.jvp(lambda k, dt: total(u.copy(), k, dt, 18), (k, 0.1), (dk, 1.0))[1]
    assert along == pytest.approx(dk.dot(dk) + by_dt, rel=1e-10)


@pytest.mark.ranks(1, campaign=[2])
@pytest.mark.parametrize("memory", [None, 6000])
def test_what_a_function_of_every_leaves_behind_counts_later(memory):
    def total(u):
        sums, squares, constants = [], [], []
        every = {
            range(1, 9, 4): lambda *_: sums.append(u.sum()),
            range(2, 9, 4): lambda *_: squares.append((u * u).copy()),
            range(3, 9, 4): lambda *_: constants.append(tc.stop_gradient(u)),
            range(4, 5): lambda *_: u.set(3 * u),
        }
        tc.loop(lambda _: u.set(2 * u), (), 8, every=every)
        return sums[0] + sums[1] + (squares[0] + constants[0] * u).sum()

    u, _ = start(tc.Grid(POINTS, dtype="float64"))
    expected = 2 + 3 * 2**5 + (2 * 4**2 + 2**3 * 3 * 2**8) * u.gather()
    np.testing.assert_allclose(tc.value_and_grad(total, memory=memory)(u)[1].gather(), expected, 1e-13)


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_field_that_until_writes_has_its_derivative(is_inner):
    @tc.kernel
    def residual(r, x, a):
        r[...] = a - x * x
        return tc.max(abs(a - x * x))

    def root(a):
        x, r = a.copy(), a.copy()

        def newton(_):
            tc.loop(lambda _: x.set(x + r / (2 * x)), (), until=lambda _: residual(r, x, a) < 0.1)

        tc.loop(newton, (), 1) if is_inner else newton(0)
        return (x + r).sum()

    assert tc.check_gradient(root, 5 * start(tc.Grid(POINTS, dtype="float64"))[1]) < 1e-7


def test_a_solve_may_be_repeated_until_it_settles_within_a_step():
    @tc.kernel
    def implicit(out, u, k):
        out[...] = u - k * tc.laplacian(u)

    u, k = start(tc.Grid(POINTS, dtype="float64"))
    solver = tc.Solver(implicit, u, k.copy())

    def total(u, k):
        old, last = u.copy(), u.copy()

        def picard(_, change):
            last.set(u)
            solver.refresh(k * (1 + u * u))
            solver.solve(u, old, tol=1e-13)
            return (abs(u - last).max(),)

        def step(_):
            old.set(u)
            tc.loop(picard, (1.0,), until=lambda _, change: change < 1e-2)

        tc.loop(step, (), 2)
        return (u * u).sum()

    assert tc.check_gradient(total, u, k, argnums=(0, 1)) < 1e-7


def test_printing_a_field_and_making_an_array_like_it_lose_no_derivative():
    u, _ = start(tc.Grid(POINTS, dtype="float64"))
    (_, text), gradient = tc.value_and_grad(lambda u: ((u + np.ones_like(u)).dot(u), str(u)), has_aux=True)(u)
    assert text == str(u)
    np.testing.assert_allclose(gradient.gather(), 2 * u.gather() + 1, 1e-14)


def test_moving_points_in_a_loop_refuse_what_depends_on_the_arguments():
    u, _ = start(tc.Grid(POINTS, dtype="float64"))
    tracers = u.grid.points([3.0], moving=True)
    with pytest.raises(tc.TricoreError, match=r"test_bounded_tape.py.*'advect'.*on the field 'u'"):
        tc.vjp(lambda u: tc.loop(lambda _: tracers.advect(u, 0.1), (), 2), u)


def test_moving_points_that_run_again_in_a_pullback_still_follow_the_walls():
    grid = tc.Grid(POINTS, dtype="float64", cells=True)
    wind, source = grid.field("wind", outside=tc.Dirichlet(2.0)), grid.field("source")

    def total(u):
        def step(_):
            tracer.advect(wind, 0.1), tracer.inject(source, 1.0)
            u.set(u + tc.sin(source * u))

        tracer = grid.points([0.1], moving=True)
        source.set(0)
        tc.loop(step, (), 3)
        return u.sum()

    u, direction = start(grid)
    [gradient] = tc.vjp(total, u, memory=2500)[1](1.0)
    assert gradient.dot(direction) == pytest.approx(tc.jvp(total, (u,), (direction,))[1], rel=1e-12)


def test_the_pullback_of_a_solve_follows_the_walls_of_a_constant_coefficient():
    @tc.kernel
    def darcy(out, p, k):
        out[...] = sum((k + k[side]) * (p - p[side]) for side in (1, -1))

    def squares(rhs):
        solver.solve(p, rhs, tol=1e-12)
        return (p * p).sum()

    grid = tc.Grid(POINTS, dtype="float64", cells=True)
    p, k, rhs = grid.field("p", outside="odd"), grid.field("k", outside=tc.Dirichlet(3.0)), grid.field("rhs")
    k.set(1), rhs.set(1)
    solver = tc.Solver(darcy, p, k)
    value, pullback = tc.vjp(squares, rhs)
    assert pullback(1.0)[0].dot(rhs) == pytest.approx(2 * value, rel=1e-9)  # The value is quadratic in rhs.
