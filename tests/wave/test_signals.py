import numpy as np
import pytest
import segyio

from tests.wave import runs
from tricore import TricoreError
from tricore_apps.wave.survey.sinc_filter import resample
from tricore_apps.wave.survey.wavelet import read_wavelet

SHOT = "--shape 40,30 --spacing 10 --absorb 0 --receivers 100:300:50,100"


def ricker(t, frequency=12, delay=0.125):
    a = np.pi * frequency * (t - delay)
    return (1 - 2 * a**2) * np.exp(-(a**2))


@pytest.mark.parametrize(("old", "new"), [(0.001, 0.004), (0.00073, 0.002), (0.004, 0.0009)])
def test_resampling_keeps_the_band_and_its_phase_and_lets_nothing_alias(old, new):
    nyquist, count = 0.5 / max(old, new), round(2 / new)
    kept, removed = np.linspace(0, 0.8, 33) * nyquist, np.linspace(nyquist, 0.5 / old, 99)
    frequencies = np.r_[kept, removed if old < new else []][:, None]
    result = resample(np.cos(2 * np.pi * frequencies * (0.01 + np.arange(3 / old) * old) + 1), old, new, count, 0.01)
    expected = np.cos(2 * np.pi * frequencies * np.arange(count) * new + 1) * (frequencies < nyquist)
    assert abs(result - expected)[:, count // 4 :].max() < 2e-4


def test_traces_at_an_interval_are_the_pressure_at_those_times_to_the_last_sample(tmp_path):
    every_step = runs.traces(tmp_path, f"{SHOT} --frequency 12 --time 0.3 --dt 0.0008")
    result = runs.here(tmp_path, f"{SHOT} --frequency 12 --time 0.3 --interval 0.004 --output shots.h5")
    assert (result["dt"], result["samples"]) == (0.0008, 76)
    error = runs.stored(tmp_path / "shots.h5") - every_step[..., ::5]
    assert abs(error).max() < 2e-4 * abs(every_step).max() < abs(every_step[..., -1]).max() / 100


def test_a_wavelet_file_of_a_ricker_wavelet_gives_its_traces(tmp_path):
    t = np.arange(-32, 33) * 4
    rows = "".join(f"{ms};{value:.8f}\r\n" for ms, value in zip(t, ricker(t / 1000, delay=0), strict=True))
    (tmp_path / "w.csv").write_bytes(f"Time (ms);Amplitude\r\n{rows.replace('.', ',')}".encode("utf-8-sig"))
    expected = runs.traces(tmp_path, f"{SHOT} --steps 300 --frequency 12 --delay 0.128")
    found = runs.traces(tmp_path, f"{SHOT} --steps 300 --wavelet w.csv")
    assert abs(found - expected).max() < 2e-4 * abs(expected).max()


def test_a_wavelet_may_be_one_trace_in_any_format(tmp_path):
    values = ricker(np.arange(150) * 0.002).astype("f4")
    np.save(tmp_path / "w.npy", values)
    np.savetxt(tmp_path / "w.txt", values)
    segyio.tools.from_array2D(tmp_path / "w.sgy", values[None], format=5, dt=2000)
    (tmp_path / "w.rsf").write_bytes(b"n1=150 d1=2 unit1=ms in=stdin\n\x0c\x0c\x04" + values.tobytes())
    for name, interval in [("w.npy", 0.002), ("w.txt", 0.002), ("w.sgy", None), ("w.rsf", None)]:
        wavelet = read_wavelet(tmp_path / name, interval, delay=0.01)
        assert wavelet.frequency == 12
        assert np.array_equal(wavelet.sampled(0.002, 200), np.pad(values, (5, 45)))


def test_the_byte_order_settles_a_doubtful_su_wavelet_and_spares_a_certain_one(tmp_path):
    """A count of 257 samples reads the same in both orders, and these samples are likely in both."""
    for count in (257, 256):
        header = bytes(114) + np.array([count, 1000], ">u2").tobytes() + bytes(122)
        (tmp_path / f"{count}.su").write_bytes(header + bytes([0x44, 0xBB, 0x80, 0x45]) * count)
    with pytest.raises(TricoreError, match="--byte-order"):
        read_wavelet(tmp_path / "257.su", None, None)
    for name, order in [("257.su", "big"), ("256.su", "little")]:
        wavelet = read_wavelet(tmp_path / name, None, None, order)
        assert (wavelet.interval, wavelet.values[0]) == (0.001, pytest.approx(1500, abs=0.01))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0\n1\n0\n", "no sample interval. Give --wavelet-dt"),
        ("0 0\n2 1\n4 0\n", "interval of 2, which may not be in seconds"),
        ("0 0\n0.001 1\n0.002 1\n0.004 0\n", "0.004 follows 0.002"),
        ("0 0\n0.001 0\n", "not all zero"),
    ],
)
def test_a_doubtful_wavelet_is_refused(tmp_path, content, cause):
    (tmp_path / "w").write_text(content)
    with pytest.raises(TricoreError, match=cause):
        read_wavelet(tmp_path / "w", None, None)
