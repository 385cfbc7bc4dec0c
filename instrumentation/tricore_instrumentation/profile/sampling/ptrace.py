"""Stop and steer one thread of a process that this one started. Linux on x86-64."""

import ctypes
import os
import signal
import struct
from contextlib import suppress
from math import inf
from pathlib import Path
from time import monotonic, sleep

_CONTINUE, _STEP, _GET_REGISTERS, _SET_REGISTERS, _DETACH = 7, 9, 12, 13, 17
_SEIZE, _INTERRUPT, _PEEK_SIGNALS, _GET_MASK, _SET_MASK = 0x4206, 0x4207, 0x4209, 0x420A, 0x420B
#: If the profiler dies, a thread that is running copied code must not go on without it.
_KILL_ON_EXIT = 1 << 20
_ALL_CHILDREN, _TGKILL = 0x40000000, 234
#: Signals that an instruction raises. Linux would forget the program's handler of one that was blocked.
FAULTS = {signal.SIGTRAP, signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGSYS}
#: What `run` returns when the time is up.
INTERRUPTED = 0
_SIGINFO_BYTES, _MOST_PENDING, _LONG = 128, 32, 0.005

_library = ctypes.CDLL(None, use_errno=True)
_NAMES = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi system_call rip cs flags rsp ss fs_base gs_base "
    "ds es fs gs"
)


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in _NAMES.split()]


def cpu_nanoseconds(thread: int) -> int:
    """A thread's CPU time. It is exact only while the thread is not running."""
    return int(Path(f"/proc/{thread}/schedstat").read_bytes().split()[0])


def state(thread: int) -> str:
    """A thread's state in /proc: R while it is runnable, and Z once it has ended."""
    return Path(f"/proc/{thread}/stat").read_text("latin-1").rpartition(") ")[2][:1]


class Thread:
    """A traced thread. It gets no signals until `release`. Once it has ended, methods raise ProcessLookupError."""

    def __init__(self, process: int, number: int) -> None:
        self.process, self.number = process, number
        self._mask: ctypes.c_uint64 | None = None
        self._pending, self._has_run = 0, False
        self._request(_SEIZE, 0, _KILL_ON_EXIT)

    def _request(self, request: int, address: object = 0, data: object = 0) -> int:
        arguments = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in (self.number, address, data))
        if (result := _library.ptrace(request, *arguments)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(result)

    def _wait(self, seconds: float = inf) -> int | None:
        """Return why the thread stopped, or None on timeout. It polls, as a main thread's end is reported late."""
        start, looking = monotonic(), os.WEXITED | os.WSTOPPED | os.WNOHANG | os.WNOWAIT | _ALL_CHILDREN
        while not (event := os.waitid(os.P_PID, self.number, looking)):
            if (waited := monotonic() - start) > seconds:
                return None
            if waited > _LONG and state(self.number) == "Z":
                break
            sleep(min(waited / 8, _LONG))
        if not event or event.si_code != os.CLD_TRAPPED:
            raise ProcessLookupError(self.number)
        status = os.waitpid(self.number, _ALL_CHILDREN)[1]
        why = INTERRUPTED if status >> 16 else os.WSTOPSIG(status)
        if why and not (self._has_run and why in FAULTS):  # The signal is the program's, so deliver it on release.
            self._pending = why
        return why

    def stop(self) -> int | None:
        self._request(_INTERRUPT)
        return self._wait()

    @property
    def is_steerable(self) -> bool:
        """Whether it stopped in its own code: not in a system call, nor on its way to a signal's handler."""
        return not self._pending and self.registers().system_call < 0 and not self._has_fault_pending()

    def registers(self) -> Registers:
        self._request(_GET_REGISTERS, 0, ctypes.byref(found := Registers()))
        return found

    def set_registers(self, registers: Registers) -> None:
        self._request(_SET_REGISTERS, 0, ctypes.byref(registers))

    def _has_fault_pending(self) -> bool:
        signals = ctypes.create_string_buffer(_SIGINFO_BYTES * _MOST_PENDING)
        count = self._request(_PEEK_SIGNALS, struct.pack("QIi", 0, 0, _MOST_PENDING), signals)
        return any(struct.unpack_from("i", signals, _SIGINFO_BYTES * k)[0] in FAULTS for k in range(count))

    def run(self, seconds: float, request: int = _CONTINUE) -> int:
        """Resume the thread. Returns the signal that stopped it, or INTERRUPTED. A fault is not delivered to it."""
        if self._mask is None:
            self._request(_GET_MASK, 8, ctypes.byref(mask := ctypes.c_uint64()))
            self._mask = mask
            self._request(_SET_MASK, 8, ctypes.byref(ctypes.c_uint64(~sum(1 << (fault - 1) for fault in FAULTS))))
        deadline, why, self._has_run = monotonic() + seconds, None, True
        try:
            while why is None or (not why and monotonic() < deadline):  # An earlier interruption may come only now.
                self._request(request)
                why = self._wait(deadline - monotonic())
                why = self.stop() if why is None else why
            while why == INTERRUPTED and self._has_fault_pending():  # The interruption has overtaken a trap.
                self._request(_CONTINUE)
                why = self._wait()
        except KeyboardInterrupt:
            os.kill(self.process, signal.SIGKILL)
            raise
        return why or INTERRUPTED

    def call(self, instruction: int, number: int, *arguments: int) -> int:
        """Make the thread issue a system call, using the SYSCALL instruction at the address `instruction`."""
        before, during = self.registers(), self.registers()
        during.rip, during.rax = instruction, number
        for name, value in zip(("rdi", "rsi", "rdx", "r10", "r8", "r9"), arguments, strict=False):
            setattr(during, name, value)
        self.set_registers(during)
        why, result = self.run(10, _STEP), int(self.registers().rax)
        self.set_registers(before)
        if why != signal.SIGTRAP or result < 0:
            raise OSError(-result, os.strerror(-result) if result < 0 else "A system call was interrupted")
        return result

    def release(self, is_our_child: bool) -> None:
        """Detach. Release a process's main thread last. Our child's exit status is left for the runner to collect."""
        try:
            if self._mask is not None:
                self._request(_SET_MASK, 8, ctypes.byref(self._mask))
            self._request(_DETACH, 0, self._pending)
        except ProcessLookupError:  # It is dying, and its process cannot end until its tracer has seen that.
            with suppress(OSError):
                if not is_our_child:
                    os.waitpid(self.number, _ALL_CHILDREN)


def signal_main_thread(process: int, number: int) -> None:
    _library.syscall(_TGKILL, process, process, number)
