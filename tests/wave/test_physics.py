import h5py
import numpy as np
import pytest

from tests import jobs, reference
from tricore_apps.wave.numerics import stability_limit


def ricker(t, frequency):
    a = np.pi * frequency * (t - 1.5 / frequency)
    return (1 - 2 * a**2) * np.exp(-(a**2))


def exact(t, distance, velocity, frequency, ndim):
    if ndim == 3:
        return ricker(t - distance / velocity, frequency) / (4 * np.pi * distance)
    u = np.linspace(0, 6, 6000)
    return np.trapezoid(ricker(t[:, None] - distance / velocity * np.cosh(u), frequency), u) / (2 * np.pi)


def shoot(folder, source, receivers, options):
    """The traces and their times."""
    np.savetxt(folder / "receivers.csv", receivers, delimiter=",")
    files = ["--receivers", "receivers.csv", "--output", "shot.h5"]
    job = jobs.tricore("wave", "--source", ",".join(map(str, source)), *files, *options.split(), cwd=folder)
    assert job.returncode == 0, job.stderr
    with h5py.File(folder / "shot.h5") as file:
        return file["traces"][0], np.arange(file["traces"].shape[2]) * file["traces"].attrs["dt"]


def error(trace, expected):
    return np.linalg.norm(trace - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("options", "source", "receivers"),
    [
        ("--shape 121,101 --time 1", (600, 500), [(1000, 500), (300, 800), (612.5, 143.7)]),
        ("--shape 121,201 --spacing 10,5 --time 1", (604.2, 497.1), [(1003.3, 500), (300, 800)]),
        ("--shape 61,51,51 --time 0.5", (300, 250, 250), [(550, 250, 250), (123.4, 355.5, 101)]),
        ("--shape 61,51,51 --time 0.5 -n 2", (295.5, 253, 247), [(550, 250, 250), (123.4, 355.5, 101)]),
    ],
)
def test_traces_in_a_uniform_medium_are_within_1_percent_of_the_formula(tmp_path, options, source, receivers):
    """They are long enough to hold the echoes of the absorbing layer too."""
    traces, t = shoot(tmp_path, source, receivers, f"--vp 2000 --frequency 12 --dt 0.0005 {options}")
    for trace, receiver in zip(traces, receivers, strict=True):
        distance = np.linalg.norm(np.subtract(receiver, source))
        assert error(trace, exact(t, distance, 2000, 12, len(source))) < 0.01


def test_the_scheme_is_the_textbook_leapfrog_with_zeros_outside(tmp_path):
    velocity = np.random.default_rng(0).uniform(1500, 3000, (30, 20))
    np.save(tmp_path / "vp.npy", velocity)
    options = "--vp vp.npy --spacing 10 --frequency 15 --dt 0.001 --steps 300 --absorb 0 --order 4 --dtype float64"
    traces, t = shoot(tmp_path, (100, 50), [(0, 190), (100, 50)], options)

    older, now, expected = np.zeros((30, 20)), np.zeros((30, 20)), []
    for time in t:
        expected.append((now[0, 19], now[10, 5]))
        terms = [
            w * (reference.at(now, (k, 0)) + reference.at(now, (0, k))) for k, w in reference.weights(2, 4).items()
        ]
        force = sum(terms) / 100
        force[10, 5] += ricker(time, 15) / 100
        older, now = now, 2 * now - older + (0.001 * velocity) ** 2 * force
    assert len(t) == 301
    assert error(traces, np.transpose(expected)) < 1e-11


def test_exchanging_source_and_receiver_gives_the_same_trace(tmp_path):
    a, b, options = (103.3, 41), (755, 466.6), "--shape 100,60 --time 1 --dtype float64"
    assert error(shoot(tmp_path, a, [b], options)[0], shoot(tmp_path, b, [a], options)[0]) < 1e-10


@pytest.mark.parametrize("frequency", [8, 16])
def test_the_default_layer_returns_under_1_percent_at_any_frequency(tmp_path, frequency):
    options = f"--vp 2000 --frequency {frequency} --time 2 --dt 0.002"
    positions = np.array([(1000, 20), (1000, 500), (1800, 500), (2000, 20)])
    near, _ = shoot(tmp_path, positions[0], positions[1:], f"{options} --shape 201,101")
    far, _ = shoot(tmp_path, positions[0] + 2500, positions[1:] + 2500, f"{options} --shape 701,601 --absorb 0")
    assert (abs(near - far).max(axis=1) < 0.01 * abs(far).max(axis=1)).all()


def test_stability_limits_are_the_known_ones():
    assert [stability_limit(1, [1] * n, 8) for n in (1, 2, 3)] == pytest.approx([0.7844, 0.5546, 0.4529], abs=6e-5)


def test_a_run_just_under_the_stability_limit_dies_away(tmp_path):
    [trace], _ = shoot(tmp_path, (200, 200), [(100, 100)], "--vp 2000 --shape 41,41 --dt 0.002772 --steps 10000")
    assert abs(trace[-1000:]).max() < 1e-4 * abs(trace).max()
