"""Read entries that tricore 0.1 wrote, in version 1 of the store and backup formats."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tricore_instrumentation.store.entries import Entry, Labels
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.ingest.run_analysis import with_caveats


def is_outdated(entry: Entry, metric: str) -> bool:
    """Whether tricore 0.1 computed this metric of the entry, by a definition that has changed since."""
    return entry.old_analysis and metric.partition(".")[0] in ("seconds", "time", "waits", "efficiency", "overlap")


def entry_from_json(stored: Mapping[str, Any], document: Callable[[], Document]) -> Entry:
    """Make an entry from its stored JSON, of either version.

    In version 1 the id was always the digest, and only the `document` said whether a run was complete. Labels could
    have spaces around them, and the name could be empty.
    """
    entry = Entry.from_json(stored)
    if "digest" in stored:
        return entry
    labels = Labels(name=entry.name, app=entry.app, version=entry.version, experiment=entry.experiment, host=entry.host)
    entry = replace(entry, name=entry.file).labelled(labels)
    return replace(with_caveats(entry, document()), old_analysis=True) if entry.kind == "run" else entry
