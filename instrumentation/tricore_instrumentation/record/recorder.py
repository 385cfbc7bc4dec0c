"""Open a recording, sample and flush it in the background, and close it."""

import atexit
import json
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic, perf_counter_ns, thread_time_ns, time
from typing import Any

from tricore_instrumentation import background, intercept
from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.intercept import blocking, polls
from tricore_instrumentation.record import chunks, event_costs, hand_packing, timeline, unbatched_loops, warning_log
from tricore_instrumentation.record.facts import changing_facts, environment_facts
from tricore_instrumentation.record.job import Job
from tricore_instrumentation.record.options import Options, check_free
from tricore_instrumentation.record.sites import ROOT, per_thread, totals
from tricore_instrumentation.record.stacks import StackSampler
from tricore_instrumentation.record.timeline import Mark, text
from tricore_instrumentation.record.writer import Writer
from tricore_instrumentation.sensors.meter import Meter, Reading
from tricore_instrumentation.sensors.process import Process

#: The periods are in seconds. Sampling slows down where it would take more than _SAMPLING_SHARE of the time.
_SAMPLE_PERIOD, _SAMPLING_SHARE, _FLUSH_PERIOD = 0.1, 0.004, 1.0
#: The operation number of the barrier at the end of the program. No other operation reaches it.
_FINAL_BARRIER = 1 << 62


def _claim(folder: Path, job: Job) -> Path:
    """Create this rank's file. Rank 0 goes first, so that if two jobs want one folder, the loser adds nothing."""
    path = folder.absolute() / chunks.file_name(job.rank)
    for is_my_turn in (job.rank == 0, job.rank > 0):
        failure = ""
        try:
            if is_my_turn:
                if job.rank == 0:
                    check_free(folder)
                folder.mkdir(parents=True, exist_ok=True)
                path.touch(exist_ok=False)
        except OSError as error:
            failure = f"Cannot record in {folder}: {error.strerror}."
        except TricoreError as error:
            failure = str(error)
        if failure := next(filter(None, job.allgather(failure)), ""):
            raise TricoreError(failure)
    return path


class Recorder:
    """One rank's recording. Creating it is collective, and so is `close`, which runs at exit."""

    def __init__(self, options: Options, job: Job, meter: Meter, command: Sequence[str]) -> None:
        self._job, self._meter, self._process = job, meter, Process()
        self._writer = writer = Writer(_claim(options.folder, job), options.has_timeline)
        self.note = writer.note
        self._beginning = Path.cwd(), time()
        self._stopping, self._is_open = threading.Event(), True
        self._samples = per_thread.thread.track
        self._stacks = StackSampler(writer.spent) if options.stacks else None

        #: Functions that give further facts, by name. They are called once, as the recording ends.
        self.at_end: dict[str, Callable[[], object]] = {}
        meter.measure_idle()
        timeline.flush = writer.flush
        timeline.switch(options.has_timeline)
        timeline.text.cache_clear()
        intercept.start_libraries()
        # Do all slow set-up before the clock starts, so that it is not charged to the program.
        chunks.prepare()
        writer.note(
            run=job.allgather(os.urandom(8).hex())[0],
            rank=job.rank,
            ranks=job.size,
            leader=job.leader,
            nodes=len(set(job.leaders)),
            timeline=options.has_timeline,
            command=list(command),
            costs=event_costs.measure(has_mpi=job.size > 1),
            **environment_facts(),
        )
        self._clock = [job.read_clock()]
        job.barrier()
        writer.note(clock=self._clock, start=perf_counter_ns())
        self._first_reading, self._noted = meter.read(), dict[str, Any]()
        self._sample()
        self._flush()
        self._stopped = background.start(self._sample_periodically)
        job.barrier()
        intercept.start_python(options.functions, options.allocations)
        if "TRICORE_PROFILE" in os.environ:
            from tricore_instrumentation.profile import agent

            agent.start()
        elif self._stacks:
            self._stacks.start()
        intercept.before_finalize(self.close)
        intercept.before_abort.append(self.abandon)
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._detach_in_child)

    def _detach_in_child(self) -> None:
        self._is_open = False
        self._writer.close()
        timeline.switch(False)

    def _sample_periodically(self) -> None:
        period, due = _SAMPLE_PERIOD, monotonic() + _FLUSH_PERIOD
        while not self._stopping.wait(period):
            start = thread_time_ns()
            self._sample()
            self._writer.spent(cost := thread_time_ns() - start)
            period = min(_FLUSH_PERIOD, max(_SAMPLE_PERIOD, cost / 1e9 / _SAMPLING_SHARE))
            if monotonic() >= due:
                self._flush()
                due = monotonic() + _FLUSH_PERIOD

    def _sample(self, reading: Reading | None = None) -> None:
        self._reading = reading or self._meter.latest
        for name, joules in self._reading.joules.items():
            self._samples.sample(f"energy/{name}", self._reading.time, joules)
        now = perf_counter_ns()
        for name, value in self._process.sample().items():
            self._samples.sample(name, now, value)

    def _flush(self, last: bool = False) -> None:
        now = changing_facts() | {
            "unrecorded_calls": dict(intercept.failures),
            **({"interpreting": self._stacks.interpreting()} if self._stacks else {}),
            "warnings": warning_log.given(),
            "polls": polls.facts(),
            "awaited": blocking.awaited(),
            "unbatched": unbatched_loops.facts(),
            "process": self._process.totals(),
            "energy": self._meter.account(self._reading.since(self._first_reading))._asdict(),
        }
        self._writer.note(**{key: value for key, value in now.items() if value != self._noted.get(key)})
        self._noted = now
        self._writer.flush(last)

    def abandon(self, reason: str) -> None:
        """Write out what has been recorded when the job fails. It is not collective."""
        if self._is_open:
            self._end(failure=reason)
            self._finish()

    def close(self) -> None:
        error = getattr(sys, "last_value", None) if self._job.size == 1 and not hasattr(sys, "ps1") else None
        if error:
            self.abandon(f"{type(error).__name__}: {error}")
        elif self._is_open:
            totals()  # This waits for the GPU, so that its last spans are recorded.
            if self._job.size > 1:
                self._wait_for_all()
            self._end()
            self._writer.note(clock=[*self._clock, self._job.read_clock()])
            self._finish()

    def _wait_for_all(self) -> None:
        """Record as a barrier the time for which a rank that ends early waits for the others."""
        with (site := ROOT.child("waiting", "end of the program")):
            world, track = text(json.dumps([[(0, self._job.size)], "end"])), per_thread.thread.track
            track.mark(Mark.COLLECTIVE, perf_counter_ns(), site.number, _FINAL_BARRIER, world, text("Barrier"), -1)
            self._writer.flush()  # Flush first, since another rank may hang.
            self._job.barrier()
            track.mark(Mark.DONE, perf_counter_ns(), site.number, _FINAL_BARRIER)

    def _end(self, **facts: object) -> None:
        self._is_open = False
        intercept.stop()
        if self._stacks:
            self._stacks.stop()
        self._writer.note(end=perf_counter_ns(), **facts, **{name: get() for name, get in self.at_end.items()})

    def _finish(self) -> None:
        self._stopping.set()
        self._writer.note(packing=hand_packing.facts(*self._beginning))
        self._stopped.wait()
        self._sample(self._meter.read())
        self._writer.note(closed=True)
        self._flush(last=True)
        self._writer.close()
        timeline.switch(False)
