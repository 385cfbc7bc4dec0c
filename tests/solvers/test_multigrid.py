"""The iterations of multigrid hardly depend on the size, the jumps, the stretching or the walls."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tricore as tc
from tests.solvers.problems import Walls, blocks, darcy_solver, like, sides, solver_of


def iterations(values, tol=1e-6, **settings):
    solver, u, _ = darcy_solver(values, **settings)
    assert (solver.method, solver.preconditioner) == ("cg", "multigrid")
    return solver.solve(u, 1.0, tol=tol).iterations


def test_layers_in_series_carry_the_flux_of_their_harmonic_mean():
    k = np.repeat(10.0 ** np.array([0, 6, 2, 0, 4]), 8)[:, np.newaxis] * np.ones(24)
    solver, u, _ = darcy_solver(k, {"x0": tc.Dirichlet(1.0), "x1": tc.Dirichlet(0.0), "y": tc.Neumann(0.0)})
    solver.solve(u, 0.0, tol=1e-9)
    resistances = 1 / k[:, 0]
    expected = 1 - (np.cumsum(resistances) - resistances / 2) / resistances.sum()
    assert_allclose(u.gather(), expected[:, np.newaxis] * np.ones(24), atol=1e-8)


@pytest.mark.parametrize(("width", "jump"), [(8, 1e4), (8, 1e6), (7, 1e6), (1, 1e4)])
def test_random_blocks_take_few_iterations_whether_or_not_they_suit_the_pairs(width, jump):
    assert iterations(blocks((128, 128), width, jump), tol=1e-5) <= 20


@pytest.mark.parametrize(("share", "width"), [(0.02, 11), (0.03, 13)], ids=["split at once", "few poor groups"])
def test_specks_of_a_good_conductor_beside_large_ones_cost_few_more_iterations(share, width):
    is_speck = np.kron(np.random.default_rng(1).random((64, 64)) < share, np.ones((2, 2)))
    assert iterations(np.where(is_speck, 1e6, blocks((128, 128), width, 1e6)), tol=1e-5) <= 20


@pytest.mark.campaign
@pytest.mark.parametrize("shape", [(256, 256), (1000, 520), (1024, 1024), (32, 32, 32), (100, 72, 90)])
def test_larger_grids_take_hardly_more(shape):
    assert iterations(blocks(shape, 8, 1e4)) <= 24


@pytest.mark.parametrize("spacing", [(1, 100), pytest.param((100, 1), marks=pytest.mark.campaign)])
def test_cells_stretched_a_hundred_to_one(spacing):
    k = np.exp(2 * np.sin(np.arange(64) / 9)[:, np.newaxis] * np.cos(np.arange(45) / 5))
    assert iterations(k, spacing=spacing, periodic=(False, True), cells=False) <= 14


def test_a_masked_disc_has_the_solution_of_a_disc():
    """The rows under the mask hold their values, and the other rows still read them."""

    @tc.kernel
    def masked(out, u, is_outside):
        out[...] = tc.where(is_outside, u, tc.laplacian(u))

    grid = tc.Grid((65, 65), 1 / 32, origin=-1)
    x, y = np.meshgrid(*[np.linspace(-1, 1, 65)] * 2, indexing="ij")
    u, is_outside, exact = grid.field("u"), grid.field("mask", dtype=bool), x * x + y * y + x
    is_outside.set(np.hypot(x, y) > 0.9)
    solver = tc.Solver(masked, u, is_outside)
    found = solver.solve(u, like(u, np.where(np.hypot(x, y) > 0.9, exact, 4)), tol=1e-10)
    assert (solver.method, found.iterations <= 16) == ("cg", True)
    assert_allclose(u.gather(), exact, atol=1e-8)  # Second differences are exact for it.


@tc.kernel
def helmholtz(out, u, shift):
    out[...] = tc.laplacian(u) - shift * u


DIRICHLET, NEUMANN = (1.0, 0.0, 0.5), (0.0, 1.0, 1.0)


@pytest.mark.parametrize(
    ("shape", "width", "drift"),
    [((141, 130), 7, 0), ((105, 90), 11, 0.5), pytest.param((31, 2, 45), 3, 0, marks=pytest.mark.campaign)],
)
def test_jumps_through_the_pairs_are_solved_on_groups_that_are_split(shape, width, drift):
    """With periodic axes, rows that are masked, and a drift that makes the operator unsymmetric."""
    walls = Walls([(DIRICHLET, NEUMANN), *[()] * (len(shape) - 1)], True, 0.25)
    k, is_masked = blocks(shape, width, 1e4), blocks(shape, 1, 0, seed=1) + blocks(shape, 9, 0, seed=2) < 0.5
    is_masked[:, : shape[1] // 2 + 1] = is_masked[: shape[0] // 2] = False
    stencil = {}
    for offset in sides(len(shape)):
        beside = np.roll(k, np.negative(offset), range(len(shape)))
        stencil[offset] = np.where(is_masked, 0, -2 * k * beside / (k + beside) - drift * (offset[0] < 0))
    stencil[(0,) * len(shape)] = is_masked - sum(stencil.values())
    solver, u = solver_of(walls, stencil)
    rhs = np.random.default_rng(0).normal(size=shape)
    found = solver.solve(u, like(u, rhs), tol=1e-10)
    assert (solver.method, found.iterations <= 30) == ("bicgstab" if drift else "cg", True)
    assert_allclose(u.gather(), walls.solution(stencil, rhs)[0], atol=1e-5)


def test_small_pores_that_are_sealed_off_cost_few_more_iterations():
    """An implicit step of diffusion. Each pore becomes one group, which has no links."""
    walls, rng = Walls([(DIRICHLET, NEUMANN), ()], True, 0.25), np.random.default_rng(0)
    k = blocks(shape := (141, 130), 15, 1e4)
    for i, j in product(range(4, 124, 12), repeat=2):
        k[i - 1 : i + 3, j - 1 : j + 3] = 0
        k[i : i + 2, j : j + 2] = 10 ** rng.uniform(1, 6)
    stencil = {offset: -np.minimum(k, np.roll(k, np.negative(offset), (0, 1))) for offset in sides(2)}
    stencil[0, 0] = 1 - sum(stencil.values())
    (solver, u), rhs = solver_of(walls, stencil), rng.normal(size=shape)
    assert solver.solve(u, like(u, rhs), tol=1e-8).iterations <= 15
    assert_allclose(u.gather(), walls.solution(stencil, rhs)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "rules", "cells"),
    [
        ((37, 30), [(DIRICHLET, NEUMANN), ()], True),
        ((30, 21), [(NEUMANN, NEUMANN), (NEUMANN, DIRICHLET)], False),
        pytest.param((11, 14, 9), [(), (DIRICHLET, DIRICHLET), (NEUMANN, NEUMANN)], True, marks=pytest.mark.campaign),
    ],
)
def test_constant_coefficients_gain_a_digit_a_cycle(shape, rules, cells):
    walls, rhs = Walls(rules, cells, 0.25), np.random.default_rng(0).normal(size=shape)
    u = tc.Grid(shape, 0.25, periodic=[not ends for ends in rules], cells=cells).field("u", outside=walls.outside)
    solver = tc.Solver(helmholtz, u, 0.0)
    for shift in (0.0, 2.0):
        solver.refresh(shift)
        u.set(0)
        found = solver.solve(u, like(u, rhs), tol=1e-10)
        stencil = dict.fromkeys(sides(len(shape)), 16) | {(0,) * len(shape): -32 * len(shape) - shift}
        expected, _ = walls.solution({offset: np.full(shape, float(c)) for offset, c in stencil.items()}, rhs)
        assert (solver.method, found.iterations <= 10) == ("multigrid", True)
        assert_allclose(u.gather(), expected, atol=1e-7)


def test_the_levels_show_in_the_summary():
    with tc.region("pressure"):
        iterations(blocks((128, 128), 8, 1e4))
    assert all(f"level {number}" in str(tc.summary()) for number in range(4))
