"""Each kernel here has its fault on the line marked `# here`, or else in the whole function."""

import inspect
import math

import numpy as np
import pytest

import tricore as tc


def reads_a_neighbour_that_it_writes(u, v):
    v[0, 0] = 1
    u[0, 0] = u[1, 0]  # here


def differentiates_what_it_wrote(u, v):
    u[...] = v  # here
    v[...] = tc.d(2 * u, 1)


def branches_on_a_field(u, v):
    if u[0, 0] > 0:  # here
        v[0, 0] = 1


def uses_builtin_max(u, v):
    u[...] = max(u, v)  # here


def uses_math(u, v):
    u[...] = math.sqrt(v)  # here


def uses_numpy_where(u, v):
    u[...] = np.where(v > 0, 1, 2)  # here


def writes_at_an_offset(u, v):
    u[1, 0] = v  # here


def gives_too_few_offsets(u, v):
    u[0, 0] = v[1]  # here


def slices(u, v):
    u[0, 0] = v[1:, :]  # here


def asks_for_an_odd_order(u, v):
    u[0, 0] = tc.d(v, 0, order=3)  # here


def asks_for_a_missing_axis(u, v):
    u[0, 0] = tc.index(2)  # here


def updates_a_bare_field(u, v):
    u += v  # here


def computes_with_an_array(u, v):
    u[...] = v * np.ones(3)  # here


def only_rebinds(u, v):
    u = v  # noqa: F841


def returns_a_value(u, v):
    return u + v


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (reads_a_neighbour_that_it_writes, r"writes 'u' and also reads it at offset \(1, 0\)"),
        (differentiates_what_it_wrote, "writes 'u' and also reads it at offset"),
        (branches_on_a_field, "tc.where"),
        (uses_builtin_max, "tc.maximum"),
        (uses_math, "tc.sqrt"),
        (uses_numpy_where, "numpy.where"),
        (writes_at_an_offset, "offset zero"),
        (gives_too_few_offsets, "2 axes"),
        (slices, "over="),
        (asks_for_an_odd_order, "even order"),
        (asks_for_a_missing_axis, "axis from 0 to 1"),
        (updates_a_bare_field, "in place"),
        (computes_with_an_array, "ndarray"),
        (only_rebinds, "writes no field"),
        (returns_a_value, "other than tc.sum"),
    ],
)
def test_a_kernel_that_cannot_be_right_is_refused_with_its_file_and_line(function, reason):
    lines, first = inspect.getsourcelines(function)
    line = first + next((k for k, text in enumerate(lines) if "# here" in text), 0)
    with pytest.raises(tc.TricoreError, match=rf"Kernel '{function.__name__}' \(test_refusals.py:{line}\).*{reason}"):
        tc.kernel(function)(*tc.Grid((8, 8)).fields("u", "v"))


@tc.kernel
def step(new, u):
    new[0] = u[3]


def test_one_field_passed_twice_is_refused_where_that_makes_a_collision():
    u, new = tc.Grid(8).fields("pressure", "new")
    step(new, u)
    with pytest.raises(tc.KernelError, match=r"py:\d+\) writes the field 'pressure', passed as 'new' and as 'u'"):
        step(u, u)


def test_fields_of_two_grids_are_refused():
    with pytest.raises(tc.KernelError, match=r"test_refusals.py:\d+.*'a' and 'b'.*two different grids"):
        step(tc.Grid(8).field("a"), tc.Grid(8).field("b"))


@pytest.mark.parametrize(
    ("length", "periodic", "outside", "over", "collides"),
    [
        (8, False, "zero", np.s_[::2], False),
        (8, False, "zero", np.s_[::3], True),
        (8, False, "zero", np.s_[2:5], False),
        (8, False, "zero", np.s_[2:6], True),
        (8, True, "zero", np.s_[::2], False),
        (9, True, "zero", np.s_[::2], True),
        (8, False, "edge", np.s_[::2], False),
        (8, False, "edge", np.s_[1::2], True),
    ],
)
def test_collisions_follow_over_round_periodic_axes_and_onto_edges(length, periodic, outside, over, collides):
    u = tc.Grid(length, periodic=periodic).field("u", outside=outside)
    u.set(np.arange(length))
    if collides:
        with pytest.raises(tc.KernelError, match="also reads"):
            step(u, u, over=over)
    else:
        step(u, u, over=over)
        assert u.gather()[2] == 5


def test_bad_arguments_are_named():
    u, new = tc.Grid(8).fields("u", "new")
    for call, reason in [
        (lambda: step(new, np.zeros(8)), "ndarray"),
        (lambda: step(new), "missing"),
        (lambda: step(new, 1.0), "argument misplaced"),
        (lambda: step(new, u, over=np.s_[1:, 2:]), "over="),
        (lambda: tc.kernel(lambda new: tc.sum(u[0]))(new), "from outside"),
    ]:
        with pytest.raises(tc.KernelError, match=reason):
            call()
