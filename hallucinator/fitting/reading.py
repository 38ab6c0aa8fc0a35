"""Checking a user's evidence against what a model can use, and turning it into tensors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from data_cache.common.errors import InputError, blaming, quote
from data_cache.common.names import canonical
from data_cache.common.vectors import Array, as_vectors, content_order, distinct, distinct_rows
from data_cache.sheets.attributes import Schema
from hallucinator.core.space import Space
from hallucinator.core.support import ATTRIBUTES, DESCRIPTIONS, Semantics, Support
from hallucinator.evidence import Checked, Evidence, check_labels, thinned


@dataclass(frozen=True)
class EvidenceReader:
    """Photos and sentences are opaque here: functions list them and make vectors of them."""

    width: int
    schema: Schema | None
    embed_photos: Callable[[Any], Array]
    embed_text: Callable[[list[str]], Array]
    list_photos: Callable[[Any], list[Any]]

    def check(self, evidence: Mapping[str, Evidence]) -> dict[str, Checked]:
        """Validate each class's evidence and embed its photos. Labels come out in Unicode's composed form."""
        if not isinstance(evidence, Mapping):
            raise InputError("evidence goes in a dict, by label")
        check_labels(evidence)
        checked = {}
        for label, given in evidence.items():
            with blaming(f"class {quote(label)}"):
                checked[canonical(str(label))] = without_copies(self._check_one(given))
        return checked

    def heap(self, given: Any) -> Array:
        """Unlabelled photos, vectors, or an `Evidence` of both, as distinct vectors and no more than are used."""
        rows = [np.empty((0, self.width), np.float32)]
        if given is None:
            return rows[0]
        if not isinstance(given, Evidence):
            given = Evidence(features=given) if _looks_like_vectors(given) else Evidence(images=given)
        with blaming("unlabelled"):
            if (features := _unless_empty(given.features)) is not None:
                rows.append(as_vectors(features, self.width))
            if (images := _unless_empty(given.images)) is not None:
                rows.append(self.embed_photos(thinned(self.list_photos(images))))
        vectors = np.concatenate(rows) if len(rows) != 2 else rows[1]
        return distinct(vectors[thinned(content_order(vectors).tolist())])

    def support(self, evidence: Mapping[str, Checked], space: Space) -> Support:
        """A single episode, in `space`."""
        classes, semantics = list(evidence.values()), self.semantics(evidence)
        shots = np.concatenate([np.empty((0, self.width), np.float32), *(each.features for each in classes)])
        counts = torch.tensor([len(each.features) for each in classes], dtype=torch.int64)
        batched = {kind: Semantics(each.values[None], each.present) for kind, each in semantics.items()}
        return Support.of(space(torch.from_numpy(shots))[None], counts, batched)

    def semantics(self, evidence: Mapping[str, Checked]) -> dict[str, Semantics]:
        """The classes' attribute rows and sentence vectors, for each of the two that any class has."""
        semantics = {}
        if any(each.attributes for each in evidence.values()):
            labels = [label if each.attributes else None for label, each in evidence.items()]
            semantics[ATTRIBUTES] = Semantics.of(
                labels, lambda given: np.stack([self._encode(label, evidence[label]) for label in given])
            )
        if any(each.description for each in evidence.values()):
            semantics[DESCRIPTIONS] = Semantics.of([each.description for each in evidence.values()], self.embed_text)
        return semantics

    def _require_schema(self) -> Schema:
        if self.schema is None:
            raise InputError(
                "this model was not trained on attributes; train one with `hallucinate build --attributes SHEET`"
            )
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
        return checked


def without_copies(evidence: Checked) -> Checked:
    """The evidence with each shot once. Copies would make a class look far tighter than it is."""
    if len(rows := distinct_rows(evidence.features)) < len(evidence.features):
        evidence = evidence.only(rows.tolist())
    evidence.features.flags.writeable = False
    return evidence


def _looks_like_vectors(given: Any) -> bool:
    """Photos given as arrays are uint8, so any other array of numbers, or a list of plain lists, is vectors."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    kind = str(getattr(first, "dtype", getattr(first, "dtypes", "")))
    return isinstance(first, list | tuple | float) or ("uint8" not in kind and ("float" in kind or "int" in kind))


def _unless_empty(value: Any) -> Any:
    return None if isinstance(value, list | tuple | dict | np.ndarray | torch.Tensor) and not len(value) else value
