"""Two tests for a photo that belongs to none of a classifier's classes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from data_cache.common.errors import InputError
from data_cache.common.vectors import Array
from hallucinator.core.records import Record
from hallucinator.core.space import Space

RATES = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)
"""The false-reject rates at which thresholds are kept. Such a rate is the share of known photos called unknown."""


@dataclass(frozen=True, eq=False)
class Novelty(Record, tag="Novelty"):
    """A test by the winning logit, for a trained model. Known photos fall below `thresholds` at the `RATES`."""

    typical: Tensor
    width: Tensor
    thresholds: Tensor

    def familiarity(self, logits: Array) -> Array:
        """(queries,): `(logit - typical) / width` for the class that wins each photo."""
        winners = logits.argmax(1)
        return (logits.max(1) - self.typical.numpy()[winners]) / self.width.numpy()[winners]

    def is_unknown(self, logits: Array, false_reject_rate: float) -> Array:
        """Marks about that share of known photos, and more of the others."""
        return self.familiarity(logits) < threshold(self.thresholds, false_reject_rate)


@dataclass(frozen=True, eq=False)
class Resemblance(Record, tag="Resemblance"):
    """A test by how like the shots a photo is. Known photos fall below `thresholds` at the `RATES`.

    A photo's resemblance mixes its mean cosine with the nearest class's shots and, by `overall_share`, with those of
    all classes. `means` are the classes' in `space`, and `lift` is added for a class that would otherwise fail.
    """

    space: Space
    means: Tensor
    overall_share: float
    lift: Tensor
    thresholds: Tensor

    def familiarity(self, features: Tensor) -> Array:
        """(queries,): the resemblance of each backbone vector."""
        cosines = self.space(features) @ self.means.T
        return (torch.lerp(cosines, cosines.mean(1, keepdim=True), self.overall_share) + self.lift).amax(1).numpy()

    def is_unknown(self, features: Tensor, false_reject_rate: float) -> Array:
        """Marks about that share of known photos, and more of the others."""
        return self.familiarity(features) < threshold(self.thresholds, false_reject_rate)


def check_rate(false_reject_rate: float) -> None:
    """Refuse what is no share of the known photos."""
    if not 0 <= false_reject_rate < 1:
        raise InputError("false_reject_rate must be at least 0 and below 1")


def threshold(thresholds: Tensor, false_reject_rate: float) -> float:
    """The familiarity below which that share of known photos falls."""
    return float(np.interp(false_reject_rate, RATES, thresholds.numpy())) if false_reject_rate else -np.inf
