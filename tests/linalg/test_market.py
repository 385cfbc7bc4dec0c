import bz2
import gzip
import io
import lzma
import tarfile

import numpy as np
import pytest
import scipy.io
from scipy import sparse

from tricore import TricoreError
from tricore.io import read_matrix_market

HEAD = "%%MatrixMarket matrix coordinate real symmetric\n"
CLEAN = HEAD + "% a comment\n3 3 4\n1 1 4\n2 1 -1.5\n2 2 250\n3 3 0.5\n"
VALUES = [[4, -1.5, 0], [-1.5, 250, 0], [0, 0, 0.5]]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "a.mtx").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_matrix_market(tmp_path / "a.mtx").toarray()

    return read


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("field", ["real", "integer"])
def test_what_scipy_writes_is_read_back(read, symmetry, form, field):
    values = np.random.default_rng(0).integers(-3, 4, (5, 5)) * (0.1 if field == "real" else 1)
    values = {"general": values[:3], "symmetric": values + values.T, "skew-symmetric": values - values.T}[symmetry]
    scipy.io.mmwrite(file := io.BytesIO(), form(values), field=field, symmetry=symmetry)
    np.testing.assert_array_equal(read(file.getvalue()), values)


@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.uint64, np.int16, np.float32])
def test_every_real_type_that_scipy_writes_is_read_back(read, form, dtype):
    scipy.io.mmwrite(file := io.BytesIO(), form(np.array([[4, 1], [1, 3]], dtype)))
    assert read(file.getvalue()).tolist() == [[4, 1], [1, 3]]


@pytest.mark.parametrize(
    "text",
    [
        "array real general\n3\n1\n0\n1",
        "coordinate integer general\n3 2\n3 1\n1 1",
        "coordinate pattern general\n3 2\n1\n3",
    ],
)
def test_a_vector_is_a_column(read, text):
    assert read(f"%%MatrixMarket vector {text}\n").tolist() == [[1], [0], [1]]


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_line_numbers_hold_across_the_pieces_of_a_long_file(read, end):
    text = HEAD + "1 1 70001\n" + "1 1 1\n" * 70000
    assert read((text + "1 1 1").replace("\n", end)).tolist() == [[70001]]
    with pytest.raises(TricoreError, match="line 70003 is"):
        read((text + "1 1 1\xb5").replace("\n", end).encode("latin-1"))


def test_a_pattern_has_ones(read):
    assert read(HEAD.replace("real", "pattern") + "2 2 2\n1 1\n2 1\n").tolist() == [[1, 1], [1, 0]]


SPELLINGS = {
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Latin-1 comment": CLEAN.replace("comment", "größe").encode("latin-1"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "blank lines and indents": "\n" + CLEAN.replace("\n", " \n\n\t ").replace(" ", "\t"),
    "no last newline": CLEAN.rstrip(),
    "comments among entries": CLEAN.replace("2 2 250", "% note\n2 2 250 % here"),
    "Fortran exponent": CLEAN.replace("250", "+2.5D+02"),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "indices as reals": CLEAN.replace("2 1 ", "2.0e+00 1.0e+00 "),
    "upper triangle": CLEAN.replace("2 1 ", "1 2 "),
    "duplicates": CLEAN.replace("3 3 4", "3 3 5").replace("2 1 -1.5", "2 1 -1\n2 1 -0.5"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_matrix(read, content):
    assert read(content).tolist() == VALUES


FAULTS = {
    "it is empty": "",
    "begins with '3 3 4'": CLEAN.split("\n", 2)[2],
    "the symmetry 'symetric'": CLEAN.replace("symmetric", "symetric"),
    "it ends there": HEAD,
    "line 3 is '3 3'": CLEAN.replace("3 3 4", "3 3"),
    "gives it 3 × 4": CLEAN.replace("3 3 4", "3 4 4"),
    "promises 4 entries, but there are 3": CLEAN.replace("3 3 0.5\n", ""),
    "promises 4 entries, but there are 5": CLEAN + "3 1 1\n",
    "promises 1 entries, but there are 0": HEAD + "1 1 1\n",
    "line 5 .* decimal point": CLEAN.replace("-1.5", "-1,5"),
    "line 6 is '2 2 250x'": CLEAN.replace("250", "250x"),
    "line 7 is '3 3'": CLEAN.replace(" 0.5", ""),
    "line 4 .* 'row column'": CLEAN.replace("real", "pattern"),
    "line 6 .* not a finite": CLEAN.replace("250", "nan"),
    "line 4 .* row must be a whole number from 1 to 3": CLEAN.replace("1 1 4", "0 1 4"),
    "line 7 .* column must be": CLEAN.replace("3 3 0.5", "3 4 0.5"),
    "line 7 .* mirror image": CLEAN.replace("3 3 0.5", "1 2 -1.5"),
    "zeros on its diagonal": CLEAN.replace("symmetric", "skew-symmetric"),
    "cut short or damaged": gzip.compress(CLEAN.encode())[:-12],
}


@pytest.mark.parametrize(("cause", "content"), FAULTS.items(), ids=range(len(FAULTS)))
def test_a_malformed_file_is_refused_with_its_line(read, cause, content):
    with pytest.raises(TricoreError, match=f"a.mtx is malformed: .*{cause}"):
        read(content)


def test_complex_matrices_archives_and_folders_are_named(read, tmp_path):
    with pytest.raises(TricoreError, match="complex"):
        read(CLEAN.replace("real", "complex"))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(tmp_path / "a.mtx")
    with pytest.raises(TricoreError, match="Unpack it"):
        read(packed.getvalue())
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(VALUES))
    with pytest.raises(TricoreError, match="mmwrite"):
        read_matrix_market(tmp_path / "a.npz")
    with pytest.raises(TricoreError, match="a folder"):
        read_matrix_market(tmp_path)
