import os
from contextlib import ExitStack

import pytest

from tests.store import samples, servers
from tricore_instrumentation.store import Query, open_store


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    with servers.mongod(tmp_path_factory.mktemp("mongod")) as url:
        yield url


@pytest.fixture(scope="session")
def portal(tmp_path_factory):
    """The address of one with no tokens, and the store behind it."""
    store = open_store(tmp_path_factory.mktemp("portal") / "store.sqlite")
    with servers.serving(store) as url:
        yield url, store


@pytest.fixture
def new_place(request, tmp_path):
    """Gives the place of an empty store: in "sqlite", in "mongodb", or on the "portal"."""

    def place(engine):
        if engine == "portal":
            url, store = request.getfixturevalue("portal")
            for entry in store.find(Query(limit=0)).entries:
                store.remove(entry.id)
            return url
        name = os.urandom(6).hex()
        return (
            f"{request.getfixturevalue('mongod')}/{name}" if engine == "mongodb" else str(tmp_path / f"{name}.sqlite")
        )

    return place


@pytest.fixture
def new_store(new_place):
    with ExitStack() as stack:
        yield lambda engine: stack.enter_context(open_store(new_place(engine)))


@pytest.fixture(params=["sqlite", "mongodb", "portal"])
def store(request, new_store):
    return new_store(request.param)


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Tests must not change it."""
    return samples.run(tmp_path_factory.mktemp("runs") / "relay")
