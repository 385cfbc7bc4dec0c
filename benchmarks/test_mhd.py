"""Lattice Boltzmann MHD, float64, 2048², on two threads: tricore beside plain Numba and lbmpy."""

from functools import partial
from itertools import product
from time import perf_counter

import numba
import numpy as np

import tricore as tc
from benchmarks.peers.numba_mhd import Lattice
from benchmarks.turns import THREADS, VECTORS, app, best_setting, in_turns, resident
from tricore_apps.mhd.lattice import fluid_equilibrium, magnetic_equilibrium
from tricore_apps.mhd.plasma import Plasma
from tricore_apps.mhd.problem import pose

SIZE, ROUNDS = 2048, 5
#: tricore works on many steps at once. Numba's rate does not depend on their number.
STEPS = {"tricore": 32, "Numba": 8}
ORDERS = ("planar", "interleaved")


def advance(plasma, steps):
    plasma.populations = tc.loop(plasma.step, plasma.populations, steps)


def pair(size, storage_order):
    problem = pose(size=size)
    plasma, unit = Plasma(problem, storage_order=storage_order), problem.dx / problem.dt
    rho, u, b = (plasma.fields[name].gather() for name in ("density", "velocity", "magnetic_field"))
    populations = np.array(fluid_equilibrium(rho, u / unit, b / unit) + magnetic_equilibrium(u / unit, b / unit))
    return plasma, Lattice(populations, [1 / tau for tau in problem.relaxation_times], storage_order)


def test_beside_numba(benchmark, figure, headline, monkeypatch):
    monkeypatch.setenv("TRICORE_THREADS", "2")
    numba.set_num_threads(2)
    contenders = {}
    for order in ORDERS:
        plasma, peer = pair(SIZE, order)
        contenders["tricore", order], contenders["Numba", order] = partial(advance, plasma), peer.advance
        for name in STEPS:  # Compile, and see that both compute the same.
            contenders[name, order](STEPS["tricore"])
        plasma.measure()
        np.testing.assert_allclose(plasma.fields["density"].gather(), peer.populations()[:9].sum(axis=0), atol=1e-12)

    def rate(name, order):
        start = perf_counter()
        contenders[name, order](STEPS[name])
        return SIZE**2 * STEPS[name] / (perf_counter() - start) / 1e6

    rates = in_turns(benchmark, {key: partial(rate, *key) for key in contenders}, ROUNDS)
    for (name, order), samples in rates.items():
        figure(f"MHD, MLUPS: {name}, {order}", samples)
    better = max((rates["Numba", order] for order in ORDERS), key=np.median)
    own = rates["tricore", "planar"]
    headline("MHD 2048²", own, "MLUPS", "Numba", own / better, 1.5)


def test_beside_lbmpy(benchmark, figure, headline, limit):
    """A point has 19 values here, and 9 there."""
    run = f"mhd --size {SIZE} {THREADS} --steps"
    with resident("peers", "lbmpy_d2q9.py", "--size", SIZE) as lbmpy:
        best = best_setting(product(VECTORS, ["whole", "split"]), lbmpy, 32)
        app(f"{run} 600")  # Tune the tiles.
        contenders = {
            f"lbmpy, {', '.join(best)}": lambda: 9 * lbmpy(*best, 64),
            "tricore": lambda: 19 * app(f"{run} 128")["rate"],
        }
        rates = in_turns(benchmark, contenders, ROUNDS)
    for name, samples in rates.items():
        figure(f"lattice values, millions a second: {name}", samples)
    peer, own = rates.values()
    headline("MHD 2048², in lattice values", own / 1000, "G/s", "lbmpy", own / peer, 1.4, limit(f"{run} 128"))
