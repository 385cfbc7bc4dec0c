"""Checkpoints that tricore 0.1.0 wrote for `mhd` and `laplace`. Those of `wave` are in tests/wave/test_time_loop.py."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests import jobs

KEPT = Path(__file__).with_name("version-1-apps")
COMMANDS = {"mhd": "mhd --case alfven --size 12 --viscosity 0.3 --steps 4"} | {
    method: f"laplace --size 17 --rhs 1 --method {method} --iterations 4"
    for method in ("jacobi", "sor", "cg", "multigrid")
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_that_a_release_began_ends_as_it_did_there(name, tmp_path):
    """That release saved `NAME.h5` after two steps, and its unbroken run of four gave `NAME-end.h5`."""
    state, output = shutil.copy(KEPT / f"{name}.h5", tmp_path), tmp_path / "end.h5"
    job = jobs.here(*COMMANDS[name].split(), "--checkpoint", state, "--resume", "--output", output, "--json")
    assert job.returncode == 0, job.stderr
    assert json.loads(job.stdout)["result"]["resumed_steps"] == 2
    with h5py.File(output) as found, h5py.File(KEPT / f"{name}-end.h5") as expected:
        assert set(expected.attrs) <= set(found.attrs)
        for key, values in expected.items():
            np.testing.assert_allclose(found[key], values, rtol=0, atol=1e-12, err_msg=key)
