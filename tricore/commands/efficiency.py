"""A run's efficiency: its energy per point and per flop, and its share of the devices' peak rate."""

import os
from dataclasses import asdict, dataclass

from tricore.cli import Report, stopwatch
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

    def as_json(self) -> dict[str, object]:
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


def measure(energy: Energy, seconds: float, points: float, flops: float, with_peak: bool = False) -> Efficiency:
    """It is collective over the whole job. Measuring the peak takes a fifth of a second, so it is optional."""
    peak = None
    if with_peak or WITH_PEAK in os.environ:
        from tricore.probes.peak import of_last_grid

        peaks = instruments.job().allgather(of_last_grid(instruments.job().barrier))
        peak = sum(peaks) or None
    joules = energy.joules
    return Efficiency(
        energy,
        joules / points * 1e9 if joules and points else None,
        flops / joules / 1e9 if joules and flops else None,
        flops / max(seconds, 1e-9) / 1e9,
        peak,
    )


def of_app(report: Report, summary: Summary) -> Efficiency:
    """Points and flops come from the app's rate where its unit counts them. Otherwise the summary gives the flops."""
    (seconds, rate), unit = instruments.job().allgather((report.seconds, report.rate))[0], report.unit
    points, counts_flops = rate * seconds * {"GPts/s": 1e9, "MLUPS": 1e6}.get(unit, 0), unit == "GFLOP/s"
    solves = (region for region in summary.regions if is_outermost(region.path, SOLVE))
    flops = rate * seconds * 1e9 if counts_flops else sum(region.flops for region in solves)
    return measure(instruments.energy(stopwatch.metered, seconds), seconds, points, flops, with_peak=counts_flops)
