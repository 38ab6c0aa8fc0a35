"""Disk space set aside for deleting. SQLite logs a change before it makes it, so even a deletion needs room."""

import os
from dataclasses import dataclass
from pathlib import Path

_BLOCK = 2**20
_BOOKKEEPING = 2**18


@dataclass(frozen=True)
class Reserve:
    """A file that holds nothing of value, and is emptied when the disk is full."""

    path: Path

    def fit(self, largest: int) -> None:
        """Hold enough to rewrite a classifier of `largest` bytes. Raises `OSError` if the disk has not that much."""
        wanted = largest + largest // 16 + _BOOKKEEPING
        with self.path.open("ab", buffering=0) as file:
            while (missing := wanted - os.fstat(file.fileno()).st_size) > 0:
                file.write(os.urandom(min(missing, _BLOCK)))  # Zeros take no room on a disk that compresses.
            if missing < 0:
                file.truncate(wanted)

    def release(self) -> None:
        """Give the space back to the disk."""
        if self.path.exists():
            os.truncate(self.path, 0)
