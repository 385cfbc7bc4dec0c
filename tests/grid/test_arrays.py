"""Fields as arrays. Every result is compared with what NumPy gives for the same lines."""

import gc
import threading
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tricore as tc
from tests import jobs
from tests.cuda.cards import on_both, using


def filled(grid, name, seed=0, **kind):
    field = grid.field(name, **kind)
    field.set(1 + np.random.default_rng(seed).random(field.shape))
    return field, field.gather()


def calls():
    return sum(kernel.calls for kernel in tc.summary().kernels)


@tc.kernel
def double(u):
    u[...] *= 2


@pytest.mark.ranks(1, campaign=[3])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_arithmetic_has_numpys_bits(dtype):
    grid = tc.Grid((7, 9), dtype=dtype)

    def program(u, v, pair):
        u += 0.3 * v
        u -= u * v / 7 - (2 - v) ** 2
        pair *= np.where(u > v, np.sqrt(abs(u)), -v)
        v /= np.arange(1, 10, dtype=dtype)
        np.maximum(u, np.float32(1.5), out=u)
        return u, v, pair, np.clip(pair + u, 0.5, 2), v % 0.25

    fields, arrays = zip(filled(grid, "u"), filled(grid, "v", 1), filled(grid, "pair", 2, components=2), strict=True)
    for ours, theirs in zip(program(*fields), program(*arrays), strict=True):
        assert isinstance(ours, tc.Field)
        assert_array_equal(np.asarray(ours), theirs, strict=True)


def test_an_expression_is_one_sweep_and_needs_no_field_of_its_own():
    grid = tc.Grid((6, 5))
    (u, a), (v, b) = filled(grid, "u"), filled(grid, "v", 1)
    before = calls()
    for dt in (0.1, 0.2):
        u += dt * u * (1 - u) + tc.exp(-v)
        v.set(u * v)
        v[...] = v - dt
        a += dt * a * (1 - a) + np.exp(-b)
        b = a * b - dt
    assert abs(u - v).max() == pytest.approx(abs(a - b).max(), rel=1e-13)
    assert (calls() - before, len(grid.runtime.actions), next(grid.runtime.field_numbers)) == (7, 4, 3)


def edit(u):
    with u.edit() as block:
        block += 1


WRITES = {
    "in place": lambda u: u.__imul__(3),
    "kernel": double,
    "number": lambda u: u.set(5),
    "array": lambda u: u.set(np.ones(u.shape)),
    "slice": lambda u: u.__setitem__(np.s_[1:, 2], 7),
    "edit": edit,
    "inject": lambda u: u.grid.points([u.grid.coordinates(0)[-1], 1]).inject(u, 1),
}


@pytest.mark.ranks(1, 2)
def test_an_expression_keeps_the_values_of_its_moment():
    grid = tc.Grid((6, 5))
    for name, write in WRITES.items():
        (u, a), (v, b) = filled(grid, "u"), filled(grid, "v", 1)
        w = u + v
        write(u)
        with grid.batch():
            later, now = u + v, np.asarray(u)
            write(u)
        assert not np.array_equal(now, a), name
        assert_array_equal(w, a + b, name)
        assert_array_equal(later, now + b, name)
    named = u + v
    u += named
    v.set(named)
    assert_array_equal(named, v)


@pytest.mark.ranks(2)
def test_ranks_stay_in_step_when_only_one_has_collected_an_expression():
    u, a = filled(tc.Grid(8), "u")
    cycle = [u + 1]
    cycle.append(cycle)
    del cycle
    if u.grid.rank:
        gc.collect()
    u *= 2
    assert_array_equal(u, 2 * a)


def test_an_expression_serves_as_a_field_and_may_grow_without_end(tmp_path):
    grid = tc.Grid(9)
    u, a = filled(grid, "u")
    with grid.batch():
        w = u + 1
        double(w)
        grid.save(tmp_path / "w.h5", {"w": w - 1})
        for _ in range(70):
            w = w + w
    grid.load(tmp_path / "w.h5", {"w": u})
    assert_array_equal(u, 2 * (a + 1) - 1)
    assert_array_equal(w, (a + 1) * 2.0**71)


