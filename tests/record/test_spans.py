"""Entering and leaving are machine code, so these try what Python would otherwise have seen to."""

import gc
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from inspect import currentframe

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tricore_instrumentation.record import chunks, current, region, sites, timeline, totals


def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_threads_that_take_turns_keep_their_own_places():
    turns, seen = threading.Barrier(4), {}

    def work(name):
        with region(name):
            for _ in range(50):
                with region("turn"):
                    turns.wait()
                    seen[name] = current()
                    assert [site.name for site in current().ancestry()] == ["turn", name]
        return current()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, ["north", "east", "south", "west"])) == {sites.ROOT}
    gc.collect()
    assert [totals().sites[site.number].calls for site in seen.values()] == [50] * 4


def test_leaving_what_was_not_entered_is_refused():
    with pytest.raises(RuntimeError, match="no region to leave"):
        on_a_new_thread(region("never").__exit__)


def test_a_deep_stack_unwinds_with_an_exception():
    def descend(depth):
        with region("deep"):
            assert len(list(current().ancestry())) == depth
            return descend(depth + 1) if depth < 200 else 1 / 0

    def run():
        with pytest.raises(ZeroDivisionError):
            descend(1)
        return current()

    assert on_a_new_thread(run) is sites.ROOT


def test_an_exit_stack_enters_a_region_for_its_caller():
    with ExitStack() as stack:
        line = stack.enter_context(region("stacked")) or currentframe().f_lineno
        assert (current().name, current().source) == ("stacked", (__file__, line))
    assert current().name != "stacked"


def test_no_reference_is_gained_or_lost():
    span = region("counted")
    with span:
        site = current()
    watched = (span, span.key, site, site.address, sites.per_thread.thread, sites.per_thread.thread.address)
    before, nones = list(map(sys.getrefcount, watched)), sys.getrefcount(None)
    for _ in range(10_000):
        with span, site:
            pass
    assert list(map(sys.getrefcount, watched)) == before
    assert abs(sys.getrefcount(None) - nones) < 1000


def test_an_interrupt_while_writing_leaves_the_span_closed(monkeypatch):
    def interrupted():
        raise InterruptedError

    def run():
        timeline.switch(True)
        try:
            while True:
                with region("busy"):
                    pass
        except InterruptedError:
            return current()
        finally:
            timeline.switch(False)

    monkeypatch.setattr(timeline, "flush", interrupted)
    assert on_a_new_thread(run) is sites.ROOT


@given(st.lists(st.tuples(*[st.integers(-(2**63), 2**63 - 1)] * 2), max_size=20))
def test_a_chunk_holds_planes_of_differences(rows):
    table = np.array(rows, "<i8").reshape(-1, 2)
    [chunk] = chunks.decode(chunks.encode(0, {}, [(0, "spans", table.ravel().tolist())]))
    table[:, 1] = np.diff(table[:, 1], prepend=0)
    assert bytes(chunk.tables) == table.view(np.uint8).T.tobytes()
    assert json.dumps(chunk.notes["tables"]) == f'[[0, "spans", {len(rows)}]]'
