"""The job's one energy meter, and its recorder if it has one."""

from functools import cache, partial
from typing import TYPE_CHECKING

from tricore import settings
from tricore.cluster import long_waits
from tricore.cluster.startup import whole_job
from tricore_instrumentation.record.job import Job
from tricore_instrumentation.sensors.energy import Energy, combine
from tricore_instrumentation.sensors.meter import Meter, Reading

if TYPE_CHECKING:
    from tricore_instrumentation.record.recorder import Recorder

meter: Meter | None = None
recorder: "Recorder | None" = None


@cache
def job() -> Job:
    """A rank that waits in one of its meetings is of as little use to the others as one that has ended."""
    return Job(whole_job(), settings.sensors(), meanwhile=partial(long_waits.listen, has_ended=True))


def start_meter() -> Meter:
    """Collective over the whole job."""
    global meter
    meter = meter or Meter(job(), settings.sensors(), settings.model_watts())
    return meter


def end_recording() -> None:
    """Collective over the whole job. What a command does to report a run is no part of it."""
    if recorder:
        recorder.close()


def energy(used: Reading, seconds: float | None = None) -> Energy:
    """Collective over the whole job. Each rank gives what its meter counted."""
    return combine(dict(enumerate(job().everyone(start_meter().account(used)))), seconds)
