"""The cost of a gradient on two threads: in forward runs, with all kept and in a tenth of that, and beside JAX."""

from math import prod
from time import perf_counter

import numpy as np
import pytest

import tricore as tc
from benchmarks.peers.gradient_cases import CASES, SHORTER, inputs
from benchmarks.turns import VECTORS, in_turns, resident

MOST_RUNS = 3.5
#: If JAX does not compute a step again, the whole run of diffusion needs over 16 GB.
JAX_SETTINGS = {case: ["again", "again,two", *["kept", "kept,two"] * (case != "diffusion")] for case in CASES}
#: JAX too reuses its memory from one gradient to the next, on huge pages.
MALLOC = ":".join(f"glibc.malloc.{x}" for x in ("mmap_max=0", "arena_max=1", f"trim_threshold={2**34}", "hugetlb=1"))


@tc.kernel
def acoustic(older, now, c):
    older[...] = 2 * now - older + c * tc.laplacian(now, order=8)


@tc.kernel
def diffusion(new, u, c):
    new[...] = u + c * sum((1 + u * u[side]) * (u[side] - u) for side in [(1, 0), (-1, 0), (0, 1), (0, -1)])


def contenders(case, shorter=1):
    """Functions that give the seconds of a forward run and of gradients; and a list that holds the latest gradient."""
    (shape, steps), update, results = CASES[case], diffusion if case == "diffusion" else acoustic, [None]
    grid = tc.Grid(shape, spacing=1.0, dtype="float32", threads=2)
    start, c, *levels = grid.fields("start", "c", "older", "now")
    for field, values in zip((start, c), inputs(case), strict=True):
        field.set(values)

    def misfit(c):
        for level in levels:
            level.set(start)
        _, last = tc.loop(lambda _, new, u: update(new, u, c) or (u, new), levels, steps // shorter)
        return (last**2).sum()

    def timed(function):
        def seconds():
            began = perf_counter()
            results[0] = function(c)
            return perf_counter() - began

        return seconds

    kept = 4 * prod(shape) * steps
    tenth, whole = (tc.value_and_grad(misfit, memory=memory) for memory in (kept / 10, 2 * kept))
    return {"forward": timed(misfit), "tenth": timed(tenth), "gradient": timed(whole)}, results


@pytest.mark.parametrize("case", CASES)
def test_beside_the_forward_run_and_jax(case, benchmark, figure, headline, monkeypatch, tmp_path):
    monkeypatch.setenv("XLA_FLAGS", f"--xla_cpu_prefer_vector_width={VECTORS[0]}")
    (own, _), (short, results) = contenders(case), contenders(case, SHORTER)
    short["gradient"]()
    with resident("peers", "jax_gradient.py", tmp_path / "jax.npy", GLIBC_TUNABLES=MALLOC) as jax:
        best = min(JAX_SETTINGS[case], key=lambda setting: min(jax(case, setting) for _ in range(2)))
        for run in list(own.values()) * 2:  # Compile, and tune the tiles.
            run()
        seconds = in_turns(benchmark, {"JAX": lambda: jax(case, best)} | own, rounds=3)
    expected = np.load(tmp_path / "jax.npy")
    np.testing.assert_allclose(results[0][1].gather(), expected, atol=2e-3 * abs(expected).max())
    figure(f"{case}: seconds of a forward run", seconds["forward"])
    figure(f"{case}: seconds of jax.grad ({best})", seconds["JAX"])
    cost, tenth = (seconds[name] / seconds["forward"] for name in ("gradient", "tenth"))
    figure(f"{case}: a gradient, in forward runs", cost, f"{MOST_RUNS} or less")
    figure(f"{case}: the same in a tenth of the memory", tenth)
    unit = f"forward runs; {np.median(tenth):.2g} in a tenth of the memory"
    headline(f"the cost of a gradient, {case}", cost, unit, f"{MOST_RUNS} forward runs", MOST_RUNS / cost, 1)
    headline(f"a gradient, {case}", seconds["gradient"], "s", "`jax.grad`", seconds["JAX"] / seconds["gradient"], 3)
