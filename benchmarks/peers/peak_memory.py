"""A process's own peak memory. `ru_maxrss` will not do, since a process inherits it from the one that started it."""

from pathlib import Path


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
