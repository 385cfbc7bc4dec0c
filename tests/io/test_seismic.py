import json
import shutil
import struct

import numpy as np
import pytest
import segyio

from tests import jobs
from tests.io import cubes
from tricore import TricoreError
from tricore.io import Axis, open_array, write_rsf, write_segy

CUBE = np.random.default_rng(0).uniform(1500, 4500, (4, 3, 7)).round().astype("f4")


def expected(kind):
    return json.loads(jobs.shared_file("expected.json").read_text())[kind].items()


def test_every_public_segy_and_su_file_reads_to_its_known_values():
    for name, known in expected("segy"):
        array = open_array(jobs.shared_file(name))
        values = np.asarray(array, np.float64).reshape(known["traces"], known["samples"])
        assert array.shape[-1] == known["samples"], name
        assert (values.min(), values.max()) == (known["min"], known["max"]), name
        assert abs(values).sum() == pytest.approx(known["sum_abs"], rel=1e-12, abs=0), name
        assert round((array.axes[-1].step or 0) * 1e6) == known["sample_interval_us"], name
        assert array.axes[-1].origin == known["first_trace_header"]["delay_ms"] / 1000, name
        assert array.dtype.str[0] in ("|", {"little": "<", "big": ">"}[known["endianness"]]), name


def test_every_public_model_reads_to_its_known_values():
    for name, known in expected("models"):
        array = open_array(jobs.shared_file(name), None if name.endswith(".rsf") else known["shape"])
        values = np.asarray(array, np.float64)
        assert ([*array.shape], values.min(), values.max()) == (known["shape"], known["min"], known["max"]), name
        assert values.mean() == pytest.approx(known["mean"], rel=1e-12), name
        assert [[index, float(array[tuple(index)])] for index, _ in known["probes"]] == known["probes"], name


def test_a_public_cube_has_the_lines_that_segyio_finds():
    array = open_array(jobs.shared_file("segy/f3.sgy"))
    assert np.array_equal(array, segyio.tools.cube(jobs.shared_file("segy/f3.sgy")))
    assert [round(axis.step) for axis in array.axes[:2]] == [25, 25]


def segyio_cube(path, code=1, endian="big"):
    spec = segyio.spec()
    spec.ilines, spec.xlines, spec.samples = range(4), range(3), range(7)
    spec.sorting, spec.format, spec.endian = 2, code, endian
    with segyio.create(path, spec) as file:
        for k, (i, j) in enumerate(np.ndindex(4, 3)):
            file.header[k] = {189: 10 + i, 193: 20 + 2 * j, 181: 125 * i, 185: 250 * j, 71: -10}
            file.trace[k] = CUBE[i, j].astype(file.dtype)
    return path


@pytest.mark.parametrize("endian", ["big", "little"])
@pytest.mark.parametrize("code", [1, 2, 3, 5, 6, 9, 10, 11])
def test_a_cube_from_segyio_is_read_in_any_format_and_by_parts(tmp_path, code, endian):
    array = open_array(segyio_cube(tmp_path / "no suffix", code, endian))
    assert np.array_equal(array[1:3, 1:, 2:6], CUBE[1:3, 1:, 2:6])
    assert [axis.step for axis in array.axes[:2]] == [12.5, 25]
    assert np.array_equal(open_array(tmp_path / "no suffix", (12, 7)), CUBE.reshape(12, 7))


def test_faulty_segy_is_refused_with_the_cause(tmp_path):
    good = segyio_cube(tmp_path / "good.sgy").read_bytes()
    for content, cause in [
        (good[:-5], "cut short"),
        (good[:3000], "too few"),
        (good[:-268], "lines that differ"),
        (good[:3224] + b"\0\4" + good[3226:], "format code is 4"),
        (good[:3504] + b"\xff\xff" + good[3506:], "EndText"),
    ]:
        (tmp_path / "bad.sgy").write_bytes(content)
        with pytest.raises(TricoreError, match=cause):
            open_array(tmp_path / "bad.sgy")
    with pytest.raises(TricoreError, match="Correct it"):
        open_array(tmp_path / "good.sgy", (3, 4, 7))


