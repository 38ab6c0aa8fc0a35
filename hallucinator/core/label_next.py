"""Which unlabelled photos are most worth labelling next."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from data_cache.common.cancelling import stop_if_cancelled
from hallucinator.core.space import unit

_SHORTLIST = 1500
_MOST_WEIGHED_PICKS = 200  # Later picks follow the shortlist's order.
_CHUNK = 256
_COPY = 1e-5  # A squared distance, as a share of the squared lengths, that only rounding explains.
_LEAST_DOUBT = 0.01
_UNKNOWN_DOUBT = 0.5
_INTERCEPT = 0.5
_RIDGE = 0.1
_OWN_SHARE = 0.25  # What a label teaches about its own photo counts less, so that a lone oddity waits.


def worth_labelling(points: Tensor, shots: Tensor, probabilities: Tensor, unknown: Tensor, n: int) -> list[int]:
    """The numbers of up to `n` rows of `points`, best first. None is a copy of a shot or of another pick.

    `points` (rows, width) and `shots` (any number, width) are in a classifier's space, and `probabilities`
    (rows, classes) and `unknown` (rows,) are its answers. A large pool is first thinned to a shortlist, by a fixed
    lottery that favours the rows in doubt.
    """
    if n < 1 or not len(points):
        return []
    weights = _doubt(probabilities, unknown).sqrt().to(points.dtype)
    lots = torch.empty_like(weights).exponential_(generator=torch.Generator().manual_seed(0))
    rows = _distinct(points, shots, (lots / weights).argsort(stable=True), max(n, _SHORTLIST))
    shortlist = rows[:_SHORTLIST]
    covariance = _covariance(points[shortlist], shots)
    picks = _most_telling(covariance, weights[shortlist], min(n, len(rows), _MOST_WEIGHED_PICKS))
    return list(dict.fromkeys(shortlist[picks].tolist() + rows.tolist()))[:n]


def _doubt(probabilities: Tensor, unknown: Tensor) -> Tensor:
    """One less the lead of the likeliest class. A row that is of no class is in doubt whatever the lead."""
    first, second = pad(probabilities, (0, 1)).topk(2).values.T
    return (1 - first + second).maximum(unknown * _UNKNOWN_DOUBT).clamp_min(_LEAST_DOUBT)


def _distinct(points: Tensor, shots: Tensor, order: Tensor, enough: int) -> Tensor:
    """The rows in `order` that copy neither a shot nor an earlier row, until there are `enough`."""
    kept, seen = [], list(shots.split(_CHUNK))
    for rows in order.split(_CHUNK):
        stop_if_cancelled()
        chunk = points[rows]
        copied = _copies(chunk, chunk).tril(-1).any(1)
        for earlier in seen:
            copied |= _copies(chunk, earlier).any(1)
        kept.append(rows[~copied])
        seen.append(chunk[~copied])
        if sum(map(len, kept)) >= enough:
            break
    return torch.cat(kept)


def _copies(these: Tensor, those: Tensor) -> Tensor:
    """(these, those): whether each pair is the same vector."""
    squared_lengths = these.square().sum(1, keepdim=True) + those.square().sum(1)
    return 2 * these @ those.T >= (1 - _COPY) * squared_lengths


def _covariance(points: Tensor, shots: Tensor) -> Tensor:
    """(rows, rows): what a ridge regression on the shots, read as a Gaussian process, leaves open about the rows.

    It needs the intercept. Centred clusters sum to zero, so without one the taught ones would explain an untaught one.
    """
    together = torch.cat([points, shots])
    points, shots = pad(unit(together - together.mean(0)), (0, 1), value=_INTERCEPT).tensor_split([len(points)])
    if len(shots) > shots.shape[1]:
        shots = torch.linalg.qr(shots, mode="r").R  # Fewer rows that give the same regression.
    factor = torch.linalg.cholesky(shots @ shots.T + _RIDGE * torch.eye(len(shots)))
    explained = torch.linalg.solve_triangular(factor, shots @ points.T, upper=False)
    return points @ points.T - explained.T @ explained


def _most_telling(covariance: Tensor, weights: Tensor, n: int) -> list[int]:
    """One at a time, the row whose label would remove the most weighted variance. It uses up `covariance`."""
    picks: list[int] = []
    for _ in range(n):
        stop_if_cancelled()
        variances = covariance.diagonal().clamp_min(0)
        removed = covariance.square() @ weights - (1 - _OWN_SHARE) * weights * variances.square()
        gains = removed / (variances + _RIDGE)
        gains[picks] = -torch.inf
        picks.append(pick := int(gains.argmax()))
        taught = covariance[pick] / (variances[pick] + _RIDGE).sqrt()
        covariance.addr_(taught, taught, alpha=-1)
    return picks
