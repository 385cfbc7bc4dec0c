"""Linear interpolation, points on cells and faces, and points that move."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import map_coordinates

import tricore as tc
from tests.cuda.cards import on_both, using


def alone():
    """A communicator of this rank only."""
    from mpi4py import MPI

    return MPI.COMM_SELF


@pytest.mark.ranks(1, 4)
def test_linear_interpolation_is_scipys_and_injection_its_transpose():
    random = np.random.default_rng(0)
    for shape in [(9,), (7, 6), (3, 5, 4)]:
        for periodic in (False, True):
            grid = tc.Grid(shape, spacing=0.5, origin=1, periodic=periodic)
            u, scale = grid.field("u", 2), grid.field("scale", axes=(0,))
            values, amounts = random.random(u.shape), random.random(50)
            indices = random.random((50, grid.ndim)) * (np.array(shape) - 1) * (5 if periodic else 1) - 9 * periodic
            indices[:2] = [np.zeros(grid.ndim), np.array(shape) - 1]
            expected = np.transpose([map_coordinates(v, indices.T, order=1, mode="grid-wrap") for v in values])
            scale.set(3)
            for moving in (False, True):
                points = grid.points(1 + indices / 2, interpolation="linear", moving=moving)
                u.set(values)
                points.record(u, 1)
                assert_allclose(points.sample(u), expected, atol=1e-13)
                assert_allclose(points.traces()[:, 0], expected[:, 1], atol=1e-13)
                u.set(0)
                points.inject(u, amounts, scale, component=1)
                assert u.dot(values) == pytest.approx(3 * amounts @ expected[:, 1], rel=1e-12)


@pytest.mark.ranks(1, 2, campaign=[4])
@pytest.mark.parametrize("interpolation", ["linear", "sinc"])
def test_points_know_where_cells_faces_and_stretched_points_lie(interpolation):
    widths = 1.1 ** np.arange(12)
    grid = tc.Grid((12, 16), spacing=(widths, 1 / 16), periodic=(False, True), cells=True)
    positions = np.random.default_rng(1).random((60, 2)) * [widths.sum(), 1]
    positions[:4] = [[0, 0], [widths.sum(), 0.99], [widths[0] / 2, 1 / 32], [widths[:6].sum(), 0.5]]

    def formula(x, y):
        return (1 + 2j) * x + np.sin(2 * np.pi * y)

    for faces in [(), 0, 1, (0, 1)]:
        for moving in (False, True):
            points = grid.points(positions, interpolation=interpolation, moving=moving)
            u, deposit = (grid.field(name, faces=faces, dtype=complex) for name in ("u", "deposit"))
            u.set(formula)
            points.record(u, part="real"), points.record(u, part="imag")
            found = points.sample(u)
            assert_allclose(found.imag, 2 * positions[:, 0], atol=1e-11 if interpolation == "linear" else 1e-6)
            assert_allclose(found, formula(*positions.T), atol=0.02 if interpolation == "linear" else 5e-4)
            assert_allclose(points.traces() @ [1, 1j], found, atol=1e-11)
            points.inject(deposit, 1j * np.arange(60))
            assert (deposit * u).sum() == pytest.approx(1j * np.arange(60) @ found, rel=1e-11)


@pytest.mark.ranks(1, 4)
@pytest.mark.parametrize("moving", [False, True])
def test_linear_points_beside_a_wall_follow_its_rule(moving):
    random, widths = np.random.default_rng(3), np.array([1, 2, 1.5])
    grid = tc.Grid((3, 4), spacing=(widths, 0.5), cells=True)
    walls = {"x0": ["odd", "even"], "x1": tc.Robin(2, 1), "y0": "edge", "y1": tc.Dirichlet(1.0)}
    u, deposit = (grid.field(name, 2, outside=walls) for name in ("u", "deposit"))
    values, positions, amounts = random.random(u.shape), random.random((200, 2)) * [4.5, 2], random.random(200)
    padded = np.concatenate([values[:, :1] * [[[-1]], [[1]]], values, values[:, -1:] * (1 - 1.5) / (1 + 1.5)], axis=1)
    padded = np.concatenate([padded[..., :1], padded, 2 - padded[..., -1:]], axis=2)
    centres = [-0.5, 0.5, 2, 3.75, 5.25], 0.5 * np.arange(6) - 0.25
    expected = RegularGridInterpolator(centres, np.moveaxis(padded, 0, -1))(positions)

    points = grid.points(positions, interpolation="linear", moving=moving)
    u.set(values)
    for component in range(2):
        points.record(u, component)
        points.inject(deposit, amounts, component=component)
    assert_allclose(points.sample(u), expected, atol=1e-13)
    assert_allclose(points.traces(), expected, atol=1e-13)
    by_values = expected - points.sample(grid.field("zero", 2, outside=walls))
    assert u.dot(deposit) == pytest.approx((amounts @ by_values).sum(), rel=1e-12)


@pytest.mark.ranks(1, campaign=[4])
@pytest.mark.parametrize(("interpolation", "moving"), [("sinc", False), ("linear", False), ("sinc", True)])
def test_points_on_a_wall_read_its_value_and_a_plane_is_exact_beside_any_rule(interpolation, moving):
    def plane(x, y):
        return (1 + 2j) * (1 + 2 * x - 3 * y)

    def read(positions, field):
        points = grid.points(positions, interpolation=interpolation, moving=moving)
        points.record(field, part="real"), points.record(field, part="imag")
        assert_allclose(points.traces() @ [1, 1j], points.sample(field), atol=1e-12)
        return points.sample(field)

    grid, random = tc.Grid((16, 10), spacing=(1 / 16, 0.1), cells=True), np.random.default_rng(0)
    robin = tc.Robin(2, 1, lambda x, y: 2 * plane(x, y) - 3 * (1 + 2j))
    walls = {"x0": tc.Dirichlet(plane), "x1": tc.Neumann(2 + 4j), "y0": tc.Dirichlet(plane), "y1": robin}
    u, other = (grid.field("u", dtype=complex, outside=each) for each in (walls, walls | {"x0": tc.Dirichlet(7.0)}))
    along = random.uniform(0.1, 0.9, 9)
    on_wall = np.column_stack([0 * along, along])
    assert_allclose([read(on_wall, u), read(on_wall, other)], [plane(0, along), [7] * 9], atol=1e-12)
    u.set(plane)
    near = np.concatenate([random.uniform(-0.03, 0.03, (40, 2)) % 1, on_wall + 0.01])
    assert_allclose(read(near, u), plane(*near.T), atol=1e-12)


def rotation(**options):
    grid = tc.Grid((20, 24), spacing=(0.1, 1 / 12), origin=-1, cells=True, **options)
    u, v = grid.field("u", faces=0), grid.field("v", faces=1)
    u.set(lambda x, y: -y), v.set(lambda x, y: x)
    return grid, (u, v)


def test_advection_has_its_order_and_stops_at_walls():
    grid, velocity = rotation()
    for order in (1, 2, 4):
        errors = []
        for steps in (16, 32):
            tracers = grid.points([[0.5, 0]], interpolation="linear", moving=True)
            for _ in range(steps):
                tracers.advect(velocity, 1 / steps, order)
            errors.append(np.linalg.norm(tracers.coordinates - 0.5 * np.array([np.cos(1), np.sin(1)])))
        assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.05)
    tracers.move([[0.9, 0.9]])
    tracers.advect(velocity, 0.5, 1)
    assert_allclose(tracers.coordinates, [[0.45, 1]])


@tc.kernel
def smooth(new, c):
    new[...] = c + 0.1 * (c[1, 0] + c[-1, 0] + c[0, 1] + c[0, -1] - 4 * c)


def stirred(loop, **options):
    """Tracers that ride a rotation and record what a towed source leaves behind."""
    grid, velocity = rotation(**options)
    start = np.random.default_rng(2).uniform(-0.7, 0.7, (30, 2))
    tracers, source = grid.points(start, interpolation="linear", moving=True), grid.points([0, 0], moving=True)

    def step(k, c, new):
        source.move([[-0.6 + 0.13 * k, 0.1]])
        source.inject(c, 1 + k)
        smooth(new, c)
        tracers.advect(velocity, 0.1 + 0.01 * k)
        tracers.record(new)
        return new, c

    c, _ = loop(step, grid.fields("c", "new"), 9)
    return c.gather(), tracers.coordinates, tracers.traces()


def batched(step, state, steps):
    with state[0].grid.batch():
        for k in range(steps):
            state = step(k, *state)
    return state


@pytest.mark.ranks(1, 4)
def test_moving_points_have_the_same_bits_in_a_loop_on_any_ranks_and_after_a_restart(tmp_path):
    def broken_off(step, state, steps):
        def stop(*_):
            raise InterruptedError

        with suppress(InterruptedError):
            tc.loop(step, state, steps, every={7: stop}, checkpoint=tc.Checkpoint(tmp_path / "c.h5", every=3))
        return state

    def resumed(*arguments):
        checkpoint = tc.Checkpoint(tmp_path / "c.h5", every=3, resume=True)
        return tc.loop(*arguments, every={range(6): lambda *_: started.append(1)}, checkpoint=checkpoint)

    started, expected = [], stirred(batched, comm=alone() if tc.Grid(1).ranks > 1 else None)
    assert expected[0].sum() == pytest.approx(45, rel=1e-3)
    stirred(broken_off)
    for found in (stirred(tc.loop), stirred(resumed)):
        for ours, theirs in zip(found, expected, strict=True):
            assert_array_equal(ours, theirs)
    assert not started


@on_both
def test_moving_points_on_a_gpu_agree_with_the_cpus(card):
    with using(card):
        found = stirred(tc.loop, device="cuda")
    for ours, theirs in zip(found, stirred(tc.loop, device="cpu"), strict=True):
        assert_allclose(ours, theirs, atol=1e-13)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda p, u: p.move([[1, 9]]), r"Point 0, at \(1.0, 9.0\), is outside"),
        (lambda p, u: p.move([[1, 1], [2, 2]]), "given 2 positions"),
        (lambda p, u: p.advect(u, 1), "2 real components"),
        (lambda p, u: p.advect((u, u), 1, order=3), "1, 2 or 4"),
        (lambda p, u: p.advect((u, u / u), 1), "Point 0.* not finite"),
        (lambda p, u: p.record(u > 0), "holds bool"),
        (lambda p, u: p.record(u * 1j), "'real' or 'imag'"),
        (lambda p, u: tc.loop(lambda k: p.move(p.coordinates + 1), (), 2), "reads the coordinates"),
        (lambda p, u: tc.loop(lambda k: p.sample(u), (), 2), "every="),
        (lambda p, u: u.grid.points([1, 1], interpolation="cubic"), "'sinc' or 'linear'"),
        (lambda p, u: u.grid.points([1, 1]).move([2, 2]), "moving=True"),
    ],
)
def test_a_mistake_is_named_and_moves_nothing(mistake, cause):
    grid = tc.Grid((5, 5))
    points = grid.points([[1.5, 2]], moving=True)
    with pytest.raises(tc.TricoreError, match=cause):
        mistake(points, grid.field("u"))
    assert points.coordinates.tolist() == [[1.5, 2]]
