"""Spreading labels from each photo to its nearest neighbours, and fitting a linear classifier to the result."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from data_cache.common.cancelling import stop_if_cancelled
from hallucinator.recipes.head import softmax_regression

NEIGHBOURS = 8
_ROUNDS, _HOPS = 4, 12
_ONWARD = 0.8  # The share of a label that travels on at each hop.
_SHOT_WEIGHT = 3.0
_EVENING = 0.85  # 1 would make the classes' shares equal, and 0 lets a large class swallow its neighbours.
_SHARPENING = 2.5
_RIDGE = 2.0
_WHITENING = 20.0
_FEEDBACK, _KEPT = 0.3, 0.15  # How much a round's answers redraw the graph, and how much of the first answers stays.


def neighbour_graph(kernel: Tensor, n_neighbours: int) -> Tensor:
    """(rows, rows): symmetric weights between each row and those with which it has the largest cosines."""
    lengths = kernel.diagonal().clamp_min(1e-12).sqrt()
    cosines = (kernel / lengths / lengths[:, None]).fill_diagonal_(-2)
    nearest = cosines.topk(min(n_neighbours, len(kernel) - 1))
    weights = torch.zeros_like(kernel).scatter_(1, nearest.indices, nearest.values.clamp_min(0) ** 3)
    return (weights + weights.T) / 4 + torch.minimum(weights, weights.T) / 2


def spread(kernel: Tensor, logits: Tensor, owners: Tensor) -> tuple[Tensor, Tensor]:
    """A classifier of the rows behind a centred `kernel`, as coefficients (rows, classes) and biases.

    The first rows are shots of the classes `owners`. `logits` are the first answers, and give the result its scale.
    Each round spreads the answers over the graph, fits a ridge regression, and answers each row from the others.
    """
    shrinking = _local_whitening(kernel)
    whitened = kernel @ shrinking
    scale = kernel.trace() / whitened.trace().clamp_min(1e-12)
    kernel, shrinking = (whitened + whitened.T) * scale / 2, shrinking * scale
    known, n_shots = one_hot(owners, logits.shape[1]).float(), len(owners)
    first = logits - logits.mean(1, keepdim=True)
    answers, graph = first, neighbour_graph(kernel, NEIGHBOURS)
    for _ in range(_ROUNDS):
        stop_if_cancelled()
        labels = _travelled(graph, torch.cat([_SHOT_WEIGHT * known, answers[n_shots:].softmax(1)]))
        labels[:n_shots] = known
        weights = labels @ (1 / labels.sum(0).clamp_min(0.1))
        weights[:n_shots] *= _SHOT_WEIGHT
        coefficients, bias, left_out = _regression(kernel, labels, weights / weights.mean())
        unmasking, offsets = _unmasking(left_out, labels.argmax(1))
        coefficients, bias, left_out = (
            coefficients @ unmasking,
            bias @ unmasking + offsets,
            left_out @ unmasking + offsets,
        )
        size = first.std() / left_out.std().clamp_min(1e-12)
        answers = torch.lerp(left_out * size, first, _KEPT)
        agreement = left_out @ left_out.T / left_out.square().sum(1).mean().clamp_min(1e-12)
        graph = neighbour_graph(kernel + _FEEDBACK * agreement, NEIGHBOURS)
    return shrinking @ coefficients * size, bias * size


def _local_whitening(kernel: Tensor) -> Tensor:
    """What to multiply the kernel by, to shrink the directions in which near neighbours differ."""
    edges = (neighbour_graph(kernel, 3) > 0).float()
    laplacian = (edges.sum(1).diag() - edges) * (_WHITENING / edges.sum().clamp_min(1))
    return torch.linalg.inv(torch.eye(len(kernel)) + laplacian @ kernel)


def _travelled(graph: Tensor, sources: Tensor) -> Tensor:
    """Label spreading (Zhou et al., 2004), then each row's labels evened between classes and sharpened."""
    scale = graph.sum(1).clamp_min(1e-6).rsqrt()
    step, labels = _ONWARD * graph * scale * scale[:, None], sources
    for _ in range(_HOPS):
        labels = torch.addmm(sources, step, labels)
    labels = (labels / labels.sum(0).clamp_min(1e-6) ** _EVENING).clamp_min(1e-12)
    return (_SHARPENING * labels.log()).softmax(1)


def _regression(kernel: Tensor, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Weighted kernel ridge with an intercept: the coefficients, the biases, and each row's leave-one-out answer."""
    shares = weights / weights.sum()
    to_centre, targets = kernel @ shares, labels - shares @ labels
    system = kernel - to_centre - to_centre[:, None] + shares @ to_centre + (_RIDGE / weights).diag()
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
    solution = inverse @ targets
    coefficients = solution - shares[:, None] * solution.sum(0)
    return coefficients, -to_centre @ coefficients, targets - solution / inverse.diagonal()[:, None]


def _unmasking(answers: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix and offsets that correct a regression's answers, fitted as a softmax that starts from the identity.

    Regression to one-hot labels lets two classes mask a third that lies between them, and a softmax does not.
    """
    n_classes = answers.shape[1]
    scale = 9 / (answers.std().clamp_min(1e-12) * n_classes**0.5)
    inputs = torch.cat([answers * scale, torch.ones(len(answers), 1)], 1)
    start, no_bias = torch.eye(n_classes, n_classes + 1)[None], torch.zeros(1, n_classes)
    fitted = softmax_regression(inputs[None], labels, start, no_bias, penalty=2, steps=12)[0].T
    fitted = fitted - fitted.mean(1, keepdim=True)
    return fitted[:-1], fitted[-1] / scale
