"""Synthetic features with no trained generator: Gaussian scatter whose shape comes from the shots."""

import torch
from torch import Tensor

from hallucinator.core.networks import Seed, seeded_noise
from hallucinator.core.space import unit
from hallucinator.core.support import Support
from hallucinator.recipes.untrained.distances import Distances

_MOST_DIRECTIONS = 256
_SHOTS_FOR_HALF = 30  # With this many shots beyond each class's first, half of the scatter follows theirs.
_BETWEEN_SHARE = 0.1


def about_means(support: Support, distances: Distances, gains: Tensor, n: int, seed: Seed) -> Tensor:
    """(episodes, classes, n, width), of length one, and as far from each other as real photos of a class are.

    The scatter has three sources. One is how the shots differ from their own class's mean. One is how the classes
    differ from each other, since photos of a class vary in those ways too. The rest goes in every direction, and is
    largest in the blocks that the classifier trusts least, so that another classifier learns to trust them least too.
    """
    means, n_classes = support.means, len(support.counts)
    spare = len(support.owners) - n_classes
    own_share = spare / (spare + _SHOTS_FOR_HALF)
    between_share = (1 - own_share) * _BETWEEN_SHARE * (n_classes > 1)
    own, between = support.shots - means[:, support.owners], means - means.mean(1, keepdim=True)
    factor = torch.cat([_factor(own, own_share), _factor(between, between_share)], 1)
    everywhere = unit(1 / gains)[:, None, None] * (1 - own_share - between_share) ** 0.5

    directions, width = factor.shape[1:]
    noise = seeded_noise(n, directions + width, seed, support.counts > 0)
    scatter = noise[..., :directions] @ factor[:, None] + noise[..., directions:] * everywhere
    radius = distances.within.clamp_max(0.99)[:, None, None, None]
    return unit(unit(means)[:, :, None] * (1 - radius).sqrt() + scatter * radius.sqrt())


def _factor(rows: Tensor, variance: float) -> Tensor:
    """A matrix that turns unit noise into scatter with the shape of these rows, and this total variance."""
    if rows.shape[1] > _MOST_DIRECTIONS:
        mixing = torch.randn(_MOST_DIRECTIONS, rows.shape[1], generator=torch.Generator().manual_seed(0))
        rows = mixing.to(rows.device) @ rows
    return rows * (variance / rows.square().sum((1, 2), keepdim=True).clamp_min(1e-8)).sqrt()
