"""What the operating system says of this machine's cores, caches and memory."""

import os
import resource
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tricore_instrumentation.system_files import sys_text

_CPUS = Path("/sys/devices/system/cpu")

Core = tuple[int, ...]
"""The logical CPUs of one physical core."""


@cache
def allowed_cores() -> tuple[Core, ...]:
    """The cores that this process could use before tricore pinned any thread, ordered by socket."""
    cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores: dict[tuple[str, str], list[int]] = {}
    for cpu in sorted(cpus):
        topology = _CPUS / f"cpu{cpu}" / "topology"
        identity = sys_text(topology / "physical_package_id"), sys_text(topology / "thread_siblings_list") or str(cpu)
        cores.setdefault(identity, []).append(cpu)
    return tuple(tuple(cores[identity]) for identity in sorted(cores, key=lambda identity: identity[0]))


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, for cgroup v1 or v2."""
    for line in sys_text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / level for level in (group, *group.parents))


def cpu_quota(root: Path = Path("/")) -> float | None:
    """The CPU quota, in cores, of this process's control group and its ancestors; or None."""
    limits = []
    for folder in _control_groups("cpu", root):
        version_1 = [sys_text(folder / "cpu.cfs_quota_us"), sys_text(folder / "cpu.cfs_period_us")]
        quota, period = sys_text(folder / "cpu.max").split() or version_1
        if quota.isdecimal():
            limits.append(int(quota) / int(period))
    return min(limits, default=None)


@cache
def _data_caches() -> dict[str, tuple[int, int]]:
    """For each level, the size in bytes and the number of logical CPUs that share it."""
    found = {}
    for index in (_CPUS / f"cpu{allowed_cores()[0][0]}" / "cache").glob("index*"):
        size, sharers = sys_text(index / "size"), sys_text(index / "shared_cpu_map").replace(",", "")
        if size.endswith("K") and sharers and sys_text(index / "type") != "Instruction":
            found[sys_text(index / "level")] = int(size[:-1]) * 1024, max(1, int(sharers, 16).bit_count())
    return found


def first_cache_size() -> int:
    return _data_caches().get("1", (32 << 10, 1))[0]


def cache_sizes() -> tuple[int, int]:
    """Each logical CPU's share of the L2 cache and of the last-level cache, in bytes."""
    shares = {level: size // sharers for level, (size, sharers) in _data_caches().items()}
    second = shares.get("2", 512 << 10)
    return second, max(second, shares.get("3", 2 << 20))


def last_cache_size(cpus: int) -> int:
    """The bytes of last-level cache that so many logical CPUs have: at least a whole cache, if the others are idle."""
    return max(cpus * cache_sizes()[1], _data_caches().get("3", (32 << 20, 1))[0])


class Limit(NamedTuple):
    """A limit on memory, in bytes. The ranks of a node whose limits have the same `owner` share it."""

    size: int
    name: str
    """Words for an error message, such as "the node has"."""
    owner: object


@cache
def memory_limits(root: Path = Path("/")) -> list[Limit]:
    limits = [Limit(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), "the node has", "node")]
    for folder in _control_groups("memory", root):
        size = sys_text(folder / "memory.max") or sys_text(folder / "memory.limit_in_bytes")
        if size.isdecimal() and int(size) < limits[0].size:
            limits.append(Limit(int(size), "the job's control group allows", folder.stat().st_ino))
    if (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(Limit(space, "ulimit -v allows", os.urandom(8)))
    return limits


def total_memory() -> int:
    """The tightest of the limits on this process's memory, in bytes."""
    return min(limit.size for limit in memory_limits())


def available_memory() -> float:
    """The bytes that the node can still give out without swapping, or infinity where the system does not say."""
    lines = (line.split() for line in sys_text(Path("/proc/meminfo")).splitlines())
    return next((1024.0 * int(words[1]) for words in lines if words[0] == "MemAvailable:"), float("inf"))


def resident_memory() -> int:
    """The bytes of this process's resident memory, without mapped files and shared pages."""
    _, resident, shared, *_ = map(int, sys_text(Path("/proc/self/statm")).split() or "000")
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE")


def lazily_freed_memory() -> int:
    """The bytes of `resident_memory` that this process has given up, and that the system has not yet taken back."""
    lines = (line.split() for line in sys_text(Path("/proc/self/smaps_rollup")).splitlines())
    return next((1024 * int(words[1]) for words in lines if words[0] == "LazyFree:"), 0)
