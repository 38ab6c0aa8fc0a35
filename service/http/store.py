"""Named classifiers in SQLite. Any number of threads and processes may share one store."""

import json
import secrets
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_cache.common.errors import InputError, quote
from data_cache.common.names import canonical
from hallucinator.classifier import Classifier

_VERSION = 1
_BUSY_SECONDS = 60
_CACHED_BYTES = 256 * 2**20


class NotFoundError(InputError):
    """No such classifier or class."""


class Store:
    """A write is on disk when its method returns. Each write gives the classifier a new random `revision`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path, self._local, self._lock = folder / "classifiers.sqlite", threading.local(), threading.Lock()
        self._loaded: OrderedDict[str, tuple[str, int, Classifier]] = OrderedDict()
        try:
            database = self._database()
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise InputError(f"{self._path} has format version {found}; upgrade feature-hallucinator")
            database.executescript(f"""
                PRAGMA journal_mode = WAL;
                CREATE TABLE IF NOT EXISTS classifiers (name TEXT PRIMARY KEY, revision TEXT, summary TEXT, file BLOB);
                PRAGMA user_version = {_VERSION};
            """)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path}: {error}") from None

    def summaries(self) -> dict[str, dict[str, Any]]:
        """Every classifier's summary, by name."""
        rows = self._database().execute("SELECT name, summary FROM classifiers ORDER BY name")
        return {name: json.loads(summary) for name, summary in rows}

    def summary(self, name: str) -> dict[str, Any]:
        """One classifier's summary."""
        return json.loads(self._select("summary", name)[0])

    def file(self, name: str) -> bytes:
        """What `Classifier.save` would write."""
        return self._select("file", name)[0]

    def get(self, name: str) -> Classifier:
        """The classifier as last written, by any process."""
        return self._current(name)[1]

    def put(self, name: str, classifier: Classifier) -> None:
        """Create or replace."""
        self._database().execute(
            "INSERT OR REPLACE INTO classifiers VALUES (?, ?, ?, ?)", (canonical(name), *_row(classifier))
        )

    def change(self, name: str, change: Callable[[Classifier], Classifier]) -> Classifier:
        """Apply `change`, and apply it again to the newer classifier if another write came first."""
        while True:
            revision, old = self._current(name)
            new = change(old)
            statement = "UPDATE classifiers SET revision = ?, summary = ?, file = ? WHERE name = ? AND revision = ?"
            if self._database().execute(statement, (*_row(new), canonical(name), revision)).rowcount:
                return new

    def delete(self, name: str) -> None:
        """Remove a classifier."""
        if not self._database().execute("DELETE FROM classifiers WHERE name = ?", (canonical(name),)).rowcount:
            raise _not_found(name)

    def is_loaded(self, name: str) -> bool:
        """Whether `get` would answer from memory."""
        return name in self._loaded and self._remembered(name) is not None

    def _remembered(self, name: str) -> tuple[str, Classifier] | None:
        (revision,) = self._select("revision", name)
        with self._lock:
            if name not in self._loaded or self._loaded[name][0] != revision:
                return None
            self._loaded.move_to_end(name)
            return revision, self._loaded[name][2]

    def _current(self, name: str) -> tuple[str, Classifier]:
        if remembered := self._remembered(name):
            return remembered
        revision, data = self._select("revision, file", name)
        classifier = Classifier.from_bytes(data)
        with self._lock:
            self._loaded[name] = revision, len(data), classifier
            while len(self._loaded) > 1 and sum(size for _, size, _ in self._loaded.values()) > _CACHED_BYTES:
                self._loaded.popitem(last=False)
        return revision, classifier

    def _select(self, columns: str, name: str) -> tuple[Any, ...]:
        rows = (
            self._database().execute(f"SELECT {columns} FROM classifiers WHERE name = ?", (canonical(name),)).fetchall()
        )
        if not rows:
            raise _not_found(name)
        return rows[0]

    def _database(self) -> sqlite3.Connection:
        """This thread's connection, on which each statement is its own transaction."""
        if not hasattr(self._local, "database"):
            self._local.database = sqlite3.connect(self._path, _BUSY_SECONDS, isolation_level=None)
            self._local.database.execute("PRAGMA synchronous = FULL")
        return self._local.database


def _row(classifier: Classifier) -> tuple[str, str, bytes]:
    return secrets.token_hex(8), json.dumps(classifier.summary()), classifier.to_bytes()


def _not_found(name: str) -> NotFoundError:
    return NotFoundError(f"no classifier is called {quote(name)}; GET /classifiers lists them")