@pytest.mark.parametrize("order", ["inline", "crossline", "backwards", "shuffled"])
@pytest.mark.parametrize("line_bytes", [None, (221, 21)])
def test_a_cube_is_by_inline_and_crossline_however_it_is_sorted(tmp_path, order, line_bytes):
    path = cubes.write(tmp_path / "a.sgy", CUBE, order, place=cubes.rotated, line_bytes=line_bytes or (189, 193))
    array = open_array(path, line_bytes=line_bytes)
    for window in (..., np.s_[1:3, ::-1, 2:6], np.s_[2], np.s_[..., 3], np.s_[1, 2, 3], np.s_[[0, 3], 1]):
        assert np.array_equal(array[window], CUBE[window])
    assert [axis.step for axis in array.axes[:2]] == pytest.approx([20, 12.5], abs=0.05)
    assert not array.irregular


@pytest.mark.parametrize("missing", [[(0, 0), (0, 2)], [(1, 1)], [(3, 1), (3, 2)], [(0, 0), (1, 0), (2, 2), (3, 2)]])
@pytest.mark.parametrize("without", ["numbers", "place"])
def test_a_ragged_cube_is_refused_unless_a_shape_asks_for_its_traces(tmp_path, missing, without):
    path = cubes.write(tmp_path / "no suffix", CUBE, missing=missing, **{without: None})
    with pytest.raises(TricoreError, match="span an area" if without == "numbers" else "ragged"):
        open_array(path)
    kept = [CUBE[place] for place in np.ndindex(4, 3) if place not in missing]
    assert np.array_equal(open_array(path, (len(kept), 7)), kept)


def test_a_crooked_line_through_a_survey_is_a_line(tmp_path):
    def place(i, _):
        return 1000 * np.sin(i / 40), 1000 * np.cos(i / 40)

    earth = cubes.values((100, 1, 3))
    array = open_array(
        cubes.write(tmp_path / "a.sgy", earth, place=place, numbers=lambda *at: np.divide(place(*at), 25))
    )
    assert (array.shape, array.irregular, array.axes[0].step) == ((100, 3), "", pytest.approx(25, abs=0.01))


@pytest.mark.parametrize("name", ["a.sgy", "a.su"])
def test_a_shot_into_a_patch_of_receivers_stays_a_list_of_traces(tmp_path, name):
    patch = [(30 * i, 20 * j, 5) for j in range(4) for i in range(3)]
    write_segy(tmp_path / name, [CUBE.reshape(12, 7)], 0.002, [(0, 0, 5)], [patch])
    array = open_array(tmp_path / name)
    assert np.array_equal(array, CUBE.reshape(12, 7))
    assert "span an area" in array.irregular
    write_segy(tmp_path / name, CUBE.reshape(12, 1, 7), 0.002, patch, np.reshape(patch, (12, 1, 3)))  # Zero offset.
    assert np.array_equal(open_array(tmp_path / name), CUBE.reshape(12, 7))


def patched(path, changes):
    """Change a file at the byte numbers of the standard."""
    content = bytearray(path.read_bytes())
    for byte, new in changes.items():
        content[byte - 1 : byte - 1 + len(new)] = new
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("revision", "scalar", "start"), [(1, -10, 0.02), (1, 10, 2), (1, 0, 0.2), (0, -100, 0.002), (0, 8224, 0.2)]
)
def test_the_time_scalar_scales_the_delay_and_not_the_interval(tmp_path, revision, scalar, start):
    path = patched(cubes.write(tmp_path / "a.sgy", CUBE, fields={109: 200, 215: scalar}), {3501: bytes([revision])})
    assert open_array(path).axes[-1] == Axis(0.01, start, "s")


@pytest.mark.parametrize(("revision", "step"), [(b"\2\0", 62.5e-6), (b"\2\1", 62.5e-6), (b"\1\0", 62e-6)])
def test_revision_2_has_an_exact_interval(tmp_path, revision, step):
    changes = {3217: b"\0\x3e", 3273: struct.pack(">d", 62.5), 3501: revision}
    assert open_array(patched(cubes.write(tmp_path / "a.sgy", CUBE), changes)).axes[-1].step == step


