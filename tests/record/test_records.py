"""What a record of tricore's own work holds, and how it survives."""

import json
import os
import shutil
import signal
import socket
import struct
import zlib

import numpy as np
import pytest

from tests import jobs
from tests.prediction.probes import probe
from tests.records import mpi_program, paths, recorded, run_recorded
from tricore.compiler import cache
from tricore.probes import saved_probes
from tricore_instrumentation import TricoreError, analyze, read_record
from tricore_instrumentation.reader import site_costs
from tricore_instrumentation.record import chunks, sites


def test_queued_kernels_are_drawn_under_the_regions_that_issued_them_on_each_thread(busy_run):
    record = read_record(busy_run)
    assert record.tracks[record.main_tracks[1]] == (1, "thread", "MainThread")
    assert {"team 0"} <= {track.name for track in record.tracks} <= {"MainThread", "team 0", "team 1"}
    own = record.on_track(record.main_tracks[1])
    for path in ("loop/odd/smooth", "loop/=even <b>/smooth"):
        [site] = [number for number, site in enumerate(record.sites) if "/".join(site.path) == path]
        [total] = record.totals[(record.totals["site"] == site) & (record.totals["rank"] == 1)]
        assert total[["calls", "points", "flops"]].item() == (15, 15 * 150 * 200, 4 * 15 * 150 * 200)
        assert (own["site"] == site).any()
        assert record.sites[site].file.endswith("program.py")
    kernels = own[np.array([site.kind == "compute" for site in record.sites])[own["site"]]]
    totals = record.totals[record.totals["rank"] == 1]
    in_totals = totals["nanoseconds"][[record.sites[site].kind == "compute" for site in totals["site"]]].sum()
    assert (kernels["end"] - kernels["start"]).sum() == pytest.approx(in_totals, rel=1e-3)
    halos = record.messages[np.char.endswith(paths(record, record.messages["start_site"]), "/send")]
    assert halos["bytes"].tolist() == [200 * 8] * 60


def test_spans_nest_and_know_their_parents(busy_run):
    spans = read_record(busy_run).spans
    inner = spans[spans["parent"] >= 0]
    outer = spans[inner["parent"]]
    assert len(inner) > 100
    assert (
        (outer["start"] <= inner["start"]) & (inner["end"] <= outer["end"]) & (outer["track"] == inner["track"])
    ).all()


def test_a_record_says_what_was_run_and_what_recording_cost(busy_run):
    record = read_record(busy_run)
    facts = record.facts[1]
    assert facts["command"][:4] == ["tricore", "run", "-n", "2"]
    assert (facts["versions"]["numpy"], facts["settings"]["TRICORE_MODEL_WATTS"]) == (np.__version__, "10+5")
    assert facts["machine"]["cpus"] == os.cpu_count()
    assert facts["overhead"]["events"] > 2 * len(record.on_track(record.main_tracks[1]))
    assert 0 < facts["overhead"]["events_seconds"] < (facts["end"] - facts["start"]) / 1e9
    assert record.series[1, "counter/step"].values.tolist() == list(range(30))


def test_memory_counters_and_allocations_go_to_their_regions(tmp_path):
    source = """
    import threading, time
    import numpy as np
    import tricore as tc
    from tricore_instrumentation.record import recorder
    recorder._SAMPLING_SHARE = 1  # Or a slow machine samples less often.
    time.sleep(1)
    with tc.region("keeps"):
        kept = np.ones(20_000_000)
        with tc.region("drops"):
            np.ones(5_000_000)
    with tc.region("sleeps"):
        time.sleep(0.8)
    with tc.region("spins"):
        end = time.process_time() + 0.8
        while time.process_time() < end: pass
    worker = threading.Thread(target=tc.region("aside")(time.sleep), args=(0.01,), name="worker")
    worker.start(); worker.join()
    """
    record = recorded(tmp_path, source, "--record-allocations")
    megabytes = {
        path: (round(row["kept"] / 1e6), round(row["peak"] / 1e6))
        for path, row in zip(paths(record, record.allocations["site"]), record.allocations, strict=True)
    }
    assert (megabytes["keeps"], megabytes["keeps/drops"]) == ((160, 200), (0, 40))
    assert np.ptp(record.series[0, "memory/resident"].values) > 150e6
    cpu = dict(
        zip(paths(record, range(len(record.sites))), site_costs.own_counters(record)["CPU seconds"], strict=True)
    )
    assert (cpu["spins"], cpu["sleeps"]) == (pytest.approx(0.8, abs=0.2), pytest.approx(0, abs=0.2))
    assert paths(record, record.on_track(1)["site"]) == ["aside"]
    assert record.tracks[1].name == "worker"


