"""Which entries are the same one: those that have the same content, app and version.

An id never changes, so that links last. The first entry of some content has the content's digest for its id. A further
one, of another app or version, gets an id that is made from all three.
"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.entries import ID_DIGITS, Entry, Labels

Key = tuple[str, str, str]


def key(entry: Entry) -> Key:
    return entry.digest, entry.app, entry.version


def spare_ids(entry: Entry) -> Iterator[str]:
    """For an entry whose id is taken. Writers that race to add the same entry try the same ids, so only one adds it."""
    for attempt in count():
        yield hashlib.sha256(json.dumps([*key(entry), attempt]).encode()).hexdigest()[:ID_DIGITS]


def with_id(entry: Entry, id: str) -> Entry:
    return replace(entry, id=id, file=entry.file.replace(entry.id, id))


def in_words(entry: Entry) -> str:
    app = f"app {entry.app!r}" if entry.app else "no app"
    version = f"version {entry.version!r}" if entry.version else "no version"
    return f"{entry.id} ({app}, {version})"


def agreeing(entries: Sequence[Entry], labels: Labels) -> list[Entry]:
    """Those of the labels' app and version. One that the labels leave out may be any."""
    return [own for own in entries if key(own.labelled(Labels(app=labels.app, version=labels.version))) == key(own)]


def meant(entries: Sequence[Entry], added: Entry, labels: Labels, called: str) -> Entry:
    """Of several entries with the content that is `added` again, the one that is to take the labels."""
    if exact := [own for own in entries if key(own) == key(added)]:
        return exact[0]
    if all(own.labelled(labels) == own for own in entries):  # Nothing would change, whichever is meant.
        return entries[0]
    raise TricoreError(
        f"The store has {called} {len(entries)} times, as in {in_words(entries[0])} and {in_words(entries[1])}. "
        "Say which one you mean, with --app and --app-version."
    )


def added_again(entry: Entry, labels: Labels, called: str) -> Entry:
    """The entry with the new labels, which must not move it out of its experiment or host, or change its figures."""
    changed = entry.labelled(labels)
    pairs = [(f"the {label}", getattr(entry, label), getattr(changed, label)) for label in ("experiment", "host")]
    pairs += [(f"the metric {name}", value, changed.metrics[name]) for name, value in entry.metrics.items()]
    for what, old, new in pairs:
        if old not in ("", new):
            raise TricoreError(
                f"The store has {called} as {in_words(entry)}, where {what} is {old!r}, and not {new!r}. Change that "
                f"with `tricore store tag {entry.id}`, or keep both by giving another --app or --app-version."
            )
    return changed
