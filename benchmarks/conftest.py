"""Benchmarks report figures beside their targets. They never fail for being slow."""

from statistics import median

import pytest

from benchmarks import table
from benchmarks.turns import app

_lines, _rows = [], {}


def pytest_itemcollected(item):
    """`-k headline` chooses the benchmarks that have rows in the manual's table."""
    if "headline" in item.fixturenames:
        item.extra_keyword_matches.add("headline")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRICORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRICORE_DEVICE", "cpu")
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield


@pytest.fixture
def figure(benchmark):
    """Report the median and the range of some samples, here and in --benchmark-json."""

    def report(name, samples, target=""):
        benchmark.extra_info[name] = list(samples)
        spread = f"({min(samples):.3g} to {max(samples):.3g})" if len(samples) > 1 else ""
        _lines.append(f"{name:<58} {median(samples):8.3g} {spread:<20} {target and f'target: {target}'}")

    return report


@pytest.fixture
def headline(figure):
    """Give tricore's own samples and their ratios to a peer's, of which more is better, a row in the manual's table."""

    def report(case, own, unit, beside, ratios, target, limit=""):
        figure(f"{case} / {beside}", ratios, f"{target:g} or more")
        spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" * (len(ratios) > 1)
        verdict = f"{target:g}" + ", missed" * bool(median(ratios) < target)
        _rows[case] = [f"{median(own):.3g} {unit}", beside, f"**{median(ratios):.2f}**{spread}", verdict, limit]

    return report


@pytest.fixture(scope="session")
def _probed(_own_cache):
    app("probe")


@pytest.fixture
def limit(_probed, tmp_path):
    """How near an app's longest kernel comes to the machine's limits, by tricore's own roofline."""

    def share(command, **environment):
        record = tmp_path / f"record-{len(list(tmp_path.iterdir()))}"
        app(f"{command} --record {record}", **environment)
        roofline = app(f"analyze {record}")["roofline"]
        kernel = max(roofline["kernels"], key=lambda own: own["seconds"])
        return f"{kernel['share_of_roof']:.0%} of {kernel['bound']}"

    return share


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("figures: median (range)")
    for line in _lines:
        terminalreporter.line(line)
    if _rows:
        table.write(_rows)
        terminalreporter.line(f"{len(_rows)} rows were written to {table.PAGE}")
