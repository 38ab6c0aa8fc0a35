"""Setting the threshold for `unknown` from the shots alone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from hallucinator.core.novelty import RATES, Resemblance
from hallucinator.core.space import Space
from hallucinator.core.support import Support
from hallucinator.recipes.untrained.constants import Constants
from hallucinator.recipes.untrained.distances import Distances

_LEAST_MARGIN = 0.3
_USUAL_DEVIATION = 0.15
_SHOTS_FOR_HALF = 100


@dataclass(frozen=True)
class LeftOut:
    """What the shots of a single episode show about known photos, when each is treated as new.

    scores, by_class: each shot's resemblance, and each class's mean of those.
    scale: the unit of the fitted constants. It lies between the distances within and between classes.
    spare: how many distinct shots there are beyond the first of each class.
    context: `Distances.context`, followed by how much the shots' resemblance varies.
    """

    scores: Tensor
    by_class: Tensor
    scale: Tensor
    spare: float
    context: Tensor

    @classmethod
    def of(cls, support: Support, constants: Constants) -> Self:
        """A shot that is alone in its class is taken to lie at the usual distance from that class's other photos."""
        distances, shots, means, owners = (
            Distances.of(support, constants),
            support.shots[0],
            support.means[0],
            support.owners,
        )
        counts, usual = support.counts[owners], 1 - distances.within
        with_own = (shots * means[owners]).sum(1)
        to_own = torch.where(counts > 1, (counts * with_own - 1) / (counts - 1).clamp_min(1), usual)
        to_own = to_own - (to_own.mean() - usual)  # `within` allows for bursts of near copies.
        to_all = (shots @ means.sum(0) - with_own + to_own) / len(means)
        scores = torch.lerp(to_own, to_all, float(constants.overall_share))
        by_class = torch.zeros_like(support.counts).index_add_(0, owners, scores) / support.counts

        scale = (distances.between * distances.within / constants.within_share).sqrt()
        deviation = (scores.std(correction=0) / scale / _USUAL_DEVIATION).clamp(0.2, 5).log()
        n_shots = float(distances.counts.sum())
        trust = max(0, n_shots - 2) / (n_shots + 8)
        extra = trust * torch.cat([deviation, deviation * distances.counts.rsqrt().mean(), torch.ones_like(deviation)])
        return cls(scores, by_class, scale, n_shots - len(means), torch.cat([distances.context()[0], extra]))


def resemblance(support: Support, space: Space, constants: Constants) -> Resemblance:
    """The test for a single episode, with thresholds where known photos of such an episode usually fall."""
    left_out = LeftOut.of(support, constants)
    typical = left_out.by_class.mean() + left_out.scale * (left_out.context @ constants.typical)
    width = left_out.scale * (left_out.context @ constants.log_width).exp()
    # One class may be unlike the rest, or more varied. Its own usual photo must still be clear of the threshold.
    lift = (typical - (1 - _LEAST_MARGIN) * width - left_out.by_class).clamp_min(0)
    # With many shots, their own quantiles take over from the fitted constants.
    spare = left_out.spare
    measured = (left_out.scores + lift[support.owners]).quantile(lift.new_tensor(RATES))
    thresholds = torch.lerp(typical + width * constants.thresholds, measured, spare / (spare + _SHOTS_FOR_HALF))
    return Resemblance(space, support.means[0], float(constants.overall_share), lift, thresholds)
