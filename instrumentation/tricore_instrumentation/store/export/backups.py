"""Write and restore backups. A backup is a zip archive, with the same layout for every kind of store:

ID/entry.json  ID/document.json  ID/content     for each entry
backup.json                                     the format, its version, and the ids
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.entries import Entry, checked_id
from tricore_instrumentation.store.errors import NotFound, check_size, check_version
from tricore_instrumentation.store.ingest import archives, documents, migration, sources
from tricore_instrumentation.store.ingest.sources import MAX_BYTES, Package
from tricore_instrumentation.store.interface import Store
from tricore_instrumentation.store.queries import Query

FORMAT, VERSION = "tricore-backup", 2
#: Entries are restored in groups, so that the database waits for the disk once for each group.
_GROUP_ENTRIES, _GROUP_BYTES = 500, 8_000_000


def write(packages: Iterable[Package], file: IO[bytes]) -> int:
    ids = []
    with ZipFile(file, "w", ZIP_DEFLATED) as archive:
        for entry, document, content in packages:
            archive.writestr(f"{entry.id}/entry.json", json.dumps(entry.as_json()))
            archive.writestr(f"{entry.id}/document.json", json.dumps(document, separators=(",", ":")))
            archive.writestr(f"{entry.id}/content", content, ZIP_STORED if entry.kind == "run" else None)
            ids.append(entry.id)
        archive.writestr("backup.json", json.dumps({"format": FORMAT, "version": VERSION, "entries": ids}))
    return len(ids)


def _check_content(entry: Entry, content: bytes) -> None:
    source = sources.of_bytes(content, f"the content of {entry.id}")
    if (source.id, len(content), isinstance(source.held, dict)) != (entry.digest, entry.bytes, entry.kind == "run"):
        raise TricoreError(f"the content of {entry.id} is not what was added.")


def back_up(store: Store, file: IO[bytes]) -> int:
    """Write the entries that exist at the start, except any that are removed meanwhile, and return their number."""

    def packages() -> Iterator[Package]:
        for entry in store.find(Query(limit=0)).entries:
            with suppress(NotFound):
                package = Package(entry, store.document(entry.id), store.content(entry.id))
                try:
                    _check_content(entry, package.content)
                except TricoreError as error:
                    raise TricoreError(f"The store is damaged: {error} Remove that entry, and try again.") from None
                yield package

    return write(packages(), file)


def check_replaceable(path: Path, store: Store) -> None:
    """Refuse to overwrite any file but an earlier backup of the same store."""
    if not (path.exists() and path.stat().st_size):
        return
    try:
        with ZipFile(path) as archive:
            ids = list(map(checked_id, json.loads(archive.read("backup.json"))["entries"]))
    except (*archives.ARCHIVE_ERRORS, LookupError, TypeError, AttributeError, OSError, TricoreError):
        raise TricoreError(f"Cannot write {path}: it exists, and is no backup. Give another name.") from None
    if ids and set(ids).isdisjoint(entry.id for entry in store.find(Query(limit=0)).entries):
        raise TricoreError(
            f"Cannot write {path}: it is a backup of entries of which {store.place} has none, so they would be lost. "
            "Check --store, or give another name."
        )


@contextmanager
def _reading(complaint: str) -> Iterator[None]:
    try:
        yield
    except TricoreError as error:
        raise type(error)(f"{complaint}: {error} Nothing was restored.") from None
    except (*archives.ARCHIVE_ERRORS, LookupError, TypeError, AttributeError, OSError) as error:
        raise TricoreError(f"{complaint} ({error!s:.120}). Nothing was restored.") from None


class Backup:
    """An open backup. The constructor checks every entry, so that nothing is restored from a damaged file."""

    def __init__(self, file: IO[bytes], subject: str, max_unpacked: int | None = None) -> None:
        with _reading(f"{subject} is not a whole backup"):
            self._archive = ZipFile(file)
            if max_unpacked:
                check_size("unpacked, it", sum(member.file_size for member in self._archive.infolist()), max_unpacked)
            index = self._json("backup.json")
            if index["format"] != FORMAT:
                raise ValueError("it has another format")
        check_version(subject, index.get("version"), VERSION, "backup")
        with _reading(f"{subject} is damaged"):
            self.ids: list[str] = list(dict.fromkeys(index["entries"]))
            for id in self.ids:
                (entry := Entry.from_json(self._json(f"{id}/entry.json"))).check()
                _check_content(entry, self._package(id).content)

    def _read(self, name: str) -> bytes:
        check_size(name, (member := self._archive.getinfo(name)).file_size, MAX_BYTES)
        return archives.read_member(self._archive, member)

    def _json(self, name: str) -> documents.Document:
        if (found := documents.parse(self._read(name), name, MAX_BYTES)) is None:
            raise ValueError(f"{name} is not JSON")
        return found

    def _package(self, id: str) -> Package:
        document = self._json(f"{id}/document.json")
        entry = migration.entry_from_json(self._json(f"{id}/entry.json"), lambda: document)
        return Package(entry, document, self._read(f"{id}/content"))

    def restore(self, store: Store) -> int:
        """Add the entries that the store lacks, and return their number."""
        new, group_bytes, group = 0, 0, list[Package]()
        for id in self.ids:
            members = (f"{id}/{name}" for name in ("entry.json", "document.json", "content"))
            count = sum(self._archive.getinfo(member).file_size for member in members)
            if group and (len(group) == _GROUP_ENTRIES or group_bytes + count > _GROUP_BYTES):
                new, group_bytes, group = new + store.put(group), 0, []
            group.append(self._package(id))
            group_bytes += count
        return new + store.put(group)
