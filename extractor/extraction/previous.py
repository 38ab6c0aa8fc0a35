"""The cache that an extraction is about to replace, as a store of vectors that need no second embedding."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from data_cache.cache.contents import Files, Index
from data_cache.cache.hdf5 import open_cache, read_index, read_source
from data_cache.common.vectors import Array
from extractor.backbones.spec import BackboneSpec
from extractor.extraction.journal import Key


class Previous:
    """An extracted cache, open for reading."""

    def __init__(self, file: h5py.File, spec: BackboneSpec, index: Index, files: Files) -> None:
        self.spec, self.index, self.files = spec, index, files
        self._file, self._features = file, file["features"]

    def weights(self) -> dict[str, Array]:
        """The weights of a backbone from `pretrain`."""
        return read_source(self._file).weights

    def rows_of(self, keys: list[Key]) -> Array:
        """The row that holds each version of a file, or -1."""
        stamps = self.files.stamps
        rows = {path: row for row, path in enumerate(self.files.paths)}
        return np.array([rows[p] if p in rows and stamps[rows[p]].tobytes() == s else -1 for p, s in keys])

    def vectors(self, rows: Array) -> Array:
        """The vectors of increasing rows, read run by run."""
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return np.concatenate([self._features[run[0] : run[-1] + 1] for run in runs])


@contextmanager
def open_previous(path: Path) -> Iterator[Previous | None]:
    """The cache at `path`, if there is one and it was extracted from photos."""
    if not path.exists() or not path.stat().st_size:
        yield None
        return
    with open_cache(path) as file:
        index, backbone = read_index(file), read_source(file, weights=False).backbone
        yield (
            Previous(file, BackboneSpec.from_json(backbone), index, index.files) if backbone and index.files else None
        )
