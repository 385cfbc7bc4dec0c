"""Decide when two entries are the same: when they have the same content, app and version.

An id never changes, so that links last. The first entry with some content takes the content's digest as its id. A later
one, of another app or version, gets an id that is hashed from all three.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from itertools import count

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.entries import ID_DIGITS, Entry, Labels

Key = tuple[str, str, str]


def key(entry: Entry) -> Key:
    return entry.digest, entry.app, entry.version


def alternative_ids(entry: Entry) -> Iterator[str]:
    """Ids for an entry whose id is taken. Writers that race to add it try the same ids, so only one succeeds."""
    for attempt in count():
        yield hashlib.sha256(json.dumps([*key(entry), attempt]).encode()).hexdigest()[:ID_DIGITS]


def describe(entry: Entry) -> str:
    app = f"app {entry.app!r}" if entry.app else "no app"
    version = f"version {entry.version!r}" if entry.version else "no version"
    return f"{entry.id} ({app}, {version})"


def matching(entries: Sequence[Entry], labels: Labels) -> list[Entry]:
    """The entries that have the app and the version of `labels`. A label that is None matches any value."""
    wanted = Labels(app=labels.app, version=labels.version)
    return [entry for entry in entries if key(entry.labelled(wanted)) == key(entry)]


def choose(entries: Sequence[Entry], added: Entry, labels: Labels, subject: str) -> Entry:
    """Choose the entry that takes `labels`, when several entries already have the content of `added`."""
    if exact := [entry for entry in entries if key(entry) == key(added)]:
        return exact[0]
    if all(entry.labelled(labels) == entry for entry in entries):  # Nothing would change, whichever is chosen.
        return entries[0]
    raise TricoreError(
        f"The store has {subject} {len(entries)} times, as in {describe(entries[0])} and {describe(entries[1])}. "
        "Say which one you mean, with --app and --app-version."
    )


def merge_labels(entry: Entry, labels: Labels, subject: str) -> Entry:
    """Relabel an entry that is added again. Labels that would replace its experiment, host or a metric are refused."""
    changed = entry.labelled(labels)
    pairs = [(f"the {label}", getattr(entry, label), getattr(changed, label)) for label in ("experiment", "host")]
    pairs += [(f"the metric {name}", value, changed.metrics[name]) for name, value in entry.metrics.items()]
    for what, old, new in pairs:
        if old not in ("", new):
            raise TricoreError(
                f"The store has {subject} as {describe(entry)}, where {what} is {old!r}, and not {new!r}. Change that "
                f"with `tricore store tag {entry.id}`, or keep both by giving another --app or --app-version."
            )
    return changed
