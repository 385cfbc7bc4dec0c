"""tricore's gradient of a shot's misfit, by the call that a user makes. It reads and prints as Devito's side does."""

import argparse
import sys
from time import perf_counter

import numpy as np
from peak_memory import peak_megabytes

from tricore_apps.wave import gradient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vp", "receivers", "spacing", "dt", "frequency", "delay", "memory"):
        parser.add_argument(f"--{name}")
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--shape", type=int, nargs="+", required=True)
    parser.add_argument("--peak", action="store_true", help="print the process's peak memory in GiB, and not seconds")
    survey = vars(parser.parse_args())
    wants_peak, receivers = survey.pop("peak"), len(np.loadtxt(survey["receivers"], delimiter=","))
    for depth, *places in map(str.split, sys.stdin):
        sources = [[*map(float, place.split(",")), float(depth)] for place in places]
        observed, start = np.zeros((len(sources), receivers, survey["steps"] + 1), np.float32), perf_counter()
        _, slope = gradient(observed=observed, sources=sources, **survey)
        assert slope.any()
        print(peak_megabytes() / 1024 if wants_peak else perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
