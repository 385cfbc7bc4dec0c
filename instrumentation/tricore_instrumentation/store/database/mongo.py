"""A store in MongoDB: one server, or a replica set.

An entry's document and content are cut into `pieces`, which share a `batch` id that the writer makes up. The entry's
row is written last and names the batch, so readers never see half an entry and no transaction is needed. Each write
waits for the journals of a majority. Writes are idempotent, so they are retried while the set elects a primary.
"""

import os
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any, TypeVar
from urllib.parse import parse_qs

from bson import ObjectId
from pymongo import MongoClient, ReadPreference, ReplaceOne, UpdateOne, WriteConcern
from pymongo.errors import BulkWriteError, ConnectionFailure, PyMongoError, WriteConcernError

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.database.rows import VERSION, Condition, Part, Row, parts_of, row_of
from tricore_instrumentation.store.database.store import Database
from tricore_instrumentation.store.errors import Unavailable, check_version
from tricore_instrumentation.store.ingest.sources import Package

T = TypeVar("T")
PIECE_BYTES = 4 * 2**20
#: How long to wait for a replica set to elect a primary.
_ELECTION_SECONDS = 60
_DEFAULTS: dict[str, Any] = {"serverSelectionTimeoutMS": 3000, "connectTimeoutMS": 5000, "appname": "tricore"}
_ORPHAN_AGE = timedelta(days=1)
_UPGRADE_BATCH = 500
_LATEST = [("date", -1), ("added", -1), ("_id", -1)]
_RELATIONS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "is": lambda text: {"$regex": f"^ *{re.escape(text)} *$"},
    "among": lambda texts: {"$in": texts},
    "holds": lambda text: {"$regex": re.escape(text)},
    "from": lambda text: {"$gte": text},
    "to": lambda text: {"$lte": text},
}


def _filter(conditions: list[Condition]) -> dict[str, Any]:
    tests = [{"_id" if column == "id" else column: _RELATIONS[kind](value)} for column, kind, value in conditions]
    return {"$and": tests} if tests else {}


