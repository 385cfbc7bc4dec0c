"""Programs that know nothing of tricore, whose messages are known."""

import pickle

import numpy as np
import pytest

from tests import jobs
from tests.records import mpi_program, paths, recorded
from tricore_instrumentation import analyze, read_record

#: Each way of sending has its own tag. Each rank sends to the next.
MESSAGES = """
from mpi4py.util import pkl5
right, left = (rank + 1) % 3, (rank - 1) % 3
values, space = np.ones(100), np.zeros(100)

def finish(request):
    while not request.Test():
        time.sleep(0.001)

request = world.Irecv(space, left, 1); world.Send(values[: 1 + rank], right, 1); request.Wait()
request = world.Isend([values, 7, MPI.FLOAT], dest=right, tag=2); world.Recv([space, "f"], MPI.ANY_SOURCE, 2)
finish(request)
world.Sendrecv([values, (3, 50), "d"], right, 3, space, left, 3)
world.Sendrecv_replace(space[:4], right, 4, left, 4, None)
column = MPI.DOUBLE.Create_vector(5, 1, 10).Commit()
MPI.Request.Waitall([world.Irecv(space, left, 5), world.Issend([values, 1, column], right, 5)])
request = world.isend({"a": 1}, right, 6); assert world.recv(source=left, tag=6) == {"a": 1}; request.wait()
requests = [world.irecv(source=left, tag=7), world.isend("seven" * 100, right, 7)]
assert sorted(MPI.Request.waitany(requests)[0] for _ in range(2)) == [0, 1]
pair = [world.Recv_init(space, left, 8), world.Send_init(values[:8], right, 8)]
for _ in range(3):
    MPI.Prequest.Startall(pair)
    while MPI.Request.Waitsome(pair) is not None:
        pass
request = world.Isend(values[:9], right, 9); world.Mprobe(left, 9).Recv(space); request.Wait()
request = pkl5.Intracomm(world).isend(b"ten", right, 10); pkl5.Intracomm(world).recv(source=left, tag=10)
request.wait()  # It sends a length, and then the pickle.

backwards = world.Split(0, -rank).Create_cart([3], periods=[True])
to, source = backwards.Shift(0, 1)
backwards.Sendrecv(values[:11], to, 11, space, source, 11)
one, two = world.Dup(), world.Dup()
requests = [one.Isend(values[:12], right, 12), two.Isend(values[:13], right, 12)]
two.Recv(space, left); one.Recv(space, left); MPI.Request.Waitall(requests)

world.Sendrecv(values, MPI.PROC_NULL, 0, space, MPI.PROC_NULL)
request = world.Irecv(space, left, 99); request.Cancel(); request.Wait()
status = MPI.Status()
assert world.sendrecv(None, right, 14, source=left, status=status) is None and status.source == left
assert type(world) is MPI.Intracomm and type(backwards) is MPI.Cartcomm

world.Bcast(values[:2], root=1)
world.Gather(values[:3], [space, 3, MPI.DOUBLE], root=2)
world.Allgatherv(values[: rank + 1], [space, [1, 2, 3]])
world.Iallreduce(MPI.IN_PLACE, space[:5]).Wait()
world.Alltoall([values, 2, MPI.INT], [space, 2, MPI.INT])
backwards.Scatter(values[:6], space[:2], root=0)
backwards.Neighbor_allgather(values[:1], space[:2])
world.allgather("x" * 50)

file = MPI.File.Open(world, "shared.bin", MPI.MODE_RDWR | MPI.MODE_CREATE)
file.Write_at_all(80 * rank, values[:10])
file.Iwrite_at(240 + 8 * rank, values[:1]).Wait()
file.Sync(); world.Barrier(); file.Sync()
file.Read_at(200, space)
file.Close()
MPI.Finalize()
"""


def pickled(value):
    return len(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("known"), mpi_program(MESSAGES), ranks=3)


