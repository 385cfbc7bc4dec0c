"""`grid.save` and `grid.load`."""

import os
import resource
import shutil
import signal
import tracemalloc
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pytest

import tricore as tc
from tests.cuda.cards import on_both, using
from tricore.cluster.communicator import communicator
from tricore.io import ArrayFile, Blocks, once, open_array, parallel_hdf5
from tricore.io.checksums import checksum

#: `grid.save(GOLDEN, state, **ATTRS)` of `filled(sample_grid())`, by the first release that had it.
GOLDEN = Path(__file__).with_name("version-1.h5")
ATTRS = {"step": 7, "time": 0.1, "note": "naïve\0", "version": [1, None], "seed": {"state": 2**100}, "done": False}
_rng = np.random.default_rng(0)
VALUES = {"u": _rng.random((7, 2)), "f": _rng.random((3, 7, 2)), "column": _rng.random(2), "box": _rng.random((3, 1))}
TRACES = np.outer(VALUES["u"][[6, 0, 5, 1], 0], [1, 1, 1])


def sample_grid(**options):
    return tc.Grid((7, 2), **{"spacing": (0.5, 2), "origin": (1, 0)} | options)


def empty(grid, storage_order="planar"):
    return {
        "u": grid.field("a label"),
        "f": grid.field("f", 3, storage_order=storage_order),
        "column": grid.field("column", axes=(1,)),
        "box": grid.field("box", over=np.s_[2:5, 1:]),
        "traces": grid.points([(4, 0), (1, 0), (3.5, 0), (1.5, 0)]),
    }


def filled(grid):
    state = empty(grid)
    for key, values in VALUES.items():
        state[key].set(np.pad(values, [(2, 2), (1, 0)]) if key == "box" else values)
    for _ in range(3):
        state["traces"].record(state["u"])
    return state


def assert_restored(state):
    found = {key: state[key].gather() for key in VALUES}
    np.testing.assert_equal(found | {"box": found["box"][2:5, 1:]}, VALUES)
    state["traces"].record(state["u"])
    assert np.array_equal(state["traces"].traces(), TRACES[:, [0, 1, 2, 2]])


@pytest.mark.ranks(1, 3)
def test_every_kind_of_field_comes_back_on_other_ranks_even_if_some_hold_nothing(tmp_path):
    ranks, path = communicator().size, tmp_path / "state.ckpt"
    for hdf5, topology in [("auto", (ranks, 1)), ("auto", (1, ranks)), ("serial", (1, ranks))]:
        grid = sample_grid(topology=topology)
        with (
            mock.patch.dict(os.environ, TRICORE_HDF5=hdf5),
            mock.patch.object(parallel_hdf5, "write_collectively", wraps=parallel_hdf5.write_collectively) as parallel,
        ):
            grid.save(path, filled(grid), **ATTRS, history=np.eye(2, dtype="i2"))
        assert parallel.called == (h5py.get_config().mpi and ranks > 1 and hdf5 == "auto")
        with h5py.File(path, locking=False) as file:
            np.testing.assert_equal({key: file[key][...] for key in [*VALUES, "traces"]}, VALUES | {"traces": TRACES})
            assert (file.attrs["step"], file.attrs["version"], file["box"].attrs["origin"].tolist()) == (7, 1, [2, 2])
        for other in (sample_grid(topology=topology[::-1]), sample_grid(comm=tc.Groups(2).comm)):
            state = empty(other, "interleaved")
            attrs = other.load(path, state)
            assert (attrs.pop("history").tolist(), attrs) == ([[1, 0], [0, 1]], ATTRS)
            assert_restored(state)
            assert int(state["f"].checksum(), 16) == checksum(VALUES["f"])

    if ranks > 1:  # One rank's trouble is every rank's error.
        fsync = mock.patch.object(os, "fsync", side_effect=OSError(5, "") if grid.rank == 1 else None)
        with fsync, pytest.raises(tc.TricoreError, match="Input/output error"):
            grid.save(path, {}, step=8)
        assert grid.load(path, {})["step"] == 7
    assert once(lambda: os.listdir(tmp_path)) == ["state.ckpt"]  # noqa: PTH208


