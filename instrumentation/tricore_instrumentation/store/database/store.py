"""The `Store` interface for any database. SQLite and MongoDB supply the abstract methods, which work on rows."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.database import identity, rows
from tricore_instrumentation.store.database.rows import VERSION, Condition, Part, Row, row_of
from tricore_instrumentation.store.entries import Entry, Labels, checked_id
from tricore_instrumentation.store.errors import NotFound
from tricore_instrumentation.store.ingest import archives, migration, run_analysis, sources
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.interface import LATEST, NO_LABELS, Store
from tricore_instrumentation.store.queries import FILTERED_LABELS, Facets, Page, Query


class Database(Store):
    _version: int

    @abstractmethod
    def _select(self, conditions: list[Condition], limit: int, offset: int) -> tuple[list[str], int]:
        """Return a page of entries as JSON, and the number that match. Sort by date, `added` and id, all descending."""

    @abstractmethod
    def _columns(self, columns: Sequence[str], conditions: list[Condition]) -> list[tuple[str, ...]]:
        """Return some columns of the rows that meet the conditions, in any order."""

    @abstractmethod
    def _part(self, id: str, part: Part) -> bytes | None: ...

    @abstractmethod
    def _insert(self, packages: Sequence[sources.Package]) -> int:
        """Insert the packages whose ids are free, and return their number."""

    @abstractmethod
    def _upgrade(self, change: Callable[[str], Row]) -> None:
        """Replace each row of version 1 with `change` of its entry's JSON, and mark the store as of this version."""

    @abstractmethod
    def _change(self, id: str, change: Callable[[str], Row]) -> Row | None:
        """Atomically replace a row with `change` of its entry's JSON. Returns None if there is no such row."""

    @abstractmethod
    def _delete(self, id: str) -> None: ...

    def _not_found(self, id: str) -> NotFound:
        return NotFound(f"The store has no entry {id}. `tricore store list` shows those that it has.")

    def _parse_entry(self, text: str) -> Entry:
        found = json.loads(text)
        return migration.entry_from_json(found, lambda: dict(json.loads(self._part(found["id"], "document") or "{}")))

    def _ensure_upgraded(self) -> None:
        if self._version < VERSION:
            self._upgrade(lambda text: row_of(self._parse_entry(text)))
            self._version = VERSION

    def _entries_with(self, column: str, values: Iterable[str]) -> list[Entry]:
        texts, _ = self._select([Condition(column, "among", list(values))], 0, 0)
        return list(map(self._parse_entry, texts))

    def _with_content(self, digests: Collection[str]) -> list[Entry]:
        """Ids are searched too: a version 1 server that outlives the upgrade adds rows with the digest only as id."""
        found = {entry.id: entry for column in ("digest", "id") for entry in self._entries_with(column, digests)}
        return [entry for entry in found.values() if entry.digest in digests]

    def _new_packages(self, packages: Sequence[sources.Package]) -> list[sources.Package]:
        """Select the packages that the store does not have, and give each an id that is free at present.

        The entries with the same content are read only once. If they were read again for each id, this writer could
        take an entry that another has just added for a different one, and add a duplicate under the next id.
        """
        digests = {package.entry.digest for package in packages}
        related = self._with_content(digests)
        known, taken = set(map(identity.key, related)), {entry.id for entry in related}

        def of_other_content(ids: Iterable[str]) -> set[str]:
            return {entry.id for entry in self._entries_with("id", ids) if entry.digest not in digests}

        taken |= of_other_content(package.entry.id for package in packages)
        new = []
        for package in packages:
            if identity.key(entry := package.entry) in known:
                continue
            if entry.id in taken:
                free = (id for id in identity.alternative_ids(entry) if id not in taken and not of_other_content([id]))
                id = next(free)
                entry = replace(entry, id=id, file=entry.file.replace(entry.id, id))
            known.add(identity.key(entry))
            taken.add(entry.id)
            new.append(package._replace(entry=entry))
        return new

    def _relabel(self, id: str, change: Callable[[Entry], Entry]) -> Entry:
        if not (row := self._change(id, lambda text: row_of(change(self._parse_entry(text))))):
            raise self._not_found(id)
        return self._parse_entry(row["entry"])

    def add(self, source: sources.Addable | sources.Source, labels: Labels = NO_LABELS) -> tuple[Entry, bool]:
        added = sources.read(source)
        package = cache(partial(added.package, labels))  # The analysis is slow, and is often not needed.
        merge = partial(identity.merge_labels, labels=replace(labels, app=None, version=None), subject=added.subject)
        self._ensure_upgraded()
        while True:  # Another writer may add or remove the same content meanwhile, and then this tries again.
            if same := identity.matching(self._with_content([added.id]), labels):
                entry = same[0] if len(same) == 1 else identity.choose(same, package().entry, labels, added.subject)
                with suppress(NotFound):
                    return self._relabel(entry.id, merge), False
            elif (new := self._new_packages([package()])) and self._insert(new):
                return new[0].entry, True

    def put(self, packages: Sequence[sources.Package]) -> int:
        self._ensure_upgraded()
        new = 0
        while packages := self._new_packages(packages):
            new += (inserted := self._insert(packages))
            if inserted == len(packages):  # Otherwise another writer took an id meanwhile, maybe for another entry.
                break
        return new

    def find(self, query: Query = LATEST) -> Page:
        texts, total = self._select(list(rows.conditions_of(query)), query.limit, query.offset)
        return Page(list(map(self._parse_entry, texts)), total)

    def facets(self) -> Facets:
        """Values are counted in Python, which is several times faster than MongoDB's $group."""
        columns = (*FILTERED_LABELS, "tag", "shape")
        cells = self._columns([*columns, "id"], [])
        found = {column: Counter(row[k] for row in cells) for k, column in enumerate(columns)}
        shapes, examples = found.pop("shape"), {row[-2]: row[-1] for row in cells}
        names = self._columns(["shape", "metric"], [Condition("id", "among", list(examples.values()))])
        found["metric"] = Counter({lines: shapes[shape] for shape, lines in names if shape in shapes})
        return {column: rows.count_lines(counts) for column, counts in found.items()}

    def entry(self, id: str) -> Entry:
        id = checked_id(id)
        texts, total = self._select([Condition("id", "from", id), Condition("id", "to", f"{id}g")], 1, 0)
        if not texts:
            raise self._not_found(id)
        if total > 1:
            raise TricoreError(f"The ids of {total} entries begin with {id}. Give more digits.")
        return self._parse_entry(texts[0])

    def _read_part(self, id: str, part: Part) -> bytes:
        if (found := self._part(self.entry(id).id, part)) is None:
            raise self._not_found(id)
        return found

    def document(self, id: str) -> Document:
        return dict(json.loads(self._read_part(id, "document")))

    def content(self, id: str) -> bytes:
        return self._read_part(id, "content")

    def report(self, id: str) -> str:
        if (entry := self.entry(id)).kind != "run":
            raise TricoreError(f"{entry.id} is a {entry.kind}, and only a run has a report.")
        files = archives.from_archive(self.content(entry.id), entry.id, sources.MAX_BYTES)
        return run_analysis.report(files, entry.name)

    def update(self, id: str, labels: Labels = NO_LABELS, untag: Collection[str] = ()) -> Entry:
        entry = self.entry(id)
        wanted = identity.key(entry.labelled(labels, untag))
        self._ensure_upgraded()
        for other in self._with_content([entry.digest]) if wanted != identity.key(entry) else ():
            if identity.key(other) == wanted:
                raise TricoreError(
                    f"{identity.describe(other)} has the same content, which would then count twice. "
                    f"Remove it or {entry.id}, or give another app or version."
                )
        return self._relabel(entry.id, lambda current: current.labelled(labels, untag))

    def remove(self, id: str) -> None:
        self._delete(self.entry(id).id)
