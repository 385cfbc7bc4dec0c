"""Begin the job's record: for a command, or at a plain script's first use of tricore."""

import os
import socket
import sys
from collections.abc import Sequence

from tricore import settings
from tricore.cluster import failure, instruments, termination
from tricore_instrumentation.record import warning_log


def start_recording(command: Sequence[str] = ()) -> None:
    """Collective over the whole job, if the settings ask for a record."""
    termination.watch()
    if options := settings.recording():
        from tricore.probes import saved_probes
        from tricore.runtime import run_description
        from tricore_instrumentation.record.recorder import Recorder

        del os.environ["TRICORE_RECORD"]  # Processes that the program starts are not part of it.
        job = instruments.job()
        with termination.not_ending:  # A signal must wait, since a half-opened record cannot be closed or read.
            recorder = Recorder(options, job, instruments.start_meter(), command or sys.orig_argv)
            instruments.recorder = recorder
            warning_log.keep_python_warnings()
            failure.failure_hooks.append(recorder.abandon)
            termination.watch(options.folder)
        if job.rank == 0:  # With this host's probe in it, the record can be analysed on any machine.
            run_description.note_probe(saved_probes.of_host(socket.gethostname()))
