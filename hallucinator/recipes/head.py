"""The classifier fitted on real and hallucinated features, for a batch of episodes at once."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from data_cache.common.cancelling import stop_if_cancelled
from hallucinator.core.records import Record
from hallucinator.core.space import unit
from hallucinator.core.support import Hallucination, Support
from hallucinator.options import HeadKind

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class HeadSettings(Record, tag="HeadSettings"):
    """Logits are `scale * (weights @ x + bias)`. With more shots, the penalty falls and the steps grow."""

    n_synthetic: int = 20
    scale: float = 15.0
    penalty: float = 100.0
    steps: int = 3
    kind: HeadKind = "softmax"


def nearest_direction(support: Support) -> tuple[Tensor, Tensor]:
    """The plainest head: the class whose shots' mean has the largest cosine."""
    return unit(support.means), torch.zeros_like(support.means[..., 0])


def fit_head(support: Support, fakes: Hallucination, settings: HeadSettings) -> tuple[Tensor, Tensor]:
    """Weights (episodes, classes, width) and biases (episodes, classes) that give logits."""
    n_classes, n_synthetic = fakes.features.shape[1:3]
    features = torch.cat([support.shots, fakes.features.flatten(1, 2)], 1)
    owners = torch.cat([support.owners, torch.arange(n_classes, device=features.device).repeat_interleave(n_synthetic)])
    if settings.kind == "svm" and n_classes > 1:
        return linear_svm(features, owners)
    shots = max(1, len(support.owners) / n_classes)
    penalty, steps = settings.penalty / shots / settings.scale**2, settings.steps * math.ceil(math.sqrt(shots / 10))
    bias = settings.scale * fakes.bias
    return softmax_regression(features, owners, settings.scale * fakes.weights, bias, penalty, steps), bias


def softmax_regression(
    features: Tensor, owners: Tensor, start: Tensor, bias: Tensor, penalty: float, steps: int
) -> Tensor:
    """AFHN's Eq. 9: minimise the sum of each class's mean cross-entropy plus `penalty / 2 * |weights - start|^2`.

    features: (episodes, rows, width). owners: (rows,). start: (episodes, classes, width). Conjugate gradients,
    two matrix products a step. A fixed number of steps keeps each episode's result independent of the batch.
    """
    share = 1 / torch.bincount(owners, minlength=start.shape[1])[owners]
    rows = torch.arange(len(owners), device=owners.device)
    logits = torch.baddbmm(bias[..., None], start, features.mT)  # Classes as rows is the faster layout.
    moved = direction = previous = torch.zeros_like(start)
    for step in range(steps):
        stop_if_cancelled()
        probabilities = logits.softmax(1)
        errors = probabilities * share
        errors[:, owners, rows] -= share
        gradient = torch.baddbmm(moved, errors, features, beta=penalty)
        if step:
            carried = (_dot(gradient, gradient - previous) / (_dot(previous, previous) + _TINY)).clamp_min(0)
            direction = carried * direction - gradient
        else:
            direction = -gradient
        change = direction @ features.mT
        size = _step_size(_dot(gradient, direction), change, probabilities, share, penalty * _dot(direction, direction))
        moved, previous = moved.addcmul(size, direction), gradient
        logits.addcmul_(size, change)
    return start + moved


def _step_size(slope: Tensor, change: Tensor, probabilities: Tensor, share: Tensor, stiffness: Tensor) -> Tensor:
    """Newton's step along a line, damped so that the loss cannot rise.

    Along the line, the softmax's curvature grows by at most `exp(reach * step)`, where `reach` is the widest
    change among one row's logits. This step minimises the bound on the loss that follows.
    """
    weighted = probabilities * change
    variance = (weighted * change).sum(1) - weighted.sum(1).square()
    newton = -slope / ((variance.clamp_min(0) @ share)[:, None, None] + stiffness + _TINY)
    reach = (change.amax(1) - change.amin(1)).amax(1)[:, None, None] + _TINY
    return (reach * newton.abs()).log1p().copysign(newton) / reach


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2), keepdim=True)


def linear_svm(features: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """scikit-learn's one-against-the-rest linear SVM for each episode: ZSML's other head, and AFHN's baseline."""
    import warnings

    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    fitted = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        for episode in features.cpu().numpy():
            svm = LinearSVC(class_weight="balanced", dual=len(episode) <= episode.shape[1], random_state=0).fit(
                episode, owners.cpu().numpy()
            )
            planes = np.column_stack([svm.coef_, svm.intercept_])
            fitted.append(np.vstack([-planes, planes]) if len(planes) == 1 else planes)
    both = torch.from_numpy(np.stack(fitted)).to(features)
    return both[..., :-1], both[..., -1]
