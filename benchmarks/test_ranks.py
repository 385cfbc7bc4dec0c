"""What ranks cost: each app on two ranks of one thread, beside one rank of two threads."""

from functools import partial

import pytest

from benchmarks.turns import RANKS, THREADS, app, in_turns

#: Each command, and the steps of a run. One that has steps is first run for longer, to tune its tiles.
CASES = {
    "wave 384³": ("wave --vp 2000 --shape 384,384,384 --spacing 10 --absorb 0 --every-point --steps {}", 64),
    "Jacobi 4000²": ("laplace --method jacobi --size 4000 --iterations {}", 512),
    "multigrid 2049²": ("laplace --size 2049", 0),
    "matmul 4096²": ("matmul --size 4096", 0),
    "CG 96³": ("cg --poisson 96 --iterations 500", 0),
    "MHD 2048²": ("mhd --size 2048 --steps {}", 96),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.split()[0].lower())
def test_ranks_beside_threads(benchmark, figure, headline, case):
    command, steps = CASES[case]

    def seconds(layout, steps=steps):
        return app(f"{command.format(steps)} {layout}")["seconds"]

    for layout in (THREADS, RANKS):
        seconds(layout, 4 * steps)
    times = in_turns(benchmark, {layout: partial(seconds, layout) for layout in (THREADS, RANKS)}, rounds=9)
    for layout, samples in times.items():
        figure(f"{case}, s: {layout}", samples)
    headline(f"{case} on 2 ranks", times[RANKS], "s", "2 threads", times[THREADS] / times[RANKS], 0.95)
