"""What SQLite and MongoDB have in common.

Both keep an entry as a *row* of text: its JSON, and a few columns that are made from it for queries. No tag or metric
is ever a column or a key, so a new one changes no schema, and none can be taken for an operator.

Version 2 added the column `digest`. A store of version 1 is read as it is, and is upgraded before its first change.
"""

import hashlib
import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Literal, NamedTuple

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.database import identity
from tricore_instrumentation.store.entries import LONGEST, Entry, Labels, checked_id
from tricore_instrumentation.store.errors import NotFound, check_size
from tricore_instrumentation.store.ingest import archives, migration, run_analysis, sources
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.interface import LATEST, NO_LABELS, Store
from tricore_instrumentation.store.queries import EXACT, Facets, Page, Query

VERSION = 2
Row = dict[str, str]
Part = Literal["document", "content"]


class Condition(NamedTuple):
    column: str
    relation: Literal["is", "among", "holds", "from", "to"]
    """With "is", spaces around the stored text do not count, since version 1 kept them."""
    value: str | list[str]


def _lines(words: Iterable[str]) -> str:
    """With a newline on both sides of each, a search for one finds no part of another."""
    return "\n".join(["", *words, ""])


def _by_line(counts: Counter[str]) -> dict[str, int]:
    found = Counter[str]()
    for lines, count in counts.items():
        found.update(dict.fromkeys(filter(None, (line.strip() for line in lines.split("\n"))), count))
    return dict(sorted(found.items()))


def row_of(entry: Entry) -> Row:
    """The names of the metrics are long, and the same for many entries. Those then have the same `shape`."""
    metrics = _lines(sorted(entry.metrics))
    words = [entry.id, entry.kind, *(getattr(entry, label) for label in LONGEST), *entry.tags]
    return {column: getattr(entry, column) for column in ("id", "digest", *EXACT, "date", "added")} | {
        "tag": _lines(entry.tags),
        "words": _lines(words).casefold(),
        "shape": hashlib.sha256(metrics.encode()).hexdigest()[:16],
        "metric": metrics,
        "entry": json.dumps(entry.as_json(), separators=(",", ":")),
    }


def parts_of(package: sources.Package) -> dict[Part, bytes]:
    document = json.dumps(package.document, separators=(",", ":")).encode()
    check_size(f"The document of {package.entry.name}", len(document), sources.MOST_BYTES)
    return {"document": document, "content": package.content}


def _conditions(query: Query) -> Iterator[Condition]:
    yield from (Condition(label, "is", value.strip()) for label in EXACT if (value := getattr(query, label)))
    yield from (Condition("tag", "holds", _lines([tag.strip()])) for tag in query.tags)
    yield from (Condition("words", "holds", word) for word in query.text.casefold().split())
    since, until = query.dates()
    if name := query.name.strip():  # The name has no column. No other part of an entry's JSON can be spelled so.
        yield Condition("entry", "holds", f',"name":{json.dumps(name)},"app":')
    if query.metric:
        yield Condition("metric", "holds", _lines([query.metric]))
    if query.ids:
        yield Condition("id", "among", list(query.ids))
    if since:
        yield Condition("date", "from", since)
    if until:
        yield Condition("date", "to", until)


