"""Measure a node's memory bandwidth, memory latency and peak arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tricore.compiler.llvm.target import host
from tricore.cpu.memory import words, zeros
from tricore.machine import cache_sizes, total_memory
from tricore.probes import loops
from tricore.probes.timing import Rows, Work, best_rows, rate

STRIDES = (1, 2, 8, 32)
_LINE, _MATRIX = 64, 1024


def peak_gflops(itemsize: int, threads: int, meet: Callable[[], None] = lambda: None) -> float:
    lanes, run = host().vector_bytes // itemsize, loops.loop(f"multiply_adds_{itemsize}")

    def prepare() -> Work:
        vectors = np.full((loops.CHAINS + 1, lanes), 1e-3, f"f{itemsize}")
        return lambda repeats: run(repeats, vectors.ctypes.data, 0, 0)

    return rate(prepare, threads, meet) * 2 * loops.CHAINS * lanes / 1e9


def blas_gflops(itemsize: int, threads: int) -> float:
    size = _MATRIX * max(1, round(threads ** (1 / 3)))
    a, b, c = np.ones((3, size, size), f"f{itemsize}")
    with threadpool_limits(threads, "blas"):
        return rate(lambda: lambda repeats: [np.matmul(a, b, out=c) for _ in range(repeats)]) * 2 * size**3 / 1e9


def sizes(threads: int) -> list[int]:
    """The working sets to measure, in bytes for each thread: from within L1 to well beyond the last-level cache."""
    largest = min(max(8 * cache_sizes()[1], (256 << 20) // threads), total_memory() // (8 * threads))
    return [size for size in (12 << 10 << 2 * k for k in range(12)) if size < 4 * largest]


def triad_gb_per_second(size: int, stride: int, threads: int) -> float:
    """The rate of a = b + c·c on arrays of `size` bytes in all, counting 24 bytes for each value that is computed."""
    run, length = loops.loop("triad" if stride == 1 else "strided_triad"), size // 3

    def prepare() -> Work:
        gap = length + 9 * _LINE  # The arrays start in different sets of the caches.
        memory, arrays = zeros(3 * gap).view(np.float64), words(3)
        memory[:], arrays[:] = 1, memory.ctypes.data + gap * np.arange(3)
        return lambda repeats, _=memory: run(repeats, arrays.ctypes.data, length, 8 * stride)  # type: ignore[misc]

    return rate(prepare, threads) * size / stride / 1e9


def _chase(size: int) -> Work:
    lines = zeros(size).view(np.int64).reshape(-1, _LINE // 8)
    order, start = np.random.default_rng(0).permutation(len(lines)), words(1)
    lines[order, 0], start[0] = lines.ctypes.data + _LINE * np.roll(order, -1), lines.ctypes.data
    return lambda steps, _=lines: loops.loop("chase")(steps, start.ctypes.data, 0, 0)  # type: ignore[misc]


def _scatter(size: int) -> Work:
    table, seeds = zeros(1 << size.bit_length() - 1).view(np.int64), iter(range(1 << 30))
    table[:] = 1
    return lambda updates: loops.loop("scatter")(updates, table.ctypes.data, len(table) - 1, next(seeds))


def _bandwidth(threads: int, strides: Sequence[int]) -> Rows:
    return [
        {"threads": team, "bytes": size, "stride": stride, "gb_per_second": triad_gb_per_second(size, stride, team)}
        for team in sorted({1, threads})
        for size in sizes(threads)
        for stride in (strides if team == threads else STRIDES[:1])
    ]


def _random_access(threads: int) -> Rows:
    return [
        {
            "bytes": size,
            "latency_ns": 1e9 / rate(partial(_chase, size)),
            "giga_updates_per_second": rate(partial(_scatter, size), threads) / 1e9,
        }
        for size in sizes(threads)
    ]


def _flops(threads: int) -> Rows:
    return [
        {"threads": n, "dtype": f"float{8 * k}", "peak_gflops": peak_gflops(k, n), "blas_gflops": blas_gflops(k, n)}
        for n in sorted({1, threads})
        for k in (4, 8)
    ]


def probe(threads: int) -> dict[str, Any]:
    """Measure the node. Figures that rooflines and predictions depend on are measured twice, some seconds apart."""
    flops, bandwidth = _flops(threads), _bandwidth(threads, STRIDES)
    found = {"random_access": _random_access(threads)}
    again = iter(best_rows([[row for row in bandwidth if row["stride"] == 1], _bandwidth(threads, [1])]))
    bandwidth = [next(again) if row["stride"] == 1 else row for row in bandwidth]
    return {"bandwidth": bandwidth, **found, "flops": best_rows([flops, _flops(threads)])}
