"""`make_profile`, which runs a command and assembles its profile."""

import os
import platform
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path

from tricore_instrumentation import extras
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.experiments.command_line import RunFailed
from tricore_instrumentation.experiments.runner import Runner
from tricore_instrumentation.profile.stored import Profile
from tricore_instrumentation.record.summary import SOLVE

METHODS = ("auto", "sample", "count")

Place = str | os.PathLike[str]


def _check(method: str, places: Sequence[Place]) -> None:
    if method not in METHODS:
        raise TricoreError(f"--method is {method!r}, but must be one of: {', '.join(METHODS)}.")
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise TricoreError(f"A profile needs Linux on x86-64, and this is {platform.system()} on {platform.machine()}.")
    extras.require("profile", "A profile")
    if method == "count" and not shutil.which("valgrind"):
        raise TricoreError("--method count needs Valgrind, and there is no `valgrind` on the PATH.")
    if missing := [place for place in places if not Path(place).exists()]:
        raise TricoreError(f"There is no {missing[0]} to read the source from.")


def make_profile(
    words: Sequence[str],
    *,
    method: str = "auto",
    region: str | None = None,
    sources: Sequence[Place] = (),
    trace: Place | None = None,
    quiet: bool = True,
    unprotected: bool = False,
) -> Profile:
    """Run a command twice, once timed and once sampled, and return its profile as data that suits JSON.

    `words` is an app or a script with its options, or any other command. `method` is "auto", "sample" or, for an
    executable, "count". `region` limits the profile to the regions of that name; an app's default is its solve.
    `sources` are the files or folders of its source, and `trace` is an executable's OTF2 trace. Unless `quiet`, the
    first run's output goes to standard error. What the runs write to files is discarded, unless `unprotected`.
    Raises `TricoreError` if the command cannot be profiled here, and `RunFailed` if a run fails.

    >>> make_profile(["cg", "--poisson", "64"])["mix"]["FpSIMD"]  # doctest: +SKIP
    """
    _check(method, sources)
    from tricore_instrumentation.profile import document, measured_runs
    from tricore_instrumentation.profile.program import parse
    from tricore_instrumentation.profile.sections import regions
    from tricore_instrumentation.reader.folder import read_record

    program = parse(words, entry_points(group="tricore.apps").names)
    if program.is_recorded and (trace or method == "count"):
        raise TricoreError(f"--trace and --method count are for executables. {program.name} is recorded and counted.")
    if region is not None and not program.is_recorded:
        raise TricoreError(f"--region is for apps and Python scripts. The regions of {program.name} are its functions.")
    scope = region if region is not None or program.file else SOLVE
    given = read_record(trace) if trace else None
    with Runner(unprotected) as runner:
        timed = measured_runs.timed(program, runner, quiet)
        runner.pass_on(timed.warnings if quiet else ())
        timed = timed._replace(record=given or timed.record)
        found = regions.of_record(timed.record, scope) if timed.record and program.is_recorded else []
        sampled = measured_runs.sampled(program, runner, scope, (found[0].seconds or 0) if found else timed.seconds)
        is_brief = sampled.bursts < document.FEW_BURSTS and not program.is_recorded
        if method == "count":
            sampled = measured_runs.counted(program, runner, sampled)
        elif method == "auto" and is_brief and shutil.which("valgrind"):
            with suppress(TricoreError, RunFailed):  # The few samples then stand, and a note says how few.
                sampled = measured_runs.counted(program, runner, sampled)
    found = found or regions.of_functions(sampled.table, timed.seconds, timed.record)
    profile = document.assemble(words, program, scope, timed, sampled, found, list(map(Path, sources)))
    return profile | {"notes": profile["notes"] + runner.notes(), "warnings": timed.warnings}