@pytest.mark.ranks(1, 4)
def test_profiles_broadcast_along_their_axes_and_boxed_fields_are_zero_outside():
    grid = tc.Grid((6, 6))
    (u, a), (p, b), (q, c) = filled(grid, "u"), filled(grid, "p", 1, axes=(0,)), filled(grid, "q", 2, axes=(1,))
    layer, d = filled(grid, "layer", 3, over=np.s_[:2, 1:])
    p += p * 2
    layer *= u
    assert_array_equal(u * p + q + layer, a * (b + b * 2)[:, None] + c + d * a)
    assert ((p * q).shape, (p - 1).shape, (-layer).max()) == ((6, 6), (6,), 0)
    assert (p - 1).sum() == pytest.approx((3 * b - 1).sum())


KEYS = [np.s_[:, 4], -1, np.s_[..., 1:6:2], np.s_[::-2, None, 5:0:-3], np.s_[1, 2], np.s_[3:1], np.s_[[0, 1], [2, 0]]]


@pytest.mark.ranks(1, 4)
@pytest.mark.parametrize(
    "kind", [{}, {"components": 3, "storage_order": "interleaved"}, {"components": 2, "axes": [1]}]
)
def test_slices_go_in_and_out_as_in_numpy(kind):
    u, a = filled(tc.Grid((7, 6), dtype="float32"), "u", **kind)
    for key in KEYS:
        assert_array_equal(u[key], a[key], strict=True)
        u[key] = a[key] = np.arange(a[key].size).reshape(a[key].shape) + 2
        u[key] += 1
        a[key] += 1
        assert_array_equal(u, a)
    with u.grid.batch():
        u[..., ::-4] = a[..., ::-4] = -1
    assert_array_equal(u, a)


@pytest.mark.ranks(1, 4)
def test_reductions_along_axes_and_dot_products():
    grid = tc.Grid((5, 3, 4))
    (u, a), (v, b) = filled(grid, "u", components=2), filled(grid, "v", 1, components=2)
    for function in (np.sum, np.max, np.min, np.mean):
        for axis in (None, 0, 1, -1, (1, 3), (0, 1, 2, 3)):
            assert_allclose(function(-u, axis), function(-a, axis), rtol=1e-14, strict=True)
        assert_allclose(function(u, 2, keepdims=True), function(a, 2, keepdims=True), rtol=1e-14, strict=True)
    assert [u.dot(v), np.vdot(u, v), np.linalg.norm(u)] == pytest.approx([np.vdot(a, b)] * 2 + [np.linalg.norm(a)])
    assert ((u > v).sum(), (u > v).any(), np.all(u > v), (u == u).all()) == ((a > b).sum(), True, False, True)


def test_a_write_that_would_be_lost_is_refused_but_a_named_copy_takes_one():
    u = tc.Grid((4, 5)).field("u")
    for _ in range(100):  # The interpreter specialises code that has run often.
        real, imag = u.real, u.imag
        real[0] = 1
        imag.set(2)
        with pytest.raises(tc.TricoreError, match="no view"):
            u.real[0] = 1
        with pytest.raises(tc.TricoreError, match="no view"):
            u.imag.set(1)
    assert (real.sum(), imag.sum(), u.sum()) == (5, 40, 0)


def test_a_write_to_a_slice_is_refused_but_operators_in_place_reach_the_field():
    u = tc.Grid((4, 5)).field("u")
    for values in (u[:, 0], u[0], u[:, 0][1:], u[...], u.T, u.ravel(), u.reshape(2, 10), next(iter(u))):
        with pytest.raises(tc.TricoreError, match=r"would be lost.*u\[3, 0\] = 1"):
            values[1] = 1
        with pytest.raises((tc.TricoreError, ValueError), match=r"would be lost|read-only"):
            values[1:] += 1
        with pytest.raises(ValueError, match="read-only"):
            values.fill(1)
    for values in (u.T, u.ravel(), next(iter(u))):
        with pytest.raises(ValueError, match="read-only"):
            values += 1
    u[0, :] += 1
    u[:, 0] *= 3
    column = alias = u[:, 0].copy()
    column *= 1
    assert column is alias
    column[1:] += 2
    assert (column.tolist(), np.sum(u[:, 0]), u.sum(), type(u[0] + 1)) == ([3, 2, 2, 2], 3, 7, np.ndarray)


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda u: u + tc.Grid((4, 5)).field("other"), tc.TricoreError, "'other' is not of the same grid"),
        (lambda u: u.__iadd__(u.grid.field("v", components=2)), tc.TricoreError, r"the shape \(2, 4, 5\)"),
        (lambda u: u.grid.field("v", 2) * u.grid.field("w", 3), tc.TricoreError, "2 and 3 components"),
        (lambda u: u.__iadd__(1j), tc.TricoreError, "complex"),
        (lambda u: u.__setitem__(0, np.ones(4)), tc.TricoreError, r"\(5,\), but was given \(4,\)"),
        (lambda u: u.dot(np.ones(5)), tc.TricoreError, r"was given \(5,\)"),
        (lambda u: u & u, tc.TricoreError, "float and float"),
        (lambda u: u + np.ones(4), ValueError, "broadcast"),
        (lambda u: u + "1", TypeError, "unsupported"),
        (lambda u: u[4], IndexError, "out of bounds"),
    ],
)
def test_mistakes_are_named(mistake, error, cause):
    with pytest.raises(error, match=cause):
        mistake(tc.Grid((4, 5)).field("u"))


