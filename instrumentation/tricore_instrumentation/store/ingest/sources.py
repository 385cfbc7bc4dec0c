"""Read what a user adds into a `Source`, and analyse that into the `Package` that a store keeps."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.formatting import size
from tricore_instrumentation.record.chunks import MAGIC
from tricore_instrumentation.store.entries import ID_DIGITS, Entry, Labels, utc_date
from tricore_instrumentation.store.errors import check_size
from tricore_instrumentation.store.ingest import archives, documents, run_analysis
from tricore_instrumentation.store.ingest.documents import Description, Document

#: The limit on one entry's content, both packed and unpacked.
MAX_BYTES = 256_000_000
Addable = str | os.PathLike[str] | bytes | Mapping[str, Any]


class Package(NamedTuple):
    """All that a store keeps of one entry."""

    entry: Entry
    document: Document
    content: bytes


@dataclass(frozen=True)
class Source:
    """A run's files, or one other file. Nothing in it has been analysed yet."""

    subject: str
    """What messages call it, such as its path."""
    held: archives.Files | bytes
    is_trusted: bool = False
    """Whether it is a local folder, which is analysed in this process and without limits."""

    @cached_property
    def content(self) -> bytes:
        return self.held if isinstance(self.held, bytes) else archives.zipped(self.held)

    @cached_property
    def document(self) -> Document | None:
        return documents.parse(self.held, self.subject) if isinstance(self.held, bytes) else None

    @cached_property
    def id(self) -> str:
        """The content's digest. It does not depend on how a run was packed or named, nor on how JSON was laid out."""
        if isinstance(self.held, bytes):
            whole = self.held if self.document is None else json.dumps(self.document, sort_keys=True).encode()
        else:
            whole = b"".join(
                f"{name}\0".encode() + hashlib.sha256(content).digest() for name, content in sorted(self.held.items())
            )
        return hashlib.sha256(whole).hexdigest()[:ID_DIGITS]

    def _description(self, labels: Labels) -> tuple[Description, str]:
        """The kind, labels and document that are found in the content, and the suffix for its file name."""
        if not isinstance(self.held, bytes):
            return run_analysis.describe(self.held, self.subject, self.is_trusted), ".zip"
        found = documents.describe(self.document or {}, self.subject)
        if not (found.labels.metrics or labels.metrics):
            what = "is not a record, an archive of one, or whole JSON" if self.document is None else "holds no number"
            if len(self.held) > documents.MAX_JSON_BYTES:
                what = f"is not a record, and is over the {size(documents.MAX_JSON_BYTES)} that are read as JSON"
            raise TricoreError(f"{self.subject} {what}. To keep another tool's output, give it a --metric NAME=VALUE.")
        suffix = re.search(r"\.[a-z0-9]{1,10}\Z|\Z", self.subject.lower())
        return found, suffix[0] if suffix and self.document is None else ".json"

    def package(self, labels: Labels) -> Package:
        (found, suffix), now = self._description(labels), utc_date()
        file = f"{found.kind}-{self.id}{suffix}"
        entry = Entry(id=self.id, kind=found.kind, name=file, date=now, added=now, bytes=len(self.content), file=file)
        if found.kind == "run":
            entry = run_analysis.with_caveats(entry, found.document)
        return Package(entry.labelled(found.labels).labelled(labels), found.document, self.content)


def of_bytes(content: bytes, subject: str, max_bytes: int = MAX_BYTES) -> Source:
    check_size(subject, len(content), max_bytes)
    if not content:
        raise TricoreError(f"{subject} is empty.")
    if content.startswith(MAGIC):
        raise TricoreError(f"{subject} is one rank's file. Give the record's whole folder, or an archive of it.")
    held = archives.from_archive(content, subject, max_bytes) if archives.is_archive(content) else content
    return Source(subject, held)


def read(given: Addable | Source) -> Source:
    if isinstance(given, Source):
        return given
    if isinstance(given, bytes):
        return of_bytes(given, "result")
    if isinstance(given, Mapping):
        try:
            return of_bytes(json.dumps(dict(given)).encode(), "result")
        except (TypeError, ValueError, RecursionError) as error:
            raise TricoreError(f"The result cannot be written as JSON: {error}.") from None
    path = Path(given)
    try:
        if path.is_dir() or (path.suffix in (".tcr", ".otf2") and path.stat()):
            folder = path if path.is_dir() else path.parent
            source = Source(str(folder.resolve()), archives.from_folder(path, MAX_BYTES), is_trusted=True)
            check_size(str(path), len(source.content), MAX_BYTES)
            return source
        check_size(str(path), path.stat().st_size, MAX_BYTES)
        with path.open("rb") as file:  # A pipe reports no size, so the read is limited too.
            return of_bytes(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise TricoreError(f"Cannot read {error.filename or path}: {error.strerror}.") from None
