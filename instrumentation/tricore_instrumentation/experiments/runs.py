"""A tricore command line that can be varied, and what one run of it gives."""

import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tricore_instrumentation.errors import TricoreError

#: Flags that `tricore run` takes before the script's name.
_JOB_FLAGS = ("ranks", "threads", "device", "strategy", "model-watts", "record", "record-mode")
_TIME_TO_END = 10
#: With this variable set, any run ends by measuring its devices' peak.
WITH_PEAK = "TRICORE_WITH_PEAK"


class RunFailed(Exception):
    """The command gave its own message, and this status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def _finished(words: list[str], environment: dict[str, str], limit: float | None) -> subprocess.CompletedProcess[str]:
    """However this ends, the job's ranks have ended too, since they hold its pipes."""
    pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, env=environment, text=True, errors="replace", **pipes) as job:
        try:
            output, errors = job.communicate(timeout=limit)
        except BaseException:
            for stop in (job.terminate, job.kill):  # A launcher passes the first on.
                stop()
                with suppress(subprocess.TimeoutExpired):
                    job.communicate(timeout=_TIME_TO_END)
                    break
            raise
    return subprocess.CompletedProcess(words, job.returncode, output, errors)


@dataclass(frozen=True)
class Command:
    launcher: tuple[str, ...]
    """Whatever the user put before the app's name, up to the word `tricore`."""
    job: tuple[str, ...]
    """The app and its options; or `run` and its own."""
    script: tuple[str, ...] = ()

    @staticmethod
    def parse(words: Sequence[str], apps: Collection[str]) -> "Command":
        """From `APP…`, `SCRIPT…` or `run … SCRIPT…`, perhaps after a launcher and `tricore`."""
        is_bare = not words or words[0] in (*apps, "run") or words[0].endswith(".py")
        start = 0 if is_bare else next((k + 1 for k, word in enumerate(words) if Path(word).name == "tricore"), 0)
        launcher, rest = tuple(words[:start]), tuple(words[start:])
        if rest and rest[0] in apps:
            return Command(launcher, rest)
        rest = rest if rest[:1] == ("run",) else ("run", *rest)
        script = next((k for k, word in enumerate(rest) if k and (word.endswith(".py") or Path(word).is_file())), 0)
        if not script or (script > 1 and not rest[1].startswith("-")):
            raise TricoreError(
                f"After --, give an app ({', '.join(sorted(apps))}) or a script, as in `-- wave -n 2` or "
                f"`-- run -n 2 heat.py`{f', and not `{shlex.join(words)}`' if words else ''}."
            )
        return Command(launcher, rest[:script], rest[script:])

    def has(self, *flags: str) -> bool:
        return any(word.partition("=")[0] in flags or word[:2] in flags for word in self.job)

    def with_setting(self, key: str, value: str) -> "Command":
        """`{key}` in the command is replaced. Otherwise `--key value` is added, and wins over an earlier one."""
        parts = (self.launcher, self.job, self.script)
        if any(f"{{{key}}}" in word for part in parts for word in part):
            return Command(*(tuple(word.replace(f"{{{key}}}", value) for word in part) for part in parts))
        added = (f"--{key}", value.replace("x", ",") if re.fullmatch(r"\d+(x\d+)+", value) else value)
        if self.script and key not in _JOB_FLAGS:
            return replace(self, script=self.script + added)
        return replace(self, job=self.job + added)

    def __str__(self) -> str:
        return shlex.join([*(self.launcher or ["tricore"]), *self.job, *self.script])

    def run(self, environment: Mapping[str, str] | None = None, limit: float | None = None) -> dict[str, Any]:
        """What it prints with --json. It is stopped after `limit` seconds."""
        start = self.launcher if self.launcher not in ((), ("tricore",)) else (sys.executable, "-P", "-m", "tricore")
        inherited = {name: value for name, value in os.environ.items() if name != "TRICORE_RECORD"}
        try:
            job = _finished([*start, *self.job, "--json", *self.script], inherited | {**(environment or {})}, limit)
        except subprocess.TimeoutExpired:
            raise RunFailed(f"`{self}` failed:\nIt was stopped after {limit:.0f} s.", 1) from None
        except OSError as error:
            raise TricoreError(f"Cannot start {start[0]}: {error.strerror}.") from None
        lines = [line for line in job.stdout.splitlines() if line.startswith("{")]  # A launcher may add its own.
        if job.returncode or not lines:
            raise RunFailed(f"`{self}` failed:\n{job.stderr.strip() or job.stdout.strip()}", job.returncode)
        result: dict[str, Any] = json.loads(lines[-1])
        return result