def test_revision_2_1_has_a_survey_type_where_2_0_counts_extended_trace_headers(tmp_path):
    path = cubes.write(tmp_path / "a.sgy", CUBE)
    assert np.array_equal(open_array(patched(path, {3501: b"\2\1", 3507: b"\0\0\0\x12"})), CUBE)
    for revision, count in [(b"\2\1", b"\0\1\0\0"), (b"\2\0", b"\0\0\0\1")]:
        with pytest.raises(TricoreError, match="extended trace headers"):
            open_array(patched(path, {3501: revision, 3507: count}))


def test_revision_2_says_where_its_traces_start_and_end(tmp_path):
    earth = cubes.values((5, 1, 20))  # A trailer is as long as ten of these traces.
    path = patched(cubes.write(tmp_path / "a.sgy", earth), {3501: b"\2\0", 3513: struct.pack(">QQi", 5, 3920, 1)})
    content = path.read_bytes()
    path.write_bytes(content[:3600] + bytes(320) + content[3600:] + bytes(3200))
    assert np.array_equal(open_array(path), earth[:, 0])
    path.write_bytes(path.read_bytes()[:-320])
    with pytest.raises(TricoreError, match="4 traces, but its header counts 5"):
        open_array(path)


T = np.linspace(-12, 12, 300)


@pytest.mark.parametrize(
    "values", [(1 - 2 * T**2) * np.exp(-(T**2)), np.arange(300), np.eye(300)[7], 1e-25 * np.sin(T)]
)
@pytest.mark.parametrize(("order", "other"), ["<>", "><"])
def test_su_whose_samples_are_in_another_byte_order_than_its_headers_is_refused(tmp_path, values, order, other):
    path, header = tmp_path / "a.su", bytes(114) + struct.pack(f"{order}HH", 300, 2000) + bytes(122)
    path.write_bytes(header + values.astype(f"{order}f4").tobytes())
    assert np.array_equal(open_array(path)[0], values.astype("f4"))
    path.write_bytes(header + values.astype(f"{other}f4").tobytes())
    with pytest.raises(TricoreError, match="one byte order"):
        open_array(path)


def test_segy_whose_samples_are_in_another_byte_order_than_its_headers_is_refused(tmp_path):
    with pytest.raises(TricoreError, match=r"big-endian headers.* only as little-endian"):
        open_array(cubes.write(tmp_path / "a.sgy", CUBE.byteswap()))


def test_su_whose_length_reads_the_same_both_ways_goes_by_its_samples_or_asks(tmp_path):
    def su(values):
        (tmp_path / "a.su").write_bytes(bytes(114) + b"\1\1" + bytes(124) + values.astype(">f4").tobytes())
        return tmp_path / "a.su"

    assert np.array_equal(open_array(su(np.arange(257)))[0], np.arange(257))
    twin = np.frombuffer(b"\x44\x80\x00\x45" * 257, ">f4")
    with pytest.raises(TricoreError, match="Give its byte order"):
        open_array(su(twin))
    assert np.array_equal(open_array(su(twin), byte_order="big")[0], twin)


HEADER = "n1=7 n2=3 n3=4 n4=1 d1=0.01 unit1=km label1='Depth below sea'\n"


