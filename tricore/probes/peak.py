"""The peak arithmetic of the devices that a job is using."""

from collections.abc import Callable

from tricore.grid import devices
from tricore.probes import cpu, timing


def of_last_grid(meet: Callable[[], None]) -> float:
    """This rank's GFLOP/s, in its latest grid's precision. Ranks measure together, so shared cores count once."""
    if devices.latest is None:
        for _ in range(timing.TRIES):
            meet()
        return 0.0
    card, threads, itemsize = devices.latest
    if card:
        from tricore.probes import gpu

        return gpu.peak_gflops(card, itemsize, meet)
    return cpu.peak_gflops(itemsize, threads, meet)
