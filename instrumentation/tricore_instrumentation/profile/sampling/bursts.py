"""A burst: run a stopped thread in an instrumented copy of its code for a while, and then return it to the original."""

import mmap
import signal
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricore_instrumentation.profile.sampling.ptrace import INTERRUPTED, Registers, Thread, cpu_nanoseconds
from tricore_instrumentation.profile.sampling.tracee import CODE_BYTES, KERNEL, LOG_BYTES, SYS_MMAP, WAITING, Tracee
from tricore_instrumentation.profile.stored import CLASSES
from tricore_instrumentation.profile.x86.assembler import SPARE
from tricore_instrumentation.profile.x86.micro_ops import Mix
from tricore_instrumentation.profile.x86.thread_translations import CURSOR, MOST_BLOCKS, TARGET, BlockCounter
from tricore_instrumentation.profile.x86.translation import COUNTERS

_REGISTERS = dict(zip(SPARE, ("rax", "rcx", "rdx", "rbx", "rsi", "rdi"), strict=True))
_YIELD = 24
#: System calls that change no code, start no thread, and can be interrupted: read, write, mmap, munmap, brk,
#: sched_yield, mremap, madvise, getpid, getrusage, futex and clock_gettime.
_HARMLESS = {0, 1, SYS_MMAP, 11, 12, _YIELD, 25, 28, 39, 98, 202, 228}
#: A burst ends after these seconds or this many traps. It is timed if it ran for this share without a trap.
_LENGTH, _MOST_TRAPS, _TIMED_SHARE = 4e-4, 24, 0.25
#: A thread that fills no log in this many seconds is taken to be asleep.
_TIMEOUT = 0.5


class Burst:
    def __init__(self, tracee: Tracee, thread: Thread, translation: BlockCounter) -> None:
        self._tracee, self._thread, self._translation = tracee, thread, translation
        self.registers = thread.registers()

    def enter(self, address: int) -> None:
        self.registers.rip = self._translation.copy_of(address)

    def run(self, seconds: float) -> int:
        """Resume the thread, and return why it stopped. After a trap, `registers.rip` is the trap's address."""
        out, written = self._translation.out, self._tracee.written
        self._tracee.write(out.start + written[self._translation], out.code[written[self._translation] :])
        written[self._translation] = len(out.code)
        self._thread.set_registers(self.registers)
        why = self._thread.run(seconds)
        self.registers = self._thread.registers()
        self.registers.rip -= why == signal.SIGTRAP
        return why

    @property
    def target(self) -> int | None:
        """The address that the current trap leads to, or None if it is not a branch to code that needs copying."""
        if self.registers.rip == self._translation.unknown_target:
            return self._tracee.word(self._translation.out.data + TARGET)
        return self._translation.exits.get(self.registers.rip)

    @property
    def system_call(self) -> int | None:
        return int(self.registers.rax) if self.registers.rip in self._translation.system_calls else None

    def follow(self, target: int) -> None:
        if self.registers.rip in self._translation.exits:
            self._tracee.write(self.registers.rip, self._translation.link(self.registers.rip))
        else:
            self._tracee.write(*self._translation.entry(target))
            self.registers = self._original_registers()
            self.enter(target)

    @property
    def has_room(self) -> bool:
        copied = self._translation
        return len(copied.blocks) < MOST_BLOCKS - 1 and len(copied.out.code) < CODE_BYTES - (1 << 20)

    def _original_registers(self) -> Registers:
        registers, out = self.registers, self._translation.out
        if origin := out.origins.get(registers.rip):
            for register in origin.borrowed:
                setattr(registers, _REGISTERS[register], self._tracee.word(out.data + 8 * SPARE.index(register)))
            registers.rip = self._tracee.word(out.data + TARGET) if origin.address is None else origin.address
        return registers

    def leave(self) -> None:
        """Return the thread to the original code, where an instruction that has faulted will fault again."""
        self._thread.set_registers(self._original_registers())