def test_memory_is_bounded_and_a_loop_takes_under_four_bytes_an_event(tmp_path):
    source = f"""
    import resource
    import tricore as tc
    def loop(count):
        for step in range(count):
            with tc.region("step"):
                pass
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert -loop(100_000) + loop(300_000) < 5000  # kB; the events alone would take 30,000.
    for step in range({2 * sites.MOST_SITES}):
        with tc.region(f"step {{step}}"):
            pass
    """
    record = recorded(tmp_path, source)
    assert len(record.spans) == 400_000 + 2 * sites.MOST_SITES
    assert len(record.sites) == sites.MOST_SITES + 1
    assert (tmp_path / "record/rank-0.tcr").stat().st_size < 4 * record.facts[0]["overhead"]["events"]


def test_a_summary_keeps_totals_and_no_timeline(tmp_path):
    source = mpi_program("for _ in range(3000): world.Sendrecv_replace(np.ones(2), 0, source=0)")
    record = recorded(tmp_path, source, "--record-mode", "summary")
    assert (record.summary.messages, record.summary.message_bytes, len(record.spans)) == (3000, 48_000, 0)
    assert (tmp_path / "record/rank-0.tcr").stat().st_size < 2000


STUCK = """
import os
import tricore as tc
with tc.region("outer"):
    world.sendrecv(rank, 1 - rank, source=1 - rank)
    if rank == 0:
        world.recv()
    time.sleep(3.5)
    ENDING
"""


@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        ("os.kill(os.getpid(), 9)", "ranks 0–1 breaks off"),
        pytest.param(f"os.kill(os.getpid(), {signal.SIGTERM.value})", "stopped by SIGTERM", marks=pytest.mark.campaign),
        ("world.Abort(3)", "failed on rank 1: it called Abort(3)"),
        ("raise ValueError('planted')", "failed on rank 1: ValueError: planted"),
    ],
    ids=["kill", "time limit", "abort", "exception"],
)
def test_a_job_that_dies_leaves_a_record_of_where_it_was(tmp_path, ending, problem):
    assert run_recorded(tmp_path, mpi_program(STUCK.replace("ENDING", ending)), ranks=2).returncode != 0
    record = read_record(tmp_path / "record")
    assert problem in " ".join(record.problems)
    assert (record.messages["end"] >= 0).tolist() == [True, True]
    stuck = record.on_track(record.main_tracks[0])
    assert paths(record, stuck["site"][~stuck["finished"]]) == ["outer", "outer/recv"]
    assert (stuck["end"] - stuck["start"]).max() > 1e9
    headlines = " ".join(analyze(record).headlines)
    assert ("rank 0 in 'outer/recv' (program.py:" in headlines, "balanced" in headlines) == (True, False)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Its ranks' files have several chunks, and message k has k bytes."""
    source = """
    from tricore_instrumentation.record import timeline
    for size in range(50):
        world.Sendrecv(bytes(size), 1 - rank, 0, bytearray(50))
        if size % 10 == 9:
            timeline.flush()
    """
    folder = tmp_path_factory.mktemp("long")
    recorded(folder, mpi_program(source), ranks=2)
    return folder / "record"


def test_any_cut_or_damage_gives_what_is_readable_and_says_so(long_run, tmp_path):
    copy, whole = shutil.copytree(long_run, tmp_path / "copy"), read_record(long_run)
    content, true, counts = (copy / "rank-1.tcr").read_bytes(), set(whole.messages[["bytes", "sender"]].tolist()), set()
    ends = {row[:2]: row[2] for row in whole.messages[["bytes", "sender", "end"]].tolist()}
    for place in range(0, len(content), 211):
        flipped = content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            (copy / "rank-1.tcr").write_bytes(damaged)
            record = read_record(copy)
            assert any("rank 1" in problem for problem in record.problems), place
            assert (record.messages["sender"][record.messages["start"] >= 0] == 0).sum() == 50
            assert set(record.messages[["bytes", "sender"]].tolist()) == true
            matched = record.messages[(record.messages["start"] >= 0) & (record.messages["end"] >= 0)]
            assert all(ends[size, sender] == end for size, sender, end in matched[["bytes", "sender", "end"]].tolist())
            counts.add(int((record.messages["start"] >= 0).sum()))
    assert {50, 60, 90, 100} <= counts