def test_every_message_has_its_peers_tag_and_bytes_and_both_ends(record):
    sizes = [(2, 28), (3, 24), (4, 32), (5, 40), (6, pickled({"a": 1})), (7, pickled("seven" * 100)), *[(8, 64)] * 3]
    sizes += [(9, 72), (10, 8), (10, pickled(b"ten")), (11, 88), (12, 96), (12, 104), (14, pickled(None))]
    expected = [(r, (r + 1) % 3, tag, size) for r in range(3) for tag, size in [(1, 8 + 8 * r), *sizes]]
    messages = record.messages
    assert sorted(messages[["sender", "receiver", "tag", "bytes"]].tolist()) == sorted(expected)
    assert min(messages[name].min() for name in ("start", "sent", "posted", "end")) >= 0
    assert (messages["end"] > messages["start"]).all()
    assert (record.summary.messages, record.summary.message_bytes) == (len(expected), sum(row[3] for row in expected))
    assert record.problems == []


def test_equal_messages_on_two_communicators_are_told_apart(record):
    first, second = np.sort(
        record.messages[(record.messages["tag"] == 12) & (record.messages["sender"] == 0)], order="bytes"
    )
    assert (first["start"] < second["start"], first["end"] > second["end"]) == (True, True)


def test_calls_have_their_source_lines(record, tmp_path_factory):
    [site] = [site for site in record.sites if site.name == "Sendrecv_replace"]
    assert "Sendrecv_replace" in mpi_program(MESSAGES).splitlines()[site.line - 1]
    assert site.file.endswith("program.py")


def test_collectives_have_their_roots_and_bytes(record):
    rows = {}
    for row in np.sort(record.collectives, order="rank"):
        rows.setdefault(record.texts[row["operation"]], []).append(row[["root", "bytes_sent", "bytes_received"]].item())
    word = pickled("x" * 50)
    assert {name: own for name, own in rows.items() if name not in ("Split", "Dup", "Create_cart", "Barrier")} == {
        "Bcast": [(1, 0, 16), (1, 16, 0), (1, 0, 16)],
        "Gather": [(2, 24, 0), (2, 24, 0), (2, 24, 72)],
        "Allgatherv": [(-1, 8, 48), (-1, 16, 48), (-1, 24, 48)],
        "Allreduce": [(-1, 40, 40)] * 3,
        "Alltoall": [(-1, 24, 24)] * 3,
        "Scatter": [(2, 0, 16), (2, 0, 16), (2, 48, 16)],
        "Neighbor_allgather": [(-1, 8, 16)] * 3,
        "Allgather": [(-1, word, 3 * word)] * 3,
    }
    assert (2, 1, 0) in record.communicators


def test_mpi_io_is_recorded_with_the_bytes_really_read(record):
    own = record.transfers[record.transfers["rank"] == 1]
    assert own[["writes", "bytes"]].tolist() == [(True, 80), (True, 8), (False, 64)]
    assert {record.texts[file] for file in own["file"]} == {"shared.bin"}
    assert paths(record, own["end_site"]) == ["File.Write_at_all", "Wait", "File.Read_at"]


def test_h5py_reads_and_writes_are_counted_once(tmp_path):
    source = """
    import sys
    assert "numpy" not in sys.modules and "mpi4py.MPI" not in sys.modules
    import h5py, numpy as np
    with h5py.File("a.h5", "w") as file:
        file["a"] = np.ones((10, 10))
        empty = file.create_dataset("b", (20,), "f4")
        empty[5:10] = 1
        empty.write_direct(np.ones(30, "f4"), np.s_[:3], np.s_[4:7])
        assert file["a"][2, :].sum() + np.asarray(file["a"]).sum() == 110
    """
    record = recorded(tmp_path, source)
    assert record.transfers[["writes", "bytes"]].tolist() == [
        (True, 800),
        (True, 20),
        (True, 12),
        (False, 80),
        (False, 800),
    ]
    assert {call.name for call in record.summary.calls} >= {"h5py.open", "h5py.close", "h5py.read", "h5py.write"}


def test_functions_are_recorded_as_the_filters_say(tmp_path):
    source = """
    import json
    import tricore as tc
    def tiny(): pass
    def inner():
        tiny()
        with tc.region("mine"):
            json.dumps(1)
            raise KeyError
    def outer():
        try:
            inner()
        except KeyError:
            pass
    outer(); outer()
    """
    record = recorded(tmp_path, source, "--record-functions", "__main__.*, json.dumps, !*.tiny")
    assert paths(record, record.spans["site"]) == 2 * [
        "outer",
        "outer/inner",
        "outer/inner/mine",
        "outer/inner/mine/json.dumps",
    ]


