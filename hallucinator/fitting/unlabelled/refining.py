"""Deciding how far a heap can be trusted, and mixing what it teaches into a classifier."""

import json
import math
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hallucinator.classifier import Classifier
from hallucinator.core.space import unit
from hallucinator.core.support import Support
from hallucinator.fitting.unlabelled.spreading import NEIGHBOURS, neighbour_graph, spread

_FEWEST_ROWS = 10
_LEAST_SHARE = 0.15  # A heap that earns less trust than this is left out.
_OWN_CONFIDENCE = 0.4
_MOST_ANCHORS = 500
_STRANGER_RATE = 0.01
_LEAST_SCARCITY = 0.28  # Beyond a dozen shots a class, a heap has less and less to add.


@dataclass(frozen=True)
class Proposal:
    """The classifier that the heap suggests, on the first one's scale, and `signs` of whether it is good.

    `heap` holds the rows that were used, in the space, and `first` the first classifier's logits for them.
    """

    weights: Tensor
    bias: Tensor
    signs: Tensor
    scarcity: float
    heap: Tensor
    first: Tensor

    @classmethod
    def of(cls, classifier: Classifier, support: Support, gains: Tensor) -> Self | None:
        """From the classifier's own heap, less its strangers. `gains` scale the space for measuring nearness."""
        if len(classifier.unlabelled) < _FEWEST_ROWS or len(support.counts) < 2:
            return None
        known = [not answer["unknown"] for answer in classifier.classify(classifier.unlabelled, 1, _STRANGER_RATE)]
        if sum(known) < _FEWEST_ROWS:
            return None
        anchors, owners = _anchors(support)
        points = torch.cat([anchors, classifier.space(torch.tensor(classifier.unlabelled[known]))])
        logits = (points @ classifier.weights.T + classifier.bias) / classifier.temperature
        centre = points.mean(0)
        gains = gains / ((points - centre) * gains).square().sum(1).mean().clamp_min(1e-12).sqrt()
        rows = (points - centre) * gains
        kernel = rows @ rows.T
        coefficients, bias = spread(kernel, logits, owners)
        weights, scarcity = coefficients.T @ rows * gains, float(support.counts.clamp_min(0.7).rsqrt().mean())
        signs, n_anchors = _signs(kernel, logits, owners, scarcity), len(owners)
        return cls(weights, bias - weights @ centre, signs, scarcity, points[n_anchors:], logits[n_anchors:])

    def share(self, constants: Tensor) -> Tensor:
        """How much of the result is this proposal's, from 0 to 1."""
        return (constants[0] @ self.signs).sigmoid() * min(1, self.scarcity / _LEAST_SCARCITY) ** 4

    def mixed(self, classifier: Classifier, share: Tensor) -> tuple[Tensor, Tensor]:
        """Weights and biases between the classifier's and these."""
        temperature = classifier.temperature
        weights = torch.lerp(classifier.weights, self.weights * temperature, share)
        return weights, torch.lerp(classifier.bias, self.bias * temperature, share)

    def expected_gain(self, logits: Tensor, constants: Tensor) -> Tensor:
        """How much more of the heap these new logits probably get right: a share of the answers that they change."""
        changed = (logits.argmax(1) != self.first.argmax(1)).float().mean()
        return changed * (constants[1] @ self.signs).sigmoid()


