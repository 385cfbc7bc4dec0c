"""Select the entries that the gate compares: an entry's repeats, and those of its baseline that measure the same."""

import re
from collections.abc import Sequence

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import joined_by_and
from tricore_instrumentation.store.compare.versions import in_order
from tricore_instrumentation.store.entries import Entry

_SAME_IN_REPEATS = ("kind", "app", "version", "name", "experiment", "host")
_MAX_NAMED = 5
_LAST_NUMBER = re.compile(r"(?<!\d)\d{1,2}(?=\D*$)")


def repeats(entry: Entry, others: Sequence[Entry]) -> list[Entry]:
    """The entry and the others with the same labels. Entries with no version may differ in code, so have no repeats."""
    alike = (other for other in others if all(getattr(other, key) == getattr(entry, key) for key in _SAME_IN_REPEATS))
    return [entry, *(other for other in alike if entry.version and other.id != entry.id)]


def previous_version(entry: Entry, others: Sequence[Entry]) -> str:
    """The version before the entry's, among `others`, which are the entries of its app and kind."""
    versions = in_order([entry, *(other for other in others if other.version)]).versions
    if not entry.version or versions[0] == entry.version:
        why = f"no version comes before {entry.version!r}" if entry.version else "it has no version"
        raise TricoreError(f"{entry.id} has nothing to be compared with: {why}. Name a --baseline.")
    return versions[versions.index(entry.version) - 1]


def of_latest_version(entries: Sequence[Entry]) -> list[Entry]:
    """Keep only the latest version. A tag such as "main" spans many, and slow old ones would hide a regression."""
    latest = in_order(entries).versions[-1]
    return [other for other in entries if other.version == latest]


def comparable(entry: Entry, baseline: Sequence[Entry], others: Sequence[Entry], baseline_name: str) -> list[Entry]:
    """Select the baseline's entries that have the entry's name and, if any do, its experiment and its host.

    A result is named after its file. If the baseline shares no name with the entry's version, and its names differ only
    in a small number, as run-1.json and run-2.json do, its entries count as repeats of the same case.
    """
    names = sorted({other.name for other in baseline})
    if entry.name in names:
        baseline = [other for other in baseline if other.name == entry.name]
    elif not _are_files_of_one_case(entry, names, others):
        some = joined_by_and([*map(repr, names[:_MAX_NAMED]), *["others"] * (len(names) > _MAX_NAMED)])
        raise TricoreError(
            f"The baseline {baseline_name!r} has no entry named {entry.name!r}, but only {some}. "
            "Give both the same --name when you add them, or give an id as the --baseline."
        )
    for label in ("experiment", "host"):
        baseline = [other for other in baseline if getattr(other, label) == getattr(entry, label)] or baseline
    return list(baseline)


def _are_files_of_one_case(entry: Entry, names: Sequence[str], others: Sequence[Entry]) -> bool:
    beside = {other.name for other in others if other.version == entry.version} if entry.version else set()
    stems = {_LAST_NUMBER.sub("", name) for name in names}
    return entry.kind == "result" and beside.isdisjoint(names) and len(stems) == 1
