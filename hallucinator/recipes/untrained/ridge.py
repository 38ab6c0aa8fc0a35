"""Ridge regression to one-hot labels, for a batch of episodes at once."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hallucinator.core.support import Support

_LEAVE_ONE_OUT_RIDGE = 0.1


def centred_labels(support: Support) -> Tensor:
    """(shots, classes): the regression's targets."""
    return one_hot(support.owners, len(support.counts)) - 1 / len(support.counts)


def ridge_weights(rows: Tensor, targets: Tensor, penalty: Tensor) -> Tensor:
    """(episodes, classes, width), from rows (episodes, n, width), targets (..., n, classes) and a penalty an episode.

    It solves whichever system is the smaller, of the rows or of the columns.
    """
    n, width = rows.shape[1:]
    diagonal = penalty[:, None, None] * torch.eye(min(n, width), device=rows.device)
    if n <= width:
        return _solve(rows @ rows.mT + diagonal, targets.expand(len(rows), -1, -1)).mT @ rows
    return _solve(rows.mT @ rows + diagonal, rows.mT @ targets).mT


def leave_one_out_error(kernels: Tensor, targets: Tensor) -> Tensor:
    """The squared error of predicting each row's target from the other rows, for centred kernels (..., n, n)."""
    n = len(targets)
    system = kernels + _LEAVE_ONE_OUT_RIDGE * torch.eye(n, device=kernels.device) + 1 / n  # 1 / n is an intercept.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(system))
    return ((inverse @ targets) / inverse.diagonal(dim1=-2, dim2=-1)[..., None]).square().sum((-2, -1))


def _solve(system: Tensor, right: Tensor) -> Tensor:
    return torch.cholesky_solve(right, torch.linalg.cholesky(system))
