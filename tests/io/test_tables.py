import numpy as np
import pytest

from tricore import TricoreError
from tricore.io import read_positions, read_series, read_vector

TABLE = [[100, 20.5], [1250.25, 40]]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "table"

    return save


@pytest.mark.parametrize(
    "content",
    [
        "100,20.5\n1250.25,40",
        "\ufeff100, 20.5\r\n\r\n1250.25 ,40\r\n,\r\n",
        "Survey 7, line 2\n\nx,z\n100,20.5\n1250.25,40\n",
        "Survey 7, line 2\n100,20.5\n1250.25,40\n",
        "Site report,\n,\n100,20.5\n1250.25,40\n",
        "Receiver positions\n100 20.5\n1250.25 40\n",
        "x,z\n-,-\n100,20.5\n1250.25,40\n",
        "Exported,2024-03-01\nCount,2\n\nx,z\n100,20.5\n1250.25,40\n",
        "sep=;\nZ (m);X (m)\n20,5;100\n40;1250,25\n",
        "# rec_z,rec_x\n20.5,100\n40,1250.25\n",
        "# z x\n20.5,100\n40,1250.25\n",
        "# columns: z, x\n20.5 100\n40 1250.25\n",
        "% z x\n20.5 100\n40 1250.25\n",
        "depth (m) x (m)\n20.5 100\n40 1250.25\n",
        "Receiver Z   Receiver X\n----------   ----------\n20.5 100\n40 1250.25\n",
        "RecDepth,RecX\n20.5,100\n40,1250.25\n",
        "gz,gx\n20.5,100\n40,1250.25\n",
        "Position,\nDepth (m below MSL),Easting (m, UTM)\n20.5,100\n40,1250.25\n",
        "x,elevation\n100,-20.5\n1250.25,-40\n",
        'x,"z (m, positive up)"\n100,-20.5\n1250.25,-40\n',
        "offset,x,z,water depth\n0,100,20.5,80\n5,1250.25,40,90\n",
        "id,x,z,note\n1,100,20.5,good\n2,1250.25,40,\n",
        "#,z,x\n1,20.5,100\n2,40,1250.25\n",
        "Station #,z,x\n1,20.5,100\n2,40,1250.25\n",
        "shot,x,z\n7,100,20.5\n7,1250.25,40\n",
        "x,z,by\n100,20.5,total station\n1250.25,40,total station\n",
        "\tz\tx\n0\t20.5\t100\n1\t40\t1250.25\n",
        "id\tx\tz\tgain\n\t100\t20.5\t1\n2\t1250.25\t40\t1\n",
        ",,\n,100,20.5\n,1250.25,40\n",
        "x\tz\n100\t\t20.5\n1250.25\t40\n",
        "# comment\n100\t20.5 # first\n1.25025D3\t+40\n",
        "# 12 km off the coast, 1.5 km/s, dd/mm/yyyy\n# constant depth\n100 20.5\n1250.25 40\n",
        "# converted from feet\nx (m),z (m)\n100,20.5\n1250.25,40\n",
        "  100   20,5\r 1250,25 40\r",
        '"x","z"\n"100","20,5"\n"1250,25","40",\n',
        "Empfänger\n100;20.5\n1250.25;40".encode("cp1252"),
        "x\tz\r\n100\t20.5\r\n1250.25\t40\r\n".encode("utf-16"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, content):
    assert read_positions(saved(content), "xz", of="receivers").tolist() == TABLE


@pytest.mark.parametrize(
    ("above", "metres"),
    [
        ("Easting (km),Depth (km)", [1000, 1000]),
        ("x_km,z_m", [1000, 1]),
        ("X [FT],Z [FT]", [0.3048, 0.3048]),
        ("x in feet,depth/ft", [0.3048, 0.3048]),
        ("x (US survey feet),z (m)", [1200 / 3937, 1]),
        ("x,z\nkm,m", [1000, 1]),
        ("x,z\n(km),[ft]", [1000, 0.3048]),
        ("x (km),elevation (km)", [1000, -1000]),
        ("# x_mm z_mm", [0.001, 0.001]),
        ("# units: feet", [0.3048, 0.3048]),
        ("Units,km\nx,z", [1000, 1000]),
        ("# units: feet\nx,z (m)", [0.3048, 1]),
        ("offset_ft,depth_ft", [0.3048, 0.3048]),
    ],
)
def test_positions_are_converted_from_the_unit_that_the_table_states(saved, above, metres):
    found = read_positions(saved(f"{above}\n100,20.5\n1250.25,40\n"), "xz", of="streamer")
    np.testing.assert_allclose(found, np.multiply(TABLE, metres), rtol=1e-15)


def test_a_column_of_units_counts_if_it_has_one_unit(saved):
    assert read_positions(saved("x,z,unit\n1,2,km\n3,4,km\n"), "xz").tolist() == [[1000, 2000], [3000, 4000]]


def test_three_axes_come_in_the_headers_order(saved):
    assert read_positions(saved("Northing,Easting,Elev\n1,2,-3\n"), "xyz").tolist() == [[2, 1, 3]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("x,z\n", "no rows of numbers"),
        ("100,20\n200,20,5\n", "line 2.*semicolons"),
        ("1OO,20\n200,20\n", "line 1"),
        ("100,20\nnan,20\n", "line 2"),
        ("x,z\n1,2\n#N/A,20\n", "line 3"),
        ("x;z\n1;2\n#NV;20\n", "line 3"),
        ("x,z\nabout 100,20\n5,6\n", "line 2"),
        ("x,z\nn/a,n/a\n5,6\n", "line 2"),
        ("x,z\n1e999,2\n", "too large"),
        ("100 20 first one\n200,20\n", "line"),
        ("id x z gain\n1 100 20 1\n200 20 1\n3 300 20 1\n", "line 3"),
        ("x\tz\tgain\n100\t\t1\n200\t\t1\n", "line 2"),
        ("x,z\n1,2\n\nid,x,z\n1,5,6\n2,7,8\n", "line 2.*above the header"),
        ("0,1\n100.0,20.0\n", "columns' numbers"),
        ("1,500;20\n", "1.5 or 1500"),
        ("1.500;20,5\n", "1.5 or 1500"),
        ('"1,500",20.5\n', "1.5 or 1500"),
        (b"PK\x03\x04\0\0", "not a text file"),
        ("–100;20\n5;6\n".encode("cp1252"), "line 1.*UTF-8"),
        # The columns are in doubt.
        ("x,y,z\n1,2,3\n", "column for y"),
        ("x,y\n1,2\n", "no column for z"),
        ("lat,lon\n1,2\n", "no column for x"),
        ("深度,距离\n20,100\n", "no column for x"),
        ("station,depth\n1,20\n", "no column for x"),
        ("sx,gx,z\n1,2,3\n", "both 'sx' and 'gx'"),
        ("x,depth,elevation\n1,2,3\n", "both 'depth' and 'elevation'"),
        ("# first the depth, and then x, of each\n20,100\n", "may describe the columns"),
        ("# column 1: depth\n# column 2: x\n20,100\n", "may describe the columns"),
        ("# depth pos\n20 100\n", "no column for x"),
        ("depth,offset\n20,100\n", "offsets.*--streamer"),
        ("shot,x,z\n1,100,20\n1,120,20\n2,300,20\n2,320,20\n", "2 values of 'shot'"),
        ("Shot #,x,z\n1,100,20\n2,300,20\n", "2 values of 'Shot #'"),
        # The units are in doubt.
        ("x (km),z\n1,2\n", "only some"),
        ("x (furlongs),z\n1,2\n", "unit is not clear"),
        ("x (1000 m),z (m)\n1,2\n", "unit is not clear"),
        ("x (in),z (in)\n1,2\n", "unit is not clear"),
        ("km_x,km_z\n1,2\n", "unit is not clear"),
        ("# units of 1000 m\n1,2\n", "not known"),
        ("x_index,z_index\n1,2\n", "unit is not clear"),
        ("grid x,grid z\n1,2\n", "unit is not clear"),
        ("x (km),z (m)\nm,m\n1,2\n", "unit is not clear"),
        ("x (µm),z (µm)\n1,2\n".encode("cp1252"), "unit is not clear.*UTF-8"),
        ("Receivers (km)\nx,z\n1,2\n", "line 1.*mentions a unit"),
        ("km,km\nx,z\n1,2\n", "line 1.*mentions a unit"),
        ("x,z # in mm\n1,2\n", "line 1.*mentions a unit"),
        ("1,2\n# all in feet\n", "line 2.*mentions a unit"),
        ("# units: cells\n1,2\n", "not known"),
        ("x,z,unit\n1,2,km\n3,4,m\n", "mentions a unit"),
        # A row is no position.
        ("100,20\ntotal,20\n", "line 2"),
        ("name,x,z\nA,100,20\nB,200,20\nTotal,300,40\n", "line 4.*summary"),
        ("x,z,note\n100,20,\n200,20,\n150,20,Average\n", "line 4.*summary"),
        ("name,x,z\nA,100,20\nB,200,20\n合计,300,40\n", "line 4.*summary"),
        ("id,x,z\n1,100,20\n2,200,20\n,150,20\n", "line 4.*summary"),
        ("x,z\n100,20\n300,20\n400,40\n", "line 4.*summary"),
        ("10,5\n20,5\n30,5\n40,5\n100,20\n", "line 5.*summary"),
    ],
)
def test_a_faulty_or_ambiguous_table_is_refused(saved, content, cause):
    with pytest.raises(TricoreError, match=cause):
        read_positions(saved(content), "xz", of="receivers")


def test_a_short_line_whose_last_position_is_the_sum_of_the_others_is_read(saved):
    assert len(read_positions(saved("0,0\n100,10\n200,20\n300,30\n"), "xz")) == 4


def test_sources_may_be_numbered_but_may_not_share_a_shot(saved):
    assert read_positions(saved("shot,sx,sz\n1,100,20.5\n2,1250.25,40\n"), "xz", of="sources").tolist() == TABLE
    with pytest.raises(TricoreError, match="a shot has one source"):
        read_positions(saved("shot,sx,sz\n1,100,20\n1,110,20\n"), "xz", of="sources")


SECONDS = "0 0\n0.002 .5\n0.004 -1.25\n"


@pytest.mark.parametrize(
    ("content", "times"),
    [
        ("0\n0.5\n-1.25\n", None),
        ("Signature 7\r\n\r\n0,0\r\n0,5\r\n-1,25\r\n", None),
        ("amplitude\nPa\n0\n0.5\n-1.25\n", None),
        ("sample,pressure\n1,0\n2,0.5\n3,-1.25\n", None),
        ("0,0\n0.002,0.5\n0.004,-1.25\n", [0, 0.002, 0.004]),
        ("Amplitude;Time (ms)\n0;0\n0,5;2\n-1,25;4\n", [0, 0.002, 0.004]),
        ("t,p\nms,Pa\n0,0\n2,0.5\n4,-1.25\n", [0, 0.002, 0.004]),
        (",time_ms,amp\n0,0,0\n1,2,0.5\n2,4,-1.25\n", [0, 0.002, 0.004]),
        ("# units: ms\n0 0\n2 .5\n4 -1.25\n", [0, 0.002, 0.004]),
        ("# Zeit/µs Druck\n0 0\n250 .5\n500 -1.25\n", [0, 0.00025, 0.0005]),
        (f"# exported from MS Excel, dt=2ms\n{SECONDS}", [0, 0.002, 0.004]),
        (f"# time from MS Excel, resampled\n{SECONDS}", [0, 0.002, 0.004]),
        (f"Ricker wavelet\n{SECONDS}", [0, 0.002, 0.004]),
        (f"Sampled every 2 ms\n{SECONDS}", [0, 0.002, 0.004]),
        (f"# opened in MS Excel and sent to us\n# time series\n# units: Pa\n{SECONDS}", [0, 0.002, 0.004]),
        (f"time amplitude(m/ms)\n{SECONDS}", [0, 0.002, 0.004]),
    ],
)
def test_a_series_reads_with_or_without_its_times(saved, content, times):
    found, values = read_series(saved(content))
    assert (values.tolist(), found if found is None else found.tolist()) == ([0, 0.5, -1.25], times)


def test_a_negative_zero_keeps_its_sign(saved):
    """Kept shots are matched to their survey by a checksum of these bits."""
    assert read_series(saved("0 -0.000\n0.002 1\n"))[1].tobytes() == np.array([-0.0, 1]).tobytes()


def test_a_header_shows_that_whole_numbers_are_two_columns(saved):
    times, values = read_series(saved("t (ms),counts\n0,0\n2,5\n4,12\n"))
    assert (times.tolist(), values.tolist()) == ([0, 0.002, 0.004], [0, 5, 12])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("1\nabc\n2\n", "line 2"),
        ("n/a\n1\n2\n", "line 1"),
        ("about 5\n1\n2\n", "line 1.*start it with #"),
        ('amplitude\n""\n1\n2\n', "line 2"),
        ("amplitude\nabout 5\n1\n2\n", "line 2"),
        ('amplitude\n1\n""\n2\n', "line 3"),
        ("–1\n1\n2\n".encode("cp1252"), "line 1"),
        ("0.2 1\n0.1 2\n", "not a rising"),
        ("0,0\n2,5\n4,12\n", "a row's number or time"),
        ("time\n0\n0.002\n", "no column for amplitude"),
        ("time,amplitude\nn/a,0\n1,2\n", "line 2"),
        ("time,near,far\n0,1,2\n1,2,3\n", "no column for amplitude"),
        ("frequency,amplitude\n0,1\n0.01,2\n", "unknown column 'frequency'"),
        (f"time(min) amplitude\n{SECONDS}", "unit is not clear"),
        (f"t/µs amplitude\n{SECONDS}".encode("cp1252"), "unit is not clear.*UTF-8"),
        (f"# the first column is in µs\n{SECONDS}".encode("cp1252"), "mentions a unit"),
        ("ms,Pa\n0.00,1\n0.02,3\n", "mentions a unit"),
        (f"# time us\n{SECONDS}", "mentions a unit"),
        (f"# the first column is in ms\n{SECONDS}", "mentions a unit"),
    ],
)
def test_a_faulty_or_ambiguous_series_is_refused(saved, content, cause):
    with pytest.raises(TricoreError, match=cause):
        read_series(saved(content))


@pytest.mark.parametrize(
    "content",
    [
        "0.5\n1.12\n1.7\n",
        "0,5\n1,12\n1,7\n",
        "b (mm)\n0.5\n1.12\n1.7\n",
        "Load\n0.500\n1.120\n1.700\n",
        ",b\n0,0.5\n1,1.12\n2,1.7\n",
        "node;force\n1;0,5\n2;1,12\n3;1,7\n",
        "name,rhs\nA,0.5\nB,1.12\nC,1.7\n",
    ],
)
def test_a_vector_reads_the_same_however_it_was_saved(saved, content):
    assert read_vector(saved(content)).tolist() == [0.5, 1.12, 1.7]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,5\n1,12\n2,7\n", "a row's number"),
        ("b, kN\n1,5\n7,25\n", "unknown column 'kN'"),
        ("node\n1\n2\n3\n", "just numbers the rows"),
        ("1 0.5\n2 1.12\n", "Name any other columns"),
        ("node,b\n1,2.5\n2,3.5\nSum,6\n", "summary"),
    ],
)
def test_a_faulty_or_ambiguous_vector_is_refused(saved, content, cause):
    with pytest.raises(TricoreError, match=cause):
        read_vector(saved(content))
