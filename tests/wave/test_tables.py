"""Tables, as the wave app uses them. The forms that they may take are in tests/io/test_tables.py."""

import h5py
import numpy as np
import pytest

from tests.wave import runs
from tricore import TricoreError
from tricore_apps.wave.survey.wavelet import read_wavelet

SHOT = f"{runs.TINY} --steps 5"


@pytest.mark.parametrize(
    ("flag", "content"),
    [
        ("--receivers", "Easting (km),Depth (km)\n0.1,0.02\n0.3,0.02\n"),
        ("--streamer", "depth,offset\n20,-50\n20,150\n"),
    ],
)
def test_receivers_are_where_the_headers_names_and_units_put_them(tmp_path, flag, content):
    (tmp_path / "r.csv").write_text(content)
    (tmp_path / "s.csv").write_text("shot,elevation_ft,x_m\n1,-100,150\n")
    runs.here(tmp_path, f"{SHOT} --sources s.csv {flag} r.csv --output shots.h5")
    with h5py.File(tmp_path / "shots.h5") as file:
        np.testing.assert_allclose(file["sources"], [[150, 30.48]])
        np.testing.assert_allclose(file["receivers"], [[[100, 20], [300, 20]]])


@pytest.mark.parametrize(
    ("options", "content", "cause"),
    [
        ("--sources 100:300:200,20 --receivers", "shot,x,z\n1,100,20\n1,120,20\n2,300,20\n2,320,20\n", "one spread"),
        ("--receivers", "depth,offset\n20,100\n20,300\n", "use --streamer"),
        ("--sources", "name,x,z\nS1,100,20\nS2,200,20\nTotal,300,40\n", "summary"),
        ("--free-surface --receivers", "x,z\n100,0\n200,0\n", "All the receivers are on the free surface"),
    ],
)
def test_a_table_that_would_give_a_wrong_survey_is_refused(tmp_path, options, content, cause):
    (tmp_path / "t.csv").write_text(content)
    with pytest.raises(TricoreError, match=cause):
        runs.here(tmp_path, f"{SHOT} {options} t.csv")


def test_a_comment_does_not_change_a_wavelets_times(tmp_path):
    (tmp_path / "w.txt").write_text("# exported from MS Excel, dt=2ms\n0.010 0\n0.012 1\n0.014 0\n")
    wavelet = read_wavelet(tmp_path / "w.txt", None, None)
    assert (wavelet.start, wavelet.interval) == pytest.approx((0.01, 0.002))


def test_a_delay_may_not_cut_off_the_start_of_a_wavelet(tmp_path):
    (tmp_path / "w.txt").write_text("-0.004 0\n-0.002 -0.5\n0 1\n0.002 -0.5\n0.004 0\n")
    assert read_wavelet(tmp_path / "w.txt", None, 0.002).delay == pytest.approx(0.002)
    with pytest.raises(TricoreError, match=r"cut off.*--delay 0\.004"):
        read_wavelet(tmp_path / "w.txt", None, 0)
