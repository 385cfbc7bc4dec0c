"""Acoustic waves in float32, on two threads: the step of `tricore wave` beside Devito and YASK."""

import os
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import mkdtemp
from time import perf_counter

import h5py
import numpy as np
import pytest

from benchmarks.turns import OPENMP, PEERS, THREADS, VECTORS, best_setting, in_turns, output, program, resident
from tests import jobs

SHOT = f"wave --vp 2000 --spacing 10 --frequency 20 --dt 0.002 --absorb 0 --every-point {THREADS}"
CUBE = (384,) * 3
#: Shape, order, steps, and whether it is kept to AVX2.
CASES = {
    "acoustic 384³, order 8": (CUBE, 8, 64, False),
    "acoustic 384³, order 4": (CUBE, 4, 64, False),
    "acoustic 384³, order 16": (CUBE, 16, 32, False),
    "acoustic 384³, order 8, AVX2 only": (CUBE, 8, 48, True),
    "acoustic 4096², order 8": ((4096, 4096), 8, 192, False),
    "acoustic 64³, order 8": ((64,) * 3, 8, 4000, False),
    "acoustic 101×203×307, order 8": ((101, 203, 307), 8, 320, False),
}
BLOCKS = {2: ["rows", "32x1024", "128x512", "64x2048"], 3: [f"{x}x{y}" for x in (16, 32, 64) for y in (8, 16, 32)]}


