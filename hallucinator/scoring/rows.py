"""Labelled photos as one table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from hallucinator.evidence import Checked, Example
from hallucinator.fitting.reading import without_copies
from hallucinator.scoring.duplicates import groups_of, reach_of
from hallucinator.scoring.results import Finding


@dataclass(frozen=True)
class Rows:
    """`classes` holds each class's evidence apart from its photos. The other fields have an entry for each photo.

    owners: the number of its class.
    reach: the distance within which another photo is its near-duplicate.
    groups: a number that it shares with its near-duplicates.
    """

    classes: dict[str, Checked]
    features: Array
    examples: list[Example]
    owners: Array
    reach: Array
    groups: Array

    @classmethod
    def of(cls, labelled: Mapping[str, Checked]) -> Self:
        """The photos, class after class."""
        counts = [len(each.features) for each in labelled.values()]
        if not any(counts):
            raise InputError("there are no labelled photos to score")
        features = np.concatenate([each.features for each in labelled.values() if len(each.features)], dtype=np.float32)
        owners = np.repeat(np.arange(len(counts)), counts)
        examples = [example for each in labelled.values() for example in each.examples]
        classes = {label: Checked(features[:0], each.attributes, each.description) for label, each in labelled.items()}
        reach = reach_of(features, owners)
        return cls(classes, features, examples, owners, reach, groups_of(features, reach))

    @property
    def labels(self) -> list[str]:
        """The classes' names, by number."""
        return list(self.classes)

    def distinct_counts(self, chosen: Array | slice = slice(None)) -> Array:
        """How many of the `chosen` photos each class has, where near-duplicates count as one."""
        pairs = np.unique(self.groups[chosen] * len(self.classes) + self.owners[chosen])
        return np.bincount(pairs % len(self.classes), minlength=len(self.classes))

    def evidence(self, chosen: Array) -> dict[str, Checked]:
        """The classes with the photos that the mask `chosen` picks, as `Model.fit` would have read them."""
        return {
            label: without_copies(replace(rest, features=self.features[chosen & (self.owners == number)]))
            for number, (label, rest) in enumerate(self.classes.items())
            if rest.attributes or rest.description or chosen[self.owners == number].any()
        }

    def finding(self, row: int, label: str, predicted: str, probability: float) -> Finding:
        """One photo, as the result lists it."""
        example = self.examples[row]
        return Finding(
            path=example.name, id=example.id, label=label, predicted=predicted, probability=round(float(probability), 4)
        )
