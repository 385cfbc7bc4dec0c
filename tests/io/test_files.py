import os

import h5py
import numpy as np
import pytest

from tricore import TricoreError
from tricore.io import check_output, check_writable, open_array, read_positions, read_series, replacing
from tricore.io.output import new_draft

TABLE = [[100, 20.5], [1250.25, 40]]


@pytest.mark.parametrize(
    "content",
    [
        b"100,20.5\n1250.25,40",
        b"\xef\xbb\xbf100, 20.5\r\n\r\n1250.25 ,40\r\n,\r\n",
        b"Survey 7, line 2\n\nx,z\n100,20.5\n1250.25,40\n",
        b"Z (m);X (m)\n20,5;100\n40;1250,25\n",
        b"# rec_z,rec_x\n20.5,100\n40,1250.25\n",
        b"depth (m) x (m)\n20.5 100\n40 1250.25\n",
        b"id,x,z,note\n1,100,20.5,good\n2,1250.25,40,\n",
        b"# comment\n100\t20.5 # first\n1.25025e3\t+40\n",
        b"  100   20,5\r 1250,25 40\r",
        b'"x","z"\n"100","20,5"\n"1250,25","40",\n',
        "Empf\xe4nger\n100;20.5\n1250.25;40".encode("latin-1"),
        "x\tz\r\n100\t20.5\r\n1250.25\t40\r\n".encode("utf-16"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "table").write_bytes(content)
    assert read_positions(tmp_path / "table", "xz").tolist() == TABLE


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no rows"),
        (b"x,z\n", "no rows of numbers"),
        (b"100,20\n200,20,5\n", "line 2"),
        (b"1OO,20\n200,20\n", "line 1"),
        (b"100,20\nnan,20\n", "line 2"),
        (b"100,20\ntotal,20\n", "line 2"),
        (b"x,z\n1,2\n#N/A,20\n", "line 3"),
        (b"x,z\nabout 100,20\n5,6\n", "line 2"),
        (b"100 20 first one\n200,20\n", "line"),
        (b"x_km,z_km\n1,2\n", "in km"),
        (b"x,y,z\n1,2,3\n", "column for y"),
        (b"1,500;20\n", "1.5 or 1500"),
        (b"1.500;20,5\n", "1.5 or 1500"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused(tmp_path, content, cause):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(TricoreError, match=cause):
        read_positions(tmp_path / "table", "xz")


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
    for name, shape, cause in [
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


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("0\n0.5\n-1.25\n", None),
        ("Signature 7\r\n0,0\r\n0,5\r\n-1,25\r\n", None),
        ("0,0\n0.002,0.5\n0.004,-1.25\n", [0, 0.002, 0.004]),
        ("Amplitude;Time (ms)\n0;0\n0,5;2\n-1,25;4\n", [0, 0.002, 0.004]),
        ("# Zeit/µs Druck\n0 0\n250 .5\n500 -1.25\n", [0, 0.00025, 0.0005]),
    ],
)
def test_a_series_reads_with_or_without_its_times(tmp_path, content, times):
    (tmp_path / "series").write_bytes(content.encode())
    found, values = read_series(tmp_path / "series")
    assert (values.tolist(), found if found is None else found.tolist()) == ([0, 0.5, -1.25], times)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("1\nabc\n2\n", "line 2"),
        ("0.2 1\n0.1 2\n", "not a rising"),
        ("time,amplitude\nn/a,0\n1,2\n", "line 2"),
    ],
)
def test_a_faulty_series_is_refused(tmp_path, content, cause):
    (tmp_path / "series").write_text(content)
    with pytest.raises(TricoreError, match=cause):
        read_series(tmp_path / "series")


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


@pytest.mark.parametrize("numbered", ["0,5\n1,12\n2,7\n", "row,b\n1,5\n2,12\n3,7\n"])
def test_numbered_rows_are_not_taken_for_one_column_of_decimal_commas(tmp_path, numbered):
    (path := tmp_path / "b.csv").write_text(numbered)
    with pytest.raises(TricoreError, match="a row's number"):
        read_positions(path, "b")
    path.write_text("0,5\n1,12\n1,7\n")
    assert read_positions(path, "b").tolist() == [[0.5], [1.12], [1.7]]
