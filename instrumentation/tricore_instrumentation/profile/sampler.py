"""Sample a running job: now and then stop its busy threads, and run a burst of counted instructions in each."""

import os
import random
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np

from tricore_instrumentation.experiments.runner import descendants
from tricore_instrumentation.profile.costs import Cost
from tricore_instrumentation.profile.sampling import bursts, ptrace
from tricore_instrumentation.profile.sampling.access_windows import AccessWindow
from tricore_instrumentation.profile.sampling.ptrace import Thread
from tricore_instrumentation.profile.sampling.tracee import INTERPRETER, KERNEL, SAMPLED, SETUP, WAITING, Owner, Tracee

#: The job is stopped about this often during the scope, and at most this many threads are sampled at each stop.
_STOPS, _MOST_BURSTS = 100, 4
_SHORTEST_PAUSE, _IDLE_PAUSE = 1e-4, 5e-3
#: Micro-operations a second, assumed for a burst that met too many traps to be timed.
_GUESSED_RATE = 3e9
#: Access windows open at these fractions of the scope, and in code that has taken this share without having one.
_WINDOWS, _WORTH_A_WINDOW, _MOST_WINDOWS = (0.2, 0.6), 0.08, 8
#: A window is repeated if it logs fewer accesses for the code in question, or under ten times as many in all.
_ENOUGH_ACCESSES = 50_000


class Sample(NamedTuple):
    process: int
    """The id of the process that hosts the agent, if the program has one."""
    site: int
    question: int | None
    """The number of the question whether tricore was running: 0 if there is no agent, and None in a window."""
    costs: dict[Owner, Cost]


class _BusyThread(NamedTuple):
    tracee: Tracee
    thread: Thread
    host: Tracee
    site: int
    seconds: float