def refined(classifier: Classifier, support: Support, gains: Tensor) -> Classifier:
    """The classifier as its heap improves it. It stays an ordinary linear classifier."""
    if (proposal := Proposal.of(classifier, support, gains)) is None:
        return classifier
    if (share := (proposal.share(_constants()) - _LEAST_SHARE) / (1 - _LEAST_SHARE)) <= 0:
        return classifier
    weights, bias = proposal.mixed(classifier, share)
    # The heap's labels are guesses, so the new confidence is only partly believed, beside the old one plus the gain.
    logits = proposal.heap @ weights.T + bias
    confidence = _confidence(proposal.first) + proposal.expected_gain(logits, _constants())
    temperature = _temperature(
        logits,
        confidence.clamp_max(0.995).lerp(_confidence(logits / classifier.temperature), _OWN_CONFIDENCE),
        classifier,
    )
    better = replace(classifier, weights=weights, bias=bias, temperature=temperature)
    if (novelty := classifier.novelty) is None:
        return better
    # The test for `unknown` goes by the winning logit, so it follows the change in that logit over the heap.
    before, after = (each.logits(classifier.unlabelled).max(1) for each in (classifier, better))
    stretch = float(after.std() / max(before.std(), 1e-6))
    typical = (novelty.typical - float(before.mean())) * stretch + float(after.mean())
    return replace(better, novelty=replace(novelty, typical=typical, width=novelty.width * stretch))


def _confidence(logits: Tensor) -> Tensor:
    return logits.softmax(-1).amax(-1).mean(-1)


def _temperature(logits: Tensor, confidence: Tensor, first: Classifier) -> float:
    """The temperature, within a factor of four of the first classifier's, that gives this mean confidence."""
    candidates = first.temperature * torch.logspace(-2, 2, 41, base=2)
    misses = torch.stack([_confidence(logits / each) - confidence for each in candidates]).abs()
    return float(candidates[misses.argmin()])


def _anchors(support: Support) -> tuple[Tensor, Tensor]:
    """The labelled points and their classes: some of the shots, and the mean of any base class that brings none."""
    step = max(1, math.ceil(len(support.owners) / _MOST_ANCHORS))
    shots, owners = support.shots[0, ::step], support.owners[::step]
    unseen = ((support.counts > 0) & (torch.bincount(owners, minlength=len(support.counts)) == 0)).nonzero()[:, 0]
    means, unseen = support.means[0, unseen[:_MOST_ANCHORS]], unseen[:_MOST_ANCHORS]
    return torch.cat([shots, unit(means) * shots.norm(dim=1).mean() if len(shots) else means]), torch.cat(
        [owners, unseen]
    )


def _signs(kernel: Tensor, logits: Tensor, owners: Tensor, scarcity: float) -> Tensor:
    """Figures, each near zero in a usual heap, that show whether the classes cluster and whether one fills the heap."""
    n_shots, n_classes = len(owners), logits.shape[1]
    edges, chances = (neighbour_graph(kernel, NEIGHBOURS) > 0).float(), logits[n_shots:].softmax(1)
    answers = one_hot(torch.cat([owners, chances.argmax(1)]), n_classes).float()
    by_chance = answers.mean(0).square().sum()
    neighbours_agree = ((edges @ answers * answers).sum() / edges.sum().clamp_min(1) - by_chance) / (1.001 - by_chance)
    unevenness = 1 - torch.special.entr(chances.mean(0)).sum() / math.log(n_classes)

    near_shots, among_shots = edges[:n_shots, n_shots:] @ chances, edges[:n_shots, :n_shots]
    own_class = (near_shots * answers[:n_shots]).sum(1) / near_shots.sum(1).clamp_min(1e-6)
    shots_agree = ((among_shots * (owners[:, None] == owners)).sum() + 1) / (among_shots.sum() + 2)
    return torch.tensor(
        [
            1,
            scarcity - 0.7,
            4 * unevenness,
            2 * neighbours_agree - 1,
            2 * _confidence(logits[n_shots:]) - 1.3,
            2 * own_class.mean() - 1.2 if n_shots else 0,
            2 * shots_agree - 1 if len(owners.unique()) < n_shots else 0,
            n_shots == 0,
        ]
    )


@cache
def _constants() -> Tensor:
    """(2, signs), as `benchmarks/fit_heap_constants.py` wrote them."""
    return torch.tensor(json.loads(files(__package__).joinpath("constants.json").read_text("utf-8")))
