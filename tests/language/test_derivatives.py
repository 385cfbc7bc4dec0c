import numpy as np
import pytest
from numpy.testing import assert_allclose

import tricore as tc
from tricore.compiler import passes
from tricore.compiler.llvm import emitter
from tricore.language.graph import walk


def test_order_8_weights_are_the_published_ones():
    assert tc.difference_weights(2, 8) == (8 / 5, -1 / 5, 8 / 315, -1 / 560)
    assert tc.difference_weights(1, 8) == (4 / 5, -1 / 5, 4 / 105, -1 / 280)


@pytest.mark.parametrize("order", range(2, 17, 2))
def test_derivatives_are_exact_for_polynomials_of_their_order(order):
    @tc.kernel
    def derivatives(out, u):
        for k, shift in enumerate((0, 0.5, -0.5)):
            out[k] = tc.d(u, 0, order, shift)
        out[3] = tc.d2(u, 0, order)

    grid = tc.Grid(41, spacing=0.05, origin=-1)
    out, u, x = grid.field("out", 4), grid.field("u"), np.linspace(-1, 1, 41)
    polynomial = np.polynomial.Polynomial(np.ones(order + 1))
    u.set(polynomial(x))
    derivatives(out, u)
    expected = [polynomial.deriv()(x + shift) for shift in (0, 0.025, -0.025)] + [polynomial.deriv(2)(x)]
    assert_allclose(out.gather()[:, 8:-8], np.array(expected)[:, 8:-8], atol=1e-11)


@pytest.mark.ranks(1, 4)
def test_cross_and_staggered_derivatives_of_a_periodic_wave():
    @tc.kernel
    def nested(cross, flux, u, k):
        cross[...] = tc.d(tc.d(u, 0, 16), 1, 16)
        flux[...] = tc.d(k * tc.d(u, 2, 16, shift=0.5), 2, 16, shift=-0.5)

    grid = tc.Grid((40, 36, 32), 2 * np.pi / np.array([40, 36, 32]), periodic=True)
    cross, flux, u = grid.fields("cross", "flux", "u")
    u.set(lambda x, y, z: np.sin(x + 2 * y + z))
    nested(cross, flux, u, 3)
    assert_allclose(cross.gather(), -2 * u.gather(), atol=1e-10)
    assert_allclose(flux.gather(), -3 * u.gather(), atol=1e-10)


def test_staging_saves_flops_and_changes_no_bit():
    def cross(out, u):
        out[...] = tc.d(tc.d(u, 0, 8), 1, 8)

    grid = tc.Grid((20, 45, 33), dtype="float32")
    out, u = grid.fields("out", "u")
    u.set(np.random.default_rng(0).random(grid.shape))
    results, flops = [], []
    for stage in (True, False):
        cross.__name__ = f"cross, stage={stage}"
        tc.kernel(stage=stage)(cross)(out, u)
        results.append(out.gather().tobytes())
        [row] = [kernel for kernel in tc.summary().kernels if kernel.name == cross.__name__]
        flops.append(round(row.gflops_per_second / row.gpts_per_second))
    assert results[0] == results[1]
    assert flops == [2 * 11, 9 * 11]  # One derivative is four differences, a product and three multiply-adds.


@pytest.mark.parametrize(("inner", "outer"), [(0, 1), (0, 2), (1, 0), (2, 0), (1, 2)])
def test_a_second_derivative_rides_in_the_stage_of_the_first_and_changes_no_bit(inner, outer, monkeypatch):
    def mixed(new, u, c):
        new[...] = u * tc.d2(c * u, inner, 8) + tc.d2(u, outer, 8) * tc.d(tc.d(c * u, inner, 8), outer, 8)

    def result(stage):
        new, u = tc.Grid((20, 45, 37)).fields("new", "u")
        u.set(np.random.default_rng(0).random(u.shape))
        tc.kernel(stage=stage)(mixed)(new, u, 0.3, over=np.s_[1:, 2:-1, 3:])
        return new.gather().tobytes()

    found, riders = [], passes._sharing_loads
    monkeypatch.setattr(emitter, "emitted", emitter.emit)
    monkeypatch.setattr(passes, "_sharing_loads", lambda *given: found.append(riders(*given)) or found[-1])
    assert result(stage=True) == result(stage=False)
    assert [len(own) for own in found] == [1]


def test_no_rider_reads_further_than_its_stage(monkeypatch):
    """This stage reads only the plane before, so the point itself would lie beyond the halo where it runs ahead."""

    @tc.kernel
    def lopsided(new, u):
        a, b, c, d = u[-1, -1, 0], u[-1, 1, 0], u[-1, 0, -1], u[-1, 0, 1]
        new[...] = tc.d(a + b + c + d, 0, 8) * (a * b + c * d + u)

    found, riders = [], passes._sharing_loads
    monkeypatch.setattr(emitter, "emitted", emitter.emit)
    monkeypatch.setattr(passes, "_sharing_loads", lambda *given: found.append(riders(*given)) or found[-1])
    lopsided(*tc.Grid((8, 9, 10)).fields("new", "u"))
    [[rider]] = found
    assert {n.value.offset[0] for n in walk([rider]) if n.op == "load"} == {-1}
