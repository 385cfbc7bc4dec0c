"""Model a machine from its probe: each rank's flop rate and memory bandwidth, and the cost of a message."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import isfinite, log
from typing import Any

import numpy as np

from tricore_instrumentation.errors import TricoreError

Probe = Mapping[str, Any]
#: A link's burst is read from the message of this size, and so is at most that.
_BURST = 1 << 18
#: A working set of this many bytes is far larger than any cache.
BEYOND_THE_CACHES = 1e15
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}


@dataclass(frozen=True)
class Link:
    """A message costs latency + bytes / bandwidth."""

    latency: float
    bandwidth: float
    """Bytes a second."""
    is_duplex: bool = True
    """Whether each direction has that bandwidth to itself."""
    burst: float = 0
    """The bytes that pass at once after a rest, where the rate is policed."""
    is_copied: bool = False
    """Whether the rank's own core moves the bytes, so that nothing can be hidden."""

    @staticmethod
    def probed(rows: Sequence[Mapping[str, float]], is_copied: bool) -> "Link":
        largest = max(rows, key=lambda row: row["bytes"])
        bandwidth, burst = largest["bytes"] / largest["seconds"], 0.0
        for row in rows:
            if row["bytes"] == _BURST and row.get("rested_seconds", 1) < 0.8 * _BURST / bandwidth and not is_copied:
                burst = _BURST - row["rested_seconds"] * bandwidth
        is_duplex = largest.get("exchange_seconds", 0) < 1.5 * largest["seconds"]
        return Link(min(row["seconds"] for row in rows), bandwidth, is_duplex, burst, is_copied)

    def seconds(self, size: float) -> float:
        return self.latency + size / self.bandwidth


def parse_rate(text: str) -> float:
    """Parse a rate such as "2gbit" or "12.5 GB/s" into bytes a second."""
    found = re.fullmatch(r"([\d.]+(?:e-?\d+)?) ?([kmgtKMGT]?)(bit|bps|B)(?:/s)?", text.strip())
    try:
        rate = float(found[1]) * _PREFIXES[found[2].lower()] / (1 if found[3] == "B" else 8) if found else 0
    except ValueError:
        rate = 0
    if not 1 <= rate < 1e18:
        raise TricoreError(f"--network is {text!r}, but must be a rate such as 100mbit, 2gbit or 12.5GB/s.")
    return rate


def _interpolated(size: float, rates: Mapping[float, float]) -> float:
    """The rate at a working set's size. Time is linear in 1 / size, which is the share that a fixed cache serves."""
    sizes = sorted(rates, reverse=True)
    return float(1 / np.interp(1 / max(size, 1), [1 / known for known in sizes], [1 / rates[known] for known in sizes]))


@dataclass(frozen=True)
class Machine:
    """Nodes like the probed one. `bandwidth` and `latency`, where given, are those of every rank's link."""

    probe: Probe
    bandwidth: float | None = None
    latency: float | None = None

    @staticmethod
    def checked(probe: Probe, name: object) -> "Machine":
        machine = Machine(probe)
        try:
            rates = RankRates(machine, 1, machine.cores)
            figures = [rates.flops("float32"), rates.flops("float64", True), rates.bandwidth(1, 2), rates.updates]
            figures += [row["gb_per_second"] for row in probe["bandwidth"]] + [machine.cache, machine.speed]
            figures += [link.bandwidth * link.latency for link in machine._links().values()]
            is_whole = bool(machine.name) and all(isfinite(figure) and figure > 0 for figure in figures)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            is_whole = False
        if not is_whole:
            raise TricoreError(f"{name} lacks some of a probe's figures. Make it again with `tricore probe --refresh`.")
        return machine

    @property
    def name(self) -> str:
        return f"{self.probe['machine']['host']} ({self.probe['machine']['processor']})"

    @property
    def cores(self) -> int:
        return int(self.probe["layout"]["threads"])

    @property
    def cache(self) -> int:
        """The bytes of last-level cache for each core."""
        return int(self.probe["machine"]["cache_bytes"][1])

    @property
    def speed(self) -> float:
        """One core's speed on scalar code, such as Python's. Only its ratio between machines has a meaning."""
        rate = max(row["peak_gflops"] for row in self.probe["flops"] if row["threads"] == 1)
        return float(rate / self.probe["machine"]["vector_bits"])

    def _links(self) -> dict[str, Link]:
        network, places = self.probe["network"] or {}, ("within_node", "between_nodes")
        return {name: Link.probed(network[name], name == places[0]) for name in places if network.get(name)}

    def link(self, is_one_node: bool) -> Link:
        links = self._links()
        names = ["within_node", "between_nodes"][:: 1 if is_one_node and not self.bandwidth else -1]
        link = next((links[name] for name in names if name in links), None)
        if link is None and not (self.bandwidth and self.latency):
            raise TricoreError(
                f"The probe of {self.name} has no messages. Probe with two ranks, or give --network and --latency."
            )
        if link is None or (self.bandwidth and link.is_copied):
            link = Link(link.latency if link else 0, 0)
        return replace(link, latency=self.latency or link.latency, bandwidth=self.bandwidth or link.bandwidth)


@dataclass(frozen=True)
class RankRates:
    """One rank's flops, bytes or updates a second, while `busy` cores of its node are at work."""

    machine: Machine
    threads: int
    busy: int
    on_gpu: bool = False

    def _per_rank(self, one: float, all: float) -> float:
        """Scale the rate of `one` core up to the limit of `all` cores. Threads beyond the cores add nothing."""
        cores = min(self.busy, self.machine.cores)
        return 1e9 * self.threads / self.busy * (one if cores == 1 else min(cores * one, all))

    def flops(self, dtype: str, in_blas: bool = False) -> float:
        probe, key = self.machine.probe, "blas_gflops" if in_blas else "peak_gflops"
        if self.on_gpu:
            return float(1e9 * probe["gpu"]["peak_gflops"][dtype])
        rates = {row["threads"]: row[key] for row in probe["flops"] if row["dtype"] == dtype}
        return self._per_rank(rates[1], rates[self.machine.cores])

    def bandwidth(self, working_set: float, stride: float = 1) -> float:
        """Bytes a second, for a rank whose working set has this many bytes."""
        if self.on_gpu:
            return float(1e9 * self.machine.probe["gpu"]["memory_gb_per_second"] / min(stride, 4))
        rows, cores, size = self.machine.probe["bandwidth"], self.machine.cores, working_set / self.threads

        def rate(threads: int, stride: int, size: float) -> float:
            matching = (row for row in rows if (row["threads"], row["stride"]) == (threads, stride))
            return _interpolated(size, {row["bytes"]: row["gb_per_second"] for row in matching})

        strides = sorted({row["stride"] for row in rows})
        slowing = [log(rate(cores, each, size) / rate(cores, 1, size)) for each in strides] if stride > 1 else [0]
        factor = float(np.exp(np.interp(log(stride), np.log(strides[: len(slowing)]), slowing)))
        return factor * self._per_rank(rate(1, 1, size), rate(cores, 1, size * min(1, self.busy / cores)))

    @property
    def updates(self) -> float:
        """Updates a second at random places in main memory."""
        row = max(self.machine.probe["random_access"], key=lambda row: row["bytes"])
        return self._per_rank(row["giga_updates_per_second"] / self.machine.cores, row["giga_updates_per_second"])