@pytest.mark.ranks(1, 2)
def test_a_field_prints_without_communicating_and_opens_in_xarray():
    grid = tc.Grid((30, 20), spacing=0.5, origin=(1, 2))
    u = grid.field("u")
    u.set(lambda x, y: 100 * x + y)
    if grid.rank == 0:
        assert repr(u).startswith("<Field 'u' (x: 30, y: 20) float64")
        assert "(x: 30, y: 20)" in str(u + 1)
        assert ("[[ 102. " in str(u) and "1561.5]]" in str(u)) == (grid.ranks == 1)
    assert u.to_xarray().sel(x=3, y=2.5) == 302.5
    assert {u: 1}[u] == 1


def test_complex_integer_and_boolean_fields_follow_numpy():
    grid = tc.Grid((5, 7), dtype="float32")
    fields = [grid.field("psi", 2, dtype=complex), grid.field("n", dtype=int), grid.field("mask", dtype=bool)]
    count = 2**24 + np.arange(35, dtype="int32").reshape(5, 7)
    arrays = [np.exp(1j * np.arange(70, dtype="f4")).reshape(2, 5, 7), count, count % 3 == 0]
    for field, array in zip(fields, arrays, strict=True):
        field.set(array)

    def program(psi, n, mask):
        psi *= 0.5 - 2j
        n += 1
        n[mask] = 7
        psi[1, 2] = 1j
        mask |= n % 2 == 1
        values = (
            psi.conj() * mask,
            abs(psi) ** 2,
            np.angle(psi),
            psi.imag,
            psi.sum(),
            psi.sum(axis=1),
            np.vdot(psi, psi),
        )
        return values, (n // 2, ~mask + mask * (n > 7), n.max(), n.sum(), mask.sum(axis=0), (psi.real * 3).astype(int))

    (ours, exact), (theirs, expected) = program(*fields), program(*arrays)
    for a, b in zip(ours, theirs, strict=True):
        assert_allclose(a, b, rtol=1e-5, atol=1e-6)
    for a, b in zip(exact, expected, strict=True):
        assert_array_equal(a, b)
    with pytest.raises(tc.TricoreError, match="holds int32, but was given float"):
        fields[1] += 0.5
    with pytest.raises(tc.TricoreError, match=r"whole numbers .* given 0\.5"):
        fields[1][0] = 0.5


@pytest.mark.ranks(1, 2)
def test_fields_on_faces_keep_their_places_and_walls_their_values():
    grid = tc.Grid((4, 3), spacing=([1, 2, 3, 4], 1), periodic=(False, True), cells=True)
    u, v = grid.field("u", faces=0, outside={"x1": tc.Dirichlet(7.0)}), grid.field("v", faces=1)
    u.set(lambda x, y: x)
    twice = (2 * u).to_xarray()
    assert (twice.x_face.values.tolist(), twice[:, 0].values.tolist()) == ([0, 1, 3, 6, 10], [0, 2, 6, 12, 14])
    assert (u.sum(), u.max(axis=1).tolist()) == (3 * 17, [0, 1, 3, 6, 7])
    for write in WRITES.values():
        write(u)
        assert u[-1].tolist() == [7] * 3
    with pytest.raises(tc.TricoreError, match="3 points along axis 1 with one of 3 faces"):
        v + grid.field("p")


@tc.kernel
def from_below(out, u):
    out[...] = u[-1, 0]


def test_a_result_keeps_the_walls_that_hold_for_it_and_is_not_read_beyond_others():
    grid = tc.Grid((4, 3), cells=True)
    out, hot = grid.field("out"), {"x0": tc.Dirichlet(9.0), "y": "even"}
    (k, a), (u, b) = filled(grid, "k", outside="even"), filled(grid, "u", 1, outside=hot)
    for result, values in [(2 * k * np.ones(3) - k, a), ((k > 1.5).astype("uint8"), a > 1.5)]:
        from_below(out, result)
        assert_array_equal(out, values[[0, 0, 1, 2]])
    for result in (u + 0, (u + 0).copy(), k + out * 0, u.astype(float)):
        from_below(out, result, over=np.s_[1:])
        with pytest.raises(tc.KernelError, match=r"test_arrays.py.* reads 'u' beyond a wall.* u \+= dt \* v"):
            from_below(out, result)
    assert_array_equal(out[1:], b[:-1])
    assert "x from 0.5 to 3.5, between Dirichlet(9) and zero\n" in str(u)


def test_integers_wrap_around_whether_or_not_the_expression_has_been_stored():
    n, values = tc.Grid(3).field("n", dtype=int), np.array([2**30, -5, 2**29], "int32")
    n.set(values)
    assert ((n * 4).max(), (n * 4 // 2).tolist()) == ((values * 4).max(), (values * 4 // 2).tolist())
    assert ((n**2.0).max(), n.argmin(), n.std()) == (2.0**60, 1, values.std())


def test_arithmetic_in_a_loop_has_the_bits_of_plain_python():
    def run(loop):
        grid = tc.Grid((6, 5))
        (u, _), (v, _) = filled(grid, "u"), filled(grid, "v", 1)
        start = u * v

        def step(k, u, v, dt):
            rate = start - u * u
            u += dt * rate
            before = v.copy()
            v.set(0)
            v += before + rate / (k + 1)
            u[0, :] = dt
            return v, u, 0.1 / (abs(rate).max() + u.dot(v) ** 2 + abs(u.mean()))

        return loop(step, (u, v, 0.1), 7)

    def plain(step, state, steps):
        for k in range(steps):
            state = step(k, *state)
        return state

    for ours, theirs in zip(run(tc.loop), run(plain), strict=True):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("alone", ["u[0, :] = 1", pytest.param("print(u[0, :])", marks=pytest.mark.campaign)])
def test_a_slice_on_one_rank_alone_ends_the_job_and_says_so(alone):
    script = f"import tricore as tc\nu = tc.Grid((4, 4)).field('u')\nif u.grid.rank == 0:\n    {alone}\n"
    job = jobs.python("-c", script, ranks=2)
    assert job.returncode == 2
    assert "rank 1 has finished, while rank 0 waits for it" in job.stderr


@on_both
def test_arithmetic_and_slices_on_a_gpu(card):
    with using(card):
        grid = tc.Grid((6, 5), device="cuda")
        (u, a), (v, b) = filled(grid, "u", components=2), filled(grid, "v", 1)
        w = u - v
        u[1, ::2, 1:3] = 0
        assert_array_equal(w[:, 1], (a - b)[:, 1])
        a[1, ::2, 1:3] = 0
        assert_allclose(u.sum(axis=1), a.sum(axis=1), rtol=1e-14)
        assert (u * v).sum() == pytest.approx((a * b).sum(), rel=1e-14)


def test_a_checkpoint_takes_a_queued_set_for_the_edit_that_it_was_in_earlier_releases(tmp_path):
    def run(steps, around):
        grid = tc.Grid(6)
        u, v = grid.fields("u", "v")
        u.set(1)
        with tc.Checkpoint(tmp_path / "c.h5") as checkpoint, around(grid):
            checkpoint.start(grid, {"u": u}, steps, problem={})
            first = checkpoint.step
            for step in range(first + 1, steps + 1):
                v.set(u)
                double(u)
                if checkpoint.is_due(step):
                    checkpoint.save(step, {"u": u})
        return first, u.max()

    assert [run(3, nullcontext), run(5, tc.Grid.batch)] == [(0, 8), (3, 32)]


def test_an_expression_that_is_dropped_while_another_thread_collects_garbage_is_never_computed():
    """That happens on one rank alone, so computing it would make the ranks disagree."""
    collecting, dropped = threading.Event(), threading.Event()

    class Slow:
        def __del__(self):
            collecting.set()
            dropped.wait(10)

    def collect():
        garbage = Slow()
        garbage.cycle = garbage
        del garbage
        gc.collect()

    u = tc.Grid(8).field("u")
    u.set(1)
    thread = threading.Thread(target=collect)
    thread.start()
    collecting.wait()
    expression = u + 1
    del expression
    dropped.set()
    thread.join()
    assert not u.runtime.queue.hierarchy.dependents
