"""The order of versions: releases by their numbers, and commits and other names by their dates."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from packaging.version import Version

from tricore_instrumentation.formatting import joined_by_and
from tricore_instrumentation.store.entries import Entry

#: An entry's date, and when it was added.
_When = tuple[str, str]
_COMMIT = re.compile(r"[0-9a-f]{4,64}")
_MAX_NAMED = 3


class Order(NamedTuple):
    versions: list[str]
    """All versions, the oldest first."""
    by_date: list[str]
    """The versions that are not release numbers, and so are placed by date."""


def _releases(names: Sequence[str]) -> dict[str, Version]:
    """Parse the release numbers among an app's versions. Hashes like 123a456, or 1234567 among commits, are not."""
    has_commits = any(_COMMIT.fullmatch(name) and not name.isdecimal() for name in names)
    releases = {}
    for name in names:
        if not (has_commits and _COMMIT.fullmatch(name)):
            with suppress(ValueError):
                releases[name] = Version(name)
    return releases


def in_order(entries: Sequence[Entry]) -> Order:
    """Order releases by value (1.9, 1.10rc1, 1.10), and any other version after its app's highest earlier release.

    A commit or a name like "nightly" therefore never changes the order of releases, in its own app or in another.
    """
    first: dict[str, dict[str, _When]] = defaultdict(dict)
    for entry in sorted(entries, key=lambda entry: (entry.date, entry.added)):
        first[entry.app].setdefault(entry.version, (entry.date, entry.added))
    # A place is the release that a version is or follows, if any; whether it only follows it; and its date.
    places: dict[str, tuple[tuple[Version, ...], bool, _When]] = {}
    for dates in first.values():
        releases = _releases(list(dates))
        latest: tuple[Version, ...] = ()
        for name, when in dates.items():
            release = (releases[name],) if name in releases else ()
            latest = max(latest, release)
            place = (release or latest, not release, when)
            places[name] = min(place, places.get(name, place), key=itemgetter(2))
    versions = sorted(places, key=places.__getitem__)
    return Order(versions, [name for name in versions if places[name][1]])


def explained(order: Order) -> Iterator[str]:
    """Yield a sentence that explains the order, if any version is placed by its date."""
    others = order.by_date
    if len(others) == len(order.versions) > 1:
        yield "The versions are no release numbers, so they are ordered by the date of their first entries."
    elif others and len(order.versions) > 1:
        rest = len(others) - _MAX_NAMED
        names = joined_by_and([*map(repr, others[:_MAX_NAMED]), *[f"{rest:,} more"] * (rest > 0)])
        which = "is no release number, so it is" if len(others) == 1 else "are no release numbers, so they are"
        yield f"{names} {which} placed by date. The releases are ordered by number."
