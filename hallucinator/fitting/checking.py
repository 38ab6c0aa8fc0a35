"""Checking evidence against what a model was trained on, and turning it into a `Support`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from data_cache.common.errors import InputError, blaming, quote
from data_cache.common.vectors import Array, as_vectors
from data_cache.sheets.attributes import Schema
from hallucinator.core.base_classes import Base
from hallucinator.core.support import ATTRIBUTES, DESCRIPTIONS, Semantics, Support
from hallucinator.evidence import Checked, Evidence, check_labels
from hallucinator.fitting.fitter import Fitter


@dataclass(frozen=True)
class Intake:
    """A model's view of evidence. Photos and sentences are opaque here: two functions make vectors of them."""

    fitter: Fitter
    width: int
    schema: Schema | None
    embed_photos: Callable[[Any], Array]
    embed_text: Callable[[list[str]], Array]

    def check(self, evidence: Mapping[str, Evidence]) -> dict[str, Checked]:
        """Validate each class's evidence, and embed its photos."""
        if not isinstance(evidence, Mapping):
            raise InputError("evidence goes in a dict, by label")
        check_labels(evidence)
        checked = {}
        for label, given in evidence.items():
            with blaming(f"class {quote(label)}"):
                checked[str(label)] = self._check_one(given)
        return checked

    def support(self, evidence: Mapping[str, Checked]) -> Support:
        """A single episode."""
        classes, semantics = list(evidence.values()), {}
        if any(each.attributes for each in classes):
            labels = [label if each.attributes else None for label, each in evidence.items()]
            semantics[ATTRIBUTES] = Semantics.of(
                labels, lambda told: np.stack([self._encode(n, evidence[n]) for n in told])
            )
        if any(each.description for each in classes):
            self.require_generators("a class from a description")
            semantics[DESCRIPTIONS] = Semantics.of([each.description for each in classes], self.embed_text)
        shots = np.concatenate([np.empty((0, self.width), np.float32), *(each.features for each in classes)])
        counts = torch.tensor([len(each.features) for each in classes], dtype=torch.int64)
        batched = {kind: Semantics(told.values[None], told.present) for kind, told in semantics.items()}
        return Support.of(self.fitter.generators.space(torch.from_numpy(shots))[None], counts, batched)

    def require_generators(self, purpose: str) -> Base:
        """Refuse what a backbone alone cannot do."""
        if self.fitter.base is None:
            raise InputError(
                f"{purpose} needs trained generators; "
                "train a model with `hallucinate build IMAGES -o MODEL` and pass it as --model"
            )
        return self.fitter.base

    def _require_schema(self) -> Schema:
        self.require_generators("a class from attributes")
        if self.schema is None:
            raise InputError("this model was not trained on attributes; train it on a cache made with --attributes")
        return self.schema

    def _encode(self, label: str, evidence: Checked) -> Array:
        """Checks again, since a classifier's evidence may date from a model with other columns."""
        with blaming(f"class {quote(label)}"):
            schema = self._require_schema()
            return schema.encode(schema.by_name(evidence.attributes or {}))

    def _check_one(self, given: Evidence) -> Checked:
        if not isinstance(given, Evidence):
            raise InputError(f"expected an Evidence, not {type(given).__name__}")
        if not isinstance(given.description, str | None):
            raise InputError("a description must be text")
        attributes, shots = None, [np.empty((0, self.width), np.float32)]
        if (row := _unless_empty(given.attributes)) is not None:
            attributes = self._require_schema().by_name(row)
        if (features := _unless_empty(given.features)) is not None:
            shots.append(as_vectors(features, self.width))
        if (images := _unless_empty(given.images)) is not None:
            shots.append(self.embed_photos(images))
        checked = Checked(np.concatenate(shots), attributes, " ".join((given.description or "").split()) or None)
        if not (len(checked.features) or checked.attributes or checked.description):
            raise InputError("there is no evidence; give images, features, attributes or a description")
        checked.features.flags.writeable = False
        return checked


def _unless_empty(value: Any) -> Any:
    return None if isinstance(value, list | tuple | dict | np.ndarray) and not len(value) else value
