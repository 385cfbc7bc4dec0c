"""Local cycles per instruction (LCPI): each region's CPI, and an upper bound on each cause's part of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tricore_instrumentation.analysis.activity import REGIONS
from tricore_instrumentation.analysis.results import Lcpi
from tricore_instrumentation.analysis.roofline import Probe
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.reader.model import Record

#: The latency of each kind of event. A probe of the machine replaces the first three.
_CYCLES = {"L1": 3.0, "L2": 24.0, "memory": 300.0, "TLB": 40.0, "branch": 1.0, "miss": 15.0, "fast": 4.0, "slow": 20.0}
#: For each cause, its hardware counters and the latency that each of their events costs.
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


def _latencies(counts: Mapping[str, Any], probe: Probe | None) -> dict[str, float]:
    """The latencies in cycles. The probe's nanoseconds are converted at the clock rate that the run really had."""
    if not probe or not counts.get("CPU seconds", [0])[0]:
        return _CYCLES
    gigahertz = counts["cycles"][0] / counts["CPU seconds"][0] / 1e9
    by_size = {row["bytes"]: row["latency_ns"] * gigahertz for row in probe["random_access"]}
    second = max((size for size in by_size if 2 * size <= probe["machine"]["cache_bytes"][0]), default=min(by_size))
    return _CYCLES | {"L1": by_size[min(by_size)], "L2": by_size[second], "memory": by_size[max(by_size)]}


def lcpi(record: Record, probe: Probe | None) -> list[Lcpi]:
    """The inclusive figures of each region and kernel, most cycles first. Without hardware counters there are none."""
    counts = {name: site_costs.inclusive(record, by_site) for name, by_site in site_costs.own_counters(record).items()}
    if not {"cycles", "instructions"} <= counts.keys():
        return []
    latencies, found = _latencies(counts, probe), []
    for number in np.argsort(-counts["cycles"], kind="stable"):
        site, instructions = record.sites[number], counts["instructions"][number]
        if instructions > 0 and site.kind in (*REGIONS, "compute"):
            bounds: dict[str, float | None] = dict.fromkeys(_BOUNDS)
            for cause, terms in _BOUNDS.items():
                if all(name in counts or name in _OPTIONAL for name in terms):
                    costs = (counts[name][number] * latencies[event] for name, event in terms.items() if name in counts)
                    bounds[cause] = sum(costs) / instructions
            cycles = float(counts["cycles"][number])
            found.append(Lcpi(site.name or "(the whole run)", site.path, cycles, cycles / instructions, bounds))
    return found
