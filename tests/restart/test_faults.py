"""A short, seeded run of the fault script."""

import json
import os
import shutil

import pytest

from tests import jobs


def faults(*options):
    jobs.mpiexec(1)
    unshare = ["unshare", "--mount", *["--map-root-user"] * (os.getuid() != 0)]
    if not shutil.which("unshare") or jobs.run(*unshare, "true").returncode:
        pytest.skip("needs unshare, and root or user namespaces")
    job = jobs.python(jobs.ROOT / "scripts" / "faults.py", *options)
    assert job.returncode == 0, job.stdout + job.stderr
    return json.loads(job.stdout.splitlines()[-1])


def test_a_shot_outlasts_kills_a_full_disk_a_signal_and_ctrl_c():
    tally = faults("--cases", "wave", "--kills", 2, "--fills", 1, "--signals", 1, "--interrupts", 1, "--most-ranks", 3)
    assert [tally[key] for key in ("kill", "fill", "interrupt")] == [2, 1, 1]
    assert tally["chain with the same bits"] >= 1


@pytest.mark.campaign
@pytest.mark.parametrize("case", ["mhd", "survey", "jacobi", "tti", "sor"])
def test_so_do_the_other_cases(case):
    assert faults("--cases", case, "--kills", 4, "--fills", 1, "--signals", 2, "--interrupts", 1)["kill"] == 4