class Database(Store):
    _version: int

    @abstractmethod
    def _select(self, conditions: list[Condition], limit: int, offset: int) -> tuple[list[str], int]:
        """The entries' JSON, by date, then time of adding, then id, all descending; and their number with no limit."""

    @abstractmethod
    def _columns(self, columns: Sequence[str], conditions: list[Condition]) -> list[tuple[str, ...]]:
        """Of the rows that meet the conditions, in any order."""

    @abstractmethod
    def _part(self, id: str, part: Part) -> bytes | None: ...

    @abstractmethod
    def _insert(self, packages: Sequence[sources.Package]) -> int:
        """Keep those whose ids are free, and return their number."""

    @abstractmethod
    def _upgrade(self, change: Callable[[str], Row]) -> None:
        """Make each row of version 1 anew from its entry's JSON, and mark the store as of the present version."""

    @abstractmethod
    def _change(self, id: str, change: Callable[[str], Row]) -> Row | None:
        """Replace a row with one that is made from its entry's JSON, with no other change between the two."""

    @abstractmethod
    def _delete(self, id: str) -> None: ...

    def _missing(self, id: str) -> NotFound:
        return NotFound(f"The store has no entry {id}. `tricore store list` shows those that it has.")

    def _entry(self, text: str) -> Entry:
        found = json.loads(text)
        return migration.current(found, lambda: dict(json.loads(self._part(found["id"], "document") or "{}")))

    def _make_current(self) -> None:
        if self._version < VERSION:
            self._upgrade(lambda text: row_of(self._entry(text)))
            self._version = VERSION

    def _among(self, column: str, values: Iterable[str]) -> list[Entry]:
        texts, _ = self._select([Condition(column, "among", list(values))], 0, 0)
        return list(map(self._entry, texts))

    def _with_content(self, digests: Collection[str]) -> list[Entry]:
        """A server of version 1 that outlives the upgrade adds rows with no `digest`. Their id is their digest."""
        found = {entry.id: entry for column in ("digest", "id") for entry in self._among(column, digests)}
        return [entry for entry in found.values() if entry.digest in digests]

    def _lacking(self, packages: Sequence[sources.Package]) -> list[sources.Package]:
        """Those that the store does not have, each under an id that is free at present.

        What the store has of their content is read once. If it were read again for each id, a writer could take
        another's entry for a different one, and add its own under the next id.
        """
        digests = {own.entry.digest for own in packages}
        related = self._with_content(digests)
        held, taken = set(map(identity.key, related)), {entry.id for entry in related}

        def of_other_content(ids: Iterable[str]) -> set[str]:
            return {entry.id for entry in self._among("id", ids) if entry.digest not in digests}

        taken |= of_other_content(own.entry.id for own in packages)
        lacking = []
        for package in packages:
            if identity.key(entry := package.entry) in held:
                continue
            if entry.id in taken:
                free = (id for id in identity.spare_ids(entry) if id not in taken and not of_other_content([id]))
                entry = identity.with_id(entry, next(free))
            held.add(identity.key(entry))
            taken.add(entry.id)
            lacking.append(package._replace(entry=entry))
        return lacking

    def _relabel(self, id: str, change: Callable[[Entry], Entry]) -> Entry:
        if not (row := self._change(id, lambda text: row_of(change(self._entry(text))))):
            raise self._missing(id)
        return self._entry(row["entry"])

    def add(self, source: sources.Addable | sources.Source, labels: Labels = NO_LABELS) -> tuple[Entry, bool]:
        found = sources.read(source)
        package, others = cache(partial(found.package, labels)), replace(labels, app=None, version=None)
        self._make_current()
        while True:  # Another writer may add or remove the same thing meanwhile.
            if held := identity.agreeing(self._with_content([found.id]), labels):
                entry = held[0] if len(held) == 1 else identity.meant(held, package().entry, labels, found.called)
                with suppress(NotFound):
                    return self._relabel(entry.id, lambda own: identity.added_again(own, others, found.called)), False
            elif (lacking := self._lacking([package()])) and self._insert(lacking):
                return lacking[0].entry, True

    def put(self, packages: Sequence[sources.Package]) -> int:
        self._make_current()
        new = 0
        while packages := self._lacking(packages):
            new += (inserted := self._insert(packages))
            if inserted == len(packages):  # Otherwise another writer took an id meanwhile, maybe for another entry.
                break
        return new

    def find(self, query: Query = LATEST) -> Page:
        texts, total = self._select(list(_conditions(query)), query.limit, query.offset)
        return Page(list(map(self._entry, texts)), total)

    def facets(self) -> Facets:
        """Counted here, which measured several times quicker than MongoDB's $group."""
        columns = (*EXACT, "tag", "shape")
        rows = self._columns([*columns, "id"], [])
        found = {column: Counter(row[k] for row in rows) for k, column in enumerate(columns)}
        shapes, examples = found.pop("shape"), {row[-2]: row[-1] for row in rows}
        names = self._columns(["shape", "metric"], [Condition("id", "among", list(examples.values()))])
        found["metric"] = Counter({lines: shapes[shape] for shape, lines in names if shape in shapes})
        return {column: _by_line(counts) for column, counts in found.items()}

    def entry(self, id: str) -> Entry:
        id = checked_id(id)
        texts, total = self._select([Condition("id", "from", id), Condition("id", "to", f"{id}g")], 1, 0)
        if not texts:
            raise self._missing(id)
        if total > 1:
            raise TricoreError(f"The ids of {total} entries begin with {id}. Give more digits.")
        return self._entry(texts[0])

    def _whole(self, id: str, part: Part) -> bytes:
        if (found := self._part(self.entry(id).id, part)) is None:
            raise self._missing(id)
        return found

    def document(self, id: str) -> Document:
        return dict(json.loads(self._whole(id, "document")))

    def content(self, id: str) -> bytes:
        return self._whole(id, "content")

    def report(self, id: str) -> str:
        if (entry := self.entry(id)).kind != "run":
            raise TricoreError(f"{entry.id} is a {entry.kind}, and only a run has a report.")
        return run_analysis.report(
            archives.from_archive(self.content(entry.id), entry.id, sources.MOST_BYTES), entry.name
        )

    def update(self, id: str, labels: Labels = NO_LABELS, untag: Collection[str] = ()) -> Entry:
        entry = self.entry(id)
        wanted = identity.key(entry.labelled(labels, untag))
        self._make_current()
        for other in self._with_content([entry.digest]) if wanted != identity.key(entry) else ():
            if identity.key(other) == wanted:
                raise TricoreError(
                    f"{identity.in_words(other)} has the same content, which would then count twice. "
                    f"Remove it or {entry.id}, or give another app or version."
                )
        return self._relabel(entry.id, lambda own: own.labelled(labels, untag))

    def remove(self, id: str) -> None:
        self._delete(self.entry(id).id)
