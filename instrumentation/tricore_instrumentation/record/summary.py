"""Combine the ranks' totals into the figures that end a run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from tricore_instrumentation.record.regions import Account, Kind, Totals


@dataclass(frozen=True)
class KernelSummary:
    """The rates are all ranks' work over the time of the rank that spent longest in the kernel."""

    name: str
    calls: int
    seconds: float
    gpts_per_second: float
    gb_per_second: float
    gflops_per_second: float


@dataclass(frozen=True)
class RegionSummary:
    """Means over the ranks. `compute` counts the work that was issued inside, whenever it ran."""

    path: tuple[str, ...]
    seconds: float
    compute: float


@dataclass(frozen=True)
class Summary:
    kernels: list[KernelSummary]
    """Longest first."""
    time: dict[str, float]
    """Seconds of each kind, as a mean over the ranks."""
    messages: int
    message_bytes: int
    regions: list[RegionSummary]
    counters: dict[str, float]
    """Their last values, on the lowest rank that has each."""
    streams: dict[str, float]
    """Seconds of work on each of a GPU's streams, as a mean over the ranks."""

    def __str__(self) -> str:
        width = max(map(len, ["kernel", *(kernel.name for kernel in self.kernels)]))
        lines = [f"{'kernel':<{width}}     calls   seconds   GPts/s     GB/s  GFLOP/s"] if self.kernels else []
        for k in self.kernels:
            rates = f" {k.gpts_per_second:8.3f} {k.gb_per_second:8.1f} {k.gflops_per_second:8.1f}"
            lines.append(f"{k.name:<{width}} {k.calls:9,} {k.seconds:9.3f}" + (rates if k.gpts_per_second else ""))
        if self.kernels:
            spent = (f"{kind} {self.time[kind]:.3f} s" for kind in ("compute", "packing", "waiting", "setup"))
            lines.append(f"time per rank: {', '.join(spent)}")
        if self.streams:
            lines.append(f"streams: {', '.join(f'{name} {seconds:.3f} s' for name, seconds in self.streams.items())}")
        if self.messages:
            volume = f"{self.messages:,}, {self.message_bytes / 1e6:,.1f} MB"
            lines.append(f"messages: {volume}, in flight for {self.time['in_flight']:.3f} s per rank")
        lines += [f"region {'/'.join(r.path)}: {r.seconds:.3f} s, compute {r.compute:.3f} s" for r in self.regions]
        lines += [f"counter {name}: {value:g}" for name, value in self.counters.items()]
        return "\n".join(lines)


def _kernel(name: str, ranks: dict[int, list[Account]]) -> KernelSummary:
    nanoseconds = max(sum(a.nanoseconds for a in accounts) for accounts in ranks.values())
    calls = max(sum(a.count for a in accounts) for accounts in ranks.values())
    work = map(sum, zip(*((a.points, a.bytes, a.flops) for rank in ranks.values() for a in rank), strict=True))
    return KernelSummary(name, calls, nanoseconds / 1e9, *(amount / max(nanoseconds, 1) for amount in work))


def summarise(ranks: Sequence[Totals]) -> Summary:
    to_mean_seconds = 1e-9 / len(ranks)
    time = dict.fromkeys(get_args(Kind), 0.0)
    kernels: dict[str, dict[int, list[Account]]] = defaultdict(lambda: defaultdict(list))
    inside: dict[tuple[str, ...], float] = defaultdict(float)
    issued: dict[tuple[str, ...], float] = defaultdict(float)
    streams: dict[str, float] = defaultdict(float)
    sent = Account()
    for rank, totals in enumerate(ranks):
        for name, nanoseconds in totals.streams.items():
            streams[name] += nanoseconds * to_mean_seconds
        for path, own in totals.regions.items():
            inside[path] += own.nanoseconds * to_mean_seconds
        for path, kind, name, account in totals.accounts:
            time[kind] += account.nanoseconds * to_mean_seconds
            if kind == "in_flight":
                sent.count += account.count
                sent.bytes += account.bytes
            if kind == "compute":
                kernels[name][rank].append(account)
                for depth in range(len(path)):
                    issued[path[: depth + 1]] += account.nanoseconds * to_mean_seconds
    return Summary(
        sorted((_kernel(*item) for item in kernels.items()), key=lambda kernel: -kernel.seconds),
        time,
        sent.count,
        sent.bytes,
        [RegionSummary(path, seconds, issued[path]) for path, seconds in inside.items()],
        {name: value for totals in reversed(ranks) for name, value in totals.counters.items()},
        dict(sorted(streams.items())),
    )
