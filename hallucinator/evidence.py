"""What a user knows about a class, and its way into tensors."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from data_cache.attributes import RawAttributes, Value
from data_cache.errors import InputError, quote
from data_cache.names import canonical
from data_cache.vectors import Array
from hallucinator.space import Space
from hallucinator.support import Semantics, Support

MAX_LABEL_LENGTH = 256


@dataclass(frozen=True)
class Evidence:
    """Any mixture of these; all that is given counts.

    images: paths, encoded bytes or PIL images.
    features: (shots, width) vectors from the model's backbone.
    attributes: raw values, by name or as a list in the order of the training sheet's columns.
    description: a sentence.
    """

    images: Sequence[Any] | None = None
    features: ArrayLike | None = None
    attributes: RawAttributes | None = None
    description: str | None = None


@dataclass(frozen=True)
class Checked:
    """Evidence as a classifier keeps it: photos as vectors (shots, width), and attributes by name."""

    features: Array
    attributes: dict[str, Value] | None = None
    description: str | None = None


def check_labels(labels: Iterable[str]) -> None:
    """Labels are distinct, non-empty lines of text."""
    seen = set()
    for label in labels:
        if not isinstance(label, str) or not label.strip():
            raise InputError("a class's label must be text, and not empty")
        if len(label) > MAX_LABEL_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in label):
            raise InputError(f"a label is one line of at most {MAX_LABEL_LENGTH} characters, unlike {quote(label)}")
        if canonical(label) in seen:
            raise InputError(f"the label {quote(label)} is given twice")
        seen.add(canonical(label))


def semantics_of(rows: Sequence[Any], encode: Callable[[list[Any]], Array]) -> Semantics:
    """Encode the rows that are given, of which there must be one, and leave zeros for the rest."""
    present = np.array([bool(row) for row in rows])
    encoded = encode([row for row in rows if row])
    values = np.zeros((len(rows), encoded.shape[1]), np.float32)
    values[present] = encoded
    return Semantics(torch.from_numpy(values), torch.from_numpy(present))


def support_of(classes: Sequence[Checked], semantics: dict[str, Semantics], space: Space, width: int) -> Support:
    """A single episode."""
    shots = np.concatenate([np.empty((0, width), np.float32), *(each.features for each in classes)])
    counts = torch.tensor([len(each.features) for each in classes], dtype=torch.int64)
    batched = {kind: Semantics(told.values[None], told.present) for kind, told in semantics.items()}
    return Support.of(space(torch.from_numpy(shots))[None], counts, batched)
