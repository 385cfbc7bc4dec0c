"""Plain mpi4py programs for two ranks, each with one fault and its repair: exchanges.py faulty|repaired NAME…

A comment marks the line that a rule's finding should name.
"""

import os
import sys
import time

import numpy as np
from mpi4py import MPI

import tricore as tc

#: A longer run makes the fault stand out from the start-up.
LENGTH = int(os.environ.get("TEST_LENGTH", "1"))
comm = MPI.COMM_WORLD
peer = 1 - comm.rank


def _overlapped(out, into, middle):
    requests = [comm.Irecv(into, peer), comm.Isend(out, peer)]
    while not MPI.Request.Testall(requests):
        middle += 1
    MPI.Request.Waitall(requests)


def blocking_communication(is_faulty):
    out, into, middle = np.ones(1 << 20), np.ones(1 << 20), np.ones(1 << 16)
    for _ in range(60 * LENGTH):
        if is_faulty:
            comm.Sendrecv(out, peer, recvbuf=into, source=peer)  # blocking-communication
            middle += 1
        else:
            _overlapped(out, into, middle)


def exposed_communication(is_faulty):
    out, into, middle = np.ones(1 << 20), np.ones(1 << 20), np.ones(1 << 16)
    for _ in range(60 * LENGTH):
        if is_faulty:
            requests = [comm.Irecv(into, peer), comm.Isend(out, peer)]
            MPI.Request.Waitall(requests)  # exposed-communication
            middle += 1
        else:
            _overlapped(out, into, middle)


def load_imbalance(is_faulty):
    shares = (0.9, 0.1) if is_faulty else (0.5, 0.5)
    for _ in range(2):
        with tc.region("cells"):  # load-imbalance
            time.sleep(0.5 * shares[comm.rank])
        comm.Barrier()


def small_messages(is_faulty):
    values = np.ones((4 * LENGTH, 1000))
    for row in values:
        for piece in row.reshape(-1, 1) if is_faulty else [row]:
            comm.Sendrecv_replace(piece, peer, source=peer)  # small-messages


def frequent_collectives(is_faulty):
    residual = np.ones(1)
    for step in range(4000 * LENGTH):
        if is_faulty or step % 100 == 0:
            comm.Allreduce(MPI.IN_PLACE, residual, MPI.MAX)  # frequent-collectives


def hand_packing(is_faulty):
    u, buffer, into = np.ones((20_000, 8)), np.empty(20_000), np.empty(20_000)
    column = MPI.DOUBLE.Create_vector(len(u), 1, u.shape[1]).Commit()
    for _ in range(20 * LENGTH):
        if is_faulty:
            for i in range(len(u)):
                buffer[i] = u[i, 0]  # hand-packing
            sending = comm.Isend(buffer, peer)
        else:
            sending = comm.Isend([u, 1, column], peer)
        comm.Recv(into, peer)
        sending.Wait()


if __name__ == "__main__":
    for name in sys.argv[2:]:
        with tc.region(name):
            comm.Barrier()
            globals()[name.replace("-", "_")](sys.argv[1] == "faulty")
