"""Fetch what a comparison needs from a store, which may be remote. The routes and the commands both come here."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store import Entry, Labels, NotFound, Query, Store
from tricore_instrumentation.store.compare import baselines, clusters, distances, gate, mixes, proxy, series, traffic
from tricore_instrumentation.store.compare.legend import counted
from tricore_instrumentation.store.ingest import sources
from tricore_instrumentation.store.ingest.migration import REDEFINED

Found = TypeVar("Found", clusters.Clustering, series.Trend, series.Spread, traffic.Traffics)
_MOST_MATRICES, _MOST_OPENED = 12, 200


def _entry(store: Store, word: str, newest: bool = False) -> Entry:
    """By its id, or else the newest of that name. Unless the `newest` is wanted, a profile comes before other kinds."""
    if re.fullmatch(r"[0-9a-fA-F]{4,16}", word):
        with suppress(NotFound):
            return store.entry(word)
    if found := [entry for entry in store.find(Query(text=word, limit=0)).entries if entry.name == word]:
        return found[0] if newest else max(found, key=lambda entry: entry.kind == "profile")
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


def _whole(entry: Entry) -> Entry:
    if entry.incomplete:
        raise TricoreError(f"{entry.id} is an incomplete run, so its figures cannot be compared. {entry.incomplete}")
    return entry


def _of_whole(entries: Sequence[Entry], compare: Callable[[list[Entry]], Found]) -> Found:
    """Compare all but the incomplete runs, and say how many those are."""
    whole = [entry for entry in entries if not entry.incomplete]
    if not whole:
        raise TricoreError(f"Only incomplete runs match, such as {entries[0].id}. {entries[0].incomplete}")
    found = compare(whole)
    if len(whole) < len(entries):
        found.sentences.append(f"Left out, for being incomplete: {counted(len(entries) - len(whole), 'run', 'runs')}.")
    return found


def chosen(store: Store, query: Query, words: Sequence[str] | None) -> Query:
    """The query, held to the entries that some ids or names mean."""
    return replace(query, ids=tuple(_entry(store, word).id for word in words)) if words else query


def cluster(
    store: Store, query: Query, over: Sequence[str], cut: float | None, like: str, most: int
) -> clusters.Clustering:
    subject = _whole(_entry(store, like)) if like else None
    entries = _matching(store, query, "" if over else distances.MIX[0])
    return _of_whole(entries, lambda whole: clusters.cluster(whole, over, cut, subject, most))


def mix(store: Store, query: Query) -> mixes.Mixes:
    return mixes.mixes(_matching(store, query, distances.MIX[0]))


def trend(store: Store, query: Query, metric: str, by: str) -> series.Trend:
    return _of_whole(_matching(store, query, metric), lambda whole: series.trend(whole, metric, by))


def spread(store: Store, query: Query, metric: str, by: str) -> series.Spread:
    return _of_whole(_matching(store, query, metric), lambda whole: series.spread(whole, metric, by))


def _measured(entry: Entry, metric: str) -> Entry:
    if metric not in _whole(entry).metrics:
        raise TricoreError(f"{entry.id} has no metric {metric!r}. {distances.hint_for(metric, entry.metrics)}")
    return entry


def _of_same_app(store: Store, entry: Entry, metric: str) -> list[Entry]:
    """The whole entries of its app and kind that have the metric."""
    found = store.find(Query(kind=entry.kind, app=entry.app, metric=metric, limit=0)).entries
    return [own for own in found if own.app == entry.app and not own.incomplete]


def _sides(store: Store, entry: Entry, baseline: str, metric: str) -> tuple[list[Entry], list[Entry]]:
    """The entries of the baseline, and the entry with its repeats."""
    others = _of_same_app(store, entry, metric)
    candidate = baselines.repeats(entry, others)
    baseline = baseline or baselines.previous_version(entry, others)
    if of_version := [own for own in others if own.version == baseline and own not in candidate]:
        return baselines.comparable(entry, of_version, others, baseline), candidate
    if baseline not in entry.tags:  # The tag may be all that tells the two sides apart.
        candidate = [own for own in candidate if baseline not in own.tags]
    if tagged := [own for own in others if baseline in own.tags and own not in candidate]:
        return baselines.of_latest_version(baselines.comparable(entry, tagged, others, baseline)), candidate
    try:
        other = _measured(_entry(store, baseline, newest=True), metric)
    except NotFound:
        raise NotFound(
            f"The baseline {baseline!r} is no id or name. Nor is it a version or a tag of another whole {entry.kind} "
            f"that has {metric} and the app {entry.app!r}. `tricore store list` shows what there is."
        ) from None
    if other == entry:
        raise TricoreError(f"The baseline {baseline!r} is {entry.id} itself. Name another --baseline.")
    if other in candidate:
        return [other], [entry]
    return baselines.repeats(other, _of_same_app(store, other, metric)), candidate


def _analysed_again(store: Store, entry: Entry, metric: str) -> Entry:
    """A run of tricore 0.1 with the metric as it is defined today. The store is left as it is."""
    if not (entry.old_analysis and metric.partition(".")[0] in REDEFINED):
        return entry
    today = sources.of_bytes(store.content(entry.id), entry.id).package(Labels()).entry
    return replace(entry, metrics={**entry.metrics, **today.metrics})


def check(
    store: Store, word: str, baseline: str, metric: str, limit: float, better: gate.Better | None = None
) -> gate.Check:
    """`baseline` is a version of the entry's app, a tag, or an id or a name. If empty, it is the version before."""
    sides = _sides(store, _measured(_entry(store, word, newest=True), metric), baseline.strip(), metric)
    before, after = ([_analysed_again(store, entry, metric) for entry in side] for side in sides)
    return gate.check(before, after, metric, limit, better)


@_reading_documents()
def resemblance(store: Store, proxy_word: str, application_word: str) -> proxy.Resemblance:
    a, b = _entry(store, proxy_word), _entry(store, application_word)
    return proxy.resemblance((a, b), store.document(a.id), store.document(b.id))


@_reading_documents()
def communication(store: Store, query: Query) -> traffic.Traffics:
    """The metrics tell which documents are worth opening."""
    totals = ("messages.bytes", "communication.point_to_point.bytes", "communication.collective.bytes")

    def compare(entries: Sequence[Entry]) -> traffic.Traffics:
        likely = [entry for entry in entries if any(map(entry.metrics.get, totals))]
        opened = ((entry, store.document(entry.id)) for entry in likely[:_MOST_OPENED])
        pairs = list(islice((pair for pair in opened if traffic.communicates(*pair)), _MOST_MATRICES))
        return traffic.traffic(pairs, len(likely) if len(pairs) == _MOST_MATRICES else len(pairs))

    return _of_whole(_matching(store, query), compare)
