"""A kernel gives what it would give if its Python ran at every call, and is traced only when that could differ."""

import array
import gc
import logging
import os
import random
import time
import weakref
from collections import ChainMap, UserDict, deque
from dataclasses import asdict, dataclass
from enum import Enum
from functools import cached_property, partial, singledispatch
from itertools import count
from types import MappingProxyType, ModuleType, SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

import tricore as tc
from tricore.grid import kernel as kernel_module

GAIN = 1.0


def set_gain(value):
    globals()["GAIN"] = value


@pytest.fixture(autouse=True)
def _first_gain():
    set_gain(1.0)


@pytest.fixture
def traces():
    """Counts them without being read by any kernel."""
    with mock.patch.object(kernel_module, "trace", wraps=kernel_module.trace) as counting:
        yield counting


class Pair(NamedTuple):
    first: object
    second: object = 0

    def gained(self):
        return self.first * GAIN

    @property
    def gain(self):
        return GAIN


class Parent:
    def gain(self):
        return GAIN


class Child(Parent):
    def gain(self):
        return super().gain()


class Flux:
    def __init__(self, u):
        self.value = u[0] * GAIN


@singledispatch
def dispatched(u):
    return u * GAIN


class Number:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 1.0

    def __float__(self):
        return self.value

    def __mul__(self, other):
        return self.value * other

    def __call__(self, other):
        return self * other


class Settings(dict):
    value = 1.0


class Weights(list):
    value = 1.0


class Real(float):
    value = 1.0


class Forwarding:
    def __getattr__(self, name):
        return GAIN


@dataclass
class Medium:
    value: float = 1.0

    @cached_property
    def fixed(self):
        return 1.0


class Mode(Enum):
    ONE = 1
    TWO = 2


def attribute(held):
    return held, partial(setattr, held, "value")


def item(held, key=0):
    return held, partial(held.__setitem__, key)


def gain(held):
    return held, set_gain


def view(make, underneath, key):
    return make(underneath), partial(underneath.__setitem__, key)


def own_module():
    """The user's own, though named like one of the standard library."""
    module = ModuleType("wave")
    module.__file__ = "/home/user/wave.py"
    exec("value = 1.0\ndef speed():\n    return value", vars(module))
    return attribute(module)


def switch(first, second):
    held = SimpleNamespace(mode=first, other=second)
    return held, lambda value: setattr(held, "mode", first if value == 1 else second)


def imported():
    from tests.language.test_captures import GAIN

    return GAIN


def own_class():
    kind = type("Own", (), {"value": 1.0})
    return kind(), partial(setattr, kind, "value")


def coefficients(held, name):
    return held, lambda value: setattr(held, name, np.full_like(getattr(held, name), value))


def growing():
    held = []
    return held, lambda value: held.__setitem__(slice(None), [0] * int(value))


def matched_length(held, u):
    match held:
        case [_, _]:
            return 2
    return 1


def added_to(held, u):
    held += 0
    return held


def borrowed(held, u):
    """Sets a value, and resets it after a read that may fail its check."""
    held.value, before = 5.0, held.value
    result = GAIN * before
    held.value = before
    return result


def stacked(held, u):
    held.append(GAIN)
    held[0] *= 2
    result = held.pop() * len(held) * held[0] / 2
    held[0] /= 2
    return result


