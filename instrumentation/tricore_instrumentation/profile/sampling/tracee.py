"""A process that is being sampled: its memory, what its code belongs to, and the copies of that code."""

import mmap
import os
import re
from bisect import bisect
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from tricore_instrumentation.profile import agent
from tricore_instrumentation.profile.sampling import ptrace
from tricore_instrumentation.profile.sampling.ptrace import Thread
from tricore_instrumentation.profile.x86.counted_kernels import MAPPING
from tricore_instrumentation.profile.x86.elf import binary
from tricore_instrumentation.profile.x86.thread_translations import DATA_BYTES, SITE, AccessLogger, BlockCounter
from tricore_instrumentation.profile.x86.translation import PAGE

CODE_BYTES, LOG_BYTES = 64 << 20, 8 << 20
_AREA_BYTES = 2 * (DATA_BYTES + CODE_BYTES) + LOG_BYTES
SYS_MMAP, _MPROTECT, _MADVISE, _NO_RESERVE, _SYSCALL = 9, 10, 28, 0x4000, b"\x0f\x05"
LOW_HALF = (1 << 32) - 1

NATIVE, MATHS, INTERPRETER = "native", "maths", "interpreter"
KERNEL, WAITING, SETUP = "kernel", "waiting", "setup"
#: The kinds of code that bursts count.
SAMPLED = NATIVE, MATHS, INTERPRETER
#: The kind of code, by its file's name. MPI and OpenMP poll, so their instructions would only measure waiting.
_PARTS = {
    KERNEL: rf"memfd:{MAPPING}",
    WAITING: r"lib(mpi|pmi|open-pal|open-rte|fabric|uc[mpst]|psm|[gi]?omp|tbb)|mca_|(ompi_)?mpiexec|hydra",
    SETUP: r"libllvmlite|libLLVM|ld-|vgpreload",
    MATHS: r"libm(vec)?[-.]",
    INTERPRETER: r"(lib)?python\d",
}


@cache
def part_of(file: str) -> str:
    return next((part for part, pattern in _PARTS.items() if re.match(pattern, Path(file).name)), NATIVE)


class Owner(NamedTuple):
    """The kind of code at an address, and the kernel or function that it belongs to."""

    part: str
    name: str
    """A kernel's number, or a function's name in a program that has no regions."""


class _Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str


