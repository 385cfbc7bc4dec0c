import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tricore as tc

UNARY = "abs sign sqrt square floor ceil isnan isfinite exp expm1 log log1p log2 log10 logical_not"
UNARY += " sin cos tan sinh cosh tanh arcsin arccos arctan"
BINARY = "maximum minimum power hypot arctan2 logical_and logical_or"
A = np.array([-2.5, -1, -0.3, 0, 0.25, 1, 3.5, 7, np.inf, np.nan, 2])
B = np.array([2, -3, 0.7, 1.5, -0.1, np.nan, 3.5, -2, 1, 1, 0])


def evaluate(function, *arrays, dtype="float64"):
    grid = tc.Grid(len(arrays[0]), dtype=dtype)
    result, *fields = grid.fields(*"rab"[: len(arrays) + 1])
    for field, array in zip(fields, arrays, strict=True):
        field.set(array)

    @tc.kernel
    def apply(result, *inputs):
        result[...] = function(*inputs)

    apply(result, *fields)
    return result.gather()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", (UNARY + " " + BINARY).split())
def test_function_means_what_numpy_means(name, dtype):
    inputs = [x.astype(dtype) for x in ((A, B) if name in BINARY.split() else (A,))]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(*inputs).astype(dtype)
    assert_allclose(evaluate(getattr(tc, name), *inputs, dtype=dtype), expected, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a % b,
        lambda a, b: a // b,
        lambda a, b: a**3 + b**-2 + abs(a) ** 0.5 + 2**b + a**0,
        lambda a, b: ((a > 0) & ~(b <= 1)) | ((a == b) ^ (a != a)),
        lambda a, b: (a >= b) * 2.5 - (a < b) / b,
        lambda a, b: np.float32(2) * a - np.exp(-b),
    ],
)
def test_operators_mean_what_numpy_means(formula):
    with np.errstate(all="ignore"):
        assert_allclose(evaluate(formula, A, B), formula(A, B), rtol=1e-14)


def test_index_arithmetic_is_exact_beyond_float32():
    index = np.arange(50) + 2**24 - 75
    result = evaluate(lambda _: (tc.index(0) + (2**24 - 75)) % 3 + (tc.index(0) - 20) // 7, index, dtype="float32")
    assert_array_equal(result, index % 3 + (np.arange(50) - 20) // 7)


def test_powers_of_an_index_are_exact():
    index = np.arange(6000)
    assert_array_equal(evaluate(lambda _: tc.index(0) ** 2 % 7, index, dtype="float32"), index**2 % 7)


def test_swapping_components_works_on_values_and_is_refused_on_names():
    @tc.kernel
    def swap(f, *, read):
        f[0], f[1] = read(f[1]), read(f[0])

    f = tc.Grid(1).field("f", components=2)
    f.set([[1], [2]])
    swap(f, read=lambda component: component[...])
    assert f.gather().tolist() == [[2], [1]]
    with pytest.raises(tc.KernelError, match="To swap"):
        swap(f, read=lambda component: component)


def test_python_floats_do_not_promote_float32():
    tiny = 2.0**-30
    assert_array_equal(evaluate(lambda a: (a + tiny) - a, np.ones(9), dtype="float32"), 0)
    assert_array_equal(evaluate(lambda a: (a + tiny) - a, np.ones(9), dtype="float64"), tiny)


def test_a_read_after_a_write_sees_the_new_value():
    @tc.kernel
    def chain(a, b, c):
        before = a[0]
        a[0] += 1
        b[0] = 10 * a
        c[0] = b + before

    a, b, c = tc.Grid(5).fields("a", "b", "c")
    a.set(2)
    chain(a, b, c)
    assert [f.gather()[0] for f in (a, b, c)] == [3, 30, 32]
    chain(a, a, c)  # One field under two names is still one field.
    assert [f.gather()[0] for f in (a, c)] == [40, 43]


def test_a_kernel_is_a_helper_inside_another():
    @tc.kernel
    def double(u):
        u[...] = 2 * u

    @tc.kernel
    def quadruple(u, plus=1.0):
        double(u), double(u)
        u[...] += plus

    u = tc.Grid(3).field("u")
    quadruple(u)
    quadruple(plus=0.5, u=u)
    assert_array_equal(u.gather(), 4.5)


@pytest.mark.ranks(1, 4)
def test_red_black_sweeps_and_mirrors_may_read_the_field_that_they_write():
    @tc.kernel
    def relax(u):
        u[0, 0] = (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1]) / 4

    @tc.kernel
    def mirror(u):
        u[0, 0] = -u[2, 0]

    grid = tc.Grid((13, 22))
    u, expected = grid.field("u"), np.pad(np.random.default_rng(0).random(grid.shape), 1)
    u.set(expected[1:-1, 1:-1])
    with grid.batch():
        for _ in range(5):
            for i, j in ((0, 0), (1, 1), (0, 1), (1, 0)):
                relax(u, over=np.s_[i::2, j::2])
                mean = (expected[2:, 1:-1] + expected[:-2, 1:-1] + expected[1:-1, 2:] + expected[1:-1, :-2]) / 4
                expected[1:-1, 1:-1][i::2, j::2] = mean[i::2, j::2]
            mirror(u, over=np.s_[0])
            expected[1] = -expected[3]
    assert_array_equal(u.gather(), expected[1:-1, 1:-1])


@pytest.mark.ranks(1, 3)
def test_reductions_propagate_nan_from_any_rank_and_sum_in_float64():
    @tc.kernel
    def statistics(u):
        return tc.sum(u), tc.max(u), tc.min(u)

    grid = tc.Grid((300, 300), dtype="float32")
    u, values = grid.field("u"), np.full(grid.shape, 0.1, np.float32)
    values[7, 7], values[250, 3] = 1e8, -4
    u.set(values)
    assert_allclose(statistics(u), (values.sum(dtype=float), 1e8, -4), rtol=1e-12)
    assert statistics(u, over=np.s_[5:5]) == (0, -np.inf, np.inf)
    for row in (0, 150, 299):
        u.set(np.where(np.indices(grid.shape)[0] == row, np.nan, values))
        assert np.isnan(statistics(u)).all()
    assert isinstance(tc.kernel(lambda u: tc.sum(u))(u), float)
