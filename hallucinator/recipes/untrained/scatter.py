"""Synthetic features with no trained generator: Gaussian scatter whose shape comes from the shots."""

from collections.abc import Callable

import torch
from torch import Tensor

from data_cache.common.cancelling import stop_if_cancelled
from hallucinator.core.networks import Seed
from hallucinator.core.space import unit
from hallucinator.core.support import Support
from hallucinator.recipes.untrained.distances import Distances

_MOST_DIRECTIONS = 256
_ROWS_AT_ONCE = 512
_OWN_SHARE = 0.3
_LEAN = 0.7
_BETWEEN_SHARE = 0.1


def leaning_centres(means: Tensor, weights: Tensor) -> Tensor:
    """Class means turned towards the classifier's weights, while keeping their distance from each other.

    The weights know which blocks to trust and which variation to ignore. A few hundred points of scatter are too few
    to teach that to another classifier in so many dimensions, but the centres can.
    """
    middle = means.mean(1, keepdim=True)
    size = (means - middle).norm(dim=(1, 2), keepdim=True)
    turned = torch.lerp(means - middle, weights * size / weights.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12), _LEAN)
    return middle + turned * size / turned.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)


def about(
    centres: Tensor,
    support: Support,
    distances: Distances,
    gains: Tensor,
    n: int,
    seed: Seed,
    finish: Callable[[Tensor], Tensor],
) -> Tensor:
    """(episodes, classes, n, width): `finish` of unit vectors as far from each other as real photos of a class are.

    The scatter has three sources. One is how the shots differ from their own class's mean. One is how the classes
    differ from each other, since photos of a class vary in those ways too. The rest goes in every direction, and is
    largest in the blocks that the classifier trusts least.
    """
    means, n_classes = support.means, len(support.counts)
    spare = len(support.owners) - n_classes
    own_share = _OWN_SHARE * spare / len(support.owners)
    between_share = (1 - own_share) * _BETWEEN_SHARE * (n_classes > 1)
    own, between = support.shots - means[:, support.owners], means - means.mean(1, keepdim=True)
    factor = torch.cat([_factor(own, own_share), _factor(between, between_share)], 1)
    radius = distances.within.clamp_max(0.99)[:, None, None]
    everywhere = unit(1 / gains)[:, None] * ((1 - own_share - between_share) * radius).sqrt()
    factor, centres = factor * radius.sqrt(), unit(centres) * (1 - radius).sqrt()

    directions, width = factor.shape[1:]
    features = means.new_empty(len(means), n_classes, n, width)
    for number, own_seed in enumerate(range(seed, seed + n_classes) if isinstance(seed, int) else seed):
        random = torch.Generator().manual_seed(own_seed)
        for rows in features[:, number].split(_ROWS_AT_ONCE, 1):
            stop_if_cancelled()
            noise = torch.randn(rows.shape[1], directions + width, generator=random).to(means.device)
            points = torch.addcmul(centres[:, None, number], noise[:, directions:], everywhere)
            rows.copy_(finish(unit(points.add_(noise[:, :directions] @ factor))))
    return features


def _factor(rows: Tensor, variance: float) -> Tensor:
    """A matrix that turns unit noise into scatter with the shape of these rows, and this total variance."""
    if rows.shape[1] > _MOST_DIRECTIONS:
        mixing = torch.randn(_MOST_DIRECTIONS, rows.shape[1], generator=torch.Generator().manual_seed(0))
        rows = mixing.to(rows.device) @ rows
    return rows * (variance / rows.square().sum((1, 2), keepdim=True).clamp_min(1e-8)).sqrt()
