"""The interface that SQLite, MongoDB and a server's client all implement."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Self

from tricore_instrumentation.store.entries import Entry, Labels
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.ingest.sources import Addable, Package, Source
from tricore_instrumentation.store.queries import Facets, Page, Query

NO_LABELS, LATEST = Labels(), Query()


class Store(ABC):
    """A collection of entries, which `open_store` returns. It is a context manager, and threads may share it.

    Each change is atomic, and is on the disk when its call returns. An `id` may be shortened to four digits or more, as
    long as it stays unique. Methods raise `NotFound` for an unknown id, and `Unavailable` if there is no answer.
    """

    place: str
    """The store's path or URL, without any password."""

    @abstractmethod
    def add(self, source: Addable | Source, labels: Labels = NO_LABELS) -> tuple[Entry, bool]:
        """Add `source`: the path of a record, a trace, an archive of either or another file; bytes; or a dictionary.

        Returns the entry, and whether it is new. If the store already has this content under the app and version of
        `labels`, that entry takes the other labels. Raises `TooLarge`, or a `TricoreError` for an unreadable source.
        """

    @abstractmethod
    def put(self, packages: Sequence[Package]) -> int:
        """Add entries from a backup as they are, and return how many were new.

        An entry is skipped if the store has its content under its app and version. If its id is taken, it gets another.
        """

    @abstractmethod
    def find(self, query: Query = LATEST) -> Page:
        """Return a page of the entries that match `query`, the latest first."""

    @abstractmethod
    def facets(self) -> Facets:
        """Count the entries that have each kind, app, version, experiment, host, tag and metric."""

    @abstractmethod
    def entry(self, id: str) -> Entry:
        """Return an entry's labels and metrics."""

    @abstractmethod
    def document(self, id: str) -> Document:
        """Return a run's analysis or, for other kinds, the JSON that was added."""

    @abstractmethod
    def content(self, id: str) -> bytes:
        """Return a run's files as a zip archive or, for other kinds, the file that was added."""

    @abstractmethod
    def report(self, id: str) -> str:
        """Return a run's report as HTML. Other kinds raise a `TricoreError`."""

    @abstractmethod
    def update(self, id: str, labels: Labels = NO_LABELS, untag: Collection[str] = ()) -> Entry:
        """Give an entry `labels`, take off the tags in `untag`, and return the changed entry."""

    @abstractmethod
    def remove(self, id: str) -> None:
        """Delete an entry permanently."""

    def close(self) -> None:  # noqa: B027
        """Close any connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
