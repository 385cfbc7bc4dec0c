"""Prediction by one metric: the time on B is the time on A, times A's rate over B's."""

from collections.abc import Callable, Mapping
from math import isfinite

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.prediction.machines import BEYOND_THE_CACHES
from tricore_instrumentation.prediction.recorded_run import Layout, RecordedRun

#: Each metric gives one rank's rate, or None if the layout has no such rate.
METRICS: dict[str, Callable[[Layout, str], float | None]] = {
    "flops": lambda layout, dtype: layout.rates.flops(dtype, in_blas=True),
    "stream": lambda layout, _: layout.rates.bandwidth(BEYOND_THE_CACHES),
    "random": lambda layout, _: None if layout.on_gpu else layout.rates.updates,
    "network": lambda layout, _: layout.link.bandwidth if layout.link else None,
}


def parse_weights(text: str) -> dict[str, float]:
    """Parse weights such as "flops=1,stream=3", and scale them to add up to one."""
    try:
        weights = {name.strip(): float(value) for name, value in (part.split("=") for part in text.split(","))}
    except ValueError:
        weights = {}
    total = sum(weights.values())
    if not (weights.keys() <= METRICS.keys() and isfinite(total) and total > 0 and min(weights.values()) >= 0):
        raise TricoreError(
            f"--weights is {text!r}, but must be as in flops=1,stream=3, with no negative weight. "
            f"The metrics are {', '.join(METRICS)}."
        )
    return {name: weight / total for name, weight in weights.items()}


def by_ratio(run: RecordedRun, layout: Layout, growth: float, weights: Mapping[str, float]) -> dict[str, float | None]:
    """Seconds by each metric, and by their weighted sum. `growth` is the ratio of the new work to the recorded work."""
    seconds, found = run.seconds * growth * run.layout.ranks / layout.ranks, dict[str, float | None]()
    for name, rate in METRICS.items():
        old, new = rate(run.layout, run.dtype), rate(layout, run.dtype)
        found[name] = seconds * old / new if old and new else None
    if missing := [name for name, weight in weights.items() if weight and found[name] is None]:
        raise TricoreError(f"--weights names {missing[0]}, but one of the two runs has no such rate. Leave it out.")
    return found | ({"weighted": sum(w * (found[name] or 0) for name, w in weights.items())} if weights else {})
