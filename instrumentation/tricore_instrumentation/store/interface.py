"""What every store can do, wherever it is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Self

from tricore_instrumentation.store.entries import Entry, Labels
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.ingest.sources import Addable, Package, Source
from tricore_instrumentation.store.queries import Facets, Page, Query

NO_LABELS, LATEST = Labels(), Query()


class Store(ABC):
    """Threads may share one. A change is on the disk when its call returns, and is made whole or not at all.

    An `id` may be cut short, to four digits or more, as long as only one entry's begins so.
    """

    place: str
    """Where it is, without any password."""

    @abstractmethod
    def add(self, source: Addable | Source, labels: Labels = NO_LABELS) -> tuple[Entry, bool]:
        """Keep a record, a trace, an archive of either, or another file: by its path, its bytes, or as a dictionary.

        Also says whether it is new. It is not if the store has this content under the app and the version that the
        labels give, and that entry then takes the other labels.
        """

    @abstractmethod
    def put(self, packages: Sequence[Package]) -> int:
        """Keep entries as a backup has them, and say how many were new.

        One is left out if the store has its content under its app and version. It gets a new id if its own is taken.
        """

    @abstractmethod
    def find(self, query: Query = LATEST) -> Page:
        """The entries that match, the latest first."""

    @abstractmethod
    def facets(self) -> Facets:
        """For kind, app, version, experiment, host, tag and metric: how many entries have each value."""

    @abstractmethod
    def entry(self, id: str) -> Entry:
        """Its labels and metrics."""

    @abstractmethod
    def document(self, id: str) -> Document:
        """A run's analysis; or the JSON that was added."""

    @abstractmethod
    def content(self, id: str) -> bytes:
        """A run's files as a zip archive; or the file that was added."""

    @abstractmethod
    def report(self, id: str) -> str:
        """A run's report, in HTML."""

    @abstractmethod
    def update(self, id: str, labels: Labels = NO_LABELS, untag: Collection[str] = ()) -> Entry:
        """Change its labels, add tags and metrics, and take off the tags of `untag`."""

    @abstractmethod
    def remove(self, id: str) -> None:
        """Delete an entry for good."""

    def close(self) -> None:  # noqa: B027
        """Give up any connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
