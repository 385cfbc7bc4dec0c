"""Sample this process's memory, and the software and hardware counters of each of its threads."""

import os
import resource
import sys
import threading
from collections import Counter
from contextlib import suppress

from tricore_instrumentation import background
from tricore_instrumentation.sensors.perf import CACHE, HARDWARE, open_event, read_event

_MISSES = 1 << 16
#: The kernel's generic perf events, which it multiplexes. An event that the CPU lacks is left out.
EVENTS = {
    "cycles": (HARDWARE, 0),
    "instructions": (HARDWARE, 1),
    "cache accesses": (HARDWARE, 2),
    "cache misses": (HARDWARE, 3),
    "branches": (HARDWARE, 4),
    "branch misses": (HARDWARE, 5),
    "front-end stalls": (HARDWARE, 7),
    "back-end stalls": (HARDWARE, 8),
    "L1 data accesses": (CACHE, 0),
    "L1 data misses": (CACHE, 0 | _MISSES),
    "L1 instruction accesses": (CACHE, 1),
    "L1 instruction misses": (CACHE, 1 | _MISSES),
    "data TLB misses": (CACHE, 3 | _MISSES),
    "instruction TLB misses": (CACHE, 4 | _MISSES),
}


def _proc_fields(path: str) -> list[bytes]:
    """The fields of a /proc file, after the thread's name in brackets, which may hold any character."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1024).rpartition(b") ")[2].split()
    finally:
        os.close(descriptor)


class _Thread:
    """One thread's counters. They start from zero when the recording starts, or when the thread does."""

    def __init__(self, number: int, events: dict[str, tuple[int, int]], is_new: bool) -> None:
        self._folder, self.descriptors = f"/proc/self/task/{number}", {}
        self.name = next((t.name for t in threading.enumerate() if t.native_id == number), f"thread {number}")
        for name, event in events.items():
            with suppress(OSError):
                self.descriptors[name] = open_event(*event, thread=number)
        self._zero = Counter[str]() if is_new else Counter(self._software())

    def _software(self) -> dict[str, float]:
        status = _proc_fields(f"{self._folder}/stat")
        found: dict[str, float] = {"page faults": int(status[7]) + int(status[9])}
        try:
            running, queued, turns = map(int, _proc_fields(f"{self._folder}/schedstat"))
        except FileNotFoundError:
            return found | {"CPU seconds": (int(status[11]) + int(status[12])) / os.sysconf("SC_CLK_TCK")}
        return found | {"CPU seconds": running / 1e9, "seconds without a core": queued / 1e9, "context switches": turns}

    def read(self) -> dict[str, float]:
        found = {name: value - self._zero[name] for name, value in self._software().items()}
        return found | {name: read_event(descriptor) for name, descriptor in self.descriptors.items()}


class Process:
    def __init__(self) -> None:
        self._threads: dict[int, _Thread] = {}
        self._latest: dict[int, dict[str, float]] = {}
        self._ended: Counter[str] = Counter()
        self._has_sampled = False

    def sample(self) -> dict[str, float]:
        """Values by the name of their series. Threads that have not run since the last sample are left out."""
        try:
            alive = set(map(int, os.listdir("/proc/self/task"))) - background.numbers  # noqa: PTH208
            found = {"memory/resident": float(int(_proc_fields("/proc/self/statm")[1]) * resource.getpagesize())}
        except OSError:
            return {}
        for number in self._threads.keys() - alive:
            self._ended.update(self._latest.pop(number, {}))
            for descriptor in self._threads.pop(number).descriptors.values():
                os.close(descriptor)
        for number in sorted(alive):
            with suppress(OSError, IndexError, ValueError):  # The thread may end at any moment.
                if number not in self._threads:
                    self._threads[number] = _Thread(number, EVENTS if self._has_room() else {}, self._has_sampled)
                    if [t.name for t in self._threads.values()].count(self._threads[number].name) > 1:
                        self._threads[number].name += f" {number}"
                thread = self._threads[number]
                if (now := thread.read()) != self._latest.get(number):
                    self._latest[number] = now
                    found |= {f"thread/{thread.name}/{name}": value for name, value in now.items()}
        self._has_sampled = True
        return found

    def _has_room(self) -> bool:
        """Whether another thread's events fit. Each takes a file descriptor, and half of those are the program's."""
        taken = sum(len(thread.descriptors) for thread in self._threads.values())
        return taken + len(EVENTS) <= resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2

    def totals(self) -> dict[str, float]:
        """The counters, summed over the threads, and the peak of resident memory."""
        total = self._ended.copy()
        for counts in self._latest.values():
            total.update(counts)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {name: round(value, 6) for name, value in total.items()} | {"peak memory": peak}
