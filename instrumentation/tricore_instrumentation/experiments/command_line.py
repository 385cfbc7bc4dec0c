"""Parse a tricore command line, vary its settings, and tell whether it may write the user's files."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tricore_instrumentation.errors import TricoreError

#: Flags that `tricore run` takes before the script's name.
_JOB_FLAGS = ("ranks", "threads", "device", "strategy", "model-watts", "record", "record-mode")
_LAUNCHERS = re.compile(r"mpiexec.*|mpirun.*|srun|aprun|jsrun|ibrun|ssh|env|nice|numactl|taskset|timeout")
TRICORE = ("-P", "-m", "tricore")
#: If this variable is set, a run ends by measuring the peak flop rate of its devices.
WITH_PEAK = "TRICORE_WITH_PEAK"
#: This variable holds the path of the sandbox's gate. Its prefix makes Open MPI pass it to other nodes.
SANDBOX = "OMPI_TRICORE_SANDBOX"
_TAKE_JOB_FILES = ("invert", "migrate", "wave")
BUNDLED_APPS = ("cg", "laplace", "matmul", "mhd", *_TAKE_JOB_FILES)
#: The bundled apps' outputs. Each is both a flag and a key in a job file.
_OUTPUTS = ("output", "plot", "animation", "snapshots", "checkpoint", "record")
#: These flags of the seismic apps name inputs. Any other file on their command lines is taken for a job file.
_INPUTS = {"vp", "rho", "epsilon", "delta", "theta", "phi"}
_INPUTS |= {"sources", "receivers", "streamer", "geometry", "wavelet", "data"}
_OUTPUT_KEY = re.compile(rf"(?i)(?!\s*#).*\b({'|'.join(_OUTPUTS)})\b".encode())
_LARGEST_JOB_FILE = 1 << 24


class RunFailed(Exception):
    """A run of the user's command failed. The message quotes its output, and `status` is its exit status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Invocation(NamedTuple):
    words: tuple[str, ...]
    name: str
    """The command as the user typed it, for messages."""
    program: int = 0
    """The index of the word that names the program. Any words before it are a launcher's."""
    may_write: bool = True
    """False only where it is certain that the command writes none of the user's files."""


def is_python(word: str) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", Path(word).name))


def is_launcher(word: str) -> bool:
    return bool(_LAUNCHERS.fullmatch(Path(word).name))


def _is_program(word: str, before: str) -> bool:
    return before == "-m" or word.endswith(".py") or Path(word).is_file()


def _mentions_output(job_file: str) -> bool:
    """Search a job file for output keys. They are ASCII, so dropping zero bytes covers UTF-16 and UTF-32 too."""
    with Path(job_file).open("rb") as file:
        return any(map(_OUTPUT_KEY.match, file.read(_LARGEST_JOB_FILE).replace(b"\0", b"").splitlines()))


def names_outputs(job: Sequence[str]) -> bool:
    """Whether an app, given with its options, is told to write a file: by a flag, or by a job file."""
    if any(word.partition("=")[0] == f"--{name}" for word in job for name in _OUTPUTS):
        return True
    others = (word for before, word in pairwise(job) if before.removeprefix("--") not in _INPUTS)
    files = (word for word in others if os.access(word, os.R_OK) and Path(word).is_file())
    return job[0] in _TAKE_JOB_FILES and any(map(_mentions_output, files))


@dataclass(frozen=True)
class Command:
    launcher: tuple[str, ...]
    """Whatever the user put before the app's name, up to the word `tricore`."""
    job: tuple[str, ...]
    """The app and its options, or `run` and the options that precede the script."""
    script: tuple[str, ...] = ()

    @staticmethod
    def parse(words: Sequence[str], apps: Collection[str]) -> "Command":
        """Parse `APP…`, `SCRIPT…` or `run … SCRIPT…`, which may follow a launcher. `-m NAME` counts as a script."""
        is_bare = not words or words[0] in (*apps, "run", "-m") or words[0].endswith(".py")
        start = 0 if is_bare else next((k + 1 for k, word in enumerate(words) if Path(word).name == "tricore"), 0)
        launcher, rest = tuple(words[:start]), tuple(words[start:])
        if rest and rest[0] in apps:
            return Command(launcher, rest)
        rest = rest if rest[:1] == ("run",) else ("run", *rest)
        script = next((k for k, word in enumerate(rest) if k and _is_program(word, rest[k - 1])), 0)
        if not script or (script > 1 and not rest[1].startswith("-")):
            raise TricoreError(
                f"After --, give an app ({', '.join(sorted(apps))}) or a script, as in `-- wave -n 2` or "
                f"`-- run -n 2 heat.py`{f', and not `{shlex.join(words)}`' if words else ''}."
            )
        return Command(launcher, rest[:script], rest[script:])

    def has(self, *flags: str) -> bool:
        return any(word.partition("=")[0] in flags or word[:2] in flags for word in self.job)

    def with_setting(self, key: str, value: str) -> "Command":
        """Replace `{key}` in the command or, if there is none, append `--key value`, which overrides an earlier one."""
        parts = (self.launcher, self.job, self.script)
        if any(f"{{{key}}}" in word for part in parts for word in part):
            return Command(*(tuple(word.replace(f"{{{key}}}", value) for word in part) for part in parts))
        added = (f"--{key}", value.replace("x", ",") if re.fullmatch(r"\d+(x\d+)+", value) else value)
        if self.script and key not in _JOB_FLAGS:
            return replace(self, script=self.script + added)
        return replace(self, job=self.job + added)

    @property
    def may_write(self) -> bool:
        """Only bundled apps are known to write nothing. A script, another app or a wrapper could write anything."""
        wrappers = [word for word in self.launcher[:-1] if shutil.which(word) and not is_launcher(word)]
        return self.job[0] not in BUNDLED_APPS or names_outputs(self.job) or not all(map(is_python, wrappers))

    def __str__(self) -> str:
        return shlex.join([*(self.launcher or ["tricore"]), *self.job, *self.script])

    def invocation(self, *flags: str) -> Invocation:
        """The words that start this command, with `flags` added to the job's options."""
        start = self.launcher if self.launcher not in ((), ("tricore",)) else (sys.executable, *TRICORE)
        program = len(start) - 1
        if program and (start[program - 1] == "-m" or is_python(start[program - 1])):
            program = max((k for k, word in enumerate(start) if is_python(word)), default=0)
        return Invocation((*start, *self.job, *flags, *self.script), str(self), program, self.may_write)
