"""How far apart an episode's photos are, within and between classes. Everything else is scaled by these."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.support import Support
from hallucinator.recipes.untrained.constants import Constants

_LEAST = 1e-4
_MOST_CLASSES = 15
_NEAR_COPIES = 0.1  # Shots this much closer than expected are a burst of one scene, and say little about their class.


@dataclass(frozen=True)
class Distances:
    """Cosine distances, one for each episode: between two photos of one class, and of two classes.

    What the shots cannot show, such as `within` from one shot a class, is estimated from what they can.
    `counts` (episodes, classes) are the numbers of shots, where a burst of near copies counts as about one.
    """

    within: Tensor
    between: Tensor
    counts: Tensor

    @classmethod
    def of(cls, support: Support, constants: Constants) -> Self:
        """From shots of length one."""
        means, counts, n_classes = support.means, support.counts, len(support.counts)
        lengths = means.square().sum(-1)
        expected = constants.usual_within.expand(len(means))
        if n_classes > 1:
            likeness = (means.sum(1).square().sum(-1) - lengths.sum(1)) / (n_classes * (n_classes - 1))
            between = (1 - likeness).clamp_min(_LEAST)
            expected = constants.within_share * between
        within, distinctness = expected, torch.ones_like(expected)
        if spare := len(support.owners) - n_classes:
            measured = ((1 - lengths) @ counts / spare).clamp_min(_LEAST)
            distinctness = (measured / (_NEAR_COPIES * expected)).clamp_max(1).square()
            within = expected * (measured / expected) ** (distinctness * spare / (spare + 1))
        counts = 1 + (counts - 1) * distinctness[:, None]
        return cls(within, between if n_classes > 1 else within / constants.within_share, counts)

    def context(self) -> Tensor:
        """(episodes, 8): regression inputs, from the counts and distances. Each is kept near its fitted range."""
        scarcity, n_classes = self.counts.rsqrt().mean(1), float(self.counts.shape[1])
        n_classes /= max(1, n_classes / _MOST_CLASSES) ** (2 / 3)
        overlap, spread = (self.within / self.between).clamp(0.2, 1.1) - 0.75, self.between.clamp_max(1) - 0.5
        one = torch.ones_like(spread)
        by_counts = [one, scarcity - 0.6, scarcity**2 - 0.4, one * math.log(n_classes / 6), one / n_classes]
        return torch.stack([*by_counts, overlap, spread, spread * scarcity], 1)
