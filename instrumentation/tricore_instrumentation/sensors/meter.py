"""Read a node's sensors, often enough to see every wrap. Only the node's lowest rank has any."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from time import perf_counter_ns
from typing import NamedTuple

from tricore_instrumentation import background
from tricore_instrumentation.record.job import Job
from tricore_instrumentation.sensors import nvidia, sources
from tricore_instrumentation.sensors.energy import MODEL, Account
from tricore_instrumentation.sensors.sources import Sensor

_POLL, _IDLE = 0.1, 0.5
#: For each part, the first source that can read all of its sensors is used. With each, how to get access.
_SOURCES: dict[str, tuple[Callable[[Path], Iterable[Sensor]], str]] = {
    "Cray pm_counters": (sources.cray, "Ask an administrator for access to /sys/cray/pm_counters."),
    "IPMI": (sources.ipmi, "It needs ipmitool, access to /dev/ipmi0, and `ipmitool dcmi power activate`."),
    "RAPL": (sources.rapl, "An administrator can allow it: chmod a+r /sys/class/powercap/intel-rapl:*/energy_uj"),
    "perf": (sources.perf_power, "An administrator can allow it: sysctl kernel.perf_event_paranoid=0"),
    "hwmon": (sources.hwmon, "Ask an administrator for access to its files in /sys/class/hwmon."),
    "NVML": (nvidia.nvml, "Check that nvidia-smi works."),
}


class Reading(NamedTuple):
    """Joules by part, at a time or over a length of time, in nanoseconds."""

    time: int
    joules: dict[str, float]

    def since(self, earlier: "Reading") -> "Reading":
        return Reading(self.time - earlier.time, {p: j - earlier.joules.get(p, 0) for p, j in self.joules.items()})

    def plus(self, other: "Reading") -> "Reading":
        return Reading(self.time + other.time, {p: j + self.joules.get(p, 0) for p, j in other.joules.items()})


class _Tally:
    """One sensor's joules since it was first read."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor, self._joules, self._value, self._time = sensor, 0.0, sensor.read(), perf_counter_ns()
        self.trouble = ""

    def update(self, lock: threading.RLock) -> None:
        """The sensor is read outside the lock, so a slow one holds nobody up."""
        try:
            if perf_counter_ns() - self._time >= self.sensor.period * 1e9:
                value = self.sensor.read()
                with lock:
                    self._advance(value, perf_counter_ns())
                self.trouble = ""
        except (OSError, ValueError) as error:
            self.trouble = _reason(error)

    def joules(self) -> float:
        """Power goes on at its last value until the next reading."""
        return self._joules + self.sensor.is_power * self._value * (perf_counter_ns() - self._time) / 1e9

    def _advance(self, value: float, now: int) -> None:
        if self.sensor.is_power:
            self._joules += self._value * (now - self._time) / 1e9
        else:  # One that falls, and has no known limit, has started again from zero.
            self._joules += value - self._value + (value < self._value) * (self.sensor.wraps_at or self._value)
        self._value, self._time = value, now


def _reason(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def find(root: Path) -> tuple[dict[str, str], list[_Tally], list[str]]:
    """The source of each part, their sensors, and what is there but cannot be read."""
    chosen: dict[str, str] = {}
    tallies: list[_Tally] = []
    locked: dict[str, str] = {}
    for name, (source, advice) in _SOURCES.items():
        groups: dict[str, list[Sensor]] = defaultdict(list)
        try:
            for sensor in source(root):
                groups[sensor.part.split()[0]].append(sensor)
        except (OSError, ValueError) as error:
            locked[name] = f"{name} cannot be read ({_reason(error)}). {advice}"
            continue
        for part, sensors in groups.items():
            try:
                if part not in chosen:
                    tallies += [*map(_Tally, sensors)]
                    chosen[part] = name
            except (OSError, ValueError) as error:
                locked.setdefault(part, f"{name} cannot be read ({_reason(error)}). {advice}")
    if len(chosen) > 1 and "other" in chosen:  # It may cover any of the known parts again.
        del chosen["other"]
        tallies = [tally for tally in tallies if tally.sensor.part != "other"]
    return chosen, tallies, list(dict.fromkeys(note for part, note in locked.items() if part not in chosen))


class Meter:
    """`root` is where /sys and /dev are. `watts`, per busy core and at idle, asks for a model in place of sensors."""

    def __init__(self, job: Job, root: Path, watts: tuple[float, float] | None = None) -> None:
        self._job, self._lock, self._watts = job, threading.RLock(), watts
        self._idle: dict[str, float] | None = None
        self._cards: set[str] = set()
        if job.rank != job.leader:
            self.sources, self._tallies, self.notes = dict[str, str](), list[_Tally](), list[str]()
        elif watts:
            self.sources, self.notes = {"cpu": MODEL}, []
            self._tallies = [*map(_Tally, sources.model(*watts, job.processes_on_node))]
        else:
            self.sources, self._tallies, self.notes = find(root)
        self.latest = self.read()
        if self._tallies:
            background.start(self._poll)

    def _poll(self) -> None:
        while True:
            time.sleep(_POLL)
            for tally in self._tallies:
                if tally.sensor.period:
                    tally.update(self._lock)
            self.read()

    def read(self) -> Reading:
        with self._lock:
            joules: dict[str, float] = defaultdict(float)
            for tally in self._tallies:
                if not tally.sensor.period:
                    tally.update(self._lock)
                joules[tally.sensor.part] += tally.joules()
            self.latest = Reading(perf_counter_ns(), dict(joules))
            return self.latest

    def measure_idle(self) -> None:
        """Collective. Where there are sensors, all ranks sleep for a moment, and the power is noted."""
        if self._watts:
            self._idle = {"cpu": self._watts[1]}
        elif periods := [own for node in self._job.everyone({t.sensor.period for t in self._tallies}) for own in node]:
            time.sleep(2 * max(periods))  # A slow sensor still shows the start-up.
            start = self.read()
            time.sleep(_IDLE)
            rest = self.read().since(start)
            self._idle = {part: joules / rest.time * 1e9 for part, joules in rest.joules.items()}

    def account(self, used: Reading) -> Account:
        """This rank's part in `energy.combine`."""
        self._cards |= nvidia.cards_in_use()
        stopped = {f"The {t.sensor.part} sensor stopped answering ({t.trouble})." for t in self._tallies if t.trouble}
        notes = [] if self._watts else [*self.notes, *sorted(stopped)]
        seconds = used.time / 1e9 if used.joules else 0.0
        return Account(
            self._job.leader, seconds, used.joules, self._idle, self.sources, sorted(self._cards), notes, self._watts
        )
