"""The command that is profiled: what kind it is, and running it under watch."""

import os
import re
import resource
import select
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from time import monotonic
from typing import NamedTuple

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.runs import Command, RunFailed

_LAUNCHERS = re.compile(r"mpiexec.*|mpirun.*|srun|aprun|jsrun|env|nice|numactl|taskset|timeout")
_TRICORE, _SHOWN_BYTES = ("-P", "-m", "tricore"), 4000
#: Looks at a process's memory that it takes to trust its peak.
_FEWEST_LOOKS = 3


class Program(NamedTuple):
    name: str
    words: tuple[str, ...]
    file: Path | None
    """The script or the executable. An app has none."""
    is_recorded: bool


def _is_this_python(word: str) -> bool:
    found = re.fullmatch(r"python[\d.]*", Path(word).name) and shutil.which(word)
    return bool(found) and Path(str(found)).absolute().parent.samefile(Path(sys.executable).parent)


def parse(words: Sequence[str], apps: Collection[str]) -> Program:
    """An app or a script, as `measure` takes them; `python SCRIPT` in this environment; or any other command."""
    if not words:
        raise TricoreError("After --, give a command, as in `-- wave -n 2`, `-- heat.py` or `-- ./a.out`.")
    ours = (*apps, "run")
    for k, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=True)):
        is_ours = (
            following in ours if Path(word).name == "tricore" else not k and (word in ours or word.endswith(".py"))
        )
        if is_ours:
            command = Command.parse(words, apps)
            if command.has("--record", "--record-mode"):
                raise TricoreError("A profile makes its own record. Leave out --record and --record-mode.")
            start = command.launcher if command.launcher not in ((), ("tricore",)) else (sys.executable, *_TRICORE)
            file = Path(command.script[0]) if command.script else None
            return Program(file.name if file else command.job[0], (*start, *command.job, *command.script), file, True)
        script = next((j for j in range(k + 1, len(words)) if not re.fullmatch(r"-[uBOsq]+", words[j])), 0)
        if script and _is_this_python(word) and Path(words[script]).is_file():
            file = Path(words[script])
            return Program(file.name, (*words[:script], *_TRICORE, "run", *words[script:]), file, True)
    programs = (shutil.which(word) for word in words if not _LAUNCHERS.fullmatch(Path(word).name))
    if not shutil.which(words[0]):
        hint = f" Did you mean ./{words[0]}?" if shutil.which(f"./{words[0]}") else ""
        raise TricoreError(f"{words[0]} is not an app ({', '.join(sorted(apps))}), a script or a program.{hint}")
    file = Path(next(filter(None, programs), words[0]))
    return Program(file.name, tuple(words), file, False)


def family(process: int) -> dict[int, int]:
    """It and its descendants, each with its parent, which comes before it."""
    parents, waiting = {process: 0}, [process]
    while waiting:
        with suppress(OSError):
            for thread in Path(f"/proc/{(parent := waiting.pop())}/task").iterdir():
                children = [int(child) for child in (thread / "children").read_bytes().split()]
                parents |= dict.fromkeys(children, parent)
                waiting += children
    return parents


@contextmanager
def _rewound_input() -> Iterator[int]:
    """Each run must read the same, so only a file can be its standard input."""
    start = None
    with suppress(OSError):
        start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(os.fstat(0).st_mode) else None
    yield subprocess.DEVNULL if start is None else 0
    if start is not None:
        os.lseek(0, start, os.SEEK_SET)


def run(words: Sequence[str], settings: Mapping[str, str], watch: Callable[[int], float], is_quiet: bool) -> float:
    """Returns its seconds. `watch` gets the process's number, and says how long to wait until it is called again."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TRICORE_RECORD")}
    with TemporaryFile() as log, _rewound_input() as source:
        try:
            output = log if is_quiet else 2
            job = subprocess.Popen(words, stdin=source, stdout=output, stderr=output, env=environment | {**settings})
        except OSError as error:
            raise TricoreError(f"Cannot start {words[0]}: {error.strerror}.") from None
        start, end = monotonic(), os.pidfd_open(job.pid)
        try:
            while not select.select([end], [], [], watch(job.pid))[0]:
                pass
        except BaseException:
            for process in family(job.pid):
                with suppress(OSError):
                    os.kill(process, signal.SIGKILL)
            raise
        finally:
            seconds, status = monotonic() - start, job.wait()
            os.close(end)
        if status:
            log.seek(max(0, log.tell() - _SHOWN_BYTES))
            ending = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            shown = shlex.join(words).replace(shlex.join((sys.executable, *_TRICORE)), "tricore")
            raise RunFailed(f"`{shown}` {ending}.\n{log.read().decode(errors='replace')}".strip(), status)
    return seconds


class Peak:
    """Watches the resident memory of a job's processes."""

    def __init__(self) -> None:
        self._most, self._looks, self._start = 0, 0, monotonic()
        self._before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss

    def __call__(self, job: int) -> float:
        total = 0
        for process in family(job):
            with suppress(OSError):
                total += sum(map(int, re.findall(rb"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_bytes())))
        self._most, self._looks = max(self._most, total), self._looks + 1
        return min(0.05, max(0.001, (monotonic() - self._start) / 30))

    def bytes(self) -> int | None:
        """Linux's own peak misses no moment, but counts this process's memory too, which a child starts with."""
        own, children = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        exact = children if children > max(own, self._before) else 0
        return 1024 * max(exact, self._most) if exact or self._looks >= _FEWEST_LOOKS else None