class Tracee:
    def __init__(self, number: int, words: int | None, names_functions: bool) -> None:
        """`number` is the process id, and `words` is the address of its agent's shared array, if it has one."""
        self.number, self._words, self._names_functions = number, words, names_functions
        self._sites: dict[int, int] = {}
        self._site_count = 0
        self._memory = os.open(f"/proc/{number}/mem", os.O_RDWR)
        self._mappings: list[_Mapping] = []
        self._owners: dict[int, Owner] = {}
        #: The contents of the pages that code was copied from, to detect when that code changes.
        self._sources: dict[int, bytes] = {}
        self._area = 0

    def close(self) -> None:
        os.close(self._memory)
        self._memory = -1

    @property
    def files(self) -> set[str]:
        return {mapping.path for mapping in self._mappings}

    def read(self, address: int, size: int) -> bytes:
        """After the process has ended, or replaced its program, this raises ProcessLookupError."""
        if not (found := os.pread(self._memory, size, address)) and size:
            raise ProcessLookupError(self.number)
        return found

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def write(self, address: int, content: bytes | bytearray | int) -> None:
        os.pwrite(self._memory, content.to_bytes(8, "little") if isinstance(content, int) else content, address)

    def _agents(self, word: int) -> int:
        return self.word((self._words or 0) + 8 * word)

    def pointer(self) -> int:
        """The low half of the address of the site that the main thread is in, which identifies that site."""
        return self.word(self._agents(agent.POINTER)) & LOW_HALF if self._words else 0

    def site(self, pointer: int) -> int:
        """The site's number, or -1 if it is outside the scope. A program without an agent has only site 0."""
        if self._words and pointer not in self._sites and (count := self._agents(agent.COUNT)) > self._site_count:
            addresses = memoryview(self.read(self._words + 8 * agent.SITES, 8 * count)).cast("Q")
            self._sites, self._site_count = {at & LOW_HALF: k for k, at in enumerate(addresses) if at}, count
        return self._sites.get(pointer, -1) if self._words else 0

    @property
    def was_tricore_at_work(self) -> bool:
        return bool(self._words and self._agents(agent.ANSWER))

    def ask(self, question: int) -> int:
        """Have the agent note whether tricore is at work. Returns the question's number, or 0 if there is no agent."""
        if not self._words:
            return 0
        self.write(self._words + 8 * agent.ASKED, question)
        ptrace.signal_main_thread(self.number, agent.QUESTION)
        return question

    def _code(self, address: int, size: int) -> bytes:
        """Read up to `size` bytes of code, as far as the executable mapping goes."""
        first, code, end = address - address % PAGE, b"", self._mapping(address).end
        for page in range(first, min(address + size, end), PAGE):
            with suppress(OSError, OverflowError):
                code += self._sources.get(page) or self._sources.setdefault(page, self.read(page, PAGE))
        return code[address - first : address - first + size]

    def _mapping(self, address: int, may_reread: bool = True) -> _Mapping:
        index = bisect(self._mappings, address, key=lambda mapping: mapping.start)
        if index and address < self._mappings[index - 1].end:
            return self._mappings[index - 1]
        if not may_reread:
            return _Mapping(0, 0, 0, "")
        text = Path(f"/proc/{self.number}/maps").read_text(errors="surrogateescape")
        rows = re.findall(r"^(\w+)-(\w+) ..x. (\w+) \S+ \d+ *(.*)", text, re.M)
        self._mappings = [_Mapping(int(lo, 16), int(hi, 16), int(at, 16), path) for lo, hi, at, path in rows]
        return self._mapping(address, may_reread=False)

    def owner(self, address: int) -> Owner:
        if address not in self._owners:
            start, _, offset, path = self._mapping(address)
            part, name = part_of(path), path.partition(MAPPING)[2].partition(" ")[0]
            if self._names_functions and part in SAMPLED:
                name = binary(path).function(binary(path).address(address - start + offset))
            self._owners[address] = Owner(part, name)
        return self._owners[address]

    @cached_property
    def can_be_steered(self) -> bool:
        """Whether bursts are safe. A shadow stack would reject a copied return, and 32-bit code is not decoded."""
        has_shadow = re.search(r"Thread_features:.*shstk", Path(f"/proc/{self.number}/status").read_text("latin-1"))
        with Path(f"/proc/{self.number}/exe").open("rb") as program:
            return not has_shadow and program.read(5) == b"\x7fELF\x02"

    def prepare(self, thread: Thread) -> None:
        """Map memory for the copies in the process, or discard the copies if the original code has changed."""
        if self._area and all(map(self._is_unchanged, self._sources)):
            return
        self._mappings, self._owners, self._sources = [], {}, {}
        self._mapping(0)
        instruction = self._system_call()
        if self._area:
            thread.call(instruction, _MADVISE, self._area, _AREA_BYTES, mmap.MADV_DONTNEED)
        else:
            rights = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
            kind = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE
            area = thread.call(instruction, SYS_MMAP, 0, _AREA_BYTES + PAGE, rights, kind, -1, 0)
            thread.call(instruction, _MPROTECT, area + _AREA_BYTES, PAGE, 0)
            self._area = area
        second = self._area + DATA_BYTES + CODE_BYTES
        self.log = self._area + _AREA_BYTES - LOG_BYTES
        site = self._agents(agent.POINTER) if self._words else second + SITE
        self.counting = BlockCounter(self._code, self._area)
        self.logging = AccessLogger(self._code, second, site, lambda at: MAPPING in self._mapping(at, False).path)
        #: How many bytes of each translation's code have been written into the process.
        self.written = {self.counting: 0, self.logging: 0}

    def _is_unchanged(self, page: int) -> bool:
        try:
            return self.read(page, PAGE) == self._sources[page]
        except OSError:
            return False

    def _system_call(self) -> int:
        for start, end, *_ in sorted(self._mappings, key=lambda mapping: mapping.path != "[vdso]"):
            if start < 1 << 63 and (offset := self.read(start, min(end - start, 1 << 21)).find(_SYSCALL)) >= 0:
                return start + offset
        raise ProcessLookupError(self.number)