@contextmanager
def _burst(tracee: Tracee, thread: Thread, translation: BlockCounter) -> Iterator[Burst]:
    burst = Burst(tracee, thread, translation)
    try:
        if burst.has_room:
            burst.enter(burst.registers.rip)
        yield burst
    finally:
        burst.leave()


class BlockCounts(NamedTuple):
    blocks: NDArray[np.int64]
    """How often each block of the counting translation ran."""
    timed: NDArray[np.int64]
    seconds: float
    """`timed` has the counts of the stretches that ran undisturbed, and this is their CPU time."""
    is_waiting: bool


def count(tracee: Tracee, thread: Thread) -> BlockCounts:
    """Count blocks in a short burst. It ends early at a system call, a counted kernel, or a library that waits."""
    translation, is_waiting, seconds = tracee.counting, False, 0.0
    counts, timed = np.zeros((2, len(translation.blocks) + _MOST_TRAPS + 1), np.int64)
    counters = translation.out.data + COUNTERS
    with _burst(tracee, thread, translation) as burst:
        for _ in range(_MOST_TRAPS):
            if not burst.has_room:
                break
            start, why = cpu_nanoseconds(thread.number), burst.run(_LENGTH)
            ran = (cpu_nanoseconds(thread.number) - start) / 1e9
            before, counts = counts, np.frombuffer(tracee.read(counters, counts.nbytes), np.int64)
            if ran > _TIMED_SHARE * _LENGTH:
                timed, seconds = timed + counts - before, seconds + ran
            if why == signal.SIGTRAP and (target := burst.target) is not None:
                if (part := tracee.owner(target).part) in (KERNEL, WAITING):
                    is_waiting = part == WAITING
                    break
                burst.follow(target)
            elif why != INTERRUPTED or seconds:
                is_waiting = burst.system_call == _YIELD
                break
    tracee.write(counters, bytes(counts.nbytes))
    known = len(translation.blocks)
    pauses = sum(counts[k] for k in np.flatnonzero(counts) if translation.blocks[k].pauses)
    is_waiting = (is_waiting and not seconds) or 4 * pauses > counts.sum()
    return BlockCounts(counts[:known], timed[:known], seconds, is_waiting)


def log(tracee: Tracee, thread: Thread) -> Generator[NDArray[np.int64] | int | None, None, None]:
    """Log accesses until closed. Yields each full log, the number of each system call, and None at other traps."""
    translation = tracee.logging
    cursor = translation.out.data + CURSOR
    tracee.write(cursor, tracee.log)
    with _burst(tracee, thread, translation) as burst:
        while burst.has_room:
            why, call = burst.run(_TIMEOUT), burst.system_call
            if why == signal.SIGSEGV and burst.registers.rip in translation.appends:
                burst.registers.rcx = tracee.log
                tracee.write(cursor, tracee.log)
                yield np.frombuffer(tracee.read(tracee.log, LOG_BYTES), np.int64)
            elif why == signal.SIGTRAP and (target := burst.target) is not None:
                burst.follow(target)
                yield None
            elif why == signal.SIGTRAP and call in _HARMLESS:
                if call == SYS_MMAP and burst.registers.rdx & mmap.PROT_EXEC:
                    break
                burst.registers.rip += 1
                yield call
            else:
                break


def rest_of_log(tracee: Tracee) -> NDArray[np.int64]:
    end = tracee.word(tracee.logging.out.data + CURSOR)
    return np.frombuffer(tracee.read(tracee.log, end - tracee.log), np.int64)


def mix(translation: BlockCounter, counts: NDArray[np.int64]) -> Mix:
    """The micro-operations of a translation's blocks, given how often each ran."""
    ran = np.flatnonzero(counts)
    return np.asarray(counts[ran] @ np.array([translation.blocks[k].mix for k in ran]).reshape(-1, len(CLASSES)))
