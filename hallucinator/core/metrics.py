"""Accuracies as the zero-shot and few-shot literature counts them."""

from collections.abc import Sequence
from typing import SupportsFloat

import torch
from torch import Tensor

Z_95 = 1.96
"""Half the width of a 95% interval, in standard errors."""


def percent(share: SupportsFloat) -> float:
    """A share as results give it."""
    return round(100 * float(share), 2)


def per_class_accuracy(hits: Tensor, targets: Tensor) -> Tensor:
    """The mean over classes of the share of `hits` (..., queries) among that class's queries."""
    counts = torch.bincount(targets)
    return hits.float() @ (1 / (counts[targets] * (counts > 0).sum()))


def harmonic_mean(seen: Tensor, unseen: Tensor) -> Tensor:
    """H, of generalised zero-shot learning."""
    return 2 * seen * unseen / (seen + unseen).clamp_min(1e-12)


def seen_and_unseen(logits: Tensor, targets: Tensor, is_seen: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Per-class accuracy on seen and on unseen classes, with each of `offsets` added to the seen logits."""
    seen, unseen = (logits.masked_fill(hidden, -torch.inf).max(1) for hidden in (~is_seen, is_seen))
    hits = torch.where(seen.values + offsets[:, None] > unseen.values, seen.indices, unseen.indices) == targets
    old = is_seen[targets]
    return per_class_accuracy(hits[:, old], targets[old]), per_class_accuracy(hits[:, ~old], targets[~old])


def best_seen_offset(cases: Sequence[tuple[Tensor, Tensor, Tensor]]) -> float:
    """The offset for seen classes in the middle of those that give about the best mean H.

    Each case is logits (queries, classes), targets, and which classes are seen.
    """
    gaps = torch.cat([logits[:, ~seen].amax(1) - logits[:, seen].amax(1) for logits, _, seen in cases])
    offsets = torch.linspace(float(gaps.min()), float(gaps.max()), 400, device=gaps.device)
    scores = torch.stack([harmonic_mean(*seen_and_unseen(*case, offsets)) for case in cases]).mean(0)
    return float(offsets[scores >= 0.99 * scores.max()].median())


def expected_accuracy(logits: Tensor, targets: Tensor, n_way: int) -> Tensor:
    """For each query, the chance of being right among its class and `n_way - 1` others drawn at random.

    logits: (..., queries, classes). One pass over all classes so stands for every episode among them.
    """
    own = logits.gather(-1, targets.expand(logits.shape[:-1])[..., None])
    beaten, others = (logits < own).sum(-1), logits.shape[-1] - 1
    chance = torch.ones_like(own[..., 0])
    for drawn in range(min(n_way - 1, others)):
        chance = chance * (beaten - drawn).clamp_min(0) / (others - drawn)
    return chance
