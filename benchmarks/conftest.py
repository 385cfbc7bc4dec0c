"""Benchmarks report figures beside their targets. They never fail for being slow."""

from statistics import median

import pytest

_lines = []


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRICORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRICORE_DEVICE", "cpu")
        yield


@pytest.fixture
def figure(benchmark):
    """Report the median and the range of some samples, here and in --benchmark-json."""

    def report(name, samples, target=""):
        benchmark.extra_info[name] = list(samples)
        spread = f"({min(samples):.3g} to {max(samples):.3g})" if len(samples) > 1 else ""
        _lines.append(f"{name:<58} {median(samples):8.3g} {spread:<20} {target and f'target: {target}'}")

    return report


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures: median (range)")
    for line in _lines:
        terminalreporter.line(line)
