"""The untrained recipe's classifier: calibrated logits from shots, from words, or from both."""

from dataclasses import replace

import torch
from torch import Tensor

from hallucinator.core.base_classes import BASE_LOG_ODDS, protection_needed
from hallucinator.core.support import Support
from hallucinator.recipes.untrained import words
from hallucinator.recipes.untrained.constants import Constants
from hallucinator.recipes.untrained.distances import Distances
from hallucinator.recipes.untrained.ridge import centred_labels, ridge_weights
from hallucinator.recipes.untrained.weighing import block_gains


def fit(support: Support, blocks: dict[str, int], constants: Constants) -> tuple[Tensor, Tensor]:
    """Weights (episodes, classes, width) and biases. A class that has only words competes by those alone."""
    guess, has_shots = words.directions(support), support.counts > 0
    if guess is None or has_shots.all():
        return _from_shots(support, guess, blocks, constants)
    if not has_shots.any():
        return words.alone(guess, constants.mean, constants.words_alone)
    photographed = with_shots_only(support)
    log_gain, offset = constants.words_beside @ Distances.of(photographed, constants).context()[:, :5].mT
    weights = guess * log_gain.exp()[:, None, None]
    bias = offset[:, None] - (weights * photographed.means.mean(1, keepdim=True)).sum(-1)
    weights[:, has_shots], bias[:, has_shots] = _from_shots(photographed, guess[:, has_shots], blocks, constants)
    return weights, bias


def with_shots_only(support: Support) -> Support:
    """Without the classes that have no shot, and without any semantics."""
    kept = support.counts > 0
    owners = (kept.cumsum(0) - 1)[support.owners]
    return replace(
        support,
        owners=owners,
        means=support.means[:, kept],
        counts=support.counts[kept],
        is_base=support.is_base[kept],
        semantics={},
    )


def _from_shots(
    support: Support, guess: Tensor | None, blocks: dict[str, int], constants: Constants
) -> tuple[Tensor, Tensor]:
    """A regression in which each class counts equally, whatever its number of shots."""
    counts, distances, centre = support.counts, Distances.of(support, constants), support.means.mean(1, keepdim=True)
    context, gains = distances.context(), block_gains(support, distances, blocks, constants)[:, None]
    shares = (counts.mean() / counts).sqrt()[support.owners, None]
    shots, targets = (support.shots - centre) * shares, centred_labels(support) * shares
    penalty, log_sharpness = (context @ constants.log_ridge).exp(), context @ constants.log_sharpness
    if guess is None:
        weights = ridge_weights(shots * gains, targets, penalty) * gains
    else:
        weights, trust = words.corrected(guess, shots, gains, targets, penalty, constants.word_trust)
        log_sharpness = log_sharpness + (trust / 10).tanh() * (context[:, :2] @ constants.word_sharpness)

    # A class with fewer shots than the others gets lower scores from new photos, unless that is made up for.
    scarcity = torch.stack([counts.rsqrt(), -counts.clamp_max(50).log() / 4], 1)
    log_gain, offset = constants.balance @ (scarcity - scarcity.mean(0)).T
    weights = weights * (log_sharpness[:, None] + log_gain).exp()[..., None]
    return weights, offset + BASE_LOG_ODDS * protection_needed(support.is_base) - (weights * centre).sum(-1)
