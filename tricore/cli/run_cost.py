"""What a run's work cost: in energy, and as a share of what its devices can do."""

import os
from dataclasses import asdict, dataclass

from tricore.cli import stopwatch
from tricore.cluster import instruments
from tricore_instrumentation.experiments.command_line import WITH_PEAK
from tricore_instrumentation.record.summary import SOLVE, Summary, is_outermost
from tricore_instrumentation.sensors.energy import Energy


@dataclass(frozen=True)
class Efficiency:
    energy: Energy
    nj_per_point: float | None
    gflops_per_watt: float | None
    gflops: float
    peak_gflops: float | None

    def keys(self) -> dict[str, object]:
        rates = {"nj_per_point": self.nj_per_point, "gflops_per_watt": self.gflops_per_watt}
        share = self.gflops / self.peak_gflops if self.peak_gflops and self.gflops else None
        return {"energy": asdict(self.energy) | rates, "peak_gflops": self.peak_gflops, "share_of_peak": share}

    def __str__(self) -> str:
        lines = [str(self.energy)]
        rates = [(self.nj_per_point, "nJ a point"), (self.gflops_per_watt, "GFLOP/s per watt")]
        if known := [f"{value:.3g} {unit}" for value, unit in rates if value]:
            lines.append(", ".join(known) + " (modelled)" * self.energy.modelled)
        if self.peak_gflops:
            lines.append(f"{self.gflops / self.peak_gflops:.0%} of the measured peak, {self.peak_gflops:.4g} GFLOP/s")
        return "\n".join(lines)


def of(energy: Energy, seconds: float, points: float, flops: float, with_peak: bool = False) -> Efficiency:
    """Collective over the whole job. Measuring the peak takes a fifth of a second, so it is done on request."""
    peak = None
    if with_peak or WITH_PEAK in os.environ:
        from tricore.probes.peak import of_last_grid

        peaks = instruments.job().everyone(of_last_grid(instruments.job().meet))
        peak = sum(peaks) or None
    joules = energy.joules
    return Efficiency(
        energy,
        joules / points * 1e9 if joules and points else None,
        flops / joules / 1e9 if joules and flops else None,
        flops / max(seconds, 1e-9) / 1e9,
        peak,
    )


def of_solve(seconds: float, rate: float, unit: str, summary: Summary) -> Efficiency:
    """An app's. Points and flops are its own where its rate counts them, and else those of the solve's kernels."""
    seconds, rate = instruments.job().everyone((seconds, rate))[0]
    points, counts_flops = rate * seconds * {"GPts/s": 1e9, "MLUPS": 1e6}.get(unit, 0), unit == "GFLOP/s"
    solves = (region for region in summary.regions if is_outermost(region.path, SOLVE))
    flops = rate * seconds * 1e9 if counts_flops else sum(region.flops for region in solves)
    return of(instruments.energy(stopwatch.used, seconds), seconds, points, flops, with_peak=counts_flops)
