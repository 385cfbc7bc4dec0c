"""Keep runs, profiles, probes and other tools' results: in a SQLite file, in MongoDB, or on a server.

`open_store` returns a `Store`. The subpackages are internal: `ingest` reads what users add, `database` keeps it,
`export` writes it out, `compare` compares entries, `server` offers all this over HTTP, and `portal` is the web app.
"""

from tricore_instrumentation.store.connect import open_store
from tricore_instrumentation.store.entries import Entry, Labels
from tricore_instrumentation.store.errors import NotFound, TooLarge, Unavailable
from tricore_instrumentation.store.interface import Store
from tricore_instrumentation.store.queries import Page, Query

__all__ = ["Entry", "Labels", "NotFound", "Page", "Query", "Store", "TooLarge", "Unavailable", "open_store"]
