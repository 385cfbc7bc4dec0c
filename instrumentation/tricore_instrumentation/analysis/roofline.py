"""The roofline model: each kernel's flop rate, against what its device's peak rate and bandwidth allow."""

from collections.abc import Mapping
from typing import Any

from tricore_instrumentation.analysis.results import Roofline, RooflinePoint
from tricore_instrumentation.reader.compiler_report import compiled_kernels
from tricore_instrumentation.reader.model import Record

Probe = Mapping[str, Any]


def _cards(record: Record) -> int:
    """The number of GPUs that the run used. A rank whose GPU is not known is assumed to have one to itself."""
    named = [[(facts.get("leader", 0), card) for card in facts["energy"]["cards"]] for facts in record.facts.values()]
    return min(record.ranks, len({card for cards in named for card in cards}) + record.ranks - sum(map(bool, named)))


def _roofs(record: Record, probe: Probe, kernel: Mapping[str, Any], in_cache: bool) -> tuple[float, float] | None:
    """The peak GFLOP/s, and the GB/s of the memory or the last-level cache, for a kernel in the compiler's report.

    A dtype or device that the report does not give is taken from the run's last grid.
    """
    facts = record.first_facts
    layout, nodes = facts.get("layout", {}), facts.get("nodes", 1)
    dtype = kernel.get("dtype") or layout.get("dtype", "float64")
    if (kernel.get("device") or layout.get("device")) == "cuda":
        gpu, cards = probe["gpu"], _cards(record)
        return (gpu["peak_gflops"][dtype] * cards, gpu["memory_gb_per_second"] * cards) if gpu else None
    team = probe["layout"]["threads"]
    cores = min(team, layout.get("threads", 1) * record.ranks / nodes)
    peaks = {row["threads"]: row["peak_gflops"] for row in probe["flops"] if row["dtype"] == dtype}
    rows = sorted((row for row in probe["bandwidth"] if row["stride"] == 1), key=lambda row: row["bytes"])
    cached = [row for row in rows if in_cache and 2 * row["bytes"] <= probe["machine"]["cache_bytes"][1]]
    rates = {row["threads"]: row["gb_per_second"] for row in rows + cached}
    return nodes * min(cores * peaks[1], peaks[team]), nodes * min(cores * rates[1], rates[team])


def roofline(record: Record, probe: Probe | None) -> Roofline:
    """Each kernel has the roofs of its own device and dtype. The run's are those of its longest kernel."""
    kernels, reports, points = record.summary.kernels, compiled_kernels(record), []
    largest = {report["name"]: report for report in reversed(reports)}
    tilings = [(report["name"], report["transformations"]["time_tiling"]) for report in reports]
    cached = {name for name, tiling in tilings if tiling["applied"] or tiling.get("stays_in_cache")}
    for kernel in kernels:
        if kernel.gflops_per_second and kernel.gb_per_second:
            rate, intensity = kernel.gflops_per_second, kernel.gflops_per_second / kernel.gb_per_second
            peaks = _roofs(record, probe, largest.get(kernel.name, {}), kernel.name in cached) if probe else None
            roof = min(peaks[0], peaks[1] * intensity) if peaks else None
            bound = peaks and ("compute" if roof == peaks[0] else "cache" if kernel.name in cached else "memory")
            share = roof and rate / roof
            points.append(RooflinePoint(kernel.name, kernel.seconds, intensity, rate, roof, share, bound))
    roofs = _roofs(record, probe, largest.get(kernels[0].name, {}) if kernels else {}, False) if probe else None
    return Roofline(roofs and roofs[0], roofs and roofs[1], points)