@pytest.mark.parametrize(
    ("header", "binary", "dtype"),
    [
        (f'{HEADER} in="my data"', "my data", "<f4"),
        (f"sfspike\tuser@host\nn1=99 in=old@\n\nsfwindow\n{HEADER} in=./new@", "new@", "<f4"),
        (f'{HEADER} in="/var/tmp/gone/vp.bin" data_format="xdr_float"', "vp.bin", ">f4"),
        (f'\ufeff{HEADER} in="C:\\data\\vp.bin" data_format=native_short\n'.replace("\n", "\r\n"), "vp.bin", "<i2"),
        (f'{HEADER} in="renamed.rsf@"', "a.rsf@", "<f4"),
        (f'{HEADER} in="stdin"\n\x0c\x0c\x04', "a.rsf", "<f4"),
    ],
)
def test_rsf_finds_its_values_however_its_header_came_about(tmp_path, header, binary, dtype):
    (tmp_path / "a.rsf").write_bytes(header.encode())
    with (tmp_path / binary).open("ab") as file:
        file.write(CUBE.astype(dtype).tobytes())
    array = open_array(tmp_path / "a.rsf")
    assert np.array_equal(array, CUBE)
    assert array.axes == (Axis(), Axis(), Axis(0.01, 0, "km", "Depth below sea"))
    assert bool(array.notes) == any(word in header for word in ("gone", "C:", "renamed"))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("n1=7 n2=12 in=absent", "Put absent beside it"),
        ("n1=7 n2=13 in=data", "holds 336 bytes, but .* needs 364"),
        ("n1=7 n2=12 d1=0,01 in=data", "d1=0,01"),
        ("n1=7 n2=6 data_format=native_complex in=data", "native_complex"),
        ("n1=0 in=data", "positive"),
        ("hello", "no n1="),
    ],
)
def test_faulty_rsf_is_refused_with_the_cause(tmp_path, header, cause):
    CUBE.tofile(tmp_path / "data")
    (tmp_path / "a.rsf").write_text(header)
    with pytest.raises(TricoreError, match=cause):
        open_array(tmp_path / "a.rsf")


def test_written_rsf_has_axis_1_fastest_and_survives_a_move(tmp_path):
    (tmp_path / "old").mkdir()
    write_rsf(tmp_path / "old" / "a.rsf", CUBE, [Axis(2, 5), Axis(), Axis(0.004, unit="s")])
    assert {"n1=7", "d1=0.004", 'unit1="s"', "n3=4", "o3=5", "d3=2"} < {*(tmp_path / "old/a.rsf").read_text().split()}
    assert (tmp_path / "old" / "a.rsf@").read_bytes() == CUBE.tobytes()
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert np.array_equal(open_array(tmp_path / "new" / "a.rsf"), CUBE)


def test_a_copy_of_an_rsf_file_does_not_take_the_original_s_new_values(tmp_path):
    (tmp_path / "run").mkdir()
    write_rsf(tmp_path / "run" / "a.rsf", CUBE, [Axis()] * 3)
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy") / "a.rsf"
    assert np.array_equal(open_array(copy), CUBE)
    write_rsf(tmp_path / "run" / "a.rsf", 2 * CUBE, [Axis()] * 3)
    with pytest.raises(TricoreError, match="add the line in="):
        open_array(copy)
    copy.write_text(copy.read_text() + 'in="a.rsf@"')
    assert np.array_equal(open_array(copy), CUBE)


@pytest.mark.parametrize("name", ["a.sgy", "a.su"])
def test_written_3d_shots_have_their_geometry_even_in_map_coordinates(tmp_path, name):
    sources = np.array([[500_000.25, 6_100_000, 7.5], [500_100, 6_100_050, 8]])
    receivers = sources[:, None] + [[-30, 40, 1], [60, 80, 2.125], [1 / 3, 0, 3]]
    write_segy(tmp_path / name, CUBE[:2], 0.002, sources, receivers, live=[True, True, False], text=["Süd " * 900])
    opened = segyio.open if name == "a.sgy" else lambda *a, **k: segyio.su.open(*a, endian="little", **k)
    with opened(tmp_path / name, ignore_geometry=True) as file:
        column = {byte: file.attributes(byte)[:] for byte in (9, 13, 29, 37, 41, 49, 69, 71, 73, 77, 81, 85, 117)}
        assert np.array_equal(file.trace.raw[:], CUBE[:2].reshape(6, 7))
    assert np.c_[column[73], column[77]] / -column[71][0] == pytest.approx(sources[:, :2].repeat(3, 0), abs=1e-9)
    assert np.c_[column[81], column[85]] / -column[71][0] == pytest.approx(receivers.reshape(6, 3)[:, :2], abs=0.005)
    assert np.c_[column[49], -column[41]][1].tolist() == [-column[69][0] * depth for depth in (7.5, 9.625)]
    assert [column[byte][3:].tolist() for byte in (9, 13, 29, 37)] == [[2, 2, 2], [1, 2, 3], [1, 1, 2], [-50, 100, 0]]
    assert set(column[117]) == {2000}