def test_a_file_of_version_1_loads_and_is_a_vtk_image():
    state = empty(grid := sample_grid())
    assert grid.load(GOLDEN, state) == ATTRS
    assert_restored(state)
    assert np.array_equal(open_array(f"{GOLDEN}:u"), VALUES["u"])


def test_the_image_for_vtk_has_the_full_fields_with_the_first_axis_as_z(tmp_path):
    (grid := sample_grid()).save(tmp_path / "a.h5", filled(grid))
    with h5py.File(tmp_path / "a.h5") as file:
        image, arrays = file["VTKHDF"].attrs, {name: data[...] for name, data in file["VTKHDF/PointData"].items()}
        assert [image[key].tolist() for key in ("WholeExtent", "Origin")] == [[0, 0, 0, 1, 0, 6], [0, 0, 1]]
        expected = {"u": VALUES["u"], **{f"f[{k}]": VALUES["f"][k] for k in range(3)}}
        np.testing.assert_equal(arrays, {name: plane[..., np.newaxis] for name, plane in expected.items()})


@on_both
def test_a_checkpoint_goes_from_the_cpu_to_a_card_and_back(card, tmp_path):
    with using(card):
        state = empty(grid := sample_grid(device="cuda"))
        grid.load(GOLDEN, state)
        grid.save(tmp_path / "a.h5", state)
        assert_restored(state)
    state = empty(grid := sample_grid())
    grid.load(tmp_path / "a.h5", state)
    assert_restored(state)


def test_what_does_not_fit_is_refused_by_name(tmp_path):
    grid, other = sample_grid(), tc.Grid((7, 3), (0.5, 2), (1, 0), dtype="float32")
    (tmp_path / "text").write_text("u = 1")
    h5py.File(tmp_path / "plain.h5", "w").close()
    for name, change in [("newer", {"version": 2}), ("edited", {"step": 8})]:
        with h5py.File(shutil.copy(GOLDEN, tmp_path / name), "r+") as file:
            file.attrs.update(change)
    for path, state, cause in [
        (GOLDEN, {"v": grid.field("u")}, "has no 'v'. It holds: box, column, f, traces, u"),
        (GOLDEN, {"f": grid.field("f", 2)}, "is a full field of 3 component.* into a full field of 2"),
        (GOLDEN, {"box": grid.field("b", over=np.s_[1:4, 1:])}, r"over \[2:5, 1:2\], and cannot"),
        (GOLDEN, {"traces": grid.points([(4, 0), (1, 0), (3.5, 0), (2, 0)])}, "traces of 4 point"),
        (GOLDEN, {"u": other.field("u")}, "must be a field or points of this grid"),
        (GOLDEN, [grid.field("u")], "by name"),
        (tmp_path / "none", {}, "No such file"),
        (tmp_path / "text", {}, "not a checkpoint"),
        (tmp_path / "plain.h5", {}, "not a tricore checkpoint"),
        (tmp_path / "newer", {}, "version 2, but this tricore reads only up to 1"),
        (tmp_path / "edited", {}, "damaged: its attribute 'step'"),
    ]:
        with pytest.raises(tc.TricoreError, match=cause):
            grid.load(path, state)
    with pytest.raises(tc.TricoreError, match=r"shape was \[7, 2\], and is \[7, 3\]; dtype was float64"):
        other.load(GOLDEN, {})
    for path, state, attrs, cause in [
        ("a.h5", {"a/b": grid.field("u")}, {}, "cannot name a dataset"),
        ("a.h5", {}, {"when": object()}, "'when' cannot be kept"),
        ("no/a.h5", {}, {}, "there is no folder"),
    ]:
        with pytest.raises(tc.TricoreError, match=cause):
            grid.save(tmp_path / path, state, **attrs)