def _conditional_update(found: dict[str, Any], row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
    """The filter and the update that replace a row, unless another writer has changed it since it was `found`."""
    return {"_id": found["_id"], "revision": found["revision"]}, {"$set": row | {"revision": os.urandom(8).hex()}}


def _is_transient(error: PyMongoError) -> bool:
    """Whether a change of primary could explain the error, so that the operation is worth retrying."""
    is_unconfirmed = isinstance(error, BulkWriteError) and not error.details["writeErrors"]
    is_retryable = error.has_error_label("RetryableWriteError")
    return is_unconfirmed or is_retryable or isinstance(error, ConnectionFailure | WriteConcernError)


class MongoStore(Database):
    def __init__(self, url: str, place: str) -> None:
        self.place, self._has_deleted_orphans = place, False
        given = {name.lower() for name in parse_qs(url.partition("?")[2])}
        try:
            options = {name: value for name, value in _DEFAULTS.items() if name.lower() not in given}
            self._client = MongoClient[dict[str, Any]](url, **options)
            durable = WriteConcern("majority", 20_000, j=True)
            self._database = self._client.get_default_database("tricore", None, ReadPreference.PRIMARY, durable)
        except (PyMongoError, ValueError, OSError) as error:
            why = "" if "@" in url else f": {error}"  # The reason might quote a password.
            raise TricoreError(f"{place} is not a MongoDB URL that can be used{why.rstrip('.')}.") from None
        self._entries, self._pieces = self._database.tricore_entries, self._database.tricore_pieces
        try:
            self._version = self._retrying(self._stored_version)
            check_version(place, self._version, VERSION, "store")
        except TricoreError:
            self.close()
            raise

    def _stored_version(self) -> Any:
        if found := self._database.tricore_format.find_one({"_id": "store"}):
            return found.get("version")
        self._entries.create_index(_LATEST)
        self._entries.create_index("digest")
        self._pieces.create_index([("batch", 1), ("part", 1), ("number", 1)])
        self._database.tricore_format.update_one({"_id": "store"}, {"$setOnInsert": {"version": VERSION}}, upsert=True)
        return VERSION

    def _upgrade(self, change: Callable[[str], Row]) -> None:
        """The version is marked last, so that the next writer resumes an upgrade that was interrupted."""

        def attempt() -> None:
            self._entries.create_index("digest")
            while old := list(self._entries.find({"digest": None}, ["entry", "revision"], limit=_UPGRADE_BATCH)):
                self._entries.bulk_write([UpdateOne(*_conditional_update(row, change(row["entry"]))) for row in old])
            self._database.tricore_format.update_one({"_id": "store"}, {"$max": {"version": VERSION}})

        self._retrying(attempt)

    def _retrying(self, operation: Callable[[], T]) -> T:
        deadline = time.monotonic() + _ELECTION_SECONDS
        while True:
            try:
                return operation()
            except PyMongoError as error:
                has_members = any(server.replica_set_name for server in self._client.topology_description.known_servers)
                if not (has_members and _is_transient(error) and time.monotonic() < deadline):
                    reason = re.split(r" \(configured timeouts|, Timeout: |, full error: | to execute ", str(error))[0]
                    raise Unavailable(f"Cannot use the store {self.place}: {reason[:300].rstrip('.')}.") from None
                time.sleep(0.1)

    def _delete_orphans(self) -> None:
        """Delete old pieces that no row names. A writer that is killed before it writes its row leaves them."""
        old = ObjectId.from_datetime(datetime.now(UTC) - _ORPHAN_AGE)
        groups = self._pieces.aggregate([{"$match": {"batch": {"$lt": old}}}, {"$group": {"_id": "$batch"}}])
        batches = {group["_id"] for group in groups}
        batches -= {row["batch"] for row in self._entries.find({}, ["batch"])} if batches else set()
        if batches:
            self._pieces.delete_many({"batch": {"$in": list(batches)}})
        self._has_deleted_orphans = True

    def _insert(self, packages: Sequence[Package]) -> int:
        if not self._has_deleted_orphans:
            self._retrying(self._delete_orphans)
        pieces, rows, batches = [], [], [ObjectId() for _ in packages]
        for package, batch in zip(packages, batches, strict=True):
            parts = parts_of(package)
            for part, whole in parts.items():
                for number, start in enumerate(range(0, len(whole), PIECE_BYTES)):
                    piece = {"batch": batch, "part": part, "number": number, "data": whole[start : start + PIECE_BYTES]}
                    pieces.append(ReplaceOne({"_id": ObjectId()}, piece, upsert=True))
            row = row_of(package.entry) | {"batch": batch, "sizes": {part: len(data) for part, data in parts.items()}}
            rows.append(UpdateOne({"_id": package.entry.id}, {"$setOnInsert": row | {"revision": ""}}, upsert=True))
        self._retrying(partial(self._pieces.bulk_write, pieces))
        self._retrying(partial(self._entries.bulk_write, rows))
        ids = [package.entry.id for package in packages]
        used = self._retrying(partial(self._entries.distinct, "batch", {"_id": {"$in": ids}}))
        if unused := set(batches) - set(used):
            self._retrying(partial(self._pieces.delete_many, {"batch": {"$in": list(unused)}}))
        return len(batches) - len(unused)

    def _select(self, conditions: list[Condition], limit: int, offset: int) -> tuple[list[str], int]:
        matches = _filter(conditions)

        def select() -> tuple[list[str], int]:
            total = self._entries.count_documents(matches)
            wanted = min(limit, total - offset)  # This stops the scan at the last match.
            rows = self._entries.find(matches, ["entry"], offset, wanted, sort=_LATEST) if total > offset else ()
            return [row["entry"] for row in rows], total

        return self._retrying(select)

    def _columns(self, columns: Sequence[str], conditions: list[Condition]) -> list[tuple[str, ...]]:
        return self._retrying(lambda: list(map(itemgetter(*columns), self._entries.find(_filter(conditions), columns))))

    def _part(self, id: str, part: Part) -> bytes | None:
        def read() -> bytes | None:
            if not (row := self._entries.find_one({"_id": id}, ["batch", "sizes"])):
                return None
            pieces = self._pieces.find({"batch": row["batch"], "part": part}, sort=[("number", 1)])
            if len(whole := b"".join(piece["data"] for piece in pieces)) == row["sizes"][part]:
                return whole
            if self._entries.find_one({"_id": id, "batch": row["batch"]}, []):
                raise TricoreError(f"The entry {id} has lost part of its {part}. Remove it, and restore a backup.")
            return None

        return self._retrying(read)

    def _change(self, id: str, change: Callable[[str], Row]) -> Row | None:
        def attempt() -> Row | None:
            while found := self._entries.find_one({"_id": id}, ["entry", "revision"]):
                if self._entries.update_one(*_conditional_update(found, row := change(found["entry"]))).matched_count:
                    return row
            return None

        return self._retrying(attempt)

    def _delete(self, id: str) -> None:
        if row := self._retrying(partial(self._entries.find_one, {"_id": id}, ["batch"])):
            self._retrying(partial(self._entries.delete_one, row))
            self._retrying(partial(self._pieces.delete_many, {"batch": row["batch"]}))

    def close(self) -> None:
        self._client.close()
