"""Which entries a gate compares: an entry's repeats, and those of its baseline that measure the same thing."""

import re
from collections.abc import Sequence

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.compare.legend import joined
from tricore_instrumentation.store.compare.versions import in_order
from tricore_instrumentation.store.entries import Entry

_SAME_IN_REPEATS = ("kind", "app", "version", "name", "experiment", "host")
_MOST_NAMED = 5
_LAST_NUMBER = re.compile(r"(?<!\d)\d{1,2}(?=\D*$)")


def repeats(entry: Entry, others: Sequence[Entry]) -> list[Entry]:
    """The entry and those with the same labels. With no version, nothing says that they ran the same code."""
    alike = (own for own in others if all(getattr(own, key) == getattr(entry, key) for key in _SAME_IN_REPEATS))
    return [entry, *(own for own in alike if entry.version and own.id != entry.id)]


def previous_version(entry: Entry, others: Sequence[Entry]) -> str:
    """Among the entries of its app and kind, which are `others`."""
    versions = in_order([entry, *(own for own in others if own.version)]).versions
    if not entry.version or versions[0] == entry.version:
        why = f"no version comes before {entry.version!r}" if entry.version else "it has no version"
        raise TricoreError(f"{entry.id} has nothing to be compared with: {why}. Name a --baseline.")
    return versions[versions.index(entry.version) - 1]


def of_latest_version(entries: Sequence[Entry]) -> list[Entry]:
    """A tag such as "main" gathers many versions. The slow ones of its past would hide a regression."""
    latest = in_order(entries).versions[-1]
    return [own for own in entries if own.version == latest]


def comparable(entry: Entry, baseline: Sequence[Entry], others: Sequence[Entry], called: str) -> list[Entry]:
    """Those of the baseline that have the entry's name; and its experiment and its host, if any have.

    A result is named after its file. If the baseline shares no name with the entry's version, and its own names
    differ only in a small count, as run-1.json and run-2.json do, they are taken for repeats.
    """
    names = sorted({own.name for own in baseline})
    if entry.name in names:
        baseline = [own for own in baseline if own.name == entry.name]
    elif not _are_files_of_one_case(entry, names, others):
        some = joined([*map(repr, names[:_MOST_NAMED]), *["others"] * (len(names) > _MOST_NAMED)])
        raise TricoreError(
            f"The baseline {called!r} has no entry named {entry.name!r}, but only {some}. "
            "Give both the same --name when you add them, or give an id as the --baseline."
        )
    for label in ("experiment", "host"):
        baseline = [own for own in baseline if getattr(own, label) == getattr(entry, label)] or baseline
    return list(baseline)


def _are_files_of_one_case(entry: Entry, names: Sequence[str], others: Sequence[Entry]) -> bool:
    beside = {own.name for own in others if own.version == entry.version} if entry.version else set()
    stems = {_LAST_NUMBER.sub("", name) for name in names}
    return entry.kind == "result" and beside.isdisjoint(names) and len(stems) == 1