#: How to make something that holds 1 with a function that changes it; and how a kernel reads it, given `u` of ones.
GUARDED = {
    "global": (lambda: gain(None), lambda _, u: GAIN),
    "import": (lambda: gain(None), lambda _, u: imported()),
    "NamedTuple's method": (lambda: gain(Pair(1.0)), lambda pair, u: pair.gained()),
    "NamedTuple's property": (lambda: gain(Pair(1.0)), lambda pair, u: pair.gain),
    "object made in the kernel": (lambda: gain(None), lambda _, u: Pair(u, 2 * u).gained()),
    "expression in __init__": (lambda: gain(None), lambda _, u: Flux(u).value),
    "singledispatch": (lambda: gain(None), lambda _, u: dispatched(u)),
    "__class__": (own_class, lambda held, u: held.__class__.value),
    "match on a length": (growing, matched_length),
    "value set and reset": (lambda: gain(Medium()), borrowed),
    "list used as a stack": (lambda: gain([1.0]), stacked),
    "+= that makes a new object": (lambda: switch(Real(1), Real(2)), lambda held, u: added_to(held.mode, u)),
    "NaN": (lambda: item(np.array([1, np.nan])), lambda held, u: held[0] * int(np.isnan(held[1]))),
    "SciPy's method": (lambda: coefficients(CubicSpline([0, 1], [0, 1]), "c"), lambda f, u: f.derivative()(0)),
    "polynomial": (lambda: coefficients(np.polynomial.Polynomial([1.0]), "coef"), lambda f, u: f(u)),
    "tricore's functions": (lambda: gain(None), lambda _, u: tc.maximum(tc.sqrt(u), GAIN) + tc.d(0 * u, 0)),
    "super": (lambda: gain(Child()), lambda child, u: child.gain()),
    "__getattr__": (lambda: gain(Forwarding()), lambda held, u: held.anything),
    "partial": (lambda: gain(partial(Pair.gained, Pair(1.0))), lambda function, u: function()),
    "kernel as a helper": (lambda: gain(tc.kernel(lambda u: u * GAIN)), lambda helper, u: helper(u)),
    "dict's attribute": (lambda: attribute(Settings()), lambda held, u: held.value),
    "list's attribute": (lambda: attribute(Weights()), lambda held, u: held.value),
    "float's attribute": (lambda: attribute(Real(5)), lambda held, u: held.value),
    "class's attribute": (lambda: attribute(type("Own", (), {"value": 1.0})), lambda kind, u: kind().value),
    "function's attribute": (lambda: attribute(lambda: 0), lambda held, u: getattr(held, "value", 1.0)),
    "computed name": (lambda: attribute(Medium()), lambda held, u: getattr(held, "eulav"[::-1]) * held.fixed),
    "vars": (lambda: attribute(Medium()), lambda held, u: sum(vars(held).values())),
    "asdict": (lambda: attribute(Medium()), lambda held, u: asdict(held)["value"]),
    "__float__": (lambda: attribute(Number()), lambda number, u: float(number)),
    "__mul__": (lambda: attribute(Number()), lambda number, u: number * u),
    "__call__": (lambda: attribute(Number()), lambda number, u: number(u)),
    "module": (own_module, lambda module, u: module.speed()),
    "list": (lambda: item([1.0, 0.0]), lambda held, u: sum(w * u for w in held)),
    "deque": (lambda: item(deque([1.0])), lambda held, u: max(held)),
    "dict's items": (lambda: item({0: 1.0}), lambda held, u: sum(w * u[k] for k, w in held.items())),
    "missing key": (lambda: item({}), lambda held, u: held.get(0, 1.0)),
    "keywords": (lambda: item({"w": 1.0}, "w"), lambda held, u: (lambda w: w)(**held)),
    "UserDict": (lambda: item(UserDict({0: 1.0})), lambda held, u: held[0]),
    "array.array": (lambda: item(array.array("d", [1.0])), lambda held, u: held[0]),
    "array's row": (lambda: item(np.ones((2, 2)), (1, 0)), lambda held, u: held[1][0]),
    "whole array": (lambda: item(np.ones(1)), lambda held, u: np.sqrt(np.dot(held, 2 * held) / 2)),
    "array of no axes": (lambda: item(np.ones(()), ()), lambda held, u: (held * u + u * held) / 2),
    "structured row": (lambda: item(np.ones(1, [("w", float)])[0], "w"), lambda row, u: row["w"]),
    "MappingProxyType": (lambda: view(MappingProxyType, {0: 1.0}, 0), lambda held, u: held[0]),
    "ChainMap": (lambda: view(ChainMap, {0: 1.0}, 0), lambda held, u: held[0]),
    "memoryview": (lambda: view(memoryview, np.ones(1), 0), lambda held, u: held[0]),
    "enum": (lambda: switch(Mode.ONE, Mode.TWO), lambda held, u: 2 if held.mode is Mode.TWO else 1),
    "identity": (lambda: switch(object(), object()), lambda held, u: 2 if held.mode is held.other else 1),
    "type": (lambda: switch(Parent(), Child()), lambda held, u: 2 if isinstance(held.mode, Child) else 1),
    "function": (lambda: switch(lambda: 1, lambda: 2), lambda held, u: held.mode()),
    "NumPy's function": (lambda: switch(np.floor, np.ceil), lambda held, u: held.mode(1.5)),
}


