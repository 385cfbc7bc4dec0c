"""A shot's gradient beside Devito and Deepwave, its memory in 3-D, and the image of a survey that Deepwave models."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import h5py
import numpy as np
import pytest

from benchmarks.turns import VECTORS, app, in_turns, resident
from tests import jobs
from tricore.io import write_segy

SOURCES, DEPTH, ROUNDS = range(1500, 9000, 2000), 40, 3


def table(path, positions):
    np.savetxt(path, positions, "%d", ",")
    return path


@pytest.mark.parametrize(("peer", "target"), [("Devito", 1), ("Deepwave", 4)])
def test_the_gradient_of_a_marmousi_shot(benchmark, figure, headline, tmp_path, peer, target):
    """By the clock around each side's whole call. On two cores, each side runs a shot on each core."""
    receivers = table(tmp_path / "receivers.csv", [(x, DEPTH) for x in range(0, 10_000, 20)])
    model = jobs.shared_file("models/marmousi2/marmousi_II_marine.vp")
    shot = f"--vp {model} --shape 500 174 --spacing 20 --frequency 7 --delay 0.2 --dt 0.002 --steps 3000"
    options = [*shot.split(), "--receivers", receivers]
    with ExitStack() as held, ThreadPoolExecutor(2) as pool:

        def started(count, *arguments, **variables):
            return [held.enter_context(resident(*arguments, **variables, OMP_PROC_BIND="false")) for _ in range(count)]

        def side_by_side(processes, words, cores):
            return max(pool.map(lambda core: processes[core](*words, DEPTH, *SOURCES[core::cores]), range(cores)))

        own = partial(side_by_side, started(2, None, "tricore_gradient.py", *options, TRICORE_THREADS="1"), [])
        if peer == "Devito":
            peers = started(2, "devito", "devito_gradient.py", *options, "--serial")
            vectors = min(VECTORS, key=lambda width: min(peers[0](width, DEPTH, SOURCES[0]) for _ in range(2)))
            other = partial(side_by_side, peers, [vectors])
        else:
            [deepwave] = started(1, "deepwave", "deepwave_gradient.py", *options)

            def other(cores):
                """Deepwave is slow, and has no set-up to share among its shots, so half of them serve."""
                return 2 * deepwave(cores, DEPTH, *SOURCES[::2])

        own(2), other(2)  # Compile, and touch the memory.
        cores = {"one thread": 1, "two cores": 2}
        sides = {peer: other, "tricore": own}
        contenders = {(where, name): partial(run, cores[where]) for where in cores for name, run in sides.items()}
        times = {key: seconds / len(SOURCES) for key, seconds in in_turns(benchmark, contenders, ROUNDS).items()}
    for where in cores:
        figure(f"Marmousi-II gradient, {where}, s a shot: {peer}", times[where, peer])
        ours, case = times[where, "tricore"], f"a Marmousi-II shot's gradient, {where}, beside {peer}"
        headline(case, ours, "s a shot", peer, times[where, peer] / ours, target)


def test_the_memory_of_a_gradient_in_3d(benchmark, figure, tmp_path):
    receivers = table(tmp_path / "receivers.csv", [(x, y, 20) for x in range(0, 2000, 40) for y in range(0, 2000, 40)])
    shot = f"--shape 200 200 120 --spacing 10 --frequency 15 --dt 0.0009 --steps 1000 --receivers {receivers} --peak"
    with resident(None, "tricore_gradient.py", *shot.split()) as gradient:
        peak = benchmark.pedantic(partial(gradient, 20, "1000,1000"), rounds=1)
    figure("a gradient on 200×200×120 for 1,000 steps, GiB", [peak], "4 or less")


def test_a_survey_that_deepwave_models_images_at_its_depth(benchmark, figure, tmp_path):
    """The velocity steps up midway between the depths of 600 and 610 m."""
    np.where(np.arange(100) <= 60, 2000, np.full((201, 1), 2400)).astype("f4").tofile(tmp_path / "true.bin")
    sources, receivers = range(400, 1700, 300), np.array([(x, 20) for x in range(0, 2001, 20)])
    shot = f"--vp {tmp_path}/true.bin --shape 201 100 --spacing 10 --frequency 15 --delay 0.1 --dt 0.001 --steps 1100"
    files = ["--receivers", table(tmp_path / "receivers.csv", receivers), "--output", tmp_path / "shots.npy"]
    with resident("deepwave", "deepwave_gradient.py", *shot.split(), *files) as deepwave:
        deepwave(2, 20, *sources)
    positions = [(x, 20) for x in sources], [receivers] * len(sources)
    write_segy(tmp_path / "shots.sgy", np.load(tmp_path / "shots.npy"), 0.001, *positions)
    model = "--vp 2000 --shape 201,100 --spacing 10 --frequency 15 --delay 0.1 --dt 0.001"
    benchmark.pedantic(app, [f"migrate --data {tmp_path}/shots.sgy {model} --output {tmp_path}/image.h5"], rounds=1)
    with h5py.File(tmp_path / "image.h5") as file:
        trace = file["image"][60:141].mean(axis=0)
    k = abs(trace).argmax()
    depth = 10 * (k + (trace[k - 1] - trace[k + 1]) / (2 * (trace[k - 1] - 2 * trace[k] + trace[k + 1])))
    figure("the depth of a reflector that Deepwave has modelled, m", [depth], "605")
    assert trace[k] > 0
    assert depth == pytest.approx(605, abs=5)