@pytest.mark.parametrize("stride", [61, pytest.param(1, marks=pytest.mark.campaign)])
def test_damage_anywhere_is_refused_before_a_field_changes_or_is_harmless(tmp_path, stride):
    content, path, grid, refused = GOLDEN.read_bytes(), tmp_path / "a.h5", sample_grid(), 0
    in_values = [content.index(values.tobytes()) + 3 for values in VALUES.values()]
    state, sound = empty(grid), filled(grid)
    for place in [*in_values, *range(0, len(content), stride)]:
        state["u"].set(0)
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        try:
            assert grid.load(path, state) == ATTRS
        except tc.TricoreError:
            refused += 1
            assert not state["u"].gather().any()
        else:
            assert place not in in_values
            assert all(np.array_equal(state[key].gather(), sound[key].gather()) for key in VALUES)
            assert np.array_equal(state["traces"].traces(), TRACES)
    assert refused > len(content) / stride / 4
    for length in (0, 100, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(tc.TricoreError, match="cut short"):
            grid.load(path, state)


def test_a_checksum_notices_what_a_plain_sum_would_not():
    values = np.random.default_rng(1).random((4, 4))
    signs = np.where(np.eye(4), -1, 1)
    versions = [values, values.T, values[::-1], values[:, ::-1], values * signs, values * signs[::-1]]
    assert len({checksum(version) for version in versions}) == len(versions)
    assert (checksum(values[:1]) + checksum(values[1:, :3], [1, 0]) + checksum(values[1:, 3:], [1, 3])) % 2**64 == (
        checksum(values)
    )


def test_a_file_is_on_the_disk_before_it_is_named_and_a_failure_leaves_the_old_one(tmp_path):
    grid, path, synced = tc.Grid((300, 300)), tmp_path / "a.h5", []

    def fsync(descriptor):
        synced.append((Path(f"/proc/self/fd/{descriptor}").is_dir(), path.exists()))

    with mock.patch.object(os, "fsync", fsync):
        grid.save(path, {"u": grid.field("u")}, step=1)
    assert (synced[0], synced[-1]) == ((False, False), (True, True))

    open_files = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        for room in (0, 500, 100_000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            with pytest.raises(tc.TricoreError, match=r"Cannot write .*a\.h5: File too large"):
                grid.save(path, {"u": grid.field("u")}, step=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_FILE) <= open_files  # One left open would crash the exit.
    assert (grid.load(path, {"u": grid.field("u")}), [*tmp_path.iterdir()]) == ({"step": 1}, [path])


def test_no_copy_of_a_whole_block_is_made(tmp_path):
    u = (grid := tc.Grid((2000, 5000))).field("u")
    u.set(lambda x, y: x + y)
    before = u.checksum()
    tracemalloc.start()
    try:
        grid.save(tmp_path / "a.h5", {"u": u})
        u.set(0)
        grid.load(tmp_path / "a.h5", {"u": u})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (u.checksum(), peak < 80e6 / 2) == (before, True), peak


def test_an_unfinished_array_file_keeps_only_what_is_still_sound(tmp_path):
    arrays, draft = {name: Blocks((50,), "f8") for name in "abc"}, tmp_path / "draft"
    with pytest.raises(KeyboardInterrupt), ArrayFile(tmp_path / "x.h5", arrays, draft=draft) as file:  # noqa: PT012
        file.write("a", (), np.full(50, 1.0))
        file.write("b", (), np.full(50, 2.0))
        file.write("c", (slice(10),), np.full(10, 3.0))
        kept = file.flush()
        raise KeyboardInterrupt
    assert [*kept] == ["a", "b"]
    draft.write_bytes(draft.read_bytes().replace(np.float64(2).tobytes(), bytes(8), 1))
    with ArrayFile(tmp_path / "x.h5", arrays, draft=draft, kept=kept) as file:
        assert [*file.kept] == ["a"]
        for name in "bc":
            file.write(name, (), np.full(50, 4.0))
    with h5py.File(tmp_path / "x.h5") as done:
        assert ([set(done[name]) for name in "abc"], draft.exists()) == ([{1}, {4}, {4}], False)
