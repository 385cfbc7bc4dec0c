"""The conservative TTI, order 8, float32, 256³, all coefficients varying, on two threads: tricore beside Devito."""

from itertools import product

import numpy as np

from benchmarks.turns import VECTORS, best_setting, in_turns, resident

SIZE, STEPS, ROUNDS = 256, 8, 7
BLOCKS = ["8x8", "16x8", "8x16", "16x16"]


def test_beside_devito(benchmark, figure, headline, tmp_path):
    ours, theirs = tmp_path / "tricore.npy", tmp_path / "devito.npy"
    with (
        resident(None, "tricore_conservative.py", "--size", SIZE, "--output", ours) as tricore,
        resident("devito", "devito_conservative.py", "--size", SIZE, "--output", theirs) as devito,
    ):
        tricore(STEPS)  # Compile.
        best = best_setting(product(VECTORS, BLOCKS), devito, STEPS // 2)
        contenders = {f"Devito, {', '.join(best)}": lambda: devito(*best, STEPS), "tricore": lambda: tricore(STEPS)}
        rates = in_turns(benchmark, contenders, ROUNDS)
    expected = np.load(theirs)
    assert abs(np.load(ours) - expected).max() < 1e-3 * abs(expected).max()
    for name, samples in rates.items():
        figure(f"conservative TTI, GPts/s: {name}", samples)
    peer, own = rates.values()
    headline("conservative TTI 256³", own, "GPts/s", "Devito", own / peer, 2)
