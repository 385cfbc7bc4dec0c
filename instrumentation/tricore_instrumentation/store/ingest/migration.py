"""Read an entry of version 1, from a store or a backup."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from tricore_instrumentation.store.entries import Entry, Labels
from tricore_instrumentation.store.ingest.documents import Document
from tricore_instrumentation.store.ingest.run_analysis import qualified

#: A run's metrics that begin so have had another definition since tricore 0.1.
REDEFINED = ("seconds", "time", "waits", "efficiency", "overlap")


def current(found: Mapping[str, Any], document: Callable[[], Document]) -> Entry:
    """An entry from its JSON of any version.

    In version 1 the id was always the digest, and only the `document` said whether a run was whole. Labels could
    have spaces around them, and the name could be empty.
    """
    entry = Entry.from_json(found)
    if "digest" in found:
        return entry
    labels = Labels(name=entry.name, app=entry.app, version=entry.version, experiment=entry.experiment, host=entry.host)
    entry = replace(entry, name=entry.file).labelled(labels)
    return replace(qualified(entry, document()), old_analysis=True) if entry.kind == "run" else entry
