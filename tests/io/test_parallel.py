import os
import threading
from unittest import mock

import h5py
import numpy as np
import pytest

import tricore as tc
from tricore.cluster.groups import Groups
from tricore.io import ArrayFile, Blocks, once, open_array, write_arrays

VALUES = np.random.default_rng(0).random((2, 7, 5, 9))


@pytest.mark.ranks(1, 4)
def test_fields_blocks_and_small_arrays_reach_their_places(tmp_path):
    grid = tc.Grid(VALUES.shape[1:], dtype="float32", topology=(2, 1, 2) if Groups(1).ranks == 4 else None)
    u, v, profile = grid.field("u"), grid.field("v", components=2), grid.field("profile", axes=(2,))
    expected = {"u": VALUES[0], "v": VALUES, "profile": VALUES[0, 0, 0]}
    for field in (u, v, profile):
        field.set(expected[field.name])
    matrix = np.arange(77).reshape(7, 11)
    tiles = [np.s_[i : i + 3, j : j + 2] for i in range(0, 7, 3) for j in range(0, 11, 2)][grid.rank :: grid.ranks]
    cyclic = Blocks(matrix.shape, "i4", [(tile, matrix[tile]) for tile in tiles], attrs={"dt": 0.5})

    arrays = {"u": u, "v": v, "profile": profile, "a/m": cyclic, "x": [1, 2], "one": 3.5, "none": np.zeros((0, 2))}
    write_arrays(tmp_path / "all.h5", arrays, {"version": 1})
    write_arrays(tmp_path / "v.npy", {"v": v})
    with h5py.File(tmp_path / "all.h5", locking=False) as file:
        for name, values in expected.items():
            assert np.array_equal(file[name], values.astype("f4"))
        assert np.array_equal(file["a/m"], matrix)
        assert (file["a/m"].attrs["dt"], file.attrs["version"], [*file["x"]], file["one"][()]) == (0.5, 1, [1, 2], 3.5)
    assert np.array_equal(np.load(tmp_path / "v.npy"), VALUES.astype("f4"))
    assert np.array_equal(open_array(tmp_path / "all.h5:u")[1:3, :, 4], VALUES[0, 1:3, :, 4].astype("f4"))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["all.h5", "v.npy"]


@pytest.mark.ranks(3)
def test_one_ranks_full_disk_is_an_error_on_all_and_keeps_the_old_file(tmp_path):
    u, path = tc.Grid((2, 2)).field("u"), tmp_path / "u.h5"  # One rank has no block.
    write_arrays(path, {"u": u})
    old = path.read_bytes()

    def full(*_):
        raise OSError(28, "full")

    with pytest.raises(tc.TricoreError, match="no folder"):
        write_arrays(tmp_path / "absent" / "u.h5", {"u": u})
    with pytest.raises(tc.TricoreError, match="gave 0 of the 3 values"):
        write_arrays(path, {"u": Blocks((3,), "f4")})
    with pytest.raises(tc.TricoreError, match="do not fit"):
        write_arrays(path, {"u": Blocks((3,), "f4", [((u.grid.rank,), [1.0] * (1 + u.grid.rank // 2))])})
    failing = mock.patch("os.pwrite", full if u.grid.rank == 1 else os.pwrite)
    with failing, pytest.raises(tc.TricoreError, match="No space left"):
        write_arrays(path, {"u": tc.Grid((9, 9)).field("u")})
    assert once(lambda: [file.read_bytes() for file in tmp_path.iterdir()]) == [old]


def test_a_write_returns_before_the_disk_does_and_keeps_the_values_of_its_time(tmp_path, monkeypatch):
    u, may_write, pwrite = tc.Grid(4).field("u"), threading.Event(), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *call: pwrite(*call) if may_write.wait(10) else pytest.fail("blocked"))
    with ArrayFile(tmp_path / "u.npy", {"u": Blocks((2, 4), "f8")}) as file:
        u.set(1)
        file.write("u", (0,), u)
        u.set(2)
        may_write.set()
        file.write("u", (1,), u)
        assert not (tmp_path / "u.npy").exists()
    assert np.load(tmp_path / "u.npy").tolist() == [[1] * 4, [2] * 4]


def test_an_exception_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError), ArrayFile(tmp_path / "u.h5", {"u": [1.0]}):
        raise ZeroDivisionError
    assert not [*tmp_path.iterdir()]


@pytest.mark.ranks(1, 3)
def test_groups_share_out_work_and_gather_its_results():
    size, groups = Groups(1).ranks, Groups(2)
    assert tc.Grid(8, comm=groups.comm).ranks == groups.ranks
    expected = [(1, [0, 1, 2, 3, 4])] if size == 1 else [(2, [0, 2, 4]), (1, [1, 3])]
    assert groups.gather((groups.ranks, [*groups.share(range(5))])) == expected
