"""The example batch scripts, with stand-ins for Slurm's programs."""

import os

import pytest

from tests import jobs
from tricore.commands import main


@pytest.mark.parametrize("script", ["cpu.sbatch", "gpu.sbatch"])
@pytest.mark.parametrize("status", [0, 1, 75])
def test_a_script_gives_a_valid_command_and_requeues_only_a_stopped_run(tmp_path, script, status):
    for name, body in [("srun", f'echo "$@"; exit {status}'), ("scontrol", 'echo "$@" >&2')]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    job = jobs.run("bash", jobs.ROOT / "examples/slurm" / script, PATH=path, SLURM_JOB_ID=7, SLURM_CPUS_PER_TASK=8)
    assert (job.returncode, job.stderr) == (status, "requeue 7\n" * (status == 75))
    assert callable(main._parse(job.stdout.partition(" tricore ")[2].split()))
