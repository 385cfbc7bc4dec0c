import os

import h5py
import numpy as np
import pytest

from tricore import TricoreError
from tricore.io import check_output, check_writable, open_array, replacing
from tricore_instrumentation.drafts import new_draft


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy_files_of_any_type_and_order(tmp_path, dtype, order):
    values = np.arange(12).reshape(3, 4)
    np.save(tmp_path / "a.npy", values.astype(dtype, order))
    assert open_array(tmp_path / "a.npy")[:].tolist() == values.tolist()


def test_faulty_arrays_are_refused_with_a_hint(tmp_path):
    np.zeros(87_000, "f4").tofile(tmp_path / "raw")
    np.save(tmp_path / "a.npy", np.zeros((3, 4)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    np.savetxt(tmp_path / "text", np.ones((9, 9)), "%.1f")  # Four bytes a value.
    (tmp_path / "words").write_text(("n/a," * 8 + "1.0\n") * 9)
    (tmp_path / "wide").write_text("1 2 3 4\n" * 4 + "5", "utf-16")
    (tmp_path / "old.csv").write_bytes(b"H\xf6he\n1.0\n2.0\n3.0")
    for name, shape, cause in [
        ("words", (9, 9), "table of text"),
        ("wide", (17,), "table of text"),
        ("old.csv", (4,), "table of text"),
        ("text", (9, 9), "table of text"),
        ("raw", (500, 175), r"87,000 float32 values, but shape 500,175 needs 87,500. Did you mean 500,174\?"),
        ("raw", (500, 87), "float64"),
        ("raw", None, "needs shape"),
        ("a.npy", (4, 3), "Transpose"),
        ("cut.npy", None, "cut short"),
        ("absent", None, "No such file"),
    ]:
        with pytest.raises(TricoreError, match=cause):
            open_array(tmp_path / name, shape)


def test_the_dataset_of_an_hdf5_file_is_found_or_asked_for(tmp_path):
    with h5py.File(tmp_path / "one.h5", "w") as file:
        file["x"] = [0, 1]
        file.create_dataset("deep/v", data=np.eye(3, dtype=">f8"), compression="gzip").attrs["units"] = "km/s"
        file.attrs["spacing"] = 12.5
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file.update(Vp=np.ones((2, 2)), rho=np.zeros((2, 2)), title="text")
    array = open_array(tmp_path / "one.h5")
    assert (array[1].tolist(), array.unit, array.axes[1].step) == ([0, 1, 0], "km/s", 12.5)
    assert open_array(tmp_path / "two.h5", dataset="vp")[0, 0] == 1
    assert open_array(tmp_path / "two.h5:rho", dataset="vp")[0, 0] == 0
    (tmp_path / "cut.h5").write_bytes((tmp_path / "two.h5").read_bytes()[:900])
    for name, cause in [
        ("two.h5", "several datasets.*Vp, rho"),
        ("two.h5:vs", "no dataset 'vs'"),
        ("two.h5:title", "not real numbers"),
        ("cut.h5", "cut short"),
    ]:
        with pytest.raises(TricoreError, match=cause):
            open_array(tmp_path / name)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def write(fail):
        with replacing(path) as draft:
            draft.write_text("new")
            if fail:
                raise OSError(28, "full")

    with pytest.raises(TricoreError, match="No space left"):
        write(fail=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    write(fail=False)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]
    with pytest.raises(TricoreError, match="no folder"):
        check_writable(tmp_path / "absent" / "out.txt")


def test_a_write_removes_only_its_own_files_dead_drafts_and_keeps_a_private_file_private(tmp_path):
    path = tmp_path / "out.txt"
    dead, living, foreign = new_draft(path), new_draft(path), new_draft(tmp_path / "other.txt")
    for file in (path, dead, living, foreign):
        file.touch(0o600)
    for file in (dead, foreign):
        os.utime(file, (0, 0))
    with replacing(path) as draft:
        draft.write_text("new")
    assert ({*tmp_path.iterdir()}, path.stat().st_mode & 0o777) == ({path, living, foreign}, 0o600)


@pytest.mark.parametrize("dataset", ["", ":b", ":group/b"])
def test_an_output_may_not_be_the_file_of_an_input(tmp_path, dataset):
    inputs = [None, f"{tmp_path / 'in.h5'}{dataset}"]
    check_output(tmp_path / "out.h5", "--output", [".h5"], inputs)
    with pytest.raises(TricoreError, match="overwrite the input"):
        check_output(tmp_path / "in.h5", "--output", [".h5"], inputs)
