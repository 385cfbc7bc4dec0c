"""Lists of a store of 10,000 runs, in SQLite and in MongoDB, directly and over HTTP; and how soon bad uploads end."""

import http.client
import os
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from time import perf_counter
from urllib.parse import urlsplit

import pytest

from tests import jobs
from tests.store import samples, servers
from tricore_instrumentation.store import Labels, Query, open_store
from tricore_instrumentation.store.ingest import sources

RUNS = 10_000
QUERIES = {
    "the latest 100": Query(),
    "the oldest 100": Query(offset=RUNS - 100),
    "app, tag and dates": Query(app="app3", tags=["nightly"], since="2020-02-01", until="2021-01-01"),
    "words that are rare": Query(text="case 77 SLOW"),
    "a word that is nowhere": Query(text="nothing"),
    "those with a metric": Query(metric="kernels.relax.seconds"),
    "all 500 of an app": Query(app="app3", limit=0),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "laplace"
    assert jobs.tricore("laplace", "--size", 65, "--record", folder).returncode == 0
    return sources.read(folder)


def copies(run, package, numbers):
    """A real run's metrics and analysis. Each copy has its own labels, and bytes after its last chunk."""
    for n in numbers:
        source = replace(run, held={name: own + str(n).encode() for name, own in run.held.items()})
        labels = Labels(
            name=f"case {n}",
            app=f"app{n % 20}",
            version=f"1.{n // 100}",
            experiment=f"study {n % 37}",
            notes="A slow node." * (n % 50 == 27),
            tags=[f"machine{n % 7}", *["nightly"] * (n % 3 == 0)],
            date=str(datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=n)),
        )
        id = source.id
        entry = replace(package.entry, id=id, digest=id, bytes=len(source.content), file=f"run-{id}.zip")
        yield package._replace(entry=entry.labelled(labels), content=source.content)


def milliseconds(function, rounds=3):
    found = []
    for _ in range(rounds):
        start = perf_counter()
        function()
        found.append(1e3 * (perf_counter() - start))
    return found


@pytest.mark.parametrize("engine", ["SQLite", "MongoDB"])
def test_lists(engine, run, benchmark, figure, tmp_path):
    with ExitStack() as stack:
        place = stack.enter_context(servers.mongod(tmp_path)) if engine == "MongoDB" else str(tmp_path / "store.sqlite")
        store, package = stack.enter_context(open_store(place)), run.package(Labels())
        for first in range(0, RUNS, 500):
            store.put(list(copies(run, package, range(first, first + 500))))
        os.sync()
        assert benchmark.pedantic(store.find, rounds=5).total == RUNS
        remote = open_store(stack.enter_context(servers.serve_command(place))[1])
        for way, own in ((engine, store), (f"{engine} by HTTP", remote)):
            for name, query in QUERIES.items():
                figure(f"{way}: {name}, ms", milliseconds(partial(own.find, query)), "under 200")
            figure(f"{way}: one entry, ms", milliseconds(partial(own.entry, store.find().entries[-1].id[:8])))
            figure(f"{way}: facets, ms", milliseconds(own.facets), "under 200")
            figure(f"{way}: all {RUNS:,} at once, ms", milliseconds(partial(own.find, Query(limit=0)), 1))


def test_refusals(benchmark, figure, tmp_path):
    noise = os.urandom(1_000_000)
    uploads = {
        "says that it has 1 GB": (None, {"Content-Length": str(10**9)}, 413),
        "a zip that unpacks to 300 MB": (samples.zipped({"rank-0.tcr": bytes(300_000_000)}), {}, 413),
        "a tar.gz that unpacks to 300 MB": (samples.tarred({"rank-0.tcr": bytes(300_000_000)}), {}, 413),
        "1 MB of noise": (noise, {}, 400),
        "a zip of 1 MB with no record": (samples.zipped({"a": noise}), {}, 400),
        "a path that leaves its folder": (samples.tarred({"../rank-0.tcr": noise}), {}, 400),
        "a rank's file with no whole chunk": (samples.zipped({"rank-0.tcr": b"\x89TCR" + noise}), {}, 400),
    }
    with servers.serve_command(str(tmp_path / "store.sqlite")) as (_, url):

        def upload(body, headers, status):
            with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
                connection.request("POST", "/api/entries", body, headers)
                assert connection.getresponse().status == status

        benchmark.pedantic(upload, uploads["1 MB of noise"], rounds=3)
        for name, case in uploads.items():
            figure(f"refused: {name}, ms", milliseconds(partial(upload, *case), 3))
