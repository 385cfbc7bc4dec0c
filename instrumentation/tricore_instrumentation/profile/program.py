"""The command that is profiled: what kind it is, and how much memory it takes."""

import re
import resource
import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import TRICORE, Command, Invocation, is_launcher, is_python
from tricore_instrumentation.experiments.runner import descendants

#: The fewest polls of a job's memory from which its peak is trusted.
_FEWEST_LOOKS = 3


class Program(NamedTuple):
    name: str
    invocation: Invocation
    file: Path | None
    """The script, the module's name or the executable. An app has none."""
    is_recorded: bool


def _is_this_python(word: str) -> bool:
    found = is_python(word) and shutil.which(word)
    return bool(found) and Path(str(found)).absolute().parent.samefile(Path(sys.executable).parent)


def _program_index(words: Sequence[str]) -> int:
    """Find the program among a launcher's words. An option's value, as in `-p batch`, may name a program too."""
    found = [k for k, word in enumerate(words) if shutil.which(word) and not is_launcher(word)]
    if not found:
        raise TricoreError(f"`{shlex.join(words)}` names no program that is on this machine. Give its path.")
    return next((k for k in found if not k or "/" in words[k] or not words[k - 1].startswith("-")), found[0])


def parse(words: Sequence[str], apps: Collection[str]) -> Program:
    """Recognise an app or a script, `python SCRIPT` in this environment, or any other command."""
    if not words:
        raise TricoreError("After --, give a command, as in `-- wave -n 2`, `-- heat.py` or `-- ./a.out`.")
    ours = (*apps, "run")
    for k, (word, following) in enumerate(zip(words, [*words[1:], ""], strict=True)):
        is_bare = k == 0 and (word in (*ours, "-m") or word.endswith(".py"))
        if following in ours if Path(word).name == "tricore" else is_bare:
            command = Command.parse(words, apps)
            if command.has("--record", "--record-mode"):
                raise TricoreError("A profile makes its own record. Leave out --record and --record-mode.")
            file = Path(command.script[0]) if command.script else None
            return Program(file.name if file else command.job[0], command.invocation(), file, True)
        script = next((j for j in range(k + 1, len(words)) if not re.fullmatch(r"-[uBOsq]+", words[j])), 0)
        if script and _is_this_python(word) and Path(words[script]).is_file():
            file = Path(words[script])
            recorded = (*words[:script], *TRICORE, "run", *words[script:])
            return Program(file.name, Invocation(recorded, shlex.join(words), k), file, True)
    if not shutil.which(words[0]):
        hint = f" Did you mean ./{words[0]}?" if shutil.which(f"./{words[0]}") else ""
        raise TricoreError(f"{words[0]} is not an app ({', '.join(sorted(apps))}), a script or a program.{hint}")
    file = Path(str(shutil.which(words[index := _program_index(words)])))
    return Program(file.name, Invocation(tuple(words), shlex.join(words), index), file, False)


class PeakMemory:
    """A `Watch` that polls the resident memory of a job's processes."""

    def __init__(self) -> None:
        self._most, self._looks, self._start = 0, 0, monotonic()
        self._before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss

    def __call__(self, job: int) -> float:
        total = 0
        for process in descendants(job):
            with suppress(OSError):
                total += sum(map(int, re.findall(rb"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_bytes())))
        self._most, self._looks = max(self._most, total), self._looks + 1
        return min(0.05, max(0.001, (monotonic() - self._start) / 30))

    def bytes(self) -> int | None:
        """The peak. getrusage misses no moment, but is used only above our own size, which a forked child inherits."""
        ours, children = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        exact = children if children > max(ours, self._before) else 0
        return 1024 * max(exact, self._most) if exact or self._looks >= _FEWEST_LOOKS else None
