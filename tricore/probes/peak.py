"""The peak arithmetic of the devices that a job is using."""

from collections.abc import Callable

from tricore.probes import cpu, timing
from tricore.runtime import device_choice


def of_last_grid(meet: Callable[[], None]) -> float:
    """This rank's GFLOP/s, in its latest grid's precision. Ranks measure together, so shared cores count once."""
    if device_choice.latest is None:
        for _ in range(timing.TRIES):
            meet()
        return 0.0
    card, threads, itemsize = device_choice.latest
    if card:
        from tricore.probes import gpu

        return gpu.peak_gflops(card, itemsize, meet)
    return cpu.peak_gflops(itemsize, threads, meet)