class Sampler:
    def __init__(self, seconds: float, agents: Path | None) -> None:
        """`seconds` is the scope's time in the timed run, and `agents` is where agents announce themselves."""
        self._job, self._seconds, self._folder = 0, seconds, agents
        self._tracees: dict[int, Tracee] = {}
        #: For each process with an agent, the address of its shared array.
        self._agents: dict[int, int] = {}
        #: For each thread, its CPU time when it was last released.
        self._clocks: dict[int, int] = {}
        self._held: list[Thread] = []
        self._released, self._progress, self._windows = monotonic(), 0.0, 0
        self._announced, self._good_windows = 0.0, 0
        self._unseen, self._seen = defaultdict[tuple[int, str], float](float), set[tuple[int, str]]()
        self._random = random.Random(0)
        self.samples: list[Sample] = []
        self.bursts, self.libraries = 0, set[str]()
        #: Why a thread could not be sampled, if the system forbids it.
        self.refusal = ""

    def poll(self, job: int) -> float:
        """Take a sample. Returns the seconds until the next, which are random so as not to alias with the program."""
        self._job, elapsed = job, monotonic() - self._released
        try:
            busy, is_in_scope = self._hold(elapsed)
            self._progress += elapsed * is_in_scope
            chosen = self._random.sample(busy, min(len(busy), _MOST_BURSTS))
            opening = None
            for thread in chosen:
                if rate := self._sample(thread, thread.seconds * len(busy) / len(chosen), elapsed / len(chosen)):
                    opening = thread, rate
            if opening:
                self._open_window(*opening)
        finally:
            self._release()
        pause = max(_SHORTEST_PAUSE, max(self._seconds, self._progress) / _STOPS)
        if not is_in_scope and monotonic() > self._announced + 4 * _IDLE_PAUSE:
            pause = _IDLE_PAUSE
        return pause * self._random.uniform(0.5, 1.5)

    def close(self) -> None:
        for process in list(self._tracees):
            self._forget(process)

    def _tracee(self, process: int) -> Tracee:
        if process not in self._tracees:
            self._tracees[process] = Tracee(process, self._agents.get(process), names_functions=not self._folder)
        return self._tracees[process]

    def _forget(self, process: int) -> None:
        """Drop a process that has ended, or has called exec."""
        if process in self._tracees:
            self.libraries |= self._tracees[process].files
            self._tracees.pop(process).close()

    def _in_scope(self) -> list[tuple[int, Tracee, int]]:
        """List each process that is in the scope, with the process that hosts its agent, and its current site."""
        parents, hosts, found = descendants(self._job), {0: 0}, []
        for process in self._tracees.keys() - parents.keys():
            self._forget(process)
        for marker in self._folder.glob("*.at-*") if self._folder else ():
            if (process := int(marker.name.partition("-")[0])) in parents:
                self._agents[process], self._announced = int(marker.name.rpartition("-")[2]), monotonic()
            marker.unlink()
        for process, parent in parents.items():
            hosts[process] = process if process in self._agents or not self._folder else hosts[parent]
            try:
                host = self._tracee(hosts[process]) if hosts[process] else None
                if host and (site := host.site(host.pointer())) >= 0:
                    found.append((process, host, site))
            except OSError as error:
                self._failed(hosts[process], error)
        return found

    def _failed(self, process: int, error: OSError) -> None:
        self._forget(process)
        with suppress(OSError):  # A process that has just ended refuses too.
            if isinstance(error, PermissionError) and ptrace.state(process) not in "ZX":
                self.refusal = f"ptrace: {error.strerror}"

    def _hold(self, elapsed: float) -> tuple[list[_BusyThread], bool]:
        busy, processes = [], self._in_scope()
        for process, host, site in processes:
            with suppress(OSError):
                for number in map(int, os.listdir(f"/proc/{process}/task")):  # noqa: PTH208
                    if ptrace.state(number) == "R" and (thread := self._stopped(process, number)):
                        now = ptrace.cpu_nanoseconds(number)
                        seconds = (now - self._clocks.get(number, max(0, now - int(elapsed * 1e9)))) / 1e9
                        if thread.is_steerable and self._tracee(process).can_be_steered:
                            busy.append(_BusyThread(self._tracee(process), thread, host, site, seconds))
        if not processes:
            self._clocks.clear()
        return busy, bool(processes)

    def _stopped(self, process: int, number: int) -> Thread | None:
        try:
            self._held.append(thread := Thread(process, number))
        except PermissionError as error:
            self._failed(process, error)
            return None
        thread.stop()
        return thread

    def _release(self, but: Thread | None = None) -> None:
        going = [thread for thread in self._held if thread is not but]
        for thread in sorted(going, key=lambda held: held.number == held.process):
            with suppress(OSError):
                self._clocks[thread.number] = ptrace.cpu_nanoseconds(thread.number)
            thread.release(is_our_child=thread.number == self._job)
            self._held.remove(thread)
        self._released = monotonic()

    def _sample(self, busy: _BusyThread, seconds: float, progress: float) -> float | None:
        """Run a burst. If an access window should open here, return the code's micro-operations a second."""
        tracee, site = busy.tracee, busy.site
        if self._tracees.get(tracee.number) is not tracee:
            return None
        try:
            tracee.prepare(busy.thread)
            owner, rate = tracee.owner(busy.thread.registers().rip), _GUESSED_RATE
            if owner.part in SAMPLED:
                counts = bursts.count(tracee, busy.thread)
                if counts.is_waiting:
                    return None
                rate = self._keep(busy, counts, seconds)
                is_too_early = not counts.seconds and self._progress < _WINDOWS[-1] * self._seconds
                if is_too_early or (owner.part == INTERPRETER and tracee.was_tricore_at_work):
                    return None
        except OSError as error:
            self._failed(tracee.number, error)
            return None
        if owner.part in (WAITING, SETUP) or self._windows >= _MOST_WINDOWS:
            return None
        self._unseen[place := (site, owner.name)] += progress
        is_due = sum(self._progress > share * self._seconds for share in _WINDOWS) > self._good_windows
        is_missed = place not in self._seen and self._unseen[place] > _WORTH_A_WINDOW * self._seconds
        return rate if is_due or is_missed else None

    def _keep(self, busy: _BusyThread, counts: bursts.BlockCounts, seconds: float) -> float:
        """Store a burst, scaled to cover the thread's `seconds` since its last one too. Returns its rate."""
        tracee, costs, blocks = busy.tracee, defaultdict[Owner, Cost](Cost), busy.tracee.counting.blocks
        rate = bursts.mix(tracee.counting, counts.timed).sum() / counts.seconds if counts.seconds else 0
        rate, total = rate or _GUESSED_RATE, bursts.mix(tracee.counting, counts.blocks).sum()
        for number in np.flatnonzero(counts.blocks):
            if (owner := tracee.owner(blocks[number].address)).part != KERNEL and not blocks[number].pauses:
                operations = counts.blocks[number] * blocks[number].mix * (1 + seconds * rate / total)
                costs[owner].sampled += operations
                costs[owner].seconds += operations.sum() / rate
        self.bursts += 1
        self._progress += counts.seconds
        self.samples.append(Sample(busy.host.number, busy.site, tracee.ask(self.bursts), costs))
        return float(rate)

    def _open_window(self, busy: _BusyThread, rate: float) -> None:
        tracee, self._windows = busy.tracee, self._windows + 1
        if self._tracees.get(tracee.number) is not tracee:
            return
        with suppress(OSError):
            window = AccessWindow(tracee, busy.host, self._windows)
            found = window.run(busy.thread, lambda: self._release(but=busy.thread))
            self._good_windows += sum(cost.reuse.sum() for cost in found.values()) >= 10 * _ENOUGH_ACCESSES
            for (site, owner), cost in found.items():
                cost.seconds = cost.sampled.sum() / rate
                self._progress += cost.seconds
                if cost.reuse.sum() >= _ENOUGH_ACCESSES:
                    self._seen.add((site, owner.name))
                self.samples.append(Sample(busy.host.number, site, None, {owner: cost}))
        self._clocks.clear()  # The other threads mostly waited during the window, so that time must not count.
