"""A recording, from claiming its folder to its last chunk."""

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
from tricore_instrumentation.record import chunks, costs, facts, hand_packing, notices, timeline, unbatched_loops
from tricore_instrumentation.record.job import Job
from tricore_instrumentation.record.options import Options, check_free
from tricore_instrumentation.record.sites import ROOT, here, totals
from tricore_instrumentation.record.stacks import StackSampler
from tricore_instrumentation.record.timeline import Mark, text
from tricore_instrumentation.record.writer import Writer
from tricore_instrumentation.sensors.meter import Meter, Reading
from tricore_instrumentation.sensors.process import Process

#: In seconds. Samples come less often where they would take more than this share of the time.
_SAMPLE_PERIOD, _SAMPLING_SHARE, _FLUSH_PERIOD = 0.1, 0.004, 1.0
#: A number that no other operation has.
_LAST = 1 << 62


def _claim(folder: Path, job: Job) -> Path:
    """Rank 0 goes first, so that of two jobs that want one folder, the loser adds nothing to it."""
    path = folder.absolute() / chunks.file_name(job.rank)
    for is_my_turn in (job.rank == 0, job.rank > 0):
        trouble = ""
        try:
            if is_my_turn:
                if job.rank == 0:
                    check_free(folder)
                folder.mkdir(parents=True, exist_ok=True)
                path.touch(exist_ok=False)
        except OSError as error:
            trouble = f"Cannot record in {folder}: {error.strerror}."
        except TricoreError as error:
            trouble = str(error)
        if trouble := next(filter(None, job.everyone(trouble)), ""):
            raise TricoreError(trouble)
    return path


class Recorder:
    """Collective, and so is `close`, which runs at exit."""

    def __init__(self, options: Options, job: Job, meter: Meter, command: Sequence[str]) -> None:
        self._job, self._meter, self._process = job, meter, Process()
        self._writer = writer = Writer(_claim(options.folder, job), options.has_timeline)
        self.note = writer.note
        self._beginning = Path.cwd(), time()
        self._stopping, self._is_open = threading.Event(), True
        self._samples = here.thread.track
        self._stacks = StackSampler(writer.spent) if options.stacks else None

        #: Facts that change too often to be noted as they do.
        self.at_end: dict[str, Callable[[], object]] = {}
        meter.measure_idle()
        timeline.flush = writer.flush
        timeline.switch(options.has_timeline)
        timeline.text.cache_clear()
        intercept.start_libraries()
        # All that is slow comes before the clock starts, or the recorder's own start would be blamed on the program.
        chunks.prepare()
        writer.note(
            run=job.everyone(os.urandom(8).hex())[0],
            rank=job.rank,
            ranks=job.size,
            leader=job.leader,
            nodes=len(set(job.leaders)),
            timeline=options.has_timeline,
            command=list(command),
            costs=costs.measure(has_mpi=job.size > 1),
            **facts.of_process(),
        )
        self._clock = [job.read_clock()]
        job.meet()
        writer.note(clock=self._clock, start=perf_counter_ns())
        self._first_reading, self._noted = meter.read(), dict[str, Any]()
        self._sample()
        self._flush()
        self._stopped = background.start(self._watch)
        job.meet()
        intercept.start_python(options.functions, options.allocations)
        if "TRICORE_PROFILE" in os.environ:
            from tricore_instrumentation.profile import agent

            agent.start()
        elif self._stacks:
            self._stacks.start()
        intercept.before_finalize(self.close)
        intercept.before_abort.append(self.abandon)
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def _leave_to_parent(self) -> None:
        self._is_open = False
        self._writer.close()
        timeline.switch(False)

    def _watch(self) -> None:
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
        now = facts.of_program() | {
            "unrecorded_calls": dict(intercept.failures),
            **({"interpreting": self._stacks.interpreting()} if self._stacks else {}),
            "warnings": notices.given(),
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
        """Save what there is, as the job fails. It needs no other rank."""
        if self._is_open:
            self._end(failure=reason)
            self._finish()

    def close(self) -> None:
        error = getattr(sys, "last_value", None) if self._job.size == 1 and not hasattr(sys, "ps1") else None
        if error:
            self.abandon(f"{type(error).__name__}: {error}")
        elif self._is_open:
            totals()  # A GPU's last spans come in.
            if self._job.size > 1:
                self._wait_for_all()
            self._end()
            self._writer.note(clock=[*self._clock, self._job.read_clock()])
            self._finish()

    def _wait_for_all(self) -> None:
        """A rank that ends early waits for the others as surely as at a barrier, and so it is recorded as one."""
        with (site := ROOT.child("waiting", "end of the program")):
            everyone = text(json.dumps([[(0, self._job.size)], "end"]))
            here.thread.track.mark(
                Mark.COLLECTIVE, perf_counter_ns(), site.number, _LAST, everyone, text("Barrier"), -1
            )
            self._writer.flush()  # The wait may never end.
            self._job.meet()
            here.thread.track.mark(Mark.DONE, perf_counter_ns(), site.number, _LAST)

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
