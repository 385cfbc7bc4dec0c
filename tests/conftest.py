import inspect
import os
import pickle
import re
from functools import cache

import pytest
from hypothesis import settings

from tests import jobs

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_STARTS_RANKS = re.compile(r'[(, ]ranks=(?!1\b|None)|"-n"| -n \d|mpiexec\(')


@pytest.fixture(autouse=True, scope="session")
def _own_settings(tmp_path_factory):
    """The tests neither see the user's settings nor touch their cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TRICORE_")]:
            patch.delenv(name)
        run = tmp_path_factory.getbasetemp()
        patch.setenv("TRICORE_CACHE", str((run.parent if "PYTEST_XDIST_WORKER" in os.environ else run) / "cache"))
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


@cache
def _starts_ranks(function, depth=3):
    """By its own words, or those of the tests' functions that it names."""
    if _STARTS_RANKS.search(inspect.getsource(function)):
        return True
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    modules = [module for module in named if inspect.ismodule(module) and module is not jobs]
    named += [vars(module).get(name) for module in modules for name in function.__code__.co_names]
    own = [f for f in named if inspect.isfunction(f) and f.__code__.co_filename.startswith(str(jobs.ROOT / "tests"))]
    return depth > 0 and any(_starts_ranks(f, depth - 1) for f in own)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """`-m mpi` chooses the tests that start several ranks."""
    for item in items if "mpi" in config.option.markexpr else ():
        if item.get_closest_marker("ranks"):
            is_parallel = item.callspec.params["_ranks"] > 1
        else:
            fixtures = [own[-1].func for own in item._fixtureinfo.name2fixturedefs.values()]
            functions = [inspect.unwrap(f) for f in (item.function, *fixtures)]
            is_parallel = any(_starts_ranks(f) for f in functions if "/tests/" in f.__code__.co_filename)
        if is_parallel:
            item.add_marker("mpi")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A test marked `ranks` runs under mpiexec, but for one rank. Its arguments must pickle."""
    ranks = pyfuncitem.callspec.params["_ranks"] if pyfuncitem.get_closest_marker("ranks") else 1
    if ranks == 1:
        return None
    code = pyfuncitem.function.__code__
    arguments = pickle.dumps({name: pyfuncitem.funcargs[name] for name in code.co_varnames[: code.co_argcount]})
    job = jobs.python("-m", "tests.jobs", pyfuncitem.path, pyfuncitem.originalname, arguments.hex(), ranks, ranks=ranks)
    if job.returncode:
        pytest.fail(f"on {ranks} ranks:\n{job.stdout}{job.stderr}", pytrace=False)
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
