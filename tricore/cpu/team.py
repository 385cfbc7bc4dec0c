"""The process's one team of threads. The thread that calls is its first member."""

import atexit
import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from tricore.compiler.cache import emitted
from tricore.compiler.llvm.jit import Library
from tricore.compiler.llvm.target import host
from tricore.cpu import driver
from tricore.cpu.driver import TeamRow
from tricore.cpu.memory import words
from tricore.machine import Core


class Team:
    def __init__(self) -> None:
        self._library = Library(emitted(("driver", host()), lambda: driver.emit(host())))
        word = ctypes.c_int64
        self._lead = ctypes.CFUNCTYPE(None, word, word, word)(self._library.address("lead"))
        self._serve = ctypes.CFUNCTYPE(None, word, word)(self._library.address("serve"))
        self._begin()
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._state = words(TeamRow.SIZE)
        self._address = self._state.ctypes.data
        self._state[[TeamRow.WAKE_READER, TeamRow.WAKE_WRITER]] = os.pipe()
        self._workers: list[threading.Thread] = []
        self._leading = threading.Lock()

    def _end(self) -> None:
        """Stop the workers before their machine code is unloaded."""
        self._state[TeamRow.STOP] = 1
        os.write(int(self._state[TeamRow.WAKE_WRITER]), bytes(len(self._workers)))
        for worker in self._workers:
            worker.join()

    def grow(self, threads: int, cores: Sequence[Core]) -> None:
        """Start workers until the team has `threads` members. If cores are given, new thread k is pinned to core k."""
        with self._leading:
            for number in range(len(self._workers) + 1, threads):
                arguments = (number, cores[number] if cores else ())
                worker = threading.Thread(target=self._work, args=arguments, name=f"tricore-{number}", daemon=True)
                worker.start()
                self._workers.append(worker)

    def _work(self, number: int, core: Core) -> None:
        if core:
            with suppress(AttributeError, OSError):  # Not every system has affinities.
                os.sched_setaffinity(0, core)
        self._serve(self._address, number)

    def run(self, sweep: int, nanoseconds: int) -> None:
        with self._leading:
            self._lead(self._address, sweep, nanoseconds)


@cache
def team() -> Team:
    return Team()