@pytest.mark.parametrize("case", CASES, ids=["order8", "order4", "order16", "avx2", "plane", "small", "odd"])
def test_beside_devito(benchmark, figure, headline, limit, case):
    shape, order, steps, only_avx2 = CASES[case]
    is_main, environment = case == next(iter(CASES)), {"TRICORE_AVX512": "off"} if only_avx2 else {}
    shot = f"{SHOT} --shape {','.join(map(str, shape))} --order {order} --steps"
    problem = "--shape", *shape, "--order", order
    with (
        resident("devito", "devito_acoustic.py", *problem, "--steps", steps) as devito,
        resident(None, "tricore_acoustic.py", *problem, "--absorb", 0, **environment) as tricore,
    ):
        best = best_setting(product(["avx2"] if only_avx2 else VECTORS, BLOCKS[len(shape)]), devito, steps // 2)
        tricore(5 * steps)  # Compile, and tune the tiles, as Devito has had its blocks tuned.
        contenders = {
            f"Devito, {', '.join(best)}": lambda: devito(*best, steps),
            "tricore": lambda: tricore(steps),
        }
        rates = in_turns(benchmark, contenders, rounds=7 if is_main else 3)
    for name, samples in rates.items():
        figure(f"{case}, GPts/s: {name}", samples)
    peer, own = rates.values()
    headline(case, own, "GPts/s", "Devito", own / peer, 2.3 if is_main else 1, limit(f"{shot} {steps}", **environment))


def yask_options(block, mega_block=CUBE[:2], steps_in_mega_block=0, steps_in_block=0, micro_block=(0, 0)):
    """All that an earlier line may have set. Sizes are along x and y, since YASK is fastest on whole rows."""
    sizes = {"Mb": mega_block, "b": block, "mb": micro_block, "nb": (0, 0), "pb": (0, 0)}
    words = [f"-{name}x {x} -{name}y {y} -{name}z {CUBE[2] if x else 0}" for name, (x, y) in sizes.items()]
    return " ".join([*words, f"-Mbt {steps_in_mega_block} -bt {steps_in_block}"])


#: Blocks in space alone; wavefronts in time, through mega-blocks; and blocks that are tiled in time.
YASK_SETTINGS = {
    **{f"blocks {x}x{y}": yask_options((x, y)) for x, y in [(192, 16), (192, 32), (32, 16)]},
    **{
        f"wavefronts {x}x{2 * y}x{steps}": yask_options((x, y), (x, 2 * y), steps)
        for x, y, steps in product((16, 32), (12, 16, 24), (4, 8))
    },
    **{
        f"time blocks {size}x{steps}, by 16x{y}": yask_options((size, size), CUBE[:2], steps, steps, (16, y))
        for size, steps, y in [(48, 4, 48), (96, 4, 32), (96, 8, 16), (96, 8, 32), (192, 8, 16), (192, 8, 32)]
    },
}


def test_beside_yask(benchmark, figure, headline, tmp_path):
    home = Path(os.environ.get("YASK_HOME", "")).absolute()
    if not (libraries := sorted(home.glob("lib/libyask_kernel.iso3dfd.*.so"))):
        pytest.skip("needs YASK_HOME, a folder in which YASK has been built with stencil=iso3dfd radius=4 mpi=0")
    with (
        resident(None, "yask_acoustic.py", libraries[-1], tmp_path / "yask", "--size", CUBE[0], **OPENMP) as yask,
        resident(None, "tricore_acoustic.py", "--shape", *CUBE, "--absorb", 0) as tricore,
    ):
        [best] = best_setting(product(YASK_SETTINGS), lambda name, steps: yask(YASK_SETTINGS[name], steps), 32)
        tricore(320)  # Compile, and tune the tiles.
        contenders = {f"YASK, {best}": lambda: yask(YASK_SETTINGS[best], 32), "tricore": lambda: tricore(32)}
        rates = in_turns(benchmark, contenders, rounds=9)
    for name, samples in rates.items():
        figure(f"acoustic 384³, order 8, GPts/s: {name}", samples)
    peer, own = rates.values()
    headline("acoustic 384³, order 8, beside YASK", own, "GPts/s", "YASK", own / peer, 1.8)


def test_a_whole_shot_over_marmousi(benchmark, figure, headline, tmp_path):
    """By the clock around each process. A cold one has nothing in its cache of machine code."""
    np.savetxt(tmp_path / "receivers.csv", [(x, 40) for x in range(0, 10_000, 20)], "%d", ",")
    model = jobs.shared_file("models/marmousi2/marmousi_II_marine.vp")
    shot = f"--vp {model} --spacing 20 --frequency 7 --delay 0.2 --dt 0.002 --steps 3000 --receivers receivers.csv"
    ours = f"wave {shot} --shape 500,174 --source 5000,40 --output tricore.h5 {THREADS}"
    theirs = f"{shot} --shape 500 174 --source 5000 40 --output devito.h5 --vectors {VECTORS[0]}"
    commands = {
        "tricore": [sys.executable, "-m", "tricore", *ours.split()],
        "Devito": [program("devito"), PEERS / "devito_shot.py", *theirs.split()],
    }

    def seconds(name, is_cold):
        folder = mkdtemp(dir=tmp_path) if is_cold else tmp_path
        caches = {"TMPDIR": folder, "XDG_CACHE_HOME": folder, "TRICORE_CACHE": folder}
        start = perf_counter()
        job = jobs.run(*commands[name], cwd=tmp_path, **caches, **OPENMP if name == "Devito" else {})
        assert job.returncode == 0, job.stderr
        return perf_counter() - start

    runs = {(name, is_cold): partial(seconds, name, is_cold) for is_cold in (False, True) for name in commands}
    for name in commands:
        seconds(name, False)
    times = in_turns(benchmark, runs, rounds=9)
    with h5py.File(tmp_path / "tricore.h5") as own, h5py.File(tmp_path / "devito.h5") as peer:
        near = np.s_[0, 240:261]  # Further from the source, the echo of Devito's sponge shows.
        assert np.corrcoef(own["traces"][near].ravel(), peer["traces"][near].ravel())[0, 1] > 0.999
    for is_cold, cache, target in ((False, "warm", 2), (True, "cold", 3)):
        for name in commands:
            figure(f"Marmousi-II, {cache}, s: {name}", times[name, is_cold])
        ratios = times["Devito", is_cold] / times["tricore", is_cold]
        headline(f"a whole Marmousi-II shot, {cache} cache", times["tricore", is_cold], "s", "Devito", ratios, target)


def test_peak_memory(benchmark, figure, tmp_path):
    """With the model in a file."""
    np.lib.format.open_memmap(tmp_path / "vp.npy", "w+", np.float32, CUBE)[:] = 2000
    arguments = ["-m", "tricore", *SHOT.split(), "--vp", str(tmp_path / "vp.npy"), "--steps", "24"]
    script = (
        f"import resource, subprocess, sys\n"
        f"subprocess.run([sys.executable, *{arguments}], check=True, capture_output=True)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    kibibytes = benchmark.pedantic(lambda: output(jobs.python("-c", script)), rounds=1)
    figure("peak memory, MB", [kibibytes * 1024 / 1e6], f"under {1.3 * 3 * 4 * np.prod(CUBE) / 1e6 + 300:.0f}")
