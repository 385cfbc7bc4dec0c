import numpy as np
import pytest
from numpy.testing import assert_allclose

import tricore as tc


def test_derivatives_of_linear_points_beside_a_wall_follow_its_rule():
    grid = tc.Grid(4, cells=True)
    u, direction = (grid.field(name, outside={"x0": "odd", "x1": tc.Dirichlet(1.0)}) for name in ("u", "direction"))
    weights = np.array([[0.5, 0, 0, 0], [0, 0, 0, 0.5]])

    def traces(u, amount):
        points = grid.points([0.25, 3.75], interpolation="linear")
        points.inject(u, [amount, 0])
        points.record(u)
        return points.traces()

    values, pullback = tc.vjp(traces, u, 2.0)
    du, by_amount = pullback(np.ones((2, 1)))
    assert_allclose(values[:, 0], [0.5, 0.5])
    assert_allclose(du, weights.sum(axis=0), atol=1e-13)
    assert by_amount == pytest.approx(0.25)
    direction.set(np.arange(1.0, 5))
    assert_allclose(tc.jvp(traces, (u, 2.0), (direction, 0.0))[1][:, 0], weights @ np.arange(1, 5))
