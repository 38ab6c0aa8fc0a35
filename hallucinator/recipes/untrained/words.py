"""Descriptions as evidence with no training, for a backbone that puts words and photos in one space.

A description gives a direction in which its class's photos should lie. That is the regression's first guess, which the
shots then correct, and it is trusted as far as it agrees with them.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from hallucinator.core.space import unit
from hallucinator.core.support import DESCRIPTIONS, Support
from hallucinator.recipes.untrained.ridge import ridge_weights

_LEAST_DIFFERENCE = 0.05  # Descriptions that differ by less than this say nothing, and are not blown up.
_UNCENTRING = 0.65  # With no shots to centre on, taking away all of the average photo is too much, and none too little.
_STAND_IN_REACH = 0.5


def directions(support: Support) -> Tensor | None:
    """(episodes, classes, width): how each description differs from the others. It is zero for a class without one."""
    if (words := support.semantics.get(DESCRIPTIONS)) is None:
        return None
    vectors = words.values
    if words.present.sum() > 1:
        vectors = (vectors - vectors[:, words.present].mean(1, keepdim=True)) * words.present[:, None]
    return vectors / vectors.norm(dim=-1, keepdim=True).clamp_min(_LEAST_DIFFERENCE)


def alone(guess: Tensor, mean: Tensor, constants: Tensor) -> tuple[Tensor, Tensor]:
    """Weights and biases when no class has a shot. `mean` is the average photo, which the space has taken away."""
    weights = guess * (constants[0] + constants[1] * math.log(min(guess.shape[1], 30) / 6)).exp()
    return weights, _UNCENTRING * weights @ mean


def corrected(
    guess: Tensor, shots: Tensor, gains: Tensor, targets: Tensor, penalty: Tensor, constants: Tensor
) -> tuple[Tensor, Tensor]:
    """The ridge weights with `trust * guess` as their prior mean, and that `trust` (episodes,).

    `trust` is the mean of its Gaussian posterior given the centred shots. Wrong descriptions take it to zero.
    """
    guess, rows, n_classes = guess - guess.mean(1, keepdim=True), shots * gains, guess.shape[1]
    guessed = shots @ guess.mT
    both = torch.cat([targets.expand_as(guessed), guessed], -1)
    weights = ridge_weights(rows, both, penalty)
    unexplained = (both - rows @ weights.mT).split(n_classes, -1)
    agreement, size = (n_classes * (guessed * each).sum((1, 2)) / penalty for each in unexplained)
    usual, certainty = constants.exp()
    trust = ((usual * certainty + agreement) / (certainty + size)).clamp_min(0)[:, None, None]
    return (weights[:, :n_classes] - trust * weights[:, n_classes:]) * gains + trust * guess, trust.flatten()


def with_stand_ins(support: Support) -> Support:
    """The support with one made-up shot for each class that has only words, to hallucinate about."""
    if (guess := directions(support)) is None or not (lacking := support.counts == 0).any():
        return support
    middle = support.means.sum(1, keepdim=True) / (~lacking).sum().clamp_min(1)
    made_up = unit(middle + _STAND_IN_REACH * guess)
    return replace(
        support,
        shots=torch.cat([support.shots, made_up[:, lacking]], 1),
        owners=torch.cat([support.owners, lacking.nonzero()[:, 0]]),
        means=torch.where(lacking[:, None], made_up, support.means),
        counts=support.counts.clamp_min(1),
    )
