"""Choose a grid's settings from its arguments, the environment and the tuned file, and broadcast rank 0's choice."""

import sys
import traceback
from collections.abc import Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

from tricore import settings, tuned
from tricore.cluster import world
from tricore.cluster.communicator import Communicator
from tricore.cluster.startup import whole_job
from tricore.knobs import ALL, Knobs
from tricore.runtime import run_description
from tricore_instrumentation.record import warning_log

#: The program's arguments that a trial of `tricore tune` has overridden, as (setting, file, line).
displaced: set[tuple[str, str, int]] = set()


@cache
def say(message: str) -> None:
    if world.rank() == 0:
        print(f"tricore: {message}", file=sys.stderr, flush=True)


def _warn(message: str) -> None:
    warning_log.warn(message, is_shown=world.rank() == 0)


def _tuned_entry() -> tuned.Entry | None:
    run, job = settings.run, whole_job()
    run.used = run.entry(job.size if job else 1)
    if run.used:
        say(f"using tuned settings from {run.file}, unless set otherwise: {run.used}.")
        run_description.note_tuned(run.tuning())
    elif run.entries:
        say(f"not using {run.file}: this program was tuned for other options, other ranks or another machine.")
    elif run.file and run.file.name != tuned.NAME and not run.file.exists():
        _warn(f"TRICORE_TUNED names {run.file}, which does not exist.")
    return run.used


def agreed(ranks: Communicator, strategy: str | None) -> tuple[Knobs, str]:
    """Broadcast rank 0's settings and strategy. Only rank 0 reads the tuned file, which other nodes may not see."""
    given, knobs = settings.strategy(strategy), settings.knobs(_tuned_entry() if ranks.rank == 0 else None)
    knobs, given = ranks.broadcast((knobs, given), "a new grid")
    requested = None if given == "auto" else given
    return knobs, (chosen(knobs, "strategy", requested) if strategy else knobs.get("strategy", requested)) or "auto"


def chosen(knobs: Knobs, setting: str, argument: Any, name: str = ALL, place: tuple[str, int] | None = None) -> Any:
    """A setting's value. If a trial overrides `argument`, note its `place`, by default the user's calling line."""
    value = knobs.get(setting, argument, name)
    if argument is not None and value != argument:
        engine = Path(__file__).parents[1]
        frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
        displaced.add((setting, *(place or next(at for at in frames if not Path(at[0]).is_relative_to(engine)))))
    return value


def topology(knobs: Knobs, argument: Sequence[int] | None, ndim: int, ranks: int) -> Sequence[int] | None:
    """The program's argument, which it may rely on; or else a topology from the settings, if that fits this grid."""
    parts: Sequence[int] | None = knobs.get("topology")
    if argument is not None or parts is None or len(parts) != ndim:
        return argument
    if prod(parts) != ranks:
        _warn(f"the topology {'x'.join(map(str, parts))} is not used for a grid on {ranks} rank(s).")
        return None
    return parts