def matched(held, u):
    match held:
        case {0: value}:
            return value
    return 0


def caught_bare(held, u):
    try:
        return held.get(0, lambda: 1.0)
    except BaseException:
        return 1.0


def masked():
    held = np.ma.array([1.0, 2.0], mask=[False, False])
    return held, lambda value: held.mask.__setitem__(0, value == 2)


UNGUARDED = {
    "mask": (masked, lambda held, u: np.sort(held)[0]),
    "bare except": (lambda: item({0: 1.0}), caught_bare),
    "eval": (lambda: gain(None), lambda _, u: eval("GAIN")),
    "globals": (lambda: gain(None), lambda _, u: globals()["GAIN"]),
    "match": (lambda: item({0: 1.0}), matched),
    "buffer": (lambda: item(array.array("d", [1.0])), lambda held, u: memoryview(held)[0]),
    "callback": (lambda: item([1.0]), lambda held, u: held.sort(key=lambda w: w) or held[0]),
}


@pytest.mark.parametrize("is_argument", [False, True], ids=["captured", "keyword-only"])
@pytest.mark.parametrize("case", GUARDED | UNGUARDED)
def test_a_change_is_noticed_however_the_value_is_reached(case, is_argument, traces):
    make, read = (GUARDED | UNGUARDED)[case]
    (held, change), u = make(), tc.Grid(1).field("u")
    u.set(1)
    if is_argument:
        total = partial(tc.kernel(lambda u, *, given: tc.sum(u * read(given, u))), given=held)
    else:
        total = tc.kernel(lambda u: tc.sum(u * read(held, u)))
    for value in (1.0, 2.0, 1.0):
        change(value)
        assert total(u) == value
        traces.reset_mock()
        assert total(u) == value
        assert traces.called == (case in UNGUARDED)


def test_closures_defaults_files_and_the_environment_are_noticed(tmp_path, monkeypatch):
    file, shift, default = tmp_path / "value.txt", 0.0, [0.0]
    file.write_text("0")
    monkeypatch.setenv("TEST_VALUE", "0")

    def helper(values=default):
        return values[0] + shift

    total, u = (
        tc.kernel(lambda u: tc.sum(u + helper() + np.loadtxt(file) + float(os.environ["TEST_VALUE"]))),
        tc.Grid(1).field("u"),
    )
    assert total(u) == 0
    shift = 1.0
    assert total(u) == 1
    default[0] = 2.0
    assert total(u) == 3
    file.write_text("4")
    assert total(u) == 7
    monkeypatch.setenv("TEST_VALUE", "8")
    assert total(u) == 15


def test_constants_that_are_equal_but_not_the_same_are_told_apart():
    inverse, u = tc.kernel(lambda u, *, zero: tc.sum(1 / ((u + 1) * zero[0]))), tc.Grid(1).field("u")
    assert [inverse(u, zero=(zero,)) for zero in (0.0, -0.0, 0.0)] == [np.inf, -np.inf, np.inf]


class Unreadable(np.ndarray):
    def tobytes(self, *_):
        raise AssertionError("The array is no business of the kernel's.")


def scaled(u, params):
    return u * params["alpha"]


@pytest.mark.parametrize("way", ["item", "get", "helper", "keyword-only"])
def test_what_lies_beside_a_captured_value_costs_nothing(way, traces):
    params = {"alpha": 2.0, "step": 0, "history": [], "model": np.zeros(10).view(Unreadable)}
    total = {
        "item": tc.kernel(lambda u: tc.sum(u * params["alpha"])),
        "get": tc.kernel(lambda u: tc.sum(u * params.get("alpha", 1))),
        "helper": tc.kernel(lambda u: tc.sum(scaled(u, params))),
        "keyword-only": partial(tc.kernel(lambda u, *, given: tc.sum(scaled(u, given))), given=params),
    }[way]
    u = tc.Grid(1).field("u")
    u.set(1)
    total(u)
    traces.reset_mock()
    for step in range(5):
        params.update({"step": step, f"note {step}": ""})
        params["history"].append(total(u))
    assert (params["history"], traces.called) == ([2] * 5, False)
    params["alpha"] = 3.0
    assert total(u) == 3