def test_what_is_not_a_record_is_refused(long_run, tmp_path):
    for folder, cause in [(tmp_path, "is not a record"), (tmp_path / "absent", "No such file")]:
        with pytest.raises(TricoreError, match=cause):
            read_record(folder)
    head = struct.pack("<4sHII", chunks.MAGIC, chunks.VERSION + 1, 0, 0)
    (tmp_path / "rank-0.tcr").write_bytes(head + struct.pack("<I", zlib.crc32(head)))
    with pytest.raises(TricoreError, match="newer tricore"):
        read_record(tmp_path)


def test_an_existing_record_is_never_overwritten(long_run):
    before = {path.name: path.read_bytes() for path in long_run.iterdir()}
    for job in (
        jobs.tricore("wave", "-n", 2, "--record", long_run),
        jobs.python("-c", "import tricore; tricore.region('r')", ranks=3, TRICORE_RECORD=long_run),
    ):
        assert (job.returncode, job.stderr.count("already exists")) == (2, 1)
    assert {path.name: path.read_bytes() for path in long_run.iterdir()} == before


def test_children_and_a_failing_disk_do_not_disturb_the_program(tmp_path):
    source = """
    import os, resource, signal, subprocess, sys
    import tricore as tc
    subprocess.run([sys.executable, "-c", "import tricore; tricore.region('child')"], check=True)
    if not os.fork():
        with tc.region("forked"):
            sys.exit()
    os.wait()
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    for _ in range(200_000):
        with tc.region("step"):
            pass
    print("done")
    """
    job = run_recorded(tmp_path, source)
    assert (job.returncode, job.stdout, job.stderr.count("ends here")) == (0, "done\n", 1)
    record = read_record(tmp_path / "record")
    assert ("breaks off" in record.problems[0], [site.name for site in record.sites]) == (True, ["", "step"])


def test_a_record_of_version_1_still_opens_whole():
    """These files are never made again. A new version gets a folder of its own."""
    record = read_record(jobs.ROOT / "tests/record/version-1")
    assert (record.problems, record.nanoseconds, record.summary.flops) == ([], 18_000_000, 7)
    assert paths(record, record.spans["site"]) == ["a", "Send", "Bcast", "h5py.write", "Recv", "k", "Bcast"]
    assert record.messages[["sender", "tag", "bytes", "start", "end"]].tolist() == [(0, 3, 24, 10_000_000, 11_999_999)]
    assert (record.collectives["root"].tolist(), record.transfers["bytes"].tolist()) == ([1, 1], [512])
    assert record.series[0, "counter/x"].values.tolist() == [1.5]


def test_a_record_of_version_2_still_opens_whole():
    record = read_record(jobs.ROOT / "tests/record/version-2")
    assert (record.nanoseconds, record.warnings, record.energy.model) == (2_000_000_000, ["planted"], "10+4")
    assert record.samples[["time", "nanoseconds"]].tolist() == [(10**9, 10**9), (2 * 10**9, 10**9)]
    assert [(frame.function, frame.file, frame.line) for frame in record.frames] == [("slow", "solver.py", 7)]
    assert record.facts[0]["polls"] == [["Test", "solver.py", 12, 5, 1, 4000]]
    assert [(own.rank, own.waits_for, own.seconds) for own in analyze(record).stuck] == [(0, [1], 2)]


def test_a_plain_scripts_record_carries_the_machines_probe(tmp_path, monkeypatch):
    monkeypatch.setenv("TRICORE_CACHE", str(tmp_path))
    cache.save(saved_probes.FOLDER, socket.gethostname(), json.dumps(probe()).encode())
    jobs.python("-c", "import tricore; tricore.region", TRICORE_RECORD=tmp_path / "record")
    assert read_record(tmp_path / "record").facts[0]["probe"] == probe()
