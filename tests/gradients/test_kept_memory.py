"""Gradients share the memory of kept values. It does not grow, fits the node, and leaves no trace in a result."""

import gc
import mmap
from contextlib import suppress

import numpy as np
import pytest

import tricore as tc
from tricore.cluster import launcher
from tricore.cpu.memory import HostMemory
from tricore.gradients import kept_values
from tricore.gradients.kept_values import KeptValues
from tricore.machine import resident_memory

MIB = 2**20


@tc.kernel
def bend(u):
    u[...] = tc.sin(u)


def bent(u):
    for _ in range(4):
        bend(u)
    return u


def started(value):
    u = tc.Grid((12, 21)).field("u")
    u.set(value)
    return u


def check(pullback, value):
    slope = 1.0
    for _ in range(4):
        slope, value = slope * np.cos(value), np.sin(value)
    [gradient] = pullback(1.0)
    np.testing.assert_allclose(gradient.gather(), slope, rtol=1e-12)


@pytest.fixture(autouse=True)
def chunks(monkeypatch):
    """The large pieces of memory that are made during a test, which starts with none from other tests."""
    made, make = [], HostMemory.__init__

    def noted(self, size):
        make(self, size)
        made.extend([self] * (size > MIB))

    gc.collect()
    monkeypatch.setenv("TRICORE_DEVICE", "cpu")
    monkeypatch.setattr(HostMemory, "__init__", noted)
    monkeypatch.setattr(kept_values, "_held_on_host", [])
    monkeypatch.setattr(kept_values, "spare", [])
    return made


def test_two_pullbacks_at_once_take_no_more_memory_the_next_time_and_ignore_what_it_holds(chunks):
    fields = started(0.3), started(0.8)
    for _ in range(3):
        first, second = (tc.vjp(bent, u)[1] for u in fields)
        for _ in range(2):
            check(first, 0.3)
            check(second, 0.8)
        del first, second
        gc.collect()
        assert len(chunks) == 2
        for chunk in chunks:
            chunk.bytes[:] = 255  # Every number is NaN.


def test_calls_that_an_exception_leaves_in_a_batch_cannot_write_to_another_grids_kept_values():
    def failing(u):
        bent(u)
        raise KeyError

    u, other = started(0.3), started(0.8)
    with u.grid.batch():
        with suppress(KeyError):
            tc.vjp(failing, u)
        gc.collect()
        _, pullback = tc.vjp(bent, other)
    check(pullback, 0.8)


def test_the_default_budget_leaves_other_groups_their_shares(monkeypatch):
    monkeypatch.setattr(kept_values, "available_memory", lambda: 64 * MIB)
    monkeypatch.setattr(launcher, "ranks_on_node", lambda: 4)
    monkeypatch.setattr(kept_values, "total_memory", lambda: 2**50)
    assert KeptValues.on(started(0).runtime, None).budget == 8 * MIB


@pytest.mark.skipif(not hasattr(mmap, "MADV_FREE"), reason="needs a system that takes pages back")
def test_pages_that_the_system_has_taken_back_do_not_count_as_free_again(monkeypatch):
    monkeypatch.setattr(mmap, "MADV_FREE", mmap.MADV_DONTNEED)  # It takes them at once.
    runtime = started(0).runtime
    KeptValues.on(started(0).runtime, 2**30).allocate(128 * MIB)
    gc.collect()
    assert kept_values.spare
    limit = resident_memory() + 32 * MIB
    monkeypatch.setattr(kept_values, "total_memory", lambda: limit)
    assert KeptValues.on(runtime, None).budget < 32 * MIB
