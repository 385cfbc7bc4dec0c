"""Linux's `perf_event_open`."""

import ctypes
import errno
import os
import platform
import struct
import sys

HARDWARE, SOFTWARE, CACHE = 0, 1, 3
_SYSTEM_CALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
#: The first version of perf_event_attr: type, size, config, sample_period, sample_type, read_format, flags, and more.
_ATTRIBUTES = struct.Struct("IIQQQQQ16x")
_WITH_TIMES, _USER_ONLY, _CLOSE_ON_EXEC = 0b11, 0b1100000, 8


def open_event(type: int, config: int, *, thread: int = -1, cpu: int = -1) -> int:
    """Open an event, and return its file descriptor. A thread's event counts only user space, to need no privilege."""
    if sys.platform != "linux" or platform.machine() not in _SYSTEM_CALL:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    attributes = _ATTRIBUTES.pack(type, _ATTRIBUTES.size, config, 0, 0, _WITH_TIMES, _USER_ONLY * (thread >= 0))
    number, *others = map(ctypes.c_long, (_SYSTEM_CALL[platform.machine()], thread, cpu, -1, _CLOSE_ON_EXEC))
    libc = ctypes.CDLL(None, use_errno=True)
    descriptor: int = libc.syscall(number, ctypes.create_string_buffer(attributes), *others)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def read_event(descriptor: int) -> float:
    """The count so far. If the kernel multiplexes the event with others, it is scaled to the whole time."""
    value, enabled, running = struct.unpack("QQQ", os.read(descriptor, 24))
    return float(value * enabled / running) if running else 0.0
