"""Deciding that a photo belongs to none of a classifier's classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from data_cache.common.vectors import Array
from hallucinator.core.records import Record
from hallucinator.core.space import unit
from hallucinator.core.support import Support

RATES = (0.0001, 0.001, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)
"""The false-reject rates at which thresholds are kept."""

_FEWEST_SHOTS = 3


@dataclass(frozen=True, eq=False)
class Novelty(Record, tag="Novelty"):
    """A photo's familiarity is `(logit - typical) / width` for the class that wins it.

    Known photos fall below `thresholds` at the `RATES`.
    """

    typical: Tensor
    width: Tensor
    thresholds: Tensor

    @classmethod
    def from_shots(cls, support: Support, weights: Tensor) -> Self | None:
        """With no validation classes: score each shot against the others of its class, and fit Student's t.

        Returns None if too few shots have company.
        """
        from scipy.special import stdtrit

        shots, owners, counts = support.shots[0], support.owners, support.counts
        others = support.means[0, owners] * counts[owners, None] - shots
        cosines = (shots * unit(others)).sum(1)[counts[owners] > 1]
        if len(cosines) < _FEWEST_SHOTS:
            return None
        scale = (weights * unit(support.means[0])).sum(1)  # The logit of a cosine of one.
        deviation = (cosines.std() * (1 + 1 / len(cosines)) ** 0.5).clamp_min(0.01)
        thresholds = torch.tensor(stdtrit(len(cosines) - 1, np.minimum(RATES, 0.9999)), dtype=torch.float32)
        # A single shot is a poorer centre than the rest, and pairs show by how much no better than this.
        typical = torch.where(counts > 1, cosines.mean(), cosines.mean() - deviation)
        return cls(scale * typical, scale.abs() * deviation, thresholds)

    def familiarity(self, logits: Array) -> Array:
        """(queries,), higher for photos more like the classes."""
        winners = logits.argmax(1)
        return (logits.max(1) - self.typical.numpy()[winners]) / self.width.numpy()[winners]

    def is_unknown(self, logits: Array, false_reject_rate: float) -> Array:
        """Marks about that share of known photos, and more of the others."""
        threshold = np.interp(false_reject_rate, RATES, self.thresholds.numpy()) if false_reject_rate else -np.inf
        return self.familiarity(logits) < threshold
