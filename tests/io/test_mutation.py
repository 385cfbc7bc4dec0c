"""A damaged or oversized file is read, or refused clearly: no traceback, hang or huge allocation."""

import gzip
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests import jobs
from tests.mutation import bounded, examples, mutated, survives
from tricore import TricoreError, tuned
from tricore.io import Axis, open_array, read_matrix_market, read_positions, read_series, write_rsf, write_segy
from tricore.io.segy_headers import _FILE, _SEGY_ONLY, _TRACE
from tricore_apps.wave.job.settings import read_job
from tricore_instrumentation.profile.stored import read_profile

VALUES = np.arange(24, dtype="f4").reshape(2, 2, 6)
TABLES = [b"Line 7\r\nx (m);z (m)\r\n100,5;20\r\n1250;40,25\r\n", b"# t, amplitude\n0,0\n0.002,-1.5e-3\n0.004,2\n"]
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
MATRICES = [
    b"%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 3\n1 1 4\n2 1 -1.5\n3 3 0.5\n",
    b"%%MatrixMarket matrix array integer general\n2 2\n1\n2\n3\n4\n",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for name, packed in (("sample.rsf", False), ("packed.rsf", True)):
        write_rsf(folder / name, VALUES, [Axis(10, 0, "m", "x")] * 3, packed=packed)
    for name in ("sample.sgy", "sample.su"):
        write_segy(folder / name, VALUES, 0.002, [(0, 5), (10, 5)], [[(20, 5), (30, 5)]] * 2)
    np.save(folder / "sample.npy", VALUES)
    return folder


def fields(start, *tables):
    return [start + byte - 1 for table in tables for byte, _ in table.values()]


PLACES = {
    "sample.sgy": fields(0, _FILE) * 4
    + fields(3600, _TRACE, _SEGY_ONLY)
    + fields(3864, _TRACE, _SEGY_ONLY)
    + [3788, 3792, 4052, 4056],  # The first two traces' line numbers.
    "sample.su": fields(0, _TRACE, _SEGY_ONLY) + fields(264, _TRACE),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("sample", ["sample.rsf", "packed.rsf", "sample.sgy", "sample.su", "sample.npy"])
@examples(100)
@given(st.data())
def test_arrays(folder, sample, data):
    path = folder / f"bad-{sample}"
    path.write_bytes(data.draw(mutated((folder / sample).read_bytes(), PLACES.get(sample, ()))))
    if array := survives(lambda: open_array(path), path.name):
        with bounded():
            assert np.asarray(array).shape == array.shape
        assert np.isfinite([(axis.step or 0, axis.origin) for axis in array.axes]).all()


@examples(150)
@given(st.sampled_from(TABLES).flatmap(mutated))
def test_tables(folder, content):
    (path := folder / "table.csv").write_bytes(content)
    for read in (lambda: read_positions(path, "xz"), lambda: read_series(path)[1]):
        assert (table := survives(read, path)) is None or np.isfinite(table).all()


@examples(150)
@given(st.sampled_from([*MATRICES, gzip.compress(MATRICES[0], mtime=0)]).flatmap(mutated))
def test_matrices(folder, content):
    (path := folder / "matrix.mtx").write_bytes(content)
    assert (matrix := survives(lambda: read_matrix_market(path), path)) is None or np.isfinite(matrix.data).all()


@examples(150)
@given(mutated((jobs.ROOT / "examples/streamer.toml").read_bytes().partition(b"depth.\n")[2]))
def test_job_files(folder, content):
    (path := folder / "job.toml").write_bytes(content)
    survives(lambda: read_job(path, {}), path)


READERS = {".csv": read_series, ".rsf": open_array, ".mtx": read_matrix_market, ".toml": lambda p: read_job(p, {})}
READERS |= {".tuned": tuned.read, ".json": read_profile}
BEYOND = {
    "lines.csv": (lambda: b"\n" * 5_000_000, "more than 4,194,304 lines"),
    "line.csv": (lambda: b"1" * 70_000, "more than 65,536 characters"),
    "digits.csv": (lambda: (b"1" * 60_000 + b"x\n") * 5, "plain numbers"),
    "brackets.csv": (lambda: (b"(" * 60_000 + b"\n") * 5, "no rows"),
    "header.rsf": (lambda: b"n1=1 in=old" + b" " * 2**24 + b"in=new", "longer than 16 MiB"),
    "value.rsf": (lambda: b"n1=1 in=" + b"a" * 5000, "longer than 4,096"),
    "lengths.rsf": (lambda: b"n1=1e300 n2=1e300 in=lengths.rsf", "whole numbers"),
    "line.mtx": (lambda: gzip.compress(b"0" * 2**24) * 100, "line of more than 65,536"),
    "blank.mtx": (lambda: gzip.compress(BANNER + b"1 1 1\n") + gzip.compress(b"\n" * 2**22) * 400, "far beyond"),
    "promise.mtx": (lambda: BANNER + b"9 9 99999999999999\n", "needs at least .* GiB"),
    "lists.toml": (lambda: b"shape = " + b"[" * 100_000, "nested more than 32"),
    "tables.toml": (lambda: b"shape = " + b"{a=" * 40 + b"1" + b"}" * 40, "nested more than 32"),
    "keys.toml": (lambda: b"a." * 1_000_000 + b"a = 1", "nested more than 32"),
    "digits.toml": (lambda: b"steps = " + b"9" * 5000, "thousands of digits"),
    "large.toml": (lambda: b"#" * (2**24 + 1), "larger than 16 MiB"),
    "large.tuned": (lambda: b"#" * (2**22 + 1), "larger than 4 MiB"),
    "lists.tuned": (lambda: b"run = " + b"[" * 100_000, "not valid TOML"),
    "large.json": (lambda: b" " * (2**26 + 1), "larger than 64 MiB"),
    "lists.json": (lambda: b"[" * 100_000, "not a profile"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_file_beyond_a_limit_is_refused_quickly(tmp_path, name):
    path, (content, cause) = tmp_path / name, BEYOND[name]
    path.write_bytes(content())
    with bounded(seconds=5), pytest.raises(TricoreError, match=cause):
        READERS[path.suffix](path)


def test_a_pipe_that_nobody_writes_to_is_refused_as_an_array(tmp_path):
    os.mkfifo(tmp_path / "vp.sgy")
    with pytest.raises(TricoreError, match="a pipe"):
        open_array(tmp_path / "vp.sgy")


def test_segy_whose_wrong_lengths_happen_to_divide_its_size_is_not_misread(folder, tmp_path):
    good, path = (folder / "sample.sgy").read_bytes(), tmp_path / "a.sgy"
    path.write_bytes(good[:3220] + (72).to_bytes(2) + good[3222:])  # Two traces of 72 take the room of four of 6.
    assert np.array_equal(open_array(path), VALUES.reshape(4, 6))

    def trace(samples):
        return good[3600:3714] + samples.to_bytes(2) + good[3716:3840] + bytes(4 * samples)

    path.write_bytes(good[:3600] + trace(6) + trace(5) + trace(7))
    with pytest.raises(TricoreError, match="differ in length"):
        open_array(path)
