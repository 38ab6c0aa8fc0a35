"""What a feature cache holds."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_cache.common.errors import MismatchError
from data_cache.common.vectors import Array
from data_cache.sheets.attributes import Schema

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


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
    """Per row: the photo's relative path, its size and change times (rows, 3), its hash (rows, 16), and
    the bits that its samples use if it is a 16-bit file, else 0."""

    paths: list[str]
    stamps: Array
    digests: Array
    depths: Array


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
