from types import SimpleNamespace

import pytest

from tests.portal import characters
from tricore_instrumentation.store import open_store


@pytest.fixture
def team(tmp_path):
    """A store with benchmarks and an app in it, and its portal."""
    pytest.importorskip("fastapi", reason="needs the extra 'serve'")
    from tests.store.servers import serving

    with open_store(str(tmp_path / "team.sqlite"), create=True) as store, serving(store) as url:
        yield SimpleNamespace(store=store, url=url, ids=characters.fill(store))
