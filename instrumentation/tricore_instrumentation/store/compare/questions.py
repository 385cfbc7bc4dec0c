"""Fetch what a comparison needs from a store, which may be remote. The routes and the commands both come here."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store import Entry, NotFound, Query, Store
from tricore_instrumentation.store.compare import clusters, mixes, proxy, series, space, traffic

_MOST_MATRICES, _MOST_OPENED = 12, 200


def _entry(store: Store, word: str) -> Entry:
    """By its id, or else the newest of that name. A profile comes before any other kind."""
    if re.fullmatch(r"[0-9a-fA-F]{4,16}", word):
        with suppress(NotFound):
            return store.entry(word)
    if found := [entry for entry in store.find(Query(text=word, limit=0)).entries if entry.name == word]:
        return max(found, key=lambda entry: entry.kind == "profile")
    raise NotFound(f"No entry has the id or the name {word!r}. `tricore store list` shows them.")


@contextmanager
def _reading_documents() -> Iterator[None]:
    """A store checks only a profile's outline, and anyone may have edited the rest."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise TricoreError(f"One of these entries is not as tricore writes them ({error!r:.80}).") from None


def _matching(store: Store, query: Query, metric: str = "") -> list[Entry]:
    """Those with the metric. If there are none, some without, from whose metrics a message can suggest one."""
    found = store.find(replace(query, metric=metric, limit=0, offset=0)).entries
    if found := found or store.find(replace(query, metric="", limit=_MOST_OPENED, offset=0)).entries:
        return found
    raise TricoreError("No entries match. `tricore store add` adds yours, and `tricore store fill` the bundled apps.")


def chosen(store: Store, query: Query, words: Sequence[str] | None) -> Query:
    """The query, held to the entries that some ids or names mean."""
    return replace(query, ids=tuple(_entry(store, word).id for word in words)) if words else query


def cluster(
    store: Store, query: Query, over: Sequence[str], cut: float | None, like: str, most: int
) -> clusters.Clustering:
    subject = _entry(store, like) if like else None
    return clusters.cluster(_matching(store, query, "" if over else space.MIX[0]), over, cut, subject, most)


def mix(store: Store, query: Query) -> mixes.Mixes:
    return mixes.mixes(_matching(store, query, space.MIX[0]))


def trend(store: Store, query: Query, metric: str, by: str) -> series.Trend:
    return series.trend(_matching(store, query, metric), metric, by)


def spread(store: Store, query: Query, metric: str, by: str) -> series.Spread:
    return series.spread(_matching(store, query, metric), metric, by)


@_reading_documents()
def resemblance(store: Store, proxy_word: str, application_word: str) -> proxy.Resemblance:
    a, b = _entry(store, proxy_word), _entry(store, application_word)
    return proxy.resemblance((a, b), store.document(a.id), store.document(b.id))


@_reading_documents()
def communication(store: Store, query: Query) -> traffic.Traffics:
    """The metrics tell which documents are worth opening."""
    totals = ("messages.bytes", "communication.point_to_point.bytes", "communication.collective.bytes")
    likely = [entry for entry in _matching(store, query) if any(map(entry.metrics.get, totals))]
    opened = ((entry, store.document(entry.id)) for entry in likely[:_MOST_OPENED])
    pairs = list(islice((pair for pair in opened if traffic.communicates(*pair)), _MOST_MATRICES))
    return traffic.traffic(pairs, len(likely) if len(pairs) == _MOST_MATRICES else len(pairs))