def test_a_kernel_whose_graph_stays_the_same_is_not_analysed_again():
    params, grid = {"step": 0}, tc.Grid(1)
    total, u = tc.kernel(lambda u: tc.sum(u + (1 if params["step"] < 5 else 2))), grid.field("u")
    with mock.patch.object(kernel_module, "fused", wraps=kernel_module.fused) as analysed:
        assert [params.update(step=step) or total(u) for step in range(10)] == [1] * 5 + [2] * 5
    assert analysed.call_count == 2


def test_a_table_is_watched_without_tracing_again(traces):
    table, u = pytest.importorskip("pandas").DataFrame({"speed": [1.0, 3.0]}, ["a", "b"]), tc.Grid(1).field("u")
    total = tc.kernel(lambda u: tc.sum(u + table.loc["a", "speed"] * table.speed.mean()))
    assert total(u) == 2
    traces.reset_mock()
    assert (total(u), traces.called) == (2, False)
    table.loc["b", "speed"] = 5.0
    assert total(u) == 3


def test_messages_and_writes_happen_once_for_a_trace(capsys, caplog):
    notes, logger = SimpleNamespace(calls=0, seen=[], tally={"calls": 0}), logging.getLogger("model")

    @tc.kernel
    def chatty(u):
        notes.calls += 1
        notes.tally["calls"] += 1
        notes.seen.append(u)
        print("traced")
        logger.warning("traced")
        u[...] += 1

    u = tc.Grid(1).field("u")
    for _ in range(5):
        chatty(u)
    assert (notes.calls, notes.tally, len(notes.seen)) == (1, {"calls": 1}, 1)
    assert (capsys.readouterr().out, caplog.messages, u.gather()[0]) == ("traced\n", ["traced"], 5)


def test_a_constant_may_be_an_iterator():
    total, u = tc.kernel(lambda u, *, taps: tc.sum(sum(w * u[k] for k, w in taps))), tc.Grid(3).field("u")
    u.set(1)
    assert [total(u, taps=enumerate(weights)) for weights in ([1, 2], [3, 4])] == [3 + 2 * 2, 3 * 3 + 4 * 2]


def test_an_array_that_a_kernel_read_is_freed_as_soon_as_it_is_dropped():
    params, u = {"model": np.ones(9)}, tc.Grid(1).field("u")
    model = weakref.ref(params["model"])
    gc.disable()
    try:
        assert tc.kernel(lambda u: tc.sum(u + params["model"][0]))(u) == 1
        params.clear()
        assert model() is None
    finally:
        gc.enable()


def test_a_generator_that_the_kernel_seeds_is_allowed():
    total = tc.kernel(lambda u: tc.sum(u + np.random.default_rng(7).normal()))
    assert total(tc.Grid(1).field("u")) == pytest.approx(np.random.default_rng(7).normal())


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("source", ["numpy", "generator", "random", "clock", "counter", "rare", "unseeded"])
def test_a_kernel_whose_trace_does_not_repeat_is_refused(source):
    generator, counter = np.random.default_rng(0), count()
    draw = {
        "numpy": lambda: np.random.normal(),
        "generator": lambda: generator.normal(),
        "random": lambda: random.random(),
        "rare": lambda: int(random.random() < 1e-9),
        "unseeded": lambda: int(np.random.default_rng().random() < 1e-9),
        "clock": lambda: time.perf_counter_ns(),
        "counter": lambda: next(counter),
    }[source]

    @tc.kernel
    def noisy(u):
        u[...] += draw()

    u = tc.Grid(4).field("u")
    with pytest.raises(tc.KernelError, match=r"'noisy' \(test_captures.py:\d+\) comes out differently each time"):
        noisy(u)
    assert not u.gather().any()
