"""Which entries to list."""

from collections.abc import Collection
from dataclasses import dataclass

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.entries import KINDS, MOST_TAGS, Entry, check_text, check_words, moment

#: The labels that a query can ask to have one value.
EXACT = ("kind", "app", "version", "experiment", "host")
Facets = dict[str, dict[str, int]]


@dataclass(frozen=True, kw_only=True)
class Query:
    """An entry must meet all that is given. Everything is taken literally: there are no patterns or operators."""

    text: str = ""
    """Words that are all in its id, labels or tags, in any case."""
    name: str = ""
    kind: str = ""
    app: str = ""
    version: str = ""
    experiment: str = ""
    host: str = ""
    tags: Collection[str] = ()
    metric: str = ""
    """The name of one that it has."""
    ids: Collection[str] = ()
    """Whole ids, of which it has one."""
    since: str = ""
    until: str = ""
    """A day with no time includes that day."""
    limit: int = 100
    """0 is no limit."""
    offset: int = 0

    def __post_init__(self) -> None:
        for name in ("text", "name", "metric", *EXACT):
            check_text(f"The {name} to look for", getattr(self, name), 1000)
        check_words("tag", self.tags, MOST_TAGS)
        check_words("id", self.ids, len(self.ids))
        if self.kind not in ("", *KINDS):
            raise TricoreError(f"The kind is {self.kind!r}, but must be one of: {', '.join(KINDS)}.")
        for name in ("limit", "offset"):
            if not 0 <= getattr(self, name) < 2**31:
                raise TricoreError(f"The {name} is {getattr(self, name)}, but must be from 0 to {2**31 - 1:,}.")
        self.dates()

    def dates(self) -> tuple[str, str]:
        """The first and the last moment, or "" for an open end."""
        until = self.until + "T23:59:59" * (len(self.until) <= len("2030-01-31"))
        return self.since and moment(self.since), self.until and moment(self.until) and moment(until)


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    """The latest date first."""
    total: int
    """How many there would be with no limit and no offset."""

    def as_json(self) -> dict[str, object]:
        return {"total": self.total, "entries": [entry.as_json() for entry in self.entries]}
