"""Synthetic features with no trained generator: Gaussian scatter about a centre, both taken from the shots."""

from collections.abc import Callable

import torch
from torch import Tensor

from data_cache.common.cancelling import stop_if_cancelled
from hallucinator.core.networks import Seed
from hallucinator.core.space import unit
from hallucinator.core.support import Support

_MOST_DIRECTIONS = 256
_PAIRS_AT_ONCE = 256
_OWN_SHARE, _BETWEEN_SHARE = 0.85, 0.1
_LEAN = 0.9


def synthesise(
    support: Support, weights: Tensor, within: Tensor, n: int, seed: Seed, finish: Callable[[Tensor], Tensor]
) -> Tensor:
    """(episodes, classes, n, width): unit vectors at a cosine distance of about `within`, mapped by `finish`.

    The scatter has three sources. One is how the shots differ from their own class's mean. One is how the classes
    differ from each other, since photos of a class vary in those ways too. The rest goes in every direction.
    Features come in opposite pairs, so that chance does not move a class's mean.
    """
    means, n_classes, width = support.means, len(support.counts), support.means.shape[-1]
    own_share = _OWN_SHARE * (1 - n_classes / len(support.owners))
    between_share = (1 - own_share) * _BETWEEN_SHARE * (n_classes > 1)
    own, between = support.shots - means[:, support.owners], means - means.mean(1, keepdim=True)
    variance = within.clamp_max(0.99)[:, None, None]
    factor = torch.cat([_factor(own, own_share), _factor(between, between_share)], 1) * variance.sqrt()
    everywhere = ((1 - own_share - between_share) * variance / width).sqrt()
    centres = unit(_leaning(means, weights, _LEAN - own_share)) * (1 - variance).sqrt()

    features, directions = means.new_empty(len(means), n_classes, n, width), factor.shape[1]
    for number, own_seed in enumerate(range(seed, seed + n_classes) if isinstance(seed, int) else seed):
        random = torch.Generator().manual_seed(own_seed)
        for rows in features[:, number].split(2 * _PAIRS_AT_ONCE, 1):
            stop_if_cancelled()
            noise = torch.randn((rows.shape[1] + 1) // 2, directions + width, generator=random).to(means.device)
            scatter = torch.addcmul(noise[:, :directions] @ factor, noise[:, directions:], everywhere)
            pairs = torch.cat([scatter, -scatter], 1)[:, : rows.shape[1]]
            rows.copy_(finish(unit(pairs.add_(centres[:, None, number]))))
    return features


def _leaning(means: Tensor, weights: Tensor, lean: float) -> Tensor:
    """Class means turned part of the way towards the classifier's weights, at the same distance from each other.

    The weights know which blocks to trust. A few hundred points of scatter are too few to teach that to another
    classifier in so many dimensions, but the centres can.
    """
    middle = means.mean(1, keepdim=True)
    size = (means - middle).norm(dim=(1, 2), keepdim=True)

    def resized(rows: Tensor) -> Tensor:
        return rows * size / rows.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)

    return middle + resized(torch.lerp(means - middle, resized(weights), lean))


def _factor(rows: Tensor, variance: float) -> Tensor:
    """A matrix that turns unit noise into scatter with the shape of these rows, and this total variance."""
    if rows.shape[1] > _MOST_DIRECTIONS:
        mixing = torch.randn(_MOST_DIRECTIONS, rows.shape[1], generator=torch.Generator().manual_seed(0))
        rows = mixing.to(rows.device) @ rows
    return rows * (variance / rows.square().sum((1, 2), keepdim=True).clamp_min(1e-8)).sqrt()
