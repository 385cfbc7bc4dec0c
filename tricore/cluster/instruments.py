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
    """The job, for the instrumentation. To other ranks' waits, a rank inside its collectives counts as ended."""
    return Job(whole_job(), settings.sensors(), meanwhile=partial(long_waits.listen, has_ended=True))


def start_meter() -> Meter:
    """Return the energy meter, started if need be. Collective over the whole job."""
    global meter
    meter = meter or Meter(job(), settings.sensors(), settings.model_watts())
    return meter


def end_recording() -> None:
    """Close the record, so that a command's own reporting is not part of it. Collective over the whole job."""
    if recorder:
        recorder.close()


def energy(used: Reading, seconds: float | None = None) -> Energy:
    """Combine what each rank's meter has counted. Collective over the whole job."""
    return combine(dict(enumerate(job().allgather(start_meter().account(used)))), seconds)
