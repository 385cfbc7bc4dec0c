"""Jacobi's method as it is often written by hand, in mpi4py and NumPy, with blocking exchanges.

The interior needs no halo, yet it waits for them. On a slow link `tricore tune` finds that, and offers the change:

    scripts/slow-network 2gbit tricore tune -- run -n 2 examples/blocking_jacobi.py
"""

import argparse
import sys

import numpy as np
from mpi4py import MPI

parser = argparse.ArgumentParser(description="Relax a plate whose first row is hot.")
parser.add_argument("--shape", default="32,200000", help="ROWS,COLUMNS of the whole plate")
parser.add_argument("--steps", type=int, default=40)
options = parser.parse_args()

comm = MPI.COMM_WORLD
height, width = map(int, options.shape.split(","))
rows = (height + comm.rank) // comm.size
above = comm.rank - 1 if comm.rank > 0 else MPI.PROC_NULL
below = comm.rank + 1 if comm.rank < comm.size - 1 else MPI.PROC_NULL

u = np.zeros((rows + 2, width))  # with a halo row at each end
if comm.rank == 0:
    u[0] = 1.0
new = u.copy()

comm.Barrier()
start = MPI.Wtime()
for _ in range(options.steps):
    comm.Sendrecv(u[1], dest=above, recvbuf=u[-1], source=below)
    comm.Sendrecv(u[-2], dest=below, recvbuf=u[0], source=above)

    # The interior.
    new[2:-2, 1:-1] = 0.25 * (u[1:-3, 1:-1] + u[3:-1, 1:-1] + u[2:-2, :-2] + u[2:-2, 2:])

    # The edges, next to the halos.
    for i in (1, rows):
        new[i, 1:-1] = 0.25 * (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, :-2] + u[i, 2:])
    u, new = new, u
seconds = MPI.Wtime() - start

total = comm.reduce(u[1:-1].sum())
if comm.rank == 0:
    print(f"The plate holds {total:.12g} after {options.steps} steps.")
    print(f"{seconds:.3f} s", file=sys.stderr)
