"""A loop's adjoint fuses the passes that only move values with others, and has the same gradient."""

from unittest import mock

import numpy as np
import pytest

import tricore as tc
from tricore.compiler.llvm import emitter

STEPS = 23


@tc.kernel
def diffuse(new, u, c):
    new[...] = u + c * sum((1 + u * u[side]) * (u[side] - u) for side in [(1, 0), (-1, 0), (0, 1), (0, -1)])


@tc.kernel
def leapfrog(older, now, c):
    older[...] = 2 * now - older + c * tc.laplacian(now, order=4)


def calls(name):
    return sum(kernel.calls for kernel in tc.summary().kernels if kernel.name == name)


@pytest.mark.ranks(1, campaign=[2])
@pytest.mark.parametrize(("name", "passes"), [("diffuse", 1), ("leapfrog", 2)])
@pytest.mark.parametrize("per_step", [1, pytest.param(2, marks=pytest.mark.campaign)])
def test_a_step_back_takes_no_pass_to_clear_or_restore_and_is_the_transpose_in_any_memory(name, passes, per_step):
    grid, rng = tc.Grid((12, 20), spacing=1.0, periodic=(False, True)), np.random.default_rng(0)
    update, walls = {"diffuse": diffuse, "leapfrog": leapfrog}[name], {"x0": "even", "x1": "odd"}
    arguments = grid.field("older", outside=walls), grid.field("now", outside=walls), grid.field("c")
    for field, scale in zip(arguments, (1, 1, 0.1), strict=True):
        field.set(scale * rng.random(grid.shape))
    direction, weights = (tuple(rng.random((count, *grid.shape))) for count in (3, 2))

    def run(older, now, c):
        def step(_, new, u):
            for _ in range(per_step):
                update(new, u, c)
                new, u = u, new
            return new, u

        return tuple(tc.loop(step, (older, now), STEPS))

    def gradients(memory):
        return np.array([field.gather() for field in tc.vjp(run, *arguments, memory=memory)[1](weights)])

    names = f"{name} adjoint", "restore"
    before, found = list(map(calls, names)), gradients(None)
    adjoints, restores = np.subtract(list(map(calls, names)), before)
    assert adjoints == (passes + len(walls)) * per_step * STEPS  # Each wall has a fold.
    assert restores <= 1

    tangents = [field.gather() for field in tc.jvp(run, arguments, direction)[1]]
    assert np.vdot(found, direction) == pytest.approx(np.vdot(tangents, weights), rel=1e-12)
    assert np.array_equal(gradients(9 * 4096), found)


def test_a_step_that_keeps_values_stores_its_own_output_past_the_caches_too():
    def run(new, u, c):
        return tc.loop(lambda _, new, u: diffuse(new, u, c) or (u, new), (new, u), 2)[1]

    grid = tc.Grid((12, 20), spacing=1.0, periodic=(False, True))
    with (
        mock.patch("tricore.cpu.tasks.last_cache_size", return_value=0),
        mock.patch.object(emitter, "emitted", wraps=emitter.emitted) as emitted,
    ):
        tc.vjp(run, *grid.fields("new", "u", "c"))
    stencils = [call.args[0] for call in emitted.call_args_list]
    assert [stencil.streamed for stencil in stencils if len(stencil.trace.stores) == 2] == [{0, 1}]