#: Rank 1's clock is an hour ahead, and gains 2%. If it BENDS, it also wavers by 5 ms.
PLANTED = """
import math, os, time
real, start = time.perf_counter_ns, time.perf_counter_ns()
def planted():
    since = real() - start
    return int(start + 3600e9 + 1.02 * since + BENDS * 5e6 * math.sin(since / 5e7))
if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
    time.perf_counter_ns = planted
import tricore as tc
with tc.region("all"):
    from mpi4py import MPI
    world, stamps = MPI.COMM_WORLD, []
    for turn in range(60):
        time.sleep(0.005)
        if world.rank == turn % 2:
            world.send(None, 1 - world.rank)
        else:
            world.recv()
        with tc.region("stamp"):
            stamps.append(real())
open(f"stamps-{world.rank}", "w").write(" ".join(map(str, stamps)))
"""


@pytest.mark.parametrize("bends", [0, 1])
def test_no_receive_ends_before_its_send_starts_with_a_planted_clock(tmp_path, bends):
    (tmp_path / "planted.py").write_text(PLANTED.replace("BENDS", str(bends)))
    job = jobs.python("planted.py", ranks=2, cwd=tmp_path, TRICORE_RECORD="record")
    assert job.returncode == 0, job.stderr
    record = read_record(tmp_path / "record")
    assert (len(record.messages), record.problems) == (60, [])
    assert (record.messages["end"] >= record.messages["start"]).all()
    if bends:
        assert any("clock_correction" in facts for facts in record.facts.values())
    else:  # Each rank's stamps, on the true clock, are the same distance from its spans.
        stamps = record.spans[np.array(paths(record, record.spans["site"])) == "all/stamp"]["start"].reshape(2, -1)
        gaps = np.array([np.loadtxt(tmp_path / f"stamps-{rank}", np.int64) for rank in range(2)]) - stamps
        error = max(reading[2] for reading in record.facts[1]["clock"])
        assert np.percentile(abs(gaps[1] - np.median(gaps[0])), 80) < 2e5 + error


ODD = """
import os, threading
import tricore as tc
other, space = 1 - rank, np.zeros(4)
if MPI.VERSION < 4:
    world.Sendrecv(np.ones(2), other, 11, space[:2], other, 11)
else:
    world.Isendrecv(np.ones(2), other, 11, space[:2], other, 11).Wait()
world.Sendrecv([np.ones(4), np.array(3), MPI.DOUBLE], float(other), 12, space, other, 12)
if rank:
    for size in (1, 2, 3):
        world.Send(np.ones(size), 0, 13)
else:
    MPI.Request(world.Irecv(space, 1, 13)).Wait()  # The recorder cannot see this one end.
    with tc.region("pressure_probe"):
        time.sleep(0.3)
    world.Recv(space, 1, 13), world.Recv(space, 1, 13)
for thread in threading.enumerate():
    if thread is not threading.current_thread():
        thread.join()
if not os.fork():
    os._exit(0) if rank else sys.exit(0)
os.wait()
with tc.region("last"):
    time.sleep(1.5 * rank)
"""


def test_a_program_with_odd_habits_runs_as_it_would_and_is_matched_rightly(tmp_path):
    record = recorded(tmp_path, mpi_program(ODD), ranks=2)
    rows = [(*row[:3], row[3] >= 0) for row in record.messages[["sender", "tag", "bytes", "end"]].tolist()]
    both_ways = [(rank, tag, size, True) for rank in range(2) for tag, size in [(11, 16), (12, 24)]]
    assert sorted(rows) == sorted([*both_ways, (1, 13, 8, False), (1, 13, 16, True), (1, 13, 24, True)])
    analysis = analyze(record)
    assert "pressure_probe" not in paths(record, analysis.wait_states["site"])
    assert (analysis.root_causes[0].rank, analysis.root_causes[0].region, record.problems) == (1, "last", [])
