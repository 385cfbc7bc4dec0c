"""Make real records."""

import textwrap

from tests import jobs
from tricore_instrumentation import read_record

PRELUDE = "import sys, time\nimport numpy as np\nfrom mpi4py import MPI\nworld = MPI.COMM_WORLD\nrank = world.rank\n"


def run_recorded(folder, source, *options, ranks=1, **environment):
    """The script is folder/program.py, and its record folder/record."""
    (folder / "program.py").write_text(textwrap.dedent(source))
    arguments = ("-n", ranks, "--record", folder / "record", *options, folder / "program.py")
    return jobs.tricore("run", *arguments, cwd=folder, **environment)


def recorded(folder, source, *options, **others):
    job = run_recorded(folder, source, *options, **others)
    assert job.returncode == 0, job.stderr
    return read_record(folder / "record")


def mpi_program(source):
    return PRELUDE + textwrap.dedent(source)


def paths(record, sites):
    return ["/".join(record.sites[site].path) for site in sites]


#: It has some of everything: kernels queued in regions, threads, messages, collectives, files and counters.
BUSY = mpi_program(
    """
    import h5py
    import tricore as tc

    @tc.kernel
    def smooth(new, u):
        new[...] = (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1]) / 4

    grid = tc.Grid((300, 200), threads=2, strategy="streams")
    u, new = grid.fields("u", "new")
    u.set(1)
    with tc.region("loop"), grid.batch():
        for step in range(30):
            with tc.region("=even <b>" if step % 2 else "odd"):
                smooth(new, u)
            u, new = new, u
            tc.counter("step", step)
    with tc.region("own"):
        time.sleep(0.3 * rank)
        requests = [world.Isend(np.ones(10 + k), 1 - rank, k) for k in range(5)]
        for k in range(5):
            world.Recv(np.empty(20), 1 - rank, k)
        MPI.Request.Waitall(requests)
        world.Ibarrier().Wait()
        world.bcast("x", root=1)
        world.sendrecv(rank, 1 - rank, source=1 - rank)
    with h5py.File(f"out-{rank}.h5", "w") as file:
        file["u"] = u.local()
    """
)
