"""A store in one SQLite file.

It uses SQLite's rollback journal. A write-ahead log needs shared memory, so two nodes that share a home folder would
corrupt it.
"""

import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from tricore_instrumentation.errors import TricoreError
from tricore_instrumentation.store.database.rows import VERSION, Condition, Part, Row, parts_of, row_of
from tricore_instrumentation.store.database.store import Database
from tricore_instrumentation.store.errors import Unavailable, check_version
from tricore_instrumentation.store.ingest.sources import Package

_APPLICATION_ID = int.from_bytes(b"tric")
_LOCK_TIMEOUT_SECONDS = 120
_RELATIONS = {
    "is": "trim({}) = ?",
    "among": "{} IN (SELECT value FROM json_each(?))",
    "holds": "instr({}, ?)",
    "from": "{} >= ?",
    "to": "{} <= ?",
}


def _where(conditions: list[Condition]) -> tuple[str, list[str]]:
    where = " AND ".join(_RELATIONS[test.relation].format(test.column) for test in conditions) or "1"
    return where, [test.value if isinstance(test.value, str) else json.dumps(test.value) for test in conditions]


def _write(connection: sqlite3.Connection, verb: str, row: Row) -> bool:
    statement = f"{verb} INTO entries ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(statement, list(row.values())).rowcount > 0


class SqliteStore(Database):
    def __init__(self, path: Path) -> None:
        self._path, self.place = path.absolute(), str(path)
        with self._transaction() as connection:
            version = self._stored_version(connection)
        self._version = version or self._create()

    def _stored_version(self, connection: sqlite3.Connection) -> int:
        """The version of the file's format, or 0 if the file is still empty."""
        if not connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            return 0
        if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise TricoreError(f"{self.place} is another program's database, and not a store.")
        [version] = connection.execute("PRAGMA user_version").fetchone()
        check_version(self.place, version, VERSION, "store")
        return int(version)

    def _create(self) -> int:
        # auto_vacuum shrinks the file when entries are removed. It must be set before the first transaction.
        with self._transaction("PRAGMA auto_vacuum = FULL", "BEGIN IMMEDIATE") as connection:
            if not self._stored_version(connection):
                for statement in (files(__package__) / "sqlite.sql").read_text().split(";"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {VERSION}")
            return self._stored_version(connection)

    def _upgrade(self, change: Callable[[str], Row]) -> None:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if self._stored_version(connection) == VERSION:
                return
            # Make all rows before writing any, since `change` reads through a connection that a write would block.
            rows = [change(text) for [text] in connection.execute("SELECT entry FROM entries")]
            connection.execute("ALTER TABLE entries ADD COLUMN digest TEXT")
            connection.execute("CREATE INDEX same_content ON entries (digest)")
            for row in rows:
                _write(connection, "REPLACE", row)
            connection.execute(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def _transaction(self, *opening: str) -> Iterator[sqlite3.Connection]:
        """Run a transaction on a new connection, which is cheap to open and lets any thread use the store."""
        try:
            with closing(sqlite3.connect(self._path, _LOCK_TIMEOUT_SECONDS, isolation_level=None)) as connection:
                for statement in ("PRAGMA synchronous = EXTRA", *(opening or ["BEGIN"])):
                    connection.execute(statement)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
                raise TricoreError(f"{self.place} is not a store. If it is a backup, use `store restore`.") from None
            raise Unavailable(f"Cannot use the store {self.place}: {error}.") from None

    def _insert(self, packages: Sequence[Package]) -> int:
        new = 0
        with self._transaction("BEGIN IMMEDIATE") as connection:
            for package in packages:
                if _write(connection, "INSERT OR IGNORE", row_of(package.entry)):
                    parts = parts_of(package)
                    values = [package.entry.id, parts["document"], parts["content"]]
                    connection.execute("INSERT INTO parts VALUES (?, ?, ?)", values)
                    new += 1
        return new

    def _select(self, conditions: list[Condition], limit: int, offset: int) -> tuple[list[str], int]:
        where, values = _where(conditions)
        page = f"SELECT entry FROM entries WHERE {where} ORDER BY date DESC, added DESC, id DESC LIMIT ? OFFSET ?"
        with self._transaction() as connection:
            [total] = connection.execute(f"SELECT count(*) FROM entries WHERE {where}", values).fetchone()
            wanted = max(0, min(limit or total, total - offset))  # This stops the scan at the last match.
            return [text for [text] in connection.execute(page, [*values, wanted, offset])], total

    def _columns(self, columns: Sequence[str], conditions: list[Condition]) -> list[tuple[str, ...]]:
        where, values = _where(conditions)
        with self._transaction() as connection:
            return connection.execute(f"SELECT {', '.join(columns)} FROM entries WHERE {where}", values).fetchall()

    def _part(self, id: str, part: Part) -> bytes | None:
        with self._transaction() as connection:
            found = connection.execute(f"SELECT {part} FROM parts WHERE id = ?", [id]).fetchone()
        return found[0] if found else None

    def _change(self, id: str, change: Callable[[str], Row]) -> Row | None:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if not (found := connection.execute("SELECT entry FROM entries WHERE id = ?", [id]).fetchone()):
                return None
            _write(connection, "REPLACE", row := change(found[0]))
            return row

    def _delete(self, id: str) -> None:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            for table in ("entries", "parts"):
                connection.execute(f"DELETE FROM {table} WHERE id = ?", [id])
