"""What a feature cache holds."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_cache.common.errors import MismatchError
from data_cache.common.vectors import Array
from data_cache.sheets.attributes import Schema

SPLITS = ("train", "val", "test")

OUTPUT = "output"
"""How the name of a block ends if it is a network's usual output, and not an inner layer."""


@dataclass(frozen=True)
class Source:
    """What made a set of vectors.

    `backbone` is the extractor's description of the network and its preprocessing, or None for imported
    vectors. `weights` holds the network itself when no hub does.
    """

    fingerprint: str
    width: int
    backbone: dict[str, Any] | None = None
    weights: dict[str, Array] = field(default_factory=dict, repr=False)

    @property
    def blocks(self) -> dict[str, int]:
        """The names and widths of the pieces that a vector is joined from. Most backbones give a single piece."""
        return (self.backbone or {}).get("blocks") or {OUTPUT: self.width}

    def require(self, fingerprint: str, *, ours: str, theirs: str) -> None:
        """Refuse to mix these vectors with those of another fingerprint."""
        if fingerprint != self.fingerprint:
            raise MismatchError(
                f"{theirs} is from another backbone than {ours}: {fingerprint} against {self.fingerprint}"
            )


@dataclass(frozen=True)
class Attributes:
    """`values` is (classes, len(schema.names)), unscaled, with zeros where a class is not `present`."""

    schema: Schema
    values: Array
    present: Array


@dataclass(frozen=True)
class Files:
    """The photos behind a cache's rows.

    For each row: the photo's relative path, its size and change times (rows, 3), its hash (rows, 16), and the bits
    that its samples use if it is a 16-bit file, else 0. `folder` is a hash of where the photos were.
    """

    paths: list[str]
    stamps: Array
    digests: Array
    depths: Array
    folder: str = ""


@dataclass(frozen=True)
class Index:
    """Everything in a cache but the vectors. `labels` and `holdout` go by row, the rest by class."""

    labels: Array
    holdout: Array
    class_names: list[str]
    class_split: list[str]
    split_given: bool
    attributes: Attributes | None = None
    descriptions: list[str] | None = None
    files: Files | None = None

    def classes(self, *splits: str) -> Array:
        """The indices of the classes in any of `splits`."""
        return np.flatnonzero(np.isin(self.class_split, splits))

    def digest(self) -> str:
        """Changes when anything that training reads from the index does."""
        words = [self.class_names, self.class_split, self.split_given, self.descriptions]
        arrays = [self.labels.astype(np.int64), self.holdout]
        if self.attributes is not None:
            words.append(repr(self.attributes.schema))
            arrays += [self.attributes.values, self.attributes.present]
        return hashlib.sha256(b"".join([repr(words).encode(), *(a.tobytes() for a in arrays)])).hexdigest()


@dataclass(frozen=True)
class Cache:
    """A whole cache. `features` is float32 (rows, width)."""

    features: Array
    index: Index
    source: Source

    def sample_digest(self) -> str:
        """A hash of a few hundred of the vectors: enough to tell two caches of the same labels apart."""
        return hashlib.sha256(self.features[:: 1 + len(self.features) // 256].tobytes()).hexdigest()[:16]
