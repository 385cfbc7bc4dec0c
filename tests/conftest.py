import os

import pytest
from hypothesis import settings

from tests import jobs
from tests.crews import Crews

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_settings(tmp_path_factory):
    """The tests neither see the user's settings nor touch their cache or their store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TRICORE_")]:
            patch.delenv(name)
        run = tmp_path_factory.getbasetemp()
        patch.setenv("TRICORE_CACHE", str((run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "cache"))
        patch.setenv("XDG_DATA_HOME", str(run / "data"))
        # There are far more ranks and threads than cores, so those that wait must not spin.
        patch.setenv("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1")
        patch.setenv("OPENBLAS_THREAD_TIMEOUT", "4")
        patch.setenv("NUMBA_OPT", "0")  # Compiling takes far longer than these small functions run.
        patch.setenv("TRICORE_DEVICE", "cpu")
        yield


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("ranks"):
        metafunc.fixturenames.append("_ranks")
        more = marker.kwargs.get("campaign", [])
        counts = [*marker.args, *(pytest.param(count, marks=pytest.mark.campaign) for count in more)]
        metafunc.parametrize("_ranks", counts, ids="{} ranks".format)


@pytest.fixture(autouse=True, scope="session")
def _crews(_own_settings):
    with Crews() as crews:
        yield crews


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test marked `ranks` runs under mpiexec, but for one rank. Its arguments must pickle."""
    ranks = pyfuncitem.callspec.params["_ranks"] if pyfuncitem.get_closest_marker("ranks") else 1
    if ranks == 1:
        return None
    code, module = pyfuncitem.function.__code__, pyfuncitem.path.relative_to(jobs.ROOT).with_suffix("")
    arguments = {name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]}
    pyfuncitem.funcargs["_crews"].call(ranks, ".".join(module.parts), pyfuncitem.originalname, arguments)
    return True


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="fail any test that skips, unless it is marked gpu")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"would have skipped: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def busy_run(tmp_path_factory):
    """The folder of a record of two ranks, with some of everything in it. Tests must not change it."""
    from tests import records

    folder = tmp_path_factory.mktemp("busy")
    records.recorded(folder, records.BUSY, "--model-watts", "10+5", ranks=2)
    return folder / "record"
