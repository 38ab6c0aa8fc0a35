"""What an unfinished extraction has done, kept in SQLite beside its output so that a kill loses little."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from extractor.backbones.spec import BackboneSpec

Key = tuple[str, bytes]
"""One version of a file: its relative path, and its size and change times, packed."""

_SCHEMA = """
    PRAGMA journal_mode = TRUNCATE;
    CREATE TABLE IF NOT EXISTS spec (json TEXT);
    CREATE TABLE IF NOT EXISTS depths (path TEXT PRIMARY KEY, stamp BLOB, depth INTEGER);
    CREATE TABLE IF NOT EXISTS vectors (path TEXT PRIMARY KEY, stamp BLOB, digest BLOB, vector BLOB);
"""


class Journal:
    """Every method that records something has committed it when it returns."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def spec(self) -> BackboneSpec | None:
        """The backbone of the recorded vectors."""
        row = self._database.execute("SELECT json FROM spec").fetchone()
        return BackboneSpec.from_json(json.loads(row[0])) if row else None

    def begin(self, spec: BackboneSpec) -> None:
        """Forget any vectors that another backbone made."""
        if self.spec() != spec:
            with self._database as database:
                database.execute("DELETE FROM vectors")
                database.execute("DELETE FROM spec")
                database.execute("INSERT INTO spec VALUES (?)", [json.dumps(asdict(spec))])

    def depths(self) -> dict[Key, int]:
        """The 16-bit files measured so far."""
        return {(path, stamp): depth for path, stamp, depth in self._database.execute("SELECT * FROM depths")}

    def add_depth(self, key: Key, depth: int) -> None:
        """Record a 16-bit file's depth."""
        with self._database as database:
            database.execute("INSERT OR REPLACE INTO depths VALUES (?, ?, ?)", [*key, depth])

    def digest(self, key: Key) -> bytes | None:
        """The file's hash, if this version of it has been embedded."""
        row = self._database.execute("SELECT digest FROM vectors WHERE path = ? AND stamp = ?", key).fetchone()
        return row[0] if row else None

    def add_vectors(self, keys: Iterable[Key], digests: Sequence[bytes], vectors: Array) -> None:
        """Record a batch."""
        rows = [(*key, digest, v.tobytes()) for key, digest, v in zip(keys, digests, vectors, strict=True)]
        with self._database as database:
            database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def vector(self, path: str) -> Array:
        """A recorded vector."""
        (data,) = self._database.execute("SELECT vector FROM vectors WHERE path = ?", [path]).fetchone()
        return np.frombuffer(data, np.float32)


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """Open or create a journal, and delete it if the block succeeds."""
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SCHEMA)
            yield Journal(database)
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: {error}; the cache is as it was") from None
    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
    path.unlink()
