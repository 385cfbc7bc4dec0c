"""Programs for one rank, each with one fault and its repair: alone.py faulty|repaired NAME…

A comment marks the line that a rule's finding should name.
"""

import os
import sys
import time
from contextlib import nullcontext

import numpy as np

import tricore as tc

#: A longer run makes the fault stand out from the start-up.
LENGTH = int(os.environ.get("TEST_LENGTH", "1"))


@tc.kernel  # storage-order
def smooth(new, old):
    for k in range(9):
        new[k][0, 0] = 0.5 * (old[k][0, 1] + old[k][0, -1])


def storage_order(is_faulty):
    grid, order = tc.Grid((128, 128), threads=1), "interleaved" if is_faulty else "planar"
    a, b = (grid.field("populations", 9, storage_order=order) for _ in range(2))
    with grid.batch():
        for _ in range(400 * LENGTH):
            smooth(a, b)
            a, b = b, a


@tc.kernel  # division-stalls
def rescale(new, u, h, *, divides):
    value = u[0, 0]
    for _ in range(8):
        value = (value + 1) / h if divides else (value + 1) * h
    new[0, 0] = value


def division_stalls(is_faulty):
    grid = tc.Grid((256, 256), threads=1)
    a, b = grid.fields("a", "b")
    with grid.batch():
        for _ in range(300 * LENGTH):
            rescale(a, b, 3.0 if is_faulty else 1 / 3, divides=is_faulty)


@tc.kernel  # unroll-factor
def wide(new, u):
    new[...] = 0.01 * tc.laplacian(u, order=8)


def unroll_factor(is_faulty):
    os.environ.update({"TRICORE_JAM": "wide=1"} if is_faulty else {})
    grid = tc.Grid((48, 48, 64), dtype="float32", threads=1)
    a, b = grid.fields("a", "b")
    with grid.batch():
        for _ in range(1000 * LENGTH):
            wide(a, b)
            a, b = b, a


@tc.kernel
def heat(new, u):
    new[0, 0] = 0.25 * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1])


def unbatched_loop(is_faulty):
    grid = tc.Grid((3000, 3000), threads=1)
    a, b = grid.fields("a", "b")
    with nullcontext() if is_faulty else grid.batch():
        for _ in range(16 * LENGTH):
            heat(a, b)  # unbatched-loop
            a, b = b, a


def python_overhead(is_faulty):
    u = np.ones((200, 200))
    end = time.monotonic() + 0.7
    while time.monotonic() < end:
        if is_faulty:
            for i in range(1, 199):  # python-overhead
                for j in range(1, 199):  # python-overhead
                    u[i, j] = 0.5 * (u[i - 1, j] + u[i + 1, j])  # python-overhead
        else:
            u[1:-1, 1:-1] = 0.5 * (u[:-2, 1:-1] + u[2:, 1:-1])


def tiny_kernels(is_faulty):
    """Many small problems, one at a time or side by side."""
    grid = tc.Grid((8, 8 if is_faulty else 8 * 1000), threads=1)
    a, b = grid.fields("a", "b")
    for _ in range(LENGTH * (20_000 if is_faulty else 20)):
        heat(a, b)  # python-overhead


def slow_io(is_faulty):
    import h5py

    rows = np.ones((3000 * LENGTH, 8))
    with h5py.File("rows.h5", "w") as file:
        stored = file.create_dataset("rows", rows.shape, rows.dtype)
        for index in range(len(rows)) if is_faulty else [np.s_[:]]:
            stored[index] = rows[index]  # slow-io


def _sweeps(threads):
    grid = tc.Grid((2048, 2048), threads=threads)
    a, b = grid.fields("a", "b")
    for _ in range(100 * LENGTH):
        heat(a, b)


def oversubscription(is_faulty):
    _sweeps(2 * os.cpu_count() if is_faulty else 1)


def bad_binding(is_faulty):
    if is_faulty:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    _sweeps(2)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with tc.region(name):
            globals()[name.replace("-", "_")](sys.argv[1] == "faulty")
