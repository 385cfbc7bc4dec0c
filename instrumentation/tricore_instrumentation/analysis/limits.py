"""How near the hardware's limits the work ran: the roofline, and cycles per instruction."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tricore_instrumentation.reader import shares
from tricore_instrumentation.reader.kernels import compiled_kernels
from tricore_instrumentation.reader.model import Record

Probe = Mapping[str, Any]
#: In cycles, where they have not been probed.
LATENCIES = {
    "L1": 3.0,
    "L2": 24.0,
    "memory": 300.0,
    "TLB": 40.0,
    "branch": 1.0,
    "miss": 15.0,
    "fast": 4.0,
    "slow": 20.0,
}
#: For each cause, the counters whose events it pays for.
_BOUNDS = {
    "data_access": {"L1 data accesses": "L1", "L1 data misses": "L2", "cache misses": "memory"},
    "instruction_access": {
        "L1 instruction accesses": "L1",
        "L1 instruction misses": "L2",
        "L2 instruction misses": "memory",
    },
    "data_tlb": {"data TLB misses": "TLB"},
    "instruction_tlb": {"instruction TLB misses": "TLB"},
    "branches": {"branches": "branch", "branch misses": "miss"},
    "floating_point": {"adds": "fast", "multiplies": "fast", "divides": "slow", "roots": "slow"},
}
#: Linux has no generic event for these, and they are small or rare, so a bound is given without them.
_OPTIONAL = ("L2 instruction misses", "roots")


@dataclass(frozen=True)
class Point:
    kernel: str
    seconds: float
    flops_per_byte: float
    gflops: float
    roof_gflops: float | None
    share_of_roof: float | None
    """Above 1, the data came from nearer than the roof supposes."""
    bound: str | None
    """"memory", "compute", or "cache" for time tiles, in which most steps do not reach the memory."""


@dataclass(frozen=True)
class Roofline:
    """The roofs are those of the devices that the run used. They need a probe of its machine."""

    peak_gflops: float | None
    gb_per_second: float | None
    kernels: list[Point]


@dataclass(frozen=True)
class Lcpi:
    """A region's cycles per instruction, and for each cause the most that it can account for."""

    region: str
    path: tuple[str, ...]
    cycles: float
    overall: float
    bounds: dict[str, float | None]


def _cards(record: Record) -> int:
    """Ranks that share a GPU share its roof. Where a rank's card is not known, it is taken to have its own."""
    named = [[(own.get("leader", 0), card) for card in own["energy"]["cards"]] for own in record.facts.values()]
    return min(record.ranks, len({card for own in named for card in own}) + record.ranks - sum(map(bool, named)))


def _roofs(record: Record, probe: Probe, kernel: Mapping[str, Any], in_cache: bool) -> tuple[float, float] | None:
    """GFLOP/s, and the GB/s of the memory or of the last level of cache, for a kernel in the compiler's report.

    What the report does not say is taken from the run's last grid.
    """
    facts = next(iter(record.facts.values()))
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
    kernels, points = record.summary.kernels, []
    largest = {own["name"]: own for own in reversed(compiled_kernels(record))}
    tiled = {own["name"] for own in compiled_kernels(record) if own["transformations"]["time_tiling"]["applied"]}
    for kernel in kernels:
        if kernel.gflops_per_second and kernel.gb_per_second:
            rate, intensity = kernel.gflops_per_second, kernel.gflops_per_second / kernel.gb_per_second
            own = _roofs(record, probe, largest.get(kernel.name, {}), kernel.name in tiled) if probe else None
            roof = min(own[0], own[1] * intensity) if own else None
            bound = own and ("compute" if roof == own[0] else "cache" if kernel.name in tiled else "memory")
            points.append(Point(kernel.name, kernel.seconds, intensity, rate, roof, roof and rate / roof, bound))
    roofs = _roofs(record, probe, largest.get(kernels[0].name, {}) if kernels else {}, False) if probe else None
    return Roofline(roofs and roofs[0], roofs and roofs[1], points)


def _latencies(counts: Mapping[str, Any], probe: Probe | None) -> dict[str, float]:
    """The probe's nanoseconds become cycles at the rate that the run's clock really had."""
    if not probe or not counts.get("CPU seconds", [0])[0]:
        return LATENCIES
    gigahertz = counts["cycles"][0] / counts["CPU seconds"][0] / 1e9
    by_size = {row["bytes"]: row["latency_ns"] * gigahertz for row in probe["random_access"]}
    second = max((size for size in by_size if 2 * size <= probe["machine"]["cache_bytes"][0]), default=min(by_size))
    return LATENCIES | {"L1": by_size[min(by_size)], "L2": by_size[second], "memory": by_size[max(by_size)]}


def lcpi(record: Record, probe: Probe | None) -> list[Lcpi]:
    """For each region and kernel, with all inside it, the most cycles first. It needs hardware counters."""
    counts = {name: shares.inclusive(record, own) for name, own in shares.own_counters(record).items()}
    if not {"cycles", "instructions"} <= counts.keys():
        return []
    latencies, found = _latencies(counts, probe), []
    for number in np.argsort(-counts["cycles"], kind="stable"):
        site, instructions = record.sites[number], counts["instructions"][number]
        if instructions > 0 and site.kind in ("region", "function", "compute"):
            bounds = {
                cause: sum(counts[name][number] * latencies[cost] for name, cost in terms.items() if name in counts)
                / instructions
                if all(name in counts or name in _OPTIONAL for name in terms)
                else None
                for cause, terms in _BOUNDS.items()
            }
            cycles = float(counts["cycles"][number])
            found.append(Lcpi(site.name or "(the whole run)", site.path, cycles, cycles / instructions, bounds))
    return found
