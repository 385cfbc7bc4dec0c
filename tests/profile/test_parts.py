"""Collectives, source, the system, and the file."""

import json
from pathlib import Path

import numpy as np
import pytest

from tricore_instrumentation import TricoreError, read_profile
from tricore_instrumentation.profile.sections import source, system
from tricore_instrumentation.profile.sections.communication import flows
from tricore_instrumentation.profile.terminal import as_text
from tricore_instrumentation.reader.model import COLLECTIVES, table

GOLDEN = Path(__file__).with_name("version-1.json")
EACH_TO_EACH = [[0, 8, 8], [8, 0, 8], [8, 8, 0]]


@pytest.mark.parametrize(
    ("operation", "sent", "received", "is_scorep", "expected"),
    [
        ("Bcast", [0, 8, 0], [8, 0, 8], False, [[0, 0, 0], [8, 0, 8], [0, 0, 0]]),
        ("Bcast", [0, 24, 0], [8, 8, 8], True, [[0, 0, 0], [8, 0, 8], [0, 0, 0]]),
        ("Scatterv", [0, 6, 0], [1, 2, 3], False, [[0, 0, 0], [1, 0, 3], [0, 0, 0]]),
        ("Gatherv", [1, 2, 3], [0, 6, 0], False, [[0, 1, 0], [0, 0, 0], [0, 3, 0]]),
        ("Allreduce", [8, 8, 8], [8, 8, 8], False, EACH_TO_EACH),
        ("Allreduce", [24, 24, 24], [24, 24, 24], True, EACH_TO_EACH),
        ("Allgatherv", [1, 2, 3], [6, 6, 6], False, [[0, 1, 1], [2, 0, 2], [3, 3, 0]]),
        ("Alltoall", [24, 24, 24], [24, 24, 24], False, EACH_TO_EACH),
        ("Reduce_scatter_block", [24, 24, 24], [8, 8, 8], False, EACH_TO_EACH),
        ("Scan", [8, 8, 8], [8, 8, 8], False, [[0, 8, 8], [0, 0, 8], [0, 0, 0]]),
        ("Barrier", [0, 0, 0], [0, 0, 0], False, [[0, 0, 0]] * 3),
    ],
)
def test_a_collective_is_the_messages_that_would_do_its_job(operation, sent, received, is_scorep, expected):
    rows = table(COLLECTIVES, 3, rank=np.arange(3), root=1, bytes_sent=sent, bytes_received=received)
    assert flows(operation, rows[None], is_scorep).tolist() == [expected]


SOURCES = {
    "a.py": "\ufefffrom mpi4py import MPI\r\n# import cupy\r\ndef f(x):\r\n    return 1 if x else 2\r\n",
    "b.c": "/* pthread_create */\nint g(int n) {\n#pragma omp parallel for\nfor (;n--;) if (n && n > 2) n--;\n}\n",
    "deep/c.cpp": "struct S { int h() { return Kokkos::fence(); } };\n",
    "d.cu": "__global__ void k(int *a) {\n  if (a) *a = 0;\n}\n",
    "e.F90": "subroutine s(n)\n! sync all\n!$acc kernels\ndo i = 1, n\n  x = i\nend do\nend subroutine\n",
    "f.f": "C     SYNC ALL\n      SUBROUTINE T(N)\n      N = 1\n      END\n",
    ".hidden/g.c": "int hidden() { return 0; }\n",
    "notes.txt": "sycl::queue",
}


def test_source_in_five_languages_is_counted_and_its_comments_are_not(tmp_path):
    for name, text in SOURCES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    found = source.describe([tmp_path], "a folder")
    functions = {name: counts["functions"] for name, counts in found["languages"].items()}
    assert functions == {"Python": 1, "C": 1, "C++": 1, "CUDA": 1, "Fortran": 2}
    assert found["languages"]["Python"]["lines"] == 3
    assert found["parallel_models"] == ["MPI", "OpenMP", "OpenACC", "CUDA", "Kokkos"]
    assert found["most_complex"][0] == {"function": "g", "file": "b.c", "line": 2, "complexity": 4}
    assert found["complexity"]["total"] == 2 + 4 + 1 + 2 + 2 + 1
    assert source.describe([tmp_path / "notes.txt"], "a file")["lines"] is None


def test_the_topology_of_two_packages_with_two_threads_a_core(tmp_path):
    files = {"node/node0/cpulist": "0-3", "node/node1/cpulist": "4-7"}
    for cpu in range(8):
        files[f"cpu/cpu{cpu}/topology/physical_package_id"] = cpu // 4
        files[f"cpu/cpu{cpu}/topology/thread_siblings_list"] = f"{cpu & ~1}-{cpu | 1}"
    cache = {"level": 2, "type": "Unified", "size": "1024K", "coherency_line_size": 64, "shared_cpu_map": "00,03"}
    for name, text in (files | {f"cpu/cpu0/cache/index0/{name}": text for name, text in cache.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert system.hardware(tmp_path) == {
        "topology": {"packages": 2, "numa_nodes": 2, "cores": 4, "cpus": 8},
        "caches": [{"level": 2, "kind": "unified", "bytes": 1 << 20, "line_bytes": 64, "ways": None, "shared_by": 2}],
    }


def test_version_1_is_read_and_a_newer_or_damaged_file_is_refused(tmp_path):
    profile, file = read_profile(GOLDEN), tmp_path / "profile.json"
    assert "sparse_local" in as_text(profile)
    for change, message in (
        ({"version": 2}, "newer tricore"),
        ({"mix": {}}, "damaged"),
        ({"format": 1}, "not a profile"),
    ):
        file.write_text(json.dumps(profile | change), "utf-8-sig")
        with pytest.raises(TricoreError, match=message):
            read_profile(file)
