"""How soon each view of the portal is drawn, in a store of 10,000 profiles."""

from datetime import UTC, datetime, timedelta
from time import perf_counter

import numpy as np

from tests.portal.characters import profile
from tests.report.browser import chromium
from tests.store.servers import serving
from tricore_instrumentation.profile.stored import CLASSES
from tricore_instrumentation.store import Labels, open_store
from tricore_instrumentation.store.ingest import sources

ENTRIES, APPS, ROUNDS = 10_000, 20, 3


def packages():
    random = np.random.default_rng(0)
    kinds = random.dirichlet(np.ones(9), APPS)
    for n in range(ENTRIES):
        mix = dict(zip(CLASSES, (100 * random.dirichlet(1 + 500 * kinds[n % APPS])).tolist(), strict=True))
        date = str(datetime(2020, 1, 1, tzinfo=UTC) + timedelta(hours=n))
        labels = Labels(app=f"app{n % APPS}", version=f"1.{n // 100}", tags=["benchmark"] * (n < APPS), date=date)
        yield sources.read(profile(f"case{n}", mix, seconds=random.lognormal(n % APPS / 9, 0.1))).package(labels)


def test_views(benchmark, figure, tmp_path):
    with open_store(tmp_path / "store.sqlite") as store, serving(store) as url, chromium() as browser:
        store.put(list(packages()))
        id, page = store.find().entries[0].id, browser.new_page()

        def milliseconds(view):
            """Of a shared link, from a blank page."""
            page.goto("about:blank")
            start = perf_counter()
            page.goto(f"{url}/#/{view}")
            page.wait_for_function("() => document.body.ariaBusy === 'false'")
            elapsed = 1e3 * (perf_counter() - start)
            assert page.locator("main section").count() > page.locator(".empty").count() == 0
            return elapsed

        benchmark.pedantic(milliseconds, ["browse"])
        views = ["browse", "browse?text=case77", "entry?id={}", "mixes", "clusters?like={}", "communication"]
        for view in [*views, "trend", "trend?app=app3", "spread"]:
            figure(f"{view.format('ID')}, ms", [milliseconds(view.format(id)) for _ in range(ROUNDS)])
